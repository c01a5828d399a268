//! A project that is edited in place, as the language server does it, answers as a new one would.

// Everything here is test code, helpers included.
#![cfg(test)]

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use gpulint_analysis::{Cache, Models, Prefilters, Report, check};
use gpulint_frontend::{Options, Project, SourceFile};
use gpulint_ir::{FileId, FunctionId, Language, Program};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use walkdir::WalkDir;

static MODELS: LazyLock<Models> = LazyLock::new(Models::builtin);

fn sources(folder: &Path) -> Vec<SourceFile> {
    let source = |path: &Path| {
        let language = Language::of_extension(path.extension()?.to_str()?)?;
        let text = fs::read_to_string(path).unwrap();
        Some(SourceFile { path: path.strip_prefix(folder).unwrap().to_str()?.replace('\\', "/"), language, text })
    };
    let mut files: Vec<_> = WalkDir::new(folder).into_iter().filter_map(|it| source(it.unwrap().path())).collect();
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files
}

/// The fixtures that have several files.
fn projects() -> Vec<Vec<SourceFile>> {
    let all = WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures")).min_depth(2).max_depth(2);
    let folders = all.sort_by_file_name().into_iter().map(|entry| sources(entry.unwrap().path()));
    folders.filter(|files| files.len() > 1).collect()
}

fn edited(text: &str, kind: u8, line: Index) -> String {
    const TYPED: [&str; 5] = ["", "int typed;", "}", "/*", "#define cudaFree(p)"];
    let mut lines: Vec<&str> = text.split('\n').collect();
    let at = line.index(lines.len());
    match TYPED.get(usize::from(kind)) {
        Some(typed) => lines.insert(at, typed),
        None if kind.is_multiple_of(2) => lines[at] = "",
        None => lines.insert(at, lines[at]),
    }
    lines.join("\n")
}

fn told(report: Report) -> String {
    format!("{:#?}\n{:#?}\n{:?}", report.findings, report.handles, report.failures)
}

fn parsed(project: &Project) -> Vec<String> {
    let mut answers = Vec::new();
    for file in (0..project.file_count() as u32).map(FileId) {
        let functions = (0..project.items(file).functions.len() as u32).map(|index| FunctionId { file, index });
        answers.extend(
            functions.map(|id| format!("{:?}\n{:?}\n{}", project.function(id), project.body(id), project.code(id))),
        );
    }
    answers.push(format!("{:?}", project.skipped()));
    answers
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn an_edited_project_is_like_a_new_one(
        mut files in select(projects()),
        edits in prop::array::uniform4((any::<Index>(), 0u8..9, any::<Index>())),
        open in prop::collection::vec(any::<Index>(), 1..4),
    ) {
        let models = &*MODELS;
        let options = Options { reserved: models.reserved_names(), ..Options::default() };
        let open = Vec::from_iter(BTreeSet::from_iter(open.iter().map(|it| FileId(it.index(files.len()) as u32))));
        let (mut project, mut cache) = (Project::new(files.clone(), &options), Cache::default());
        cache.check(&project, models, &open);
        parsed(&project);
        for (file, kind, line) in edits {
            let file = *file.get(&open);
            let source = &mut files[file.0 as usize];
            source.text = edited(&source.text, kind, line);
            match project.edit(file, source.text.clone()) {
                true => cache.note_edit(file),
                false => cache = Cache::default(),
            }
            let new = Project::new(files.clone(), &options);
            let afresh = check(&new, models, Some(&open), Prefilters::On);
            prop_assert_eq!(told(cache.check(&project, models, &open)), told(afresh));
            prop_assert_eq!(parsed(&project), parsed(&new));
        }
    }
}
