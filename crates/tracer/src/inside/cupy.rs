//! CuPy's arrays, through the hooks of its memory pool.
//!
//! Hooks are registered for one thread at a time, and the pool asks for them through two functions that it imports from
//! `cupy.cuda.memory_hook`. An audit hook replaces those just before the pool's module loads, with ones that add our
//! hook on whichever thread asks. Everything here but [`load`] runs with the interpreter's lock held.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::{ledger, python, sys, thread};

type Object = *mut c_void;
type Text = *const c_char;

macro_rules! api {
    ($($name:ident: $type:ty,)*) => {
        #[allow(non_snake_case)]
        struct Api { $($name: $type,)* }

        impl Api {
            fn find() -> Option<Self> {
                let name = |name: &'static str| CStr::from_bytes_with_nul(name.as_bytes()).ok();
                // SAFETY: these are the types that CPython declares.
                unsafe { Some(Self { $($name: sys::symbol(sys::RTLD_DEFAULT, name(concat!(stringify!($name), "\0"))?)?,)* }) }
            }
        }
    };
}

api! {
    PySys_AddAuditHook: unsafe extern "C" fn(unsafe extern "C" fn(Text, Object, *mut c_void) -> c_int, *mut c_void) -> c_int,
    PyImport_ImportModule: unsafe extern "C" fn(Text) -> Object,
    PyObject_GetAttrString: unsafe extern "C" fn(Object, Text) -> Object,
    PyTuple_GetItem: unsafe extern "C" fn(Object, isize) -> Object,
    PyUnicode_AsUTF8: unsafe extern "C" fn(Object) -> Text,
    PyDict_GetItemString: unsafe extern "C" fn(Object, Text) -> Object,
    PyMapping_SetItemString: unsafe extern "C" fn(Object, Text, Object) -> c_int,
    PyLong_AsUnsignedLongLongMask: unsafe extern "C" fn(Object) -> u64,
    PyCapsule_GetPointer: unsafe extern "C" fn(Object, Text) -> *mut c_void,
    PyCapsule_SetPointer: unsafe extern "C" fn(Object, *mut c_void) -> c_int,
    PyModule_New: unsafe extern "C" fn(Text) -> Object,
    PyModule_AddFunctions: unsafe extern "C" fn(Object, *const Method) -> c_int,
    Py_BuildValue: unsafe extern "C" fn(Text, ...) -> Object,
    PyErr_Clear: unsafe extern "C" fn(),
}

/// `PyMethodDef`.
#[repr(C)]
struct Method {
    name: Text,
    function: Option<unsafe extern "C" fn(Object, Object, Object) -> Object>,
    flags: c_int,
    doc: Text,
}

static API: OnceLock<Api> = OnceLock::new();
static HOOK: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
/// CuPy's own `get_memory_hooks`.
static REAL: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// Call before Python starts.
pub(super) fn load() {
    // A debugging allocator, installed after the hook is added, would abort when Python frees the hook at exit.
    let debugs = ["PYTHONMALLOC", "PYTHONDEVMODE"].iter().any(|name| std::env::var_os(name).is_some());
    let arguments = || std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let in_development_mode = || {
        let arguments = arguments();
        [&b"Xdev\0"[..], b"X\0dev\0"].iter().any(|flag| arguments.windows(flag.len()).any(|part| part == *flag))
    };
    if !python::is_python_executable() || debugs || in_development_mode() {
        return;
    }
    if let Some(api) = Api::find() {
        // SAFETY: this may be called before the interpreter is initialised.
        unsafe { (API.get_or_init(|| api).PySys_AddAuditHook)(on_audit, null_mut()) };
    }
}

unsafe extern "C" fn on_audit(event: Text, arguments: Object, _: *mut c_void) -> c_int {
    // SAFETY: the event is a string and its arguments a tuple. No error is set on entry.
    unsafe {
        let Some(api) = API.get().filter(|_| CStr::from_ptr(event) == c"import") else { return 0 };
        let text = |index| {
            let text = (api.PyUnicode_AsUTF8)(some((api.PyTuple_GetItem)(arguments, index))?);
            (!text.is_null()).then(|| CStr::from_ptr(text))
        };
        // Only the event for loading an extension has a path, and by then its packages are being imported.
        if text(0) == Some(c"cupy.cuda.memory") && text(1).is_some() && HOOK.load(Relaxed).is_null() {
            install(api);
        }
        (api.PyErr_Clear)();
    }
    0
}

fn some(object: Object) -> Option<Object> {
    (!object.is_null()).then_some(object)
}

