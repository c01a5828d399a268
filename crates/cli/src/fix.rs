//! `--fix`: applies cures in memory, checks the result, and only then touches the disk.

mod links;
mod patch;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use gpulint_frontend::SourceFile;

use crate::decode::{self, Decoded, Replacement};
use crate::diagnostic::{Diagnostic, Edit, Source};
use crate::fingerprint::{self, Known};
use crate::run::Run;
use crate::workspace::Workspace;
use crate::{atomic, paths, terminal};

const CHANGED: &str = "it changed while it was being checked";

/// The cures for one file.
pub(crate) struct Change {
    source: Arc<Source>,
    /// In order, and apart.
    edits: Vec<Edit>,
    cured: Vec<Known>,
}

impl Change {
    pub(crate) fn count(&self) -> usize {
        self.cured.len()
    }

    pub(crate) fn write(&self) -> Result<()> {
        let stored = self.stored()?;
        atomic::write(&self.source.disk, &stored.fixed(&stored.on_disk()?)?)
    }

    /// The same cures as edits of the file as it is stored, which for a notebook is JSON.
    fn stored(&self) -> Result<Change> {
        let edits: Option<Vec<Edit>> = self.edits.iter().map(Edit::in_file).collect();
        let edits = edits.with_context(|| format!("cannot fix {}: {CHANGED}", self.source.shown))?;
        let source = Arc::clone(edits.first().map_or(&self.source, |edit| &edit.location.source));
        Ok(Change { source, edits, cured: Vec::new() })
    }

    /// A unified diff of the file's own bytes.
    pub(crate) fn patch(&self) -> Result<Vec<u8>> {
        let stored = self.stored()?;
        let decoded = stored.on_disk()?;
        if decoded.is_wide() {
            let name = terminal::escape(&self.source.shown);
            terminal::warn(format_args!("left {name} out of the patch: it is UTF-16 or UTF-32; `--fix` can change it"));
            return Ok(Vec::new());
        }
        Ok(self.diff(&decoded.bytes, &stored.fixed(&decoded)?))
    }

    /// The same to read: in UTF-8 with `\n` line ends, and harmless for a terminal.
    pub(crate) fn preview(&self) -> Result<Vec<u8>> {
        let stored = self.stored()?;
        stored.on_disk()?;
        let diff = self.diff(stored.source.text.as_bytes(), stored.apply().as_bytes());
        Ok(terminal::escape_lines(&String::from_utf8_lossy(&diff)).into_bytes())
    }

    fn diff(&self, old: &[u8], new: &[u8]) -> Vec<u8> {
        patch::unified(&paths::bytes(&paths::key(&self.source.disk, &paths::WORKING_FOLDER)), old, new)
    }

    /// The file as it is on disk, if it is what was checked.
    fn on_disk(&self) -> Result<Decoded> {
        let name = &self.source.shown;
        let bytes = fs::read(&self.source.disk).with_context(|| format!("cannot fix {name}"))?;
        let decoded = Decoded::new(bytes).map_err(|reason| anyhow!("cannot fix {name}: {reason}"))?;
        if decode::normalise(decoded.text.clone()) != self.source.text {
            bail!("cannot fix {name}: {CHANGED}");
        }
        Ok(decoded)
    }

    /// The file's bytes after the cures.
    fn fixed(&self, decoded: &Decoded) -> Result<Vec<u8>> {
        let bytes = decoded.replaced(&self.replacements(&decoded.text));
        bytes.with_context(|| format!("cannot fix {}: its encoding could not be kept", self.source.shown))
    }

    /// The checked text after the cures.
    fn apply(&self) -> String {
        let mut fixed = self.source.text.clone();
        for Edit { location, text } in self.edits.iter().rev() {
            fixed.replace_range(location.range.clone(), text);
        }
        fixed
    }

