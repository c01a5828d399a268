//! Findings that a team has chosen to live with for now.
//!
//! The file is JSON Lines: a header, then one sorted line for each finding. With no line numbers, totals or commas
//! between entries, a change to one finding touches one line.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use crate::diagnostic::Diagnostic;
use crate::fingerprint::{self, Known};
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

    /// What can be kept of a baseline that is about to be written again. Any other file is refused.
    pub(crate) fn salvage(path: &Path) -> Result<Baseline> {
        let text = if path.is_file() { decode::read(path)? } else { String::new() };
        if text.trim().is_empty() {
            return Ok(Baseline::default());
        }
        let lines = entry_lines(path, &text).context("refusing to overwrite it")?;
        Ok(Baseline(lines.filter_map(|(_, line)| serde_json::from_str(line).ok()).collect()))
    }

    /// Forgets the entries that a check would have found again if they were still there.
    pub(crate) fn forget(&mut self, was_checked: impl Fn(&Known) -> bool) {
        self.0.retain(|known| !was_checked(known));
    }

    pub(crate) fn record(&mut self, diagnostics: &[Diagnostic]) {
        self.0.extend(diagnostics.iter().map(Known::of));
    }

    pub(crate) fn subtract_from(&self, diagnostics: &mut Vec<Diagnostic>) {
        fingerprint::subtract(diagnostics, self.0.iter().cloned());
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        let mut text = serde_json::to_string(&Header { format: FORMAT.into(), version: VERSION })? + "\n";
        for known in &self.0 {
            text += &(serde_json::to_string(known)? + "\n");
        }
        atomic::write(path, text.as_bytes())
    }
}

/// The numbered lines after the header.
fn entry_lines<'a>(path: &Path, text: &'a str) -> Result<impl Iterator<Item = (usize, &'a str)> + use<'a>> {
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let header = lines.next().and_then(|(_, line)| serde_json::from_str::<Header>(line).ok());
    match header.filter(|header| header.format == FORMAT).map(|header| header.version) {
        Some(VERSION) => Ok(lines),
        Some(other) => {
            bail!("{} is a baseline of version {other}, and this gpulint reads version {VERSION}", paths::shown(path))
        }
        None => bail!("{} is not a gpulint baseline", paths::shown(path)),
    }
}

fn is_conflict_marker(line: &str) -> bool {
    ["<<<<<<<", "|||||||", "=======", ">>>>>>>"].iter().any(|marker| line.starts_with(marker))
}
