//! The executable and libraries loaded in this process.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::sys;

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
