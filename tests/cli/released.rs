//! Files that users already have must go on opening whole.
//!
//! Those in `released/` are in the formats of version 0.1. Never write them again: a new format gets new files.

use std::fs;
use std::path::Path;

use crate::support::{LEAK, MISMATCH, NOTHING, Project, leak_in, list, text};

fn project() -> Project {
    let project = Project::new(&[]);
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/released")).unwrap() {
        let entry = entry.unwrap();
        project.write(entry.file_name().to_str().unwrap(), fs::read(entry.path()).unwrap());
    }
    project
}

#[test]
fn a_baseline_still_matches_by_fingerprint() {
    let project = project();
    project.run(&["check"]).exits(0).says("4 already known");
    project.run(&["check", "--write-baseline=new.jsonl"]).exits(0);
    assert_eq!(project.read("new.jsonl"), project.read("baseline.jsonl"));
}

#[test]
fn every_setting_still_acts() {
    let project = project();
    for (path, source) in [
        ("a.gen.cu", leak_in("excluded")),
        ("tests/a.cu", leak_in("ignored_here")),
        ("examples/a.cu", MISMATCH.replace("probe", "all_ignored_here")),
        ("ignored.cu", "void twice(void *p) { cudaMalloc(&p, 4); cudaFree(p); cudaFree(p); }".into()),
        ("unselected.cu", "// gpulint: allow(release-at-exit) it silences nothing".into()),
        ("defines.cu", format!("#if LEVEL < 2 || !defined(POOLED)\n{LEAK}#endif\n")),
        ("includes.cu", format!("#include <finish.h>\n{}", LEAK.replace("cudaStreamSynchronize", "FINISH"))),
        ("also/finish.h", "#define FINISH(s) cudaStreamSynchronize(s)\n".into()),
        ("frees/finish.h", "#define FINISH(s) cudaStreamDestroy(s)\n".into()),
        ("pedantic.cu", leak_in("main")),
        ("severity.cu", MISMATCH.replace("probe", "noted")),
    ] {
        project.write(path, source);
    }
    assert_eq!(project.found(&[]), ["pedantic.cu:3 unreleased-handle", "severity.cu:4 mismatched-release"]);
    let report = project.report(&[]);
    assert_eq!(report["findings"][1]["severity"], "note");

    let settings = project.read("gpulint.toml").replace("\n[", "\n[tool.gpulint.");
    project.write("pyproject.toml", format!("[tool.gpulint]\n{settings}"));
    fs::remove_file(project.path("gpulint.toml")).unwrap();
    assert_eq!(project.report(&[]), report);
}

#[test]
fn a_model_still_describes_its_api() {
    let project = project();
    let take = "void *b; pool_take(4, &b);";
    let function = |body: &str| project.write("a.cpp", format!("void f(void *other) {{ {body} }}"));
    for leak in [format!("{take} pool_set(b);"), "void *b = pool_clone(other);".into()] {
        function(&leak);
        assert_eq!(project.found(&[]), ["a.cpp:1 unreleased-handle"], "{leak}");
        assert_eq!(project.report(&[])["findings"][0]["cost"], "one leaked pool buffer holds a page");
    }
    for ending in ["pool_return(b);", "b.give_back();", "pool_adopt(b);", "pool_panic();"] {
        function(&format!("{take} {ending}"));
        assert_eq!(project.found(&[]), NOTHING, "{ending}");
    }
    function(&format!("{take} cudaFree(b);"));
    assert_eq!(project.found(&[]), ["a.cpp:1 mismatched-release"]);
    function("void *none = pool_ticket(0);\n void *one = pool_ticket(1);");
    assert_eq!(project.found(&[]), ["a.cpp:2 unreleased-handle"]);
}

/// The harnesses themselves are left out, so nothing runs.
#[test]
fn a_folder_of_harnesses_still_lists_its_findings() {
    let report = project().run(&["verify", "--run=.", "--format=json"]).exits(2).json();
    let [built, unbuilt] = list(&report["findings"]) else { panic!("{report:#}") };
    assert_eq!((text(&built["path"]), &built["line"], &built["related"][0]["line"]), ("a.c", &3.into(), &4.into()));
    assert!(text(&built["evidence"]["attempts"][0]).starts_with("slice: "), "{built:#}");
    assert!(text(&unbuilt["evidence"]["summary"]).contains("another API"), "{unbuilt:#}");
    assert_eq!(report["skipped"][0]["path"], "c.pyx");
}

#[test]
fn every_rule_keeps_its_name() {
    let names = "copyable-owner,device-sized-host-pool,double-release,handle-outlives-thread,leak-on-early-exit,\
        mismatched-release,overwritten-handle,release-at-exit,retained-queue,stale-last-error,thread-local-handle,\
        unbounded-cache,unguarded-enumeration,unguarded-lazy-init,unreceived-message,unreleased-field,\
        unreleased-handle,unused-suppression,use-after-release";
    project().run(&["check", "--ignore", names]).exits(0);
}
