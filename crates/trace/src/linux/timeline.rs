//! Samples of every table over time, thinned as the run goes on so that they take bounded memory.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::records;
use crate::Point;

const MAX_SAMPLES: usize = 512;
const MAX_VALUES: usize = 1 << 20;
const FIRST_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Timeline {
    /// `Value::table` indexes this.
    pub(super) tables: Vec<PathBuf>,
    pub(super) samples: Vec<Sample>,
    thinnings: u32,
}

pub(super) struct Sample {
    pub(super) time: Duration,
    pub(super) values: Vec<Value>,
}

/// A stack with live handles.
#[derive(Clone, Copy)]
pub(super) struct Value {
    pub(super) table: u32,
    pub(super) stack: u32,
    pub(super) live: u64,
    pub(super) bytes: u64,
    /// Its process had not ended.
    pub(super) running: bool,
}

/// Adds a point to a series, unless nothing has changed.
pub(super) fn add_point(series: &mut Vec<Point>, point: Point) {
    if series.last().is_none_or(|last| (last.live, last.bytes) != (point.live, point.bytes)) {
        series.push(point);
    }
}

impl Timeline {
    pub(super) fn is_due(&self, now: Duration) -> bool {
        self.samples.last().is_none_or(|last| now >= last.time + FIRST_INTERVAL * (1 << self.thinnings.min(24)))
    }

    pub(super) fn read(&mut self, table: &Path, running: bool) -> Vec<Value> {
        let known = self.tables.iter().rposition(|known| known == table);
        let index = known.unwrap_or_else(|| {
            self.tables.push(table.to_owned());
            self.tables.len() - 1
        });
        let counters = records::counters(table).unwrap_or_default();
        let values = counters.iter().zip(0..).filter(|(counters, _)| counters.peak > 0).map(|(counters, stack)| {
            Value { table: index as u32, stack, live: records::live(counters), bytes: counters.bytes, running }
        });
        values.filter(|value| value.live > 0).collect()
    }

    pub(super) fn push(&mut self, sample: Sample) {
        self.samples.push(sample);
        let values: usize = self.samples.iter().map(|sample| sample.values.len()).sum();
        if self.samples.len() > MAX_SAMPLES || (values > MAX_VALUES && self.samples.len() > 16) {
            let mut keep = false;
            self.samples.retain(|_| {
                keep = !keep;
                keep
            });
            self.thinnings += 1;
        }
    }
}
