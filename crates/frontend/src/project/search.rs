//! Finds words in functions, and functions by their words, without lowering any.

use std::sync::{Mutex, OnceLock};

use gpulint_ir::{Dialect, FileId, FunctionId, Language, Mentions, Name, Program, Span};
use rustc_hash::FxHashMap;

use super::Project;
use crate::{c, words};

const KEYWORDS: &[&str] =
    &["if", "for", "while", "switch", "return", "sizeof", "catch", "constexpr", "static_cast", "defined", "new"];

/// What one file's text says about its functions and calls. It outlasts edits of other files.
#[derive(Default)]
pub(super) struct Digest {
    /// For each function, the names that it may call.
    pub(super) made: OnceLock<Box<[OnceLock<Vec<Name>>]>>,
    /// For each function, its plain text.
    pub(super) codes: OnceLock<Box<[OnceLock<Box<str>>]>>,
    /// For each name asked about, whether it may define a function by it.
    pub(super) offered: Mutex<FxHashMap<Name, bool>>,
}

impl Digest {
    /// What is left of it after an edit of these functions alone.
    pub(super) fn without(mut self, functions: &[FunctionId]) -> Digest {
        for index in functions.iter().map(|id| id.index as usize) {
            self.made.get_mut().map(|cells| cells[index].take());
            self.codes.get_mut().map(|cells| cells[index].take());
        }
        Digest { offered: Mutex::default(), ..self }
    }
}

impl Project {
    /// A word such as `a::b` is mentioned by what holds all of its segments.
    pub(super) fn c_mentions(&self, words: &[Name], within: &dyn Fn(FileId) -> bool) -> Mentions {
        let mut mentions = Mentions::new();
        for &path in words.iter().chain(&self.c.macros_naming(words)) {
            let Some(last) = segments(&path).last() else { continue };
            for file in self.sources.holding(Language::C, last).into_iter().filter(|&file| within(file)) {
                if last.len() == path.len() || segments(&path).all(|segment| self.sources.words.contains(file, segment))
                {
                    mentions.entry(file).or_default().push(path);
                }
            }
        }
        mentions
    }

    pub(super) fn c_mentions_in(&self, words: &[Name], files: &[FileId]) -> Mentions {
        let paths = [words, &self.c.macros_naming(words)].concat();
        let held = |&file: &FileId| {
            let holds = |path: &&Name| segments(path).all(|segment| self.sources.words.contains(file, segment));
            (
                file,
                paths.iter().filter(|path| segments(path).next().is_some()).filter(holds).copied().collect::<Vec<_>>(),
            )
        };
        files
            .iter()
            .filter(|&&file| self.language(file) == Language::C)
            .map(held)
            .filter(|it| !it.1.is_empty())
            .collect()
    }

    pub(super) fn c_functions_holding(&self, file: FileId, paths: &[Name]) -> Vec<FunctionId> {
        let text = self.sources.text(file).as_bytes();
        let is_code = |&at: &usize| !c::is_commented(&text[..at]);
        let offsets = |word| self.sources.offsets(file, word);
        let (qualified, plain): (Vec<&str>, Vec<&str>) =
            paths.iter().map(Name::as_str).partition(|path| path.contains(':'));
        let mut plain: Vec<usize> = plain.into_iter().flat_map(offsets).collect();
        plain.sort_unstable();
        let qualified: Vec<Vec<Vec<usize>>> =
            qualified.into_iter().map(|path| segments(path).map(|word| offsets(word).collect()).collect()).collect();
        if !plain.iter().any(is_code) && !qualified.iter().any(|path| path.iter().all(|word| word.iter().any(is_code)))
        {
            return Vec::new();
        }
        let holds = |span: Span, offsets: &[usize]| {
            let from = &offsets[offsets.partition_point(|&at| at < span.start as usize)..];
            from.iter().take_while(|&&at| at < span.end as usize).any(is_code)
        };
        let span = |id: &FunctionId| self.function(*id).span;
        let mut found: Vec<FunctionId> = self.c.functions_around(file, &plain).collect();
        for path in &qualified {
            let rarest = path.iter().min_by_key(|offsets| offsets.len()).map_or(&[][..], Vec::as_slice);
            found.extend(
                self.c.functions_around(file, rarest).filter(|id| path.iter().all(|word| holds(span(id), word))),
            );
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The words that stand before `(` or type arguments, and what the macros among its words may call.
    pub(super) fn called_words(&self, id: FunctionId) -> Vec<Name> {
        let (function, language) = (self.function(id), self.language(id.file));
        let text = self.snippet(Span { start: function.name_span.end.max(function.span.start), ..function.span });
        let mut names = Vec::new();
        match language {
            Language::C => c::each_code_word(text, |start, end| {
                let word = &text[start..end];
                names.extend((c::starts_arguments(&text[end..]) || self.c.is_macro(word)).then(|| Name::from(word)));
            }),
            Language::Python | Language::Rust => words::each_word(text.as_bytes(), |at, word| {
                let end = at + word.len();
                let is_called = match words::after_blanks(&text.as_bytes()[end..], language) {
                    [b':', b':', rest @ ..] => words::after_blanks(rest, language).starts_with(b"<"),
                    after => after.starts_with(b"("),
                };
                names.extend(is_called.then(|| Name::from(&text[at..end])));
            }),
        }
        names.sort_unstable_by_key(Name::precomputed_hash);
        names.dedup();
        if language == Language::C {
            self.c.add_macro_words(&mut names);
            names.retain(|name| !KEYWORDS.contains(&name.as_str()) && !c::is_standard_name(name));
        }
        names
    }

    pub(super) fn may_define_function(&self, file: FileId, name: &str) -> bool {
        let (text, mut offsets) = (self.sources.text(file), self.sources.offsets(file, name));
        match self.language(file) {
            Language::C => c::may_export(text, name, offsets, self.c.is_header(file)),
            Language::Python if self.dialect(file) == Dialect::Cython => offsets.next().is_some(),
            Language::Python => {
                offsets.any(|at| text[..at].trim_end_matches([' ', '\t', '\\', '\n', '\r']).ends_with("def"))
            }
            Language::Rust => offsets.any(|at| may_follow_fn(&text.as_bytes()[..at])),
        }
    }
}

/// Comments nest, so one that ends here may start anywhere.
fn may_follow_fn(before: &[u8]) -> bool {
    before.trim_ascii_end().ends_with(b"*/") || words::before_blanks(before).ends_with(b"fn")
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split(':').filter(|segment| !segment.is_empty())
}
