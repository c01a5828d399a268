//! `gpulint why`.

use crate::handles::EACH;
use crate::support::{Done, LEAK, MISMATCH, Project, SPLIT};

fn why(project: &Project, place: &str) -> Done {
    project.run(&["why", place]).exits(0)
}

#[test]
fn an_acquisition_with_no_finding_is_told_with_excerpts() {
    let project = Project::new(&SPLIT);
    let done = why(&project, "make.cu:3").prints("note[owned]").prints("cudaMalloc(&a, 4);").prints("drop.cpp:3:3");
    assert!(!done.prints("released here, in `Pair::~Pair`").stdout.contains("&b"));
}

#[test]
fn a_finding_is_told_as_a_check_tells_it() {
    let project = Project::new(&[("a.cu", LEAK)]);
    let report = project.run(&["check"]).stdout;
    for place in ["a.cu:3", "a.cu:3:3", "./a.cu:3:3:"] {
        assert_eq!(why(&project, place).stdout, report);
    }
}

#[test]
fn it_says_why_a_check_shows_nothing() {
    let project = Project::new(&[("a.cu", EACH)]);
    why(&project, "a.cu:6").prints("[unreleased-handle]").prints("waits for --pedantic: ");
    why(&project, "a.cu:7").prints("note[unknown]").prints("say what `registry_add` does in a model");
    project.run(&["check", "--write-baseline=old.jsonl"]).exits(0);
    project.write("gpulint.toml", "baseline = 'old.jsonl'");
    why(&project, "a.cu:5").prints("it is in the baseline");
    assert!(!project.run(&["why", "--no-baseline", "a.cu:5"]).exits(0).stdout.contains("baseline"));
    project.write("gpulint.toml", "ignore = ['unreleased-handle']");
    why(&project, "a.cu:5").prints("the settings turn its rule off here");
    project.write("a.cu", format!("{EACH}// gpulint: allow-file(unreleased-handle) generated\n"));
    why(&project, "a.cu:5").prints("a comment suppresses it");
}

#[test]
fn a_release_leads_back_to_its_acquisition() {
    why(&Project::new(&SPLIT), "drop.cpp:3").prints("It is a step in").prints("make.cu:3:3");
    why(&Project::new(&[("a.cu", MISMATCH)]), "a.cu:4").prints("[mismatched-release]");
}

#[test]
fn a_line_in_no_story_says_what_its_calls_are() {
    let source = "void f(cudaStream_t given) {\n  // cudaStreamCreate(&given);\n  pool_take(&given);\n  \
                  cudaStreamQuery(given);\n  cudaStreamDestroy(given);\n}\n";
    let project = Project::new(&[("a.cu", source), ("b.cu", &format!("\n{LEAK}"))]);
    why(&project, "a.cu:2").prints("it is in a comment").prints("No handle is acquired in this file.");
    why(&project, "a.cu:3").prints("`pool_take` is not known to acquire");
    why(&project, "a.cu:4").prints("neither acquires nor releases");
    why(&project, "a.cu:5").prints("`cudaStreamDestroy` releases what it is given");
    why(&project, "b.cu:1").prints("The nearest acquisition is at b.cu:4.");
}

#[test]
fn a_bad_place_is_an_error() {
    let project = Project::new(&[("a.cu", LEAK), ("notes.txt", "x\n"), ("lib/b.cu", "\0\0\0\u{1}"), ("gen.cu", LEAK)]);
    project.write("gpulint.toml", "exclude = ['gen.cu']");
    for (place, complaint) in [
        ("a.cu", "names no line"),
        ("a.cu:three", "names no line"),
        ("a.cu:99999999999999999999999", "names no line"),
        (":3", "names no line"),
        ("a.cu:0", "lines count from 1"),
        ("a.cu:6", "has only 5 lines"),
        ("missing.cu:1", "cannot read missing.cu"),
        ("lib:1", "is a folder"),
        ("notes.txt:1", "it is not a C, C++"),
        ("lib/b.cu:1", "skipped lib/b.cu"),
        ("gen.cu:3", "is excluded"),
    ] {
        project.run(&["why", place]).exits(2).says(complaint);
    }
}

#[cfg(unix)]
#[test]
fn a_files_name_may_hold_colons() {
    why(&Project::new(&[("a:1:b é.cu", LEAK)]), "a:1:b é.cu:3").prints("[unreleased-handle]");
}
