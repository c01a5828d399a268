//! A project that is edited in place, as the language server does it, answers as a new one would.

// Everything here is test code, helpers included.
#![cfg(test)]

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use gpulint_analysis::{Cache, Detail, Models, Prefilters, Report, check};
use gpulint_frontend::{Options, Project, SourceFile};
use gpulint_ir::{Extent, FileId, FunctionId, Language, Program};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use walkdir::WalkDir;

static MODELS: LazyLock<Models> = LazyLock::new(Models::builtin);

fn sources(folder: &Path) -> Vec<SourceFile> {
    let source = |path: &Path| {
        let language = Language::of_extension(path.extension()?.to_str()?)?;
        let (text, root) = (fs::read_to_string(path).unwrap(), if path == folder { path.parent()? } else { folder });
        Some(SourceFile { path: path.strip_prefix(root).unwrap().to_str()?.replace('\\', "/"), language, text })
    };
    let mut files: Vec<_> = WalkDir::new(folder).into_iter().filter_map(|it| source(it.unwrap().path())).collect();
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files
}

fn fixtures() -> impl Iterator<Item = Vec<SourceFile>> {
    let all = WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures")).min_depth(2).max_depth(2);
    all.sort_by_file_name().into_iter().map(|entry| sources(entry.unwrap().path()))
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

fn project(files: &[SourceFile]) -> Project {
    static OPTIONS: LazyLock<Options> =
        LazyLock::new(|| Options { reserved: MODELS.reserved_names(), ..Options::default() });
    Project::new(files.to_vec(), &OPTIONS)
}

/// What the language server keeps.
struct Session {
    files: Vec<SourceFile>,
    open: Vec<FileId>,
    project: Project,
    cache: Cache,
}

impl Session {
    fn new(files: Vec<SourceFile>, open: Vec<FileId>) -> Session {
        let mut session = Session { project: project(&files), files, open, cache: Cache::default() };
        session.check(Detail::Everything);
        session
    }

    fn edit(&mut self, file: FileId, text: String) -> Extent {
        self.files[file.0 as usize].text.clone_from(&text);
        let extent = self.project.edit(file, text);
        self.cache.note_edit(extent.clone());
        extent
    }

    fn check(&mut self, detail: Detail) -> Report {
        self.cache.check(&self.project, &MODELS, &self.open, detail)
    }

    fn assert_is_like_a_new_one(&mut self) {
        let afresh = check(&project(&self.files), &MODELS, Some(&self.open), Prefilters::On);
        let (kept, afresh) = (told(self.check(Detail::Everything)), told(afresh));
        let difference = kept.lines().zip(afresh.lines()).find(|(kept, afresh)| kept != afresh);
        assert!(kept == afresh, "{difference:?} in {:#?}", self.files);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn an_edited_project_is_like_a_new_one(
        files in select(Vec::from_iter(fixtures().filter(|files| files.len() > 1))),
        edits in prop::array::uniform4((any::<Index>(), 0u8..9, any::<Index>())),
        open in prop::collection::vec(any::<Index>(), 1..4),
    ) {
        let open = Vec::from_iter(BTreeSet::from_iter(open.iter().map(|it| FileId(it.index(files.len()) as u32))));
        let mut session = Session::new(files, open);
        parsed(&session.project);
        for (file, kind, line) in edits {
            let file = *file.get(&session.open);
            session.edit(file, edited(session.project.text(file), kind, line));
            session.assert_is_like_a_new_one();
            prop_assert_eq!(parsed(&session.project), parsed(&project(&session.files)));
        }
    }
}

/// Each edit has one function judged again, from answers about the others that earlier edits have moved.
#[test]
fn so_is_one_whose_functions_are_emptied_and_written_again() {
    let mut edits_of_functions = 0;
    for files in fixtures().filter(|files| files.iter().all(|file| file.language == Language::C)).step_by(4) {
        let open = Vec::from_iter((0..files.len() as u32).map(FileId));
        let mut session = Session::new(files, open.clone());
        for file in open {
            let count = session.project.items(file).functions.len();
            for index in (0..count).step_by(count / 4 + 1) {
                let span = session.project.items(file).functions[index].span;
                let Some(brace) = session.project.snippet(span).find('{') else { continue };
                let text = session.project.text(file);
                let (head, body) = text.split_at(span.start as usize + brace + 1);
                for text in [format!("{head}{}", &text[span.end as usize - 1..]), format!("{head} /* typed */{body}")] {
                    edits_of_functions += usize::from(matches!(session.edit(file, text), Extent::Functions(..)));
                    session.assert_is_like_a_new_one();
                }
            }
        }
    }
    assert!(edits_of_functions > 250, "{edits_of_functions}");
}

/// A report lists a bound only if that work was done again.
#[test]
fn a_function_is_judged_again_only_if_what_it_read_has_changed() {
    let overloads = String::from_iter((0..9).map(|kind| format!("void show(Kind{kind} it) {{}}\n")));
    let text = format!(
        "void other() {{ void* p; cudaMalloc(&p, 1); /* 1 */ }}
        void callee(void* p) {{ /* 2 */ }}
        struct {{ int unnamed; }} settings;
        {overloads}
        void bounded() {{ void* p; cudaMalloc(&p, 1); callee(p); show(p); }}"
    );
    let (file, source) = (FileId(0), SourceFile { path: "a.cu".into(), language: Language::C, text });
    let mut session = Session::new(vec![source], vec![file]);
    let mut is_judged_after = |old: &str, new: &str| {
        session.edit(file, session.project.text(file).replace(old, new));
        let is_judged = !session.check(Detail::Findings).bounds.is_empty();
        session.assert_is_like_a_new_one();
        is_judged
    };
    assert!(!is_judged_after("/* 1 */", "cudaFree(p);"));
    assert!(!is_judged_after("settings;", "settings; // Between functions."));
    assert!(is_judged_after("/* 2 */", "cudaMemset(p, 0, 1);"));
    assert!(is_judged_after("void other", "void added() {} void other"));
}
