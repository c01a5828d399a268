//! Independent projects in one tree are checked apart, and are still one project to the user.

use crate::support::{LEAK, MISMATCH, NOTHING, Project, leak_in, list};

const BUILD: &str = "project (x CUDA)\n";
const HEADER: &str = "void *grab();\n";
const WRAPPER: &str = "#include \"pool.h\"\nvoid *grab() {\n  void *p;\n  cudaMalloc(&p, 4);\n  return p;\n}\n";
/// It leaks, at line 3, if `grab` is the one above.
const USER: &str = "void use() {\n  void *p = grab();\n}\n";
const LEAKED: [&str; 1] = ["apps/app/use.cu:3 unreleased-handle"];

/// A library, and a program whose first line is given. Each has its own build.
fn pair(first_line: &str) -> Project {
    Project::new(&[
        ("libs/core/CMakeLists.txt", BUILD),
        ("libs/core/include/pool.h", HEADER),
        ("libs/core/src/pool.cu", WRAPPER),
        ("apps/app/CMakeLists.txt", BUILD),
        ("apps/app/use.cu", &format!("{first_line}\n{USER}")),
    ])
}

fn parts(project: &Project) -> Vec<String> {
    project
        .run(&["debug", "parts"])
        .exits(0)
        .stdout
        .lines()
        .filter(|line| !line.starts_with(' '))
        .map(String::from)
        .collect()
}

#[test]
fn a_name_does_not_resolve_into_an_unrelated_project() {
    let project = pair("#include <stdint.h>");
    project.write("libs/core/src/compat/windows/stdint.h", "");
    assert_eq!(project.found(&[]), NOTHING);
    assert_eq!(parts(&project), ["C, 1 file: apps/app", "C, 3 files: libs/core"]);
}

#[test]
fn projects_stay_together_when_one_includes_the_other() {
    for line in ["#include <pool.h>", "#include \"../../libs/core/include/pool.h\"", "# include <core/include/pool.h>"]
    {
        let project = pair(line);
        assert_eq!(project.found(&[]), LEAKED, "{line}");
        assert_eq!(project.found(&["apps/app/use.cu"]), LEAKED, "{line}");
    }
}

#[test]
fn projects_stay_together_when_a_build_holds_both() {
    let builds = [
        ("Makefile", ""),
        ("pyproject.toml", "[build-system]\n"),
        ("apps/app/CMakeLists.txt", "project(app)\nadd_subdirectory(${CMAKE_SOURCE_DIR}/../../libs/core core)\n"),
        ("libs/core/CMakeLists.txt", "add_library(core src/pool.cu)\n"),
    ];
    for (name, text) in builds {
        let project = pair("void *grab();");
        project.write(name, text);
        assert_eq!(project.found(&[]), LEAKED, "{name}");
    }
    let project = pair("void *grab();");
    project.write("pyproject.toml", "[tool.ruff]\n");
    assert_eq!(project.found(&[]), NOTHING);
}

#[test]
fn one_include_among_many_is_a_link_only_if_handles_can_cross_it() {
    let project = pair("#include <pool.h>");
    project.write("apps/app/own.h", "");
    (0..20).for_each(|number| project.write(&format!("apps/app/{number}.c"), "#include \"own.h\"\n"));
    assert_eq!(project.found(&[]), LEAKED);
    project.run(&["debug", "parts"]).exits(0).prints("apps/app/use.cu uses libs/core/include/pool.h");
    project.write("libs/core/src/pool.cu", "cudaError_t cudaMalloc(void **p, size_t bytes);\n");
    assert_eq!(parts(&project).len(), 2);
}

#[test]
fn imports_link_python_and_rust_projects() {
    let project = Project::new(&[
        ("a/setup.py", ""),
        ("a/src/alpha/__init__.py", "import numpy\n"),
        ("b/setup.py", ""),
        ("b/run.py", "import os, alpha.pool\n"),
        ("c/setup.py", "from .. import nothing\n"),
        ("gpu-sys/Cargo.toml", ""),
        ("gpu-sys/src/lib.rs", ""),
        ("x/Cargo.toml", ""),
        ("x/src/main.rs", "use gpu_sys::alloc;\n"),
        ("y/Cargo.toml", ""),
        ("y/src/main.rs", "use other::gpu_sys::alloc;\n"),
    ]);
    let expected = ["Python, 4 files: a, b", "Python, 1 file: c", "Rust, 2 files: gpu-sys, x", "Rust, 1 file: y/src"];
    assert_eq!(parts(&project), expected);
}

