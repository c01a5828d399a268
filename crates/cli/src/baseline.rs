//! Findings that a team has chosen to live with for now.
//!
//! The file is JSON Lines: a header, then one sorted line for each finding. With no line numbers, totals or commas
//! between entries, a change to one finding touches one line.

mod frame;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueHint;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::fingerprint::{self, Known};
use crate::run::{Found, Silence};
use crate::workspace::Workspace;
use crate::{atomic, decode, paths};
use frame::Frame;

const FORMAT: &str = "gpulint-baseline";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
}

/// What a baseline holds for one project.
#[derive(Default)]
pub(crate) struct Baseline {
    frame: Frame,
    /// With their paths under the root.
    entries: Vec<Known>,
    /// Those that name a file outside the root, but may have been written from the root for one of the same name.
    /// They match by fingerprint alone.
    doubtful: BTreeSet<Known>,
}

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
    pub(crate) fn read(&self, workspace: &Workspace) -> Result<Baseline> {
        Baseline::read(self.path(&workspace.config), &workspace.root)
    }
}

impl Baseline {
    /// It is empty if there is no path.
    pub(crate) fn read(path: Option<&Path>, root: &Path) -> Result<Baseline> {
        let Some(path) = path else { return Ok(Baseline::default()) };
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
        let frame = Frame::new(path, root, &entries);
        let prefix = frame.prefix();
        let is_from_above = entries.iter().any(|entry| paths::is_within(&entry.path, &prefix));
        let (mut own, mut doubtful) = (Vec::new(), BTreeSet::new());
        for entry in entries {
            match frame.own(&entry) {
                Some(entry) => own.push(entry),
                None => doubtful.extend((!is_from_above).then_some(entry)),
            }
        }
        Ok(Baseline { frame, entries: own, doubtful })
    }

    /// Drops the stale entries and any damaged ones, adds each project's findings, and says how many entries there are now.
    ///
    /// Runs on different paths may do this at once, as under `xargs -P`. A file that is no baseline is refused.
    pub(crate) fn update(
        path: &Path,
        found: &[(&Workspace, Vec<Diagnostic>)],
        is_stale: impl Fn(&Known, &Workspace) -> bool,
    ) -> Result<usize> {
        let (_lock, bytes) = atomic::lock(path)?;
        let text = decode::text(bytes).map_err(|reason| anyhow!("cannot read {}: {reason}", paths::shown(path)))?;
        let mut entries = BTreeSet::new();
        if !text.trim().is_empty() {
            let lines = entry_lines(path, &text).context("refusing to overwrite it")?;
            entries.extend(lines.filter_map(|(_, line)| serde_json::from_str(line).ok()));
        }
        let frames = Vec::from_iter(found.iter().map(|(workspace, _)| Frame::new(path, &workspace.root, &entries)));
        let mut new = Vec::new();
        for (frame, (workspace, diagnostics)) in frames.iter().zip(found) {
            entries.retain(|entry| !frame.own(entry).is_some_and(|own| is_stale(&own, workspace)));
            new.extend(diagnostics.iter().map(|diagnostic| frame.entry(diagnostic)));
        }
        entries.extend(new);
        atomic::write(path, text_of(&entries)?.as_bytes()).map(|()| entries.len())
    }

    /// Writes a file that does not exist yet.
    pub(crate) fn create(path: &Path, root: &Path, found: &[Diagnostic]) -> Result<()> {
        let frame = Frame::new(path, root, []);
        atomic::create(path, text_of(&found.iter().map(|it| frame.entry(it)).collect())?.as_bytes())
    }

    /// The entries, with the fingerprints that these findings have under this root.
    fn entries_for<'a>(&self, diagnostics: impl Iterator<Item = &'a Diagnostic>) -> Vec<Known> {
        let (mut entries, mut own) = (Vec::new(), BTreeMap::new());
        if !self.frame.prefix().is_empty() {
            for diagnostic in diagnostics {
                let known = Known::of(diagnostic);
                entries.extend(self.doubtful.get(&known).cloned());
                own.insert(self.frame.entry(diagnostic).at(known.path.clone()), known);
            }
        }
        entries.extend(self.entries.iter().map(|entry| own.get(entry).unwrap_or(entry).clone()));
        entries
    }

    /// Gives back the entries that matched none of them.
    pub(crate) fn subtract_from(&self, diagnostics: &mut Vec<Diagnostic>) -> Vec<Known> {
        let entries = self.entries_for(diagnostics.iter());
        fingerprint::subtract(diagnostics, entries)
    }

    /// Marks the findings that it holds. Those that are shown by default have the first claim on an entry.
    pub(crate) fn silence(&self, found: &mut [Found]) {
        let mut entries = self.entries_for(found.iter().map(|it| &it.diagnostic));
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
}

fn text_of(entries: &BTreeSet<Known>) -> Result<String> {
    let mut text = serde_json::to_string(&Header { format: FORMAT.into(), version: VERSION })? + "\n";
    for known in entries {
        text += &(serde_json::to_string(known)? + "\n");
    }
    Ok(text)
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
