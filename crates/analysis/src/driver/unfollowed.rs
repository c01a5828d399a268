//! Acquisitions that are written in the source and that the analysis never came to.
//!
//! Files are found by the word index, and read as tokens only if they have a call that no function's IR accounts for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use gpulint_ir::{Dialect, FileId, FunctionId, InstrKind, Language, Name, Span, comments};

use super::Handle;
use crate::checkers::Layers;
use crate::heuristics::SHIM_PREFIXES;
use crate::index::identifiers;
use crate::models::Position;

/// How many macros deep an acquiring call is looked for.
const MAX_NESTING: usize = 4;

/// What comes before a call. Any other word there is a type, `fn` or `def`.
const LEADS: [&str; 12] =
    ["return", "else", "do", "throw", "co_return", "await", "yield", "if", "in", "not", "match", "assert"];

pub(super) fn find(layers: Layers, language: Language, within: &dyn Fn(FileId) -> bool) -> Vec<Handle> {
    let (program, calls) = (layers.program, layers.models.acquiring_calls());
    let is_written = |name: &str| !program.files_naming(language, name).is_empty();
    let modelled = BTreeMap::from_iter(calls.iter().filter(|it| is_written(it.0)).map(|it| (Name::from(it.0), it.1)));
    let suffixes = calls.iter().filter_map(|&(name, kind)| Some((name.strip_prefix("cuda")?, kind)));
    let shims = suffixes.flat_map(|(suffix, kind)| SHIM_PREFIXES.map(|prefix| (format!("{prefix}{suffix}"), kind)));
    let shims = BTreeMap::from_iter(shims.filter(|it| is_written(&it.0)).map(|it| (Name::from(&it.0), it.1)));
    let macros = if language == Language::C { macros_calling(layers, &modelled) } else { BTreeMap::new() };
    let mut others = shims;
    others.extend(macros);
    let mut mentions: BTreeMap<FileId, Vec<Name>> = BTreeMap::new();
    for &word in modelled.keys().chain(others.keys()) {
        let files = program.files_naming(language, &word).into_iter().filter(|&file| within(file));
        files.for_each(|file| mentions.entry(file).or_default().push(word));
    }
    let in_file = |(file, words): &(FileId, Vec<Name>)| {
        let words = BTreeSet::from_iter(words.iter().copied());
        let finder = Finder { layers, file: *file, modelled: &modelled, others: &others, words };
        let mut handles = finder.unseen_calls();
        handles.extend(finder.misfit_calls());
        handles.extend(finder.unread_calls());
        handles
    };
    layers.index.tasks.each(&Vec::from_iter(mentions), |it| it.0, in_file)
}

/// The macros whose definitions call or stand for one of the calls, each with the kind that it acquires.
fn macros_calling<'m>(layers: Layers, calls: &BTreeMap<Name, &'m str>) -> BTreeMap<Name, &'m str> {
    let (program, mut macros, mut newest) = (layers.program, BTreeMap::new(), calls.clone());
    for _ in 0..MAX_NESTING {
        let places = newest.iter().flat_map(|(&word, &kind)| {
            let files = program.files_naming(Language::C, &word).into_iter();
            files.filter(|&file| program.file_names(file, "define")).map(move |file| (file, word, kind))
        });
        let defined = |&(file, word, kind): &(FileId, Name, &'m str)| {
            let text = program.text(file);
            let is_made = |at: &usize| {
                let rest = text[at + word.len()..].trim_start_matches([' ', '\t']);
                rest.is_empty() || rest.starts_with(['(', '\n', '/'])
            };
            identifiers(text, &word).filter(is_made).filter_map(|at| Some((macro_around(text, at)?, kind))).collect()
        };
        let mut found = layers.index.tasks.each(&Vec::from_iter(places), |it| it.0, defined);
        found.retain(|(name, _)| !calls.contains_key(name) && !macros.contains_key(name));
        newest = BTreeMap::from_iter(found);
        macros.extend(newest.clone());
    }
    macros
}

/// The macro whose definition goes on to this offset.
fn macro_around(text: &str, at: usize) -> Option<Name> {
    let mut ends = memchr::memrchr_iter(b'\n', &text.as_bytes()[..at]);
    let start = ends.find(|&end| !text[..end].trim_end_matches([' ', '\t']).ends_with('\\')).map_or(0, |end| end + 1);
    let rest = text[start..at].trim_start().strip_prefix('#')?.trim_start().strip_prefix("define")?.trim_start();
    let (name, body) = rest.split_at(rest.find(|it: char| !it.is_ascii_alphanumeric() && it != '_')?);
    (!name.is_empty() && !body.contains("//")).then(|| name.into())
}

