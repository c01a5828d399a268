//! What the outline lists.

use gpulint_ir::{Copying, FileId, Function, Name, Program};

use crate::project;

fn path(scope: &[Name], name: Name) -> String {
    scope.iter().chain([&name]).map(Name::as_str).collect::<Vec<_>>().join("::")
}

fn flags(all: &[(bool, &str)]) -> String {
    all.iter().filter(|flag| flag.0).map(|flag| format!(" {}", flag.1)).collect()
}

#[track_caller]
fn check_items(source: &str, expected: &[&str]) {
    let project = project(&[("a.cpp", source)]);
    let (items, mut lines) = (project.items(FileId(0)), Vec::new());
    for record in &items.records {
        let bases: String = record.bases.iter().map(|base| format!(" : {base}")).collect();
        let fields: Vec<_> = record.fields.iter().map(|field| format!("{}: {}", field.name, field.ty)).collect();
        let flags = flags(&[(record.has_destructor, "destructor")]);
        lines.push(format!("record {}{bases} {{{}}}{flags}", path(&record.scope, record.name), fields.join(", ")));
    }
    for global in &items.globals {
        let flags = flags(&[(global.internal, "internal"), (global.is_declaration, "declared")]);
        lines.push(format!("{:?} {}: {}{flags}", global.storage, path(&global.scope, global.name), global.ty));
    }
    lines.extend(items.aliases.iter().map(|alias| format!("alias {} = {}", path(&alias.scope, alias.name), alias.ty)));
    for function in &items.functions {
        let params: Vec<_> = function.params.iter().map(|param| format!("{}: {}", param.name, param.ty)).collect();
        let flags = flags(&[
            (function.internal, "internal"),
            (function.is_test, "test"),
            (function.never_returns, "never"),
            (function.variadic, "variadic"),
        ]);
        let name = path(&function.scope, function.name);
        lines.push(format!("{:?} {name}({}) {}{flags}", function.kind, params.join(", "), function.returns));
    }
    assert_eq!(lines, expected, "for {source}");
}

#[test]
fn functions_have_scopes_and_signatures() {
    check_items(
        "namespace a::b { extern \"C\" { static int *f(const T &x, int = 1, ...) {} void g(void); } }
         namespace { [[noreturn]] void stop() {} }
         template <class T, int N = (1 > 2)> auto A<T>::get(void (*done)(int), U v[]) const -> std::vector<T> {}
         A::A() : x{1}, y(2) {} A::~A() noexcept {} A::operator bool() {} A &A::operator=(A &&) {} void A::operator()() {}",
        &[
            "Free a::b::f(x: const T&, : int) int* internal variadic",
            "Free stop() void internal never",
            "Method A::get(done: ?*, v: U[]) std::vector<T>",
            "Constructor A::A() ?",
            "Destructor A::~A() ?",
            "Method A::operator() ?",
            "Method A::operator=(: A&) A&",
            "Method A::operator()() void",
        ],
    );
}

#[test]
fn a_qualifier_may_be_a_namespace() {
    check_items(
        "namespace a::b { void f(); } void a::b::f() {} namespace pool { pool::~pool() {} void pool::get() {} }",
        &["Free a::b::f() void", "Destructor pool::pool::~pool() ?", "Method pool::pool::get() void"],
    );
}

#[test]
fn records_have_fields_and_members() {
    check_items(
        "class LIB_API A final : public B<int>, C { S s{}, *t[2]; decltype(g) *u{}; union { int i; }; struct In { int x : 3; } in;
           static thread_local P p; M m GUARDED_BY(lock); friend void swap(A &) {} public: ~A(); static A make() {} enum { K } k; };
         typedef struct { int x; } __attribute__((packed)) T, *PT; typedef struct tag { int y; } U; using V = std::unique_ptr<X, decltype(&destroy)>;",
        &[
            "record A : B<int> : C {s: S, t: S*[], u: ?*, i: int, in: In, p: P, m: M, k: int} destructor",
            "record A::In {x: int}",
            "record T {x: int}",
            "record tag {y: int}",
            "ThreadLocal A::p: P declared",
            "alias PT = T*",
            "alias U = tag",
            "alias V = std::unique_ptr<X, destroy>",
            "Constructor A::s() S",
            "Constructor A::u() ?*",
            "Free swap(: A&) void",
            "Free A::make() A",
        ],
    );
    check_items(
        "void f() { struct Guard { S s; ~Guard() {} } g; }",
        &["record Guard {s: S} destructor", "Free f() void", "Destructor Guard::~Guard() ? internal"],
    );
}

