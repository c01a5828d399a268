//! Interned identifiers.
//!
//! Parsing makes names by the million, and most are empty or were made a moment ago. Here neither takes a lock.

use std::cell::Cell;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::{Mutex, PoisonError};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// An identifier that is cheap to copy, compare and hash. A C++ or Rust path is one name, joined with `::`.
#[derive(Clone, Copy)]
pub struct Name(&'static Entry);

struct Entry {
    hash: u64,
    text: &'static str,
}

static EMPTY: Entry = Entry { hash: 0, text: "" };

const SHARDS: usize = 32;
const RECENT: usize = 8192;

static ALL: [Mutex<HashTable<Name>>; SHARDS] = [const { Mutex::new(HashTable::new()) }; SHARDS];

thread_local! {
    static LATEST: [Cell<Option<Name>>; RECENT] = const { [const { Cell::new(None) }; RECENT] };
}

impl Name {
    pub fn as_str(&self) -> &'static str {
        self.0.text
    }

    /// The same in every run.
    pub fn precomputed_hash(&self) -> u64 {
        self.0.hash
    }

    fn shared(text: &str, hash: u64) -> Name {
        let mut table = ALL[(hash >> 32) as usize % SHARDS].lock().unwrap_or_else(PoisonError::into_inner);
        let entry = table.entry(hash, |known| known.0.hash == hash && known.0.text == text, |known| known.0.hash);
        *entry.or_insert_with(|| Name(Box::leak(Box::new(Entry { hash, text: Box::leak(text.into()) })))).get()
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Name {
        if text.is_empty() {
            return Name::default();
        }
        let hash = FxBuildHasher.hash_one(text);
        LATEST.with(|latest| {
            let slot = &latest[hash as usize % RECENT];
            let known = slot.get().filter(|known| known.0.hash == hash && known.0.text == text);
            let name = known.unwrap_or_else(|| Name::shared(text, hash));
            slot.set(Some(name));
            name
        })
    }
}

impl From<&String> for Name {
    fn from(text: &String) -> Name {
        text.as_str().into()
    }
}

impl From<String> for Name {
    fn from(text: String) -> Name {
        text.as_str().into()
    }
}

impl Default for Name {
    fn default() -> Name {
        Name(&EMPTY)
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.text
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Name) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Name {}

impl PartialEq<str> for Name {
    fn eq(&self, other: &str) -> bool {
        self.0.text == other
    }
}

impl PartialEq<&str> for Name {
    fn eq(&self, other: &&str) -> bool {
        self.0.text == *other
    }
}

/// By text, so that no order depends on which thread met a name first.
impl Ord for Name {
    fn cmp(&self, other: &Name) -> Ordering {
        if self == other { Ordering::Equal } else { self.0.text.cmp(other.0.text) }
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Name) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.text.fmt(formatter)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.text.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_agree_on_more_names_than_each_remembers() {
        let all = || (0..3 * RECENT).map(|number| Name::from(format!("n{number}"))).collect::<Vec<_>>();
        let (here, there) = (all(), std::thread::spawn(all).join().expect("the thread ends"));
        assert_eq!(here, there);
        assert!(here[1] != here[2] && here[10] < here[2] && Name::from("") == Name::default());
    }
}
