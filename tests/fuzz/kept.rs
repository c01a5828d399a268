//! Source text that once failed.

use crate::source::{check_analysis, project};

#[track_caller]
fn check(path: &str, text: &str) {
    assert_eq!(check_analysis(&project(path, text)), Ok(()), "for {text:?}");
}

#[test]
fn a_function_may_end_in_any_character() {
    check("a.cu", "void f() {😀");
    check("a.cu", "int main() { { cudaStream_t s; cudaStreamCreate(&s); exit(0); é");
    check("a.py", "def f():\n    x = é");
    check("src/lib.rs", "fn f() { g(|(a, b)| é) }");
}

#[test]
fn a_function_with_no_locals_may_fill_a_global_pointer() {
    check("a.cu", "t s=hipMalloc(e);");
}

#[test]
fn closures_may_nest_deeply_beside_a_handle() {
    let (open, close) = ("[&] { g(".repeat(300), "); }".repeat(300));
    check("a.cu", &format!("void f() {{ cudaStream_t s; cudaStreamCreate(&s); g({open}s{close}); }}"));
    check("a.py", &format!("import cupy\ns = cupy.cuda.runtime.malloc(4)\ng({}s)", "lambda: ".repeat(300)));
    check("src/lib.rs", &format!("fn f() {{ let mut s = 0; cuStreamCreate(&mut s, 0); g({}s); }}", "|| ".repeat(300)));
}
