//! CUDA, through a CUPTI subscriber that the driver injects.
//!
//! Handles are counted at the driver API, which every runtime and binding ends in. The runtime API gives the names that
//! users wrote, and the last error. Callbacks on frequent calls such as launches slow a program down, so they are on only
//! while they can tell us something: a peak rose lately, or an error is waiting to be read.

mod calls;
mod cupti;
mod driver;
mod graphs;
mod races;
pub(super) mod vmm;
mod work;

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use self::calls::{Call, Creation, Role};
use self::cupti::{CallbackData, Cupti, DRIVER, RESOURCE, RUNTIME};
use super::ledger::{self, Attempt, Release, Releaser};
use super::{faults, heap, lock, modules, store, thread};
use crate::tables::{self, Kind};

const SUCCESS: c_int = 0;
const OUT_OF_MEMORY: c_int = 2;
const NOT_READY: c_int = 600;
/// To report this call the runtime first reads the stream, so a second destruction would crash before we heard of it.
/// Unwatched, it goes straight to `cuStreamDestroy`, whose callback comes first.
const UNWATCHED: &str = "cudaStreamDestroy";

struct Tracer {
    cupti: Cupti,
    /// Indexed by callback id.
    driver: Vec<Option<Call>>,
    runtime: Vec<Option<Call>>,
    /// A forced failure may be on any call, and a race involve any, so all callbacks stay on.
    forcing: bool,
}

static TRACER: OnceLock<Tracer> = OnceLock::new();
static INJECTED: AtomicBool = AtomicBool::new(false);
static WATCHING_FREQUENT: AtomicBool = AtomicBool::new(false);
/// Threads whose last error is set.
static UNREAD_ERRORS: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub(super) struct ThreadState {
    /// The runtime call in progress.
    runtime: Cell<Option<&'static Call>>,
    /// It must fail, and no driver call has been spoiled for it yet.
    armed: Cell<bool>,
    forced: Cell<bool>,
    /// Only the outermost driver call is followed.
    depth: Cell<u32>,
    step: Cell<Step>,
    overwrite_result: Cell<bool>,
    unread: Cell<Option<UnreadError>>,
    races: races::ThreadState,
}

#[derive(Default)]
enum Step {
    #[default]
    None,
    Making(Attempt, Creation),
    Releasing(Release),
    Virtual(vmm::Pending),
}

#[derive(Clone, Copy)]
struct UnreadError {
    stack: usize,
    code: c_int,
    /// A launch or copy has succeeded since, so the next check is meant for that.
    passed_over: bool,
}

/// The driver calls this from `cuInit`.
#[cfg_attr(preload, unsafe(export_name = "InitializeInjection"))]
extern "C" fn inject() -> c_int {
    if INJECTED.swap(true, Relaxed) || store::folder().is_none() {
        return 1;
    }
    heap::note_drivers(&modules::loaded());
    match heap::as_driver(|| Cupti::subscribe(on_callback)) {
        Ok(cupti) => start(cupti),
        Err(reason) => ledger::note("problem", &reason),
    }
    1
}

fn start(cupti: Cupti) {
    heap::note_drivers(&modules::loaded());
    let list = |domain| cupti.names(domain).map(|name| Call::new(name?, domain == RUNTIME)).collect();
    let forcing = super::races::enabled() || faults::apis().chain(faults::watched()).any(|api| api.starts_with("cu"));
    let (driver, runtime) = (list(DRIVER), list(RUNTIME));
    let tracer = TRACER.get_or_init(|| Tracer { cupti, driver, runtime, forcing });
    for api in faults::apis().filter(|api| api.starts_with("cu")) {
        if !tracer.calls().any(|(_, _, call)| call.name == api) {
            ledger::note("problem", &format!("cannot fail `{api}`: CUDA's runtime and driver have no such function"));
        }
    }
    let refused = tracer
        .calls()
        .filter(|(_, _, call)| {
            call.name != UNWATCHED || faults::apis().chain(faults::watched()).any(|api| api == UNWATCHED)
        })
        .filter(|(_, _, call)| forcing || (call.is_followed() && !call.frequent))
        .filter(|&(domain, id, call)| !tracer.cupti.enable(true, domain, id) && call.role != Role::Other)
        .count();
    if refused > 0 || !tracer.cupti.enable(true, RESOURCE, cupti::CONTEXT_DESTROY_STARTING) {
        ledger::note("problem", "CUPTI refused to report CUDA calls; stop any other profiler and try again");
    }
}

