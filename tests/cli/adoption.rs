//! Baselines and `--since`, which let a project with old findings report only new ones.

use std::fs;

use crate::support::{LEAK, MISMATCH, NOTHING, Project, SPLIT, leak_in};

const WRITE: [&str; 2] = ["check", "--write-baseline=old.jsonl"];
const USE: [&str; 1] = ["--baseline=old.jsonl"];

#[test]
fn a_baseline_survives_moves_reformatting_and_edited_arguments() {
    let project = Project::new(&[("a.cu", LEAK)]);
    project.run(&WRITE).exits(0).says("Recorded 1 finding");
    for call in ["cudaStreamCreate (\n  & stream /* out */\n)", "cudaStreamCreateWithFlags(&stream, 1)"] {
        project.write("a.cu", format!("\n\n{}", LEAK.replace("cudaStreamCreate(&stream)", call)));
        assert_eq!(project.found(&USE), NOTHING);
    }
}

#[test]
fn a_copy_of_an_old_bug_is_new() {
    let project = Project::new(&[("a.cu", LEAK)]);
    project.run(&WRITE).exits(0);
    project.write("a.cu", leak_in("added") + LEAK);
    assert_eq!(project.found(&USE), ["a.cu:3 unreleased-handle"]);
    project.write("a.cu", LEAK.replace('}', "  { cudaStream_t stream; cudaStreamCreate(&stream); }\n}"));
    assert_eq!(project.found(&USE), ["a.cu:5 unreleased-handle"]);
}

#[test]
fn settings_can_name_a_baseline() {
    let project = Project::new(&[("gpulint.toml", "baseline = 'old.jsonl'\n"), ("a.cu", LEAK)]);
    project.run(&["check"]).exits(2).says("--write-baseline old.jsonl");
    for _ in 0..2 {
        project.run(&WRITE).exits(0);
        project.run(&["check"]).exits(0).says("1 already known");
    }
}

#[test]
fn writing_from_a_partial_check_keeps_the_other_entries() {
    let project = Project::new(&[("a.cu", LEAK), ("b.cu", MISMATCH)]);
    project.run(&WRITE).says("Recorded 2");
    project.write("a.cu", "");
    project.run(&[&WRITE[..], &["--select=double-release"]].concat()).says("Recorded 2");
    project.run(&[&WRITE[..], &["a.cu"]].concat()).says("Recorded 1");
    assert_eq!(project.found(&USE), NOTHING);
}

/// From a baseline of a, b and c, one branch fixes a and another fixes `other`.
fn merged(other: &str, attributes: &str) -> Project {
    let project = Project::in_git(&[(".gitattributes", attributes)]);
    ["a", "b", "c"].iter().for_each(|name| project.write(&format!("{name}.cu"), leak_in(name)));
    project.run(&WRITE).exits(0);
    project.commit();
    for (branch, file) in [("first", "a.cu"), ("second", other)] {
        project.git(&["checkout", "-b", branch, "main"]);
        project.write(file, "");
        project.run(&WRITE).exits(0);
        project.commit();
    }
    project.git(&["merge", "--no-edit", "first"]);
    project
}

#[test]
fn branches_that_fix_different_findings_merge() {
    merged("c.cu", "").run(&["check", USE[0]]).exits(0).says("1 already known");
    merged("b.cu", "old.jsonl merge=union\n").run(&["check", USE[0]]).exits(0).says("1 already known");
}

