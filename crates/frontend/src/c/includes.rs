//! Which files a file includes, worked out with no build.

use std::sync::{Arc, OnceLock};

use gpulint_ir::{FileId, Language};
use rustc_hash::{FxHashMap, FxHashSet};

use super::lexer::{begins_line, split_directive};
use crate::paths::follow;
use crate::project::sources::Sources;

pub(super) struct Includes {
    pub(super) sources: Arc<Sources>,
    folders: Vec<String>,
    by_file_name: FxHashMap<Box<str>, Vec<FileId>>,
    direct: Vec<OnceLock<Box<[FileId]>>>,
    closures: Vec<OnceLock<Closure>>,
    /// For each file, those that include it directly.
    reversed: OnceLock<Vec<Vec<FileId>>>,
}

/// A file with all that it includes, in whichever form is smaller.
enum Closure {
    /// Sorted.
    Few(Box<[FileId]>),
    /// One bit for each file of the project.
    Many(Box<[u64]>),
}

impl Includes {
    pub(super) fn new(sources: Arc<Sources>, folders: Vec<String>) -> Includes {
        let mut by_file_name: FxHashMap<Box<str>, Vec<FileId>> = FxHashMap::default();
        for file in sources.of_language(Language::C) {
            by_file_name.entry(file_name(&sources.get(file).path).into()).or_default().push(file);
        }
        let direct = sources.files.iter().map(|_| OnceLock::new()).collect();
        let closures = sources.files.iter().map(|_| OnceLock::new()).collect();
        Includes { sources, folders, by_file_name, direct, closures, reversed: OnceLock::new() }
    }

    /// Whether `file` is `other`, or includes it at any depth.
    pub(super) fn reaches(&self, file: FileId, other: FileId) -> bool {
        file == other
            || match self.closure(file) {
                Closure::Few(files) => files.binary_search(&other).is_ok(),
                Closure::Many(bits) => bits[other.0 as usize / 64] >> (other.0 % 64) & 1 == 1,
            }
    }

    /// The files that reach this one, in order. The first call reads every file's includes.
    pub(super) fn includers(&self, file: FileId) -> Vec<FileId> {
        let reversed = self.reversed.get_or_init(|| {
            let mut reversed = vec![Vec::new(); self.direct.len()];
            for user in self.sources.of_language(Language::C) {
                self.direct(user).iter().for_each(|header| reversed[header.0 as usize].push(user));
            }
            reversed
        });
        let (mut files, mut seen, mut next) = (vec![file], FxHashSet::from_iter([file]), 0);
        while let Some(header) = files.get(next).copied() {
            files.extend(reversed[header.0 as usize].iter().filter(|&&user| seen.insert(user)));
            next += 1;
        }
        files.sort_unstable();
        files
    }

    /// The entries of a list that belong to `file` or to what it includes. The list is sorted by `file_of`.
    pub(super) fn in_sight<'e, T>(
        &self,
        file: FileId,
        entries: &'e [T],
        file_of: impl Fn(&T) -> FileId,
    ) -> Vec<&'e [T]> {
        const FASTER_TO_SCAN: usize = 16;
        if entries.len() > FASTER_TO_SCAN
            && let Closure::Few(files) = self.closure(file)
            && files.len() < entries.len()
        {
            let position = |file: u32| entries.partition_point(|entry| file_of(entry).0 < file);
            let runs = files.iter().map(|file| &entries[position(file.0)..position(file.0 + 1)]);
            return runs.filter(|run| !run.is_empty()).collect();
        }
        entries.chunk_by(|a, b| file_of(a) == file_of(b)).filter(|run| self.reaches(file, file_of(&run[0]))).collect()
    }

    /// Includes count under any `#if`.
    pub(super) fn direct(&self, file: FileId) -> &[FileId] {
        self.direct[file.0 as usize].get_or_init(|| {
            let lines = directives(self.sources.text(file)).filter(|&(_, keyword, _)| keyword == "include");
            lines.filter_map(|(_, _, rest)| self.resolve(file, rest)).collect()
        })
    }

    /// How many leading folders two files share.
    pub(super) fn nearness(&self, file: FileId, other: FileId) -> usize {
        let (a, b) = (self.sources.get(file).path.as_bytes(), self.sources.get(other).path.as_bytes());
        let same = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0).take_while(|(a, b)| a == b).count() * 8;
        let same = same + a[same..].iter().zip(&b[same..]).take_while(|(a, b)| a == b).count();
        a[..same].iter().filter(|&&byte| byte == b'/').count()
    }

    fn closure(&self, file: FileId) -> &Closure {
        self.closures[file.0 as usize].get_or_init(|| {
            let mut seen = vec![0u64; self.direct.len().div_ceil(64)];
            let (mut pending, mut files, mut is_listed) = (vec![file], Vec::new(), true);
            while let Some(next) = pending.pop() {
                let (word, bit) = (next.0 as usize / 64, 1 << (next.0 % 64));
                if seen[word] & bit != 0 {
                    continue;
                }
                seen[word] |= bit;
                files.push(next);
                if let Some(Closure::Many(known)) = self.closures[next.0 as usize].get() {
                    seen.iter_mut().zip(known).for_each(|(seen, known)| *seen |= known);
                    is_listed = false;
                } else {
                    pending.extend(self.direct(next));
                }
            }
            if !is_listed || files.len() > 2 * seen.len() {
                return Closure::Many(seen.into());
            }
            files.sort_unstable();
            Closure::Few(files.into())
        })
    }

    pub(super) fn resolve(&self, from: FileId, rest: &str) -> Option<FileId> {
        let rest = rest.trim_ascii_start();
        let is_quoted = rest.starts_with('"');
        let written = rest.strip_prefix(['"', '<'])?.split(['"', '>', '\n', '\r']).next()?.replace('\\', "/");
        let namesakes = self.by_file_name.get(file_name(&written))?;
        let own_folder = self.sources.get(from).path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let folders = is_quoted.then_some(own_folder).into_iter().chain(self.folders.iter().map(String::as_str));
        let mut exact = folders.filter_map(|folder| self.sources.find(&follow(folder, &written)));
        exact.next().or_else(|| {
            let suffix = follow("", &written);
            let ends_so = |&file: &FileId| {
                let before = self.sources.get(file).path.strip_suffix(&suffix);
                file != from && before.is_some_and(|before| before.is_empty() || before.ends_with('/'))
            };
            // Of several, a build most likely means the nearest. A tie is left unresolved.
            // Files are sorted by path, so the nearest are neighbours.
            let (before, after) = namesakes.split_at(namesakes.partition_point(|&file| file < from));
            let before = before.iter().rev().copied().filter(ends_so).take(2);
            let matches = before.chain(after.iter().copied().filter(ends_so).take(2));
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
