//! Tables of answers, shared between threads.
//!
//! Two threads may work out one answer at once, so the work must depend on the key alone. In a table that outlasts its
//! check, the work must also fetch all that it reads, and capture nothing but the key.

mod reads;
mod revision;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::{OnceLock, PoisonError, RwLock, RwLockWriteGuard};

use elsa::sync::FrozenVec;
use gpulint_ir::Shift;
use rustc_hash::FxHashMap;

pub(crate) use reads::{Input, Reads};
pub(crate) use revision::Revision;

/// Stands for a value that is only ever compared.
pub(crate) type Fingerprint = u64;

pub(crate) fn fingerprint(value: impl Hash) -> Fingerprint {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// For one answer, which only one thread works out.
pub(crate) struct Once<V>(OnceLock<(V, Reads)>);

impl<V> Default for Once<V> {
    fn default() -> Self {
        Once(OnceLock::new())
    }
}

impl<V> Once<V> {
    pub(crate) fn get_or_init(&self, work: impl FnOnce() -> V) -> &V {
        let (answer, reads) = self.0.get_or_init(|| Reads::of(work));
        reads.note();
        answer
    }
}

/// For answers that are cheap to clone.
pub(crate) struct Memo<K, V>(RwLock<FxHashMap<K, (V, Reads)>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo(RwLock::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub(crate) fn get(&self, key: K, work: impl FnOnce() -> V) -> V {
        let (answer, reads) = self.with_reads(key, work);
        reads.note();
        answer
    }

    /// For an answer that one check asks for once. Only the language server, where it has reads, stores it.
    pub(crate) fn keep(&self, key: K, work: impl FnOnce() -> V) -> V {
        let (answer, reads) = self.known(&key).unwrap_or_else(|| {
            let (answer, reads) = Reads::of(work);
            if !reads.is_empty() {
                self.answers().insert(key, (answer.clone(), reads.clone()));
            }
            (answer, reads)
        });
        reads.note();
        answer
    }

    /// It leaves them to be noted.
    pub(crate) fn with_reads(&self, key: K, work: impl FnOnce() -> V) -> (V, Reads) {
        self.known(&key).unwrap_or_else(|| {
            let answer = Reads::of(work);
            self.answers().entry(key).or_insert(answer).clone()
        })
    }

    fn answers(&self) -> RwLockWriteGuard<'_, FxHashMap<K, (V, Reads)>> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn known(&self, key: &K) -> Option<(V, Reads)> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
    }
}

impl<K: Eq + Hash, V: Clone + Shift> Memo<K, V> {
    /// Drops the answers that read what has changed, and those whose key will not be asked for again. The spans in the
    /// rest follow their text.
    pub(crate) fn revise(&self, revision: &Revision, is_current: impl Fn(&K) -> bool) {
        self.take_outdated(revision, &is_current);
    }

    /// The same, and gives what it drops.
    pub(crate) fn take_outdated(&self, revision: &Revision, is_current: &dyn Fn(&K) -> bool) -> Vec<(K, (V, Reads))> {
        let is_outdated = |key: &K, (answer, reads): &mut (V, Reads)| {
            revision.shift(answer, reads);
            revision.outdates(reads) || !is_current(key)
        };
        self.answers().extract_if(is_outdated).collect()
    }
}

/// For answers that are lent out.
pub(crate) struct Table<K, V> {
    positions: Memo<K, usize>,
    values: FrozenVec<Box<V>>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Table { positions: Memo::default(), values: FrozenVec::new() }
    }
}

impl<K: Eq + Hash, V> Table<K, V> {
    pub(crate) fn get(&self, key: K, work: impl FnOnce() -> V) -> &V {
        self.at(self.positions.get(key, || self.values.push_get_index(Box::new(work()))))
    }

    fn at(&self, position: usize) -> &V {
        self.values.get(position).expect("a position is recorded after its value")
    }
}

/// The position of an answer that is the fallback.
const IN_CYCLE: usize = usize::MAX;

/// A [`Table`] whose answers may ask for each other.
///
/// Every key in a cycle gets the fallback, so that no answer depends on which was asked for first.
pub(crate) struct Recursive<K, V> {
    table: Table<K, V>,
    fallback: V,
}

/// The questions that one thread has open, as in Tarjan's search for strongly connected components.
pub(crate) struct Stack<K> {
    /// Those being answered, and those that wait for the head of their cycle.
    keys: Vec<K>,
    positions: FxHashMap<K, usize>,
    /// For each one being answered, its position and the lowest that it has led back to.
    frames: Vec<(usize, usize)>,
}

