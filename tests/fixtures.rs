//! Source in, findings out: one test for each fixture, and for each example on a rule's page.
//!
//! A fixture is a file or a folder in `fixtures/GROUP/`, checked as a project of its own. A comment `expect: RULE`
//! marks a default finding on its line, and `pedantic: RULE` marks one that only `--pedantic` shows. Any other default
//! finding fails the test, and so does a skipped file.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Failed, Trial};
use serde::Deserialize;
use walkdir::WalkDir;

#[derive(Deserialize)]
struct Report {
    findings: Vec<Finding>,
    skipped: Vec<serde_json::Value>,
}

#[derive(Deserialize)]
struct Finding {
    #[serde(flatten)]
    mark: Mark,
    message: String,
}

#[derive(Debug, Deserialize, PartialEq)]
struct Mark {
    path: String,
    cell: Option<usize>,
    line: usize,
    rule: String,
    pedantic: bool,
}

impl std::fmt::Display for Mark {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let cell = self.cell.map(|cell| format!(":cell {cell}")).unwrap_or_default();
        write!(f, "{}{} at {}{cell}:{}", if self.pedantic { "pedantic " } else { "" }, self.rule, self.path, self.line)
    }
}

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut trials = Vec::new();
    for entry in WalkDir::new(top.join("fixtures")).min_depth(1).max_depth(2).sort_by_file_name() {
        let entry = entry?;
        let is_group = entry.depth() == 1 && entry.file_type().is_dir();
        if !is_group && entry.path().extension().is_none_or(|extension| extension != "md") {
            let name = entry.path().strip_prefix(top.join("fixtures"))?.to_string_lossy().replace('\\', "/");
            trials.push(Trial::test(name, move || fixture(entry.path())));
        }
    }
    for entry in WalkDir::new(top.join("rules/pages")).min_depth(1).sort_by_file_name() {
        trials.extend(page_trials(entry?.path())?);
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn fixture(path: &Path) -> Result<(), Failed> {
    let (mut files, mut expected) = (BTreeMap::new(), Vec::new());
    for entry in WalkDir::new(path) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let name = if path.is_dir() { entry.path().strip_prefix(path)? } else { Path::new(entry.file_name()) };
            let text = strip_marks(&name.to_string_lossy().replace('\\', "/"), entry.path(), &mut expected)?;
            files.insert(name.to_owned(), text);
        }
    }
    let mut mistakes = Vec::new();
    for Finding { mark, message } in check(&files)? {
        match expected.iter().position(|expected| *expected == mark) {
            Some(index) => drop(expected.remove(index)),
            None if mark.pedantic => {}
            None => mistakes.push(format!("unexpected {mark}: {message}")),
        }
    }
    mistakes.extend(expected.iter().map(|mark| format!("missed {mark}")));
    if mistakes.is_empty() { Ok(()) } else { Err(mistakes.join("\n").into()) }
}

/// The file without its marks, so that gpulint cannot be reading the answer.
fn strip_marks(name: &str, path: &Path, marks: &mut Vec<Mark>) -> Result<String, Failed> {
    let text = fs::read_to_string(path)?;
    if !name.ends_with(".ipynb") {
        return Ok(strip_code(name, None, &text, marks));
    }
    let mut notebook: serde_json::Value = serde_json::from_str(&text)?;
    for (cell, number) in notebook["cells"].as_array_mut().ok_or("a notebook has cells")?.iter_mut().zip(1..) {
        let lines: Vec<String> = serde_json::from_value(cell["source"].take())?;
        cell["source"] = strip_code(name, Some(number), &lines.concat(), marks).into();
    }
    Ok(notebook.to_string())
}

fn strip_code(name: &str, cell: Option<usize>, marked: &str, marks: &mut Vec<Mark>) -> String {
    let mut text = String::new();
    for (line, number) in marked.lines().zip(1..) {
        let mut code = line;
        for (key, pedantic) in [("expect: ", false), ("pedantic: ", true)] {
            for (at, _) in line.match_indices(key) {
                let before = line[..at].trim_end();
                let Some(before) = ["//", "#", "/*"].iter().find_map(|opener| before.strip_suffix(opener)) else {
                    continue;
                };
                let rule = line[at + key.len()..].chars().take_while(|c| c.is_ascii_lowercase() || *c == '-').collect();
                marks.push(Mark { path: name.into(), cell, line: number, rule, pedantic });
                code = &code[..code.len().min(before.trim_end().len())];
            }
        }
        text.extend([code, "\n"]);
    }
    text
}

/// Each fenced block under `## Bad` must give the page's rule, and each under `## Good` must give nothing.
fn page_trials(path: &Path) -> std::io::Result<Vec<Trial>> {
    let rule = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let page = fs::read_to_string(path)?;
    let mut trials = Vec::new();
    for (heading, is_bad) in [("Bad", true), ("Good", false)] {
        let name = format!("pages/{rule}/{}", heading.to_lowercase());
        let examples = examples(&page, heading);
        if examples.is_empty() {
            trials.push(Trial::test(name.clone(), || Err("the page has no such example".into())));
        }
        for ((file, code), number) in examples.into_iter().zip(1..) {
            let rule = rule.clone();
            trials.push(Trial::test(format!("{name}-{number}"), move || {
                let mut found = check(&[(file, code)].into())?;
                found.retain(|finding| !finding.mark.pedantic);
                if if is_bad { found.iter().any(|finding| finding.mark.rule == rule) } else { found.is_empty() } {
                    return Ok(());
                }
                let found: Vec<String> =
                    found.iter().map(|found| format!("{}: {}", found.mark, found.message)).collect();
                Err(format!("found {found:?}").into())
            }));
        }
    }
    Ok(trials)
}

fn examples(page: &str, heading: &str) -> Vec<(PathBuf, String)> {
    let sections = page.split("\n## ").filter(|section| section.starts_with(heading));
    let blocks = sections.flat_map(|section| section.split("\n```").skip(1).step_by(2));
    let example = |block: &str| {
        let (language, code) = block.split_once('\n')?;
        let file = match language {
            "c" => "example.c",
            "cpp" | "c++" => "example.cpp",
            "cuda" | "cu" => "example.cu",
            "hip" => "example.hip",
            "python" | "py" => "test_example.py",
            "rust" | "rs" => "example.rs",
            _ => return None,
        };
        let file = if code.contains("def test_") { file } else { file.trim_start_matches("test_") };
        Some((file.into(), format!("{code}\n")))
    };
    blocks.filter_map(example).collect()
}

fn check(files: &BTreeMap<PathBuf, String>) -> Result<Vec<Finding>, Failed> {
    let root = tempfile::tempdir()?;
    // Marks the root, wherever the temporary folder is. A fixture may bring settings of its own.
    fs::write(root.path().join("gpulint.toml"), "")?;
    for (name, text) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().ok_or("a file has a folder")?)?;
        fs::write(path, text)?;
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpulint"));
    let done = command.args(["check", "--pedantic", "--exit-zero", "--format=json"]).current_dir(&root).output()?;
    if !done.status.success() {
        return Err(format!("{}: {}", done.status, String::from_utf8_lossy(&done.stderr)).into());
    }
    let report: Report = serde_json::from_slice(&done.stdout)?;
    match report.skipped.first() {
        Some(skipped) => Err(format!("skipped {skipped}").into()),
        None => Ok(report.findings),
    }
}
