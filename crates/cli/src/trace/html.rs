//! The trace report as one page, with no script and nothing to fetch.

use std::time::Duration;

use gpulint_trace::{Point, Site, State};

use super::blocks::{self, Block, Tone};
use super::{Report, words};
use crate::terminal;

const STYLE: &str = include_str!("page.css");

pub(super) fn render(report: &Report) -> String {
    let trace = &report.trace;
    let command = escape(&report.command.join(" "));
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>gpulint trace: {command}</title>\n<style>\n{STYLE}</style>\n\
         <p class=\"command\">gpulint trace -- <code>{command}</code></p>\n<h1>{}</h1>\n",
        escape(&words::summary(report)),
    );
    if let Some(peak) = words::peak(trace.peak) {
        page += &format!("<p>{peak}</p>\n<div class=\"charts\">\n");
        page += &chart("Total bytes", &trace.timeline, trace.duration, BYTES);
        page += &chart("Bytes in tensors", &trace.tensor_timeline, trace.duration, BYTES);
        page += &chart("Total live handles", &trace.timeline, trace.duration, HANDLES);
        page += "</div>\n";
    }
    let section = |block: Block| section(&block, trace.duration);
    page.extend(trace.problems.iter().map(|text| section(Block::new("not traced", Tone::Bad, text.clone()))));
    page.extend(trace.warnings.iter().map(|text| section(Block::new("warning", Tone::Notable, text.clone()))));
    page.extend(blocks::findings(report).into_iter().map(section));

    let sites = |wanted: &dyn Fn(&Site) -> bool| {
        let quiet = trace.sites.iter().filter(|site| !blocks::is_finding(report, site) && wanted(site));
        quiet.map(|site| section(blocks::site(site))).collect()
    };
    page += &folded("Sites that comments allow", sites(&|site| site.state > State::Held));
    page += &folded("Sites that hold handles", sites(&|site| site.state == State::Held));
    page += &folded("Sites that released everything", sites(&|site| site.state == State::Released));
    let failures = trace.failures.iter().map(|failure| section(blocks::failure(failure)));
    page + &folded("Calls that failed", failures.collect()) + "</html>\n"
}

fn escape(text: &str) -> String {
    terminal::escape(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn section(block: &Block, duration: Duration) -> String {
    let class = if block.tone == Tone::Bad { " class=\"bad\"" } else { "" };
    let mut body = format!("<h2><b>{}:</b> {}</h2>\n", block.label, escape(&block.headline));
    body.extend(block.lines.iter().map(|line| format!("<p>{}</p>\n", escape(line))));
    if let Some(site) = block.site {
        if site.callers().len() > blocks::MAX_CALLERS {
            let callers = site.callers().iter().map(|caller| format!("<p>{}</p>\n", escape(&words::place(caller))));
            body += &folded("All callers", callers.collect());
        }
        let charts = [("Live handles", HANDLES), ("Bytes", BYTES)];
        let charts = charts.map(|(title, measure)| chart(title, &site.timeline, duration, measure));
        body += &format!("<div class=\"charts\">\n{}</div>\n", charts.concat());
    }
    format!("<section{class}>\n{body}</section>\n")
}

fn folded(title: &str, items: Vec<String>) -> String {
    if items.is_empty() {
        return String::new();
    }
    format!("<details><summary>{title} ({})</summary>\n{}</details>\n", items.len(), items.concat())
}

/// What to plot of a point, and how to write it.
type Measure = (fn(&Point) -> u64, fn(u64) -> String);
const HANDLES: Measure = (|point| point.live, words::number);
const BYTES: Measure = (|point| point.bytes, words::size);

/// Nothing, if it was always zero.
fn chart(title: &str, points: &[Point], duration: Duration, (value, label): Measure) -> String {
    let (left, right, top, bottom) = (76.0, 476.0, 26.0, 126.0);
    let Some(highest) = points.iter().map(value).max().filter(|&highest| highest > 0) else { return String::new() };
    let seconds = duration.as_secs_f64().max(0.001);
    let mut steps = format!("M{left} {bottom}");
    for point in points {
        let x = left + (right - left) * (point.time.as_secs_f64() / seconds).min(1.0);
        let y = bottom - (bottom - top) * value(point) as f64 / highest as f64;
        steps += &format!("H{x:.1}V{y:.1}");
    }
    let (highest, margin) = (label(highest), left - 6.0);
    format!(
        "<svg viewBox=\"0 0 480 148\" role=\"img\" aria-label=\"{title} over time, up to {highest}\">\
         <text x=\"{left}\" y=\"14\">{title}</text>\
         <path class=\"axis\" d=\"M{right} {top}H{left}V{bottom}H{right}\"/>\
         <path class=\"area\" d=\"{steps}H{right}V{bottom}Z\"/><path class=\"line\" d=\"{steps}H{right}\"/>\
         <g text-anchor=\"end\"><text x=\"{margin}\" y=\"{top}\" dy=\"4\">{highest}</text>\
         <text x=\"{margin}\" y=\"{bottom}\" dy=\"4\">0</text><text x=\"{right}\" y=\"143\">{seconds:.2} s</text></g>\
         <text x=\"{left}\" y=\"143\">0 s</text></svg>\n"
    )
}
