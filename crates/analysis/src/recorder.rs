//! A [`Program`] that notes what each answer of the analysis reads of it.
//!
//! A watched file's items, its whole text and the code of each of its functions are inputs. Any other question may reach
//! across files in ways that only the front ends know, so it is logged with its answer, and put again after an edit.

use std::hash::Hash;
use std::sync::{Mutex, OnceLock, PoisonError};

use gpulint_ir::{
    Body, FileId, FunctionId, ItemId, Items, Language, Mentions, Name, Program, RecordId, Span, TextTest,
};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::db::{Fingerprint, Input, Reads, Revision, fingerprint};

/// Every read looks through the watched files.
const MAX_WATCHED: usize = 32;

/// The files that may be edited without all answers being dropped.
#[derive(Clone, Default)]
pub(crate) struct Watched(Vec<FileId>);

impl Watched {
    /// `None` for too many.
    pub(crate) fn new(files: Vec<FileId>) -> Option<Watched> {
        (files.len() <= MAX_WATCHED).then_some(Watched(files))
    }

    pub(crate) fn files(&self) -> &[FileId] {
        &self.0
    }

    pub(crate) fn holds(&self, file: FileId) -> bool {
        self.0.contains(&file)
    }

    /// Notes a read of a function's code.
    pub(crate) fn read_code(&self, function: FunctionId) {
        if self.holds(function.file) {
            Input::Items(function.file).note();
            Input::Code(function).note();
        }
    }
}

#[derive(Default)]
pub(crate) struct Log(Mutex<FxHashMap<Fingerprint, Question>>);

type Ask = dyn Fn(&dyn Program) -> Fingerprint + Send + Sync;

struct Question {
    ask: Box<Ask>,
    answer: Fingerprint,
    /// The input that it is.
    input: Input,
    /// Whatever asked it read these files' items too, so once those change nothing needs it.
    files: Vec<FileId>,
}

impl Log {
    /// Adds the questions that the edits have given another answer.
    pub(crate) fn revisit(&mut self, program: &dyn Program, revision: &mut Revision) {
        let questions = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        questions.retain(|_, question| !question.files.iter().any(|&file| revision.has_changed(Input::Items(file))));
        let changed = questions.par_iter().filter(|(_, question)| (question.ask)(program) != question.answer);
        let changed: Vec<Fingerprint> = changed.map(|(&key, _)| key).collect();
        let changed = changed.iter().filter_map(|key| questions.remove(key));
        revision.extend(FxHashSet::from_iter(changed.map(|question| question.input)));
    }
}

