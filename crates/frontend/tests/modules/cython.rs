use gpulint_frontend::admits_cython_3;
use gpulint_ir::{FileId, Program};

use crate::{check_function, items, project, reasons};

#[track_caller]
fn check(statements: &str, expected: &[&str]) {
    let body: String = statements.lines().map(|line| format!("    {line}\n")).collect();
    check_function("a.pyx", &format!("cdef f(a, b):\n{body}"), "f", expected);
}

#[test]
fn casts_leave_no_trace_and_addresses_do() {
    check("g(<void**>&a, <size_t><T[int]?>b)", &["g(&a, b)"]);
    check("return <int>a < <int>b", &["% = a < b; return %"]);
    check("g(NULL, 16UL, c'x', sizeof(unsigned int *))", &["g(0, 16, \"x\", ?)"]);
}

#[test]
fn only_a_leading_ampersand_is_an_address() {
    let project = project(&[("a.pyx", "def f(a, b):\n    g(a & b, ~a, a &b)\n")]);
    assert!(!project.body(crate::function(&project, "f")).to_string().contains('&'));
}

#[test]
fn declarations_are_assignments() {
    check("cdef int x = 1, *y = &x, z[4]", &["x = 1; y = &x"]);
    check("cdef:\n    object x = a\n    int (*hook)(int) nogil = b\nhook(x)", &["x = a; hook = b; (hook)(x)"]);
    check("cdef vector[const T*] x = vector[const T*](a)", &["x = vector(a)"]);
}

#[test]
fn the_lock_changes_nothing() {
    check("with nogil: g(a)\nwith gil, b:\n    h()", &["g(a); $1 = b; $1.__enter__(); h(); $1.__exit__()"]);
}

#[test]
fn except_clauses_say_what_raises() {
    check_function("a.pyx", "cdef int f() except -1 nogil:\n    return -1\n", "f", &["throw"]);
    check_function("a.pyx", "cdef int f() except? -1:\n    return -1\n", "f", &["return -1"]);
    check_function("a.pyx", "cdef int f() noexcept:\n    raise E\n", "f", &["return 0"]);
}

#[test]
fn items_have_their_c_types() {
    let source = "cdef extern from 'a.h' namespace 'n':\n    cdef cppclass Hidden:\n        int size()\n    int prototype(int)\n\
        ctypedef fused number:\n    int\n    float\ncpdef enum Kind:\n    A = 1\n\
        cdef packed struct Pair:\n    void *first, *second\n\
        cdef public class Pool(Base) [object P, type T]:\n    cdef readonly unsigned long long size\n    cdef:\n        S streams[4]\n\
        \x20   def __cinit__(self, double[:, ::1] view not None, x=1, *rest): pass\n    def __dealloc__(self): pass\n\
        \x20   property name:\n        def __del__(self): pass\n\
        cdef api dict table = {}\ncdef inline (int, int) split(const lib.T& whole, char** out=NULL) except * with gil: pass\n";
    assert_eq!(
        items("a.pyx", source),
        [
            "Pair Implicit, Automatic first: void*, Automatic second: void*",
            "Pool < Base Forbidden drops, Automatic size: long, Automatic streams: S[]",
            "Static table: dict",
            "Initializer <module>() ?",
            "Constructor Pool::__cinit__(view: memoryview, x: ?) ? variadic",
            "Destructor Pool::__dealloc__() ?",
            "Method Pool::name() ? @property()",
            "Free split(whole: lib::T, out: char**) tuple",
        ]
    );
}

#[test]
fn rarer_syntax_is_read() {
    let source = "DEF N = 4\nIF N > 2:\n    cimport a.b as c\nELIF N:\n    include 'x.pxi'\nELSE:\n    from d cimport (e, f as g)\n\
        cdef:\n    int inner(int x):\n        return x\n\
        def f(Foo x or None, y: int = 2):\n    for i from 0 <= i < N by 2: print i\n    g = lambda int n, T m=1: n\n\
        \x20   p = new function[void(void*)](g)\n    del p\n    return f'{<int>x}' 'y', lib.as[int, float](x)\n";
    assert_eq!(reasons(&project(&[("a.pyx", source)])), [""; 0]);
}

#[test]
fn a_broken_function_costs_only_itself() {
    for broken in ["cdef int x y + = 1", "g(<int x)", "cdef int x = (", "cdef"] {
        let project = project(&[("a.pyx", &format!("cdef f():\n    {broken}\ncdef int g():\n    h()\n"))]);
        assert_eq!(reasons(&project), ["syntax error on line 2"], "for {broken}");
        assert_eq!(crate::paths(project.body(crate::function(&project, "g"))), ["h()"]);
    }
}

#[test]
fn files_that_include_each_other_end() {
    let project =
        project(&[("a.pxi", "include 'b.pxi'\ndef f(): pass\n"), ("b.pxi", "include 'a.pxi'\ndef g(): pass\n")]);
    let found = ["f", "g", "h"].map(|name| project.lookup(FileId(0), &[], name.into()).len());
    assert_eq!(found, [1, 1, 0]);
}

#[test]
fn requirements_say_which_cython_builds() {
    let versions = ["'Cython>=3.0'", "'cython == 3.*'", "'cython>=0.29, <3'", "'Cython==0.29.36'", "'cython>=3,<3.1'"];
    assert_eq!(versions.map(|it| admits_cython_3(it, true)), [true, true, false, false, true].map(Some));
    assert_eq!([true, false].map(|pinned| admits_cython_3("'cython>=0.28'", pinned)), [None, Some(true)]);
    assert_eq!(admits_cython_3("'setuptools'", false), None);
}
