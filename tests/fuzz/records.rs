//! The tracer's records, made from text so that they can be damaged.
//!
//! The text is a log, in which lines of numbers after `=` stand for the table: its header, then each stack's counters.
//! A line `cut LENGTH` says where the table ends.

use std::fs;
use std::path::Path;

use gpulint_tracer::tables::{COUNTERS_AT, Counters, JOURNAL_AT};

/// Writes the same records for two processes.
pub(crate) fn write(input: &str, folder: &Path) {
    // No process has these ids, so none can be taken for the program's own.
    for process in ["5000000-0", "5000001-0"] {
        fs::write(folder.join(process).with_extension("log"), input).unwrap();
        fs::write(folder.join(process).with_extension("table"), table(input)).unwrap();
    }
}

fn table(input: &str) -> Vec<u8> {
    let numbers = |line: &str| line.split_whitespace().filter_map(|word| word.parse().ok()).collect::<Vec<u64>>();
    let mut rows = input.lines().filter_map(|line| line.strip_prefix('=')).map(numbers);
    let first = rows.next().unwrap_or_default();
    let (header, journal) = first.split_at(first.len().min(JOURNAL_AT / 8));
    let mut table: Vec<u8> = header.iter().flat_map(|word| word.to_ne_bytes()).collect();
    table.extend(journal.iter().flat_map(|&entry| (entry as u16).to_ne_bytes()));
    table.resize(COUNTERS_AT, 0);
    for row in rows {
        table.extend(row.iter().flat_map(|word| word.to_ne_bytes()).chain([0; 1024]).take(size_of::<Counters>()));
    }
    table.truncate(input.lines().find_map(|line| line.strip_prefix("cut ")?.parse().ok()).unwrap_or(usize::MAX));
    table
}
