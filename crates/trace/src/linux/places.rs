//! Which frame of a call stack to charge: the innermost that is the user's own code.

use std::path::Path;

use super::records::{NativeFrame, Stack};
use super::symbols::Symbols;
use crate::{Call, Place};

const MAX_CALLERS: usize = 32;

/// Libraries that only carry a call to the driver, by the start of their file name.
#[rustfmt::skip]
const CARRIERS: &[&str] = &[
    "libgpulint_tracer", "libcuda.", "libcupti", "libcudart", "libOpenCL", "libucp", "libffi", "_ctypes", "_cffi",
];
/// Python packages that map one call to one call of the API.
const BINDINGS: &[&str] = &["/cuda/bindings/", "/cupy_backends/", "/pycuda/", "/pyopencl/"];
/// Libraries that are not the user's wherever they are installed.
#[rustfmt::skip]
const VENDOR_LIBRARIES: &[&str] = &[
    "libcublas", "libcudnn", "libcufft", "libcufile", "libcurand", "libcusolver", "libcusparse", "libcutensor",
    "libnccl", "libnpp", "libnvidia", "libnvinfer", "libnvjpeg", "libnvshmem", "libtorch", "libc10", "libsycl",
    "libur_", "libucs", "libuct", "libc.so", "libstdc++", "libpthread", "libgomp", "ld-linux",
];
const SYSTEM_FOLDERS: &[&str] =
    &["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/include", "/usr/local/include", "/opt/cuda", "/rustc"];
/// Parts of the paths of installed packages and of headers that compilers and vendors ship.
#[rustfmt::skip]
const INSTALLED: &[&str] = &[
    "/site-packages/", "/dist-packages/", "/lib/python3", "/registry/src/", "/git/checkouts/", "/rustlib/src/",
    "/include/c++/", "/usr/local/cuda", "-linux/include/", "/include/crt/", "/include/cccl/", "/include/thrust/",
    "/include/cub/", "/include/cuda/", "/include/sycl/", "/CL/", "/ucp/api/", "/cuda_runtime.h", "/tmpxft_",
    "/torchinductor_",
];

pub(super) struct Located {
    pub(super) place: Place,
    pub(super) callers: Vec<Place>,
    /// The outermost library between the user's line and the API.
    pub(super) library: Option<String>,
    /// The innermost line of an installed Python package there.
    pub(super) within: Option<Place>,
    /// The call came through the CUDA runtime.
    pub(super) through_runtime: bool,
}

enum Frame<'a> {
    User(Place),
    /// In a binary of the user's, but with no line: their own code, or a library linked into it.
    Unknown(Place),
    Library(&'a NativeFrame),
    PythonLibrary(Place),
    Runtime,
    /// A function that nvcc wrote to launch a kernel. Its name holds the kernel's.
    Stub(String),
}

impl Located {
    pub(super) fn call(&self, stack: &Stack) -> Call {
        Call { place: self.place.clone(), callers: self.callers.clone(), api: self.api(stack) }
    }

    /// The function that the program called. The tracer sees one of the runtime's only as the driver's.
    pub(super) fn api(&self, stack: &Stack) -> String {
        let renamed = self.through_runtime && stack.api == "cuStreamDestroy" && stack.counters.forced == 0;
        if renamed { "cudaStreamDestroy".into() } else { stack.api.clone() }
    }
}

pub(super) fn locate(stack: &Stack, symbols: &mut Symbols) -> Located {
    let frames = classify(stack, symbols);
    let first = |wanted: fn(&Frame) -> bool| frames.iter().position(wanted);
    let chosen = first(|frame| matches!(frame, Frame::User(_)))
        .or_else(|| first(|frame| matches!(frame, Frame::Unknown(_))))
        .or_else(|| first(|frame| matches!(frame, Frame::PythonLibrary(_))))
        .or_else(|| first(|frame| matches!(frame, Frame::Library(_))));
    let through_runtime = first(|frame| matches!(frame, Frame::Runtime)).is_some();
    let Some(chosen) = chosen else {
        return Located { place: Place::default(), callers: Vec::new(), library: None, within: None, through_runtime };
    };

    let library = frames[..=chosen].iter().rev().find_map(|frame| match frame {
        Frame::Library(frame) if file_name(&frame.module).starts_with("lib") => {
            Some(file_name(&frame.module).to_owned())
        }
        Frame::Library(frame) => Some(package(&frame.module)),
        Frame::PythonLibrary(place) => place.path.as_deref().map(package),
        _ => None,
    });
    let within = frames[..chosen]
        .iter()
        .find_map(|it| if let Frame::PythonLibrary(place) = it { Some(place.clone()) } else { None });
    let place = match &frames[chosen] {
        Frame::User(place) | Frame::Unknown(place) | Frame::PythonLibrary(place) => place.clone(),
        Frame::Library(frame) => symbols.resolve(&frame.module, frame.address).swap_remove(0),
        Frame::Runtime | Frame::Stub(_) => Place::default(),
    };
    let callers = frames.into_iter().skip(chosen + 1).filter_map(|frame| match frame {
        Frame::User(caller) => Some(caller),
        Frame::Unknown(caller) if place.line.is_none() => Some(caller),
        _ => None,
    });
    let callers = callers.take(MAX_CALLERS).collect();
    Located { place, callers, library, within, through_runtime }
}

