//! Retains, mappings and releases, and the releases that are wrong.

use super::{End, Handle, Key, Ledger, StackState, existing, stacks};
use crate::inside::store::Store;
use crate::inside::{Map, lock};
use crate::tables::Kind;

/// A second release is recognised until this many other values have been released, at least.
const REMEMBERED: usize = 1 << 15;

#[derive(Default)]
pub(super) struct References {
    /// For each retained handle, the stacks of its creation and its retains, with how many each has yet to release.
    holders: Map<Key, Vec<(u16, u32)>>,
    /// Values that were released and not handed out again, in two generations.
    released: [Map<Key, Released>; 2],
}

#[derive(Clone, Copy)]
struct Released {
    made_at: u16,
    released_at: u16,
}

impl References {
    pub(super) fn forget_release(&mut self, key: Key) {
        for generation in self.released.iter_mut().filter(|generation| !generation.is_empty()) {
            generation.remove(&key);
        }
    }

    fn remember_release(&mut self, key: Key, released: Released) {
        if self.released[0].len() >= REMEMBERED {
            self.released.swap(0, 1);
            self.released[0].clear();
        }
        self.released[0].insert(key, released);
    }

    pub(super) fn settle_all(&mut self, key: Key, store: &mut Store) {
        if !self.holders.is_empty() {
            for (stack, count) in self.holders.remove(&key).unwrap_or_default().into_iter().skip(1) {
                store.counters(stack.into()).released += u64::from(count);
            }
        }
    }

    /// Pairs a release with the creation or retain whose calls part from its own latest, and then that is nearest in
    /// depth. Of equals the creation goes first, so that a retain which may be the stray one is named.
    fn settle_one(&mut self, key: Key, release: usize, states: &[StackState], store: &mut Store) {
        let Some(holders) = self.holders.get_mut(&key) else { return };
        let ours = &states[release].path;
        let open = holders.iter_mut().enumerate().filter(|(_, (_, count))| *count > 0);
        let nearest = open.max_by_key(|&(index, &mut (stack, _))| {
            let theirs = &states[usize::from(stack)].path;
            let shared = ours.iter().zip(theirs).take_while(|(a, b)| a == b).count();
            (shared, std::cmp::Reverse(ours.len().abs_diff(theirs.len())), index == 0)
        });
        if let Some((index, (stack, count))) = nearest {
            *count -= 1;
            store.counters((*stack).into()).released += u64::from(index > 0);
        }
    }
}

/// Adds a reference, and says whether the handle is known.
pub(in crate::inside) fn retain(key: Key, api: &'static str) -> bool {
    let retained = add_holder(key, api, |ledger, stack| {
        let handle = ledger.handles.get_mut(&key)?;
        let holders = ledger.references.holders.entry(key).or_insert_with(|| vec![(handle.stack, handle.references)]);
        match holders.iter_mut().find(|(holder, _)| *holder == stack) {
            Some((_, count)) => *count += 1,
            None => holders.push((stack, 1)),
        }
        handle.references += 1;
        // The driver keeps an object that another one needs, and a query may hand it back to the program.
        ledger.references.forget_release(key);
        Some(())
    });
    if let (None, Some(process)) = (retained, existing()) {
        lock(&process.ledger).references.forget_release(key);
    }
    retained.is_some()
}

/// Records a mapping of `bytes`, and gives its stack.
pub(in crate::inside) fn map(key: Key, api: &'static str, bytes: u64) -> Option<u16> {
    add_holder(key, api, |ledger, _| {
        let handle = ledger.handles.get_mut(&key)?;
        // The size of imported memory is not known until now.
        let more = bytes.saturating_sub(handle.bytes);
        handle.bytes += more;
        handle.mappings += 1;
        let handle = *handle;
        ledger.add_bytes(handle, more);
        Some(())
    })
}

fn add_holder(key: Key, api: &'static str, add: impl FnOnce(&mut Ledger, u16) -> Option<()>) -> Option<u16> {
    let process = existing()?;
    let origin = lock(&process.ledger).handles.get(&key)?.stack.into();
    let (mut ledger, stack) = stacks::here(process, Kind::Retain, api, origin)?;
    add(&mut ledger, stack as u16)?;
    let counters = ledger.store.counters(stack);
    counters.made += 1;
    counters.origin = origin;
    Some(stack as u16)
}

/// Ends a mapping that [`map`] recorded at `stack`.
pub(in crate::inside) fn unmap(key: Key, stack: u16) {
    let (Some(process), end) = (existing(), End::now()) else { return };
    let mut ledger = lock(&process.ledger);
    let Some(handle) = ledger.handles.get_mut(&key).filter(|handle| handle.mappings > 0) else { return };
    handle.mappings -= 1;
    if (handle.mappings, handle.references) == (0, 0)
        && let Some(handle) = ledger.take(key)
    {
        ledger.release(key, handle, end);
    }
    ledger.store.counters(stack.into()).released += 1;
}

