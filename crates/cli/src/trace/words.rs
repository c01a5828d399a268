//! Phrases that the text and HTML reports share. They hold names from the program, so each report escapes them.

use std::path::Path;

use gpulint_trace::{Ending, Failure, Kind, Limit, Place, Site, StaleError};

use super::{Outcome, Report};
use crate::paths;
use crate::terminal::counted;

pub(super) fn path(path: &Path) -> String {
    if path.is_absolute() { paths::shown(path) } else { path.to_string_lossy().into_owned() }
}

/// `file:line in function`, or as much of it as is known.
pub(super) fn place(place: &Place) -> String {
    let at = match (&place.path, place.line, &place.address) {
        (Some(file), Some(line), _) => format!("{}:{line}", path(file)),
        (_, _, Some((binary, address))) => {
            format!("{}+{address:#x}", binary.file_name().unwrap_or_default().display())
        }
        _ => "an unknown place".into(),
    };
    match &place.function {
        Some(function) => format!("{at} in {function}"),
        None => at,
    }
}

pub(super) fn number(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub(crate) fn size(bytes: u64) -> String {
    match bytes.checked_ilog(1024).unwrap_or(0).min(5) {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB", "PiB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / 1024f64.powi(power as i32))
        }
    }
}

pub(super) fn label(site: &Site) -> &'static str {
    match site {
        Site { growing: true, .. } => "leak",
        Site { in_flight: 1.., .. } => "asking",
        Site { live: 1.., .. } => "held",
        _ => "released",
    }
}

/// `3,840 streams from cudaStreamCreate, growing`.
pub(super) fn headline(site: &Site) -> String {
    let count = if site.growing { (site.live + site.torn_down).min(site.peak) } else { site.live };
    let handles = |count| format!("{} {}{}", number(count), site.kind.noun(), if count == 1 { "" } else { "s" });
    let inside = site.library.as_ref().map(|library| format!(" inside {library}")).unwrap_or_default();
    let api = &site.api;
    match (site.kind, label(site)) {
        (Kind::UnreceivedMessage, _) => format!("{} at the worker from {api}{inside}", handles(count)),
        (_, "leak") => format!("{} from {api}{inside}, growing", handles(count)),
        (_, "asking") => format!("{} from {api}{inside} when the program ended", size(site.in_flight)),
        (_, "held") => format!("{} from {api}{inside}, levelled off", handles(count)),
        _ => format!("{} from {api}{inside}", handles(site.made)),
    }
}

pub(super) fn counts(site: &Site) -> String {
    let [made, released, live, peak] = [site.made, site.released, site.live, site.peak].map(number);
    let bytes = if site.bytes > 0 { format!(", {}", size(site.bytes)) } else { String::new() };
    format!("made {made}, released {released}, live {live}, peak {peak}{bytes}")
}

pub(super) fn notes(site: &Site) -> Vec<String> {
    let mut notes = Vec::new();
    if site.orphaned > 0 {
        notes.push(format!("{} outlived the thread that made them", number(site.orphaned)));
    }
    if site.growing && site.torn_down > 0 {
        notes.push(format!("{} went only at exit, or with their context or worker", number(site.torn_down)));
    }
    if site.growing && site.library.is_some() && site.bytes > 0 && site.kind != Kind::UnreceivedMessage {
        notes
            .push("if the library caches memory, this line found the cache empty and another may be keeping it".into());
    }
    if site.growing && site.in_flight > 0 {
        notes.push(format!("it was asking for {} more when the program ended", size(site.in_flight)));
    }
    notes
}

pub(super) fn failure(failure: &Failure) -> String {
    let times = if failure.count > 1 { format!(" {} times", number(failure.count)) } else { String::new() };
    let forced = if failure.forced > 0 { ", forced by --fail" } else { "" };
    format!("{} returned error {}{times}{forced}", failure.api, failure.code)
}

pub(super) fn stale_error(stale: &StaleError) -> String {
    let StaleError { failure, check_api, .. } = stale;
    format!("{} left error {}, and {check_api} read it after later work that succeeded", failure.api, failure.code)
}

pub(super) fn summary(Report { trace, outcome, .. }: &Report) -> String {
    let ending = match (trace.stopped, trace.ending) {
        (Some(Limit::HostMemory), _) => "was stopped at the limit on host memory".into(),
        (Some(Limit::DeviceMemory), _) => "was stopped at the limit on device memory".into(),
        (Some(Limit::Time), _) => "was stopped at the limit on time".into(),
        (None, Ending::Exited(status)) => format!("exited with status {status}"),
        (None, Ending::Signalled(signal)) => format!("was killed by {}", signal_name(signal)),
    };
    let labelled = |wanted| trace.sites.iter().filter(|site| label(site) == wanted).count();
    let mut found = match (labelled("leak"), outcome) {
        (0, Outcome::Untraced) => return format!("The program {ending}, but it could not be traced in full."),
        (0, _) => "No leaks".to_owned(),
        (leaks, _) => counted(leaks, "leak"),
    };
    if !trace.stale_errors.is_empty() {
        found += &format!(", {}", counted(trace.stale_errors.len(), "stale error"));
    }
    if labelled("held") > 0 {
        found += &format!(", {} levelled off", counted(labelled("held"), "site"));
    }
    let partial = if *outcome == Outcome::Untraced { " It could not be traced in full." } else { "" };
    format!("{found}. The program {ending}.{partial}")
}

fn signal_name(signal: i32) -> String {
    let name = match signal {
        1 => "SIGHUP",
        2 => "SIGINT",
        4 => "SIGILL",
        6 => "SIGABRT",
        7 => "SIGBUS",
        8 => "SIGFPE",
        9 => "SIGKILL",
        11 => "SIGSEGV",
        13 => "SIGPIPE",
        15 => "SIGTERM",
        _ => return format!("signal {signal}"),
    };
    name.into()
}
