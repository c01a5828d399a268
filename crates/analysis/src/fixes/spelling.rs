//! How a file would write another call of the library that it is calling.

use gpulint_ir::{FileId, Language, Program, Span};

use super::text::Macro;
use super::{ApiCall, Fixer, prefix};
use crate::index::identifiers;

/// A name to call, and each function that some build takes it for.
pub(super) struct Spelling {
    pub(super) written: String,
    pub(super) meanings: Vec<String>,
}

impl<'a> Fixer<'a> {
    /// The name that reaches the API `wanted` in every build that compiles `beside`, for messages. It is `wanted`
    /// itself if there is none.
    pub(crate) fn spell(&self, wanted: &str, beside: ApiCall) -> String {
        self.sibling(wanted, beside).map_or_else(|| wanted.into(), |spelling| spelling.written)
    }

    /// Wherever the project gives the written call a meaning of its own, it must do the same for the new one:
    ///
    /// ```c
    /// #define gpuMallocHost hipHostMalloc
    /// #define gpuFreeHost hipHostFree
    /// ```
    pub(super) fn sibling(&self, wanted: &str, beside: ApiCall) -> Option<Spelling> {
        let file = beside.span.file;
        let model = self.written(beside.span)?;
        let homes = self.definers(model, file);
        let written = if model == beside.name { wanted } else { self.alias(wanted, model, &homes)? };
        let mut meanings = vec![wanted.to_owned()];
        for &home in &homes {
            let text = self.text(home);
            let is_in_time = |it: &Macro| home != file || it.start < beside.span.start as usize;
            // `#define cudaMalloc(p, n) traced(cudaMalloc(p, n))` is not told from a port, which only costs a fix.
            for definition in text.macros.iter().filter(|it| it.name == model && it.target != Some(model)) {
                let vendor = prefix(definition.target?);
                let matches = |it: &&Macro| {
                    it.name == written
                        && is_in_time(it)
                        && it.target.is_some_and(|target| prefix(target) == vendor)
                        && text.implies(definition.start, &text, it.start)
                };
                text.macros.iter().find(matches)?;
            }
        }
        meanings.extend(self.aliased(written, file)?);
        let key = (written.into(), model.into(), file);
        self.declared_with
            .get(key, || self.is_declared_with(written, model, file))
            .then(|| Spelling { written: written.into(), meanings })
    }

    /// The callee's name as the source has it.
    pub(crate) fn written(&self, call: Span) -> Option<&'a str> {
        if self.program.language(call.file) != Language::C {
            return None;
        }
        let (text, start) = self.text_around(call);
        Some(text.at(text.callee(Span { start: call.start - start, end: call.end - start, ..call })?.last()?))
    }

    /// The same in any language, where it may be a path such as `runtime.free`.
    pub(crate) fn callee(&self, call: Span) -> Option<&'a str> {
        let path = self.program.snippet(call).split_once('(').map(|it| it.0);
        self.written(call).or(path.filter(|it| !it.contains(char::is_whitespace)))
    }

    /// What the macros of this name stand for, or `None` if one is more than another name for a function.
    pub(super) fn aliased(&self, name: &str, file: FileId) -> Option<Vec<String>> {
        let mut targets = Vec::new();
        for home in self.definers(name, file) {
            for definition in self.text(home).macros.iter().filter(|it| it.name == name) {
                targets.push(definition.target.filter(|_| definition.is_alias)?.to_owned());
            }
        }
        Some(targets)
    }

    /// The macro that stands for `wanted`, among those named like `model` and defined with it.
    fn alias(&self, wanted: &str, model: &str, homes: &[FileId]) -> Option<&'a str> {
        let fits = |it: &&Macro| it.target == Some(wanted) && prefix(it.name) == prefix(model);
        homes.iter().find_map(|&home| Some(self.text(home).macros.iter().find(fits)?.name))
    }

    /// The files whose macro of this name some build of `file` may see. A build can force a header in, so all
    /// headers count, except for a name such as `free`, which unrelated code often redefines for itself.
    fn definers(&self, name: &str, file: FileId) -> Vec<FileId> {
        let defines = |&home: &FileId| self.program.search_text(home, name, may_define);
        let find = || self.program.files_naming(Language::C, name).into_iter().filter(defines).collect();
        let all = self.definers.get(name.into(), find);
        let is_distinctive = name.contains(|letter: char| letter.is_ascii_uppercase());
        let is_seen =
            |&home: &FileId| is_distinctive && self.program.is_header(home) || self.program.includes(file, home);
        all.iter().copied().filter(is_seen).collect()
    }

    /// A project that declares `model` for itself, by a prototype, a stub or a pointer that it loads, may not have
    /// the vendor's header. So it must declare `name` too.
    fn is_declared_with(&self, name: &str, model: &str, file: FileId) -> bool {
        let homes = self.program.files_naming(Language::C, model).into_iter();
        let homes = homes.filter(|&home| self.program.includes(file, home));
        homes.filter(|&home| self.program.search_text(home, model, is_outside_code)).all(|home| {
            let text = self.text(home);
            let is_joined = |at: usize| text.declarations(name).any(|other| text.implies(at, &text, other));
            text.declarations(model).all(is_joined)
        })
    }
}

fn may_define(program: &dyn Program, file: FileId, name: &str) -> bool {
    let source = program.text(file);
    let follows_keyword = |at: usize| {
        let before = source[..at].trim_end_matches([' ', '\t', '\\', '\n']);
        before.ends_with("define") || before.ends_with("undef")
    };
    memchr::memmem::find_iter(source.as_bytes(), name).any(follows_keyword)
}

/// Whether the word stands anywhere but in a function's code.
fn is_outside_code(program: &dyn Program, file: FileId, word: &str) -> bool {
    let functions = program.items(file).functions.iter();
    let mut codes = Vec::from_iter(functions.map(|it| (it.name_span.end as usize, it.span.end as usize)));
    codes.sort_unstable();
    let is_in_code =
        |at: usize| codes[..codes.partition_point(|code| code.0 <= at)].iter().rev().any(|code| at < code.1);
    !identifiers(program.text(file), word).all(is_in_code)
}
