//! The files of a project, and what went wrong with them.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use gpulint_ir::{FileId, Language};

use crate::words::WordIndex;

/// One file of a project.
#[derive(Clone, Debug)]
pub struct SourceFile {
    /// Relative to the project root, with `/`.
    pub path: String,
    pub language: Language,
    pub text: String,
}

pub(crate) struct Sources {
    /// Sorted by path.
    pub(crate) files: Vec<SourceFile>,
    pub(crate) words: WordIndex,
    skipped: Mutex<BTreeMap<FileId, String>>,
}

impl Sources {
    pub(crate) fn new(mut files: Vec<SourceFile>) -> Sources {
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let words = WordIndex::new(&files.iter().map(|file| file.text.as_str()).collect::<Vec<_>>());
        Sources { files, words, skipped: Mutex::default() }
    }

    pub(crate) fn get(&self, file: FileId) -> &SourceFile {
        &self.files[file.0 as usize]
    }

    pub(crate) fn find(&self, path: &str) -> Option<FileId> {
        self.files.binary_search_by(|file| file.path.as_str().cmp(path)).ok().map(|index| FileId(index as u32))
    }

    pub(crate) fn of_language(&self, language: Language) -> impl Iterator<Item = FileId> {
        (0..self.files.len() as u32).map(FileId).filter(move |&file| self.get(file).language == language)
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
        // Keeping the least reason makes the report independent of the order of the work.
        let mut skipped = self.skipped.lock().unwrap_or_else(PoisonError::into_inner);
        if skipped.get(&file).is_none_or(|known| reason < *known) {
            skipped.insert(file, reason);
        }
        None
    }

    pub(crate) fn skipped(&self) -> Vec<(FileId, String)> {
        self.skipped.lock().unwrap_or_else(PoisonError::into_inner).clone().into_iter().collect()
    }
}
