//! A project that is edited in place, as the language server does it, answers as a new one would.

// Everything here is test code, helpers included.
#![cfg(test)]

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use gpulint_analysis::{Models, Prefilters, check};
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

fn answers(project: &Project, models: &Models) -> Vec<String> {
    let mut answers = vec![format!("{:#?}", check(project, models, None, Prefilters::On).findings)];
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
    ) {
        let models = &*MODELS;
        let options = Options { reserved: models.reserved_names(), ..Options::default() };
        let mut project = Project::new(files.clone(), &options);
        answers(&project, models);
        for (file, kind, line) in edits {
            let at = file.index(files.len());
            files[at].text = edited(&files[at].text, kind, line);
            project.edit(FileId(at as u32), files[at].text.clone());
            prop_assert_eq!(answers(&project, models), answers(&Project::new(files.clone(), &options), models));
        }
    }
}
