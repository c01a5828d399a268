//! `--since`: checks the project as it was, and keeps only the findings that are new.

mod git;

use std::cell::OnceCell;
use std::collections::BTreeMap;

use anyhow::Result;
use gpulint_frontend::SourceFile;

use crate::files::{self, Files};
use crate::fingerprint::Known;
use crate::parts::Part;
use crate::paths;
use crate::run::Run;
use crate::workspace::Workspace;
use git::{Git, Tree};

/// The commit where the work tree branched from a reference.
pub(crate) struct Earlier<'a> {
    workspace: &'a Workspace,
    git: Git<'a>,
    commit: String,
    /// It is read for the first part that has findings.
    difference: OnceCell<Difference>,
}

struct Difference {
    tree: Tree,
    /// By its name today, the object that each file was which may have changed.
    changed: BTreeMap<String, String>,
}

impl<'a> Earlier<'a> {
    pub(crate) fn find(workspace: &'a Workspace, reference: &str) -> Result<Earlier<'a>> {
        let git = Git::open(&workspace.root)?;
        Ok(Earlier { workspace, commit: git.branch_point(reference)?, git, difference: OnceCell::new() })
    }

    /// Those that a part had then, if it has any now.
    pub(crate) fn findings(&self, part: &Part, now: &Run) -> Result<Vec<Known>> {
        if now.diagnostics.is_empty() {
            return Ok(Vec::new());
        }
        // An old finding may have had no location among the targets, and gained one since.
        let run = Run::of(&self.workspace.whole(), self.files(part, now.files())?);
        Ok(run.diagnostics.iter().map(Known::of).collect())
    }

    fn difference(&self) -> Result<&Difference> {
        if let Some(known) = self.difference.get() {
            return Ok(known);
        }
        let (tree, changes) = (self.git.tree(&self.commit)?, self.git.changes(&self.commit)?);
        let changed =
            changes.into_iter().filter_map(|(name, old)| Some((name, tree.blobs.get(&old)?.clone()))).collect();
        Ok(self.difference.get_or_init(|| Difference { tree, changed }))
    }

    /// Takes today's files back. A renamed file gets its old text under its new name, so its findings pair up.
    fn files(&self, part: &Part, mut files: Files) -> Result<Files> {
        let (Difference { tree, changed }, Some(language)) = (self.difference()?, part.language) else {
            return Ok(files);
        };
        let added: Vec<String> =
            files.sources().iter().map(|file| &file.path).filter(|path| !tree.holds(path)).cloned().collect();
        let is_deleted = |name: &str| !self.workspace.disk(name).exists() && !self.workspace.config.excludes(name);
        let is_wanted =
            |name: &str| files::language_of(name.as_ref()) == Some(language) && (files.holds(name) || is_deleted(name));
        let (names, blobs): (Vec<&String>, Vec<&str>) =
            changed.iter().filter(|(name, _)| is_wanted(name)).map(|(name, blob)| (name, blob.as_str())).unzip();
        let (mut old_texts, mut deleted) = (BTreeMap::new(), Vec::new());
        for (name, bytes) in names.into_iter().zip(self.git.blobs(&blobs)?) {
            match files::source_text(name.as_ref(), bytes) {
                Ok(text) if is_deleted(name) => deleted.push((name.clone(), text)),
                Ok(text) => drop(old_texts.insert(name.clone(), text)),
                Err(_) => drop(files.remove(name)),
            }
        }
        // git knows nothing of a file that was moved and not yet added, but its content gives it away.
        for path in added {
            let file = files.remove(&path).filter(|_| !old_texts.contains_key(&path));
            if let Some(index) = file.and_then(|file| deleted.iter().position(|(_, text)| file.text == *text)) {
                old_texts.insert(path, deleted.swap_remove(index).1);
            }
        }
        deleted.retain(|(path, _)| paths::is_within(path, &part.folder));
        for (path, text) in old_texts.into_iter().chain(deleted) {
            files.insert(SourceFile { path, language, text });
        }
        Ok(files)
    }
}
