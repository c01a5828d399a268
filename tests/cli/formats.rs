//! The reports. `tests/clients` reads SARIF with other people's tools.

use serde_json::json;

use crate::support::{Done, LEAK, Project, SPLIT, list, text};

#[test]
fn json_has_the_promised_keys() {
    let report = Project::new(&SPLIT).report(&[]);
    assert_eq!((&report["version"], &report["skipped"]), (&json!(1), &json!([])));
    let finding = &report["findings"][0];
    let expected = json!({
        "rule": "unreleased-field", "symbol": "b",
        "path": "make.cu", "line": 4, "column": 3, "end_line": 4, "end_column": 20,
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&finding[key], value, "{key}"));
    for key in ["severity", "confidence", "message", "help", "fingerprint"] {
        assert!(!text(&finding[key]).is_empty(), "{key}");
    }
    assert!(list(&finding["related"]).iter().any(|step| step["path"] == "drop.cpp" && step["line"] == 2));
}

/// Baselines and code-scanning services hold old fingerprints.
#[test]
fn fingerprints_do_not_change_between_releases() {
    assert_eq!(Project::new(&[("a.cu", LEAK)]).report(&[])["findings"][0]["fingerprint"], "2dd6d3fce835ae57");
}

#[test]
fn text_quotes_each_file_of_the_story() {
    let project = Project::new(&SPLIT);
    let done = project.run(&["check"]).prints("make.cu:4:3").prints("cudaMalloc(&b, 4);").prints("Pair::~Pair() {");
    assert!(!done.prints("= help: ").stdout.contains('\x1b'));
    project.run(&["check", "--color=always"]).prints("\x1b[");
}

#[test]
fn a_generated_line_is_not_quoted() {
    let project = Project::new(&[("a.cu", &(LEAK.replace('\n', " ") + &"int x;".repeat(1000)))]);
    assert!(project.run(&["check"]).exits(1).prints("a.cu:1:").stdout.len() < 1000);
}

#[test]
fn concise_is_one_line_for_each_finding() {
    let done = Project::new(&[("a.cu", LEAK)]).run(&["check", "--format=concise"]).prints("[unreleased-handle]: ");
    assert!(done.stdout.starts_with("a.cu:3:3: ") && done.stdout.lines().count() == 1);
}

#[cfg(unix)]
#[test]
fn a_path_cannot_start_a_github_command() {
    let done = Project::new(&[("a,b%\n::error::.cu", LEAK)]).run(&["check", "--format=github"]).exits(1);
    let done = done.prints(" title=gpulint (unreleased-handle),file=a%2Cb%25%0A%3A%3Aerror%3A%3A.cu,line=3,");
    assert_eq!(done.stdout.lines().count(), 1);
}

#[test]
fn services_get_paths_from_the_top_of_the_repository() {
    let project = Project::new(&[("src/é 1.cu", LEAK)]);
    let report = |format| {
        Done::from(project.command(&["check", "--format", format]).current_dir(project.path("src")).output().unwrap())
    };
    report("github").prints("file=src/é 1.cu,");
    report("sarif").prints(r#""uri": "src/%C3%A9%201.cu""#);
    let issue = &report("gitlab").json()[0];
    assert_eq!(issue["location"], json!({ "path": "src/é 1.cu", "lines": { "begin": 3, "end": 3 } }));
    assert_eq!(issue["check_name"], "unreleased-handle");
}

#[test]
fn sarif_says_when_it_was_cut() {
    let project = Project::new(&[("a.py", &"x = 1  # gpulint: allow(unreleased-handle) why\n".repeat(5001))]);
    let run = &project.run(&["check", "--format=sarif"]).exits(1).says("5000 most severe of 5001").json()["runs"][0];
    assert_eq!(list(&run["results"]).len(), 5000);
    assert!(text(&run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]).contains("was cut"));
}

#[test]
fn a_sarif_fix_keeps_the_files_line_ends() {
    let code = "void* f(size_t n) {\n  void* p;\n  if (cudaMallocHost(&p, n) != cudaSuccess) {\n    p = malloc(n);\n  }\n  return p;\n}\n";
    for ending in ["\n", "\r\n"] {
        let log =
            Project::new(&[("a.cu", &code.replace('\n', ending))]).run(&["check", "--format=sarif"]).exits(1).json();
        let change = &log["runs"][0]["results"][0]["fixes"][0]["artifactChanges"][0];
        let inserted = text(&change["replacements"][0]["insertedContent"]["text"]);
        assert_eq!(inserted.trim_matches(' ').replace("(void)cudaGetLastError();", "").replace(' ', ""), ending);
    }
}

#[test]
fn github_is_told_of_annotations_that_it_will_not_show() {
    let leaks = |count| {
        String::from_iter((0..count).map(|n| format!("void f{n}() {{ cudaStream_t s; cudaStreamCreate(&s); }}\n")))
    };
    let notices = |count| {
        Project::new(&[("a.cu", &leaks(count))]).run(&["check", "--format=github"]).stdout.matches("::notice").count()
    };
    assert_eq!((notices(10), notices(11)), (0, 1));
}
