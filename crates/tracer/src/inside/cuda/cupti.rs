//! Finding CUPTI and subscribing to it. Callback ids are looked up by name, so no header or version is built in.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{Path, PathBuf};

use crate::inside::{modules, sys};
use crate::tables::env;

pub(super) const DRIVER: u32 = 1;
pub(super) const RUNTIME: u32 = 2;
pub(super) const RESOURCE: u32 = 3;
pub(super) const CONTEXT_DESTROY_STARTING: u32 = 2;
const MULTIPLE_SUBSCRIBERS: c_int = 39;
/// CUDA 13.0 has 807 driver ids.
const MAX_ID: u32 = 2048;

/// The start of `CUpti_CallbackData`.
#[repr(C)]
pub(super) struct CallbackData {
    site: u32,
    name: *const c_char,
    /// A struct with one field for each argument.
    pub(super) arguments: *mut u64,
    pub(super) result: *mut c_int,
    symbol: *const c_char,
    pub(super) context: u64,
}

impl CallbackData {
    pub(super) fn is_exit(&self) -> bool {
        self.site == 1
    }

    /// # Safety
    /// The arguments up to `index` are each 64 bits wide.
    pub(super) unsafe fn argument(&self, index: usize) -> u64 {
        unsafe { *self.arguments.add(index) }
    }
}

type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);

pub(super) struct Cupti {
    subscriber: usize,
    enable: unsafe extern "C" fn(u32, usize, u32, u32) -> c_int,
    name: unsafe extern "C" fn(u32, u32, *mut *const c_char) -> c_int,
}

enum Refusal {
    Taken,
    Unusable(String),
}

impl Cupti {
    pub(super) fn subscribe(callback: Callback) -> Result<Self, String> {
        let mut reasons = Vec::new();
        for path in candidates() {
            match Self::subscribe_to(&path, callback) {
                Ok(cupti) => return Ok(cupti),
                Err(Refusal::Taken) => {
                    return Err("CUDA was not traced: another profiler is attached to CUPTI; run without it".into());
                }
                Err(Refusal::Unusable(reason)) => reasons.push(reason),
            }
        }
        Err(format!(
            "CUDA was not traced: found no usable CUPTI library{}{}. Install the CUDA toolkit or NVIDIA's \
             `nvidia-cuda-cupti` wheel, or name libcupti.so with --cupti",
            if reasons.is_empty() { "" } else { ": " },
            reasons.join("; "),
        ))
    }

    fn subscribe_to(path: &Path, callback: Callback) -> Result<Self, Refusal> {
        let library = modules::open(path, 0).map_err(Refusal::Unusable)?;
        let not_cupti = || Refusal::Unusable(format!("{} is not CUPTI", path.display()));
        // SAFETY: these are the types in cupti_callbacks.h.
        unsafe {
            let subscribe: unsafe extern "C" fn(*mut usize, Callback, *mut c_void) -> c_int =
                sys::symbol(library, c"cuptiSubscribe").ok_or_else(not_cupti)?;
            let enable = sys::symbol(library, c"cuptiEnableCallback").ok_or_else(not_cupti)?;
            let name = sys::symbol(library, c"cuptiGetCallbackName").ok_or_else(not_cupti)?;
            let mut subscriber = 0;
            match subscribe(&mut subscriber, callback, std::ptr::null_mut()) {
                0 => Ok(Self { subscriber, enable, name }),
                MULTIPLE_SUBSCRIBERS => Err(Refusal::Taken),
                code => Err(Refusal::Unusable(format!("{} gave error {code} with this driver", path.display()))),
            }
        }
    }

    /// The function of each callback id, from 0.
    pub(super) fn names(&self, domain: u32) -> impl Iterator<Item = Option<&'static str>> {
        (0..MAX_ID).map(move |id| {
            let mut name = std::ptr::null();
            // SAFETY: the name is a constant in a library that is never closed.
            unsafe {
                let known = id > 0 && (self.name)(domain, id, &mut name) == 0 && !name.is_null();
                known.then(|| CStr::from_ptr(name).to_str().ok()).flatten()
            }
        })
    }

    pub(super) fn enable(&self, on: bool, domain: u32, id: u32) -> bool {
        // SAFETY: the subscriber is never removed.
        unsafe { (self.enable)(on.into(), self.subscriber, domain, id) == 0 }
    }
}

/// The parent's list, where an empty line stands for the copies that this process knows best: one that it has loaded,
/// then those installed with its CUDA runtime.
fn candidates() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for line in std::env::var(env::CUPTI).unwrap_or_default().split('\n') {
        if !line.is_empty() {
            paths.push(line.into());
            continue;
        }
        let loaded = modules::loaded();
        paths.extend(loaded.iter().filter(|module| module.is_named("libcupti")).map(|module| module.path.clone()));
        let runtimes = loaded.iter().filter(|module| module.is_named("libcudart"));
        for folder in runtimes.filter_map(|module| module.path.parent()) {
            for nearby in [".", "../../cuda_cupti/lib"] {
                let files = std::fs::read_dir(folder.join(nearby)).into_iter().flatten().flatten();
                let copies = files.filter(|file| file.file_name().to_string_lossy().starts_with("libcupti.so"));
                paths.extend(copies.map(|file| file.path()).take(1));
            }
        }
    }
    paths
}
