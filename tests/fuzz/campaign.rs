//! Trying inputs, and shrinking those that fail.

use std::collections::BTreeMap;
use std::io::{Write, stderr};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use fastrand::Rng;

const QUICK_INPUTS: u64 = 30;
const HANG: Duration = Duration::from_secs(10);
/// As much as the binary gives its threads.
const STACK: usize = 64 << 20;

/// Fails with the shrunken input of each kind of failure.
pub(crate) fn fuzz(
    name: &str,
    generate: impl Fn(&mut Rng) -> String + Sync,
    check: impl Fn(&str) -> Result<(), String> + Sync,
) {
    let setting = |name| env::var(name).ok().map(|value| value.parse::<u64>().expect(name));
    let (seconds, seed) = (setting("GPULINT_FUZZ_SECONDS"), setting("GPULINT_FUZZ_SEED").unwrap_or(0));
    let last_input = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fuzz-{name}.txt"));
    let watchdog = seconds.map(|_| watchdog(&last_input));
    let failure = |input: &str| {
        if let Some(watchdog) = &watchdog {
            // After a hang or a stack overflow, this is all that is left.
            fs::write(&last_input, input).unwrap();
            watchdog.send(()).unwrap();
        }
        catch_unwind(AssertUnwindSafe(|| check(input))).unwrap_or(Err("a panic was not caught".into())).err()
    };

    let (mut rng, start) = (Rng::with_seed(seed), Instant::now());
    let (mut tried, mut failed, mut kinds) = (0, 0, BTreeMap::new());
    let run = || {
        while seconds.map_or(tried < QUICK_INPUTS, |seconds| start.elapsed().as_secs() < seconds) {
            let input = generate(&mut rng);
            tried += 1;
            let Some(message) = failure(&input) else { continue };
            failed += 1;
            kinds.entry(kind(&message)).or_insert_with_key(|wanted| {
                let small = shrink(input, |input| failure(input).is_some_and(|message| kind(&message) == *wanted));
                report(&format!("{name}: {message}\n  {small:?}"));
            });
        }
    };
    thread::scope(|scope| thread::Builder::new().stack_size(STACK).spawn_scoped(scope, run).unwrap().join().unwrap());
    if seconds.is_some() {
        report(&format!("{name}: {tried} inputs from seed {seed}, {failed} failed"));
    }
    assert_eq!(failed, 0, "in {} ways, each printed above", kinds.len());
}

/// Goes round the test harness, which would lose what it had captured if the process died.
fn report(line: &str) {
    writeln!(stderr(), "{line}").unwrap();
}

/// Ends the process unless it keeps hearing from the sender.
fn watchdog(last_input: &Path) -> Sender<()> {
    let (sender, receiver) = mpsc::channel();
    let message = format!("{} took more than {HANG:?}", last_input.display());
    thread::spawn(move || {
        if std::iter::repeat_with(|| receiver.recv_timeout(HANG)).find_map(Result::err)
            == Some(RecvTimeoutError::Timeout)
        {
            report(&message);
            process::exit(1);
        }
    });
    sender
}

/// The message without its numbers and quoted text, which change from one input to the next.
fn kind(message: &str) -> String {
    message.split(['`', '\'']).next().unwrap().replace(|c: char| c.is_ascii_digit(), "")
}

/// Removes ever shorter runs of characters for as long as the input still fails.
fn shrink(input: String, fails: impl Fn(&str) -> bool) -> String {
    let mut input: Vec<char> = input.chars().collect();
    let mut length = input.len() / 2;
    while length > 0 {
        let mut at = 0;
        while at + length <= input.len() {
            if fails(&input[..at].iter().chain(&input[at + length..]).collect::<String>()) {
                input.drain(at..at + length);
            } else {
                at += length.div_ceil(2);
            }
        }
        length /= 2;
    }
    input.into_iter().collect()
}
