//! UCX, by standing in front of libucp's functions. All take only integers and pointers, at most eight.

use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::ledger::{self, Key, Releaser};
use super::{faults, lock, modules, thread};
use crate::tables::Kind;

const NO_MEMORY: i8 = -4;
/// `UCS_ERR_LAST`: pointers from here up are error codes.
const FIRST_ERROR: W = -100isize as W;
const SPACE: u64 = 2 << 8;

type W = usize;
type Words = [W; 8];
type Function = unsafe extern "C" fn(W, W, W, W, W, W, W, W) -> W;

struct Call {
    name: &'static str,
    symbol: &'static CStr,
    role: Role,
    real: AtomicUsize,
}

/// Numbers are argument positions.
#[derive(Clone, Copy)]
enum Role {
    /// Returns a status, and the handle through `out`.
    Make {
        kind: Kind,
        out: usize,
    },
    /// Releases the first argument, and returns nothing.
    Release(Kind),
    /// Returns null, an error or a request. It may have a `ucp_request_param_t`, and may consume a handle.
    Start {
        options: Option<usize>,
        consumes: Option<(Kind, usize)>,
    },
    Probe,
}

const fn start(options: Option<usize>) -> Role {
    Role::Start { options, consumes: None }
}

const fn consume(kind: Kind, at: usize, options: Option<usize>) -> Role {
    Role::Start { options, consumes: Some((kind, at)) }
}

macro_rules! wrap {
    ($($name:ident: $role:expr,)*) => {
        const NAMES: &[&str] = &[$(stringify!($name)),*];
        $(
            #[cfg_attr(preload, unsafe(no_mangle))]
            unsafe extern "C" fn $name(a: W, b: W, c: W, d: W, e: W, f: W, g: W, h: W) -> W {
                static CALL: Call = Call::new(stringify!($name), concat!(stringify!($name), "\0"), $role);
                unsafe { CALL.intercept([a, b, c, d, e, f, g, h]) }
            }
        )*
    };
}

wrap! {
    ucp_init_version: Role::Make { kind: Kind::Context, out: 4 },
    ucp_cleanup: Role::Release(Kind::Context),
    ucp_worker_create: Role::Make { kind: Kind::Worker, out: 2 },
    ucp_worker_destroy: Role::Release(Kind::Worker),
    ucp_ep_create: Role::Make { kind: Kind::Endpoint, out: 2 },
    ucp_ep_destroy: Role::Release(Kind::Endpoint),
    ucp_disconnect_nb: consume(Kind::Endpoint, 0, None),
    ucp_ep_close_nb: consume(Kind::Endpoint, 0, None),
    ucp_ep_close_nbx: consume(Kind::Endpoint, 0, Some(1)),
    ucp_request_free: Role::Release(Kind::Request),
    ucp_request_release: Role::Release(Kind::Request),
    ucp_tag_probe_nb: Role::Probe,
    ucp_tag_msg_recv_nb: consume(Kind::Message, 4, None),
    ucp_tag_msg_recv_nbx: consume(Kind::Message, 3, Some(4)),
    ucp_tag_send_nb: start(None),
    ucp_tag_send_nbx: start(Some(4)),
    ucp_tag_send_sync_nb: start(None),
    ucp_tag_send_sync_nbx: start(Some(4)),
    ucp_tag_recv_nb: start(None),
    ucp_tag_recv_nbx: start(Some(5)),
    ucp_stream_send_nb: start(None),
    ucp_stream_send_nbx: start(Some(3)),
    ucp_stream_recv_nb: start(None),
    ucp_stream_recv_nbx: start(Some(4)),
    ucp_am_send_nb: start(None),
    ucp_am_send_nbx: start(Some(6)),
    ucp_am_recv_data_nbx: start(Some(4)),
    ucp_put_nb: start(None),
    ucp_put_nbx: start(Some(5)),
    ucp_get_nb: start(None),
    ucp_get_nbx: start(Some(5)),
    ucp_atomic_fetch_nb: start(None),
    ucp_atomic_op_nbx: start(Some(6)),
    ucp_ep_flush_nb: start(None),
    ucp_ep_flush_nbx: start(Some(1)),
    ucp_worker_flush_nb: start(None),
    ucp_worker_flush_nbx: start(Some(1)),
}

