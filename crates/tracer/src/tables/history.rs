//! How a call stack's live handles changed over the work clock, in constant space.

const HISTORY_LEN: usize = 32;

/// A stack's peak at evenly spaced points of the work clock. The spacing doubles when the points run out.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    /// The work clock when the first handle was made.
    pub start: u64,
    shift: u32,
    filled: u32,
    peaks: [u32; HISTORY_LEN],
}

impl History {
    /// Notes that the peak, `old` until now, rises at `work`.
    pub fn rise(&mut self, work: u64, old: u64) {
        if old == 0 {
            self.start = work;
        }
        let elapsed = work.saturating_sub(self.start);
        while elapsed.div_ceil(1 << self.shift) > HISTORY_LEN as u64 {
            self.filled = self.filled.div_ceil(2);
            for i in 0..self.filled as usize {
                self.peaks[i] = self.peaks[2 * i];
            }
            self.shift += 1;
        }
        while u64::from(self.filled) << self.shift < elapsed {
            self.peaks[self.filled as usize] = u32::try_from(old).unwrap_or(u32::MAX);
            self.filled += 1;
        }
    }

    /// The peak at `work`, rounded up to the next point, given that it is `last` now.
    pub fn peak_at(&self, work: u64, last: u64) -> u64 {
        let Some(elapsed) = work.checked_sub(self.start) else { return 0 };
        let point = elapsed.div_ceil(1 << self.shift.min(63)) as usize;
        self.peaks.get(point).filter(|_| point < self.filled as usize).map_or(last, |&peak| peak.into())
    }
}

/// How much a stack has live.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Level {
    pub handles: u64,
    pub bytes: u64,
}

/// The least that a stack had live in each of equal windows of the work clock. They double in width when they run out.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct LowWater {
    start: u64,
    shift: u32,
    /// Windows begun.
    filled: u32,
    now: Mark,
    marks: [Mark; HISTORY_LEN],
}

/// Handles, and bytes in units of [`BYTES_UNIT`].
type Mark = [u32; 2];
const BYTES_UNIT: u64 = 512;

fn lower(a: Mark, b: Mark) -> Mark {
    [a[0].min(b[0]), a[1].min(b[1])]
}

impl LowWater {
    /// Notes that the level changes at `work`.
    pub fn set(&mut self, work: u64, level: Level) {
        let mark = [level.handles, level.bytes / BYTES_UNIT].map(|count| u32::try_from(count).unwrap_or(u32::MAX));
        if self.filled == 0 {
            self.start = work;
        }
        let elapsed = work.saturating_sub(self.start);
        while elapsed >> self.shift >= HISTORY_LEN as u64 {
            self.marks[self.filled as usize..].fill(self.now);
            for i in 0..HISTORY_LEN / 2 {
                self.marks[i] = lower(self.marks[2 * i], self.marks[2 * i + 1]);
            }
            self.filled = HISTORY_LEN as u32 / 2;
            self.shift += 1;
        }
        let window = (elapsed >> self.shift) as usize;
        while self.filled as usize <= window {
            self.marks[self.filled as usize] = self.now;
            self.filled += 1;
        }
        self.marks[window] = lower(self.marks[window], mark);
        self.now = mark;
    }

    /// The least over the windows that touch this stretch of the work clock.
    pub fn over(&self, from: u64, to: u64) -> Level {
        if from < self.start {
            return Level::default();
        }
        let window = |work: u64| (work.saturating_sub(self.start) >> self.shift.min(63)) as usize;
        let begun = &self.marks[..HISTORY_LEN.min(self.filled as usize)];
        let touched = begun.iter().take(window(to).saturating_add(1)).skip(window(from)).copied();
        let since = (window(to) >= begun.len()).then_some(self.now);
        let [handles, units] = touched.chain(since).reduce(lower).unwrap_or_default();
        Level { handles: handles.into(), bytes: u64::from(units) * BYTES_UNIT }
    }
}

#[cfg(test)]
mod tests {
    use super::{History, Level, LowWater};

    #[test]
    fn history_rounds_up_by_at_most_a_sixteenth_of_the_run() {
        for (rises, gap) in [(5, 1), (33, 1), (1000, 1), (1000, 7), (40, 100_000)] {
            let mut history = History::default();
            for i in 0..rises {
                history.rise(50 + i * gap, i);
            }
            assert_eq!(history.peak_at(49, rises), 0);
            for i in 0..rises {
                let peak = history.peak_at(50 + i * gap, rises);
                assert!((i + 1..=i + 2 + rises / 16).contains(&peak), "{peak} at rise {i} of {rises}");
            }
        }
    }

    #[test]
    fn the_low_water_mark_ignores_batches_that_are_released() {
        let (mut marks, mut work) = (LowWater::default(), 10);
        for round in 0..100 {
            for handles in (round + 1..round + 50).chain([round + 1]) {
                work += 1;
                marks.set(work, Level { handles, bytes: handles * 1024 });
            }
        }
        assert_eq!(marks.over(0, work), Level::default());
        let halfway = marks.over(work / 2, work);
        assert!((44..=51).contains(&halfway.handles) && halfway.bytes == halfway.handles * 1024, "{halfway:?}");
        assert_eq!(marks.over(2 * work, 3 * work).handles, 100);
    }
}
