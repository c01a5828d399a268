use gpulint_frontend::Project;
use gpulint_ir::{Callee, Copying, FileId, InstrKind, ItemId, Language, Name, Program, RecordId};

use crate::{function, project};

fn imported(project: &Project, file: &str, path: &str) -> Vec<&'static str> {
    project.imported(project.file(file).expect("the file is listed"), path.into()).iter().map(Name::as_str).collect()
}

fn lookup(project: &Project, file: &str, scope: &[&str], path: &str) -> Vec<String> {
    let scope: Vec<Name> = scope.iter().map(|&name| name.into()).collect();
    let describe = |item| {
        let (file, name) = match item {
            ItemId::Function(id) => (id.file, project.function(id).name),
            ItemId::Record(id) => (id.file, project.record(id).name),
            ItemId::Global(id) => (id.file, project.global(id).name),
            ItemId::Alias(id) => (id.file, project.alias(id).name),
        };
        format!("{} {name}", project.path(file))
    };
    project
        .lookup(project.file(file).expect("the file is listed"), &scope, path.into())
        .into_iter()
        .map(describe)
        .collect()
}

fn naming(project: &Project, language: Language, word: &str) -> Vec<&'static str> {
    let found = project.functions_naming(language, &[word.into()], &|_| true);
    found.into_iter().map(|id| project.function(id).name.as_str()).collect()
}

const NONE: [&str; 0] = [];

#[test]
fn python_imports_in_every_form() {
    let source = "import cupy, a.b as c\nfrom m import (x as y,\n z)\nfrom ctypes import *\n\
        try:\n from cuda.bindings import runtime as cudart\nexcept ImportError:\n from cuda import cudart\n\
        rt = cupy.cuda.runtime\nlib = load()\nfree = lib.cudaFree\ndef f():\n import pynvml as nv\n";
    let project = project(&[("a.py", source)]);
    let imported = |path| imported(&project, "a.py", path);
    assert_eq!(imported("c::f"), ["a::b::f"]);
    assert_eq!((imported("y"), imported("z")), (vec!["m::x"], vec!["m::z"]));
    assert_eq!(imported("byref"), ["ctypes::byref"]);
    assert_eq!(imported("cudart::cudaFree"), ["cuda::bindings::runtime::cudaFree", "cuda::cudart::cudaFree"]);
    assert_eq!(imported("rt::free"), ["cupy::cuda::runtime::free"]);
    assert_eq!(imported("free"), ["lib::cudaFree"]);
    assert_eq!(imported("nv::nvmlInit"), ["pynvml::nvmlInit"]);
    assert_eq!(imported("f"), NONE);
}

#[test]
fn python_names_follow_re_exports() {
    let project = project(&[
        ("src/p/__init__.py", "from .pool import *\nfrom .free import free\nfrom . import compat"),
        ("src/p/compat.py", "from cuda.bindings import runtime as rt"),
        ("src/p/free.py", "def _free(): pass\nfree = _free"),
        ("src/p/logging.py", "def info(): pass"),
        (
            "src/p/pool.py",
            "from p import *\nimport logging\nclass Pool:\n def get(self): pass\nPOOL = Pool()\nSAME = POOL",
        ),
        ("src/p/sub/user.py", "from ..compat import rt"),
        ("tests/test_p.py", "import p\nfrom p import Pool, free"),
    ]);
    let from_test = |path| lookup(&project, "tests/test_p.py", &[], path);
    assert_eq!(from_test("Pool::get"), ["src/p/pool.py get"]);
    assert_eq!(from_test("free"), ["src/p/free.py _free"]);
    assert_eq!(from_test("p::pool::POOL"), ["src/p/pool.py POOL"]);
    assert_eq!(from_test("p::SAME"), ["src/p/pool.py SAME"]);
    assert_eq!(from_test("p::missing"), NONE);
    assert_eq!(lookup(&project, "src/p/pool.py", &["Pool"], "get"), NONE);
    assert_eq!(lookup(&project, "src/p/pool.py", &[], "logging::info"), NONE);
    assert!(imported(&project, "src/p/sub/user.py", "rt::cudaFree").contains(&"cuda::bindings::runtime::cudaFree"));
}