struct Finder<'f, 'a> {
    layers: Layers<'a>,
    file: FileId,
    /// Each with the kind that it acquires.
    modelled: &'f BTreeMap<Name, &'f str>,
    /// The same for shims and macros.
    others: &'f BTreeMap<Name, &'f str>,
    /// Those that the file spells.
    words: BTreeSet<Name>,
}

impl Finder<'_, '_> {
    fn handle(&self, span: Span, word: Name, function: Option<FunctionId>, reason: String) -> Handle {
        let kind = self.modelled.get(&word).or(self.others.get(&word)).copied().unwrap_or_default();
        let container = function.map(|id| self.layers.resolver.qualified_name(id)).unwrap_or_default();
        Handle { container, reason, ..Handle::new(span, kind, &word) }
    }

    fn functions(&self, words: impl Iterator<Item = Name>) -> Vec<FunctionId> {
        let words = Vec::from_iter(words);
        if words.is_empty() { Vec::new() } else { self.layers.program.functions_holding(self.file, &words) }
    }

    /// Calls of a portability shim, or of a macro with several definitions, that stayed plain calls.
    fn unseen_calls(&self) -> Vec<Handle> {
        let mut handles = Vec::new();
        let is_shim = |word: &Name| self.words.contains(word) && !self.modelled.contains_key(word);
        for id in self.functions(self.words.iter().copied().filter(is_shim)) {
            let (mir, lives) = (self.layers.index.mirs.of(id), self.layers.lives.of(id));
            for (op, call) in mir.calls() {
                let name = Name::from(call.name);
                if is_shim(&name) && mir.is_unseen(call) && lives.iter().all(|life| life.site.op != op) {
                    let reason = format!("`{name}` seems to acquire, but has no model and no definition in sight");
                    let symbol = call.args.first().and_then(|it| it.at(&[crate::mir::Step::Element]));
                    let symbol = call.dest.filter(|_| call.args.len() < 2).into_iter().chain(symbol);
                    let symbol = symbol.map(|it| mir.symbol(&it)).find(|it| !it.is_empty()).unwrap_or_default();
                    let handle = self.handle(mir.ops[op].span, name, Some(id), reason);
                    handles.push(Handle { symbol, callee: Some(call.path), ..handle });
                }
            }
        }
        handles
    }

    /// C-family calls that are given an acquiring function to call, or that lack the argument which their model names.
    fn misfit_calls(&self) -> Vec<Handle> {
        let (layers, mut handles) = (self.layers, Vec::new());
        let is_c = layers.program.language(self.file) == Language::C;
        let acquirers = if is_c { layers.lives.acquirers_in(self.file) } else { &[] };
        for mir in acquirers.iter().map(|&id| layers.index.mirs.of(id)) {
            for (op, call) in mir.calls() {
                let given = call.args.first().and_then(|it| mir.dotted(it.path()?)).filter(|_| call.args.len() > 1);
                let is_missing = |at: Position| matches!(at, Position::Out(index) if index >= call.args.len());
                let (word, reason) = match (given, call.api.map(|api| &api.acquires[..])) {
                    (Some(word), None) if self.modelled.contains_key(&word) && mir.is_unseen(call) => {
                        (word, format!("`{word}` is given to `{}`, which may call it", call.name))
                    }
                    (_, Some(&[(_, at)])) if is_missing(at) && self.modelled.contains_key(&call.name.into()) => (
                        call.name.into(),
                        format!("the model of `{}` names an argument that this call lacks", call.name),
                    ),
                    _ => continue,
                };
                handles.push(self.handle(mir.ops[op].span, word, Some(mir.id), reason));
            }
        }
        handles
    }