/// Probing a worker is an error unless its context has tag matching.
struct Tagged {
    contexts: Vec<W>,
    /// Each with the stack that its backlog is charged to.
    workers: Vec<(W, usize)>,
}

static TAGGED: Mutex<Tagged> = Mutex::new(Tagged { contexts: Vec::new(), workers: Vec::new() });
static ATTACHED: AtomicBool = AtomicBool::new(false);

/// `ucp_tag_recv_info_t`.
#[repr(C)]
#[derive(Default)]
struct MessageInfo {
    tag: u64,
    length: u64,
}

fn key(kind: Kind, value: W) -> Key {
    Key { space: SPACE + kind as u64, value: value as u64 }
}

/// libucp's own function.
fn find(symbol: &CStr) -> Option<Function> {
    // SAFETY: a function ignores arguments beyond its own.
    unsafe { modules::next_definition(symbol) }
}

fn attach() {
    ledger::note("attached", "ucx");
    for api in faults::apis().filter(|&api| api.starts_with("ucp_") && api != "ucp_init" && !NAMES.contains(&api)) {
        ledger::note("problem", &format!("cannot fail `{api}`: it is not a UCX function that the tracer can fail"));
    }
}

impl Call {
    const fn new(name: &'static str, symbol: &'static str, role: Role) -> Self {
        let Ok(symbol) = CStr::from_bytes_with_nul(symbol.as_bytes()) else { panic!("not a C string") };
        // `ucp_init` is an inline function around this one.
        let name = if matches!(role, Role::Make { kind: Kind::Context, .. }) { "ucp_init" } else { name };
        Self { name, symbol, role, real: AtomicUsize::new(0) }
    }

    unsafe fn forward(&self, [a, b, c, d, e, f, g, h]: Words) -> W {
        const UNSUPPORTED: isize = -22;
        if self.real.load(Relaxed) == 0 {
            let Some(real) = find(self.symbol) else { return UNSUPPORTED as W };
            self.real.store(real as usize, Relaxed);
        }
        thread::with(|thread| {
            thread.ucx_depth.update(|depth| depth + 1);
            let real = unsafe { std::mem::transmute::<usize, Function>(self.real.load(Relaxed)) };
            let result = unsafe { real(a, b, c, d, e, f, g, h) };
            thread.ucx_depth.update(|depth| depth - 1);
            result
        })
    }

    /// # Safety
    /// `words` start with this function's arguments.
    #[inline(never)]
    unsafe fn intercept(&self, words: Words) -> W {
        if !ATTACHED.load(Relaxed) && !ATTACHED.swap(true, Relaxed) {
            attach();
        }
        // libucp calls its own exported functions, and what those make is not the program's.
        let nested = thread::with(|thread| thread.ucx_depth.get() > 0);
        if !nested && matches!(self.role, Role::Make { .. } | Role::Start { .. }) && faults::strikes(self.name) {
            ledger::failure(self.name, NO_MEMORY.into(), true);
            return NO_MEMORY as W;
        }
        unsafe {
            match self.role {
                Role::Release(kind) => self.release(kind, words),
                Role::Start { options, consumes } => self.start(options, consumes, nested, words),
                _ if nested => self.forward(words),
                Role::Make { kind, out } => self.make(kind, out, words),
                Role::Probe => {
                    let [_, _, _, remove, info, ..] = words;
                    let message = self.forward(words);
                    if message != 0 && remove as i32 != 0 {
                        self.made(Kind::Message, message, (*(info as *const MessageInfo)).length, 0);
                    }
                    message
                }
            }
        }
    }

    fn made(&self, kind: Kind, handle: W, bytes: u64, owner: W) {
        if let Some(attempt) = ledger::attempt(kind, self.name, bytes) {
            attempt.finish(Some(key(kind, handle)), owner as u64);
        }
    }

