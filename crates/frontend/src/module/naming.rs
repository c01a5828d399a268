//! Finds the functions that may name a path, under whatever name it was imported.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, PoisonError};

use gpulint_ir::{FileId, Function, FunctionId, FunctionKind, Language, Mentions, Name};

use super::{Modules, layout};
use crate::words::{self, is_word_byte};

/// How many times a name may be renamed or re-exported on its way to a file.
const MAX_HOPS: usize = 4;

/// The words that stand for something in each file.
type Spellings<'a> = BTreeMap<FileId, BTreeSet<&'a str>>;

/// A file's names for a word, each with the module that others could import it from. The empty module is any.
pub(super) type OtherNames = Arc<[(Name, Option<Name>)]>;

impl Modules {
    /// A function names `a::b::c` if it holds `c` and its file holds `b`, or what imports call them there.
    pub(crate) fn mentions(&self, language: Language, paths: &[Name], within: &dyn Fn(FileId) -> bool) -> Mentions {
        let mut spellings = Spellings::new();
        let mut qualifiers: BTreeMap<&str, Spellings> = BTreeMap::new();
        let holding = |word: &str| self.sources.holding(language, word);
        for path in paths {
            let mut segments = path.as_str().trim_end_matches('!').rsplit(':').filter(|segment| !segment.is_empty());
            let Some(last) = segments.next() else { continue };
            let mut files = holding(last);
            files.retain(|&file| within(file));
            if let Some(qualifier) = segments.next().filter(|_| !files.is_empty()) {
                let qualified =
                    qualifiers.entry(qualifier).or_insert_with(|| self.spread(language, qualifier, holding(qualifier)));
                // A package may offer at its top what it defines further down.
                let top = segments.next_back().filter(|_| language == Language::Python);
                files.retain(|file| qualified.contains_key(file) || top.is_some_and(|top| self.holds(*file, top)));
            }
            for (file, words) in self.spread(language, last, files) {
                spellings.entry(file).or_default().extend(words);
            }
        }
        spellings.retain(|&file, _| within(file));
        spellings.into_iter().map(|(file, words)| (file, words.into_iter().map(Name::from).collect())).collect()
    }

    pub(crate) fn may_share(&self, file: FileId, user: FileId) -> bool {
        let users = self.wholes(user);
        let is_named = |&whole: &FileId| {
            let module = module_name(&self.sources.get(whole).path);
            users.iter().any(|&user| self.may_import(user, module) || self.is_cython(user) && user == whole)
        };
        self.language(file) == Language::Rust || self.wholes(file).iter().any(is_named)
    }

    fn holds(&self, file: FileId, word: &str) -> bool {
        self.sources.words.contains(file, word)
    }

    /// Adds, to files that hold a word, their other names for it and the files that may import those from them.
    fn spread<'a>(&'a self, language: Language, word: &'a str, files: Vec<FileId>) -> Spellings<'a> {
        let mut found = Spellings::new();
        let mut pending: Vec<(FileId, &str)> = files.into_iter().map(|file| (file, word)).collect();
        for _ in 0..=MAX_HOPS {
            pending.retain(|&(file, word)| found.entry(file).or_default().insert(word));
            let mut exports: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
            for (file, word) in std::mem::take(&mut pending) {
                for &(name, offered) in self.other_names(file, word).iter() {
                    pending.push((file, name.as_str()));
                    if let Some(module) = offered {
                        exports.entry(name.as_str()).or_default().insert(module.as_str());
                    }
                }
            }
            for (name, modules) in exports {
                let mut files = self.sources.holding(language, name);
                files.retain(|file| !found.get(file).is_some_and(|words| words.contains(name)));
                // A Cython file also has the names of its `.pxd`, and of the files that it is included in.
                files
                    .retain(|&file| self.is_cython(file) || modules.iter().any(|module| self.may_import(file, module)));
                pending.extend(files.into_iter().map(|file| (file, name)));
            }
        }
        found
    }

    /// Every search asks about the same few words, so each file is read for each only once.
    fn other_names(&self, file: FileId, word: &str) -> OtherNames {
        let mut known = self.files[file.0 as usize].other_names.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(known.entry(word.into()).or_insert_with(|| {
            let module = Name::from(module_name(&self.sources.get(file).path));
            // A macro that names it can be called from anywhere.
            let macros = self.macros_naming(file, word).map(|name| (name, Some(Name::default())));
            let names = self.sources.offsets(file, word).filter_map(|at| self.bound_as(file, at, word));
            let names = names.map(|(name, is_exported)| (name, is_exported.then_some(module)));
            BTreeSet::from_iter(macros.chain(names)).into_iter().map(|(name, module)| (name.into(), module)).collect()
        }))
    }

