//! The project's macros, and which definition a use of one means.

mod choose;
mod expand;
mod naming;

use std::sync::{Mutex, OnceLock, RwLock};

use gpulint_ir::{FileId, Language, Name};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Family;
use super::lexer::{Lexer, Token, begins_line, directive_end, split_directive, word_end};
use super::splices::may_cut_name;
use crate::Options;
use crate::project::sources::Sources;
use crate::words::hash;
pub(super) use choose::Taste;
pub(super) use expand::Expander;

/// A macro with more is left unexpanded.
const MAX_PARAMETERS: usize = 1024;

pub(super) struct Macros {
    reserved: FxHashSet<&'static str>,
    /// Those of [`Options::defines`].
    pub(super) given: FxHashMap<String, String>,
    /// Every `#define` and `#undef`, sorted. Some may turn out to be commented out.
    sites: Vec<Site>,
    /// The range of `sites` for each hash of a name.
    ranges: FxHashMap<u32, (u32, u32)>,
    /// A Bloom filter of those hashes. Every word of a body is tried, and this stays in the cache.
    filter: Vec<u64>,
    mentions: Vec<OnceLock<naming::Mentions>>,
    words: RwLock<FxHashMap<Name, naming::MacroWords>>,
    /// For the single words asked about, the macros that lead to each.
    naming: Mutex<FxHashMap<Box<[Name]>, Vec<Name>>>,
    /// For each file, the lines that macros in its bodies were found to mean.
    chosen: Vec<Mutex<choose::Chosen>>,
    /// The definitions that hold `##`.
    pasting: Vec<Site>,
    pasted_parts: OnceLock<naming::PastedParts>,
    /// For each `#define A B`, the hash of `B`. Sorted.
    renames: Vec<(u32, Site)>,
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
    /// `None` for one from the settings.
    site: Option<Site>,
    /// `None` for a macro without parentheses.
    params: Option<Vec<&'a str>>,
    /// The last parameter takes all remaining arguments.
    is_variadic: bool,
    body: Vec<Token<'a>>,
}

