//! Names across files.

use gpulint_frontend::Project;
use gpulint_ir::{FunctionId, ItemId, Name, Program, RecordId};

use crate::project;

fn describe(project: &Project, id: FunctionId) -> String {
    let function = project.function(id);
    let path: Vec<_> = function.scope.iter().chain([&function.name]).map(Name::as_str).collect();
    format!("{} {}", project.path(id.file), path.join("::"))
}

fn lookup(project: &Project, file: &str, scope: &[&str], path: &str) -> Vec<String> {
    let scope: Vec<Name> = scope.iter().map(|&name| name.into()).collect();
    let found = project.lookup(project.file(file).expect("the file exists"), &scope, path.into());
    let text = |item| match item {
        ItemId::Function(id) => describe(project, id),
        ItemId::Record(id) => format!("{} record", project.path(id.file)),
        ItemId::Global(id) => format!("{} global", project.path(id.file)),
        ItemId::Alias(id) => format!("{} alias", project.path(id.file)),
    };
    found.into_iter().map(text).collect()
}

#[test]
fn inner_scopes_hide_outer_ones() {
    let project = project(&[(
        "a.cpp",
        "void f() {} namespace n { void f() {} void f(int) {} struct A { void g() {} }; void h(); } void n::h() {}",
    )]);
    assert_eq!(lookup(&project, "a.cpp", &[], "f"), ["a.cpp f"]);
    assert_eq!(lookup(&project, "a.cpp", &["n", "A"], "f"), ["a.cpp n::f", "a.cpp n::f"]);
    assert_eq!(lookup(&project, "a.cpp", &["n"], "A::g"), ["a.cpp n::A::g"]);
    assert_eq!(lookup(&project, "a.cpp", &["n"], "g"), [""; 0]);
    assert_eq!(lookup(&project, "a.cpp", &["n"], "h"), ["a.cpp n::h"]);
    assert_eq!(lookup(&project, "a.cpp", &[], "std::f"), [""; 0]);
}

#[test]
fn internal_items_are_for_their_file_and_its_includers() {
    let project = project(&[
        ("a.c", "#include \"h.h\"\n"),
        ("b.c", "static void own() {} void shared() {} int counter; struct Private {};"),
        ("c.c", ""),
        ("h.h", "static void helper() {} extern int counter;"),
    ]);
    assert_eq!(lookup(&project, "a.c", &[], "helper"), ["h.h helper"]);
    assert_eq!(lookup(&project, "a.c", &[], "shared"), ["b.c shared"]);
    assert_eq!(lookup(&project, "a.c", &[], "counter"), ["b.c global"]);
    for hidden in ["own", "helper", "Private"] {
        assert_eq!(lookup(&project, "c.c", &[], hidden), [""; 0]);
    }
}

#[test]
fn namespaces_out_of_sight_match_loosely() {
    let project = project(&[
        ("a.cpp", ""),
        (
            "b.cpp",
            "namespace lib { namespace io { void open() {} } }\n#define BEGIN_LIB namespace lib {\nBEGIN_LIB\nvoid close() {}",
        ),
    ]);
    assert_eq!(lookup(&project, "a.cpp", &[], "open"), ["b.cpp lib::io::open"]);
    assert_eq!(lookup(&project, "a.cpp", &[], "io::open"), ["b.cpp lib::io::open"]);
    assert_eq!(lookup(&project, "a.cpp", &[], "lib::close"), ["b.cpp close"]);
    assert_eq!(lookup(&project, "a.cpp", &[], "other::open"), [""; 0]);
    assert_eq!(lookup(&project, "a.cpp", &[], "other::close"), [""; 0]);
}

#[test]
fn the_nearest_program_wins_and_renames_are_followed() {
    let project = project(&[
        ("x/a.c", ""),
        ("x/b.c", "#include \"n.h\"\nvoid init() {} void fini() {}"),
        ("x/n.h", "#define fini lib_fini"),
        ("y/b.c", "void init() {}"),
    ]);
    assert_eq!(lookup(&project, "x/a.c", &[], "init"), ["x/b.c init"]);
    assert_eq!(lookup(&project, "x/a.c", &[], "lib_fini"), ["x/b.c lib_fini"]);
}