#[test]
fn rust_names_follow_modules_and_crates() {
    let project = project(&[
        ("app/src/main.rs", "use gpu_core::{self as g, Stream};"),
        ("gpu-core/src/a.rs", "mod b; pub use b::*; pub use cudarc::driver::sys;"),
        ("gpu-core/src/a/b.rs", "use super::sys as s; pub struct Stream; pub type Alias = Stream; pub fn make() {}"),
        ("gpu-core/src/lib.rs", "mod a; #[path = \"x/y.rs\"] mod z; pub use self::a::Stream; use log::log;"),
        ("gpu-core/src/x/y.rs", "use crate::a::*; impl Stream { fn new() {} } mod t { use super::*; use ocl::*; }"),
    ]);
    assert_eq!(lookup(&project, "app/src/main.rs", &[], "Stream::new"), ["gpu-core/src/x/y.rs new"]);
    assert_eq!(lookup(&project, "app/src/main.rs", &[], "g::z::Alias::new"), ["gpu-core/src/x/y.rs new"]);
    assert_eq!(lookup(&project, "app/src/main.rs", &[], "gpu_core::a::make"), ["gpu-core/src/a/b.rs make"]);
    assert_eq!(lookup(&project, "gpu-core/src/x/y.rs", &["t"], "super::make"), ["gpu-core/src/a/b.rs make"]);
    assert_eq!(lookup(&project, "gpu-core/src/x/y.rs", &["Stream"], "Self::new"), ["gpu-core/src/x/y.rs new"]);
    assert_eq!(lookup(&project, "gpu-core/src/x/y.rs", &["Stream"], "new"), NONE);
    assert!(imported(&project, "gpu-core/src/a/b.rs", "s::cuInit").contains(&"cudarc::driver::sys::cuInit"));
    assert_eq!(imported(&project, "gpu-core/src/x/y.rs", "Device::first"), ["ocl::Device::first"]);
    assert_eq!(imported(&project, "gpu-core/src/lib.rs", "log"), ["log::log"]);
}

#[test]
fn an_impl_in_another_file_belongs_to_its_own_record() {
    let project = project(&[
        ("src/a.rs", "pub struct S;"),
        ("src/b.rs", "pub struct S; impl Drop for crate::a::S { fn drop(&mut self) {} }"),
        ("src/lib.rs", "mod a; mod b;"),
    ]);
    let [a, b] = [0, 1].map(|file| RecordId { file: FileId(file), index: 0 });
    assert_eq!((project.members(a), project.members(b)), (vec![function(&project, "drop")], Vec::new()));
    assert!(project.record(a).has_destructor && !project.record(b).has_destructor);
    assert_eq!(project.record(a).copying, Copying::Forbidden);
}

#[test]
fn items_of_one_name_in_two_functions_stay_apart() {
    let host = |name| format!("fn {name}() {{ struct G; impl G {{ fn new() {{}} }} G::new(); }}");
    let project = project(&[("a.rs", &(host("one") + &host("two")))]);
    for name in ["one", "two"] {
        let host = function(&project, name);
        let InstrKind::Call(call) = &project.body(host).blocks[0].instrs[0].kind else { panic!("no call") };
        let Callee::Named(path) = call.callee else { panic!("no name") };
        let [ItemId::Function(new)] = project.lookup(host.file, &[], path)[..] else {
            panic!("{path} is not one item")
        };
        assert!(project.function(host).span.contains(project.function(new).span));
    }
}

#[test]
fn python_functions_name_what_they_import_under_another_name() {
    let project = project(&[
        (
            "a.py",
            "from cuda.cudart import (\n  x,  # (why)\n  cudaMalloc as alloc,\n)\ndef a(): alloc()\ndef other(): pass",
        ),
        ("b.py", "from a import alloc as get\ndef b(): get()"),
        ("c.py", "def unrelated(): alloc()"),
        ("d.py", "import cupy as cp\nmake = cp.cuda.runtime.streamCreate\ndef d(): make()"),
        ("e.py", "class Pool:\n @classmethod\n def new(cls): return cls()\n def close(self): pass"),
    ]);
    assert_eq!(naming(&project, Language::Python, "cudaMalloc"), ["a", "b"]);
    assert_eq!(naming(&project, Language::Python, "cupy::cuda::runtime::streamCreate"), ["<module>", "d"]);
    assert_eq!(naming(&project, Language::Python, "Pool"), ["<module>", "new"]);
}

#[test]
fn rust_functions_name_what_they_import_under_another_name() {
    let project = project(&[
        ("src/a.rs", "pub use ocl::{\n Device as D,\n}; fn a() { D::first(); }"),
        ("src/b.rs", "use crate::a::D; fn b() { D::first(); }"),
        ("src/c.rs", "fn unrelated() { list.first(); }"),
    ]);
    assert_eq!(naming(&project, Language::Rust, "ocl::Device::first"), ["a", "b"]);
}

#[test]
fn blanks_and_comments_hide_no_definition_or_call() {
    for (path, text) in [
        ("a.py", "def  f():\n    return (g  # c\n        ())\n"),
        ("a.py", "def\t\\\n f():\n    g \\\n ()\n"),
        ("a.rs", "fn  f() { g /* a /* b */ c */ (); }"),
        ("a.rs", "fn /* c */ f() { g :: <u8>(); }"),
        ("a.rs", "fn // c\nf() { g // c\n(); }"),
    ] {
        let project = project(&[(path, text)]);
        let f = crate::function(&project, "f");
        assert!(project.may_export(f.file, "f".into()) && project.callees(f).contains(&"g".into()), "for {text}");
    }
}

#[test]
fn blanks_and_comments_hide_no_renaming() {
    for (path, text) in [
        ("a.py", "from\tm import (free  # c\n    as\tgone)\ndef f():\n    gone()\n"),
        ("a.rs", "/* c */ use m::free /* c */\n    as gone;\nfn f() { gone(); }"),
    ] {
        let project = project(&[(path, text)]);
        let f = crate::function(&project, "f");
        let found = project.functions_naming(project.language(f.file), &["free".into()], &|_| true);
        assert!(found.contains(&f), "for {text}");
    }
}
