//! Finding compilers, headers and libraries.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use super::{first_error, run_tool, write};
use crate::backend::Backend;

macro_rules! runtime {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../runtime/", $name)))),*] };
}

/// What C-family harnesses are built from, beside their own file.
#[rustfmt::skip]
pub(super) const RUNTIME: &[(&str, &str)] = runtime![
    "gpulint_harness.h", "gpulint_internal.h", "gpulint_probes.h", "gpulint_wrap.h", "gpulint_harness.cpp",
    "gpulint_owners.cpp", "gpulint_choices.cpp", "gpulint_calls.cpp", "gpulint_contexts.cpp", "gpulint_values.h",
    "gpulint_driver.h", "gpulint_cuda.h", "gpulint_opencl.h", "gpulint_ucx.h", "gpulint_gtest.h", "gpulint_glog.h",
    "gpulint_wraps.h", "gpulint_slice.h", "gpulint_slice.cpp"
];

/// The parts of the runtime that are compiled once. Only a slice needs the last.
const OBJECTS: [&str; 6] =
    ["gpulint_harness", "gpulint_contexts", "gpulint_owners", "gpulint_choices", "gpulint_calls", "gpulint_slice"];

const SYSTEM_INCLUDES: [&str; 2] = ["/usr/include", "/usr/local/include"];

pub(crate) struct Tools {
    pub(crate) scratch: PathBuf,
    compiler: OsString,
    pub(super) toolkit: Option<PathBuf>,
    objects: [OnceLock<Result<PathBuf, String>>; OBJECTS.len()],
    is_gcc: OnceLock<bool>,
    loader: OnceLock<Option<PathBuf>>,
    declared: [OnceLock<BTreeSet<String>>; 3],
}

impl Tools {
    pub(crate) fn find(scratch: &Path) -> Tools {
        let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let nvcc = folders("PATH").filter_map(|folder| fs::canonicalize(folder.join("nvcc")).ok());
        let of_nvcc = nvcc.filter_map(|nvcc| Some(nvcc.parent()?.parent()?.to_owned()));
        let mut toolkits = named.chain(of_nvcc).chain(["/usr/local/cuda", "/opt/cuda", "/usr"].map(PathBuf::from));
        Tools {
            scratch: scratch.into(),
            compiler: env::var_os("CXX").filter(|name| !name.is_empty()).unwrap_or_else(|| "c++".into()),
            toolkit: toolkits.find(|folder| folder.join("include/cuda_runtime_api.h").exists()),
            objects: Default::default(),
            is_gcc: OnceLock::new(),
            loader: OnceLock::new(),
            declared: Default::default(),
        }
    }

    pub(super) fn compiler(&self) -> Command {
        Command::new(&self.compiler)
    }

