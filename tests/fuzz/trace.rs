//! `gpulint trace` on records that a dying or scribbling program has damaged.

use std::fs;
use std::process::{Command, ExitStatus};

use gpulint_tracer::tables::env;

use crate::records;

const FORMATS: [&str; 2] = ["--format=text", "--format=json"];
const SEED: &str = include_str!("trace.txt");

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

/// The exit status, and all that was printed.
fn trace(input: &str, format: &str) -> (ExitStatus, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("app.py"), "probe()\n\twork('é')\n").unwrap();
    records::write(input, folder.path());
    let mut gpulint = Command::new(env!("CARGO_BIN_EXE_gpulint"));
    gpulint.args(["trace", format, "--html=page.html", "--", "sh", "-c", &format!("cp *-0.* \"${}\"", env::FOLDER)]);
    let done = gpulint.current_dir(&folder).env_remove("CLICOLOR_FORCE").env_remove("RUST_BACKTRACE").output().unwrap();
    (done.status, String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned())
}
