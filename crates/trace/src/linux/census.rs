//! Reading the counts that a harness asked for.

use super::errors::failure;
use super::places::Located;
use super::records::{MAX_COUNT, Process};
use crate::{Census, Count, Kind};

pub(super) fn read(process: &Process, located: &[Located]) -> Vec<Census> {
    process.notes("census").filter_map(|line| parse(line, process, located)).collect()
}

fn parse(line: &str, process: &Process, located: &[Located]) -> Option<Census> {
    let mut fields = line.split(' ');
    let label = fields.next()?.to_owned();
    let last_error = fields.next()?.parse().ok().and_then(|stack| failure(process, located, stack));
    let mut census = Census { label, counts: Vec::new(), failures: 0, last_error };
    for ((field, stack), at) in fields.zip(&process.stacks).zip(located) {
        let numbers: Vec<u64> =
            field.split(',').map_while(|number| number.parse().ok().filter(|&count| count < MAX_COUNT)).collect();
        let [made, live, bytes, lost, lost_bytes] = numbers[..] else { return None };
        match stack.kind {
            Kind::Failure if stack.counters.code != 0 => census.failures += made,
            kind if !kind.is_handle() || kind == Kind::Tensor => {}
            Kind::Module if at.through_runtime && !stack.api.starts_with("cuda") => {}
            kind => {
                let (place, callers) = (at.place.clone(), at.callers.clone());
                census.counts.push(Count { place, callers, kind, made, live, bytes, lost, lost_bytes });
            }
        }
    }
    Some(census)
}
