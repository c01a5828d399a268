//! Early cutoff: an answer that comes out as before after an edit keeps those that read it.

use std::any::type_name;
use std::hash::Hash;
use std::sync::{Mutex, PoisonError};

use gpulint_ir::{FileId, Shift};

use crate::db::{Input, Memo, Revision, fingerprint};
use crate::parallel::Tasks;

/// For answers that read much and seldom change. Each is an input of its own to its readers, in place of its reads.
///
/// After [`Cutoff::revise`] the outdated ones must be [revisited](Cutoff::revisit) before any reader is used.
pub(crate) struct Cutoff<K, V> {
    answers: Memo<K, V>,
    /// Each with its last answer, unless the question cannot be put again.
    outdated: Mutex<Vec<(K, Option<V>)>>,
}

impl<K, V> Default for Cutoff<K, V> {
    fn default() -> Self {
        Cutoff { answers: Memo::default(), outdated: Mutex::default() }
    }
}

impl<K: Copy + Eq + Hash + Sync, V: Clone + PartialEq + Shift + Sync> Cutoff<K, V> {
    pub(crate) fn get(&self, key: K, work: impl FnOnce() -> V) -> V {
        let (answer, reads) = self.answers.with_reads(key, work);
        if !reads.is_empty() {
            Self::input(key).note();
        }
        answer
    }

    pub(crate) fn revise(&self, revision: &Revision, is_current: impl Fn(&K) -> bool) {
        let outdated = self.answers.take_outdated(revision, &is_current).into_iter();
        let outdated = outdated
            .map(|(key, (answer, reads))| (key, (is_current(&key) && !revision.renumbers(&reads)).then_some(answer)));
        self.outdated.lock().unwrap_or_else(PoisonError::into_inner).extend(outdated);
    }

    /// Gives the inputs of the answers that have changed. `ask` puts a question again, if this check can.
    pub(crate) fn revisit(&self, tasks: &Tasks, ask: impl Fn(K) -> Option<V> + Sync) -> Vec<Input> {
        let outdated = std::mem::take(&mut *self.outdated.lock().unwrap_or_else(PoisonError::into_inner));
        let changed = |(key, old): &(K, Option<V>)| {
            Vec::from_iter((old.is_none() || ask(*key) != *old).then(|| Self::input(*key)))
        };
        tasks.each(&outdated, |_| FileId::default(), changed)
    }

    fn input(key: K) -> Input {
        Input::Question(fingerprint((type_name::<V>(), key)))
    }
}
