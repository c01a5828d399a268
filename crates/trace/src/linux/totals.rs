//! What all sites of all processes add up to.

use std::time::Duration;

use gpulint_tracer::tables::Memory;
use rustc_hash::FxHashMap;

use super::records::{Process, live};
use super::timeline::{Timeline, add_point};
use crate::{Kind, Peak, Point};

#[derive(Default)]
pub(super) struct Totals {
    pub(super) peak: Peak,
    pub(super) timeline: Vec<Point>,
    pub(super) tensor_timeline: Vec<Point>,
}

pub(super) fn add_up(processes: &[Process], timeline: &Timeline, duration: Duration) -> Totals {
    let mut totals = Totals::default();
    processes.iter().for_each(|process| totals.raise(process.peak));
    let by_table: FxHashMap<_, _> = processes.iter().map(|process| (&process.table, process)).collect();
    let by_index: Vec<_> = timeline.tables.iter().map(|table| by_table.get(table)).collect();
    for sample in &timeline.samples {
        // What a process held when it ended has gone with it.
        let running = sample.values.iter().filter(|value| value.running);
        totals.add(
            sample.time,
            running.filter_map(|value| {
                Some((by_index[value.table as usize]?.stacks.get(value.stack as usize)?.kind, value.live, value.bytes))
            }),
        );
    }
    // A short run may end before it is sampled.
    if let [process] = processes {
        totals.add(
            duration,
            process.stacks.iter().map(|stack| (stack.kind, live(&stack.counters), stack.counters.bytes)),
        );
    }
    totals
}

impl Totals {
    /// `stacks` are the kind, live handles and bytes of each.
    fn add(&mut self, time: Duration, stacks: impl Iterator<Item = (Kind, u64, u64)>) {
        let [mut host, mut device, mut tensors] = [Point { time, live: 0, bytes: 0 }; 3];
        for (kind, live, bytes) in stacks.filter(|(kind, ..)| kind.is_handle()) {
            let total = match kind.memory() {
                Memory::Host => &mut host,
                Memory::Device => &mut device,
                Memory::Tensors => &mut tensors,
            };
            total.live += live;
            total.bytes += bytes;
        }
        let handles = host.live + device.live;
        self.raise(Peak { handles, device_bytes: device.bytes, host_bytes: host.bytes, tensor_bytes: tensors.bytes });
        add_point(&mut self.timeline, Point { time, live: handles, bytes: host.bytes + device.bytes });
        add_point(&mut self.tensor_timeline, tensors);
    }

    fn raise(&mut self, to: Peak) {
        self.peak = Peak {
            handles: self.peak.handles.max(to.handles),
            device_bytes: self.peak.device_bytes.max(to.device_bytes),
            host_bytes: self.peak.host_bytes.max(to.host_bytes),
            tensor_bytes: self.peak.tensor_bytes.max(to.tensor_bytes),
        };
    }
}
