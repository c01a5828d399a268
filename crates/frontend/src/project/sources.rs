//! The files of a project, and what went wrong with them.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use gpulint_ir::{FileId, Language};

use crate::c::{self, MacroLine};
use crate::words::{self, Concordance, WordIndex};

/// One file of a project.
#[derive(Clone, Debug)]
pub struct SourceFile {
    /// Relative to the project root, with `/`.
    pub path: String,
    pub language: Language,
    pub text: String,
}

/// A file with what every check needs of it. Making one as soon as the text is read finds the text in the cache.
#[derive(Clone)]
pub struct IndexedFile {
    source: SourceFile,
    digest: Digest,
}

#[derive(Clone)]
struct Digest {
    hashes: Vec<u32>,
    macro_lines: Vec<MacroLine>,
    rewritten: Option<Box<str>>,
}

impl From<SourceFile> for IndexedFile {
    fn from(source: SourceFile) -> IndexedFile {
        IndexedFile { digest: source.digest(), source }
    }
}

impl std::ops::Deref for IndexedFile {
    type Target = SourceFile;

    fn deref(&self) -> &SourceFile {
        &self.source
    }
}

impl SourceFile {
    fn digest(&self) -> Digest {
        let (macro_lines, has_cut_name) =
            if self.language == Language::C { c::macro_lines(&self.text) } else { Default::default() };
        let rewritten = has_cut_name.then(|| c::with_whole_names(&self.text)).flatten();
        let macro_lines = rewritten.as_deref().map_or(macro_lines, |text| c::macro_lines(text).0);
        Digest { hashes: words::hashes_in(rewritten.as_deref().unwrap_or(&self.text)), macro_lines, rewritten }
    }
}

pub(crate) struct Sources {
    /// Sorted by path.
    pub(crate) files: Vec<SourceFile>,
    pub(crate) macro_lines: Vec<Vec<MacroLine>>,
    pub(crate) words: WordIndex,
    /// For the few files in which a line break cuts a name, the text with that name whole.
    rewritten: Vec<Option<Box<str>>>,
    searches: Vec<Searches>,
    skipped: Mutex<BTreeMap<FileId, String>>,
}

#[derive(Default)]
struct Searches {
    count: AtomicUsize,
    concordance: OnceLock<Concordance>,
}

impl Sources {
    pub(crate) fn new(mut files: Vec<IndexedFile>) -> Sources {
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        let parts = |IndexedFile { source, digest }| (source, digest.hashes, digest.macro_lines, digest.rewritten);
        let (files, hashes, macro_lines, rewritten): (Vec<_>, _, _, _) = files.into_iter().map(parts).collect();
        Sources {
            searches: files.iter().map(|_| Searches::default()).collect(),
            files,
            macro_lines,
            rewritten,
            words: WordIndex::new(hashes),
            skipped: Mutex::default(),
        }
    }

    pub(crate) fn replace(&mut self, file: FileId, text: String) {
        let at = file.0 as usize;
        (self.files[at].text, self.searches[at]) = (text, Searches::default());
        let Digest { hashes, macro_lines, rewritten } = self.files[at].digest();
        self.words.replace(file, hashes);
        (self.macro_lines[at], self.rewritten[at]) = (macro_lines, rewritten);
        self.forgive(file);
    }

    /// Takes a file off the list of those skipped.
    pub(crate) fn forgive(&self, file: FileId) {
        self.skipped.lock().unwrap_or_else(PoisonError::into_inner).remove(&file);
    }

    pub(crate) fn get(&self, file: FileId) -> &SourceFile {
        &self.files[file.0 as usize]
    }

    /// What is searched and parsed. Its tokens are where they are in the text as written.
    pub(crate) fn text(&self, file: FileId) -> &str {
        self.rewritten[file.0 as usize].as_deref().unwrap_or(&self.get(file).text)
    }

    pub(crate) fn find(&self, path: &str) -> Option<FileId> {
        self.files.binary_search_by(|file| file.path.as_str().cmp(path)).ok().map(|index| FileId(index as u32))
    }

    /// In order.
    pub(crate) fn holding(&self, language: Language, word: &str) -> Vec<FileId> {
        let mut files = self.words.files(word);
        files.retain(|&file| self.get(file).language == language);
        files
    }

    pub(crate) fn of_language(&self, language: Language) -> impl Iterator<Item = FileId> {
        (0..self.files.len() as u32).map(FileId).filter(move |&file| self.get(file).language == language)
    }

    /// Where a file holds an identifier, in order.
    pub(crate) fn offsets<'a>(&'a self, file: FileId, word: &'a str) -> impl Iterator<Item = usize> + 'a {
        /// A concordance costs about as much to build as this many searches.
        const WORTHWHILE: usize = 24;
        let (text, searches) = (self.text(file), &self.searches[file.0 as usize]);
        let is_busy =
            searches.concordance.get().is_some() || searches.count.fetch_add(1, Ordering::Relaxed) >= WORTHWHILE;
        let listed = is_busy.then(|| searches.concordance.get_or_init(|| Concordance::new(text)).offsets(text, word));
        let searched = (!is_busy).then(|| words::occurrences(text, word));
        listed.into_iter().flatten().chain(searched.into_iter().flatten())
    }

    /// Runs some work on a file. If it fails or panics, the file is listed as skipped.
    pub(crate) fn attempt<T>(&self, file: FileId, work: impl FnOnce() -> Result<T, String>) -> Option<T> {
        let reason = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(done)) => return Some(done),
            Ok(Err(reason)) => reason,
            Err(panic) => {
                let message = panic.downcast_ref::<String>().map(String::as_str);
                format!("internal error: {}", message.or(panic.downcast_ref::<&str>().copied()).unwrap_or("panic"))
            }
        };
        self.skip(file, reason);
        None
    }

    /// Lists a file as skipped, wholly or in part.
    pub(crate) fn skip(&self, file: FileId, reason: String) {
        // Keeping the least reason makes the report independent of the order of the work.
        let mut skipped = self.skipped.lock().unwrap_or_else(PoisonError::into_inner);
        if skipped.get(&file).is_none_or(|known| reason < *known) {
            skipped.insert(file, reason);
        }
    }

    pub(crate) fn skipped(&self) -> Vec<(FileId, String)> {
        self.skipped.lock().unwrap_or_else(PoisonError::into_inner).clone().into_iter().collect()
    }
}
