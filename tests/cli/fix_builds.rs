//! What `--fix` writes, held against a compiler in each build configuration.
//!
//! A case in `fixes/` must end up as its `.fixed` file says, or unchanged if it has none.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Done, MISMATCH, Project, list, text};

/// `builds` holds the macro that each configuration defines. The case must compile in all, before and after.
fn fix_and_build(case: &str, builds: &[&str]) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixes");
    let source = fs::read_to_string(folder.join(case).with_extension("cpp")).unwrap();
    let project = Project::new(&[("case.cpp", &source)]);
    let build = || {
        // Only a GPU's compiler knows a launch.
        project.write("host.txt", project.read("case.cpp").replace("<<<1, 1>>>", ""));
        for define in builds {
            let mut compiler = Command::new("c++");
            compiler.args(["-std=c++17", "-fsyntax-only", "-include", "prelude.h"]);
            compiler.args(["-D", define, "-I"]).arg(folder.join("include")).arg("-xc++").arg(project.path("host.txt"));
            Done::from(compiler.output().expect("the tests need a C++ compiler")).exits(0);
        }
    };
    build();
    project.run(&["check", "--pedantic"]).exits(1);
    project.run(&["check", "--pedantic", "--fix", "--exit-zero"]).exits(0);
    let expected = fs::read_to_string(folder.join(case).with_extension("fixed")).unwrap_or(source);
    assert_eq!(project.read("case.cpp"), expected);
    build();
    // An editor applies a fix with no second check, so none may be left on offer.
    assert!(list(&project.report(&["--pedantic"])["findings"]).iter().all(|found| found.get("fix").is_none()));
}

#[test]
fn plain_cases_are_fixed() {
    fix_and_build("plain", &["USE_CUDA", "NO_GPU"]);
}

#[test]
fn a_fix_is_spelt_as_the_file_spells_such_calls() {
    fix_and_build("hip-aliases", &["USE_CUDA", "DEVICE_HIP"]);
    fix_and_build("portable-pairs", &["USE_CUDA", "USE_HIP"]);
}

#[test]
fn a_call_that_some_build_lacks_is_not_written() {
    fix_and_build("build-without-cuda", &["USE_CUDA", "NO_GPU"]);
    fix_and_build("portable-names", &["USE_CUDA", "USE_HIP"]);
    fix_and_build("half-a-port", &["USE_CUDA", "USE_HIP"]);
    fix_and_build("own-prototypes", &["USE_CUDA"]);
}

#[test]
fn types_must_agree() {
    fix_and_build("void-return", &["USE_CUDA"]);
    fix_and_build("types", &["USE_CUDA"]);
}

#[test]
fn a_fix_must_be_right_on_every_path() {
    fix_and_build("two-allocators", &["USE_CUDA"]);
    fix_and_build("other-paths", &["USE_CUDA"]);
}

#[test]
fn a_port_that_the_build_forces_in_counts() {
    let port = "#define cudaMallocHost hipHostMalloc\n#define cudaFree hipFree\n";
    let project = Project::new(&[("a.cu", MISMATCH), ("port/hip.h", port)]);
    project.run(&["check", "--fix"]).exits(1);
    assert_eq!(project.read("a.cu"), MISMATCH);
    project.write("port/hip.h", format!("{port}#define cudaFreeHost hipHostFree\n"));
    project.run(&["check", "--fix"]).exits(0).says("1 fixed");
}

#[test]
fn advice_is_spelt_as_the_file_spells_such_calls() {
    let project = Project::new(&[("a.cpp", include_str!("fixes/portable-pairs.cpp"))]);
    let report = project.report(&[]);
    let advice: Vec<_> = list(&report["findings"]).iter().map(|found| text(&found["help"])).collect();
    assert!(advice[0].contains("gpuGetLastError") && advice[1].contains("gpuFreeHost"), "{advice:?}");
}
