//! The entries that the text and HTML reports share: a label, a headline and lines beneath it, none of it escaped.

use gpulint_trace::{Call, Failure, Hazard, Kind, Misuse, Place, Race, Site, StaleError, State};

use super::Report;
use super::words::{self, handles, number, size};

pub(super) const MAX_CALLERS: usize = 3;
const MAX_PATHS: usize = 3;
const MAX_RETAINS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tone {
    Bad,
    Notable,
    Calm,
}

pub(super) struct Block<'a> {
    pub(super) label: &'static str,
    pub(super) tone: Tone,
    pub(super) headline: String,
    pub(super) lines: Vec<String>,
    pub(super) site: Option<&'a Site>,
}

impl Block<'_> {
    pub(super) fn new(label: &'static str, tone: Tone, headline: String) -> Self {
        Self { label, tone, headline, lines: Vec::new(), site: None }
    }

    fn place(&mut self, what: &str, place: &Place) {
        self.lines.push(format!("{what} {}", words::place(place)));
    }

    fn callers(&mut self, callers: &[Place]) {
        callers.iter().take(MAX_CALLERS).for_each(|caller| self.place("   called from", caller));
    }

    fn call(&mut self, what: &str, call: &Call) {
        self.call_within(what, call, None);
    }

    fn call_within(&mut self, what: &str, call: &Call, within: Option<&Place>) {
        let by = if call.api.is_empty() { String::new() } else { format!(" by {}", call.api) };
        self.place(&format!("{what}{by} at"), &call.place);
        within.into_iter().for_each(|within| self.place("   inside", within));
        self.callers(&call.callers);
    }
}

/// Whether a site gets a block of its own among the findings.
pub(super) fn is_finding(report: &Report, site: &Site) -> bool {
    site.in_flight > 0 || (site.state > State::Held && !report.allowed.site(site))
}

/// The worst first.
pub(super) fn findings(report: &Report) -> Vec<Block<'_>> {
    let sites = report.trace.sites.iter().filter(|one| is_finding(report, one)).map(site);
    let mut blocks: Vec<_> = report
        .misuses()
        .map(misuse)
        .chain(report.races().map(race))
        .chain(sites)
        .chain(report.stale_errors().map(stale))
        .collect();
    blocks.sort_by_key(|block| block.tone != Tone::Bad);
    blocks
}

pub(super) fn site(site: &Site) -> Block<'_> {
    let amount = |(count, bytes)| {
        let bytes = if bytes > 0 { format!(" ({})", size(bytes)) } else { String::new() };
        handles(count, &site.kind.noun()) + &bytes
    };
    let library = site.library.as_ref().filter(|_| site.kind != Kind::Tensor);
    let inside = library.map(|library| format!(" inside {library}")).unwrap_or_default();
    let at = if site.kind == Kind::UnreceivedMessage { "at the worker " } else { "" };
    let (from, kept) = (format!("{at}from {}{inside}", site.api), amount(site.kept()));
    let mut block = match site.state {
        State::Lost => Block::new("leak", Tone::Bad, format!("{kept} {from}, lost")),
        State::Growing => Block::new("leak", Tone::Bad, format!("{kept} {from}, growing")),
        _ if site.in_flight > 0 => {
            Block::new("asking", Tone::Bad, format!("{} {from} when the program ended", size(site.in_flight)))
        }
        State::Peaked => {
            let peak = amount((site.peak, site.peak_bytes));
            Block::new("peaked", Tone::Notable, format!("{peak} {from} piled up before the program released them"))
        }
        State::Held => Block::new("held", Tone::Calm, format!("{kept} {from}")),
        State::Released => Block::new("released", Tone::Calm, format!("{} {from}", amount((site.made, 0)))),
    };
    block.site = Some(site);
    block.place("at", &site.place);
    block.callers(site.callers());
    if site.state.is_leak() {
        for path in site.worst_paths().take(MAX_PATHS).skip(1) {
            block.lines.push(format!("and for {} of them", number(path.kept)));
            block.callers(&path.callers);
        }
    }
    for (retain, count) in site.retains.iter().take(MAX_RETAINS) {
        let (what, cure) = if retain.api == "cuMemMap" { ("mapped", "cuMemUnmap") } else { ("retained", "release") };
        block.call(&format!("{what} {} with no {cure},", handles(*count, "time")), retain);
    }
    let [made, released, live, peak] = [site.made, site.released, site.live, site.peak].map(number);
    block.lines.push(format!("made {made}, released {released}, live {live}, peak {peak}"));
    block.lines.extend(notes(site));
    block
}

