//! `gpulint init`.

use crate::support::{LEAK, NOTHING, Project, leak_in};

const BASELINE: &str = "gpulint-baseline.jsonl";

#[test]
fn afterwards_only_new_findings_in_own_code_fail() {
    let project = Project::new(&[("src/a.cu", LEAK), ("libs/sub/.git", "gitdir: elsewhere")]);
    let others = ["Third-Party/x/vendor", "libs/sub", "odd [1] \"é\"/extern"];
    others.iter().for_each(|folder| project.write(&format!("{folder}/a.cu"), LEAK));
    let done = project.run(&["init", "src"]).exits(0).says("Wrote gpulint.toml.").says("Recorded 1 finding in");
    done.says("It silences Third-Party (1 finding)").prints("entry: gpulint check").prints("--format github");
    project.run(&["check"]).exits(0).says("1 already known");

    others.iter().for_each(|folder| project.write(&format!("{folder}/new.cu"), leak_in("added")));
    project.write("src/external_memory/new.cu", leak_in("added"));
    assert_eq!(project.found(&[]), ["src/external_memory/new.cu:3 unreleased-handle"]);
}

#[test]
fn it_changes_no_file_that_exists() {
    let project = Project::new(&[("a.cu", LEAK)]);
    project.run(&["init"]).exits(0);
    let before = [project.read("gpulint.toml"), project.read(BASELINE)];
    project.write("vendor/b.cu", leak_in("added"));
    project.run(&["init"]).exits(0).says("Kept the settings in gpulint.toml").says("Kept gpulint-baseline.jsonl");
    assert_eq!([project.read("gpulint.toml"), project.read(BASELINE)], before);
}

#[test]
fn settings_that_exist_get_their_baseline() {
    let project = Project::new(&[("a.cu", LEAK), ("pyproject.toml", "[tool.gpulint]\n")]);
    project.run(&["init"]).exits(0).says("Kept the settings in pyproject.toml").says("add this to the settings");
    assert!(!project.path("gpulint.toml").exists());

    let project = Project::new(&[("a.cu", LEAK), ("gpulint.toml", "baseline = 'old.jsonl'\n")]);
    project.run(&["init"]).exits(0).says("Recorded 1 finding in old.jsonl");
    assert_eq!(project.found(&[]), NOTHING);
}

#[test]
fn a_refusal_writes_nothing() {
    for (file, folder, complaint) in [
        ("notes.txt", ".", "holds no C, C++"),
        ("a.cu", "missing", "cannot read missing"),
        ("a.cu", "a.cu", "is not a folder"),
        (BASELINE, ".", "is in the way, and is not a baseline"),
        ("gpulint.toml/a.cu", ".", "is in the way, and is not a file of settings"),
    ] {
        let project = Project::new(&[(file, LEAK)]);
        project.run(&["init", folder]).exits(2).says(complaint);
        assert_eq!(std::fs::read_dir(project.path(".")).unwrap().count(), 2, "{file}");
        assert_eq!(project.read(file), LEAK);
    }
}

#[test]
fn its_hook_matches_the_files_that_the_published_one_does() {
    let published = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/.pre-commit-hooks.yaml")).unwrap();
    let files = published.lines().find_map(|line| line.split_once("&sources ")).unwrap().1.trim_matches('\'');
    Project::new(&[("a.cu", LEAK)]).run(&["init"]).exits(0).prints(&format!("files: {files}\n"));
}