    /// The edits for text that differs from the checked text only in its line ends. New lines end as their neighbours do.
    fn replacements(&self, text: &str) -> Vec<Replacement> {
        let lines = decode::lines(text);
        let place = |offset: usize| lines[self.source.line_index(offset)].start + self.source.line_before(offset).len();
        let replacement = |Edit { location, text }: &Edit| {
            let ending = decode::ending_at(&lines, self.source.line_index(location.range.start));
            (place(location.range.start)..place(location.range.end), text.replace('\n', ending))
        };
        self.edits.iter().map(replacement).collect()
    }

    fn admits(&self, edit: &Edit) -> bool {
        let new = &edit.location.range;
        self.edits[..self.edits_up_to(new.end)].last().is_none_or(|old| old.location.range.end < new.start)
    }

    /// How many edits start at or before the offset.
    fn edits_up_to(&self, offset: usize) -> usize {
        self.edits.partition_point(|edit| edit.location.range.start <= offset)
    }
}

/// The changes that cure the `wanted` findings of a run and, checked again, do no harm.
///
/// `named` are the paths as the user gave them.
pub(crate) fn plan(workspace: &Workspace, before: &Run, wanted: &[Diagnostic], named: &[PathBuf]) -> Vec<Change> {
    let (mut changes, foreign) = (gather(workspace, wanted), links::leading_out(named));
    changes.retain(|Change { source, .. }| {
        let is_own =
            links::stays_in(&workspace.root, &source.disk) && !foreign.iter().any(|it| source.disk.starts_with(it));
        if !is_own {
            let name = terminal::escape(&source.shown);
            terminal::warn(format_args!("left {name} alone: a link leads out of the project; fix it by its real path"));
        }
        is_own
    });
    if changes.is_empty() || is_sound(workspace, before, &changes) {
        return changes;
    }
    let mut sound = Vec::new();
    for change in changes {
        sound.push(change);
        if !is_sound(workspace, before, &sound)
            && let Some(change) = sound.pop()
        {
            terminal::warn(format_args!("left {} alone: its fix did not pass a second check", change.source.shown));
        }
    }
    sound
}

/// A cure that touches another waits for the next run. So does one outside the paths that the user named.
fn gather(workspace: &Workspace, wanted: &[Diagnostic]) -> Vec<Change> {
    let mut changes: BTreeMap<&str, Change> = BTreeMap::new();
    for diagnostic in wanted {
        let Some(edits @ [first, ..]) = diagnostic.fix.as_ref().map(|fix| &fix.edits[..]) else { continue };
        let source = &first.location.source;
        if !workspace.covers(&source.path) || edits.iter().any(|edit| edit.location.source.path != source.path) {
            continue;
        }
        let empty = || Change { source: Arc::clone(source), edits: Vec::new(), cured: Vec::new() };
        let change = changes.entry(&source.path).or_insert_with(empty);
        if edits.iter().all(|edit| change.admits(edit)) {
            for edit in edits {
                change.edits.insert(change.edits_up_to(edit.location.range.start), edit.clone());
            }
            change.cured.push(Known::of(diagnostic));
        }
    }
    changes.into_values().collect()
}

/// Whether the changes remove the findings that they are for, add none, and leave the files readable.
fn is_sound(workspace: &Workspace, before: &Run, changes: &[Change]) -> bool {
    let mut files = before.files();
    for change in changes {
        let Source { path, language, .. } = &*change.source;
        files.insert(SourceFile { path: path.clone(), language: *language, text: change.apply() });
    }
    let mut after = Run::of(workspace, files);
    let cured: HashSet<&Known> = changes.iter().flat_map(|change| &change.cured).collect();
    let remaining = before.diagnostics.iter().map(Known::of).filter(|known| !cured.contains(known));
    fingerprint::subtract(&mut after.diagnostics, remaining);
    after.diagnostics.is_empty()
        && after.skipped.iter().all(|file| before.skipped.iter().any(|old| old.path == file.path))
        && after.failures.len() <= before.failures.len()
}
