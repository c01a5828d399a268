//! Finds the macros whose expansion may hold a word, without expanding any.

use std::sync::{Arc, PoisonError};

use gpulint_ir::{FileId, Language, Name};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Definition, defined_name, leading_word};
use crate::c::Family;
use crate::c::lexer::{directive_end, each_code_word, split_directive};
use crate::c::sieve::starts_arguments;
use crate::words::{each_word, hash};

/// For one file, the hash of each word in a definition with where that definition starts, sorted.
pub(super) type Mentions = Box<[(u32, u32)]>;

/// The macros that paste onto a fixed word, by that word: `GPU` under `cuda` for `#define GPU(name) cuda ## name`.
pub(super) type PastedParts = FxHashMap<&'static str, Vec<&'static str>>;

/// What a macro's definitions may call or expand, each with whether it is a macro too.
pub(super) type MacroWords = Arc<[(Name, bool)]>;

impl Family {
    /// The macros that lead to one of the words, at any depth. A path such as `cuda::Malloc` stands for parts
    /// that a macro could paste together.
    pub(crate) fn macros_naming(&self, words: &[Name]) -> Vec<Name> {
        let known = || self.macros.naming.lock().unwrap_or_else(PoisonError::into_inner);
        let found = known().get(words).cloned();
        found.unwrap_or_else(|| {
            let found = self.find_macros_naming(words);
            known().insert(words.into(), found.clone());
            found
        })
    }

    fn find_macros_naming(&self, words: &[Name]) -> Vec<Name> {
        let mut found: FxHashSet<&str> = FxHashSet::default();
        let mut pending: Vec<&str> = words.iter().filter_map(|path| path.rsplit(':').next()).collect();
        let mut halves = Vec::new();
        for api in
            pending.clone().into_iter().filter(|word| !self.macros.pasting.is_empty() && self.macros.is_reserved(word))
        {
            let (vendor, rest) = api.split_at(api.find(char::is_uppercase).unwrap_or(0));
            let mut pasting: Vec<&str> = self.macros_pasting(api).collect();
            if !vendor.is_empty() {
                pasting.extend(self.macros_mentioning(rest));
                halves.extend(self.macros_renaming(vendor).chain([vendor]).map(|start| format!("{start}::{rest}")));
            }
            pending.extend(pasting.into_iter().filter(|name| found.insert(name)));
        }
        found.extend(halves.iter().map(String::as_str));
        while let Some(word) = pending.pop() {
            let given =
                self.macros.given.iter().filter(|(_, value)| value.contains(word)).map(|(name, _)| name.as_str());
            let naming = self.macros_mentioning(word).chain(given);
            pending.extend(naming.filter(|name| self.macros.may_define(name) && found.insert(name)));
        }
        let mut found: Vec<Name> = found.into_iter().map(Name::from).collect();
        found.sort_unstable();
        found
    }

    /// Adds the words that any definition of the macros among these holds, at any depth.
    pub(crate) fn add_macro_words(&self, words: &mut Vec<Name>) {
        const MAX_WORDS: usize = 4096;
        let mut pending: Vec<Name> = words.iter().copied().filter(|word| self.macros.may_define(word)).collect();
        let (mut seen, written): (FxHashSet<Name>, _) = (words.iter().copied().collect(), words.len());
        while let Some(name) = pending.pop().filter(|_| words.len() < written + MAX_WORDS) {
            for &(word, is_macro) in self.macro_words(name).iter().filter(|(word, _)| seen.insert(*word)) {
                words.push(word);
                pending.extend(is_macro.then_some(word));
            }
        }
    }