fn notes(site: &Site) -> impl Iterator<Item = String> {
    let growing = site.state == State::Growing;
    let may_be_cached =
        site.library.is_some() && site.bytes > 0 && !matches!(site.kind, Kind::UnreceivedMessage | Kind::Tensor);
    let owner = if site.kind == Kind::Tensor { "" } else { ", or with their context or worker" };
    let notes = [
        (site.state == State::Lost)
            .then(|| format!("the program had no pointer left to at least {} of them", number(site.unreachable))),
        site.unsearched.then(|| "no search of memory could tell whether the program still has them".into()),
        (site.orphaned > 0 && site.kind != Kind::Tensor)
            .then(|| format!("{} outlived the thread that made them", number(site.orphaned))),
        (site.state.is_leak() && site.torn_down > 0)
            .then(|| format!("{} went only at exit{owner}", number(site.torn_down))),
        (growing && site.is_cache)
            .then(|| "the allocator's cache grew though its tensors did not: look for new streams or sizes".into()),
        (growing && !site.is_cache && may_be_cached).then(|| {
            "if the library caches memory, this line found the cache empty and another may be keeping it".into()
        }),
        (site.state.is_leak() && site.in_flight > 0)
            .then(|| format!("it was asking for {} more when the program ended", size(site.in_flight))),
    ];
    notes.into_iter().flatten()
}

fn misuse<'a>(Misuse { kind, made, first_release, release, count }: &Misuse) -> Block<'a> {
    let what = if first_release.is_some() { "released twice" } else { "released by the wrong function" };
    let headline = format!("{} {} {what}", handles(*count, &kind.noun()), if *count == 1 { "was" } else { "were" });
    let mut block = Block::new("misuse", Tone::Bad, headline);
    block.call(if first_release.is_some() { "released again" } else { "released" }, release);
    first_release.iter().for_each(|first| block.call("first released", first));
    block.call("made", made);
    block
}

fn race<'a>(Race { hazard, queued, access, released, within, count }: &Race) -> Block<'a> {
    let (headline, what) = match hazard {
        Hazard::Read => ("host memory was read before queued work had filled it", "read"),
        Hazard::Write => ("host memory was written while queued work still needed it", "written"),
        Hazard::Changed => ("host memory was written while queued work still needed it", "found changed"),
        Hazard::Release => ("memory was released while queued work still needed it", "released"),
        Hazard::Return => ("a local died while queued work still needed it", "its function returns"),
        Hazard::Expired => ("a local died while queued work still needed it", "found dead"),
        Hazard::Reuse => ("memory was recycled while another stream still needed it", "used again"),
        Hazard::Use | Hazard::Shared | Hazard::SharedAndChanged => {
            ("two streams used the same memory, with no wait between them", "used on another stream")
        }
    };
    let times = if *count > 1 { format!(", {} times", number(*count)) } else { String::new() };
    let mut block = Block::new("race", Tone::Bad, format!("{headline}{times} ({})", hazard.rule()));
    block.call_within("queued", queued, within[0].as_ref());
    released.iter().for_each(|released| block.call("dropped", released));
    block.call_within(what, access, within[1].as_ref());
    block
}

fn stale<'a>(StaleError { failure, check, check_api, .. }: &StaleError) -> Block<'a> {
    let Failure { api, code, place, .. } = failure;
    let headline = format!("{api} left error {code}, and {check_api} read it after later work that succeeded");
    let mut block = Block::new("stale error", Tone::Bad, headline);
    block.place("left at", place);
    block.place("read at", check);
    block
}

pub(super) fn failure<'a>(failure: &Failure) -> Block<'a> {
    let mut block = Block::new("failed", Tone::Notable, words::failure(failure));
    block.place("at", &failure.place);
    block
}

/// One line for all the sites that hold handles, if there are any.
pub(super) fn held<'a>(sites: &[&Site]) -> Option<Block<'a>> {
    // The tensors in a cache's segments say more, and some of them may be leaks.
    let sites: Vec<_> = sites.iter().filter(|site| !site.is_cache).collect();
    if sites.is_empty() {
        return None;
    }
    let count = |tensors| sites.iter().filter(|it| (it.kind == Kind::Tensor) == tensors).map(|it| it.kept().0).sum();
    let (count, tensors, bytes) = (count(false), count(true), sites.iter().map(|site| site.kept().1).sum());
    let counts = [(count, "handle"), (tensors, "tensor")].into_iter().filter(|&(count, _)| count > 0);
    let mut headline = counts.map(|(count, noun)| handles(count, noun)).collect::<Vec<_>>().join(" and ");
    if bytes > 0 {
        headline += &format!(" ({})", size(bytes));
    }
    headline += &format!(" at {}", handles(sites.len() as u64, "site"));
    let largest = sites.iter().find(|site| site.place.line.is_some() && site.kept().1 > 0);
    if let Some(site) = largest.filter(|_| sites.len() > 1) {
        let place = Place { function: None, ..site.place.clone() };
        headline += &format!(", with {} at {}", size(site.kept().1), words::place(&place));
    }
    Some(Block::new("held", Tone::Calm, headline + "; --html lists them"))
}
