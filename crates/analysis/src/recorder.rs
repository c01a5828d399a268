//! A [`Program`] that notes what each answer of the analysis reads of it.
//!
//! Reading a watched file's text, items or bodies is a read of that file. Any other question may reach across files in
//! ways that only the front ends know, so it is logged with its answer, and put again after an edit.

use std::hash::Hash;
use std::sync::{Mutex, PoisonError};

use gpulint_ir::{Body, FileId, FunctionId, ItemId, Items, Language, Mentions, Name, Program, RecordId, Span};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::db::{Fingerprint, Reads, fingerprint};

/// The files that may be edited without all answers being dropped.
#[derive(Clone, Default)]
pub(crate) struct Watched(Vec<FileId>);

impl Watched {
    /// `None` for too many.
    pub(crate) fn new(files: Vec<FileId>) -> Option<Watched> {
        (files.len() <= Reads::MAX_FILES).then_some(Watched(files))
    }

    pub(crate) fn files(&self) -> &[FileId] {
        &self.0
    }

    pub(crate) fn holds(&self, file: FileId) -> bool {
        self.0.contains(&file)
    }

    fn all(&self) -> Reads {
        (0..self.0.len()).map(Reads::file).fold(Reads::default(), |all, file| all | file)
    }

    /// Empty for a file that is not watched.
    pub(crate) fn reads(&self, file: FileId) -> Reads {
        self.0.iter().position(|&it| it == file).map(Reads::file).unwrap_or_default()
    }
}

#[derive(Default)]
pub(crate) struct Log(Mutex<FxHashMap<Fingerprint, Question>>);

type Ask = dyn Fn(&dyn Program) -> Fingerprint + Send + Sync;

struct Question {
    ask: Box<Ask>,
    answer: Fingerprint,
    /// The input that it is.
    input: Reads,
    /// Whatever asked it read these files too, so after an edit of one nothing needs it.
    files: Reads,
}

impl Log {
    /// The edited files, and the questions that they have given another answer.
    pub(crate) fn changes(&mut self, program: &dyn Program, edited: Reads) -> Reads {
        let questions = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        questions.retain(|_, question| !question.files.meets(edited));
        let changed = questions.par_iter().filter(|(_, question)| (question.ask)(program) != question.answer);
        let changed: Vec<Fingerprint> = changed.map(|(&key, _)| key).collect();
        changed.iter().filter_map(|key| questions.remove(key)).fold(edited, |all, question| all | question.input)
    }
}

pub(crate) struct Recorder<'a> {
    pub(crate) program: &'a dyn Program,
    pub(crate) watched: &'a Watched,
    pub(crate) log: &'a Log,
}

impl Recorder<'_> {
    fn read(&self, file: FileId) -> &dyn Program {
        self.watched.reads(file).note();
        self.program
    }

    /// A search by words, which gives files or truths.
    fn search<T: Hash>(&self, key: impl Hash, ask: impl Fn(&dyn Program) -> T + Send + Sync + 'static) -> T {
        let (key, answer) = (fingerprint(key), ask(self.program));
        self.log(key, Reads::search(key), Reads::default(), &answer, ask);
        answer
    }

    /// The same about one file's own text.
    fn search_in<T: Hash + 'static>(
        &self,
        (kind, file, word): (&str, FileId, &str),
        ask: fn(&dyn Program, FileId, &str) -> T,
    ) -> T {
        if !self.watched.reads(file).are_new() {
            return ask(self.program, file, word);
        }
        let word = word.to_owned();
        self.search(fingerprint((kind, file, &word)), move |program| ask(program, file, &word))
    }

    /// A question about what names mean. It reads the file that it is put from, and those of the items that it gives.
    fn resolve<T: Hash>(
        &self,
        key: impl Hash,
        from: Option<FileId>,
        home: impl Fn(&T) -> Option<FileId>,
        ask: impl Fn(&dyn Program) -> Vec<T> + Send + Sync + 'static,
    ) -> Vec<T> {
        let answer = ask(self.program);
        let files = answer.iter().filter_map(home).chain(from);
        let files = files.fold(Reads::default(), |all, file| all | self.watched.reads(file));
        self.log(fingerprint(key), Reads::NAMES, files, &answer, ask);
        answer
    }

    fn log<T: Hash>(
        &self,
        key: Fingerprint,
        input: Reads,
        files: Reads,
        answer: &T,
        ask: impl Fn(&dyn Program) -> T + Send + Sync + 'static,
    ) {
        files.note();
        // An answer that reads every watched file goes at any edit, whatever else it asks.
        if self.watched.all().are_new() {
            input.note();
            let ask = move |program: &dyn Program| fingerprint(ask(program));
            let question = || Question { ask: Box::new(ask), answer: fingerprint(answer), input, files };
            self.log.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert_with(question);
        }
    }

    /// Some functions of one file, which its text alone decides. Where there are none, it has not been read.
    fn functions_of(
        &self,
        key: impl Hash,
        file: FileId,
        ask: impl Fn(&dyn Program) -> Vec<FunctionId> + Send + Sync + 'static,
    ) -> Vec<FunctionId> {
        let functions = ask(self.program);
        if !functions.is_empty() {
            self.read(file);
        } else if self.watched.holds(file) {
            let key = fingerprint(key);
            self.log(key, Reads::search(key), Reads::default(), &functions, ask);
        }
        functions
    }
}