    fn macro_words(&self, name: Name) -> MacroWords {
        const MAX_DEFINITIONS: usize = 16;
        if let Some(known) = self.macros.words.read().unwrap_or_else(PoisonError::into_inner).get(&name) {
            return Arc::clone(known);
        }
        let lines = self.macros.sites(&name).iter().take(MAX_DEFINITIONS).map(|&site| self.line_at(site));
        let written = lines.map(|line| parts(split_directive(line).1)).map(|(_, params, body)| (params, body));
        let (mut words, mut seen) = (Vec::new(), FxHashSet::default());
        for (params, body) in written.chain(self.macros.given.get(name.as_str()).map(|body| ("", body.as_str()))) {
            let params: FxHashSet<&str> = params.split(['(', ',']).map(str::trim_ascii).collect();
            each_code_word(body, |start, end| {
                let (word, after) = (&body[start..end], body[end..].trim_ascii_start());
                let is_last = after.is_empty() || after.starts_with("//") || after.starts_with("/*");
                let is_macro = self.macros.may_define(word);
                if (is_macro || (is_last || starts_arguments(after)) && !params.contains(word)) && seen.insert(word) {
                    words.push((Name::from(word), is_macro));
                }
            });
        }
        let mut known = self.macros.words.write().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(known.entry(name).or_insert_with(|| words.into()))
    }

    pub(in crate::c) fn macros_mentioning<'a>(&'a self, word: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let wanted = hash(word.as_bytes());
        let files = self.sources.holding(Language::C, word);
        files.into_iter().filter(|&file| !self.sources.macro_lines[file.0 as usize].is_empty()).flat_map(move |file| {
            let (mentions, text) = (self.mentions(file), self.sources.text(file));
            let from = &mentions[mentions.partition_point(|&(word, _)| word < wanted)..];
            let starts = from.iter().take_while(move |&&(word, _)| word == wanted);
            starts.map(|&(_, start)| defined_name(split_directive(&text[start as usize..]).1))
        })
    }

    fn mentions(&self, file: FileId) -> &Mentions {
        self.macros.mentions[file.0 as usize].get_or_init(|| {
            let (text, mut mentions, mut end) = (self.sources.text(file), Vec::new(), 0);
            // A macro does not mention itself or its parameters.
            const MAX_OWN_WORDS: usize = 32;
            let mut own: Vec<&[u8]> = Vec::new();
            for start in self.sources.macro_lines[file.0 as usize].iter().map(|line| line.start as usize) {
                if let ("define", rest) = split_directive(&text[start..])
                    && start >= end
                {
                    end = directive_end(text.as_bytes(), start);
                    let line = text.get(text.len() - rest.len()..end).unwrap_or_default();
                    let (name, params, body) = parts(line);
                    own.clear();
                    own.push(name.as_bytes());
                    each_word(params.as_bytes(), |_, param| own.extend((own.len() < MAX_OWN_WORDS).then_some(param)));
                    each_word(body.as_bytes(), |_, word| {
                        mentions.extend((!own.contains(&word)).then(|| (hash(word), start as u32)));
                    });
                }
            }
            mentions.sort_unstable();
            mentions.dedup();
            mentions.into()
        })
    }

    /// The macros that paste a fixed start or end of the word.
    fn macros_pasting<'a>(&'a self, word: &'a str) -> impl Iterator<Item = &'a str> {
        let parts = self.macros.pasted_parts.get_or_init(|| {
            let mut parts = PastedParts::default();
            for definition in self.macros.pasting.iter().filter_map(|&site| Definition::parse(self.line_at(site), site))
            {
                let sides = definition
                    .body
                    .windows(3)
                    .filter(|three| three[1].text == "##")
                    .flat_map(|three| [three[0], three[2]]);
                for fixed in sides.filter(|side| side.text.len() > 1 && definition.param(side).is_none()) {
                    parts
                        .entry(Name::from(fixed.text).as_str())
                        .or_default()
                        .push(Name::from(definition.name).as_str());
                }
            }
            parts
        });
        // `_create` ends too many of a project's own names to be a sign of the API.
        let splits = (1..word.len()).filter_map(|at| word.split_at_checked(at));
        let pieces =
            splits.flat_map(|(start, end)| [Some(start), end.starts_with(char::is_uppercase).then_some(end)]).flatten();
        pieces.filter_map(|piece| parts.get(piece)).flatten().copied()
    }
}

/// The name, parameters and body that follow `#define`.
fn parts(definition: &str) -> (&str, &str, &str) {
    let (name, after) = leading_word(definition);
    let (params, body) = after.split_once(')').filter(|_| after.starts_with('(')).unwrap_or(("", after));
    (name, params, body)
}
