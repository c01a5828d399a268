//! What a harness of `gpulint verify` may ask of the tracer. It finds these by name, and does without them if untraced.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::Ordering::Relaxed;

use super::{faults, ledger, races, thread};

#[cfg_attr(preload, unsafe(export_name = "gpulint_arm"))]
extern "C" fn arm(on: c_int) {
    faults::arm(on != 0);
}

/// What the code between these addresses reads is no race.
#[cfg_attr(preload, unsafe(export_name = "gpulint_wrappers"))]
extern "C" fn wrappers(start: usize, end: usize) {
    races::step::WRAPPERS.iter().zip([start, end]).for_each(|(place, address)| place.store(address, Relaxed));
}

/// A harness has a `free` of its own, which does not come through ours.
#[cfg_attr(preload, unsafe(export_name = "gpulint_freed"))]
extern "C" fn freed(block: usize, len: usize) {
    races::host::freed(block, len);
}

/// Records an event as if it were a failed call.
///
/// # Safety
/// `name` is a C string that lasts as long as the process.
#[cfg_attr(preload, unsafe(export_name = "gpulint_mark"))]
unsafe extern "C" fn mark(name: *const c_char, code: i64) {
    if let Ok(name) = unsafe { CStr::from_ptr(name) }.to_str() {
        ledger::failure(name, code, false);
    }
}

/// The handles among `words` have an owner, and never count as lost.
///
/// # Safety
/// As for [`sorted`].
#[cfg_attr(preload, unsafe(export_name = "gpulint_keep"))]
unsafe extern "C" fn keep(words: *const u64, count: usize) {
    ledger::census::keep(&unsafe { sorted(words, count) });
}

/// Logs each stack's handles. A live one that is not among `words` is lost.
///
/// # Safety
/// `label` is a C string, and the rest is as for [`sorted`].
#[cfg_attr(preload, unsafe(export_name = "gpulint_census"))]
unsafe extern "C" fn census(label: *const c_char, words: *const u64, count: usize) {
    let last_error = thread::with(|thread| thread.cuda.unread_stack());
    unsafe { ledger::census::take(&CStr::from_ptr(label).to_string_lossy(), &sorted(words, count), last_error) };
}

/// # Safety
/// `words` points to `count` words, unless that is 0.
unsafe fn sorted(words: *const u64, count: usize) -> Vec<u64> {
    let mut words = if count == 0 { Vec::new() } else { unsafe { std::slice::from_raw_parts(words, count) }.to_vec() };
    words.sort_unstable();
    words
}
