//! The project's macros, and which definition a use of one means.

mod expand;
mod naming;

use std::cmp::Reverse;
use std::sync::OnceLock;

use gpulint_ir::{FileId, Language, Name};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Family;
use super::includes::directives;
use super::lexer::{Lexer, Token, directive_end, split_directive, word_end};
use crate::Options;
use crate::project::sources::Sources;
use crate::words::hash;
pub(super) use expand::expand;

pub(super) struct Macros {
    reserved: FxHashSet<&'static str>,
    /// Those of [`Options::defines`].
    pub(super) given: FxHashMap<String, String>,
    /// Every `#define` and `#undef`, sorted. Some may turn out to be commented out.
    sites: Vec<Site>,
    /// The range of `sites` for each hash of a name.
    ranges: FxHashMap<u32, (u32, u32)>,
    mentions: Vec<OnceLock<naming::Mentions>>,
    pasting: Vec<Site>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Site {
    name_hash: u32,
    file: FileId,
    start: u32,
}

/// A parsed `#define`.
struct Definition<'a> {
    name: &'a str,
    /// `None` for a macro without parentheses.
    params: Option<Vec<&'a str>>,
    /// The last parameter takes all remaining arguments.
    is_variadic: bool,
    body: Vec<Token<'a>>,
}

impl<'a> Definition<'a> {
    /// `None` for an `#undef`.
    fn parse(line: &'a str) -> Option<Definition<'a>> {
        let ("define", rest) = split_directive(line) else { return None };
        let mut lexer = Lexer::of_directive(rest);
        let name = lexer.next()?;
        let (mut params, mut is_variadic) = (None, false);
        if rest.as_bytes().get(name.end as usize) == Some(&b'(') {
            let (names, mut after_name) = (params.insert(Vec::new()), false);
            for token in lexer.by_ref().take_while(|token| token.text != ")") {
                is_variadic |= token.text == "...";
                match token.text {
                    "..." if !after_name => names.push("__VA_ARGS__"),
                    text if token.is_word() => names.push(text),
                    _ => {}
                }
                after_name = token.is_word();
            }
        }
        Some(Definition { name: name.text, params, is_variadic, body: lexer.collect() })
    }

    fn param(&self, token: &Token) -> Option<usize> {
        self.params.as_ref().filter(|_| token.is_word())?.iter().position(|&param| param == token.text)
    }

    fn agrees_with(&self, other: &Definition) -> bool {
        let same =
            |(a, b): (&Token, &Token)| self.param(a) == other.param(b) && (self.param(a).is_some() || a.text == b.text);
        self.params.as_ref().map(Vec::len) == other.params.as_ref().map(Vec::len)
            && self.body.len() == other.body.len()
            && self.body.iter().zip(&other.body).all(same)
    }
}

impl Macros {
    pub(super) fn new(sources: &Sources, options: &Options) -> Macros {
        let files: Vec<FileId> = sources.of_language(Language::C).collect();
        let mut found: Vec<(Site, bool)> =
            files.par_iter().flat_map_iter(|&file| sites_in(file, &sources.get(file).text)).collect();
        found.par_sort_unstable();
        let mut ranges = FxHashMap::default();
        for (position, (site, _)) in (0..).zip(&found) {
            ranges.entry(site.name_hash).or_insert((position, position)).1 = position + 1;
        }
        Macros {
            reserved: options.reserved.iter().map(Name::as_str).collect(),
            given: options.defines.iter().cloned().collect(),
            sites: found.iter().map(|&(site, _)| site).collect(),
            pasting: found.iter().filter(|(_, pastes)| *pastes).map(|&(site, _)| site).collect(),
            ranges,
            mentions: sources.files.iter().map(|_| OnceLock::new()).collect(),
        }
    }

    pub(super) fn is_reserved(&self, name: &str) -> bool {
        self.reserved.contains(name)
    }

    fn sites(&self, name: &str) -> &[Site] {
        let range = self.ranges.get(&hash(name.as_bytes()));
        range.map_or(&[], |&(start, end)| &self.sites[start as usize..end as usize])
    }

