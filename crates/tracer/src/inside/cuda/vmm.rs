//! Virtual memory management. An allocation lasts until its last mapping, retain and import are gone.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::cupti::CallbackData;
use crate::inside::ledger::{self, Key, Release};
use crate::inside::{Map, lock};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operation {
    /// `(handle*, address)`
    Retain,
    /// `(handle)`
    Release,
    /// `(address, bytes, offset, handle, …)`
    Map,
    /// `(address, bytes)`, which may cover many mappings.
    Unmap,
    /// `(address*, bytes, …)`
    Reserve,
    /// `(address, bytes)`
    Unreserve,
}

/// A call that has begun.
pub(super) enum Pending {
    Releasing(Option<Release>),
    /// They leave the table first, since another thread may map the same addresses before the call returns.
    Unmapping(Vec<(u64, Mapping)>),
    Other(Operation),
}

pub(super) struct Mapping {
    key: Key,
    bytes: u64,
    stack: u16,
}

/// Both by address.
struct Addresses {
    mappings: BTreeMap<u64, Mapping>,
    reservations: BTreeMap<u64, u64>,
    renamed: u64,
}

static ADDRESSES: Mutex<Addresses> =
    Mutex::new(Addresses { mappings: BTreeMap::new(), reservations: BTreeMap::new(), renamed: 0 });

fn key(handle: u64) -> Key {
    Key { space: Key::OPAQUE, value: handle }
}

/// The key for a handle that `api` has given, unless it is an import of memory that is known already.
pub(super) fn made(api: &'static str, handle: u64, imported: bool) -> Option<Key> {
    if imported && ledger::retain(key(handle), api) {
        return None;
    }
    // The value is free once it is released, though the memory may still be mapped.
    let mut addresses = lock(&ADDRESSES);
    let aside = Key { space: Key::OPAQUE + 1 + addresses.renamed, value: handle };
    if ledger::rename(key(handle), aside) {
        addresses.renamed += 1;
        addresses.mappings.values_mut().filter(|mapping| mapping.key == key(handle)).for_each(|it| it.key = aside);
    }
    Some(key(handle))
}

impl Operation {
    /// # Safety
    /// `data` is that of a call which does this.
    pub(super) unsafe fn begin(self, api: &'static str, data: &CallbackData) -> Pending {
        let first = unsafe { data.argument(0) };
        match self {
            Self::Release => Pending::Releasing(ledger::begin_release(key(first), super::releaser(api), &[])),
            Self::Unmap => {
                let (range, mappings) =
                    (first..first.saturating_add(unsafe { data.argument(1) }), &mut lock(&ADDRESSES).mappings);
                let starts: Vec<_> = mappings.range(range).map(|(&start, _)| start).collect();
                Pending::Unmapping(starts.iter().filter_map(|start| mappings.remove_entry(start)).collect())
            }
            _ => Pending::Other(self),
        }
    }
}

impl Pending {
    /// # Safety
    /// `data` is that of the call which began this.
    pub(super) unsafe fn finish(self, api: &'static str, data: &CallbackData, succeeded: bool) {
        let argument = |index| unsafe { data.argument(index) };
        let result = || unsafe { *(argument(0) as *const u64) };
        match self {
            Self::Releasing(release) => release.into_iter().for_each(|release| release.finish(succeeded)),
            Self::Unmapping(gone) if succeeded => gone.iter().for_each(|(_, it)| ledger::unmap(it.key, it.stack)),
            Self::Unmapping(kept) => lock(&ADDRESSES).mappings.extend(kept),
            Self::Other(Operation::Retain) if succeeded => drop(ledger::retain(key(result()), api)),
            Self::Other(Operation::Map) if succeeded => {
                let (key, bytes) = (key(argument(3)), argument(1));
                if let Some(stack) = ledger::map(key, api, bytes) {
                    lock(&ADDRESSES).mappings.insert(argument(0), Mapping { key, bytes, stack });
                }
            }
            Self::Other(Operation::Reserve) if succeeded => {
                lock(&ADDRESSES).reservations.insert(result(), argument(1));
            }
            Self::Other(Operation::Unreserve) if succeeded => {
                lock(&ADDRESSES).reservations.remove(&argument(0));
            }
            Self::Other(_) => {}
        }
    }
}

/// The addresses by which the program can reach each mapped allocation: all of the reservations that it is mapped in.
pub(in crate::inside) fn addresses() -> Map<Key, Vec<Range<usize>>> {
    let (addresses, mut found) = (lock(&ADDRESSES), Map::<_, Vec<_>>::default());
    for (&at, mapping) in &addresses.mappings {
        let around = addresses.reservations.range(..=at).next_back().filter(|&(start, bytes)| at - start < *bytes);
        let (start, bytes) = around.map_or((at, mapping.bytes), |(&start, &bytes)| (start, bytes));
        found.entry(mapping.key).or_default().push(start as usize..(start + bytes) as usize);
    }
    found
}
