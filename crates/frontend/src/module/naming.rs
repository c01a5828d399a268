//! Finds the functions that may name a path, under whatever name it was imported.

use std::collections::{BTreeMap, BTreeSet};

use gpulint_ir::{FileId, FunctionId, FunctionKind, Language, Name};
use rayon::prelude::*;

use super::{Modules, layout};
use crate::words::{self, is_word_byte};

/// How many times a name may be renamed or re-exported on its way to a file.
const MAX_HOPS: usize = 4;

/// The words that stand for something in each file.
type Spellings<'a> = BTreeMap<FileId, BTreeSet<&'a str>>;

impl Modules {
    /// A function names `a::b::c` if it holds `c` and its file holds `b`, or what imports call them there.
    pub(crate) fn functions_naming(
        &self,
        language: Language,
        paths: &[Name],
        within: &(dyn Fn(FileId) -> bool + Sync),
    ) -> Vec<FunctionId> {
        let mut spellings = Spellings::new();
        let mut qualifiers: BTreeMap<&str, Spellings> = BTreeMap::new();
        let holding = |word: &str| self.holding(language, word);
        for path in paths {
            let mut segments = path.as_str().rsplit(':').filter(|segment| !segment.is_empty());
            let Some(last) = segments.next() else { continue };
            let mut files = holding(last);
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
        let search = |(&file, words): (&FileId, &BTreeSet<&str>)| self.functions_holding(file, words);
        // A worker that waits for rayon runs other jobs meanwhile, and deadlocks if its caller holds a lock they need.
        if rayon::current_thread_index().is_some() {
            spellings.iter().flat_map(search).collect()
        } else {
            spellings.par_iter().flat_map_iter(search).collect()
        }
    }

    fn holds(&self, file: FileId, word: &str) -> bool {
        self.sources.words.contains(file, word)
    }

    fn holding(&self, language: Language, word: &str) -> Vec<FileId> {
        self.sources.words.files(word).filter(|&file| self.language(file) == language).collect()
    }

    /// Adds, to files that hold a word, their other names for it and the files that may import those from them.
    fn spread<'a>(&'a self, language: Language, word: &'a str, files: Vec<FileId>) -> Spellings<'a> {
        let mut found = Spellings::new();
        let mut pending: Vec<(FileId, &str)> = files.into_iter().map(|file| (file, word)).collect();
        for _ in 0..=MAX_HOPS {
            pending.retain(|&(file, word)| found.entry(file).or_default().insert(word));
            let mut exports: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
            for (file, word) in std::mem::take(&mut pending) {
                let source = self.sources.get(file);
                for name in words::occurrences(&source.text, word).filter_map(|at| bound_as(&source.text, at, word)) {
                    pending.push((file, name));
                    exports.entry(name).or_default().insert(module_name(&source.path));
                }
            }
            for (name, modules) in exports {
                let mut files = self.holding(language, name);
                files.retain(|file| !found.get(file).is_some_and(|words| words.contains(name)));
                files.retain(|&file| modules.iter().any(|module| self.may_import(file, module)));
                pending.extend(files.into_iter().map(|file| (file, name)));
            }
        }
        found
    }

    /// `super`, `crate` and `from . import` reach a module without naming it.
    fn may_import(&self, file: FileId, module: &str) -> bool {
        module.is_empty()
            || self.holds(file, module)
            || self.sources.get(file).path.split('/').any(|part| part == module)
    }

    fn functions_holding(&self, file: FileId, words: &BTreeSet<&str>) -> Vec<FunctionId> {
        let text = &self.sources.get(file).text;
        let words: Vec<&str> = words.iter().copied().collect();
        let mut offsets: Vec<u32> = words::positions(text, &words).into_values().flatten().collect();
        offsets.sort_unstable();
        let functions = &self.module(file).items.functions;
        let before = |offset: u32| offsets.partition_point(|&at| at < offset);
        let held = |index: usize| before(functions[index].span.start)..before(functions[index].span.end);
        let mut found: Vec<usize> = (0..functions.len()).filter(|&index| !held(index).is_empty()).collect();
        // Python's top level spans its file, but runs only what lies outside functions.
        if self.language(file) == Language::Python
            && functions.first().is_some_and(|top| top.kind == FunctionKind::Initializer)
        {
            let mut outside = vec![true; offsets.len()];
            found.iter().skip(1).for_each(|&index| outside[held(index)].fill(false));
            if !offsets.iter().zip(outside).any(|(&at, outside)| outside && !in_import(text, at as usize)) {
                found.retain(|&index| index != 0);
            }
        }
        found.into_iter().map(|index| FunctionId { file, index: index as u32 }).collect()
    }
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

/// Enough to reach the start of any real import, and little enough that a huge line stays linear.
const LOOK_BACK: usize = 16 << 10;

fn line_before(text: &str, at: usize) -> &[u8] {
    let before = &text.as_bytes()[at.saturating_sub(LOOK_BACK)..at];
    &before[memchr::memrchr2(b'\n', b'\r', before).map_or(0, |end| end + 1)..]
}

/// Whether only a list of names lies between an `import` or `use` and this offset.
fn in_import(text: &str, at: usize) -> bool {
    let before = &text.as_bytes()[at.saturating_sub(LOOK_BACK)..at];
    let mut follows_word = true;
    let mut end = before.len();
    while let Some(&byte) = before[..end].last() {
        let length = before[..end].iter().rev().take_while(|&&byte| is_word_byte(byte)).count();
        match &before[end - length..end] {
            b"import" | b"use" | b"crate" if follows_word && before.get(end) != Some(&b':') => return true,
            b"import" | b"use" => return true,
            b"as" => follows_word = false,
            [] if byte.is_ascii_whitespace() || byte == b'\\' => {}
            [] if byte == b'(' && !before[..end - 1].trim_ascii_end().ends_with(b"import") => return false,
            [] if b",.:{}(*".contains(&byte) => follows_word = false,
            [] => return false,
            // Two words in a row are the end of one statement and the start of another.
            _ if follows_word
                && !text.as_bytes()[at - (before.len() - end)..].trim_ascii_start().starts_with(b"as ") =>
            {
                return false;
            }
            _ => follows_word = true,
        }
        end -= length.max(1);
    }
    false
}

/// The name that an import, or an assignment of a bare path, gives to the word at this offset.
fn bound_as<'a>(text: &'a str, at: usize, word: &'a str) -> Option<&'a str> {
    let first_word = |text: &'a str| &text[..text.bytes().take_while(|&byte| is_word_byte(byte)).count()];
    let after = text[at + word.len()..].trim_start_matches([' ', '\t']);
    if let Some(alias) = after.strip_prefix("as ") {
        return in_import(text, at).then(|| first_word(alias.trim_start())).filter(|alias| !alias.is_empty());
    }
    if !after.bytes().next().is_none_or(|next| b"\r\n#,;)}".contains(&next)) {
        return None;
    }
    if in_import(text, at) {
        return Some(word);
    }
    let line = line_before(text, at);
    let equals = line.iter().rposition(|&byte| !is_word_byte(byte) && !b". :".contains(&byte))?;
    let target = std::str::from_utf8(&line[..equals]).ok()?.trim();
    let target = target.rsplit_once("type ").map_or(target, |(_, name)| name);
    let is_alias = line[equals] == b'=' && !after.starts_with([',', ')']) && first_word(target) == target;
    Some(target).filter(|target| is_alias && !target.is_empty())
}