#[derive(Clone, Copy)]
pub(in crate::inside) struct Releaser {
    pub(in crate::inside) api: &'static str,
    /// The kinds that it takes, or none if it takes all in the key's space.
    pub(in crate::inside) accepts: &'static [Kind],
    /// Every call that makes such handles is traced. If not, the value may be a new handle's, and a release is taken to
    /// be wrong only if the driver refuses it or crashes.
    pub(in crate::inside) sees_all: bool,
}

impl Releaser {
    fn takes(&self, handle: &Handle) -> bool {
        self.accepts.is_empty() || self.accepts.contains(&handle.kind)
    }
}

/// A releasing call that has begun.
#[derive(Clone, Copy)]
pub(in crate::inside) enum Release {
    /// With its last reference a handle leaves the table at once, since another thread may be given the same value
    /// before the call returns.
    Reference { key: Key, last: Option<Handle> },
    /// It is on record already, in case the driver crashes.
    Misuse { stack: usize, certain: bool, other: Option<Key> },
}

/// `others` are the keys that the value would have in other families.
pub(in crate::inside) fn begin_release(key: Key, releaser: Releaser, others: &[Key]) -> Option<Release> {
    let process = existing().filter(|_| key.value != 0)?;
    let (mut guard, stack) = stacks::here(process, Kind::Release, releaser.api, 0)?;
    let ledger = &mut *guard;
    if let Some(handle) = ledger.handles.get_mut(&key).filter(|handle| handle.references > 0 && releaser.takes(handle))
    {
        handle.references -= 1;
        let Handle { references, mappings, stack: made_at, .. } = *handle;
        ledger.references.settle_one(key, stack, &ledger.states, &mut ledger.store);
        if references == 0 {
            ledger.references.remember_release(key, Released { made_at, released_at: stack as u16 });
        }
        let last = if (references, mappings) == (0, 0) { ledger.take(key) } else { None };
        return Some(Release::Reference { key, last });
    }
    drop(guard);
    suspect(key, releaser, others)
}

/// Records a release as a misuse if it is one, and otherwise does nothing.
fn suspect(key: Key, releaser: Releaser, others: &[Key]) -> Option<Release> {
    let ledger = lock(&existing()?.ledger);
    let live = |key: &Key| ledger.handles.get(key).filter(|handle| handle.references > 0).map(|it| (*key, *it));
    let other = [&key].into_iter().chain(others).find_map(live);
    let (kind, origin, cause) = match other {
        Some((found, handle)) if found == key && releaser.takes(&handle) => return None,
        Some((_, handle)) => (Kind::MismatchedRelease, handle.stack, handle.stack),
        None => {
            let first = ledger.references.released.iter().find_map(|generation| generation.get(&key))?;
            (Kind::DoubleRelease, first.made_at, first.released_at)
        }
    };
    drop(ledger);
    let stack = record_misuse(kind, releaser.api, origin, cause)?;
    Some(Release::Misuse { stack, certain: releaser.sees_all, other: other.map(|(key, _)| key) })
}

fn record_misuse(kind: Kind, api: &'static str, origin: u16, cause: u16) -> Option<usize> {
    let (mut ledger, stack) = stacks::here(existing()?, kind, api, u64::from(origin) << 16 | u64::from(cause))?;
    let counters = ledger.store.counters(stack);
    counters.made += 1;
    (counters.origin, counters.cause) = (origin.into(), cause.into());
    Some(stack)
}

/// The C library's `free` has been given a pointer that its `malloc` never made.
pub(in crate::inside) fn freed_by_libc(address: u64) {
    let Some(process) = existing() else { return };
    let made_at = [Kind::DeviceMemory, Kind::PinnedMemory].into_iter().find_map(|kind| {
        lock(&process.ledger).handles.get(&Key { space: kind as u64, value: address }).map(|handle| handle.stack)
    });
    if let Some(made_at) = made_at {
        record_misuse(Kind::MismatchedRelease, "free", made_at, made_at);
    }
}

impl Release {
    pub(in crate::inside) fn finish(self, succeeded: bool) {
        let Some(process) = existing() else { return };
        match (self, succeeded) {
            (Self::Reference { key, last: Some(handle) }, true) => {
                let end = End::now();
                lock(&process.ledger).release(key, handle, end);
            }
            (Self::Reference { key, last }, false) => {
                let mut ledger = lock(&process.ledger);
                ledger.references.forget_release(key);
                ledger.handles.extend(last.map(|handle| (key, handle)));
                if let Some(handle) = ledger.handles.get_mut(&key) {
                    handle.references += 1;
                }
            }
            (Self::Misuse { stack, certain: false, other }, true) => {
                lock(&process.ledger).store.counters(stack).made -= 1;
                other.into_iter().for_each(super::remove);
            }
            _ => {}
        }
    }
}