    /// Calls that are in no function's IR: in a macro that defines functions, or in code that could not be parsed.
    fn unread_calls(&self) -> Vec<Handle> {
        let (program, file) = (self.layers.program, self.file);
        let (text, language) = (program.text(file), program.language(file));
        let mut written = BTreeMap::new();
        for word in &self.words {
            let is_called = |at: &usize| text[at + word.len()..].trim_start().starts_with('(');
            written.extend(identifiers(text, word).filter(is_called).map(|at| (at, *word)));
        }
        let read = self.layers.lives.acquirers_in(file);
        let instrs = read.iter().flat_map(|&id| &program.body(id).blocks).flat_map(|block| &block.instrs);
        let mut starts = BTreeSet::new();
        for instr in instrs.filter(|instr| matches!(instr.kind, InstrKind::Call(_))) {
            starts.insert(instr.span.start as usize);
            while let Some((&at, _)) = written.range(instr.span.start as usize..instr.span.end as usize).next() {
                written.remove(&at);
            }
        }
        if written.is_empty() {
            return Vec::new();
        }
        let has_prototypes = language == Language::C || program.dialect(file) == Dialect::Cython;
        let unread = |call: Written| {
            let word = written[&call.at];
            let span = Span { file, start: call.at as u32, end: (call.at + word.len()) as u32 };
            let all = self.layers.resolver.functions_of(file);
            let function = all.filter(|&id| program.function(id).span.contains(span)).last();
            let is_macro = language == Language::C && !self.modelled.contains_key(&word);
            // The front end passes over an `#if` arm that cannot be compiled, and leaves nothing of it.
            let is_compiled = || {
                let starts_in = |arm: &Range<usize>| {
                    let mut functions = program.items(file).functions.iter();
                    starts.range(arm.clone()).next().is_some()
                        || functions.any(|it| arm.contains(&(it.span.start as usize)))
                };
                call.arm.as_ref().is_none_or(starts_in)
            };
            let reason = match function {
                None if is_macro => format!("the macro `{word}` defines code that acquires, and that is not read"),
                _ if is_macro || !is_compiled() => return None,
                Some(id) if read.binary_search(&id).is_err() || span.end <= program.function(id).name_span.end => {
                    return None;
                }
                Some(_) => "the code around it could not be read".into(),
                None => "it is in no function that could be read, as in a macro's definition".into(),
            };
            Some(self.handle(span, word, function, reason))
        };
        calls_among(text, language, has_prototypes, &written).into_iter().filter_map(unread).collect()
    }
}

/// A call in code, as opposed to a declaration, a directive, a comment or a string.
struct Written {
    at: usize,
    /// The innermost `#if` arm that holds it.
    arm: Option<Range<usize>>,
}

/// An `#if` arm that is open.
struct Arm {
    start: usize,
    /// It is `#if 0`.
    is_off: bool,
    /// How many calls came before it.
    earlier: usize,
}

fn calls_among(text: &str, language: Language, has_prototypes: bool, offsets: &BTreeMap<usize, Name>) -> Vec<Written> {
    let (mut calls, mut arms): (Vec<Written>, Vec<Arm>) = Default::default();
    let (mut recent, mut in_directive) = ([0; 2], false);
    let word = |at: usize| text[at..].split(|it: char| !it.is_ascii_alphanumeric() && it != '_').next().unwrap_or("");
    for (at, byte) in comments::code(text, language) {
        match byte {
            b'\n' if in_directive => in_directive = text[..at].trim_end_matches([' ', '\t']).ends_with('\\'),
            _ if in_directive || byte.is_ascii_whitespace() || !byte.is_ascii() => {}
            b'#' if language == Language::C => {
                in_directive = true;
                let line = text[at + 1..].lines().next().unwrap_or("").trim_start();
                if let Some(arm) = (line.starts_with("el") || line.starts_with("endif")).then(|| arms.pop()).flatten() {
                    for call in &mut calls[arm.earlier..] {
                        call.arm.get_or_insert(arm.start..at);
                    }
                }
                if line.starts_with("el") || line.starts_with("if") {
                    let is_off = line.split_whitespace().take(2).eq(["if", "0"]);
                    arms.push(Arm { start: at, is_off, earlier: calls.len() });
                }
            }
            _ => {
                if offsets.contains_key(&at) && arms.iter().all(|arm| !arm.is_off) {
                    let [earlier, before] = recent;
                    let is_type = |at: usize| !word(at).is_empty() && !LEADS.contains(&word(at));
                    let is_star = |at: usize| has_prototypes && text[at..].starts_with('*');
                    let is_declared = at > before
                        && (is_type(before)
                            && (has_prototypes || language != Language::Python || word(before) == "def")
                            || is_star(before) && (is_type(earlier) || is_star(earlier)));
                    calls.extend((!is_declared).then_some(Written { at, arm: None }));
                }
                recent = [recent[1], at];
            }
        }
    }
    calls
}
