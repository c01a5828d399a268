//! Whether a site leaks: its handles kept rising as the program worked.
//!
//! Take the work done from the site's first handle to the end. A steady leak makes half of its handles in the second
//! half of that work. A pool, a cache that has warmed up and a batch that is freed again add none to their earlier peak.

use gpulint_tracer::tables::Counters;

use super::records::live;
use crate::Kind;

/// Fewer handles than this from one call stack show no trend.
const MIN_REPEATS: u64 = 3;
/// The same, for a line that is reached by a different path each time, as from many tests.
const MIN_SCATTERED: u64 = 10;
/// The second half of the work must add one part in this many.
const SHARE: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trend {
    Level,
    /// It rose to the end, but as one call that fills a pool might.
    Unproven,
    Growing,
}

/// `stacks` are the site's in one process, which did `work` in all. Each says whether a library made its handles.
pub(super) fn trend(kind: Kind, stacks: &[(&Counters, bool)], work: u64) -> Trend {
    // A cache that is only emptied at exit has still grown without bound.
    let kept = |counters: &Counters| (live(counters) + counters.torn_down).min(counters.peak);
    let total: u64 = stacks.iter().map(|(counters, _)| kept(counters)).sum();
    if kind == Kind::UnreceivedMessage {
        // They are counted once, at the end.
        return if total >= MIN_REPEATS { Trend::Growing } else { Trend::Level };
    }
    let keeping = || stacks.iter().filter(|(counters, _)| kept(counters) > 0);
    let Some(start) = keeping().map(|(counters, _)| counters.history.start).min() else { return Trend::Level };
    let middle = start.midpoint(work);
    let earlier: u64 = keeping().map(|(counters, _)| counters.history.peak_at(middle, counters.peak)).sum();
    if total < MIN_REPEATS || total.saturating_sub(earlier) * SHARE < total {
        return Trend::Level;
    }

    let repeats = |&(counters, by_library): &(&Counters, bool)| match by_library {
        true => library_repeats(counters, kept(counters)),
        false => kept(counters) >= MIN_REPEATS,
    };
    let paths = |by_library| keeping().filter(|stack| stack.1 == by_library).count() as u64;
    let proven = stacks.iter().any(repeats) || paths(false) >= MIN_SCATTERED || paths(true) >= 10 * MIN_SCATTERED;
    if proven { Trend::Growing } else { Trend::Unproven }
}

/// One call to a library may fill a pool, and be the last thing that the program does. So it takes many separate
/// bursts, or more handles than a pool has, to show that the user's line ran again and again.
fn library_repeats(counters: &Counters, kept: u64) -> bool {
    const LARGEST_POOL: u64 = 256;
    // Libraries make their streams and events in loops, but take memory in a few blocks.
    let bursts = if counters.largest_request > 0 { 5 } else { 20 };
    counters.bursts.min(kept) >= bursts || kept > LARGEST_POOL
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A stack that made one handle at each of these points of the work clock, and released none.
    fn rising(points: impl IntoIterator<Item = u64>) -> Counters {
        let mut counters = Counters::default();
        for work in points {
            counters.history.rise(work, counters.peak);
            counters.peak += 1;
        }
        Counters { made: counters.peak, bursts: counters.peak, ..counters }
    }

    fn is_growing(kind: Kind, stacks: &[(&Counters, bool)], work: u64) -> bool {
        trend(kind, stacks, work) == Trend::Growing
    }

    fn grows(counters: &Counters, work: u64) -> bool {
        is_growing(Kind::Stream, &[(counters, false)], work)
    }

    #[test]
    fn steady_leaks_grow_however_short_or_late() {
        assert!(grows(&rising(1..=3), 3));
        assert!(grows(&rising((1..=1000).map(|i| i * 50)), 50_049));
        assert!(grows(&rising(1_000_000..1_000_010), 1_000_010));
    }

    #[test]
    fn singletons_and_pools_level_off() {
        assert!(!grows(&rising(1..=2), 2));
        assert!(!grows(&rising(1..=64), 200));
        assert!(!grows(&rising((1..=62).chain([9000, 9900])), 10_000));
    }

    #[test]
    fn a_batch_cut_short_is_below_its_earlier_peak() {
        assert!(!grows(&Counters { made: 990, released: 900, ..rising(1..=100) }, 990));
    }

    #[test]
    fn only_releases_by_the_working_program_count() {
        assert!(!grows(&Counters { released: 100, ..rising(1..=100) }, 100));
        assert!(grows(&Counters { released: 100, torn_down: 100, ..rising(1..=100) }, 100));
        assert!(!grows(&Counters { made: 100, released: 100, torn_down: 100, ..rising([1]) }, 100));
    }

    #[test]
    fn a_librarys_pool_filled_last_is_no_leak() {
        let pool = Counters { bursts: 1, ..rising(1..=128) };
        assert!(!is_growing(Kind::Stream, &[(&pool, true)], 128));
        assert!(is_growing(Kind::Stream, &[(&rising(1..=128), true)], 128));
    }

    #[test]
    fn one_handle_from_each_of_many_paths_grows() {
        let stacks: Vec<_> = (1..=12).map(|work| rising([work])).collect();
        let stacks: Vec<_> = stacks.iter().map(|counters| (counters, false)).collect();
        assert!(is_growing(Kind::Stream, &stacks, 12));
        assert!(!is_growing(Kind::Stream, &stacks[..4], 4));
    }
}