/// Native and Python frames in one list, innermost first, less those that say nothing.
fn classify<'a>(stack: &'a Stack, symbols: &mut Symbols) -> Vec<Frame<'a>> {
    let is_interpreter = |frame: &NativeFrame| starts_with_any(file_name(&frame.module), &["python", "libpython"]);
    let entry = stack.native.iter().position(is_interpreter).unwrap_or(stack.native.len());
    let (inner, outer) = stack.native.split_at(entry);

    let mut frames = Vec::new();
    inner.iter().for_each(|frame| classify_native(frame, symbols, &mut frames));
    drop_kernel_stub(&mut frames);
    for frame in &stack.python {
        // torch.fx generates the second kind.
        let installed =
            is_installed(&frame.path) || starts_with_any(&frame.path.to_string_lossy(), &["<frozen", "<eval_with_key"]);
        let (path, function) = (Some(symbols.source(&frame.path)), Some(frame.function.clone()));
        let place = Place { path, line: Some(frame.line), function, address: None };
        frames.push(if installed { Frame::PythonLibrary(place) } else { Frame::User(place) });
    }
    outer.iter().filter(|frame| !is_interpreter(frame)).for_each(|frame| classify_native(frame, symbols, &mut frames));
    frames
}

fn classify_native<'a>(frame: &'a NativeFrame, symbols: &mut Symbols, frames: &mut Vec<Frame<'a>>) {
    let name = file_name(&frame.module);
    if !frame.is_executable {
        if name.starts_with("libcudart") {
            return frames.push(Frame::Runtime);
        }
        if starts_with_any(name, CARRIERS) || contains_any(&frame.module, BINDINGS) {
            return;
        }
        if starts_with_any(name, VENDOR_LIBRARIES) || is_installed(&frame.module) {
            return frames.push(Frame::Library(frame));
        }
    }
    for place in symbols.resolve(&frame.module, frame.address) {
        match (&place.path, place.function.as_deref()) {
            (_, Some(function)) if function.contains("__device_stub_") => frames.push(Frame::Stub(function.into())),
            (Some(path), _) if is_installed(path) => {}
            (Some(_), _) => frames.push(Frame::User(place)),
            (None, Some(function)) if is_runtime_function(function) => frames.push(Frame::Runtime),
            (None, Some("_start")) => {}
            (None, _) => frames.push(Frame::Unknown(place)),
        }
    }
}

/// `kernel<<<…>>>()` calls a host function of the kernel's name, whose line is the kernel's own.
fn drop_kernel_stub(frames: &mut Vec<Frame>) {
    let Some(at) = frames.iter().rposition(|frame| matches!(frame, Frame::Stub(_))) else { return };
    if let [Frame::Stub(stub), Frame::User(Place { function: Some(function), .. }), ..] = &frames[at..] {
        let function = function.replace("(anonymous namespace)", "");
        let name = function.split(['(', '<']).next().and_then(|it| it.rsplit([' ', ':']).next()).unwrap_or_default();
        // An optimised one leaves no frame, and then this is its caller.
        if stub.contains(&format!("{}{name}", name.len())) || stub.contains(&format!("__device_stub_{name}<")) {
            frames.remove(at + 1);
        }
    }
}

/// Whether a symbol belongs to a statically linked CUDA runtime.
fn is_runtime_function(name: &str) -> bool {
    let name = name.trim_start_matches("cudaError ").trim_start_matches('_');
    starts_with_any(name, &["libcudart_static", "cudart"])
        || name.strip_prefix("cuda").is_some_and(|rest| rest.starts_with(char::is_uppercase))
}

fn is_installed(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) || contains_any(path, INSTALLED)
}

/// The top-level package that holds a Python file or extension.
fn package(path: &Path) -> String {
    let text = path.to_string_lossy();
    let inside = text.rsplit_once("-packages/").and_then(|(_, rest)| rest.split('/').next());
    inside.unwrap_or(file_name(path)).to_owned()
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

fn contains_any(path: &Path, parts: &[&str]) -> bool {
    let text = path.to_string_lossy();
    parts.iter().any(|part| text.contains(part))
}
