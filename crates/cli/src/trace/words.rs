//! Phrases that the text and HTML reports share. They hold names from the program, so each report escapes them.

use std::path::Path;

use gpulint_trace::{Ending, Failure, Limit, Peak, Place, Site, State};

use super::{Outcome, Report, opencl};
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
        Some(function) => format!("{at} in {}", short_name(function)),
        None => at,
    }
}

/// A C++ signature without its result, parameters and template arguments.
fn short_name(signature: &str) -> String {
    let signature = signature.replace("(anonymous namespace)::", "");
    // Rust's names have no parameters, Python has `<module>`, and an operator's brackets do not pair up.
    if !signature.contains('(')
        || signature.starts_with('<')
        || signature.replace("operator()", "").contains("operator")
    {
        return signature;
    }
    let (mut name, mut depth) = (String::new(), 0_usize);
    for character in signature.chars() {
        match character {
            '(' | '<' => depth += 1,
            ')' | '>' => depth = depth.saturating_sub(1),
            _ if depth == 0 => name.push(character),
            _ => {}
        }
    }
    let name = name.replace(" const", "").replace("operator", "operator()");
    name.trim_end_matches([' ', '&']).rsplit(' ').next().unwrap_or_default().into()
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

/// `1 stream`, `3,840 streams`.
pub(super) fn handles(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// `None` for a site that released everything.
pub(super) fn state(state: State) -> Option<&'static str> {
    match state {
        State::Lost => Some("lost"),
        State::Growing => Some("growing"),
        State::Peaked => Some("peaked"),
        State::Held => Some("held"),
        State::Released => None,
    }
}

pub(super) fn failure(failure: &Failure) -> String {
    let times = if failure.count > 1 { format!(" {} times", number(failure.count)) } else { String::new() };
    let forced = if failure.forced > 0 { ", forced by --fail" } else { "" };
    let error = opencl::error_name(failure).map_or_else(|| format!("error {}", failure.code), String::from);
    format!("{} returned {error}{times}{forced}", failure.api)
}

/// The verdict, and how the program ended.
pub(super) fn summary(report: &Report) -> String {
    let trace = &report.trace;
    let ending = match (trace.stopped, trace.ending) {
        (Some(Limit::HostMemory), _) => "was stopped at the limit on host memory".into(),
        (Some(Limit::DeviceMemory), _) => "was stopped at the limit on device memory".into(),
        (Some(Limit::Time), _) => "was stopped at the limit on time".into(),
        (None, Ending::Exited(status)) => format!("exited with status {status}"),
        (None, Ending::Signalled(signal)) => format!("was killed by {}", signal_name(signal)),
    };
    let untraced = report.outcome() == Outcome::Untraced;
    let count = |wanted: &dyn Fn(&Site) -> bool| report.sites().filter(|site| wanted(site)).count();
    let some = |count: usize, noun: &str| (count > 0).then(|| counted(count, noun));
    let leaks = some(count(&|site| site.state.is_leak()), "leak").or_else(|| {
        (!untraced).then(|| if trace.missed_a_process { "No leaks in what was traced" } else { "No leaks" }.into())
    });
    let held = count(&|site| report.strict && !site.state.is_leak() && site.live > 0);
    let allowed = trace.sites.iter().filter(|site| site.state.is_leak() && report.allowed.site(site)).count()
        + (trace.misuses.len() - report.misuses().count())
        + (trace.races.len() - report.races().count())
        + (trace.stale_errors.len() - report.stale_errors().count());
    let found = [
        leaks,
        some(report.misuses().count(), "misuse"),
        some(report.races().count(), "race").or_else(|| (report.hunted_races && !untraced).then(|| "no races".into())),
        some(report.stale_errors().count(), "stale error"),
        some(count(&|site| site.state == State::Peaked), "site").map(|sites| sites + " that peaked"),
        some(held, "site").map(|sites| sites + " with handles left"),
        some(allowed, "finding").map(|findings| findings + " allowed by comments"),
    ];
    let found = found.into_iter().flatten().collect::<Vec<_>>().join(", ");
    match (found.as_str(), untraced) {
        ("", _) => format!("The program {ending}, but it could not be traced in full."),
        (_, true) => format!("{found}. The program {ending}. It could not be traced in full."),
        (_, false) => format!("{found}. The program {ending}."),
    }
}

/// `None` if nothing was ever live.
pub(super) fn peak(Peak { handles: count, device_bytes, host_bytes, tensor_bytes }: Peak) -> Option<String> {
    let tensors = if tensor_bytes > 0 { format!(" ({} in tensors)", size(tensor_bytes)) } else { String::new() };
    let parts = [
        (device_bytes > 0).then(|| format!("{} of device memory{tensors}", size(device_bytes))),
        (host_bytes > 0).then(|| format!("{} of host memory", size(host_bytes))),
        (count > 0).then(|| handles(count, "handle")),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| format!("Peak: {}.", parts.join(", ")))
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

#[cfg(test)]
mod tests {
    #[test]
    fn signatures_are_cut_to_names() {
        for (signature, name) in [
            ("_cl_mem* app::grow<std::pair<int, long> >(_cl_context*, void (*)(int))", "app::grow"),
            ("(anonymous namespace)::Pool::take(unsigned long) const", "Pool::take"),
            ("run(int)::{lambda()#1}::operator()() const", "run::{lambda#1}::operator()"),
            ("operator<(A, B)", "operator<(A, B)"),
            ("<module>", "<module>"),
            ("app::Pool<T>::take", "app::Pool<T>::take"),
        ] {
            assert_eq!(super::short_name(signature), name);
        }
    }
}
