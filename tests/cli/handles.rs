//! `gpulint handles`.

use serde_json::{Value, json};

use crate::support::{LEAK, MISMATCH, NOTHING, Project, SPLIT, leak_in, list, text};

/// One acquisition with each outcome, on the line of its position.
pub(crate) const EACH: &str = "\
void brief() { cudaStream_t s; cudaStreamCreate(&s); cudaStreamDestroy(s); }
cudaEvent_t make() { cudaEvent_t e; cudaEventCreate(&e); return e; }
struct Pool { Pool() { cudaMalloc(&base, 8); } Pool(const Pool &) = delete;
  ~Pool() { cudaFree(base); } void *base; };
void work() { cudaStream_t s; cudaStreamCreate(&s); }
int main() { void *p; cudaMallocHost(&p, 8); }
void hand() { cudaStream_t s; cudaStreamCreate(&s); registry_add(s); }
";

fn handles(project: &Project, args: &[&str]) -> Vec<Value> {
    list(&project.run(&[&["handles", "--format=json"], args].concat()).exits(0).json()["handles"]).to_vec()
}

/// Each as `path:line outcome`.
pub(crate) fn outcomes(project: &Project, args: &[&str]) -> Vec<String> {
    let brief = |it: &Value| format!("{}:{} {}", text(&it["path"]), it["line"], text(&it["outcome"]));
    handles(project, args).iter().map(brief).collect()
}

#[test]
fn every_acquisition_has_an_outcome() {
    let expected = ["1 released", "2 returned", "3 owned", "5 reported", "6 pedantic", "7 unknown"];
    assert_eq!(outcomes(&Project::new(&[("a.cu", EACH)]), &[]), expected.map(|it| format!("a.cu:{it}")));
}

#[test]
fn the_json_names_the_owner_and_the_release() {
    let project = Project::new(&SPLIT);
    let list = project.run(&["handles", "--format=json"]).exits(0).json();
    assert_eq!((&list["version"], &list["skipped"]), (&json!(1), &json!([])));
    let [owned, lost] = [&list["handles"][0], &list["handles"][1]];
    let expected = json!({
        "path": "make.cu", "line": 3, "column": 3, "kind": "device memory", "api": "cudaMalloc", "symbol": "a",
        "container": "Pair::Pair", "outcome": "owned", "owner": "Pair::a", "callee": null, "findings": [],
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&owned[key], value, "{key}"));
    assert!(text(&owned["reason"]).ends_with("`Pair::~Pair` releases it with `cudaFree`"), "{owned}");
    for release in [&owned["releases"][0], &owned["related"][0]] {
        assert_eq!((&release["path"], &release["line"]), (&json!("drop.cpp"), &json!(3)));
    }
    assert_eq!(lost["findings"][0]["fingerprint"], project.report(&[])["findings"][0]["fingerprint"]);
}

#[test]
fn the_table_has_a_row_for_each_and_counts_them() {
    let done = Project::new(&[("a.cu", EACH)]).run(&["handles"]).exits(0);
    let rows = Vec::from_iter(done.stdout.lines().map(|row| Vec::from_iter(row.split_whitespace()).join(" ")));
    assert_eq!(rows.len(), 7);
    assert_eq!(rows[0], "ACQUIRED KIND HANDLE OUTCOME OWNER RELEASE OR REASON");
    assert_eq!(rows[3], "a.cu:3 device memory base owned Pool::base a.cu:4");
    done.says("Listed 6 handles: 1 released, 1 returned, 1 owned, 1 reported, 1 pedantic, 1 unknown.");
}

#[test]
fn kinds_and_outcomes_filter_the_list() {
    let project = Project::new(&[("a.cu", EACH)]);
    assert_eq!(outcomes(&project, &["--kind=memory"]), ["a.cu:3 owned", "a.cu:6 pedantic"]);
    assert_eq!(outcomes(&project, &["--kind=pinned-memory,event"]), ["a.cu:2 returned", "a.cu:6 pedantic"]);
    assert_eq!(outcomes(&project, &["--kind=stream", "--outcome=released,owned"]), ["a.cu:1 released"]);
    project.run(&["handles", "--kind=context"]).exits(0).says("Listed 0 of 6 handles.");
    project.run(&["handles", "--kind=straem"]).exits(2).says("did you mean `stream`?");
    project.run(&["handles", "--kind="]).exits(2).says("the kinds are: ");
    project.run(&["handles", "--outcome=lost"]).exits(2).says("possible values");
    project.run(&["handles", "missing.cu"]).exits(2).says("cannot read missing.cu");
}

