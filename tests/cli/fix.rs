//! `--fix`.

use std::fs;

use crate::input::saved_forms;
use crate::support::{MISMATCH, Project};

const STALE: &str = include_str!("../../fixtures/cases/pool-fallback.bad.cu");

fn fixed() -> String {
    MISMATCH.replace("cudaFree", "cudaFreeHost")
}

#[test]
fn a_fix_cures_and_then_has_nothing_to_do() {
    let project = Project::new(&[("a.cu", MISMATCH), ("b.cu", STALE)]);
    project.run(&["check"]).exits(1).says("2 fixable");
    project.run(&["check", "--fix"]).exits(0).says("no findings (2 fixed)");
    project.run(&["check", "--fix"]).exits(0).says("no findings.");
    assert_eq!(project.read("a.cu"), fixed());
    assert!(project.read("b.cu").contains("(void)cudaGetLastError();"));
}

#[test]
fn encoding_and_line_ends_are_kept() {
    let project = Project::new(&[("a.cu", STALE)]);
    project.run(&["check", "--fix"]).exits(0);
    for ((form, before), (_, after)) in saved_forms(STALE).into_iter().zip(saved_forms(&project.read("a.cu"))) {
        project.write("a.cu", before);
        project.run(&["check", "--fix"]).exits(0);
        assert!(fs::read(project.path("a.cu")).unwrap() == after, "{form}");
    }
}

#[test]
fn a_preview_writes_nothing_and_git_can_apply_it() {
    let project = Project::in_git(&[("a b.cu", &MISMATCH.replace('\n', "\r\n"))]);
    let patch = project.run(&["check", "--fix", "--diff"]).exits(1).says("Would fix 1 finding").stdout;
    project.git(&["diff", "--exit-code"]);
    project.write("fix.patch", patch);
    project.git(&["apply", "fix.patch"]);
    assert_eq!(project.read("a b.cu"), fixed().replace('\n', "\r\n"));
}

#[test]
fn only_what_would_be_reported_is_fixed() {
    let allowed = format!("// gpulint: allow-file(mismatched-release) a test of the driver\n{MISMATCH}");
    let project = Project::new(&[("named.cu", &allowed), ("other.cu", MISMATCH)]);
    project.run(&["check", "--fix", "named.cu"]).exits(0);
    project.run(&["check", "--fix", "--ignore=mismatched-release"]).exits(0);
    assert_eq!([project.read("named.cu"), project.read("other.cu")], [&allowed, MISMATCH]);
}

#[test]
fn a_thread_local_handle_is_never_fixed() {
    let source = include_str!("../../fixtures/cases/per-thread-streams.bad.cpp");
    let project = Project::new(&[("a.cpp", source)]);
    project.run(&["check", "--fix"]).exits(1).prints("thread-local-handle");
    assert_eq!(project.read("a.cpp"), source);
}

#[cfg(unix)]
#[test]
fn permissions_are_kept_and_respected() {
    use std::os::unix::fs::PermissionsExt;
    let project = Project::new(&[("a.cu", MISMATCH), ("locked.cu", MISMATCH)]);
    fs::set_permissions(project.path("a.cu"), PermissionsExt::from_mode(0o750)).unwrap();
    fs::set_permissions(project.path("locked.cu"), PermissionsExt::from_mode(0o444)).unwrap();
    project.run(&["check", "--fix"]).exits(2).says("cannot write locked.cu: it is read-only");
    assert_eq!([project.read("a.cu"), project.read("locked.cu")], [&fixed(), MISMATCH]);
    assert_eq!(fs::metadata(project.path("a.cu")).unwrap().permissions().mode() & 0o777, 0o750);
}

#[test]
fn git_can_apply_the_patch_for_any_form_but_utf16() {
    let project = Project::in_git(&[("b.cu", "")]);
    for ((form, before), (_, after)) in saved_forms(MISMATCH).into_iter().zip(saved_forms(&fixed())) {
        project.write("a.cu", &before);
        project.write("b.cu", MISMATCH);
        let done = project.command(&["check", "--fix", "--diff"]).output().unwrap();
        project.write("fix.patch", done.stdout);
        project.git(&["apply", "fix.patch"]);
        let is_wide = form.starts_with("UTF-16");
        assert_eq!(String::from_utf8(done.stderr).unwrap().contains("left a.cu out of the patch"), is_wide, "{form}");
        assert!(fs::read(project.path("a.cu")).unwrap() == if is_wide { before } else { after }, "{form}");
        assert_eq!(project.read("b.cu"), fixed());
    }
}

#[cfg(unix)]
#[test]
fn a_patch_quotes_an_odd_name_and_keeps_control_characters() {
    let (name, comment) = ("a\t\"\x1b.cu", "// \x1b[2J\n");
    let project = Project::in_git(&[(name, &format!("{MISMATCH}{comment}"))]);
    project.run(&["check", "--fix", "--diff", "--output=fix.patch"]).exits(1);
    project.git(&["apply", "fix.patch"]);
    assert_eq!(project.read(name), fixed() + comment);
}
