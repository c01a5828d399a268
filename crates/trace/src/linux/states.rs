//! Which state the handles of some call stacks are in.
//!
//! They are lost if searches of memory found no pointer to them while the program worked. Otherwise what matters is
//! whether they rose. Take the work done from the first handle to the end: a steady leak makes half of its handles in
//! the second half of that work, and its low-water mark climbs through each quarter. A pool, a cache that has warmed up
//! and a batch that is freed again do neither.

use gpulint_tracer::tables::{Counters, Level};

use super::records::{kept, live};
use crate::{Kind, State};

/// Fewer handles than this from one call stack show no trend.
const MIN_REPEATS: u64 = 3;
/// The same, for a line that is reached by a different path each time, as from many tests.
const MIN_SCATTERED: u64 = 10;
/// The second half of the work must add one part in this many.
const SHARE: u64 = 5;
/// Handles that the program can reach must pass one of these to count as more than a small cache.
const SMALL: Level = Level { handles: 128, bytes: 1 << 20 };
/// The device memory that one stream takes on an H200.
const STREAM_COST: u64 = 560 << 10;
/// Work that must follow a loss, for it not to be the end of `main`.
const AFTERMATH: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Level,
    Peaked,
    /// It rose to the end, but as a small cache might, or one call that fills a pool.
    Unproven,
    /// It rose, and no search could tell whether the program can still reach it.
    Unsearched,
    Growing,
    Lost,
}

impl Verdict {
    pub(super) fn state(self) -> State {
        match self {
            Self::Level | Self::Unproven => State::Held,
            Self::Peaked => State::Peaked,
            Self::Unsearched | Self::Growing => State::Growing,
            Self::Lost => State::Lost,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub(super) counters: &'a Counters,
    /// A library made the handles, on behalf of the user's line.
    pub(super) by_library: bool,
}

/// Stacks of one site, in one process that did `work` in all.
pub(super) struct Group<'a> {
    pub(super) kind: Kind,
    pub(super) members: &'a [Member<'a>],
    pub(super) work: u64,
}

