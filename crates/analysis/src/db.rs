//! Tables of answers, shared between threads.
//!
//! Two threads may work out one answer at once, so the work must depend on the key alone. In a table that outlasts its
//! check, the work must also fetch all that it reads, and capture nothing but the key.

mod reads;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::{OnceLock, PoisonError, RwLock};

use elsa::sync::FrozenVec;
use rustc_hash::FxHashMap;

pub(crate) use reads::Reads;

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
        self.known(&key).unwrap_or_else(|| {
            let answer = Reads::of(work);
            self.0.write().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert(answer).0.clone()
        })
    }

    /// Drops the answers that read what has changed, and those whose key will not be asked for again.
    pub(crate) fn forget(&mut self, changed: Reads, is_current: impl Fn(&K) -> bool) {
        self.answers().retain(|key, (_, reads)| !reads.meets(changed) && is_current(key));
    }

    fn answers(&mut self) -> &mut FxHashMap<K, (V, Reads)> {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    fn known(&self, key: &K) -> Option<V> {
        let (answer, reads) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(key).cloned()?;
        reads.note();
        Some(answer)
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
        if let Some(position) = self.table.positions.known(&key) {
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
        let stack = &mut *stack.borrow_mut();
        let lowest = stack.frames.pop().map_or(usize::MAX, |(_, lowest)| lowest);
        if lowest < own {
            stack.leads_back_to(lowest);
            return &self.fallback;
        }
        let position = if lowest == own { IN_CYCLE } else { self.table.values.push_get_index(Box::new(value)) };
        // A cycle is published under one lock, so that no thread sees a part of it.
        let mut positions = self.table.positions.0.write().unwrap_or_else(PoisonError::into_inner);
        for member in stack.keys.drain(own..) {
            stack.positions.remove(&member);
            positions.entry(member).or_insert((position, reads));
        }
        answer(positions[&key].0)
    }

    /// Drops the answers that read what has changed.
    pub(crate) fn forget(&mut self, changed: Reads) {
        let Table { positions, values } = &mut self.table;
        let mut earlier = Vec::from_iter(std::mem::take(values).into_vec().into_iter().map(Some));
        positions.forget(changed, |_| true);
        for (position, _) in positions.answers().values_mut().filter(|it| it.0 != IN_CYCLE) {
            *position = values.push_get_index(earlier[*position].take().expect("each value has one key"));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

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
        let (below, mut above) = (Memo::default(), Memo::default());
        let ask = |above: &Memo<usize, _>, file, answer| {
            above.get(file, || (below.get(file, || Reads::file(file).note()), answer).1)
        };
        below.get(0, || Reads::file(0).note());
        assert_eq!([ask(&above, 0, "old"), ask(&above, 1, "old")], ["old", "old"]);
        above.forget(Reads::file(0), |_| true);
        assert_eq!([ask(&above, 0, "new"), ask(&above, 1, "new")], ["new", "old"]);
    }
}
