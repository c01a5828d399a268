//! `--since`: checks the project as it was, and keeps only the findings that are new.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use gpulint_frontend::SourceFile;

use crate::diagnostic::Diagnostic;
use crate::files::{self, Files};
use crate::fingerprint::{self, Known};
use crate::paths;
use crate::run::Run;
use crate::workspace::Workspace;

/// The findings of the commit where the work tree branched from a reference.
pub(crate) struct Earlier(Vec<Known>);

impl Earlier {
    pub(crate) fn check(workspace: &Workspace, now: &Run, reference: &str) -> Result<Earlier> {
        let git = Git(&workspace.root);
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
    let mut deleted: Vec<(String, String)> = Vec::new();
    for (name, old_name) in git.changes(commit)? {
        let Some(blob) = tree.blobs.get(&old_name).filter(|_| files::language_of(Path::new(&name)).is_some()) else {
            continue;
        };
        let is_deleted = !workspace.disk(&name).exists() && !workspace.config.exclude.cover(&name);
        if !is_deleted && !files.holds(&name) {
            continue;
        }
        match files::source_text(git.output(&["cat-file", "blob", blob])?) {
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

/// A commit's contents under the project root.
#[derive(Default)]
struct Tree {
    /// The object of each regular file.
    blobs: BTreeMap<String, String>,
    /// Submodules and symbolic links, which are taken as they are today.
    links: BTreeSet<String>,
}

impl Tree {
    fn holds(&self, path: &str) -> bool {
        self.blobs.contains_key(path) || paths::ancestors(path).any(|path| self.links.contains(path))
    }
}

/// Runs git in a project's root. Paths go in and come out relative to it.
struct Git<'a>(&'a Path);

impl Git<'_> {
    fn branch_point(&self, reference: &str) -> Result<String> {
        if paths::repository(self.0).is_none() {
            bail!("--since needs a git repository, and {} is not in one", paths::shown(self.0));
        }
        self.text(&["rev-parse", "--git-dir"])?;
        let commit = self.text(&["rev-parse", "--verify", "--end-of-options", &format!("{reference}^{{commit}}")]);
        let Ok(commit) = commit else {
            bail!("--since: git knows no commit `{reference}`; in a shallow clone, fetch it first");
        };
        // A shallow clone may hold no common ancestor.
        let base = self.text(&["merge-base", commit.trim(), "HEAD"]).unwrap_or(commit);
        Ok(base.trim().into())
    }

    fn tree(&self, commit: &str) -> Result<Tree> {
        let mut tree = Tree::default();
        for entry in self.text(&["ls-tree", "-r", "-z", commit])?.split('\0') {
            let Some((about, path)) = entry.split_once('\t') else { continue };
            match about.split(' ').collect::<Vec<_>>()[..] {
                [mode, _, blob] if mode.starts_with("100") => drop(tree.blobs.insert(path.into(), blob.into())),
                _ => drop(tree.links.insert(path.into())),
            }
        }
        Ok(tree)
    }

    /// The name today of each file that differs from the commit, with its name then.
    fn changes(&self, commit: &str) -> Result<BTreeMap<String, String>> {
        let listing = self.text(&["diff", "--name-status", "--find-renames", "--relative", "-z", commit, "--"])?;
        let mut fields = listing.split('\0');
        let mut changes = BTreeMap::new();
        while let (Some(status), Some(old)) = (fields.next(), fields.next()) {
            let new = if status.starts_with(['R', 'C']) { fields.next().unwrap_or(old) } else { old };
            changes.insert(new.into(), old.into());
        }
        Ok(changes)
    }

    fn text(&self, args: &[&str]) -> Result<String> {
        Ok(paths::spelled(&self.output(args)?))
    }

    fn output(&self, args: &[&str]) -> Result<Vec<u8>> {
        let mut git = Command::new("git");
        // A hook inherits variables that are relative to the top of the work tree.
        git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        let done =
            git.args(args).current_dir(self.0).stdin(Stdio::null()).output().context("--since cannot run git")?;
        if !done.status.success() {
            bail!("git {} failed: {}", args[0], String::from_utf8_lossy(&done.stderr).trim());
        }
        Ok(done.stdout)
    }
}