pub(crate) struct Recorder<'a> {
    program: &'a dyn Program,
    watched: &'a Watched,
    log: &'a Log,
    /// The functions of each watched file, in the order of its text.
    places: Vec<OnceLock<Vec<(Span, FunctionId)>>>,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(program: &'a dyn Program, watched: &'a Watched, log: &'a Log) -> Recorder<'a> {
        Recorder { program, watched, log, places: watched.files().iter().map(|_| OnceLock::new()).collect() }
    }

    fn read(&self, file: FileId, input: fn(FileId) -> Input) -> &dyn Program {
        if self.watched.holds(file) {
            input(file).note();
        }
        self.program
    }

    fn read_code(&self, function: FunctionId) -> &dyn Program {
        self.watched.read_code(function);
        self.program
    }

    /// In a watched file.
    fn function_around(&self, span: Span) -> Option<FunctionId> {
        let file = span.file;
        let places = self.places[self.watched.files().iter().position(|&it| it == file)?].get_or_init(|| {
            let functions = (0..).zip(&self.program.items(file).functions);
            let mut places = Vec::from_iter(functions.map(|(index, it)| (it.span, FunctionId { file, index })));
            places.sort_unstable();
            places
        });
        let earlier = &places[..places.partition_point(|(place, _)| place.start <= span.start)];
        earlier.iter().rfind(|(place, _)| place.contains(span)).map(|&(_, id)| id)
    }

    /// A search by words, which gives files or truths.
    fn search<T: Hash>(&self, key: impl Hash, ask: impl Fn(&dyn Program) -> T + Send + Sync + 'static) -> T {
        let answer = ask(self.program);
        self.log(key, None, Vec::new(), &answer, ask);
        answer
    }

    /// The same about one file's own text.
    fn search_in(&self, (kind, file, word): (impl Hash, FileId, &str), ask: TextTest) -> bool {
        if !self.watched.holds(file) {
            return ask(self.program, file, word);
        }
        let word = Name::from(word);
        self.search((kind, file, word), move |program| ask(program, file, &word))
    }

    /// A question about what names mean. It reads the items of the file that it is put from, and those that it gives.
    fn resolve<T: Hash>(
        &self,
        key: impl Hash,
        from: Option<FileId>,
        home: impl Fn(&T) -> Option<FileId>,
        ask: impl Fn(&dyn Program) -> Vec<T> + Send + Sync + 'static,
    ) -> Vec<T> {
        let answer = ask(self.program);
        let files = answer.iter().filter_map(home).chain(from).filter(|&file| self.watched.holds(file));
        self.log(key, Some(Input::Names), files.collect(), &answer, ask);
        answer
    }

    /// Unless it counts as another `input`, it is one of its own.
    fn log<T: Hash>(
        &self,
        key: impl Hash,
        input: Option<Input>,
        files: Vec<FileId>,
        answer: &T,
        ask: impl Fn(&dyn Program) -> T + Send + Sync + 'static,
    ) {
        if Reads::are_recorded() {
            let key = fingerprint(key);
            let input = input.unwrap_or(Input::Question(key));
            files.iter().copied().map(Input::Items).chain([input]).for_each(Input::note);
            let ask = move |program: &dyn Program| fingerprint(ask(program));
            let question = || Question { ask: Box::new(ask), answer: fingerprint(answer), input, files };
            self.log.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert_with(question);
        }
    }

    /// Some functions of one file, which its text alone decides. Where there are none, its items have not been read.
    fn functions_of(
        &self,
        key: impl Hash,
        file: FileId,
        ask: impl Fn(&dyn Program) -> Vec<FunctionId> + Send + Sync + 'static,
    ) -> Vec<FunctionId> {
        let functions = ask(self.program);
        if self.watched.holds(file) {
            self.log(key, None, Vec::from_iter(functions.first().map(|id| id.file)), &functions, ask);
        }
        functions
    }
}

fn item_home(item: &ItemId) -> Option<FileId> {
    Some(item.file())
}

impl Program for Recorder<'_> {
    fn text(&self, file: FileId) -> &str {
        self.read(file, Input::Text).text(file)
    }

    fn snippet(&self, span: Span) -> &str {
        match self.function_around(span) {
            Some(function) => self.read_code(function).snippet(span),
            None => self.read(span.file, Input::Text).snippet(span),
        }
    }

    fn items(&self, file: FileId) -> &Items {
        self.read(file, Input::Items).items(file)
    }

    fn body(&self, function: FunctionId) -> &Body {
        self.read_code(function).body(function)
    }

    fn code(&self, function: FunctionId) -> &str {
        self.read_code(function).code(function)
    }

    fn length(&self, function: FunctionId) -> u32 {
        self.read_code(function).length(function)
    }

    fn callees(&self, function: FunctionId) -> &[Name] {
        self.read_code(function).callees(function)
    }

    fn search_text(&self, file: FileId, word: &str, test: TextTest) -> bool {
        self.search_in((test as usize, file, word), test)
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
        // What one C-family file mentions does not depend on the code of any other.
        if language == Language::C {
            self.mentions_in(language, words, self.watched.files());
            return self.program.mentions(language, words, within);
        }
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
        self.log(key, None, Vec::new(), &mentions, ask);
        mentions
    }

    fn mentions_in(&self, language: Language, words: &[Name], files: &[FileId]) -> Mentions {
        if language == Language::C && !files.iter().any(|&file| self.watched.holds(file)) {
            return self.program.mentions_in(language, words, files);
        }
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