impl<'a> Definition<'a> {
    /// `None` for an `#undef`.
    fn parse(line: &'a str, site: Site) -> Option<Definition<'a>> {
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
        let is_usable = params.as_ref().is_none_or(|params| params.len() <= MAX_PARAMETERS);
        is_usable.then(|| Definition { name: name.text, site: Some(site), params, is_variadic, body: lexer.collect() })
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
        let sites_in = |file| {
            let site = move |line: &MacroLine| (Site { name_hash: line.name_hash, file, start: line.start }, *line);
            sources.macro_lines[file.0 as usize].iter().map(site)
        };
        let mut found: Vec<(Site, MacroLine)> = sources.of_language(Language::C).flat_map(sites_in).collect();
        found.sort_unstable_by_key(|&(site, _)| site);
        let mut renames: Vec<(u32, Site)> =
            found.iter().filter_map(|&(site, line)| Some((line.renames?, site))).collect();
        renames.sort_unstable();
        let mut ranges = FxHashMap::default();
        for (position, (site, _)) in (0..).zip(&found) {
            ranges.entry(site.name_hash).or_insert((position, position)).1 = position + 1;
        }
        let mut filter = vec![0; (found.len() / 4).next_power_of_two()];
        for &hash in ranges.keys() {
            let (word, bits) = filter_bits(hash, filter.len());
            filter[word] |= bits;
        }
        Macros {
            filter,
            reserved: options.reserved.iter().map(Name::as_str).collect(),
            given: options.defines.iter().cloned().collect(),
            sites: found.iter().map(|&(site, _)| site).collect(),
            pasting: found.iter().filter(|(_, line)| line.pastes).map(|&(site, _)| site).collect(),
            words: RwLock::default(),
            naming: Mutex::default(),
            pasted_parts: OnceLock::new(),
            chosen: sources.files.iter().map(|_| Mutex::default()).collect(),
            renames,
            ranges,
            mentions: sources.files.iter().map(|_| OnceLock::new()).collect(),
        }
    }

    /// Follows an edit that moved a file's lines and changed none of them.
    pub(super) fn move_lines(&mut self, file: FileId, moved: impl Fn(u32) -> u32) {
        let sites = self.sites.iter_mut().chain(&mut self.pasting).chain(self.renames.iter_mut().map(|(_, site)| site));
        sites.filter(|site| site.file == file).for_each(|site| site.start = moved(site.start));
        self.mentions[file.0 as usize].take();
        self.chosen.fill_with(Mutex::default);
    }

    pub(super) fn is_reserved(&self, name: &str) -> bool {
        self.reserved.contains(name)
    }

    fn sites(&self, name: &str) -> &[Site] {
        let hash = hash(name.as_bytes());
        let (word, bits) = filter_bits(hash, self.filter.len());
        let range = (self.filter[word] & bits == bits).then(|| self.ranges.get(&hash)).flatten();
        range.map_or(&[], |&(start, end)| &self.sites[start as usize..end as usize])
    }

    /// A number that changes at each of a file's own lines about the name.
    fn version(&self, name: &str, file: FileId, at: u32) -> usize {
        self.sites(name).partition_point(|site| (site.file, site.start) < (file, at))
    }

    /// A quick test that most words fail.
    pub(super) fn may_define(&self, name: &str) -> bool {
        (!self.sites(name).is_empty() || self.given.contains_key(name))
            && !self.is_reserved(name)
            && !super::vocabulary::is_never_expanded(name)
    }
}

fn filter_bits(hash: u32, words: usize) -> (usize, u64) {
    (hash as usize & (words - 1), 1 << (hash >> 26) | 1 << (hash >> 20 & 63))
}

/// A `#define` or `#undef`.
#[derive(Clone, Copy)]
pub(crate) struct MacroLine {
    name_hash: u32,
    start: u32,
    pastes: bool,
    /// The hash of the one word that it stands for.
    renames: Option<u32>,
}

/// Also says whether a line break may cut a name, which saves a pass over every file.
pub(crate) fn macro_lines(text: &str) -> (Vec<MacroLine>, bool) {
    let (bytes, mut lines) = (text.as_bytes(), Vec::<MacroLine>::new());
    // The line that a `##` would be in, and how far the text has been read for the ends of such lines.
    let (mut open, mut read) = (None, 0);
    let mut has_cut_name = false;
    for at in memchr::memchr2_iter(b'#', b'\\', bytes) {
        if bytes[at] == b'\\' {
            has_cut_name |= may_cut_name(bytes, at);
        } else if bytes.get(at + 1) == Some(&b'#') {
            if let Some(line) = open.take().and_then(|open: usize| lines.get_mut(open)) {
                read = directive_end(bytes, line.start as usize);
                line.pastes = at < read;
            }
        } else if begins_line(bytes, at)
            && let ("define" | "undef", rest) = split_directive(&text[at..])
        {
            open = (at >= read).then_some(lines.len());
            lines.push(MacroLine::new(at, rest));
        }
    }
    (lines, has_cut_name)
}

impl MacroLine {
    fn new(start: usize, after_keyword: &str) -> MacroLine {
        let (name, after) = leading_word(after_keyword);
        let (target, after) = leading_word(after);
        let next = after.bytes().find(|next| !matches!(next, b' ' | b'\t'));
        let is_rename = target.starts_with(|first: char| !first.is_ascii_digit())
            && next.is_none_or(|next| matches!(next, b'\n' | b'\r' | b'/'));
        let renames = is_rename.then(|| hash(target.as_bytes()));
        MacroLine { name_hash: hash(name.as_bytes()), start: start as u32, pastes: false, renames }
    }
}

fn leading_word(text: &str) -> (&str, &str) {
    let mut rest = text.trim_start_matches([' ', '\t']);
    while let Some(continued) = rest.strip_prefix('\\') {
        rest = continued.trim_ascii_start();
    }
    rest.split_at(word_end(rest.as_bytes(), 0))
}

pub(super) fn defined_name(after_keyword: &str) -> &str {
    leading_word(after_keyword).0
}

impl Family {
    /// Those of a file and its includes that may define or undefine the name.
    pub(super) fn definers_in_sight(&self, name: &str, file: FileId) -> impl Iterator<Item = FileId> {
        self.includes.in_sight(file, self.macros.sites(name), |site| site.file).into_iter().map(|sites| sites[0].file)
    }

    /// The macros that stand for exactly this word.
    pub(super) fn macros_renaming(&self, word: &str) -> impl Iterator<Item = &str> {
        let (wanted, renames) = (hash(word.as_bytes()), &self.macros.renames);
        let sites = renames[renames.partition_point(|entry| entry.0 < wanted)..]
            .iter()
            .take_while(move |entry| entry.0 == wanted);
        sites.map(|&(_, site)| defined_name(split_directive(self.line_at(site)).1))
    }

    /// Whether some definition of the macro closes more braces than it opens.
    pub(super) fn may_close_brace(&self, name: &str) -> bool {
        let closes = |line: &str| {
            let count = |brace: &str| Lexer::of_directive(line).filter(|token| token.text == brace).count();
            count("}") > count("{")
        };
        let given = self.macros.given.get(name).map(String::as_str);
        self.macros.sites(name).iter().map(|&site| self.line_at(site)).chain(given).any(closes)
    }

    fn line_at(&self, site: Site) -> &str {
        let text = self.sources.text(site.file);
        &text[site.start as usize..directive_end(text.as_bytes(), site.start as usize)]
    }
}
