//! Tables of answers, shared between threads.
//!
//! Two threads may work out one answer at once, so the work must depend on the key alone.

use std::hash::Hash;
use std::sync::{PoisonError, RwLock};

use elsa::sync::FrozenVec;
use rustc_hash::FxHashMap;

/// For answers that are cheap to clone.
pub(crate) struct Memo<K, V>(RwLock<FxHashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo(RwLock::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub(crate) fn get(&self, key: K, work: impl FnOnce() -> V) -> V {
        self.known(&key).unwrap_or_else(|| {
            let answer = work();
            self.0.write().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert(answer).clone()
        })
    }

    fn known(&self, key: &K) -> Option<V> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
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
        const IN_CYCLE: usize = usize::MAX;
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
        let value = stacker::maybe_grow(256 << 10, 4 << 20, work);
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
            positions.entry(member).or_insert(position);
        }
        answer(positions[&key])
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
}
