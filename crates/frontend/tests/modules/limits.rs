use gpulint_ir::Program;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{check_function, function, functions, paths, project, reasons};

#[track_caller]
fn check_skipped(path: &str, source: &str, reason: &str) {
    let reasons = reasons(&project(&[(path, source)]));
    assert!(reasons.len() == 1 && reasons[0].contains(reason), "{reasons:?} for {}", &source[..source.len().min(60)]);
}

#[track_caller]
fn check_read(path: &str, source: &str) {
    assert_eq!(reasons(&project(&[(path, source)])), [""; 0], "for {}", &source[..source.len().min(60)]);
}

fn nest(open: &str, middle: &str, close: &str, levels: usize) -> String {
    open.repeat(levels) + middle + &close.repeat(levels)
}

#[test]
fn deep_python_is_skipped_with_a_reason() {
    let indented = |levels| {
        (0..levels).map(|level| " ".repeat(level) + "if a:\n").collect::<String>() + &" ".repeat(levels) + "f'{a}'"
    };
    check_read("a.py", &indented(98));
    check_skipped("a.py", &indented(600), "indented more than 100");
    check_skipped("a.py", &nest("f'{", "a", "}'", 300), "f-strings");
    for (open, close) in
        [("(", ")"), ("g(", ")"), ("[", "]"), ("lambda: ", ""), ("not ", ""), ("", ".a()"), ("", " + a")]
    {
        check_read("a.py", &format!("x = {}", nest(open, "a", close, 450)));
        check_skipped("a.py", &format!("x = {}", nest(open, "a", close, 5000)), "more than 1000 levels");
    }
    check_read("a.py", &format!("if a: pass\n{}", "elif a: g()\n".repeat(950)));
    check_skipped("a.py", &format!("if a: pass\n{}", "elif a: g()\n".repeat(5000)), "more than 1000 levels");
}

#[test]
fn a_row_of_misplaced_stars_is_a_syntax_error() {
    for operator in ["+", "-", "/", "//", "%", "|", "<<"] {
        check_skipped("a.py", &format!("x {}", format!("{operator} *x ").repeat(5000)), "syntax error on line 1");
    }
    check_read("a.py", "def f(a, /, *b, **c):\n    x = *b, a * -a\n    g(*b, **c)");
}

#[test]
fn deep_rust_is_skipped_with_a_reason() {
    let shapes = [
        ("(", ")"),
        ("{ ", " }"),
        ("!", ""),
        ("|a, b| ", ""),
        ("a = ", ""),
        ("return ", ""),
        ("", ".a()"),
        ("", " + a"),
        ("if a {} else ", ""),
        ("match a { _ => ", " }"),
    ];
    for (open, close) in shapes {
        let source = |levels| {
            format!(
                "fn f() {{ {} }}",
                nest(open, "{ a }", close, levels).replace("{ a }.", "a.").replace("{ a } +", "a +")
            )
        };
        check_read("a.rs", &source(300));
        check_skipped("a.rs", &source(1300), "more than");
        check_skipped("a.rs", &source(20_000), "more than");
    }
    for (open, close) in [("A<", ">"), ("A<B, ", ">"), ("&", ""), ("fn() -> ", ""), ("[", "]")] {
        check_read("a.rs", &format!("type T = {};", nest(open, "u8", close, 1000)));
        check_skipped("a.rs", &format!("type T = {};", nest(open, "u8", close, 20_000)), "more than 4000");
    }
    check_skipped("a.rs", &nest("mod a { ", "", "}", 20_000), "more than 4000");
    check_skipped("a.rs", &nest("mod a { ", "", "}", 65), "more than 64");
    check_read("a.rs", &format!("fn f() {{ {} }}", nest("m!(", "a", ")", 30)));
    check_skipped("a.rs", &format!("fn f() {{ {} }}", nest("m!(", "a", ")", 900)), "more than 1000");
}

#[test]
fn long_flat_code_is_read() {
    check_read("a.py", &format!("T = [{}-1, 2]", "1000,".repeat(500_000)));
    check_function("a.py", &format!("def f():\n{}    g()", "    # note\n".repeat(8000)), "f", &["g()"]);
    check_read("a.rs", &format!("fn f() {{ match a {{ {} _ => 0 }} }}", "1 => g(),".repeat(5000)));
    check_read("a.rs", &"#[cfg(a)] fn f() { if a < b {} }\n".repeat(5000));
    check_read("a.rs", &format!("static T: [u8; N] = [{}];", "1 << 2, ".repeat(5000)));
}

