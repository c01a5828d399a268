//! Jupyter notebooks, through every command and report.

use serde_json::{Value, json};

use crate::support::{LEAK, NOTHING, Project, list, text};

const IMPORT: &str = "%matplotlib inline\nfrom cuda.bindings import runtime as rt";
const LOST: &str = "!nvidia-smi\nname = 'é😀'; err, stream = rt.cudaStreamCreate()";
const MISMATCH: &str = "err, host = rt.cudaMallocHost(16)\r\nprint(\"é😀\\t\"); rt.cudaFree(host)\r\n";

/// As Jupyter writes one, with a cell of Markdown first.
fn notebook(cells: &[&str]) -> String {
    let code = |cell: &&str| json!({ "cell_type": "code", "source": Vec::from_iter(cell.split_inclusive('\n')) });
    let title = json!({ "cell_type": "markdown", "source": "Then `rt.cudaFree(stream)`." });
    let cells = Vec::from_iter([title].into_iter().chain(cells.iter().map(code)));
    format!("{:#}\n", json!({ "cells": cells, "metadata": {}, "nbformat": 4 }))
}

fn leaking() -> Project {
    Project::new(&[("a.ipynb", &notebook(&[IMPORT, LOST]))])
}

/// Each finding as `cell:line rule`.
fn found(project: &Project, args: &[&str]) -> Vec<String> {
    let brief = |found: &Value| format!("{}:{} {}", found["cell"], found["line"], text(&found["rule"]));
    list(&project.report(args)["findings"]).iter().map(brief).collect()
}

#[test]
fn a_finding_is_placed_in_its_cell() {
    let project = leaking();
    let finding = &project.report(&[])["findings"][0];
    assert_eq!(["cell", "line", "column", "end_line"].map(|key| finding[key].as_u64()), [3, 2, 28, 2].map(Some));
    project.run(&["check"]).exits(1).prints("┌─ a.ipynb:cell 3:2:28").prints("2 │ name = ");
    project.run(&["check", "--format=concise"]).prints("a.ipynb:cell 3:2:28: warning[unreleased-field]");
    project.run(&["handles"]).prints("a.ipynb:cell 3:2 ");
    assert_eq!(project.run(&["handles", "--format=json"]).json()["handles"][0]["cell"], 3);
    assert!(Project::new(&[("a.cu", LEAK)]).report(&[])["findings"][0].get("cell").is_none());
}

#[test]
fn a_story_quotes_each_cell_under_its_own_name() {
    let cells = [IMPORT, "err, p = rt.cudaMalloc(16)\nrt.cudaFree(p)", "rt.cudaFree(p)"];
    let project = Project::new(&[("a.ipynb", &notebook(&cells))]);
    project.run(&["check"]).prints("a.ipynb:cell 4:1:1").prints("a.ipynb:cell 3:2:1");
    assert_eq!(project.report(&[])["findings"][0]["related"][0]["cell"], 3);
}

#[test]
fn services_get_the_line_of_the_json() {
    let project = leaking();
    let report = |format: &str| project.run(&["check", "--format", format]);
    let result = &report("sarif").json()["runs"][0]["results"][0];
    let region = &result["locations"][0]["physicalLocation"]["region"];
    let [line, start, end] =
        ["startLine", "startColumn", "endColumn"].map(|key| region[key].as_u64().unwrap() as usize);
    let stored = project.read("a.ipynb");
    let flagged: String = stored.lines().nth(line - 1).unwrap().chars().take(end - 1).skip(start - 1).collect();
    assert_eq!(flagged, "rt.cudaStreamCreate()");
    assert_eq!(result["properties"]["cell"], 3);
    assert!(text(&result["message"]["text"]).starts_with("cell 3, line 2: "));
    report("github")
        .prints(&format!("file=a.ipynb,line={line},endLine={line},col={start},"))
        .prints("::a.ipynb:cell 3:2:28: ");
    let issue = &report("gitlab").json()[0];
    assert_eq!(issue["location"]["lines"]["begin"], line);
    assert!(text(&issue["description"]).contains("cell 3, line 2"));
}