#[test]
fn so_is_one_import_among_many() {
    let pool = "from cuda.bindings import runtime\ndef grab():\n    return runtime.cudaMalloc(4)[1]\n";
    let project = Project::new(&[
        ("a/setup.py", ""),
        ("a/python/alpha/__init__.py", ""),
        ("a/python/alpha/pool.py", pool),
        ("b/setup.py", ""),
        ("b/own.py", ""),
        ("b/run.py", "from alpha.pool import grab\ndef use():\n    block = grab()\n"),
    ]);
    (0..20).for_each(|number| project.write(&format!("b/m{number}.py"), "import own\n"));
    assert_eq!(project.found(&[]), ["b/run.py:3 unreleased-handle"]);
    project.write("b/run.py", "from alpha import version\nprint(version())\n");
    assert_eq!(parts(&project).len(), 2);
}

#[test]
fn folders_with_no_build_are_projects_only_if_three_are_large_and_unrelated() {
    let project = Project::new(&[("lib/pool.cu", WRAPPER), ("app/use.cu", USER), ("tool.c", "")]);
    let fill = |folder: &str| (0..100).for_each(|number| project.write(&format!("{folder}/{number}.c"), ""));
    ["lib", "app"].into_iter().for_each(fill);
    assert_eq!(project.found(&[]), ["app/use.cu:2 unreleased-handle"]);
    fill("other");
    assert_eq!(parts(&project), ["C, 101 files: app", "C, 101 files: lib", "C, 100 files: other", "C, 1 file: ."]);
}

fn two_with(first: &str, second: &str) -> Project {
    Project::in_git(&[("a/CMakeLists.txt", BUILD), ("a/x.cu", first), ("b/CMakeLists.txt", BUILD), ("b/x.cu", second)])
}

#[test]
fn a_check_of_one_file_indexes_its_own_part_and_agrees_with_the_full_run() {
    let project = two_with(LEAK, LEAK);
    project.run(&["check", "--stats"]).exits(1).says("Checked 2 files: 2 findings").says("files read: 2 ");
    project.run(&["check", "--stats", "b/x.cu"]).exits(1).says("files read: 1 ");
    assert_eq!(list(&project.report(&["b/x.cu"])["findings"]), &list(&project.report(&[])["findings"])[1..]);
    project.run(&["handles"]).exits(0).says("Listed 2 handles");
    project.run(&["why", "b/x.cu:3"]).exits(0).prints("unreleased-handle");
}

#[test]
fn one_baseline_serves_all_parts() {
    let project = two_with(LEAK, LEAK);
    project.run(&["init"]).exits(0).says("Recorded 2 findings");
    let done = project.run(&["check"]).exits(0).says("2 already known");
    assert!(!done.stderr.contains("no longer"), "{done:?}");
    std::fs::remove_dir_all(project.path("a")).unwrap();
    project.write("b/x.cu", "");
    project.run(&["check"]).exits(0).says("2 entries of gpulint-baseline.jsonl no longer match");
}

#[test]
fn since_follows_a_file_from_one_part_to_another() {
    let project = two_with(&leak_in("moved"), LEAK);
    project.write("a/new.cu", leak_in("added"));
    std::fs::rename(project.path("a/x.cu"), project.path("b/y.cu")).unwrap();
    assert_eq!(project.found(&["--since", "main"]), ["a/new.cu:3 unreleased-handle"]);
}

#[test]
fn fix_cures_every_part() {
    let project = two_with(MISMATCH, MISMATCH);
    project.run(&["check", "--fix"]).exits(0).says("2 fixed");
    assert!(project.read("a/x.cu").contains("cudaFreeHost") && project.read("b/x.cu").contains("cudaFreeHost"));
}

#[test]
fn a_modelled_name_need_occur_in_only_one_part() {
    let project = two_with("void f() { pool_open(); }\n", "");
    project.write("gpulint.toml", "models = [\"m.toml\"]\n");
    project.write("m.toml", "[[resource]]\nname = 'pool'\nacquire.pool_open = 'result'\nrelease.pool_shut = 'arg0'\n");
    let done = project.run(&["check", "--exit-zero"]).exits(0).says("`pool_shut` matches nothing");
    assert_eq!(done.stderr.matches("matches nothing").count(), 1, "{done:?}");
}
