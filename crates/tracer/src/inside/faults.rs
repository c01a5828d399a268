//! Which calls `--fail` asked to fail, and which are to be recorded even when they succeed.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

struct Fault {
    api: String,
    /// 0 for every call.
    nth: u64,
    calls: AtomicU64,
}

static FAULTS: LazyLock<Vec<Fault>> = LazyLock::new(|| {
    let list = std::env::var(crate::tables::env::FAIL).unwrap_or_default();
    let parse = |item: &str| {
        let (api, nth) = item.split_once(':')?;
        Some(Fault { api: api.to_owned(), nth: nth.parse().ok()?, calls: AtomicU64::new(0) })
    };
    list.split(',').filter_map(parse).collect()
});

static WATCHED: LazyLock<String> = LazyLock::new(|| std::env::var(crate::tables::env::WATCH).unwrap_or_default());

/// A harness switches this off around its own calls.
static ARMED: AtomicBool = AtomicBool::new(true);

/// Reads the list before the program can change its environment or fork.
pub(super) fn load() {
    LazyLock::force(&FAULTS);
    LazyLock::force(&WATCHED);
}

pub(super) fn watched() -> impl Iterator<Item = &'static str> {
    WATCHED.split_terminator(',')
}

/// Calls are counted afresh from here.
pub(super) fn arm(on: bool) {
    forget();
    ARMED.store(on, Relaxed);
}

pub(super) fn apis() -> impl Iterator<Item = &'static str> {
    FAULTS.iter().map(|fault| fault.api.as_str())
}

/// Counts a call to `api`, and says whether this one must fail.
pub(super) fn strikes(api: &str) -> bool {
    if let Some(api) = watched().find(|&watched| watched == api) {
        super::ledger::watched(api);
    }
    if !ARMED.load(Relaxed) {
        return false;
    }
    let mut strikes = false;
    for fault in FAULTS.iter().filter(|fault| fault.api == api) {
        let call = fault.calls.fetch_add(1, Relaxed) + 1;
        strikes |= fault.nth == 0 || fault.nth == call;
    }
    strikes
}

/// Each process counts its own calls.
pub(super) fn forget() {
    for fault in FAULTS.iter() {
        fault.calls.store(0, Relaxed);
    }
}