#[test]
fn why_takes_a_cell() {
    let project = leaking();
    for place in ["a.ipynb:cell3:2", "a.ipynb:cell 3:2", "a.ipynb:cell 3:2:28:"] {
        project.run(&["why", place]).exits(0).prints("unreleased-field");
    }
    let done = project.run(&["why", "a.ipynb:cell2:2"]).exits(0).prints("a.ipynb:cell 2:2 has no finding");
    done.prints("nearest acquisition is at a.ipynb:cell 3:2.");
    for (place, error) in [
        ("a.ipynb:2", "give a cell too"),
        ("a.ipynb:cell0:1", "cells count from 1"),
        ("a.ipynb:cell1:1", "holds no Python"),
        ("a.ipynb:cell4:1", "has only 3 cells"),
        ("a.ipynb:cell3:3", "has only 2 lines"),
    ] {
        project.run(&["why", place]).exits(2).says(error);
    }
}

#[test]
fn a_suppression_stays_in_its_cell() {
    let (allow, lost) = ("# gpulint: allow(unreleased-field) kept", "err, s = rt.cudaStreamCreate()");
    let with = |cells: &[&str]| found(&Project::new(&[("a.ipynb", &notebook(cells))]), &[]);
    assert_eq!(with(&[IMPORT, &format!("{allow}\n{lost}")]), NOTHING);
    assert_eq!(with(&[IMPORT, &format!("{lost}  {allow}")]), NOTHING);
    assert_eq!(with(&[IMPORT, allow, lost]), ["3:1 unused-suppression", "4:1 unreleased-field"]);
}

#[test]
fn a_known_finding_stays_known_when_its_cell_moves() {
    let project = Project::in_git(&[("a.ipynb", &notebook(&[IMPORT, LOST]))]);
    project.run(&["check", "--write-baseline=known.jsonl"]).exits(0);
    project.write("a.ipynb", notebook(&[IMPORT, "err, event = rt.cudaEventCreate()", LOST]));
    assert_eq!(found(&project, &["--baseline=known.jsonl"]), ["3:1 unreleased-field"]);
    assert_eq!(found(&project, &["--since=main"]), ["3:1 unreleased-field"]);
}

/// The same notebook as different programs write it.
fn spellings(stored: &str) -> Vec<String> {
    let mut value: Value = serde_json::from_str(stored).unwrap();
    let compact = value.to_string();
    for cell in value["cells"].as_array_mut().unwrap().iter_mut().skip(1) {
        cell["source"] = list(&cell["source"]).iter().map(text).collect::<String>().into();
    }
    let escaped = stored.replace('é', "\\u00e9").replace('😀', "\\uD83D\\ude00");
    vec![stored.into(), compact, value.to_string(), escaped, format!("\u{feff}{}", stored.replace('\n', "\r\n"))]
}

#[test]
fn a_fix_changes_no_other_byte() {
    for stored in spellings(&notebook(&[IMPORT, MISMATCH])) {
        let project = Project::new(&[("a.ipynb", &stored)]);
        assert_eq!(found(&project, &[]), ["3:2 mismatched-release"]);
        project.run(&["check", "--fix"]).exits(0).says("1 fixed");
        assert_eq!(project.read("a.ipynb"), stored.replace("cudaFree(host)", "cudaFreeHost(host)"));
    }
}

#[test]
fn a_patch_applies_to_the_json() {
    let stored = notebook(&[IMPORT, MISMATCH]);
    let project = Project::in_git(&[("a.ipynb", &stored)]);
    project.run(&["check", "--fix", "--diff", "--output=cure.patch"]).exits(1);
    project.git(&["apply", "cure.patch"]);
    assert_eq!(project.read("a.ipynb"), stored.replace("cudaFree(host)", "cudaFreeHost(host)"));
}