impl Group<'_> {
    pub(super) fn judge(&self) -> Verdict {
        let handles = self.sum(|counters| kept(counters).handles);
        if self.kind == Kind::UnreceivedMessage {
            // They are counted once, at the end.
            return if handles >= MIN_REPEATS { Verdict::Growing } else { Verdict::Level };
        }
        if handles >= MIN_REPEATS && self.is_lost() {
            return Verdict::Lost;
        }
        let (rise, reachable) = (self.rise(self.work), self.is_reachable());
        match rise {
            Some(_) if self.repeats() && !reachable => Verdict::Unsearched,
            Some(_) if self.was_set_up() => Verdict::Level,
            Some(rise) if self.repeats() && self.is_large(rise) => Verdict::Growing,
            _ if self.swells(4) => Verdict::Growing,
            _ if !reachable && self.rose_while_active() => Verdict::Unsearched,
            _ if self.members.iter().any(|member| self.peaked(member)) => Verdict::Peaked,
            Some(_) => Verdict::Unproven,
            None => Verdict::Level,
        }
    }

    fn sum(&self, count: impl Fn(&Counters) -> u64) -> u64 {
        self.members.iter().map(|member| count(member.counters)).sum()
    }

    fn keeping(&self) -> impl Iterator<Item = &Member<'_>> {
        self.members.iter().filter(|member| kept(member.counters).handles > 0)
    }

    fn is_lost(&self) -> bool {
        let went_on = |it: &Counters| it.last_made > it.lost_at || self.work >= it.lost_at + AFTERMATH;
        let losing = || self.members.iter().filter(|member| member.counters.lost > 0 && went_on(member.counters));
        // What a library loses in one call is not the line's doing.
        let again = |&&Member { counters, by_library }: &&Member| {
            counters.lost >= 2 && (!by_library || counters.bursts >= MIN_REPEATS)
        };
        losing().any(|member| again(&member)) || losing().filter(|it| !it.by_library).count() as u64 >= MIN_SCATTERED
    }

    /// Whether the program is known to have pointers to them, or a library keeps them for it.
    fn is_reachable(&self) -> bool {
        const SAMPLE: u64 = 8;
        let (live, reached) = (self.sum(live), self.sum(|counters| counters.reached));
        self.kind == Kind::Tensor
            || self.keeping().all(|member| member.by_library)
            || reached >= SAMPLE
            || (self.sum(|counters| counters.lost) == 0 && reached >= live.min(MIN_REPEATS))
    }

    fn is_large(&self, Level { handles, bytes }: Level) -> bool {
        let each = if matches!(self.kind, Kind::Stream | Kind::Queue | Kind::Context) { STREAM_COST } else { 0 };
        handles > SMALL.handles || bytes.max(handles.saturating_mul(each)) > SMALL.bytes
    }

    /// Whether they were made with no computing in between, as weights are loaded, and other work then followed.
    fn was_set_up(&self) -> bool {
        let start = self.keeping().map(|member| member.counters.history.start).min().unwrap_or(0);
        let end = self.keeping().map(|member| member.counters.last_made).max().unwrap_or(0);
        self.keeping().all(|member| member.counters.steps < MIN_REPEATS)
            && self.work.saturating_sub(end) > AFTERMATH.max(end.saturating_sub(start) / 10)
    }

    /// What piled up from the first handle until `end`, if it was still rising then.
    fn rise(&self, end: u64) -> Option<Level> {
        let start = self.keeping().map(|member| member.counters.history.start).min()?;
        let all = Level { handles: self.sum(|it| kept(it).handles), bytes: self.sum(|it| kept(it).bytes) };
        let earlier: u64 = self.keeping().map(|member| peak_halfway(member.counters, start, end)).sum();
        if all.handles >= MIN_REPEATS && all.handles.saturating_sub(earlier) * SHARE >= all.handles {
            return Some(all);
        }
        // A slow leak may share its stack with large batches, or with handles that last.
        let [_, second, third, fourth] = self.low_water(start, end);
        let gain = |of: fn(Level) -> u64| 2 * of(fourth).saturating_sub(of(second));
        let gain = Level { handles: gain(|level| level.handles), bytes: gain(|level| level.bytes) };
        (climbs([second, third, fourth].map(|level| level.handles)) && gain.handles >= MIN_SCATTERED).then_some(gain)
    }

    /// The least that was live in each quarter of a stretch of work.
    fn low_water(&self, start: u64, end: u64) -> [Level; 4] {
        let at = |quarter: usize| start + end.saturating_sub(start) * quarter as u64 / 4;
        std::array::from_fn(|quarter| {
            let low = |counters: &Counters| counters.low_water.over(at(quarter), at(quarter + 1));
            Level { handles: self.sum(|it| low(it).handles), bytes: self.sum(|it| low(it).bytes) }
        })
    }

    /// Whether a tensor was replaced by a larger one again and again, as by `torch.cat`, through this many quarters.
    fn swells(&self, quarters: usize) -> bool {
        const MIN_REPLACED: u64 = 32;
        let start = self.members.iter().map(|member| member.counters.history.start).min().unwrap_or(0);
        let bytes = self.low_water(start, self.work).map(|level| level.bytes);
        let [before, between, last] = [3, 2, 1].map(|back| bytes[quarters - back]);
        self.kind == Kind::Tensor
            && self.sum(|counters| counters.released.saturating_sub(counters.torn_down)) >= MIN_REPLACED
            && climbs([before, between, last])
            && (last - before) * SHARE >= last
            && self.sum(|counters| counters.peak_bytes) > SMALL.bytes
    }

    /// Whether the line ran again and again, and did not fill a pool in one call.
    fn repeats(&self) -> bool {
        let paths = |by_library| self.keeping().filter(|member| member.by_library == by_library).count() as u64;
        self.members.iter().any(|member| member.repeats(self.kind, kept(member.counters).handles))
            || paths(false) >= MIN_SCATTERED
            || paths(true) >= 10 * MIN_SCATTERED
    }

    /// With no search, a leak in an early phase looks like this. A pool is filled with no other work in between.
    fn rose_while_active(&self) -> bool {
        let end = self.keeping().map(|member| member.counters.last_made).max().unwrap_or(0);
        let at_work = |it: &Counters| it.released > it.torn_down || 2 * it.bursts > it.peak;
        self.keeping().any(|member| at_work(member.counters))
            && self.repeats()
            && self.rise(end).is_some_and(|rise| self.is_large(rise))
    }

    fn peaked(&self, member: &Member) -> bool {
        let counters = member.counters;
        let peak = Level { handles: counters.peak, bytes: counters.peak_bytes };
        let earlier = peak_halfway(counters, counters.history.start, self.work);
        let rose = peak.handles.saturating_sub(earlier) * SHARE >= peak.handles
            && peak.handles >= MIN_SCATTERED
            && member.repeats(self.kind, peak.handles)
            && self.is_large(peak);
        let swelled = || Group { members: std::slice::from_ref(member), ..*self }.swells(3);
        (rose && 2 * kept(counters).handles < peak.handles) || (2 * kept(counters).bytes < peak.bytes && swelled())
    }
}