    /// A quick test that most words fail.
    pub(super) fn may_define(&self, name: &str) -> bool {
        (!self.sites(name).is_empty() || self.given.contains_key(name))
            && !self.is_reserved(name)
            && !super::vocabulary::is_never_expanded(name)
    }
}

/// Each with whether it pastes tokens.
fn sites_in(file: FileId, text: &str) -> impl Iterator<Item = (Site, bool)> {
    let mut pastes = memchr::memmem::find_iter(text.as_bytes(), "##").peekable();
    let lines = directives(text).filter(|(_, keyword, _)| matches!(*keyword, "define" | "undef"));
    let mut last_end = 0;
    lines.map(move |(start, _, rest)| {
        while pastes.next_if(|&at| at < start).is_some() {}
        let pastes = start >= last_end
            && pastes.peek().is_some_and(|&at| {
                last_end = directive_end(text.as_bytes(), start);
                at < last_end
            });
        (Site { name_hash: hash(defined_name(rest).as_bytes()), file, start: start as u32 }, pastes)
    })
}

fn defined_name(after_keyword: &str) -> &str {
    let rest = after_keyword.trim_start_matches([' ', '\t', '\\', '\r', '\n']);
    &rest[..word_end(rest.as_bytes(), 0)]
}

impl Family {
    fn line_at(&self, site: Site) -> &str {
        let text = &self.sources.get(site.file).text;
        &text[site.start as usize..directive_end(text.as_bytes(), site.start as usize)]
    }

    fn is_live(&self, site: Site, name: &str) -> bool {
        self.layout(site.file).has_definition_at(site.start)
            && defined_name(split_directive(self.line_at(site)).1) == name
    }

    /// Of definitions that `#if` chooses between, the one that does GPU work, or else the most.
    fn preferred<'a>(&self, definitions: impl Iterator<Item = Definition<'a>>) -> Option<Definition<'a>> {
        definitions.min_by_key(|definition| {
            let names_api = definition.body.iter().any(|token| self.macros.is_reserved(token.text));
            let runs_argument = definition.body.iter().any(|token| definition.param(token).is_some());
            Reverse((names_api, runs_argument, definition.body.len()))
        })
    }

    /// What `name` is after these lines of one file: the preferred definition since the last `#undef`.
    fn defined_by(&self, sites: &[Site], name: &str) -> Option<Definition<'_>> {
        let live = sites.iter().rev().filter(|&&site| self.is_live(site, name));
        self.preferred(live.map_while(|&site| Definition::parse(self.line_at(site))))
    }

    /// The definition that `name` has at an offset of a file.
    fn definition<'a>(&'a self, name: &'a str, file: FileId, at: u32) -> Option<Definition<'a>> {
        if let Some(value) = self.macros.given.get(name) {
            let body = Lexer::of_directive(value).collect();
            return Some(Definition { name, params: None, is_variadic: false, body });
        }
        let by_file = self.macros.sites(name).chunk_by(|a, b| a.file == b.file);
        if let Some(own) = by_file.clone().find(|sites| sites[0].file == file) {
            let before = &own[..own.partition_point(|site| site.start < at)];
            if before.iter().any(|&site| self.is_live(site, name)) {
                return self.defined_by(before, name);
            }
        }
        let others = by_file.filter(|sites| sites[0].file != file);
        let in_sight = others.clone().filter(|sites| self.includes.reaches(file, sites[0].file));
        if let Some(found) = self.preferred(in_sight.filter_map(|sites| self.defined_by(sites, name))) {
            return Some(found);
        }
        // Out of sight, `#define min(a, b)` or another program's `#define N 4` would do more harm than good.
        if !name.bytes().any(|byte| byte.is_ascii_uppercase()) || name.len() < 4 {
            return None;
        }
        let shared =
            |other: FileId| self.is_header(other) || (self.is_header(file) && self.includes.reaches(other, file));
        let mut elsewhere =
            others.filter(|sites| shared(sites[0].file)).filter_map(|sites| self.defined_by(sites, name));
        elsewhere.next().filter(|first| elsewhere.all(|other| first.agrees_with(&other)))
    }
}