    /// The name that an import, or an assignment of a bare path, gives to the word at this offset, and whether other
    /// files could import that name.
    fn bound_as<'a>(&'a self, file: FileId, at: usize, word: &'a str) -> Option<(&'a str, bool)> {
        let text = self.sources.text(file);
        if self.is_cython(file) && text[..at].ends_with(['"', '\'']) {
            return renamed_function(text, at, word).map(|name| (name, true));
        }
        let skip =
            |text: &'a str| &text[text.len() - words::after_blanks(text.as_bytes(), self.language(file)).len()..];
        let rest = text[at + word.len()..].trim_start_matches([' ', '\t']);
        let after = skip(rest);
        let alias = (first_word(after) == "as").then(|| first_word(skip(&after["as".len()..])));
        let ends_statement = after.starts_with(';') || rest.bytes().next().is_none_or(|next| b"\r\n#".contains(&next));
        if alias == Some("") || alias.is_none() && !ends_statement && !after.starts_with([',', ')', '}']) {
            return None;
        }
        if self.in_import(file, at) {
            return Some((alias.unwrap_or(word), true));
        }
        let name = ends_statement.then(|| assigned_name(text, at)).flatten()?;
        // Deeper than a `try` at the top level, it is most likely a local.
        Some((name, !line_before(text, at).starts_with(b"     ")))
    }

    fn in_import(&self, file: FileId, at: usize) -> bool {
        let source = self.sources.get(file);
        let ranges = self.files[file.0 as usize].imports.get_or_init(|| import_ranges(&source.text, source.language));
        ranges[..ranges.partition_point(|range| range.start <= at)].last().is_some_and(|range| at < range.end)
    }

    /// `super`, `crate` and `from . import` reach a module without naming it.
    fn may_import(&self, file: FileId, module: &str) -> bool {
        module.is_empty()
            || self.holds(file, module)
            || self.sources.get(file).path.split('/').any(|part| part == module)
    }

    pub(crate) fn functions_holding(&self, file: FileId, words: &[Name]) -> Vec<FunctionId> {
        let text = self.sources.text(file);
        let mut offsets: Vec<u32> =
            words.iter().flat_map(|word| self.sources.offsets(file, word)).map(|at| at as u32).collect();
        // Cython writes a type and a name side by side.
        let is_comment = |at: usize| line_before(text, at).trim_ascii_start().starts_with(b"#");
        let is_cython = self.is_cython(file);
        offsets.retain(|&at| {
            !if is_cython { is_comment(at as usize) } else { is_prose(text, at as usize, self.language(file)) }
        });
        if offsets.is_empty() {
            return Vec::new();
        }
        offsets.sort_unstable();
        offsets.retain(|&at| !self.module(file).is_in_long_string(at));
        let functions = &self.module(file).items.functions;
        let before = |offset: u32| offsets.partition_point(|&at| at < offset);
        let held = |index: usize| before(functions[index].span.start)..before(functions[index].span.end);
        let own_type = if self.language(file) == Language::Rust { "Self" } else { "cls" };
        let names_own_type = |function: &Function| {
            let code = &text[function.span.start as usize..function.span.end as usize];
            function.record.is_some_and(|record| words.contains(&record))
                && words::occurrences(code, own_type).next().is_some()
        };
        let names_one = |&index: &usize| !held(index).is_empty() || names_own_type(&functions[index]);
        let mut found: Vec<usize> = (0..functions.len()).filter(names_one).collect();
        // Python's top level spans its file, but runs only what lies outside functions.
        if self.language(file) == Language::Python
            && functions.first().is_some_and(|top| top.kind == FunctionKind::Initializer)
        {
            let mut outside = vec![true; offsets.len()];
            found.iter().skip(1).for_each(|&index| outside[held(index)].fill(false));
            if !offsets.iter().zip(outside).any(|(&at, outside)| outside && !self.in_import(file, at as usize)) {
                found.retain(|&index| index != 0);
            }
        }
        found.into_iter().map(|index| FunctionId { file, index: index as u32 }).collect()
    }
}

