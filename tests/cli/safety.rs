//! No command damages a user's files, or runs what a repository names.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};

use crate::support::{LEAK, MISMATCH, NOTHING, Project, leak_in};

const MODEL: &str = "[[resource]]\nname = 'slab'\nacquire.make = 'out0'\nrelease.unmake = 'arg0'\n";

#[test]
fn no_report_replaces_what_gpulint_reads() {
    let settings = "models = ['slab.model']\nbaseline = 'old.jsonl'\n";
    let project = Project::new(&[("a.cu", LEAK), ("b.pyx", "pass"), ("gpulint.toml", settings), ("slab.model", MODEL)]);
    project.run(&["check", "--write-baseline=old.jsonl"]).exits(0);
    project.write("other.jsonl", project.read("old.jsonl"));
    for (name, kind) in [
        ("a.cu", "source file"),
        ("b.pyx", "source file"),
        ("gpulint.toml", "settings"),
        ("slab.model", "model"),
        ("old.jsonl", "baseline"),
        ("other.jsonl", "baseline"),
    ] {
        let before = project.read(name);
        symlink(name, project.path("report")).unwrap();
        for output in [name, "report"] {
            for command in [
                &["check", "--output", output][..],
                &["check", "--fix", "--diff", "--output", output],
                &["verify", "--output", output],
                &["trace", "--output", output, "true"],
                &["trace", "--html", output, "true"],
            ] {
                project.run(command).exits(2).says(&format!("refusing to write the report over the {kind}"));
            }
        }
        assert_eq!(project.read(name), before);
        fs::remove_file(project.path("report")).unwrap();
    }
}

#[test]
fn a_model_outside_its_project_is_spared() {
    let project = Project::new(&[("gpu/gpulint.toml", "models = ['../slab.model']"), ("slab.model", MODEL)]);
    for command in ["check", "verify"] {
        project.run(&[command, "gpu", "--output=slab.model"]).exits(2).says("over the model");
    }
}

#[test]
fn a_trace_replaces_neither_its_program_nor_its_other_report() {
    let project = Project::new(&[("train", "#!/bin/sh\n")]);
    project.run(&["trace", "--output=train", "./train"]).exits(2).says("over the input");
    project.run(&["trace", "--output=out", "--html=./out", "true"]).exits(2).says("two reports");
}

#[test]
fn an_old_report_is_replaced_through_its_link() {
    let project = Project::new(&[("a.cu", LEAK), ("out/report.txt", "old")]);
    symlink("out/report.txt", project.path("latest")).unwrap();
    project.run(&["check", "--output=latest"]).exits(1);
    assert!(project.path("latest").is_symlink() && project.read("out/report.txt").contains("unreleased-handle"));
    fs::remove_file(project.path("out/report.txt")).unwrap();
    project.run(&["check", "--output=latest"]).exits(2).says("leads nowhere");
}

#[test]
fn an_empty_source_or_settings_file_is_no_baseline() {
    let project = Project::new(&[("a.cu", LEAK), ("__init__.py", ""), ("gpulint.toml", "")]);
    for name in ["__init__.py", "gpulint.toml"] {
        project.run(&["check", "--write-baseline", name]).exits(2).says("refusing");
        assert_eq!(project.read(name), "");
    }
}

#[test]
fn a_fix_follows_no_link_out_of_the_project() {
    let (project, other) = (Project::new(&[("own.cu", MISMATCH)]), Project::new(&[("src/a.cu", MISMATCH)]));
    symlink(other.path("src/a.cu"), project.path("a.cu")).unwrap();
    symlink(other.path("src"), project.path("vendor")).unwrap();
    for named in [".", "a.cu", "vendor", "vendor/a.cu"] {
        project.run(&["check", "--fix", named]).exits(1).says("a link leads out of the project");
        assert_eq!(other.read("src/a.cu"), MISMATCH, "{named}");
    }
    assert!(project.read("own.cu").contains("cudaFreeHost") && project.path("a.cu").is_symlink());
    project.run(&["check", "--fix", other.path("src/a.cu").to_str().unwrap()]).exits(0).says("1 fixed");
}

