//! Graphs that are not the program's to destroy a second time.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::calls;
use super::cupti::CallbackData;
use crate::inside::{ledger, lock, thread};
use crate::tables::Kind;

/// The streams that are capturing into a graph which exists already.
static CAPTURING_INTO: Mutex<BTreeSet<(u64, u64)>> = Mutex::new(BTreeSet::new());

fn identity(stream: u64) -> (u64, u64) {
    const PER_THREAD: u64 = 2;
    if stream <= PER_THREAD { (PER_THREAD, thread::with(|thread| thread.id)) } else { (stream, 0) }
}

pub(super) fn begin_capture_into(stream: u64) {
    lock(&CAPTURING_INTO).insert(identity(stream));
}

/// Whether the capture went into an existing graph, and so makes no new one.
pub(super) fn end_capture(stream: u64) -> bool {
    lock(&CAPTURING_INTO).remove(&identity(stream))
}

/// A child graph that is moved into a node belongs to its parent.
///
/// # Safety
/// The call has succeeded, and its argument `at` is a `CUgraphNodeParams*`.
pub(super) unsafe fn added_node(data: &CallbackData, at: usize) {
    const CHILD_GRAPH: u32 = 4;
    const MOVE: u32 = 1;
    #[repr(C)]
    struct Node {
        kind: u32,
        reserved: [u32; 3],
        child: u64,
        ownership: u32,
    }
    if let Some(&Node { kind: CHILD_GRAPH, child, ownership: MOVE, .. }) =
        unsafe { (data.argument(at) as *const Node).as_ref() }
    {
        ledger::remove(calls::key(Kind::Graph, child, data));
    }
}