#[test]
fn what_is_not_a_baseline_is_neither_trusted_nor_overwritten() {
    let project = Project::new(&[("a.cu", LEAK)]);
    for (text, complaint) in
        [("notes\n", "not a gpulint baseline"), (r#"{"format":"gpulint-baseline","version":2}"#, "version 2")]
    {
        project.write("old.jsonl", text);
        project.run(&["check", USE[0]]).exits(2).says(complaint);
        project.run(&WRITE).exits(2).says(complaint);
        assert_eq!(project.read("old.jsonl"), text);
    }
}

#[test]
fn a_conflicted_baseline_is_mended_by_writing_it_again() {
    let project = Project::new(&[("a.cu", LEAK)]);
    project.run(&WRITE).exits(0);
    let good = project.read("old.jsonl");
    project.write("old.jsonl", good.replacen('\n', "\n<<<<<<< HEAD\n", 1));
    project.run(&["check", USE[0]]).exits(2).says("old.jsonl:2: an unresolved merge conflict");
    project.run(&WRITE).exits(0);
    assert_eq!(project.read("old.jsonl"), good);
}

#[test]
fn since_reports_a_leak_on_a_line_that_the_change_did_not_touch() {
    let project = Project::in_git(&[SPLIT[0], SPLIT[1], ("old.cu", LEAK)]);
    project.write("drop.cpp", SPLIT[2].1.replace("cudaFree(a);", "cudaFree(a); cudaFree(b);"));
    project.commit();
    assert_eq!(project.found(&["--since=HEAD"]), NOTHING);
    project.write("drop.cpp", SPLIT[2].1);
    assert_eq!(project.found(&["--since=HEAD"]), ["make.cu:4 unreleased-field"]);
}

#[test]
fn since_follows_renames_and_sees_untracked_files() {
    let project = Project::in_git(&[("a.cu", LEAK), ("b.cu", MISMATCH)]);
    project.git(&["mv", "a.cu", "moved.cu"]);
    project.write("moved.cu", format!("\n{LEAK}"));
    fs::rename(project.path("b.cu"), project.path("not yet added.cu")).unwrap();
    project.write("new.cu", leak_in("added"));
    assert_eq!(project.found(&["--since=main"]), ["new.cu:3 unreleased-handle"]);
}

#[test]
fn since_compares_with_the_branch_point_in_a_project_below_the_top() {
    let project = Project::in_git(&[("gpu/gpulint.toml", ""), ("gpu/a.cu", LEAK)]);
    project.git(&["branch", "topic"]);
    project.write("gpu/a.cu", "");
    project.commit();
    project.git(&["checkout", "topic"]);
    project.write("gpu/a.cu", format!("{LEAK}{MISMATCH}"));
    project.commit();
    assert_eq!(project.found(&["--since=main", "gpu"]), ["gpu/a.cu:9 mismatched-release"]);
}

#[test]
fn since_needs_a_commit() {
    let project = Project::in_git(&[("a.cu", "")]);
    project.run(&["check", "--since=absent"]).exits(2).says("no commit `absent`");
    project.run(&["check", "--since=--all"]).exits(2).says("no commit `--all`");
    fs::remove_dir_all(project.path(".git")).unwrap();
    project.run(&["check", "--since=HEAD"]).exits(2).says("needs a git repository");
}

#[test]
fn the_settings_baseline_can_be_passed_over() {
    let project = Project::new(&[("gpulint.toml", "baseline = 'old.jsonl'\n"), ("a.cu", LEAK)]);
    assert_eq!(project.found(&["--no-baseline"]), ["a.cu:3 unreleased-handle"]);
    project.run(&WRITE).exits(0);
    assert_eq!(project.found(&["--no-baseline"]), ["a.cu:3 unreleased-handle"]);
    project.run(&["check", "--no-baseline", USE[0]]).exits(2).says("cannot be used with");
}

#[test]
fn entries_that_match_nothing_are_noted_where_they_were_checked() {
    let project = Project::new(&[("a.cu", LEAK), ("b.cu", MISMATCH), ("c.cu", &leak_in("other"))]);
    project.run(&WRITE).exits(0);
    project.write("a.cu", "");
    project.run(&["check", USE[0]]).exits(0).says("note: 1 entry of old.jsonl no longer matches a finding");
    for flag in ["b.cu", "--select=mismatched-release", "--exclude=a.cu"] {
        assert!(!project.run(&["check", USE[0], flag]).exits(0).stderr.contains("note:"), "{flag}");
    }
    fs::remove_file(project.path("b.cu")).unwrap();
    project.run(&["check", USE[0]]).exits(0).says("2 entries of old.jsonl no longer match a finding");
    project.run(&WRITE).exits(0);
    assert!(!project.run(&["check", USE[0]]).exits(0).stderr.contains("note:"));
}

#[test]
fn an_entry_whose_finding_now_waits_is_not_stale() {
    let project = Project::new(&[("a.cu", LEAK)]);
    project.run(&WRITE).exits(0);
    project.write("a.cu", format!("static {LEAK}int main() {{ work(); }}\n"));
    assert_eq!(project.found(&[]), NOTHING);
    assert!(!project.run(&["check", USE[0]]).exits(0).stderr.contains("note:"));
}

/// Projects in which `src` has a root of its own: for want of any, as a nested repository, and by its settings.
fn with_inner_roots() -> [Project; 3] {
    let projects = ["src/notes", "src/.git/HEAD", "src/gpulint.toml"]
        .map(|marker| Project::new(&[(marker, ""), ("src/a.cu", LEAK), ("lib/b.cu", LEAK)]));
    fs::remove_dir(projects[0].path(".git")).unwrap();
    projects
}

#[test]
fn a_baseline_serves_a_path_with_a_root_of_its_own() {
    for project in with_inner_roots() {
        project.write("a.cu", LEAK);
        project.run(&WRITE).says("Recorded 3");
        let whole = project.read("old.jsonl");
        for paths in [&["src"][..], &["src/a.cu"], &["src", "lib"], &[".", "src"]] {
            assert_eq!(project.found(&[&USE, paths].concat()), NOTHING);
            project.run(&[&WRITE, paths].concat()).exits(0);
            assert_eq!(project.read("old.jsonl"), whole);
        }
        for flag in ["--baseline=../old.jsonl", "--write-baseline=../old.jsonl"] {
            assert!(
                project.command(&["check", flag]).current_dir(project.path("src")).output().unwrap().status.success()
            );
            assert_eq!(project.read("old.jsonl"), whole);
        }
        project.write(
            "src/a.cu",
            LEAK.replace(
                "  cudaStream_t",
                "  { cudaStream_t stream; cudaStreamCreateWithFlags(&stream, 1); }\n  cudaStream_t",
            ),
        );
        assert_eq!(project.found(&[USE[0], "src"]), ["src/a.cu:2 unreleased-handle"]);
        project.write("src/a.cu", "");
        project.run(&["check", USE[0], "src"]).says("1 entry of old.jsonl no longer");
        project.run(&[&WRITE[..], &["src"]].concat()).says("Recorded 2");
        assert_eq!(project.found(&USE), NOTHING);
    }
}

#[test]
fn a_baseline_whose_paths_start_at_the_inner_root_matches() {
    let inner = Project::new(&[("a.cu", LEAK)]);
    inner.run(&WRITE).exits(0);
    for project in with_inner_roots() {
        project.write("old.jsonl", inner.read("old.jsonl"));
        assert_eq!(project.found(&[USE[0], "src"]), NOTHING);
        project.write("a.cu", "");
        assert_eq!(project.found(&[USE[0], "src"]), NOTHING);
        fs::remove_file(project.path("a.cu")).unwrap();
        project.run(&[&WRITE[..], &["src"]].concat()).says("Recorded 1");
        assert_eq!(project.found(&USE), ["lib/b.cu:3 unreleased-handle"]);
    }
}

#[test]
fn a_baseline_kept_elsewhere_serves_every_path() {
    for project in with_inner_roots() {
        let elsewhere = tempfile::tempdir().unwrap();
        let file = elsewhere.path().join("old.jsonl");
        let file = file.to_str().unwrap();
        for path in [".", "src"] {
            project.run(&["check", "--write-baseline", file, path]).says("Recorded 2");
        }
        let mut from_inside = project.command(&["check", "--write-baseline", file]);
        assert!(from_inside.current_dir(project.path("src")).output().unwrap().status.success());
        for path in [".", "src"] {
            assert_eq!(project.found(&["--baseline", file, path]), NOTHING);
        }
    }
}

#[test]
fn writing_keeps_the_entries_of_files_that_this_root_does_not_read() {
    let project = Project::new(&[
        (".gitignore", "/ignored\n"),
        ("ignored/.git/HEAD", ""),
        ("ignored/a.cu", LEAK),
        ("inner/gpulint.toml", "exclude = ['b.cu']\n"),
        ("inner/b.cu", LEAK),
    ]);
    project.run(&[&WRITE[..], &["ignored"]].concat()).says("Recorded 1");
    project.run(&WRITE).says("Recorded 2");
    project.run(&[&WRITE[..], &["inner"]].concat()).says("Recorded 2");
    fs::remove_dir_all(project.path("ignored")).unwrap();
    project.run(&WRITE).says("Recorded 1");
}