#[test]
fn a_macro_after_the_braces_is_no_name() {
    check_items("typedef struct { int x; } PACKED header_t;", &["record header_t {x: int}"]);
}

#[test]
fn records_say_how_they_are_copied() {
    for (members, expected) in [
        ("A(); ~A();", Copying::Implicit),
        ("A(const A &) = default;", Copying::Defaulted),
        ("A(A &&); A(A const &other) {}", Copying::Custom),
        ("A(const A &) = delete;", Copying::Forbidden),
        ("A &operator=(A &&) noexcept;", Copying::Forbidden),
        ("private: A(const A &);", Copying::Forbidden),
        ("DISALLOW_COPY(A)\nint x;", Copying::Forbidden),
        ("PINNED(A);", Copying::Forbidden),
    ] {
        let source = format!(
            "#define PINNED(T) T(const T &) = delete; T &operator=(const T &) = delete\nstruct A {{ {members} }};"
        );
        assert_eq!(project(&[("a.cpp", &source)]).items(FileId(0)).records[0].copying, expected, "for {members}");
    }
}

#[test]
fn globals_have_storage_and_initialisers() {
    check_items(
        "#define LOCAL static __thread\nLOCAL S a; extern S b; int n = 4; Pool p(n); thread_local S A::c; Pool make(Size);",
        &[
            "ThreadLocal a: S internal",
            "Static b: S declared",
            "Static n: int",
            "Static p: Pool",
            "ThreadLocal A::c: S",
            "Initializer n() int",
            "Initializer p() Pool",
        ],
    );
}

#[test]
fn macros_may_decorate_or_head_a_function() {
    check_items(
        "BEGIN_NAMESPACE\nREGISTER(x)\nEXPORT Status CALL a() {} DEPRECATED(\"no\") __host__ int __launch_bounds__(1) b() {}
         TEST(Suite, Case) {} TEST_F(Fixture, Case) {}
         #define TIMED(type, name, ...) type name(__VA_ARGS__)\nTIMED(int, c, S s) {}
         #define d lib_d\nvoid d() {}",
        &["Free a() Status", "Free b() int", "Free Suite.Case() ? test", "Method Fixture::Fixture.Case() ? test", "Free c(s: S) int", "Free lib_d() void"],
    );
}

#[test]
fn every_possible_arm_is_listed() {
    check_items(
        "#if A\nvoid f(int x) {}\n#elif 0\nvoid g() {}\n#else\nvoid f() {}\n#endif\nvoid h(\n#if A\nint x);\n#else\nlong y = 1);\n#endif",
        &["Free f(x: int) void", "Free f() void"],
    );
}

fn names_where(source: &str, holds: fn(&Function) -> bool) -> Vec<String> {
    let project = project(&[("a.cu", source)]);
    let found = project.items(FileId(0)).functions.iter().filter(|function| holds(function));
    found.map(|function| path(&function.scope, function.name)).collect()
}

#[test]
fn kernels_are_marked() {
    for head in [
        "__global__ void k(int *p)",
        "template <int N> static __global__ void __launch_bounds__(N) k()",
        "extern \"C\" __global__\nvoid k()",
        "__global__\nvoid k()",
        "#ifdef GPU\n#define ENTRY __global__\n#else\n#define ENTRY\n#endif\nENTRY\nvoid k()",
        "__kernel void k(__global float *p)",
        "#define __kernel\n__kernel\n__attribute__((reqd_work_group_size(1, 1, 1)))\nvoid k()",
        "kernel void k()",
    ] {
        let source = format!(
            "{head} {{}}\n__device__ void d() {{}} void run(F __kernel, G kernel UNUSED) {{}} void kernel() {{}}"
        );
        assert_eq!(names_where(&source, |function| function.is_kernel), ["k"], "for {head}");
    }
}

#[test]
fn virtual_methods_are_marked() {
    let source = "#define OVERRIDE override
        struct A final : virtual B { A() : final(1) {} virtual ~A(); virtual void a() {} void a(int) {} void b() const OVERRIDE {}
          auto c() -> int final {} void d() override; virtual void e() = 0; void plain(int final); };
        A::~A() {} void A::d() {} void A::plain(int) {} void Other::d() {} namespace n { struct A { void d(); }; void A::d() {} }";
    assert_eq!(names_where(source, |function| function.is_virtual), ["A::a", "A::b", "A::c", "A::~A", "A::d"]);
    let project = project(&[("a.h", source)]);
    assert_eq!(project.items(FileId(0)).records[0].virtual_methods, ["~A", "a", "b", "c", "d", "e"].map(Name::from));
}