#[test]
fn a_variable_that_something_else_fills_gets_no_fix() {
    let other =
        "if small:\n    err, host = rt.cudaMalloc(16)\nelse:\n    err, host = rt.cudaMallocHost(16)\nrt.cudaFree(host)";
    let report = Project::new(&[("a.ipynb", &notebook(&[IMPORT, other]))]).report(&["--select=mismatched-release"]);
    let [finding] = list(&report["findings"]) else { panic!("{report:#}") };
    assert!(finding.get("fix").is_none());
}

#[test]
fn a_broken_cell_costs_only_itself() {
    for broken in ["x = 1\nprint((", "x = 1\n'''", "x = 1\nsudo make install"] {
        let project = Project::new(&[("a.ipynb", &notebook(&[IMPORT, broken, LOST]))]);
        assert_eq!(found(&project, &[]), ["4:2 unreleased-field"]);
        assert_eq!(project.report(&[])["skipped"][0]["reason"], "syntax error on line 2 of cell 3");
    }
    let may_release = Project::new(&[("a.ipynb", &notebook(&[IMPORT, LOST, "rt.cudaStreamDestroy(stream"]))]);
    assert_eq!(found(&may_release, &[]), NOTHING);
}

#[test]
fn a_broken_file_is_named_and_the_rest_is_checked() {
    let whole = notebook(&[IMPORT, LOST]);
    let foreign = |code| {
        notebook(&[code])
            .replace("cudaFree", "")
            .replace("\"metadata\": {}", r#""metadata": {"kernelspec": {"language": "C++17"}}"#)
    };
    let cases = [
        (whole[..40].to_owned(), "it is not valid JSON: EOF"),
        (whole.replacen('\n', "\n<<<<<<< HEAD\n", 1), "merge conflict on line 2"),
        ("version https://git-lfs.github.com/spec/v1\n".into(), "Git LFS"),
        (r#"{"nbformat": 3, "worksheets": []}"#.into(), "format 3"),
        (whole.replace("\"code\"", "\"Code\""), "unknown variant `Code`"),
        (r#"{"cells": 1}"#.into(), "it is not a notebook"),
        (r#"{"cells": [{"cell_type": "code", "source": [1]}]}"#.into(), "cell 1 is not text"),
        (notebook(&[&"#".repeat(11 << 20)]), "its code is larger than 10 MiB"),
        (foreign("cudaMalloc(&p, 8);"), "whose kernel is not Python"),
    ];
    let project = Project::new(&[("leak.cu", LEAK), ("empty.ipynb", ""), ("plain.ipynb", &foreign("int x;"))]);
    project.write(".ipynb_checkpoints/a-checkpoint.ipynb", &whole);
    cases.iter().zip(0..).for_each(|((stored, _), number)| project.write(&format!("{number}.ipynb"), stored));
    let report = project.report(&[]);
    assert_eq!((list(&report["findings"]).len(), list(&report["skipped"]).len()), (1, cases.len()), "{report:#}");
    for (skipped, (_, reason)) in list(&report["skipped"]).iter().zip(cases) {
        assert!(text(&skipped["reason"]).contains(reason), "{skipped}");
    }
}

#[test]
fn outputs_do_not_count_towards_the_limit_on_source() {
    let outputs = format!("\"outputs\": [\"{}\"], \"cell_type\"", "A".repeat(11 << 20));
    let project = Project::new(&[("a.ipynb", &notebook(&[IMPORT, LOST]).replacen("\"cell_type\"", &outputs, 1))]);
    assert_eq!(found(&project, &[]), ["3:2 unreleased-field"]);
}

#[test]
fn an_acquisition_in_a_cell_that_is_not_python_is_unknown() {
    let project = Project::new(&[("a.ipynb", &notebook(&["%%writefile a.cu\nvoid f() { cudaMalloc(&p, 8); }"]))]);
    project.run(&["check"]).exits(0).says("Followed 0 of 1 handle: 1 unknown");
}

#[test]
fn verify_says_what_it_cannot_run() {
    let project = leaking();
    project.write("b.pyx", "def f():\n    cdef void* p\n    cudaMalloc(&p, 8)\n");
    project.run(&["verify"]).prints("a notebook is not run here").prints("Cython is not built here");
}
