//! `allow` comments.

use crate::support::{LEAK, NOTHING, Project, text};

const CREATE: &str = "  cudaStreamCreate(&stream);";
const ALLOW: &str = "gpulint: allow(unreleased-handle) it lives as long as the process";

fn found(create: &str, flags: &[&str]) -> Vec<String> {
    Project::new(&[("a.cu", &LEAK.replace(CREATE, create))]).found(flags)
}

#[test]
fn a_comment_covers_its_own_line_or_the_next() {
    for create in [
        format!("{CREATE} // {ALLOW}"),
        format!("  /* {ALLOW} */{CREATE}"),
        format!("  // {ALLOW}\n{CREATE}"),
        format!("  // {ALLOW},\n  // and the reason goes on.\n{CREATE}"),
        format!("  /*\n   * {ALLOW}\n   */\n{CREATE}"),
        format!("  cudaStreamCreate(\n    &stream); // {ALLOW}"),
        format!("{CREATE}\n\n// gpulint: allow-file(unreleased-handle) generated"),
    ] {
        assert_eq!(found(&create, &["--pedantic"]), NOTHING, "{create}");
    }
}

#[test]
fn a_misplaced_comment_is_reported_beside_the_finding() {
    let both = ["a.cu:3 unused-suppression", "a.cu:5 unreleased-handle"];
    assert_eq!(found(&format!("  // {ALLOW}\n\n{CREATE}"), &[]), both);
    assert_eq!(found(&format!("  f(); // {ALLOW}\n  g();\n{CREATE}"), &[]), both);
}

#[test]
fn strings_and_prose_suppress_nothing() {
    for text in [format!("puts(\"// {ALLOW}\");"), format!("// write `{ALLOW}`"), "// gpulint: allows it".into()] {
        assert_eq!(found(&format!("{CREATE} {text}"), &[]), ["a.cu:3 unreleased-handle"]);
    }
}

#[test]
fn python_and_rust_have_their_own_comments() {
    let python = "from cuda.bindings import runtime\ndef f():\n    _, s = runtime.cudaStreamCreate()  # ALLOW\n";
    let rust = "use cudarc::driver::sys;\nunsafe fn f() {\n    let mut s = std::ptr::null_mut();\n    // ALLOW\n    \
                sys::cuStreamCreate(&mut s, 0);\n}\n";
    for (name, source) in [("a.py", python), ("a.rs", rust)] {
        assert_eq!(Project::new(&[(name, source)]).found(&[]).len(), 1);
        assert_eq!(Project::new(&[(name, &source.replace("ALLOW", ALLOW))]).found(&[]), NOTHING);
    }
}

#[test]
fn each_named_rule_must_earn_its_place() {
    let create = format!("{CREATE} // gpulint: allow(unreleased-handle, double-release) why");
    let report = Project::new(&[("a.cu", &LEAK.replace(CREATE, &create))]).report(&[]);
    assert_eq!(report["findings"][0]["message"], "this suppression of `double-release` silences nothing");
    assert!(report["findings"][1].is_null());
}

#[test]
fn a_wrong_name_gets_the_nearest() {
    for (comment, part) in [("allow(unreleased-handel) why", "`unreleased-handle`?"), ("allow", "names no rule")] {
        let report = Project::new(&[("a.py", &format!("# gpulint: {comment}\n"))]).report(&[]);
        assert!(text(&report["findings"][0]["message"]).contains(part));
    }
}

#[test]
fn turning_a_rule_off_does_not_make_its_suppressions_unused() {
    assert_eq!(found(&format!("{CREATE} // {ALLOW}"), &["--ignore=unreleased-handle"]), NOTHING);
}

#[test]
fn a_missing_reason_is_pedantic() {
    let create = format!("{CREATE} /* gpulint: allow(unreleased-handle) */");
    assert_eq!(found(&create, &[]), NOTHING);
    assert_eq!(found(&create, &["--pedantic"]), ["a.cu:3 unused-suppression"]);
}

#[test]
fn a_comment_covers_a_wrapped_statement() {
    for statement in [
        "CHECK(\n    cudaStreamCreate(&stream));",
        "CHECK_AS( // )\n    \")\", ')', Tag{1},\n\n    cudaStreamCreate(&stream));",
        "const cudaError_t status =\n    cudaStreamCreate(&stream);",
        "if (ready() &&\n    cudaStreamCreate(&stream)) {\n    return;\n  }",
        "bool failed = ready()\n    && cudaStreamCreate(&stream);",
    ] {
        assert_eq!(found(&format!("  {statement}"), &[]).len(), 1, "{statement}");
        assert_eq!(found(&format!("  // {ALLOW}\n  // and so on\n  {statement}"), &[]), NOTHING, "{statement}");
    }
    let python = |call: &str| format!("from cuda.bindings import runtime\ndef f():\n    # ALLOW\n    _, s = {call}\n");
    let rust =
        "unsafe fn f() {\n  let mut s = null_mut();\n  // ALLOW\n  drop(\n    cuStreamCreate(&mut s, 0),\n  );\n}\n";
    for (name, source) in [
        ("a.py", python("(\n        runtime.cudaStreamCreate()\n    )")),
        ("a.py", python("\\\n        runtime.cudaStreamCreate()")),
        ("a.rs", rust.into()),
    ] {
        assert_eq!(Project::new(&[(name, &source.replace("ALLOW", ALLOW))]).found(&[]), NOTHING, "{source}");
    }
}

#[test]
fn a_comment_covers_neither_a_body_nor_the_next_statement() {
    let is_missed = |found: Vec<String>| found.len() == 2 && found[0].ends_with("unused-suppression");
    for (before, after) in [("f(1,\n    2);", ""), ("if (f(1,\n    2)) {", "}"), ("if (ready)", ""), ("LOG(1)", "")] {
        assert!(is_missed(found(&format!("  // {ALLOW}\n  {before}\n{CREATE}{after}"), &[])), "{before}");
    }
    let python =
        format!("import cuda.bindings.runtime as r\n# {ALLOW}\ndef f(\n    a,\n):\n    _, s = r.cudaStreamCreate()\n");
    let lambda = format!("void f() {{\n// {ALLOW}\nrun([] {{\n  cudaStream_t stream;\n{CREATE}\n}});\n}}\n");
    for (name, source) in [("a.cu", format!("// {ALLOW}\n{LEAK}")), ("a.cu", lambda), ("a.py", python)] {
        assert!(is_missed(Project::new(&[(name, &source)]).found(&[])), "{source}");
    }
}

#[test]
fn a_suppression_of_a_finding_that_waits_is_used() {
    let source = LEAK.replace("void work", "int main").replace(CREATE, &format!("{CREATE} // {ALLOW}"));
    for flags in [&[][..], &["--pedantic"]] {
        assert_eq!(Project::new(&[("a.cu", &source)]).found(flags), NOTHING);
    }
}

#[test]
fn a_comment_in_an_arm_that_is_not_read_is_not_judged() {
    let allow = "// gpulint: allow(unreleased-handle) on purpose";
    let arms = format!(
        "#if 0\n#ifdef A\n{allow}\n#endif\n{allow}\n#else\n{allow}\n#endif\n\
         #ifndef GIVEN\n{allow}\n#endif\n#ifdef __CUDA_ARCH__\n{allow}\n#endif\n#ifdef OPEN\n{allow}\n#endif\n"
    );
    let project = Project::new(&[("gpulint.toml", "defines = ['GIVEN']\n"), ("a.cu", &arms)]);
    assert_eq!(project.found(&[]), ["a.cu:7 unused-suppression", "a.cu:16 unused-suppression"]);
}