/// Changes nothing if this version's functions differ from what we expect. What it looks up is kept for good.
unsafe fn install(api: &Api) -> Option<()> {
    const WITH_KEYWORDS: c_int = 3;
    let method = |name: &CStr, function| Method { name: name.as_ptr(), function, flags: WITH_KEYWORDS, doc: null() };
    let methods = Box::leak(Box::new([
        method(c"alloc_preprocess", Some(on_filling::<true>)),
        method(c"alloc_postprocess", Some(on_filling::<false>)),
        method(c"malloc_preprocess", Some(ignore)),
        method(c"malloc_postprocess", Some(on_made)),
        method(c"free_preprocess", Some(on_freed)),
        method(c"free_postprocess", Some(ignore)),
        Method { name: null(), function: None, flags: 0, doc: null() },
    ]));
    unsafe {
        let module = some((api.PyImport_ImportModule)(c"cupy.cuda.memory_hook".as_ptr()))?;
        let exports = some((api.PyObject_GetAttrString)(module, c"__pyx_capi__".as_ptr()))?;
        // Cython names each capsule by its function's type, and a capsule gives its pointer only for the right name.
        let export = |name: &CStr, signature: &CStr| {
            let capsule = some((api.PyDict_GetItemString)(exports, name.as_ptr()))?;
            Some((capsule, some((api.PyCapsule_GetPointer)(capsule, signature.as_ptr()))?))
        };
        let (has, _) = export(c"_has_memory_hooks", c"int (int __pyx_skip_dispatch)")?;
        let (get, real) = export(c"get_memory_hooks", c"PyObject *(int __pyx_skip_dispatch)")?;
        let hook = some((api.PyModule_New)(c"gpulint".as_ptr()))?;
        ((api.PyModule_AddFunctions)(hook, methods.as_ptr()) == 0).then_some(())?;
        HOOK.store(hook, Relaxed);
        REAL.store(real, Relaxed);
        (api.PyCapsule_SetPointer)(get, get_hooks as *mut c_void);
        (api.PyCapsule_SetPointer)(has, has_hooks as *mut c_void);
    }
    Some(())
}

extern "C" fn has_hooks(_: c_int) -> c_int {
    1
}

unsafe extern "C" fn get_hooks(skip_dispatch: c_int) -> Object {
    let name = c"gpulint".as_ptr();
    // SAFETY: `install` checked the function's type, and it gives this thread's dictionary or null.
    unsafe {
        let real = std::mem::transmute::<*mut c_void, unsafe extern "C" fn(c_int) -> Object>(REAL.load(Relaxed));
        let hooks = real(skip_dispatch);
        if let Some(api) = API.get().filter(|api| !hooks.is_null() && (api.PyDict_GetItemString)(hooks, name).is_null())
            && (api.PyMapping_SetItemString)(hooks, name, HOOK.load(Relaxed)) != 0
        {
            (api.PyErr_Clear)();
        }
        hooks
    }
}

/// A keyword argument that is an integer other than 0.
unsafe fn number(keywords: Object, name: &CStr) -> Option<u64> {
    let api = API.get()?;
    let value = unsafe {
        (api.PyLong_AsUnsignedLongLongMask)(some((api.PyDict_GetItemString)(some(keywords)?, name.as_ptr()))?)
    };
    (value != 0).then_some(value)
}

/// Gives `None`.
unsafe extern "C" fn ignore(_: Object, _: Object, _: Object) -> Object {
    API.get().map_or(null_mut(), |api| unsafe { (api.Py_BuildValue)(c"".as_ptr()) })
}

unsafe extern "C" fn on_filling<const BEGINS: bool>(hook: Object, arguments: Object, keywords: Object) -> Object {
    thread::with(|thread| thread.filling_pool.set(BEGINS));
    unsafe { ignore(hook, arguments, keywords) }
}

unsafe extern "C" fn on_made(hook: Object, arguments: Object, keywords: Object) -> Object {
    unsafe {
        if let (Some(address), Some(bytes)) = (number(keywords, c"mem_ptr"), number(keywords, c"mem_size")) {
            ledger::tensor_made("CuPy", address, bytes);
        }
        ignore(hook, arguments, keywords)
    }
}

unsafe extern "C" fn on_freed(hook: Object, arguments: Object, keywords: Object) -> Object {
    unsafe {
        number(keywords, c"mem_ptr").into_iter().for_each(ledger::tensor_freed);
        ignore(hook, arguments, keywords)
    }
}
