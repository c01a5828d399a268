//! Odd and hostile text.

use gpulint_ir::{Language, Program, Span};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{check, code_in, functions, project};

const GOOD: &str = "void f() { cudaFree(p); }\n";

/// Why the file was skipped, once all of it has been asked for.
fn skipped(source: &str) -> Option<String> {
    let project = project(&[("a.cpp", source)]);
    functions(&project).for_each(|id| assert!(!project.body(id).blocks.is_empty()));
    project.skipped().pop().map(|(_, reason)| reason)
}

#[test]
fn line_endings_and_continuations_change_nothing() {
    let source = "\u{feff}#define A(x) \\\n  g(x) // c \\\n still\n#if 0\n{\n#endif\nvoid f() { // é\n A(p); cuda\\\nFree(q);\n h(\"a\\\n}\"); }";
    for ending in ["\n", "\r\n", "\r"] {
        assert!(code_in(&project(&[("a.cpp", &source.replace('\n', ending))])).starts_with("g(p); cudaFree(q); h("));
    }
}

#[test]
fn a_name_that_a_line_break_cuts_is_found_where_it_is_written() {
    let source = "void cl\\\nean() { cuda\\\nFr\\\nee(p); }";
    let project = project(&[("a.cpp", source)]);
    let found = project.functions_naming(Language::C, &["cudaFree".into()], &|_| true);
    assert_eq!(found, functions(&project).collect::<Vec<_>>());
    assert_eq!(project.callees(found[0]), ["cudaFree"]);
    let Span { file, start, end } = project.function(found[0]).name_span;
    assert_eq!((project.text(file), &source[start as usize..end as usize]), (source, "cl\\\nean"));
}

#[test]
fn braces_in_literals_and_comments_do_not_count() {
    check(
        &format!(
            "void e() {{ g('{{', L'}}', 1'000, \"\\\"{{\", R\"x(\")\" {{\n)x\"); /* {{ */ }}\n#error don't {{\n{GOOD}"
        ),
        "cudaFree(p)",
    );
}

#[test]
fn what_is_never_closed_spares_what_came_before() {
    for opening in [
        "/*",
        "\"",
        "'",
        "R\"(",
        "void g() {",
        "void g() { h(",
        "#if X",
        "#define A(",
        "struct A {",
        "#endif\n}",
        "template <",
    ] {
        let source = format!("{GOOD}{opening}");
        check(&source, "cudaFree(p)");
        assert_eq!(skipped(&source).is_some(), opening == "/*");
    }
    check("void f() { g(\"open);\nh(); cudaFree(p);", "% = h(); unknown(g, %); cudaFree(p)");
}

#[test]
fn what_is_never_closed_and_hides_code_is_reported() {
    let comment = "the comment on line 2 is never closed";
    let brace = "a brace in the code that starts on line 2 is never closed";
    for (source, reason) in [
        ("\n/* open\nvoid h() {}", comment),
        ("void g() {\n  /*/ open\n}", comment),
        ("\nvoid g() { if (a) {\n}\nvoid h() {}\n", brace),
        ("\nint table[] = { 1,\nvoid h() {}\n", brace),
        ("namespace n {\n  void g() {\n    if (a) {\n  }\n  void h() {}\n}\n", brace),
        ("#ifndef GUARD\nvoid g() {\nvoid h() {}\n#endif\n", brace),
    ] {
        assert_eq!(skipped(source).as_deref(), Some(reason), "for {source}");
    }
}

#[test]
fn braces_that_the_preprocessor_may_close_are_not_reported() {
    for source in [
        "#define SHUT }\n#define DONE SHUT\nvoid g() {\n  if (a) {\n  DONE\n}\n",
        "void g() {\n  if (a) {\n  END_IF\n}\n",
        "void g() {\n#include \"rest.h\"\n",
        "void g() {\n#if A > 1\n  if (a) {\n#endif\n#if A <= 1\n#else\n  }\n#endif\n}\n",
        "#ifdef NEVER\nvoid g() {\n#endif\n",
        "namespace opened_for_the_includer {\nvoid g() {\nlabel:\n  h();\n}\n",
        "const char *glob = \"dir/*\"; //* no block\n",
    ] {
        assert_eq!(skipped(&format!("{source}{GOOD}")), None, "for {source}");
    }
}

#[test]
fn tables_of_data_are_stepped_over() {
    let numbers = "1, ".repeat(200_000);
    check(&format!("int table[] = {{ {numbers} }};\n{numbers};\n{GOOD}"), "cudaFree(p)");
    check(&format!("void f() {{ int table[] = {{ {numbers} }}; cudaFree(p); }}"), "table = ?; cudaFree(p)");
}

#[test]
fn macros_that_double_are_stopped() {
    let doubling: String = (0..60).map(|n| format!("#define M{} M{n} M{n}\n", n + 1)).collect();
    let source = format!("{doubling}M60 int x;\nvoid g() {{ M60; }}\n{GOOD}");
    assert_eq!(skipped(&source).as_deref(), Some("`g` was not read: its macros expand to too many tokens"));
    check(&source, "cudaFree(p)");
}

#[test]
fn the_functions_of_a_file_share_what_macros_may_cost() {
    let doubling: String = (0..12).map(|n| format!("#define M{} M{n} M{n}\n", n + 1)).collect();
    let source = |others| format!("#define M0\n{doubling}void g() {{ M12; }}\n{}", "void h() {}\n".repeat(others));
    assert_eq!(skipped(&source(100)), None);
    assert_eq!(skipped(&source(5000)).as_deref(), Some("`g` was not read: its macros expand to too many tokens"));
}

#[test]
fn deep_nesting_is_read_up_to_a_limit() {
    let shapes = [
        ("g(", "x", ")"),
        ("(", "x", ")"),
        ("{", "x;", "}"),
        ("!", "x", ""),
        ("if (x) g(); else ", "g()", ""),
        ("x && ", "x", ""),
        ("", "x", ".g()"),
        ("[] {", "x", ";}"),
    ];
    for (open, inside, close) in shapes {
        let source = |depth: usize| format!("void g() {{ {}{inside}{}; }}", open.repeat(depth), close.repeat(depth));
        assert_eq!(skipped(&source(1900)), None, "for {open}");
        assert_eq!(skipped(&source(5000)).as_deref(), Some("`g` was not read: it is nested more than 4000 deep"));
    }
    assert_eq!(
        skipped(&"namespace a {".repeat(200)).as_deref(),
        Some("its namespaces and classes are nested more than 100 deep")
    );
}

const PIECES: &str = "( ) { } [ ] < > <<< , ; : :: . -> * & = ? ~ ... ## # \" ' /* \\ é 1 x T M N(x) if else for do while switch case \
    try catch return goto new delete operator template struct class enum namespace using typedef static const int auto decltype \
    \n \n#if\tX\n \n#if\t0\n \n#else\n \n#endif\n \n#define\tM \n#define\tN(x) \n#pragma\tomp\tparallel\n void\tf(){";

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_run_of_tokens_causes_a_panic(pieces in prop::collection::vec(prop::sample::select(PIECES.split(' ').collect::<Vec<_>>()), 0..60)) {
        for source in [pieces.join(" "), pieces.concat(), format!("void g() {{ {} }}", pieces.join(" "))] {
            let reason = skipped(&source).unwrap_or_default();
            prop_assert!(!reason.contains("internal error"), "{reason} for {source:?}");
        }
    }
}
