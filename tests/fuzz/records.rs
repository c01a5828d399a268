//! `gpulint trace` on records that a dying or scribbling program has damaged.
//!
//! An input is a log, in which lines of numbers after `=` stand for the table: its header, then each stack's counters.

use std::fs;
use std::process::{Command, ExitStatus};

use fastrand::Rng;
use gpulint_tracer::tables::{COUNTERS_AT, Counters, JOURNAL_AT, env};

use crate::campaign::fuzz;
use crate::mutate::{Mutator, pick};

const WORDS: &str = "\t \n , - e l p = 0 1 2 3 300 65535 4294967295 4294967296 9223372036854775808 18446744073709551615 \
    stack\t census\t problem\t warning\t attached\t failure stale-check retain double-release mismatched-release tensor module unreceived-message pinned-memory \
    / /rustc/a.rs libcudart.so libcublas.so python3 /site-packages/ gpulint_harness.py <frozen <script> \x1b[2J \u{9b}";

const FORMATS: [&str; 2] = ["--format=text", "--format=json"];

const SEED: &str = "= 1000 9 130 0 30720 0 0 0 2 1 4 3 65535 0 1
attached\tcuda
stack\t0\tstream\tcudaStreamCreate\tl\t16\t/lib/libcudart.so.12\te\t4400\t/bin/sh\te\t9000\t/bin/sh
= 100 0 0 100 0 3 100 0 0 0 0 0 0 0 0 90 8 1 900 100 0 1 137438953477 4294967297 8589934594
stack\t1\tdevice-memory\tcuMemAlloc\tl\t32\t/lib/libcublas.so\tl\t8\t/bin/python3\tp\t2\tapp.py\twork\tp\t9\tapp.py\tmain
= 40 10 2 30 30720 0 30 1024 1024 0 0 0 0 30720 2048 0 0 30 990 30 0 5 0
stack\t2\tfailure\tcudaMalloc\tp\t1\tapp.py\tprobe
= 2 0 0 0 0 0 0 0 0 2 1 0
stack\t3\tstale-check\tcudaGetLastError\tp\t3\tapp.py\tcheck
= 2 0 0 0 0 0 0 0 0 2 0 2
stack\t4\tmodule\tcuModuleLoad\tp\t7\t/lib/python3/site-packages/torch/a.py\tload
= 9 0 0 9 0 0 9
stack\t5\tretain\tcuMemMap\tp\t1\tapp.py\tprobe
= 7 2 0 0 0 0 0 0 0 0 0 0 1
stack\t6\tdouble-release\tcudaFree\tp\t2\tapp.py\twork
= 1 0 0 0 0 0 0 0 0 0 0 5 1
census\tround 2 5,5,0,1,0 4,3,96,0,0 1,1,0,0,0 1,1,0,0,0 1,1,0,0,0
warning\ta warning
";

#[test]
fn trace_reader() {
    let mutator = Mutator::new(vec![SEED.into()], WORDS);
    fuzz("trace_reader", |rng| format!("{}{}", cut(rng), mutator.next(rng)), check);
}

#[test]
fn the_seed_is_a_sound_trace() {
    let (status, said) = trace(SEED, FORMATS[0]);
    assert!(status.code() == Some(1) && said.contains("leak: 200 streams") && said.contains("stale error"), "{said}");
    assert!(said.contains("released twice") && said.contains("with no cuMemUnmap"), "{said}");
}

#[test]
fn damaged_records_are_not_an_all_clear() {
    for input in [SEED.replace("= 100 ", "= 9223372036854775808 "), SEED.replace("stack\t0", "stack\t7")] {
        let (status, said) = trace(&input, FORMATS[0]);
        assert!(status.code() == Some(2) && said.contains("records are damaged"), "{said}");
    }
}

#[test]
fn names_reach_no_terminal_raw() {
    for format in FORMATS {
        let (_, said) = trace(&SEED.replace("work", "\x1b\u{9b}\u{202e}"), format);
        assert!(said.contains("202e") && !said.contains(['\x1b', '\u{9b}', '\u{202e}']), "{said}");
    }
}

/// Sometimes a line that says where the table ends.
fn cut(rng: &mut Rng) -> String {
    let lengths = [rng.usize(..32), COUNTERS_AT + rng.usize(..2000)];
    if rng.u8(..8) == 0 { format!("cut {}\n", pick(rng, &lengths)) } else { String::new() }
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

/// The exit status, and all that was printed.
fn trace(input: &str, format: &str) -> (ExitStatus, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("app.py"), "probe()\n\twork('é')\n").unwrap();
    // No process has these ids, so none can be taken for the program's own.
    for process in ["5000000-0", "5000001-0"] {
        fs::write(folder.path().join(process).with_extension("log"), input).unwrap();
        fs::write(folder.path().join(process).with_extension("table"), table(input)).unwrap();
    }
    let mut gpulint = Command::new(env!("CARGO_BIN_EXE_gpulint"));
    gpulint.args(["trace", format, "--html=page.html", "--", "sh", "-c", &format!("cp *-0.* \"${}\"", env::FOLDER)]);
    let done = gpulint.current_dir(&folder).env_remove("CLICOLOR_FORCE").env_remove("RUST_BACKTRACE").output().unwrap();
    (done.status, String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned())
}

fn check(input: &str) -> Result<(), String> {
    let (status, said) = trace(input, FORMATS[input.len() % 2]);
    match said.lines().find(|line| line.contains("internal error")) {
        Some(line) => Err(line.into()),
        None if !matches!(status.code(), Some(0..=2)) => Err(status.to_string()),
        None if said.contains(|c: char| c.is_control() && !"\n\t".contains(c)) => {
            Err("a control character was printed".into())
        }
        None => Ok(()),
    }
}
