//! The calling thread's Python frames.
//!
//! GPU bindings release the interpreter lock around their calls, and taking it back here could deadlock. A thread's
//! frames change only when that thread runs Python, so it can safely read its own. That needs each version's layout.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::{ledger, mix, sys};

const MAX_FRAMES: usize = 64;

/// Byte offsets in CPython's structures, from its headers.
#[derive(Clone, Copy)]
struct Layout {
    /// The pointers to follow from `PyThreadState` to the innermost frame.
    to_frame: &'static [usize],
    code: usize,
    previous: usize,
    position: Position,
    /// `co_filename`, which `co_name` follows.
    file: usize,
    /// Where the characters of an ASCII string start, and those of any other.
    text: (usize, usize),
}

#[derive(Clone, Copy)]
enum Position {
    /// `f_lasti`, in units of `scale` bytes.
    Index { at: usize, scale: c_int },
    /// A pointer into the instructions, which start at `code` in the code object. `owner` marks the interpreter's own frames.
    Pointer { at: usize, code: usize, owner: usize },
}

fn layout(minor: u32) -> Option<Layout> {
    let old = |position| Layout { to_frame: &[24], code: 32, previous: 24, position, file: 104, text: (48, 72) };
    let new = |to_frame, code, owner| {
        let position = Position::Pointer { at: 56, code, owner };
        Layout { to_frame, code: 0, previous: 8, position, file: 112, text: (40, 56) }
    };
    Some(match minor {
        9 => old(Position::Index { at: 104, scale: 1 }),
        10 => old(Position::Index { at: 96, scale: 2 }),
        11 => Layout { code: 32, previous: 48, text: (48, 72), ..new(&[56, 8], 184, 69) },
        12 => new(&[56, 0], 192, 70),
        13 => new(&[72], 200, 70),
        14 => new(&[72], 208, 74),
        _ => return None,
    })
}

struct Interpreter {
    layout: Layout,
    code_type: usize,
    this_thread: unsafe extern "C" fn() -> usize,
    line_at: unsafe extern "C" fn(usize, c_int) -> c_int,
    is_finalizing: unsafe extern "C" fn() -> c_int,
}

static INTERPRETER: OnceLock<Option<Interpreter>> = OnceLock::new();
static UNSUPPORTED: AtomicBool = AtomicBool::new(false);
/// The state of the thread that was seen to run the main script.
static SCRIPT_THREAD: AtomicUsize = AtomicUsize::new(0);

fn interpreter() -> Option<&'static Interpreter> {
    if INTERPRETER.get().is_none() {
        // Not `get_or_init`: waiting for a thread that waits for the dynamic loader could deadlock.
        let _ = INTERPRETER.set(find());
    }
    INTERPRETER.get()?.as_ref()
}

fn find() -> Option<Interpreter> {
    // SAFETY: these are the types that CPython declares.
    unsafe {
        let version: unsafe extern "C" fn() -> *const c_char = sys::symbol(sys::RTLD_DEFAULT, c"Py_GetVersion")?;
        let version = CStr::from_ptr(version()).to_string_lossy();
        let minor = version.strip_prefix("3.").and_then(|rest| rest.split('.').next()?.parse().ok());
        let Some(layout) = minor.and_then(layout).filter(|_| !version.contains("free-threading")) else {
            let text = format!("Python lines need CPython 3.9 to 3.14 with the GIL, and this is {version}");
            ledger::note("warning", &text);
            UNSUPPORTED.store(true, Relaxed);
            return None;
        };
        Some(Interpreter {
            layout,
            code_type: sys::symbol(sys::RTLD_DEFAULT, c"PyCode_Type")?,
            this_thread: sys::symbol(sys::RTLD_DEFAULT, c"PyGILState_GetThisThreadState")?,
            line_at: sys::symbol(sys::RTLD_DEFAULT, c"PyCode_Addr2Line")?,
            is_finalizing: sys::symbol(sys::RTLD_DEFAULT, c"Py_IsFinalizing")
                .or_else(|| sys::symbol(sys::RTLD_DEFAULT, c"_Py_IsFinalizing"))?,
        })
    }
}

/// Valid until the thread returns to Python.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    python: &'static Interpreter,
    code: usize,
    offset: c_int,
}

unsafe fn read<T: Copy>(object: usize, offset: usize) -> T {
    unsafe { ((object + offset) as *const T).read() }
}

impl Interpreter {
    fn thread(&self) -> usize {
        // SAFETY: this needs no lock, and gives null on a thread that Python does not know.
        unsafe { (self.this_thread)() }
    }