    unsafe fn make(&self, kind: Kind, out: usize, words: Words) -> W {
        const FEATURE_TAG: u64 = 1;
        let result = unsafe { self.forward(words) };
        if result as i8 != 0 {
            ledger::failure(self.name, (result as i8).into(), false);
            return result;
        }
        let handle = unsafe { *(words[out] as *const W) };
        self.made(kind, handle, 0, if kind == Kind::Endpoint { words[0] } else { 0 });
        // `features` is the second field of `ucp_params_t`.
        if kind == Kind::Context && unsafe { *(words[2] as *const u64).add(1) } & FEATURE_TAG != 0 {
            lock(&TAGGED).contexts.push(handle);
        }
        let tagged = kind == Kind::Worker && lock(&TAGGED).contexts.contains(&words[0]);
        if let Some(stack) = tagged.then(|| ledger::backlog_stack(self.name)).flatten() {
            lock(&TAGGED).workers.push((handle, stack));
        }
        result
    }

    unsafe fn release(&self, kind: Kind, words: Words) -> W {
        let handle = words[0];
        if matches!(kind, Kind::Context | Kind::Worker) {
            let releaser = Releaser { api: self.name, accepts: &[], sees_all: true };
            if let Some(release) = ledger::begin_release(key(kind, handle), releaser, &[]) {
                release.finish(true);
            }
        } else {
            // UCX makes requests and endpoints by itself too, at addresses that released ones had.
            ledger::remove(key(kind, handle));
        }
        if kind == Kind::Context {
            lock(&TAGGED).contexts.retain(|&context| context != handle);
        } else if kind == Kind::Worker {
            let tagged = lock(&TAGGED).workers.extract_if(.., |(worker, _)| *worker == handle).last();
            if let Some((worker, stack)) = tagged {
                unsafe { count_backlog(worker, stack) };
            }
            ledger::release_owned_by(handle as u64);
        }
        unsafe { self.forward(words) }
    }

    unsafe fn start(&self, options: Option<usize>, consumes: Option<(Kind, usize)>, nested: bool, words: Words) -> W {
        const OWN_REQUEST: u32 = 1;
        if let Some((kind, at)) = consumes {
            ledger::remove(key(kind, words[at]));
        }
        // A request in the program's own memory is not freed through UCX.
        let mask = options.and_then(|at| unsafe { (words[at] as *const u32).as_ref().copied() });
        let result = unsafe { self.forward(words) };
        if nested {
            return result;
        }
        if result >= FIRST_ERROR {
            ledger::failure(self.name, result as i64, false);
        } else if result != 0 && mask.unwrap_or(0) & OWN_REQUEST == 0 {
            self.made(Kind::Request, result, 0, 0);
        } else if consumes.is_none() {
            ledger::submit();
        }
        result
    }
}

/// Takes every message that still waits, so it is only for a worker that will never be used again.
unsafe fn count_backlog(worker: W, stack: usize) {
    let Some(probe) = find(c"ucp_tag_probe_nb") else { return };
    let (mut messages, mut bytes, mut info) = (0, 0, MessageInfo::default());
    while unsafe { probe(worker, 0, 0, 1, (&raw mut info) as W, 0, 0, 0) } != 0 {
        messages += 1;
        bytes += info.length;
    }
    ledger::backlog(stack, messages, bytes);
}

/// Counts the backlog of the workers that are left after the program's exit handlers.
pub(super) fn count_backlogs() {
    if !ATTACHED.load(Relaxed) {
        return;
    }
    let workers = std::mem::take(&mut lock(&TAGGED).workers);
    for (worker, stack) in workers {
        if ledger::has_no_other_thread(key(Kind::Worker, worker)) {
            // SAFETY: the worker is live, and the thread that made it is not using it.
            unsafe { count_backlog(worker, stack) };
        } else {
            ledger::note("warning", "a UCX worker's thread was still running at exit, so its backlog was not counted");
        }
    }
}

/// A forked child must leave its parent's workers alone.
pub(super) fn forget() {
    ATTACHED.store(false, Relaxed);
    if let Ok(mut tagged) = TAGGED.try_lock() {
        tagged.workers.clear();
    }
}