/// Being injected is not enough: a driver with no device does that too, and a program that gives up has shown nothing.
fn note_working() {
    static NOTED: AtomicBool = AtomicBool::new(false);
    if !NOTED.load(Relaxed) && !NOTED.swap(true, Relaxed) {
        ledger::note("attached", "cuda");
    }
}

/// Reports a process that used CUDA out of our sight.
pub(super) fn check_attached() {
    let ours = std::env::var_os("CUDA_INJECTION64_PATH")
        .is_some_and(|path| std::path::Path::new(&path).file_name().is_some_and(|name| name == tables::LIBRARY));
    if !ours && !INJECTED.load(Relaxed) && modules::loaded().iter().any(|module| module.is_named("libcuda.so")) {
        let text = "CUDA was not traced: another profiler, or the program itself, replaced CUDA_INJECTION64_PATH";
        ledger::note("problem", text);
    }
}

impl Tracer {
    fn calls(&self) -> impl Iterator<Item = (u32, u32, &Call)> {
        [(DRIVER, &self.driver), (RUNTIME, &self.runtime)].into_iter().flat_map(|(domain, calls)| {
            calls.iter().enumerate().filter_map(move |(id, call)| Some((domain, id as u32, call.as_ref()?)))
        })
    }

    fn adjust_callbacks(&self) {
        static SWITCH: Mutex<()> = Mutex::new(());
        let wanted = || UNREAD_ERRORS.load(Relaxed) > 0 || !ledger::settled();
        if self.forcing || wanted() == WATCHING_FREQUENT.load(Relaxed) {
            return;
        }
        let _switch = lock(&SWITCH);
        let on = wanted();
        if on != WATCHING_FREQUENT.load(Relaxed) {
            for (domain, id, _) in self.calls().filter(|(_, _, call)| call.is_followed() && call.frequent) {
                self.cupti.enable(on, domain, id);
            }
            WATCHING_FREQUENT.store(on, Relaxed);
        }
    }
}

unsafe extern "C" fn on_callback(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    let Some(tracer) = TRACER.get() else { return };
    let calls = match domain {
        DRIVER => &tracer.driver,
        RUNTIME => &tracer.runtime,
        // SAFETY: the data of a resource callback starts with its context.
        RESOURCE => return context_ending(unsafe { *data.cast::<u64>() }),
        _ => return,
    };
    let Some(Some(call)) = calls.get(id as usize) else { return };
    // SAFETY: CUPTI passes this type in both API domains, with the arguments and result of `call`.
    unsafe {
        let data = &*data.cast::<CallbackData>();
        // A frequent call may have its callback switched on or off while it runs, so it must leave no state.
        let paired = tracer.forcing || !call.frequent;
        let hunts = super::races::enabled();
        if hunts && thread::with(|thread| thread.cuda.races.is_busy.get()) {
            return;
        } else if hunts && data.is_exit() {
            thread::with(|thread| thread.cuda.races.exit(call, data));
        } else if hunts {
            super::races::enter(call.name);
        }
        thread::with(|thread| match (domain, data.is_exit()) {
            (RUNTIME, false) if paired => thread.cuda.enter_runtime(call),
            (RUNTIME, true) => thread.cuda.exit_runtime(call, data),
            (_, false) if paired => thread.cuda.enter_driver(call, data),
            (_, true) if paired => thread.cuda.exit_driver(call, data),
            (_, true) => submitted(call),
            (_, false) => {}
        });
        if data.is_exit() {
            if *data.result == SUCCESS {
                note_working();
            }
            tracer.adjust_callbacks();
        }
        if hunts && data.is_exit() {
            super::races::leave();
        } else if hunts {
            thread::with(|thread| thread.cuda.races.enter(call, data));
        }
    }
}

fn context_ending(context: u64) {
    if super::races::enabled() {
        races::context_ending(context);
    }
    ledger::release_owned_by(context);
}

/// Memory from graphs, IPC and external sources is not traced, and may have the address of some that was.
fn releaser(api: &'static str) -> Releaser {
    Releaser { api, accepts: &[], sees_all: false }
}

fn submitted(call: &Call) {
    if call.launches {
        ledger::note_launch();
    }
    ledger::submit();
}

impl ThreadState {
    pub(super) fn finish(&self) {
        self.set_unread(None);
    }

    /// The stack of the failure that is still this thread's last error.
    pub(super) fn unread_stack(&self) -> Option<usize> {
        self.unread.get().map(|error| error.stack)
    }

    fn set_unread(&self, error: Option<UnreadError>) {
        match (self.unread.replace(error), error) {
            (None, Some(_)) => drop(UNREAD_ERRORS.fetch_add(1, Relaxed)),
            (Some(_), None) => drop(UNREAD_ERRORS.fetch_sub(1, Relaxed)),
            _ => {}
        }
    }