    fn frames(&'static self) -> impl Iterator<Item = Frame> {
        let layout = self.layout;
        // SAFETY (all blocks): the offsets are this version's, and a running frame keeps its code object alive.
        let follow = |object: usize, offset: usize| (object != 0).then(|| unsafe { read::<usize>(object, offset) });
        let innermost = layout.to_frame.iter().try_fold(self.thread(), |object, &offset| follow(object, offset));
        std::iter::successors(innermost, move |&frame| follow(frame, layout.previous))
            .take_while(|&frame| frame != 0)
            .filter_map(move |frame| unsafe {
                const OWNED_BY_INTERPRETER: u8 = 3;
                // From 3.14 the low bits are tags.
                let code = read::<usize>(frame, layout.code) & !3;
                let offset = match layout.position {
                    Position::Index { at, scale } => read::<c_int>(frame, at) * scale,
                    Position::Pointer { owner, .. } if read::<u8>(frame, owner) >= OWNED_BY_INTERPRETER => return None,
                    Position::Pointer { at, code: start, .. } => {
                        read::<usize>(frame, at).wrapping_sub(code + start) as _
                    }
                };
                (follow(code, 8)? == self.code_type).then_some(Frame { python: self, code, offset })
            })
    }
}

impl Frame {
    pub(super) fn line(self) -> c_int {
        // SAFETY: this only decodes the code object's line table.
        unsafe { (self.python.line_at)(self.code, self.offset) }
    }

    /// A number that stands for the instruction being run.
    pub(super) fn position(self) -> u64 {
        mix(self.code as u64, self.offset as u64)
    }

    pub(super) fn file(self) -> String {
        self.chars(0).collect()
    }

    pub(super) fn function(self) -> String {
        self.chars(1).collect()
    }

    /// The code object's file (0) or name (1).
    fn string(self, field: usize) -> usize {
        // SAFETY: see `frames`.
        unsafe { read(self.code, self.python.layout.file + 8 * field) }
    }

    fn chars(self, field: usize) -> impl Iterator<Item = char> {
        let string = self.string(field);
        // SAFETY (both blocks): a compact string's characters follow its header, and any other is read as empty.
        let (len, state) = unsafe { (read::<usize>(string, 16), read::<u32>(string, 32)) };
        let (width, compact, ascii) = (state >> 2 & 7, state & 32 != 0, state & 64 != 0);
        let text = string + if ascii { self.python.layout.text.0 } else { self.python.layout.text.1 };
        (0..if compact { len } else { 0 }).map(move |i| {
            let point = unsafe {
                match width {
                    1 => read::<u8>(text, i).into(),
                    2 => read::<u16>(text, 2 * i).into(),
                    _ => read::<u32>(text, 4 * i),
                }
            };
            char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)
        })
    }

    fn is_script(self) -> bool {
        ["<module>", "_run_module_as_main"].iter().any(|name| self.chars(1).eq(name.chars()))
    }
}

/// Innermost first.
pub(super) fn frames() -> impl Iterator<Item = Frame> {
    interpreter().into_iter().flat_map(Interpreter::frames).take(MAX_FRAMES)
}

pub(super) fn is_loaded() -> bool {
    interpreter().is_some()
}

/// Whether this process runs a Python whose objects we cannot read.
pub(super) fn is_unsupported() -> bool {
    UNSUPPORTED.load(Relaxed)
}

pub(super) fn hash(start: u64) -> u64 {
    // The strings tell apart code objects that reuse an address.
    frames().fold(start, |hash, frame| {
        [frame.code, frame.offset as usize, frame.string(0), frame.string(1)]
            .iter()
            .fold(hash, |hash, &word| mix(hash, word as u64))
    })
}

/// Call when a handle is made, to learn which thread runs the main script.
pub(super) fn note_creation() {
    let Some(python) = interpreter().filter(|_| is_python_executable()) else { return };
    if has_left_script() {
        // Exit handlers seldom make handles. More likely this is a greenlet, whose frames have no script beneath them.
        SCRIPT_THREAD.store(usize::MAX, Relaxed);
    } else if SCRIPT_THREAD.load(Relaxed) == 0 && python.frames().last().is_some_and(Frame::is_script) {
        SCRIPT_THREAD.store(python.thread(), Relaxed);
    }
}

/// A program that embeds Python carries on after a script ends.
pub(super) fn is_python_executable() -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(|| {
        let path = std::env::current_exe().unwrap_or_default();
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
    })
}

/// Whether Python is running `atexit` or clearing modules.
pub(super) fn finalizing() -> bool {
    // SAFETY: this only reads a flag.
    let clears_modules = |python: &Interpreter| unsafe { (python.is_finalizing)() } != 0;
    INTERPRETER.get().and_then(Option::as_ref).is_some_and(|python| clears_modules(python) && is_python_executable())
        || has_left_script()
}

/// Whether this thread ran the main script and has left it.
fn has_left_script() -> bool {
    let script_thread = SCRIPT_THREAD.load(Relaxed);
    script_thread != 0
        && interpreter().is_some_and(|python| {
            python.thread() == script_thread && !python.frames().last().is_some_and(Frame::is_script)
        })
}
