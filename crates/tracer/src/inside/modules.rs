//! The executable and libraries loaded in this process.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::sys;
use crate::tables::LIBRARY;

pub(super) struct Module {
    /// Empty for the executable.
    pub(super) path: PathBuf,
    pub(super) bias: u64,
    pub(super) range: Range<u64>,
}

impl Module {
    pub(super) fn is_named(&self, prefix: &str) -> bool {
        self.path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
    }

    /// Whether it implements a GPU API, or is the tracer. Such a library knows every handle, so its pointers prove nothing.
    pub(super) fn is_driver(&self) -> bool {
        #[rustfmt::skip]
        const DRIVERS: &[&str] = &[
            LIBRARY, "libcuda.", "libcupti", "libnvidia-", "libOpenCL", "libpocl", "libintelocl", "libigdrcl",
            "libamdocl", "libhsa-runtime", "libRusticlOpenCL", "libucp", "libucs", "libuct", "libucm",
        ];
        DRIVERS.iter().any(|name| self.is_named(name))
    }
}

pub(super) fn loaded() -> Vec<Module> {
    unsafe extern "C" fn visit(object: &sys::LoadedObject, _: usize, data: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid name and headers, and `data` is the vector below.
        let (modules, name, headers) = unsafe {
            let headers = std::slice::from_raw_parts(object.headers, object.header_count.into());
            (&mut *data.cast::<Vec<Module>>(), CStr::from_ptr(object.name), headers)
        };
        let segments = || headers.iter().filter(|header| header.kind == sys::PT_LOAD);
        let start = segments().map(|segment| segment.address).min().unwrap_or(0);
        let end = segments().map(|segment| segment.address + segment.size).max().unwrap_or(0);
        modules.push(Module {
            path: OsStr::from_bytes(name.to_bytes()).into(),
            bias: object.bias,
            range: object.bias.wrapping_add(start)..object.bias.wrapping_add(end),
        });
        0
    }
    let mut modules: Vec<Module> = Vec::new();
    // SAFETY: `visit` takes `data` as this vector.
    unsafe { sys::dl_iterate_phdr(visit, (&raw mut modules).cast()) };
    modules
}

/// The function that one of ours stands in front of, even if its library was loaded privately or renamed by a wheel.
///
/// # Safety
/// `F` is a pointer to a function that can be called as the real one.
pub(super) unsafe fn next_definition<F: Copy>(symbol: &CStr) -> Option<F> {
    unsafe {
        sys::symbol(sys::RTLD_NEXT, symbol).or_else(|| {
            let loaded = loaded();
            let ours = loaded.iter().find(|module| module.is_named(LIBRARY))?;
            loaded.iter().filter(|module| !module.path.as_os_str().is_empty()).find_map(|module| {
                let library = open(&module.path, sys::RTLD_NOLOAD).ok()?;
                let address = sys::symbol::<u64>(library, symbol).filter(|address| !ours.range.contains(address));
                sys::dlclose(library);
                address.map(|address| std::mem::transmute_copy(&address))
            })
        })
    }
}

/// Opens a library for good, or gives the loader's reason.
pub(super) fn open(path: &Path, flags: c_int) -> Result<*mut c_void, String> {
    let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
    // SAFETY: `path` is a C string, and `dlerror` gives one or null.
    unsafe {
        let library = sys::dlopen(path.as_ptr(), sys::RTLD_LAZY | flags);
        if !library.is_null() {
            return Ok(library);
        }
        let reason = sys::dlerror();
        Err(if reason.is_null() { String::new() } else { CStr::from_ptr(reason).to_string_lossy().into_owned() })
    }
}