#[test]
fn a_huge_table_costs_only_its_own_initialiser() {
    let table = "1,".repeat(1_100_000);
    for (path, source) in [
        ("a.py", format!("T = [{}]\ndef f(): g()", "name,".repeat(500_000))),
        ("a.rs", format!("static T: X = [{table}]; fn f() {{ g() }}")),
    ] {
        let project = project(&[(path, &source)]);
        assert_eq!(paths(project.body(function(&project, "f"))), ["g()"]);
        assert!(reasons(&project)[0].contains("more than"));
    }
}

#[test]
fn line_endings_change_nothing() {
    for ending in ["\n", "\r\n", "\r"] {
        let python = "\u{feff}#!/bin/python\ndef f():\n\t'''a\n\tb'''\n\n\tg(1,\n2) # c\n\th \\\n()";
        check_function("a.py", &python.replace('\n', ending), "f", &["g(1, 2); h()"]);
        let rust = "\u{feff}#!/bin/rust\n/// a\nfn f() { // b\n g(1,\n2);\n \"a\nb\"; h() }";
        check_function("a.rs", &rust.replace('\n', ending), "f", &["g(1, 2); h()"]);
    }
}

#[test]
fn half_typed_code_costs_only_its_function() {
    let python = ["x = g(a,", "x = ", "if a:", "x = 'abc", "x = f'{a", "x = a)", "x = a b"];
    let python = python.map(|line| ("a.py", format!("def broken(a):\n    {line}\n\ndef f():\n    g()\n")));
    let rust = ["let x = g(a,", "let x = ;", "a.", "a)"]
        .map(|line| ("a.rs", format!("fn broken(a: A) {{\n{line} }}\nfn f() {{ g() }}")));
    for (path, source) in python.into_iter().chain(rust) {
        let project = project(&[(path, &source)]);
        assert_eq!(paths(project.body(function(&project, "f"))), ["g()"], "for {source}");
        assert_eq!(paths(project.body(function(&project, "broken"))), ["unknown(a)"], "for {source}");
        assert_eq!(reasons(&project), ["syntax error on line 2"], "for {source}");
    }
}

#[test]
fn a_bad_rust_item_costs_only_itself() {
    let project = project(&[("a.rs", "mod m {\nuse async::X;\n#[ext] pub impl S { fn f() { g() } } }")]);
    assert_eq!(paths(project.body(function(&project, "f"))), ["g()"]);
    assert_eq!(reasons(&project), ["syntax error on line 2"]);
}

const PYTHON: &str = "def f ( a , ) : \n \n\t \n\t\t class C self . x = lambda for in if else with as try except \
    import from * @ [ ] { } f' ' \" ''' \\ # é 1 ; match case del yield -> global";
const RUST: &str = "fn f ( a , ) { } { } ; struct S impl for Self self . :: < > = => let match if else use mod * # [ ] \
    ! | & static const ' \" r# // /* */ \n é 1 ? Some thread_local extern type";

fn soup(words: &'static str) -> impl Strategy<Value = String> {
    let word = (prop::sample::select(words.split(' ').collect::<Vec<_>>()), prop::bool::weighted(0.8));
    prop::collection::vec(word, 0..24)
        .prop_map(|words| words.iter().flat_map(|&(word, spaced)| [word, if spaced { " " } else { "" }]).collect())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_text_causes_an_internal_error(python in soup(PYTHON), rust in soup(RUST)) {
        let (method, body) = (format!("class C:\n def f(self):\n  {python}"), format!("fn f() {{ {rust} }}"));
        let project = project(&[("a.py", &python), ("b.py", &method), ("a.rs", &rust), ("b.rs", &body)]);
        for id in functions(&project) {
            let function = project.function(id);
            prop_assert!(function.span.contains(function.name_span));
            project.lookup(id.file, &function.scope, "a::f".into());
            project.functions_naming(project.language(id.file), &["a".into(), "S".into()], &|_| true);
        }
        prop_assert!(!reasons(&project).iter().any(|reason| reason.contains("internal")));
    }
}
