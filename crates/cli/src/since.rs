//! `--since`: checks the project as it was, and keeps only the findings that are new.

mod git;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use gpulint_frontend::SourceFile;

use crate::diagnostic::Diagnostic;
use crate::files::{self, Files};
use crate::fingerprint::{self, Known};
use crate::run::Run;
use crate::workspace::Workspace;
use git::Git;

/// The findings of the commit where the work tree branched from a reference.
pub(crate) struct Earlier(Vec<Known>);

impl Earlier {
    pub(crate) fn check(workspace: &Workspace, now: &Run, reference: &str) -> Result<Earlier> {
        let git = Git::open(&workspace.root)?;
        let commit = git.branch_point(reference)?;
        if now.diagnostics.is_empty() {
            return Ok(Earlier(Vec::new()));
        }
        let files = files_at(&git, &commit, workspace, now.files())?;
        // An old finding may have had no location among the targets, and gained one since.
        let run = Run::of(&workspace.whole(), files);
        Ok(Earlier(run.diagnostics.iter().map(Known::of).collect()))
    }

    pub(crate) fn subtract_from(&self, diagnostics: &mut Vec<Diagnostic>) {
        fingerprint::subtract(diagnostics, self.0.iter().cloned());
    }
}

/// Takes today's files back to a commit. A renamed file gets its old text under its new name, so its findings pair up.
fn files_at(git: &Git<'_>, commit: &str, workspace: &Workspace, mut files: Files) -> Result<Files> {
    let tree = git.tree(commit)?;
    let mut old_texts = BTreeMap::new();
    let added: Vec<String> =
        files.sources().iter().map(|file| &file.path).filter(|path| !tree.holds(path)).cloned().collect();
    let (mut changed, mut blobs) = (Vec::new(), Vec::new());
    for (name, old_name) in git.changes(commit)? {
        let Some(blob) = tree.blobs.get(&old_name).filter(|_| files::language_of(Path::new(&name)).is_some()) else {
            continue;
        };
        let is_deleted = !workspace.disk(&name).exists() && !workspace.config.excludes(&name);
        if is_deleted || files.holds(&name) {
            changed.push((name, is_deleted));
            blobs.push(blob.as_str());
        }
    }
    let mut deleted: Vec<(String, String)> = Vec::new();
    for ((name, is_deleted), bytes) in changed.into_iter().zip(git.blobs(&blobs)?) {
        match files::source_text(Path::new(&name), bytes) {
            Ok(text) if is_deleted => deleted.push((name, text)),
            Ok(text) => drop(old_texts.insert(name, text)),
            Err(_) => drop(files.remove(&name)),
        }
    }
    // git knows nothing of a file that was moved and not yet added, but its content gives it away.
    for path in added {
        let file = files.remove(&path).filter(|_| !old_texts.contains_key(&path));
        if let Some(index) = file.and_then(|file| deleted.iter().position(|(_, text)| file.text == *text)) {
            old_texts.insert(path, deleted.swap_remove(index).1);
        }
    }
    for (path, text) in old_texts.into_iter().chain(deleted) {
        if let Some(language) = files::language_of(Path::new(&path)) {
            files.insert(SourceFile { path, language, text });
        }
    }
    Ok(files)
}
