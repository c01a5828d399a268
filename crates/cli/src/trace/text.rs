//! The trace report for a terminal.

use gpulint_trace::{Ending, Site};

use super::{Report, words};
use crate::terminal::escape;

const MAX_HELD: usize = 20;
const MAX_FAILURES: usize = 10;
const MAX_CALLERS: usize = 3;

const RED: &str = "1;31";
const YELLOW: &str = "1;33";
const CYAN: &str = "1;36";

struct Writer {
    text: String,
    color: bool,
}

pub(super) fn render(report: &Report, color: bool) -> String {
    let trace = &report.trace;
    let mut out = Writer { text: String::new(), color };
    let labelled = |label| trace.sites.iter().filter(move |site| words::label(site) == label);

    labelled("leak").for_each(|site| out.site(site, RED, MAX_CALLERS));
    labelled("asking").for_each(|site| out.site(site, RED, MAX_CALLERS));
    for stale in &trace.stale_errors {
        out.heading("stale error", RED, &words::stale_error(stale));
        out.line(&format!("left at {}", words::place(&stale.failure.place)));
        out.line(&format!("read at {}", words::place(&stale.check)));
    }
    // Programs and libraries try calls that may fail, so failures are news only if the program failed too.
    let failures = trace.failures.iter().filter(|failure| failure.forced > 0 || trace.ending != Ending::Exited(0));
    for failure in failures.clone().take(MAX_FAILURES) {
        out.heading("failed", YELLOW, &words::failure(failure));
        out.line(&format!("at {}", words::place(&failure.place)));
    }
    out.more(failures.count(), MAX_FAILURES, "failed calls");
    labelled("held").take(MAX_HELD).for_each(|site| out.site(site, CYAN, 0));
    out.more(labelled("held").count(), MAX_HELD, "sites that hold handles");

    let lacks_line = |site: &Site| site.place.address.is_some() && site.library.is_none();
    if trace.sites.iter().any(|site| words::label(site) != "released" && lacks_line(site)) {
        out.heading("help", CYAN, "for lines instead of addresses, build with -g and do not strip the program");
    }
    format!("{}\n{}\n", out.text, words::summary(report))
}

impl Writer {
    fn heading(&mut self, label: &str, style: &str, text: &str) {
        let label = if self.color { format!("\x1b[{style}m{label}\x1b[0m") } else { label.into() };
        self.text += &format!("\n{label}: {}\n", escape(text));
    }

    fn line(&mut self, text: &str) {
        self.text += &format!("  {}\n", escape(text));
    }

    fn more(&mut self, count: usize, shown: usize, what: &str) {
        if count > shown {
            self.text += &format!("\n{} more {what} are in the JSON and HTML reports.\n", count - shown);
        }
    }

    fn site(&mut self, site: &Site, style: &str, callers: usize) {
        self.heading(words::label(site), style, &words::headline(site));
        self.line(&format!("at {}", words::place(&site.place)));
        for caller in site.callers().iter().take(callers) {
            self.line(&format!("   called from {}", words::place(caller)));
        }
        self.line(&words::counts(site));
        words::notes(site).iter().for_each(|note| self.line(note));
    }
}