impl<K> Default for Stack<K> {
    fn default() -> Self {
        Stack { keys: Vec::new(), positions: FxHashMap::default(), frames: Vec::new() }
    }
}

impl<K: Eq + Hash> Stack<K> {
    pub(crate) fn answering(&self) -> Option<&K> {
        self.frames.last().map(|&(position, _)| &self.keys[position])
    }

    fn leads_back_to(&mut self, position: usize) {
        if let Some((_, lowest)) = self.frames.last_mut() {
            *lowest = position.min(*lowest);
        }
    }
}

impl<K: Eq + Hash + Clone, V> Recursive<K, V> {
    pub(crate) fn new(fallback: V) -> Self {
        Recursive { table: Table::default(), fallback }
    }

    pub(crate) fn get(&self, stack: &std::cell::RefCell<Stack<K>>, key: K, work: impl FnOnce() -> V) -> &V {
        let answer = |position| if position == IN_CYCLE { &self.fallback } else { self.table.at(position) };
        if let Some((position, reads)) = self.table.positions.known(&key) {
            reads.note();
            return answer(position);
        }
        let own = {
            let stack = &mut *stack.borrow_mut();
            if let Some(&open) = stack.positions.get(&key) {
                stack.leads_back_to(open);
                return &self.fallback;
            }
            stack.frames.push((stack.keys.len(), usize::MAX));
            stack.positions.insert(key.clone(), stack.keys.len());
            stack.keys.push(key.clone());
            stack.keys.len() - 1
        };
        // The head of a cycle has the reads of all its members, so they are kept or dropped together.
        let (value, reads) = Reads::of(|| stacker::maybe_grow(256 << 10, 4 << 20, work));
        reads.note();
        let stack = &mut *stack.borrow_mut();
        let lowest = stack.frames.pop().map_or(usize::MAX, |(_, lowest)| lowest);
        if lowest < own {
            stack.leads_back_to(lowest);
            return &self.fallback;
        }
        let position = if lowest == own { IN_CYCLE } else { self.table.values.push_get_index(Box::new(value)) };
        // A cycle is published under one lock, so that no thread sees a part of it.
        let mut positions = self.table.positions.answers();
        for member in stack.keys.drain(own..) {
            stack.positions.remove(&member);
            positions.entry(member).or_insert((position, reads.clone()));
        }
        answer(positions[&key].0)
    }

    /// See [`Memo::revise`].
    pub(crate) fn revise(&mut self, revision: &Revision)
    where
        V: Shift,
    {
        let Table { positions, values } = &mut self.table;
        let mut earlier = Vec::from_iter(std::mem::take(values).into_vec().into_iter().map(Some));
        positions.revise(revision, |_| true);
        for (position, reads) in positions.answers().values_mut().filter(|it| it.0 != IN_CYCLE) {
            let mut value = earlier[*position].take().expect("each value has one key");
            revision.shift(&mut *value, reads);
            *position = values.push_get_index(value);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use gpulint_ir::FileId;

    use super::*;

    /// The length of the longest chain of calls from a node.
    fn depth(table: &Recursive<usize, i32>, stack: &RefCell<Stack<usize>>, node: usize) -> i32 {
        const CALLS: [&[usize]; 5] = [&[1], &[2, 3], &[1, 4], &[2], &[]];
        *table.get(stack, node, || CALLS[node].iter().map(|&next| 1 + depth(table, stack, next)).max().unwrap_or(0))
    }

    #[test]
    fn a_cycle_gets_the_fallback_whichever_key_is_asked_first() {
        for first in 0..5 {
            let (table, stack) = (Recursive::new(-100), RefCell::default());
            depth(&table, &stack, first);
            assert_eq!([0, 1, 2, 3, 4].map(|node| depth(&table, &stack, node)), [-99, -100, -100, -100, 0]);
        }
    }

    #[test]
    fn an_answer_goes_with_what_a_known_answer_below_it_read() {
        let (below, above, mut revision) = (Memo::default(), Memo::default(), Revision::default());
        let read = |file| below.get(file, || Input::Text(FileId(file)).note());
        let ask = |file, answer| above.get(file, || (read(file), answer).1);
        read(0);
        assert_eq!([ask(0, "old"), ask(1, "old")], ["old", "old"]);
        revision.note_edit_of_file(FileId(0));
        above.revise(&revision, |_| true);
        assert_eq!([ask(0, "new"), ask(1, "new")], ["new", "old"]);
    }
}
