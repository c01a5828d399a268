//! Finds the macros whose expansion may hold a word, without expanding any.

use gpulint_ir::{FileId, Language, Name};
use rustc_hash::FxHashSet;

use super::{Definition, defined_name};
use crate::c::Family;
use crate::c::includes::directives;
use crate::c::lexer::{directive_end, split_directive};
use crate::words::{each_word, hash};

/// For one file, the hash of each word in a definition with where that definition starts, sorted.
pub(super) type Mentions = Box<[(u32, u32)]>;

impl Family {
    /// The macros that lead to one of the words, at any depth.
    pub(crate) fn macros_naming(&self, words: &[&str]) -> Vec<&'static str> {
        let mut found: FxHashSet<&str> = FxHashSet::default();
        let mut pending: Vec<&str> = words.iter().filter_map(|path| path.rsplit(':').next()).collect();
        pending.extend(self.macros_pasting(&pending).into_iter().filter(|name| found.insert(name)));
        while let Some(word) = pending.pop() {
            let given =
                self.macros.given.iter().filter(|(_, value)| value.contains(word)).map(|(name, _)| name.as_str());
            let naming = self.macros_mentioning(word).chain(given);
            pending.extend(naming.filter(|name| self.macros.may_define(name) && found.insert(name)));
        }
        let mut found: Vec<&'static str> = found.into_iter().map(|name| Name::from(name).as_str()).collect();
        found.sort_unstable();
        found
    }

    fn macros_mentioning<'a>(&'a self, word: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let wanted = hash(word.as_bytes());
        let files = self.sources.words.files(word).filter(|&file| self.sources.get(file).language == Language::C);
        files.flat_map(move |file| {
            let (mentions, text) = (self.mentions(file), &self.sources.get(file).text);
            let from = &mentions[mentions.partition_point(|&(word, _)| word < wanted)..];
            let starts = from.iter().take_while(move |&&(word, _)| word == wanted);
            starts.map(|&(_, start)| defined_name(split_directive(&text[start as usize..]).1))
        })
    }

    fn mentions(&self, file: FileId) -> &Mentions {
        self.macros.mentions[file.0 as usize].get_or_init(|| {
            let (text, mut mentions, mut end) = (&self.sources.get(file).text, Vec::new(), 0);
            for (start, _, rest) in directives(text).filter(|&(_, keyword, _)| keyword == "define") {
                if start >= end {
                    end = directive_end(text.as_bytes(), start);
                    let name = defined_name(rest).as_bytes();
                    each_word(text.as_bytes().get(text.len() - rest.len()..end).unwrap_or_default(), |_, word| {
                        mentions.extend((word != name).then(|| (hash(word), start as u32)));
                    });
                }
            }
            mentions.sort_unstable();
            mentions.dedup();
            mentions.into()
        })
    }

    /// The macros that paste a fixed start or end of one of the words, as `cuda ## name` does.
    fn macros_pasting(&self, words: &[&str]) -> Vec<&str> {
        let definitions = self.macros.pasting.iter().filter_map(|&site| Definition::parse(self.line_at(site)));
        let makes_one = |definition: &Definition| {
            definition.body.windows(3).filter(|three| three[1].text == "##").any(|three| {
                let fixed = |at: usize| {
                    Some(three[at].text).filter(|text| text.len() > 1 && definition.param(&three[at]).is_none())
                };
                fixed(0).is_some_and(|start| words.iter().any(|word| word.starts_with(start)))
                    || fixed(2).is_some_and(|end| words.iter().any(|word| word.ends_with(end)))
            })
        };
        definitions.filter(makes_one).map(|definition| definition.name).collect()
    }
}
