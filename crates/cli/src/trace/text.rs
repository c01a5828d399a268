//! The trace report for a terminal.

use gpulint_trace::{Ending, Site, State};

use super::blocks::{self, Block, Tone};
use super::{Report, words};
use crate::terminal::escape;

const MAX_HELD: usize = 20;
const MAX_FAILURES: usize = 10;

struct Writer {
    text: String,
    color: bool,
}

pub(super) fn render(report: &Report, color: bool) -> String {
    let trace = &report.trace;
    let mut out = Writer { text: "\n".into(), color };
    out.text += &format!("{}\n", out.paint("1", &words::summary(report)));
    out.text.extend(words::peak(trace.peak).map(|peak| peak + "\n"));

    let findings = blocks::findings(report);
    findings.iter().for_each(|block| out.block(block));
    // Programs and libraries try calls that may fail, so failures are news only if the program failed too.
    let failures = trace.failures.iter().filter(|failure| failure.forced > 0 || trace.ending != Ending::Exited(0));
    out.first(failures.map(blocks::failure).collect(), MAX_FAILURES, "failed calls");

    let mut held: Vec<_> = report.sites().filter(|site| site.state == State::Held && site.in_flight == 0).collect();
    if report.strict {
        held.retain(|site| site.live > 0);
        out.first(held.iter().map(|site| blocks::site(site)).collect(), MAX_HELD, "sites that hold handles");
    } else {
        blocks::held(&std::mem::take(&mut held)).iter().for_each(|block| out.block(block));
    }

    let lacks_line = |site: &Site| site.place.address.is_some() && site.library.is_none();
    let call_lacks_line = report.misuses().any(|misuse| misuse.release.place.address.is_some())
        || report.races().any(|race| race.queued.place.address.is_some());
    if call_lacks_line || findings.iter().filter_map(|block| block.site).chain(held).any(lacks_line) {
        let help = "for lines instead of addresses, build with -g and do not strip the program";
        out.block(&Block::new("help", Tone::Calm, help.into()));
    }
    out.text
}

impl Writer {
    fn paint(&self, style: &str, text: &str) -> String {
        if self.color { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() }
    }

    fn block(&mut self, block: &Block) {
        let style = match block.tone {
            Tone::Bad => "1;31",
            Tone::Notable => "1;33",
            Tone::Calm => "1;36",
        };
        self.text += &format!("\n{}: {}\n", self.paint(style, block.label), escape(&block.headline));
        self.text.extend(block.lines.iter().map(|line| format!("  {}\n", escape(line))));
    }

    fn first(&mut self, blocks: Vec<Block>, shown: usize, what: &str) {
        blocks.iter().take(shown).for_each(|block| self.block(block));
        if blocks.len() > shown {
            self.text += &format!("\n{} more {what} are in the JSON and HTML reports.\n", blocks.len() - shown);
        }
    }
}