    fn enter_runtime(&self, call: &'static Call) {
        self.runtime.set(Some(call));
        self.armed.set(faults::strikes(call.name));
    }

    unsafe fn exit_runtime(&self, call: &'static Call, data: &CallbackData) {
        self.runtime.set(None);
        self.armed.set(false);
        let forced = self.forced.take();
        // SAFETY: calls that return anything but a status are never listed.
        let code = unsafe { *data.result };
        match call.role {
            Role::Check { clears } => {
                let unread = self.unread.get();
                if let Some(error) = unread.filter(|error| error.passed_over && error.code == code) {
                    ledger::stale_check(call.name, code.into(), error.stack);
                }
                if clears || code == SUCCESS {
                    self.set_unread(None);
                }
            }
            _ if code != SUCCESS && code != NOT_READY => {
                let stack = ledger::failure(call.name, code.into(), forced);
                // A launch has no result of its own, so a later check is the way to learn of its failure.
                let stack = stack.filter(|_| !call.name.contains("Launch"));
                self.set_unread(stack.map(|stack| UnreadError { stack, code, passed_over: false }));
            }
            Role::Submit => {
                self.unread.set(self.unread.get().map(|error| UnreadError { passed_over: true, ..error }));
                submitted(call);
            }
            Role::Wait => ledger::submit(),
            Role::Query => ledger::work(),
            _ => {}
        }
    }

    unsafe fn enter_driver(&self, call: &'static Call, data: &CallbackData) {
        if self.depth.replace(self.depth.get() + 1) > 0 {
            return;
        }
        if data.context != 0 {
            note_working();
        }
        let runtime = self.runtime.get();
        let carries_fault = self.armed.get() && runtime.is_some_and(|runtime| runtime.ends_in(call));
        let fail = faults::strikes(call.name) | carries_fault;
        if fail {
            self.armed.set(false);
            self.forced.set(true);
        }
        let api = runtime.unwrap_or(call).name;
        // SAFETY: `call.role` describes this function's arguments.
        unsafe {
            match call.role {
                Role::Make(creation) if fail => creation.spoil(data),
                // The runtime loads the program's kernels and unloads them by itself.
                Role::Make(Creation { kind: Kind::Module, .. }) if runtime.is_some_and(|r| !r.ends_in(call)) => {}
                Role::Make(creation) => {
                    let attempt = ledger::attempt(creation.kind, api, creation.bytes(data));
                    self.step.set(attempt.map_or(Step::None, |attempt| Step::Making(attempt, creation)));
                }
                Role::Release(kind) => {
                    let value = data.argument(0);
                    let others = calls::other_families(kind, value, data);
                    let release = ledger::begin_release(calls::key(kind, value, data), releaser(api), &others);
                    self.step.set(release.map_or(Step::None, Step::Releasing));
                    self.overwrite_result.set(fail);
                }
                Role::Virtual(operation) => {
                    self.step.set(Step::Virtual(operation.begin(api, data)));
                    self.overwrite_result.set(fail);
                }
                _ => self.overwrite_result.set(fail),
            }
        }
    }

    unsafe fn exit_driver(&self, call: &'static Call, data: &CallbackData) {
        // The call that injects us has no entry.
        let depth = self.depth.replace(self.depth.get().saturating_sub(1));
        if depth != 1 {
            return;
        }
        // SAFETY: every driver call returns a status, and `creation` describes this one's arguments.
        let code = unsafe {
            let succeeded = *data.result == SUCCESS;
            match self.step.take() {
                Step::Making(attempt, creation) => {
                    attempt.finish(creation.made(call.name, data, succeeded), creation.owner(data));
                }
                Step::Releasing(release) => release.finish(succeeded),
                Step::Virtual(pending) => pending.finish(call.name, data, succeeded),
                Step::None => match call.role {
                    Role::Submit | Role::Wait => submitted(call),
                    Role::CaptureInto if succeeded => graphs::begin_capture_into(data.argument(0)),
                    Role::AddNode(at) if succeeded => graphs::added_node(data, at),
                    _ => {}
                },
            }
            if self.overwrite_result.take() {
                *data.result = OUT_OF_MEMORY;
            }
            *data.result
        };
        if self.runtime.get().is_none() {
            let forced = self.forced.take();
            if code != SUCCESS && (forced || call.role != Role::Other) {
                let stack = ledger::failure(call.name, code.into(), forced);
                // If it did not come through the runtime, no check will read this code.
                if call.role == Role::Release(Kind::Stream) {
                    self.set_unread(stack.map(|stack| UnreadError { stack, code, passed_over: false }));
                }
            }
        }
    }
}