    /// These make the compiler report every error, on the line where a macro was used.
    pub(super) fn error_flags(&self) -> &'static [&'static str] {
        let is_gcc = || {
            self.compiler()
                .arg("--version")
                .output()
                .is_ok_and(|it| !String::from_utf8_lossy(&it.stdout).contains("clang"))
        };
        if *self.is_gcc.get_or_init(is_gcc) { &["-ftrack-macro-expansion=0"] } else { &["-ferror-limit=0"] }
    }

    pub(super) fn nvcc(&self) -> Result<Command, String> {
        let nvcc = self.toolkit.as_ref().map(|toolkit| toolkit.join("bin/nvcc")).filter(|nvcc| nvcc.exists());
        nvcc.map(Command::new).ok_or_else(|| "its kernels need nvcc; install the CUDA toolkit, or set CUDA_HOME".into())
    }

    /// The toolkit's headers, unless the compiler looks there anyway.
    pub(super) fn toolkit_includes(&self) -> Vec<PathBuf> {
        let toolkit = self.toolkit.iter().filter(|toolkit| *toolkit != Path::new("/usr"));
        toolkit.flat_map(|toolkit| ["include", "include/cccl"].map(|folder| toolkit.join(folder))).collect()
    }

    pub(crate) fn header(&self, name: &str) -> Option<PathBuf> {
        let folders = folders("CPATH").chain(SYSTEM_INCLUDES.map(PathBuf::from)).chain(self.toolkit_includes());
        folders.map(|folder| folder.join(name)).find(|path| path.exists())
    }

    /// The folder of an installed library that keeps its headers one level down, as Eigen does in `eigen3/Eigen`.
    pub(super) fn library_holding(&self, name: &str) -> Option<PathBuf> {
        let system = folders("CPATH").chain(SYSTEM_INCLUDES.map(PathBuf::from));
        let below = system.filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten().map(|it| it.path());
        // Any library may have a `config.h`, but a folder's name says whose a header is.
        let is_named = name.contains('/') && !name.starts_with(['.', '/']);
        below.filter(|folder| is_named && folder.join(name).is_file()).min()
    }

    /// The main header of a back end, or the remedy for its absence.
    pub(crate) fn require(&self, backend: Backend) -> Result<(), String> {
        let (header, remedy) = match backend {
            Backend::Cuda => ("cuda_runtime_api.h", "install the CUDA toolkit, or set CUDA_HOME"),
            Backend::Opencl => ("CL/cl.h", "install OpenCL's headers and loader (ocl-icd-opencl-dev), or set CPATH"),
            Backend::Ucx => ("ucp/api/ucp.h", "install UCX's headers (libucx-dev), or set CPATH"),
        };
        self.header(header).map(drop).ok_or_else(|| format!("{header} was not found; {remedy}"))
    }

    /// The headers that a slice includes.
    pub(crate) fn api_headers(backend: Backend) -> &'static [&'static str] {
        match backend {
            Backend::Cuda => &["cuda.h", "cuda_runtime_api.h"],
            Backend::Opencl => &["CL/cl.h"],
            Backend::Ucx => &["ucp/api/ucp.h"],
        }
    }

    /// The words of those headers, outside comments and macro-only names.
    pub(crate) fn declared(&self, backend: Backend) -> &BTreeSet<String> {
        self.declared[backend as usize].get_or_init(|| {
            let nested: &[&str] = match backend {
                Backend::Cuda => &["driver_types.h"],
                Backend::Opencl => &[],
                Backend::Ucx => &["ucp/api/ucp_compat.h", "ucs/type/status.h"],
            };
            let headers = Tools::api_headers(backend).iter().chain(nested).filter_map(|name| self.header(name));
            let mut words = BTreeSet::new();
            for text in headers.filter_map(|path| fs::read(path).ok()) {
                let text = String::from_utf8_lossy(&text);
                let code = text.split("/*").map(|part| part.split_once("*/").map_or(part, |(_, code)| code));
                let lines = code.flat_map(str::lines).filter_map(|line| line.split("//").next());
                let names = lines.flat_map(crate::code::words);
                words.extend(names.filter(|name| name.len() > 3).map(String::from));
            }
            words
        })
    }

    fn library_folders(&self) -> impl Iterator<Item = PathBuf> {
        let toolkit = self.toolkit.iter().flat_map(|toolkit| ["lib64", "lib"].map(|folder| toolkit.join(folder)));
        toolkit.filter(|folder| !folder.starts_with("/usr/lib") && folder.is_dir())
    }

    /// The argument that links a library. Wheels have only its versioned name.
    pub(super) fn library(&self, name: &str) -> OsString {
        let (shared, archive) = (format!("lib{name}.so"), format!("lib{name}.a"));
        let files = self.library_folders().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
        let fits = |file: &str| file.starts_with(&shared) || file == archive;
        let found = files.filter(|file| fits(&file.file_name().to_string_lossy())).map(|file| file.path()).min();
        // The toolkit's own OpenCL loader cannot load the tracer.
        found.filter(|_| name != "OpenCL").map_or_else(|| format!("-l{name}").into(), OsString::from)
    }

    pub(super) fn has_library(&self, name: &str) -> bool {
        let found = self.compiler().arg(format!("-print-file-name=lib{name}.so")).output();
        Path::new(&self.library(name)).is_absolute() || found.is_ok_and(|it| it.stdout.starts_with(b"/"))
    }

    /// Lets a harness find its libraries, wherever it was built.
    pub(crate) fn find_libraries(&self, command: &mut Command, backend: Backend) {
        let loader = self.loader.get_or_init(|| self.traceable_loader()).iter().filter(|_| backend == Backend::Opencl);
        let toolkit = self.library_folders().filter(|_| backend == Backend::Cuda);
        if let Ok(path) = env::join_paths(loader.cloned().chain(folders("LD_LIBRARY_PATH")).chain(toolkit)) {
            command.env("LD_LIBRARY_PATH", path);
        }
    }

    /// A folder with only an OpenCL loader that takes layers. The CUDA toolkit's does not, and often comes first.
    fn traceable_loader(&self) -> Option<PathBuf> {
        const NAME: &str = "libOpenCL.so.1";
        const SIGN: &[u8] = b"OPENCL_LAYERS";
        let system = [format!("/usr/lib/{}-linux-gnu", env::consts::ARCH), "/usr/lib64".into(), "/usr/lib".into()];
        let copies = folders("LD_LIBRARY_PATH").chain(system.map(PathBuf::from));
        let mut copies = copies.filter_map(|folder| fs::read(folder.join(NAME)).ok());
        let loader = copies.find(|bytes| bytes.windows(SIGN.len()).any(|window| window == SIGN))?;
        let folder = self.scratch.join("opencl");
        write(&folder.join(NAME), loader).ok().map(|()| folder)
    }

    /// What every C-family harness links.
    pub(super) fn runtime_objects(&self) -> Result<Vec<PathBuf>, String> {
        OBJECTS[..OBJECTS.len() - 1].iter().map(|name| self.runtime_object(name)).collect()
    }

    pub(super) fn runtime_object(&self, name: &str) -> Result<PathBuf, String> {
        let compile = || {
            let folder = self.scratch.join(name);
            RUNTIME.iter().try_for_each(|(file, text)| write(&folder.join(file), text))?;
            let mut command = self.compiler();
            command.args(["-std=gnu++17", "-g1", "-fPIC", "-c", &format!("{name}.cpp")]);
            let remedy = |output: String| format!("{}; install a C++17 compiler, or set CXX", first_error(&output));
            run_tool(&mut command, &folder).map_err(remedy).map(|_| folder.join(format!("{name}.o")))
        };
        self.objects[OBJECTS.iter().position(|&it| it == name).unwrap_or_default()].get_or_init(compile).clone()
    }
}

fn folders(variable: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let list: Vec<_> = env::split_paths(&env::var_os(variable).unwrap_or_default()).collect();
    list.into_iter().filter(|folder| !folder.as_os_str().is_empty())
}
