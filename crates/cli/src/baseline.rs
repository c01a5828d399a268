//! Findings that a team has chosen to live with for now.
//!
//! The file is JSON Lines: a header, then one sorted line for each finding. With no line numbers, totals or commas
//! between entries, a change to one finding touches one line.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueHint;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::fingerprint::{self, Known};
use crate::run::{Found, Silence};
use crate::{atomic, decode, paths};

const FORMAT: &str = "gpulint-baseline";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Default)]
pub(crate) struct Baseline(BTreeSet<Known>);

/// The flags that choose a baseline.
#[derive(clap::Args)]
pub(crate) struct Choice {
    /// Take the findings recorded in FILE as known
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) baseline: Option<PathBuf>,
    /// Pass over the baseline that the settings name
    #[arg(long, conflicts_with = "baseline")]
    no_baseline: bool,
}

impl Choice {
    pub(crate) fn path<'a>(&'a self, config: &'a Config) -> Option<&'a Path> {
        self.baseline.as_deref().or(config.baseline.as_deref()).filter(|_| !self.no_baseline)
    }

    /// It is empty if there is none.
    pub(crate) fn read(&self, config: &Config) -> Result<Baseline> {
        Ok(self.path(config).map(Baseline::read).transpose()?.unwrap_or_default())
    }
}

impl Baseline {
    pub(crate) fn read(path: &Path) -> Result<Baseline> {
        if !path.exists() {
            let name = paths::shown(path);
            bail!("the baseline {name} does not exist; make it with `gpulint check --write-baseline {name}`");
        }
        let text = decode::read(path)?;
        let mut entries = BTreeSet::new();
        for (number, line) in entry_lines(path, &text)? {
            let entry = serde_json::from_str(line).map_err(|_| {
                let fault = if is_conflict_marker(line) { "an unresolved merge conflict" } else { "a damaged entry" };
                anyhow!("{}:{number}: {fault}; mend it, or write the baseline again", paths::shown(path))
            })?;
            entries.insert(entry);
        }
        Ok(Baseline(entries))
    }

    /// Drops the stale entries and any damaged ones, adds the findings, and says how many entries there are now.
    ///
    /// Runs on different paths may do this at once, as under `xargs -P`. A file that is no baseline is refused.
    pub(crate) fn update(path: &Path, is_stale: impl Fn(&Known) -> bool, found: &[Diagnostic]) -> Result<usize> {
        let (_lock, bytes) = atomic::lock(path)?;
        let text = decode::text(bytes).map_err(|reason| anyhow!("cannot read {}: {reason}", paths::shown(path)))?;
        let mut entries = BTreeSet::new();
        if !text.trim().is_empty() {
            let lines = entry_lines(path, &text).context("refusing to overwrite it")?;
            entries.extend(lines.filter_map(|(_, line)| serde_json::from_str(line).ok()).filter(|it| !is_stale(it)));
        }
        entries.extend(found.iter().map(Known::of));
        let baseline = Baseline(entries);
        atomic::write(path, baseline.text()?.as_bytes()).map(|()| baseline.0.len())
    }

    pub(crate) fn of(found: &[Diagnostic]) -> Baseline {
        Baseline(found.iter().map(Known::of).collect())
    }

    /// Gives back the entries that matched none of them.
    pub(crate) fn subtract_from(&self, diagnostics: &mut Vec<Diagnostic>) -> Vec<Known> {
        fingerprint::subtract(diagnostics, self.0.iter().cloned())
    }

    /// Marks the findings that it holds. Those that are shown by default have the first claim on an entry.
    pub(crate) fn silence(&self, found: &mut [Found]) {
        let mut entries = Vec::from_iter(self.0.iter().cloned());
        for pedantic in [false, true] {
            let is_open = |it: &Found| it.silenced.is_none() && it.diagnostic.pedantic == pedantic;
            let mut new = Vec::from_iter(found.iter().filter(|it| is_open(it)).map(|it| it.diagnostic.clone()));
            new.sort_by(|a, b| a.order().cmp(&b.order()));
            entries = fingerprint::subtract(&mut new, entries);
            let new = BTreeSet::from_iter(new.iter().map(|it| &it.fingerprint));
            for known in found.iter_mut().filter(|it| is_open(it) && !new.contains(&it.diagnostic.fingerprint)) {
                known.silenced = Some(Silence::Baseline);
            }
        }
    }

    pub(crate) fn text(&self) -> Result<String> {
        let mut text = serde_json::to_string(&Header { format: FORMAT.into(), version: VERSION })? + "\n";
        for known in &self.0 {
            text += &(serde_json::to_string(known)? + "\n");
        }
        Ok(text)
    }
}

/// Whether the file is a baseline, of any version.
pub(crate) fn is_one(path: &Path) -> bool {
    decode::read(path).is_ok_and(|text| version(&text).is_some())
}

fn version(text: &str) -> Option<u64> {
    let header: Header = serde_json::from_str(text.trim_start().lines().next()?).ok()?;
    (header.format == FORMAT).then_some(header.version)
}

/// The numbered lines after the header.
fn entry_lines<'a>(path: &Path, text: &'a str) -> Result<impl Iterator<Item = (usize, &'a str)> + use<'a>> {
    match version(text) {
        Some(VERSION) => Ok((1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).skip(1)),
        Some(other) => {
            bail!("{} is a baseline of version {other}, and this gpulint reads version {VERSION}", paths::shown(path))
        }
        None => bail!("{} is not a gpulint baseline", paths::shown(path)),
    }
}

fn is_conflict_marker(line: &str) -> bool {
    ["<<<<<<<", "|||||||", "=======", ">>>>>>>"].iter().any(|marker| line.starts_with(marker))
}
