//! Names each stage of the search for wrappers by all that has been found so far.
//!
//! An answer that consults the wrappers is kept under its stage, so a later check uses it only if that check has found
//! the same. Which functions of watched files call a wrapper is left out of the name, and is recorded as a read instead.

use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gpulint_ir::Language;

use crate::db::{Fingerprint, fingerprint};
use crate::resolve::LANGUAGES;

pub(crate) type Stage = Fingerprint;

/// For each language, the stages of its latest check, in order.
#[derive(Default)]
pub(crate) struct Stages([Mutex<Vec<Stage>>; LANGUAGES.len()]);

impl Stages {
    fn of(&self, language: Language) -> MutexGuard<'_, Vec<Stage>> {
        self.0[language as usize].lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn restart(&self, language: Language) {
        *self.of(language) = vec![fingerprint(language)];
    }

    pub(crate) fn current(&self, language: Language) -> Stage {
        self.of(language).last().copied().unwrap_or_default()
    }

    pub(super) fn advance(&self, language: Language, found: impl Hash) {
        let next = fingerprint((self.current(language), found));
        self.of(language).push(next);
    }

    pub(crate) fn all(&self) -> Vec<Stage> {
        LANGUAGES.iter().flat_map(|&language| self.of(language).clone()).collect()
    }
}