impl Member<'_> {
    /// One call to a library may fill a pool, and be the last thing that the program does. So it takes many separate
    /// bursts, or more handles than a pool has, to show that the user's line ran again and again.
    fn repeats(&self, kind: Kind, handles: u64) -> bool {
        const LARGEST_POOL: u64 = 256;
        // Libraries make their streams and events in loops, but take memory in a few blocks.
        let needed = if self.counters.largest_request > 0 { 5 } else { 20 };
        // One call copies a model's tensors to the device one by one.
        let bursts = if kind == Kind::Tensor { self.counters.steps } else { self.counters.bursts };
        match self.by_library {
            true => bursts.min(handles) >= needed || handles > LARGEST_POOL,
            false => handles >= MIN_REPEATS,
        }
    }
}

fn peak_halfway(counters: &Counters, start: u64, end: u64) -> u64 {
    counters.history.peak_at(start.midpoint(end), counters.peak)
}

/// Whether it rises at each step, and is not levelling off.
fn climbs([first, second, third]: [u64; 3]) -> bool {
    first < second && second < third && 2 * (third - second) >= second - first
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::{Counters, Group, Kind, Member, Verdict};

    const MIB: u64 = 1 << 20;

    /// A stack whose live handles and bytes took these values, at these points of the work clock.
    fn changing(levels: impl IntoIterator<Item = (u64, u64, u64)>) -> Counters {
        let mut it = Counters::default();
        for (work, handles, bytes) in levels {
            let before = it.made - it.released;
            it.made += handles.saturating_sub(before);
            it.released += before.saturating_sub(handles);
            if handles > before {
                it.last_made = work;
            }
            while it.peak < handles {
                it.history.rise(work, it.peak);
                it.peak += 1;
            }
            (it.bytes, it.peak_bytes) = (bytes, it.peak_bytes.max(bytes));
            it.low_water.set(work, super::Level { handles, bytes });
        }
        Counters { bursts: it.peak, steps: it.peak, reached: it.peak, ..it }
    }

    /// A stack that made one handle at each of these points, and can reach them all.
    fn rising(points: impl IntoIterator<Item = u64>) -> Counters {
        changing(points.into_iter().zip(1..).map(|(work, handles)| (work, handles, 0)))
    }

    fn judge_all(kind: Kind, stacks: &[Counters], by_library: bool, work: u64) -> Verdict {
        let members: Vec<_> = stacks.iter().map(|counters| Member { counters, by_library }).collect();
        Group { kind, members: &members, work }.judge()
    }

    fn streams(counters: Counters, work: u64) -> Verdict {
        judge_all(Kind::Stream, &[counters], false, work)
    }

    #[test]
    fn steady_leaks_grow_however_short_or_late() {
        assert_eq!(streams(rising(1..=3), 3), Growing);
        assert_eq!(streams(rising((1..=1000).map(|i| i * 50)), 50_049), Growing);
        assert_eq!(streams(rising(1_000_000..1_000_010), 1_000_010), Growing);
    }

    #[test]
    fn singletons_and_pools_level_off() {
        assert_eq!(streams(rising(1..=2), 2), Level);
        assert_eq!(streams(rising(1..=64), 200), Level);
        assert_eq!(streams(rising((1..=62).chain([9000, 9900])), 10_000), Level);
    }

    #[test]
    fn weights_need_little_work_to_follow_them() {
        let loaded = Counters { steps: 1, ..rising(1..=1000) };
        assert_eq!((streams(loaded, 1200), streams(loaded, 1010)), (Level, Growing));
        assert_eq!(streams(rising(1..=1000), 1200), Growing);
    }

    #[test]
    fn what_can_be_reached_must_be_large() {
        let events = |count| judge_all(Kind::Event, &[rising(1..=count)], false, count);
        assert_eq!((events(128), events(129)), (Unproven, Growing));
        let buffers = |each| judge_all(Kind::Buffer, &[changing((1..=8).map(|i| (i, i, i * each)))], false, 8);
        assert_eq!((buffers(MIB / 8), buffers(MIB / 4)), (Unproven, Growing));
    }

    #[test]
    fn a_loss_counts_if_the_program_went_on() {
        let dropped = Counters { lost: 50, lost_at: 1000, ..rising(1..=50) };
        assert_eq!((streams(dropped, 1002), streams(dropped, 1100)), (Level, Lost));
        assert_eq!(streams(Counters { lost: 1, ..dropped }, 1100), Level);
    }

    #[test]
    fn with_no_search_an_early_rise_counts_unless_it_is_one_burst() {
        let unsearched = Counters { reached: 0, ..rising((1..=500).map(|i| 2 * i)) };
        assert_eq!(streams(unsearched, 100_000), Unsearched);
        assert_eq!(streams(Counters { bursts: 1, ..unsearched }, 100_000), Level);
    }

    /// Rounds that each make `batch` handles and release all but `left`.
    fn batches(rounds: u64, batch: u64, left: u64) -> impl Iterator<Item = (u64, u64, u64)> {
        (0..rounds).flat_map(move |round| {
            let made = (1..=batch).map(move |i| (round * batch + i, round * left + i, 0));
            made.chain([((round + 1) * batch, (round + 1) * left, 0)])
        })
    }

    #[test]
    fn a_slow_leak_shows_beneath_large_batches() {
        assert_eq!(streams(changing(batches(100, 1000, 1)), 100_000), Growing);
        assert_eq!(streams(changing(batches(100, 1000, 0)), 100_000), Level);
    }

    #[test]
    fn a_batch_cut_short_is_below_its_earlier_peak() {
        assert_eq!(streams(changing(batches(10, 100, 0).take(999)), 990), Level);
    }

    #[test]
    fn only_releases_by_the_working_program_count() {
        assert_eq!(streams(changing(batches(1, 100, 0)), 100), Peaked);
        assert_eq!(streams(Counters { released: 100, torn_down: 100, ..rising(1..=100) }, 100), Growing);
        assert_eq!(streams(Counters { made: 100, released: 100, torn_down: 100, ..rising([1]) }, 100), Level);
    }

    #[test]
    fn a_tensor_that_is_replaced_by_ever_larger_ones_grows() {
        let replaced = |size: fn(u64) -> u64| {
            (1..=200).flat_map(move |i| [(i, 2, size(i - 1) + size(i)), (i, 1, size(i))]).collect::<Vec<_>>()
        };
        let judge = |levels: Vec<_>| judge_all(Kind::Tensor, &[changing(levels)], false, 200);
        assert_eq!(judge(replaced(|i| i * MIB)), Growing);
        assert_eq!(judge([replaced(|i| i * MIB), vec![(200, 0, 0)]].concat()), Peaked);
        assert_eq!(judge(replaced(|i| (1 + i * 7 % 13) * MIB)), Level);
    }

    #[test]
    fn a_librarys_pool_filled_last_is_no_leak() {
        assert_eq!(judge_all(Kind::Stream, &[Counters { bursts: 1, ..rising(1..=128) }], true, 128), Unproven);
        assert_eq!(judge_all(Kind::Stream, &[rising(1..=128)], true, 128), Growing);
    }

    #[test]
    fn one_handle_from_each_of_many_paths_grows() {
        let stacks: Vec<_> = (1..=12).map(|work| rising([work])).collect();
        assert_eq!(judge_all(Kind::Stream, &stacks, false, 12), Growing);
        assert_eq!(judge_all(Kind::Stream, &stacks[..4], false, 4), Unproven);
    }
}
