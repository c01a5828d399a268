//! Inputs that once failed, as the fuzzer shrank them.

use gpulint_ir::Language;

use crate::source::analyse;

#[track_caller]
fn check(language: Language, text: &str) {
    assert_eq!(analyse(language, text), Ok(()), "for {text:?}");
}

#[test]
fn a_function_may_end_in_any_character() {
    check(Language::C, "void f() {😀");
    check(Language::C, "int main() { { cudaStream_t s; cudaStreamCreate(&s); exit(0); é");
    check(Language::Python, "def f():\n    x = é");
    check(Language::Rust, "fn f() { g(|(a, b)| é) }");
}

#[test]
fn a_function_with_no_locals_may_fill_a_global_pointer() {
    check(Language::C, "t s=hipMalloc(e);");
}

#[test]
fn closures_may_nest_deeply_beside_a_handle() {
    let (open, close) = ("[&] { g(".repeat(300), "); }".repeat(300));
    check(Language::C, &format!("void f() {{ cudaStream_t s; cudaStreamCreate(&s); g({open}s{close}); }}"));
    check(Language::Python, &format!("import cupy\ns = cupy.cuda.runtime.malloc(4)\ng({}s)", "lambda: ".repeat(300)));
    check(
        Language::Rust,
        &format!("fn f() {{ let mut s = 0; cuStreamCreate(&mut s, 0); g({}s); }}", "|| ".repeat(300)),
    );
}