#[cfg(target_os = "linux")]
#[test]
fn a_fix_that_is_killed_leaves_nothing_behind() {
    let project = Project::new(&[("a.cu", MISMATCH)]);
    let mut shell = Command::new("sh");
    // The first byte written brings SIGXFSZ.
    shell.args(["-c", "ulimit -c 0; ulimit -f 0; exec \"$0\" check --fix", env!("CARGO_BIN_EXE_gpulint")]);
    assert_eq!(shell.current_dir(project.path("")).output().unwrap().status.signal(), Some(25));
    assert_eq!(project.read("a.cu"), MISMATCH);
    assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 2);
}

#[test]
fn partial_baselines_written_at_once_keep_every_entry() {
    let project = Project::new(&[]);
    let names: Vec<String> = (0..8).map(|number| format!("f{number}.cu")).collect();
    names.iter().for_each(|name| project.write(name, leak_in("first") + &leak_in("second")));
    let start = |name: &String| {
        project.command(&["check", "--write-baseline=old.jsonl", name]).stderr(Stdio::null()).spawn().unwrap()
    };
    for mut run in names.iter().map(start).collect::<Vec<_>>() {
        assert!(run.wait().unwrap().success());
    }
    project.run(&["check", "--baseline=old.jsonl"]).exits(0).says("16 already known");
}

/// A script in `.git` that leaves `ran` there.
fn tripwire(project: &Project, name: &str) -> String {
    let path = project.path(".git").join(name);
    project
        .write(&format!(".git/{name}"), format!("#!/bin/sh\ntouch '{}'\nexit 1\n", project.path(".git/ran").display()));
    fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    path.to_str().unwrap().into()
}

#[test]
fn since_runs_nothing_and_leaves_the_index_alone() {
    let attributes = "a.cu filter=one\nb.cu filter=t.wo\n*.cu diff=three\n";
    let project = Project::in_git(&[("a.cu", LEAK), ("b.cu", MISMATCH), ("c.cu", ""), (".gitattributes", attributes)]);
    let script = tripwire(&project, "hooks/post-index-change");
    for key in ["core.fsmonitor", "filter.one.clean", "filter.t.wo.process", "diff.three.textconv", "diff.external"] {
        project.git(&["config", key, &script]);
    }
    project.git(&["config", "filter.one.required", "true"]);
    project.write("c.cu", leak_in("added"));
    // When the index is no newer than its files, git reads them again.
    File::open(project.path(".git/index")).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(1)).unwrap();
    let index =
        || (fs::read(project.path(".git/index")).unwrap(), project.path(".git/index").metadata().unwrap().ino());
    let before = index();
    assert_eq!(project.found(&["--since=main"]), ["c.cu:3 unreleased-handle"]);
    assert!(index() == before && !project.path(".git/ran").exists());
}

#[test]
fn since_fetches_nothing_into_a_partial_clone() {
    let project = Project::in_git(&[("a.cu", LEAK)]);
    project.write("a.cu", format!("\n{LEAK}"));
    project.commit();
    project.git(&["config", "uploadpack.allowFilter", "true"]);
    project.git(&["clone", "--filter=blob:none", &format!("file://{}", project.path("").display()), "clone"]);
    project.git(&["-C", "clone", "config", "remote.origin.uploadpack", &tripwire(&project, "serve")]);
    project.run(&["check", "--since=HEAD~1", "clone"]).exits(2).says("git diff --stat --merge-base");
    assert!(!project.path(".git/ran").exists());

    project.git(&["-C", "clone", "config", "--unset", "remote.origin.uploadpack"]);
    project.git(&["-C", "clone", "diff", "--stat", "--merge-base", "HEAD~1"]);
    assert_eq!(project.found(&["--since=HEAD~1", "clone"]), NOTHING);
}