fn item_home(item: &ItemId) -> Option<FileId> {
    Some(item.file())
}

impl Program for Recorder<'_> {
    fn text(&self, file: FileId) -> &str {
        self.read(file).text(file)
    }

    fn snippet(&self, span: Span) -> &str {
        self.read(span.file).snippet(span)
    }

    fn items(&self, file: FileId) -> &Items {
        self.read(file).items(file)
    }

    fn body(&self, function: FunctionId) -> &Body {
        self.read(function.file).body(function)
    }

    fn code(&self, function: FunctionId) -> &str {
        self.read(function.file).code(function)
    }

    fn callees(&self, function: FunctionId) -> &[Name] {
        self.read(function.file).callees(function)
    }

    fn functions_holding(&self, file: FileId, words: &[Name]) -> Vec<FunctionId> {
        let owned = words.to_vec();
        self.functions_of(("holding", file, words), file, move |it| it.functions_holding(file, &owned))
    }

    fn exported(&self, file: FileId, name: Name) -> Vec<FunctionId> {
        self.functions_of(("exported", file, name), file, move |it| it.exported(file, name))
    }

    fn functions_named(&self, file: FileId, name: Name) -> Vec<FunctionId> {
        self.functions_of(("named", file, name), file, move |it| it.functions_named(file, name))
    }

    fn file_names(&self, file: FileId, word: &str) -> bool {
        self.search_in(("names", file, word), |it, file, word| it.file_names(file, word))
    }

    fn only_calls(&self, file: FileId, word: &str) -> bool {
        self.search_in(("calls", file, word), |it, file, word| it.only_calls(file, word))
    }

    fn may_export(&self, file: FileId, name: Name) -> bool {
        self.search_in(("exports", file, &name), |it, file, word| it.may_export(file, word.into()))
    }

    fn files_naming(&self, language: Language, word: &str) -> Vec<FileId> {
        let owned = word.to_owned();
        self.search(("naming", language, word), move |it| it.files_naming(language, &owned))
    }

    fn files_keeping(&self, language: Language, word: &str) -> Vec<FileId> {
        let owned = word.to_owned();
        self.search(("keeping", language, word), move |it| it.files_keeping(language, &owned))
    }

    fn may_share(&self, file: FileId, user: FileId) -> bool {
        self.search(("shares", file, user), move |it| it.may_share(file, user))
    }

    fn mentions(&self, language: Language, words: &[Name], within: &dyn Fn(FileId) -> bool) -> Mentions {
        let refused = std::cell::RefCell::new(Vec::new());
        let accepts = |file| {
            let is_within = within(file);
            refused.borrow_mut().extend((!is_within).then_some(file));
            is_within
        };
        let (mentions, refused) = (self.program.mentions(language, words, &accepts), refused.into_inner());
        // `within` has noted its own reads. A file that it was not asked about would be a change.
        let key = fingerprint(("mentions", language, words, &refused));
        let (words, refused) = (words.to_vec(), FxHashSet::from_iter(refused));
        let ask = move |it: &dyn Program| it.mentions(language, &words, &|file| !refused.contains(&file));
        self.log(key, Reads::search(key), Reads::default(), &mentions, ask);
        mentions
    }

    fn mentions_in(&self, language: Language, words: &[Name], files: &[FileId]) -> Mentions {
        let owned = (words.to_vec(), files.to_vec());
        self.search(("mentions in", language, words, files), move |it| it.mentions_in(language, &owned.0, &owned.1))
    }

    fn lookup(&self, file: FileId, scope: &[Name], path: Name) -> Vec<ItemId> {
        let owned = scope.to_vec();
        self.resolve(("item", file, scope, path), Some(file), item_home, move |it| it.lookup(file, &owned, path))
    }

    fn lookup_type(&self, file: FileId, scope: &[Name], path: Name) -> Vec<ItemId> {
        let owned = scope.to_vec();
        self.resolve(("type", file, scope, path), Some(file), item_home, move |it| it.lookup_type(file, &owned, path))
    }

    fn is_in_sight(&self, file: FileId, path: Name) -> bool {
        self.resolve(("in sight", file, path), Some(file), |_| None, move |it| vec![it.is_in_sight(file, path)])[0]
    }

    fn imported(&self, file: FileId, path: Name) -> Vec<Name> {
        self.resolve(("imported", file, path), Some(file), |_| None, move |it| it.imported(file, path))
    }

    fn members(&self, record: RecordId) -> Vec<FunctionId> {
        self.resolve(
            ("members", record),
            Some(record.file),
            |id: &FunctionId| Some(id.file),
            move |it| it.members(record),
        )
    }

    fn methods_named(&self, name: Name) -> Vec<FunctionId> {
        self.resolve(("methods", name), None, |id: &FunctionId| Some(id.file), move |it| it.methods_named(name))
    }

    // An edit that changes one of the rest drops every answer.

    fn file_count(&self) -> usize {
        self.program.file_count()
    }

    fn path(&self, file: FileId) -> &str {
        self.program.path(file)
    }

    fn language(&self, file: FileId) -> Language {
        self.program.language(file)
    }

    fn is_header(&self, file: FileId) -> bool {
        self.program.is_header(file)
    }

    fn includes(&self, file: FileId, other: FileId) -> bool {
        self.program.includes(file, other)
    }

    fn includers(&self, file: FileId) -> Vec<FileId> {
        self.program.includers(file)
    }
}
