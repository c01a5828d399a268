//! `gpulint init`. It only ever makes new files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, ensure};

use super::warnings::{self, Unmatched};
use crate::baseline::{self, Baseline};
use crate::coverage::Coverage;
use crate::parts::Part;
use crate::run::{Run, Skipped};
use crate::selection::Selection;
use crate::status::Status;
use crate::terminal::{self, counted, escape};
use crate::workspace::Workspace;
use crate::{atomic, config, paths, threads};

const BASELINE: &str = "gpulint-baseline.jsonl";

/// What folders of other people's code are called, without case, `-` or `_`.
const VENDORED: [&str; 11] = [
    "thirdparty",
    "thirdparties",
    "3rdparty",
    "3rdparties",
    "vendor",
    "vendored",
    "extern",
    "external",
    "externals",
    "deps",
    "submodules",
];

const NEXT: &str = "\
# To check each commit, add to .pre-commit-config.yaml under `repos:`
  - repo: local
    hooks:
      - id: gpulint
        name: gpulint
        entry: gpulint check
        language: system
        files: (?i)\\.(c|cc|cpp|cxx|c\\+\\+|h|hh|hpp|hxx|h\\+\\+|inl|ipp|tpp|tcc|icc|txx|cppm|ixx|cu|cuh|hip|mu|muh|maca|py|pyw|pyx|pxd|pxi|ipynb|rs)$
        require_serial: true

# In GitHub Actions, once gpulint is on PATH:
      - run: gpulint check --format github

# In GitLab CI, with gpulint in the job's image:
gpulint:
  script: gpulint check --format gitlab --output gl-code-quality-report.json
  artifacts:
    when: always
    reports:
      codequality: gl-code-quality-report.json
";

pub(crate) fn run(folder: &Path) -> Result<Status> {
    threads::start()?;
    let workspace = Workspace::holding(&[folder.into()], &Selection::default())?.remove(0).whole();
    ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    let (settings, is_set_up) = (workspace.root.join(config::FILE_NAME), config::exists_in(&workspace.root));
    let baseline = workspace.config.baseline.clone().unwrap_or_else(|| workspace.root.join(BASELINE));
    let has_baseline = baseline.symlink_metadata().is_ok();
    let refusal = |path: &Path, what: &str| {
        format!("{} is in the way, and is not {what}; nothing was written", paths::shown(path))
    };
    ensure!(is_set_up || settings.symlink_metadata().is_err(), refusal(&settings, "a file of settings"));
    ensure!(!has_baseline || baseline.is_file() && baseline::is_one(&baseline), refusal(&baseline, "a baseline"));
    let parts = Part::all(&workspace);
    let root = paths::shown(&workspace.root);
    ensure!(
        parts.iter().any(|part| part.language.is_some()),
        "{root} holds no C, C++, CUDA, HIP, Python or Rust files; nothing was written"
    );

    let vendored = if is_set_up { BTreeSet::new() } else { vendored(&workspace, &parts) };
    if is_set_up {
        let name = if settings.is_file() { settings } else { workspace.root.join(config::PYPROJECT) };
        terminal::note(format_args!("Kept the settings in {} as they are.", paths::shown(&name)));
    } else {
        atomic::create(&settings, text(vendored.iter()).as_bytes())?;
        terminal::note(format_args!("Wrote {}.", paths::shown(&settings)));
    }
    let workspace = Workspace::new(workspace.root.clone(), [workspace.root], &Selection::default())?;
    let (mut diagnostics, mut flagged, mut skipped, mut files) = (Vec::new(), Vec::new(), Vec::new(), 0);
    let (mut coverage, mut unmatched) = (Coverage::default(), Unmatched::default());
    for part in &parts {
        let run = Run::check(&workspace, part);
        let by_default = run.found.iter().filter(|it| it.waits.is_none());
        flagged.extend(by_default.map(|it| it.diagnostic.location.source.path.clone()));
        skipped.extend(run.unchecked());
        files += run.files_checked(&workspace);
        coverage.add(&workspace, &run, &run.waiting(&workspace));
        unmatched.add(&workspace, &run);
        diagnostics.extend(run.diagnostics);
    }
    for folder in &vendored {
        let found = counted(flagged.iter().filter(|path| paths::is_within(path, folder)).count(), "finding");
        let folder = escape(&paths::lossy(folder));
        terminal::note(format_args!("  It silences {folder} ({found}), which looks like other people's code."));
    }
    if has_baseline {
        terminal::note(format_args!("Kept {} as it is.", paths::shown(&baseline)));
    } else {
        Baseline::create(&baseline, &workspace.root, &diagnostics)?;
        let (found, name) = (counted(diagnostics.len(), "finding"), paths::shown(&baseline));
        let hint = if diagnostics.is_empty() { "" } else { " `gpulint check --no-baseline` shows what is there." };
        terminal::note(format_args!("Recorded {found} in {name}.{hint}"));
    }
    if workspace.config.baseline.is_none() {
        terminal::note(format_args!("To use the baseline, add this to the settings: baseline = \"{BASELINE}\""));
    }
    skipped.sort();
    warnings::of_files(files, &skipped);
    unmatched.warn(&workspace);
    terminal::note(coverage.summary(false) + "\n");
    terminal::print(NEXT)?;
    Ok(if skipped.iter().any(Skipped::is_failure) { Status::Failure } else { Status::Clean })
}

/// The outermost folders with source files that are named like vendored code or are git submodules.
fn vendored(workspace: &Workspace, parts: &[Part]) -> BTreeSet<String> {
    let mut known: BTreeMap<&str, bool> = BTreeMap::new();
    let is_vendored = |folder: &str| {
        let name = folder.rsplit('/').next().unwrap_or(folder).to_ascii_lowercase().replace(['-', '_'], "");
        !folder.is_empty() && (VENDORED.contains(&name.as_str()) || workspace.disk(folder).join(".git").exists())
    };
    let outermost = parts.iter().flat_map(|part| &part.paths).filter_map(|path| {
        paths::ancestors(path).skip(1).filter(|&it| *known.entry(it).or_insert_with(|| is_vendored(it))).last()
    });
    outermost.map(String::from).collect()
}

fn text<'a>(vendored: impl Iterator<Item = &'a String>) -> String {
    let entry = |folder: &String| format!("{} = [\"all\"]\n", toml::Value::from(config::literal(folder)));
    let entries: String = vendored.map(entry).collect();
    let entries = if entries.is_empty() { "# \"/third_party\" = [\"all\"]\n" } else { &entries };
    format!(
        "# The findings in this file are known, and do not fail a check. `gpulint check --no-baseline` shows them.\n\
         baseline = \"{BASELINE}\"\n\n\
         # Nothing is reported in these folders. They are still read, for their macros and wrappers.\n\
         [per-path-ignores]\n{entries}"
    )
}
