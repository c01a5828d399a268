//! The trace report as one page, with no script and nothing to fetch.

use std::time::Duration;

use gpulint_trace::{Point, Site};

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
         <h1>gpulint trace</h1>\n<p><code>{command}</code></p>\n<p>{}</p>\n",
        escape(&words::summary(report)),
    );
    for problem in &trace.problems {
        page += &section("problem", "not traced", problem, "");
    }
    for warning in &trace.warnings {
        page += &section("warning", "warning", warning, "");
    }
    for stale in &trace.stale_errors {
        let (left, read) = (words::place(&stale.failure.place), words::place(&stale.check));
        let body = format!("<p>left at {}</p><p>read at {}</p>", code(&left), code(&read));
        page += &section("problem", "stale error", &words::stale_error(stale), &body);
    }

    let (released, kept): (Vec<_>, Vec<_>) = trace.sites.iter().partition(|site| words::label(site) == "released");
    page.extend(kept.iter().map(|one| site(one, trace.duration)));
    let released = released.iter().map(|one| site(one, trace.duration));
    page += &folded("Sites that released everything", released.collect());
    let failures = trace.failures.iter().map(|failure| {
        section(
            "failed",
            "failed",
            &words::failure(failure),
            &format!("<p>{}</p>", code(&words::place(&failure.place))),
        )
    });
    page + &folded("Calls that failed", failures.collect()) + "</html>\n"
}

fn escape(text: &str) -> String {
    terminal::escape(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn code(text: &str) -> String {
    format!("<code>{}</code>", escape(text))
}

/// Only `body` is markup.
fn section(class: &str, label: &str, headline: &str, body: &str) -> String {
    format!("<section class=\"{class}\">\n<h2><b>{label}:</b> {}</h2>\n{body}</section>\n", escape(headline))
}

fn folded(title: &str, items: Vec<String>) -> String {
    if items.is_empty() {
        return String::new();
    }
    format!("<details><summary>{title} ({})</summary>\n{}</details>\n", items.len(), items.concat())
}

fn site(site: &Site, duration: Duration) -> String {
    let mut body = format!("<p>{}</p>\n<p>{}</p>\n", code(&words::place(&site.place)), words::counts(site));
    body.extend(words::notes(site).iter().map(|note| format!("<p>{}</p>\n", escape(note))));
    let callers = site.callers().iter();
    body += &folded("Callers", callers.map(|caller| format!("<p>{}</p>\n", code(&words::place(caller)))).collect());
    body += "<div class=\"charts\">\n";
    body += &chart("Live handles", site, duration, |point| point.live, words::number);
    if site.timeline.iter().any(|point| point.bytes > 0) {
        body += &chart("Bytes", site, duration, |point| point.bytes, words::size);
    }
    section(words::label(site), words::label(site), &words::headline(site), &(body + "</div>\n"))
}

fn chart(title: &str, site: &Site, duration: Duration, value: fn(&Point) -> u64, label: fn(u64) -> String) -> String {
    let (left, right, top, bottom) = (76.0, 476.0, 26.0, 126.0);
    let highest = site.timeline.iter().map(value).max().unwrap_or(0).max(1);
    let seconds = duration.as_secs_f64().max(0.001);
    let mut steps = format!("M{left} {bottom}");
    for point in &site.timeline {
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
