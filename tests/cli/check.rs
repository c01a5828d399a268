//! Commands, flags, exit statuses, and which files are read.

use std::fs;

use crate::support::{Done, LEAK, MISMATCH, NOTHING, Project, SPLIT, leak_in};

#[test]
fn the_status_says_whether_anything_was_found() {
    let project = Project::new(&[("bad.cu", LEAK), ("good.cu", "int zero() { return 0; }\n")]);
    project.run(&["check"]).exits(1).says("Checked 2 files: 1 finding.");
    project.run(&["check", "--exit-zero"]).exits(0).prints("unreleased-handle");
    assert_eq!(project.run(&["check", "good.cu"]).exits(0).stdout, "");
}

#[test]
fn a_bad_command_line_is_an_error() {
    let project = Project::new(&[("a.cu", LEAK)]);
    project.run(&["check", "--exit-zero", "missing.cu"]).exits(2).says("cannot read missing.cu");
    project.run(&["check", "--format=xml"]).exits(2).says("possible values");
    project.run(&["check", "--select=unreleased-handel"]).exits(2).says("did you mean `unreleased-handle`?");
    project.run(&["check", "--diff"]).exits(2).says("--fix");
    project.run(&["explain", "zzz"]).exits(2).says("`gpulint rules` lists them");
}

#[test]
fn flags_choose_findings() {
    let project = Project::new(&[("a.cu", LEAK), ("b.cu", MISMATCH), ("c.cu", &LEAK.replace("void work", "int main"))]);
    assert_eq!(project.found(&[]), ["a.cu:3 unreleased-handle", "b.cu:4 mismatched-release"]);
    assert_eq!(project.found(&["--ignore=unreleased-handle"]), ["b.cu:4 mismatched-release"]);
    let found = project.found(&["--pedantic", "--select=unreleased-handle,double-release"]);
    assert_eq!(found, ["a.cu:3 unreleased-handle", "c.cu:3 unreleased-handle"]);
}

#[test]
fn a_finding_shows_for_any_file_in_its_story() {
    let project = Project::new(&SPLIT);
    project.write("other.cu", "void other() {}\n");
    assert_eq!(project.found(&["make.cu"]), ["make.cu:4 unreleased-field"]);
    assert_eq!(project.found(&["drop.cpp"]), ["make.cu:4 unreleased-field"]);
    assert_eq!(project.found(&["other.cu"]), NOTHING);
}

#[test]
fn paths_are_relative_to_the_working_folder_and_fingerprints_are_not() {
    let project = Project::new(&[("src/a.cu", LEAK), ("docs/index.md", "")]);
    let mut command = project.command(&["check", "--format=json", ".."]);
    let elsewhere = Done::from(command.current_dir(project.path("docs")).output().unwrap()).json();
    assert_eq!(elsewhere["findings"][0]["path"], "../src/a.cu");
    assert_eq!(elsewhere["findings"][0]["fingerprint"], project.report(&[])["findings"][0]["fingerprint"]);
}

#[test]
fn ignored_and_installed_code_is_read_only_when_named() {
    let project = Project::new(&[(".gitignore", "build/\n"), ("env/pyvenv.cfg", "")]);
    for (index, folder) in ["build", "env/lib", "node_modules/x", "third_party", ".hidden"].iter().enumerate() {
        project.write(&format!("{folder}/a.cu"), leak_in(&format!("f{index}")));
    }
    assert_eq!(project.found(&[]), [".hidden/a.cu:3 unreleased-handle", "third_party/a.cu:3 unreleased-handle"]);
    assert_eq!(project.found(&["build"]), ["build/a.cu:3 unreleased-handle"]);
    assert_eq!(project.found(&["build/a.cu"]), ["build/a.cu:3 unreleased-handle"]);
}

#[test]
fn overlapping_paths_and_projects_give_each_finding_once() {
    let project = Project::new(&[("inner/gpulint.toml", ""), ("inner/a.cu", LEAK)]);
    assert_eq!(project.found(&[".", "inner", "./inner/a.cu"]), ["inner/a.cu:3 unreleased-handle"]);
}

#[test]
fn a_folder_needs_no_git() {
    let project = Project::new(&[(".gitignore", "b.cu\n"), ("a.cu", LEAK), ("b.cu", MISMATCH)]);
    fs::remove_dir(project.path(".git")).unwrap();
    assert_eq!(project.found(&[]), ["a.cu:3 unreleased-handle"]);
}

#[test]
fn an_empty_project_is_pointed_out() {
    Project::new(&[]).run(&["check"]).exits(0).says("no C, C++, CUDA, HIP, Python or Rust files");
}

#[test]
fn a_report_can_go_to_a_file_but_not_over_source() {
    let project = Project::new(&[("a.cu", LEAK)]);
    assert_eq!(project.run(&["check", "--output=report.txt"]).exits(1).stdout, "");
    assert_eq!(project.read("report.txt"), project.run(&["check"]).stdout);
    project.run(&["check", "--output=missing/report.txt"]).exits(2).says("cannot write missing/report.txt");
    project.run(&["check", "--output", "a.cu"]).exits(2).says("refusing");
    assert_eq!(project.read("a.cu"), LEAK);
}

#[test]
fn statistics_stay_out_of_the_report() {
    let done = Project::new(&[("a.cu", MISMATCH)]).run(&["check", "--stats", "--format=json"]);
    assert_eq!(done.json()["version"], 1);
    done.says("calls lowered: 2 of 2").says("hit an analysis bound: 0").says("mismatched-release: 1");
}

#[test]
fn every_listed_rule_is_explained() {
    let project = Project::new(&[]);
    for line in project.run(&["rules"]).exits(0).prints("unused-suppression").stdout.lines() {
        let rule = line.split(' ').next().unwrap();
        project.run(&["explain", rule]).exits(0).prints(rule).prints("## Bad").prints("## Good");
    }
}

#[test]
fn completions_offer_the_rules() {
    let project = Project::new(&[]);
    project.run(&["completions", "zsh"]).exits(0).prints("unused-suppression");
    project.run(&["--version"]).exits(0).prints(env!("CARGO_PKG_VERSION"));
}

#[test]
fn the_ir_of_one_function_can_be_printed() {
    let project = Project::new(&[("a.cu", &format!("{LEAK}{MISMATCH}"))]);
    let done = project.run(&["debug", "ir", "a.cu", "--function=work"]).exits(0).prints("cudaStreamCreate");
    assert!(!done.stdout.contains("probe"));
    project.run(&["debug", "ir", "a.cu", "--function=absent"]).exits(2).says("no function named `absent`");
}

#[test]
fn the_bundled_example_has_its_three_bugs() {
    let found = Project::new(&[]).found(&[concat!(env!("CARGO_MANIFEST_DIR"), "/examples/decoder")]);
    let rules: Vec<_> = found.iter().filter_map(|found| found.rsplit(' ').next()).collect();
    assert_eq!(rules, ["thread-local-handle", "stale-last-error", "leak-on-early-exit"]);
}
