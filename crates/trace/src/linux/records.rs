//! Reading the files that traced processes write. A process may die at any point, so any of them may be cut short.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use gpulint_tracer::tables::{COUNTERS_AT, Counters, Header, JOURNAL_AT, JOURNAL_LEN, Level};

use crate::{Kind, Peak};

/// No run makes this many handles or holds this many bytes, and counts below it can be added up freely.
pub(super) const MAX_COUNT: u64 = 1 << 48;

/// The table is mapped into the program, where a stray write can reach it.
const DAMAGED: &str = "the tracer's records are damaged: the program may have written outside its own memory";

pub(super) struct Process {
    pub(super) table: PathBuf,
    pub(super) work: u64,
    pub(super) peak: Peak,
    pub(super) journal: Vec<Event>,
    pub(super) stacks: Vec<Stack>,
    notes: Vec<(String, String)>,
}

#[derive(Clone, Copy)]
pub(super) struct Event {
    pub(super) stack: usize,
    pub(super) release: bool,
}

pub(super) struct Stack {
    pub(super) kind: Kind,
    pub(super) api: String,
    /// Each innermost first.
    pub(super) native: Vec<NativeFrame>,
    pub(super) python: Vec<PythonFrame>,
    pub(super) counters: Counters,
}

pub(super) struct NativeFrame {
    pub(super) module: PathBuf,
    pub(super) is_executable: bool,
    pub(super) address: u64,
}

pub(super) struct PythonFrame {
    pub(super) path: PathBuf,
    pub(super) line: u32,
    pub(super) function: String,
}

impl Process {
    pub(super) fn notes(&self, what: &str) -> impl Iterator<Item = &str> {
        self.notes.iter().filter(move |(kind, _)| kind == what).map(|(_, text)| text.as_str())
    }
}

/// Each table in the folder, with the id of its process.
pub(super) fn tables(folder: &Path) -> io::Result<Vec<(PathBuf, u32)>> {
    let mut tables = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let pid = name.to_str().and_then(|name| name.strip_suffix(".table")?.split_once('-')?.0.parse().ok());
        tables.extend(pid.map(|pid| (entry.path(), pid)));
    }
    tables.sort();
    Ok(tables)
}

pub(super) fn counters(table: &Path) -> io::Result<Vec<Counters>> {
    let (mut file, mut bytes) = (File::open(table)?, Vec::new());
    file.seek(SeekFrom::Start(COUNTERS_AT as u64))?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes.chunks(size_of::<Counters>()).map(|bytes| read_counters(bytes).unwrap_or_default()).collect())
}

fn read_counters(bytes: &[u8]) -> Option<Counters> {
    Counters::read(bytes).filter(|it| {
        let handles =
            [it.made, it.released, it.torn_down, it.peak, it.orphaned, it.forced, it.lost, it.reached, it.bursts];
        let others = [it.bytes, it.peak_bytes, it.torn_down_bytes, it.lost_at, it.last_made, it.history.start];
        handles.iter().chain(&others).all(|&count| count < MAX_COUNT)
    })
}

/// A running process may be caught between two stores.
pub(super) fn live(counters: &Counters) -> u64 {
    counters.made.saturating_sub(counters.released)
}

/// A cache that is only emptied at exit has still kept its handles.
pub(super) fn kept(counters: &Counters) -> Level {
    Level {
        handles: (live(counters) + counters.torn_down).min(counters.peak),
        bytes: (counters.bytes + counters.torn_down_bytes).min(counters.peak_bytes),
    }
}

/// The kind of each stack so far.
pub(super) fn kinds(table: &Path) -> Vec<Kind> {
    let log = read_log(table).unwrap_or_default();
    log.lines()
        .filter_map(|line| line.strip_prefix("stack\t"))
        .map_while(|line| Kind::from_name(line.split('\t').nth(1)?))
        .collect()
}

pub(super) fn read_all(folder: &Path) -> io::Result<Vec<Process>> {
    tables(folder)?.into_iter().map(|(table, _)| read(table)).collect()
}

/// The log's whole lines.
fn read_log(table: &Path) -> io::Result<String> {
    let mut bytes = match fs::read(table.with_extension("log")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        bytes => bytes?,
    };
    bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').unwrap_or(0));
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn read(table: PathBuf) -> io::Result<Process> {
    let log = read_log(&table)?;
    let bytes = fs::read(&table)?;
    let header = Header::read(&bytes).unwrap_or_default();
    let entries = bytes.get(JOURNAL_AT..).unwrap_or_default().as_chunks().0.iter();
    let journal = entries.take(JOURNAL_LEN.min(header.journal_len as usize)).map(|&entry| u16::from_ne_bytes(entry));
    let journal = journal.map(|entry| Event { stack: usize::from(entry >> 1), release: entry & 1 == 1 }).collect();

    let (mut stacks, mut notes) = (Vec::new(), Vec::new());
    for (what, text) in log.lines().filter_map(|line| line.split_once('\t')) {
        if what != "stack" {
            notes.push((what.to_owned(), text.to_owned()));
            continue;
        }
        let at = COUNTERS_AT + stacks.len() * size_of::<Counters>();
        match bytes.get(at..).and_then(read_counters).and_then(|counters| parse_stack(text, stacks.len(), counters)) {
            Some(stack) => stacks.push(stack),
            None => notes.push(("problem".to_owned(), DAMAGED.to_owned())),
        }
    }
    let [host_bytes, device_bytes, tensor_bytes] = header.peak_bytes;
    let peak = Peak { handles: header.peak_handles, device_bytes, host_bytes, tensor_bytes };
    Ok(Process { table, work: header.work.min(MAX_COUNT), peak, journal, stacks, notes })
}

fn parse_stack(text: &str, index: usize, counters: Counters) -> Option<Stack> {
    let mut fields = text.split('\t');
    fields.next().filter(|field| field.parse() == Ok(index))?;
    let (kind, api) = (Kind::from_name(fields.next()?)?, fields.next()?.to_owned());
    let mut stack = Stack { kind, api, native: Vec::new(), python: Vec::new(), counters };
    while let Some(tag) = fields.next() {
        let (number, path) = (fields.next()?.parse::<u64>().ok()?, PathBuf::from(fields.next()?));
        if tag == "p" {
            stack.python.push(PythonFrame { path, line: number as u32, function: fields.next()?.to_owned() });
        } else {
            stack.native.push(NativeFrame { module: path, is_executable: tag == "e", address: number });
        }
    }
    Some(stack)
}
