//! Which files a file includes, worked out with no build.

use std::sync::{Arc, OnceLock};

use gpulint_ir::{FileId, Language};
use rustc_hash::FxHashMap;

use super::lexer::{begins_line, split_directive};
use crate::project::sources::Sources;

pub(super) struct Includes {
    sources: Arc<Sources>,
    folders: Vec<String>,
    by_file_name: FxHashMap<Box<str>, Vec<FileId>>,
    direct: Vec<OnceLock<Box<[FileId]>>>,
    /// One bit for each file.
    closures: Vec<OnceLock<Box<[u64]>>>,
}

impl Includes {
    pub(super) fn new(sources: Arc<Sources>, folders: Vec<String>) -> Includes {
        let mut by_file_name: FxHashMap<Box<str>, Vec<FileId>> = FxHashMap::default();
        for file in sources.of_language(Language::C) {
            by_file_name.entry(file_name(&sources.get(file).path).into()).or_default().push(file);
        }
        let direct = sources.files.iter().map(|_| OnceLock::new()).collect();
        let closures = sources.files.iter().map(|_| OnceLock::new()).collect();
        Includes { sources, folders, by_file_name, direct, closures }
    }

    /// Whether `file` is `other`, or includes it at any depth.
    pub(super) fn reaches(&self, file: FileId, other: FileId) -> bool {
        file == other || self.closure(file)[other.0 as usize / 64] >> (other.0 % 64) & 1 == 1
    }

    /// Includes count under any `#if`.
    pub(super) fn direct(&self, file: FileId) -> &[FileId] {
        self.direct[file.0 as usize].get_or_init(|| {
            let lines = directives(&self.sources.get(file).text).filter(|&(_, keyword, _)| keyword == "include");
            lines.filter_map(|(_, _, rest)| self.resolve(file, rest)).collect()
        })
    }

    /// How many leading folders two files share.
    pub(super) fn nearness(&self, file: FileId, other: FileId) -> usize {
        let (a, b) = (self.sources.get(file).path.bytes(), self.sources.get(other).path.bytes());
        a.zip(b).take_while(|(a, b)| a == b).filter(|&(byte, _)| byte == b'/').count()
    }

    fn closure(&self, file: FileId) -> &[u64] {
        self.closures[file.0 as usize].get_or_init(|| {
            let mut seen = vec![0u64; self.direct.len().div_ceil(64)];
            let mut pending = vec![file];
            while let Some(next) = pending.pop() {
                for &included in self.direct(next) {
                    let (word, bit) = (included.0 as usize / 64, 1 << (included.0 % 64));
                    if seen[word] & bit != 0 {
                        continue;
                    }
                    seen[word] |= bit;
                    match self.closures[included.0 as usize].get() {
                        Some(known) => seen.iter_mut().zip(known).for_each(|(seen, known)| *seen |= known),
                        None => pending.push(included),
                    }
                }
            }
            seen.into()
        })
    }

    fn resolve(&self, from: FileId, rest: &str) -> Option<FileId> {
        let rest = rest.trim_ascii_start();
        let is_quoted = rest.starts_with('"');
        let written = rest.strip_prefix(['"', '<'])?.split(['"', '>', '\n', '\r']).next()?.replace('\\', "/");
        let namesakes = self.by_file_name.get(file_name(&written))?;
        let own_folder = self.sources.get(from).path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let folders = is_quoted.then_some(own_folder).into_iter().chain(self.folders.iter().map(String::as_str));
        let mut exact = folders.filter_map(|folder| self.sources.find(&join(folder, &written)));
        exact.next().or_else(|| {
            let suffix = join("", &written);
            let ends_so = |&file: &FileId| {
                let before = self.sources.get(file).path.strip_suffix(&suffix);
                file != from && before.is_some_and(|before| before.is_empty() || before.ends_with('/'))
            };
            // Of several, a build most likely means the nearest. A tie is left unresolved.
            let matches = namesakes.iter().copied().filter(ends_so);
            let best = matches.clone().map(|file| self.nearness(from, file)).max()?;
            let mut nearest = matches.filter(|&file| self.nearness(from, file) == best);
            nearest.next().filter(|_| nearest.next().is_none())
        })
    }
}

/// The offset, keyword and following text of each line that starts with `#`, even inside a block comment.
pub(super) fn directives(text: &str) -> impl Iterator<Item = (usize, &str, &str)> {
    let starts = memchr::memchr_iter(b'#', text.as_bytes()).filter(|&at| begins_line(text.as_bytes(), at));
    starts.map(|at| {
        let (keyword, rest) = split_directive(&text[at..]);
        (at, keyword, rest)
    })
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

fn join(folder: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}