#[test]
fn members_follow_includes() {
    let project = project(&[
        ("a/pool.h", "namespace n { struct Pool { ~Pool(); void get() {} }; }"),
        ("b/pool.h", "namespace n { struct Pool { ~Pool(); }; }"),
        ("one.cpp", "#include \"a/pool.h\"\nusing namespace n; Pool::~Pool() {}"),
        ("two.cpp", "#include \"b/pool.h\"\nn::Pool::~Pool() {}"),
    ]);
    let members = |path| {
        let record = RecordId { file: project.file(path).unwrap(), index: 0 };
        project.members(record).into_iter().map(|id| describe(&project, id)).collect::<Vec<_>>()
    };
    assert_eq!(members("a/pool.h"), ["a/pool.h n::Pool::get", "one.cpp Pool::~Pool"]);
    assert_eq!(members("b/pool.h"), ["two.cpp n::Pool::~Pool"]);
    assert_eq!(project.methods_named("~Pool".into()).len(), 2);
}

#[test]
fn include_cycles_end() {
    let project = project(&[
        ("a.h", "#include \"b.h\""),
        ("b.h", "#include \"a.h\"\n#include \"d/../c.h\""),
        ("c.h", "#include \"c.h\""),
    ]);
    let [a, b, c] = ["a.h", "b.h", "c.h"].map(|path| project.file(path).unwrap());
    assert!(project.includes(b, a) && project.includes(a, c) && !project.includes(c, a));
}

#[test]
fn a_type_is_not_sought_in_source_files_out_of_sight() {
    let project = project(&[("a.cpp", ""), ("b.cpp", "int handler() {}"), ("c.h", "struct Pool {}; struct T {};")]);
    let file = project.file("a.cpp").expect("the file exists");
    let types = ["handler", "Pool", "T"].map(|name| project.lookup_type(file, &[], name.into()).len());
    assert_eq!((types, lookup(&project, "a.cpp", &[], "handler").len()), ([0, 1, 0], 1));
}

#[test]
fn callees_leave_out_prose_comparisons_and_parameters() {
    let project = project(&[(
        "a.cu",
        "#define RUN(x, y) x(inner(y)) /* note(1) */ + y\n\
         void f() { /* prose (x) */ say(\"quoted(1)\"); if (i < n) p->q = make<A<B>, sizeof(c)>(int(1)); RUN(a, b); k<<<1, 1>>>(); }",
    )]);
    let f = crate::functions(&project).next().expect("it is listed");
    let mut names: Vec<&str> = project.callees(f).iter().map(Name::as_str).collect();
    names.sort_unstable();
    assert_eq!(names, ["A", "RUN", "inner", "k", "make", "say"]);
}

#[test]
fn includers_are_found_through_chains_and_cycles() {
    let includes = |name: &str| format!("#include \"{name}\"\n");
    let project =
        project(&[("a.h", &includes("b.h")), ("b.h", &includes("a.h")), ("c.cu", &includes("b.h")), ("d.cu", "")]);
    let includers = project.includers(project.file("a.h").expect("the file exists"));
    assert_eq!(includers.into_iter().map(|file| project.path(file)).collect::<Vec<_>>(), ["a.h", "b.h", "c.cu"]);
}

#[test]
fn a_static_is_kept_however_its_declaration_is_wrapped() {
    let keeps = |declaration: &str| {
        let project = project(&[("a.cpp", &format!("void f() {{\n  {declaration}\n}}"))]);
        !project.files_keeping(gpulint_ir::Language::C, "T").is_empty()
    };
    for declaration in
        ["static\n  T x;", "static\tT x;", "thread_local // c;\n  const\n  T x(8);", "static /* c;\n */ T x;"]
    {
        assert!(keeps(declaration), "for {declaration}");
    }
    assert!(!keeps("static int n;\n  T x;"));
}