#[test]
fn a_model_of_the_named_callee_settles_an_unknown_handle() {
    let project = Project::new(&[("a.cu", EACH)]);
    project.run(&["handles", "--outcome=unknown"]).exits(0).says("     1  registry_add");
    assert_eq!(handles(&project, &["--outcome=unknown"])[0]["callee"], "registry_add");
    project.write("gpulint.toml", "models = ['own.toml']");
    for (role, outcome) in [("takes", "a.cu:7 owned"), ("borrows", "a.cu:7 reported")] {
        project.write("own.toml", format!("roles.{role} = ['registry_add']"));
        assert_eq!(outcomes(&project, &[]).last().unwrap(), outcome);
    }
}

#[test]
fn a_silenced_finding_still_gives_the_outcome() {
    let project = Project::new(&[("old.cu", LEAK)]);
    project.run(&["check", "--write-baseline=old.jsonl"]).exits(0);
    project.write("gpulint.toml", "baseline = 'old.jsonl'\nignore = ['mismatched-release']");
    project.write("off.cu", MISMATCH);
    project.write("allowed.cu", leak_in("f").replace("&stream);", "&stream); // gpulint: allow(unreleased-handle) x"));
    let silences =
        |args| Value::from_iter(handles(&project, args).iter().map(|it| it["findings"][0]["silenced"].clone()));
    assert_eq!(silences(&["--outcome=reported"]), json!(["suppression", "settings", "baseline"]));
    assert_eq!(silences(&["--no-baseline"]), json!(["suppression", "settings", null]));
}

#[test]
fn a_named_path_has_the_outcomes_of_the_whole_run() {
    let project = Project::new(&SPLIT);
    project.write("a.cu", EACH);
    assert_eq!([handles(&project, &["a.cu"]), handles(&project, &["make.cu"])].concat(), handles(&project, &[]));
    assert_eq!(outcomes(&project, &["drop.cpp"]), NOTHING);
}

#[test]
fn silenced_folders_are_listed_only_when_named() {
    let project = Project::new(&[("gpulint.toml", "per-path-ignores.vendor = ['all']"), ("vendor/a.cu", LEAK)]);
    project.run(&["handles"]).exits(0).says("Listed 0 handles. Silenced folders hold 1 more");
    assert_eq!(outcomes(&project, &["vendor"]), ["vendor/a.cu:3 reported"]);
}

#[test]
fn a_project_inside_another_is_listed_once() {
    let project = Project::new(&[("inner/gpulint.toml", ""), ("inner/a.cu", LEAK)]);
    assert_eq!(outcomes(&project, &[".", "inner"]), ["inner/a.cu:3 reported"]);
}

#[test]
fn python_and_rust_are_listed_too() {
    let python = "from cuda.bindings import runtime\ndef f():\n    _, s = runtime.cudaStreamCreate()\n    \
                  runtime.cudaStreamDestroy(s)\n";
    let rust = "struct Stream(CUstream);\nimpl Drop for Stream { fn drop(&mut self) { unsafe { cuStreamDestroy_v2(self.0); } } }\n\
                unsafe fn f() -> Stream { let mut s = null_mut(); cuStreamCreate(&mut s, 0); Stream(s) }\n";
    assert_eq!(outcomes(&Project::new(&[("a.py", python), ("b.rs", rust)]), &[]), ["a.py:3 released", "b.rs:3 owned"]);
}

#[cfg(unix)]
#[test]
fn a_files_name_cannot_break_the_table() {
    let done = Project::new(&[("a\n\u{1b}[31m.cu", LEAK)]).run(&["handles"]).exits(0);
    assert!(done.stdout.lines().count() == 2 && !done.stdout.contains('\u{1b}'), "{done:?}");
}