/// Whether a word is plainly in a comment or, in Python, in a sentence: two names never stand side by side in code.
fn is_prose(text: &str, at: usize, language: Language) -> bool {
    const KEYWORDS: &[&str] = &[
        "and", "as", "assert", "async", "await", "case", "class", "def", "del", "elif", "else", "except", "for",
        "from", "global", "if", "import", "in", "is", "lambda", "match", "nonlocal", "not", "or", "raise", "return",
        "type", "while", "with", "yield",
    ];
    let line = line_before(text, at).trim_ascii();
    if language == Language::Rust {
        return line.starts_with(b"//");
    }
    let is_name = |word: &[u8]| !word.is_empty() && !KEYWORDS.iter().any(|keyword| keyword.as_bytes() == word);
    let earlier = line.rsplit(|&byte| !is_word_byte(byte)).next().unwrap_or_default();
    let later = first_word(text[at + first_word(&text[at..]).len()..].trim_start_matches(' '));
    let is_quoted = line.ends_with(b"\"") || line.ends_with(b"'");
    line.starts_with(b"#")
        || is_quoted && memchr::memmem::find(line, b"attr(").is_none() && !line.contains(&b':')
        || is_name(earlier)
        || is_name(later.as_bytes())
}

/// What other files call this one when they import from it. Empty for the root of a crate or project.
fn module_name(path: &str) -> &str {
    let (folder, file) = layout::split(path);
    match file.split('.').next().unwrap_or(file) {
        "lib" | "main" if file.ends_with(".rs") => "",
        "__init__" | "mod" => layout::split(folder).1,
        stem => stem,
    }
}

/// Where a file's `import` or `use` statements are, going by their text alone.
fn import_ranges(text: &str, language: Language) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    let keywords: &[&str] = if language == Language::Rust { &["use", "extern"] } else { &["import", "cimport"] };
    for keyword in keywords {
        let mut end = 0;
        for at in words::occurrences(text, keyword) {
            let lead = line_before(text, at).trim_ascii();
            let is_statement = matches!(lead.last(), None | Some(b';' | b':' | b'{' | b'}' | b']' | b')'))
                || lead.ends_with(b"pub")
                || lead.ends_with("\u{feff}".as_bytes())
                || lead.ends_with(b"*/")
                || lead.split(|&byte| !is_word_byte(byte)).any(|word| word == b"from");
            let imports = *keyword != "extern"
                || words::after_blanks(&text.as_bytes()[at + keyword.len()..], language).starts_with(b"crate");
            if at >= end && is_statement && imports {
                end = at + statement_length(&text.as_bytes()[at..], language);
                ranges.push(at..end);
            }
        }
    }
    ranges.sort_unstable_by_key(|range| range.start);
    ranges
}

fn statement_length(text: &[u8], language: Language) -> usize {
    let (mut in_brackets, mut in_comment, mut continued) = (false, false, false);
    let ends = |&byte: &u8| {
        match byte {
            b'\n' | b'\r' if language == Language::Python && !in_brackets && !continued => return true,
            b'\n' | b'\r' => in_comment = false,
            _ if in_comment => {}
            b'#' | b'/' => in_comment = true,
            b';' | b')' | b'=' | b'"' => return true,
            _ => (in_brackets, continued) = (in_brackets || byte == b'(', byte == b'\\'),
        }
        false
    };
    text.iter().position(ends).unwrap_or(text.len())
}

/// The line up to this offset, cut short so that a huge line takes linear time.
fn line_before(text: &str, at: usize) -> &[u8] {
    const MAX_BYTES: usize = 256;
    let before = &text.as_bytes()[at.saturating_sub(MAX_BYTES)..at];
    &before[memchr::memrchr2(b'\n', b'\r', before).map_or(0, |end| end + 1)..]
}

fn first_word(text: &str) -> &str {
    &text[..text.bytes().take_while(|&byte| is_word_byte(byte)).count()]
}

/// The `create` of Cython's `int create "cudaStreamCreate"(…)`, given the offset of the name in quotes.
fn renamed_function<'a>(text: &'a str, at: usize, word: &str) -> Option<&'a str> {
    let before = text[..at - 1].trim_end();
    let name = &before[before.len() - before.bytes().rev().take_while(|&byte| is_word_byte(byte)).count()..];
    let is_declared = text.get(at + word.len() + 1..)?.trim_start().starts_with('(');
    Some(name).filter(|name| is_declared && !name.is_empty())
}

/// The `free` of `free = runtime.cudaFree` or `type Handle = sys::CUstream`, given the offset of the last word.
fn assigned_name(text: &str, at: usize) -> Option<&str> {
    let line = line_before(text, at);
    let equals = line.iter().rposition(|&byte| !is_word_byte(byte) && !b". :".contains(&byte))?;
    let target = std::str::from_utf8(&line[..equals]).ok()?.trim();
    let target = target.rsplit_once("type ").map_or(target, |(_, name)| name.trim_start());
    Some(target).filter(|target| line[equals] == b'=' && !target.is_empty() && first_word(target) == *target)
}
