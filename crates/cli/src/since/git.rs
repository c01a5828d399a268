//! Reading a repository with git, which must change nothing there and run nothing that the repository's settings name.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail};

use crate::paths;

/// A commit's contents under the project root.
#[derive(Default)]
pub(super) struct Tree {
    /// The object of each regular file.
    pub(super) blobs: BTreeMap<String, String>,
    /// Submodules and symbolic links, which are taken as they are today.
    links: BTreeSet<String>,
}

impl Tree {
    pub(super) fn holds(&self, path: &str) -> bool {
        self.blobs.contains_key(path) || paths::ancestors(path).any(|path| self.links.contains(path))
    }
}

/// Runs git in a project's root. Paths go in and come out relative to it.
pub(super) struct Git<'a> {
    root: &'a Path,
    /// What to pass as `-c`.
    overrides: Vec<String>,
}

impl<'a> Git<'a> {
    pub(super) fn open(root: &'a Path) -> Result<Git<'a>> {
        if paths::repository(root).is_none() {
            bail!("--since needs a git repository, and {} is not in one", paths::shown(root));
        }
        let mut git = Git { root, overrides: Vec::new() };
        git.text(&["rev-parse", "--git-dir"])?;
        // git has no switch for all filters, so each is turned off by name.
        for key in git.text(&["config", "--list", "--name-only", "-z"])?.split('\0') {
            let Some((name, _)) = key.strip_prefix("filter.").and_then(|rest| rest.rsplit_once('.')) else { continue };
            if name.contains(['=', char::REPLACEMENT_CHARACTER]) {
                bail!("--since cannot turn off git's filter `{name}`, and runs none; rename it");
            }
            git.overrides
                .extend(["clean=", "smudge=", "process=", "required=false"].map(|off| format!("filter.{name}.{off}")));
        }
        Ok(git)
    }

    pub(super) fn branch_point(&self, reference: &str) -> Result<String> {
        let commit = self.text(&["rev-parse", "--verify", "--end-of-options", &format!("{reference}^{{commit}}")]);
        let Ok(commit) = commit else {
            bail!("--since: git knows no commit `{reference}`; in a shallow clone, fetch it first");
        };
        // A shallow clone may hold no common ancestor.
        let base = self.text(&["merge-base", commit.trim(), "HEAD"]).unwrap_or(commit);
        Ok(base.trim().into())
    }

    pub(super) fn tree(&self, commit: &str) -> Result<Tree> {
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

    /// The name today of each file that may differ from the commit, with its name then.
    pub(super) fn changes(&self, commit: &str) -> Result<BTreeMap<String, String>> {
        // `git diff` would refresh the index, and a submodule has settings of its own.
        let flags = ["--name-status", "--find-renames", "--relative", "--ignore-submodules=all", "-z"];
        let listing = self.text(&[&["diff-index"], &flags[..], &[commit, "--"]].concat()).map_err(with_remedy)?;
        let mut fields = listing.split('\0');
        let mut changes = BTreeMap::new();
        while let (Some(status), Some(old)) = (fields.next(), fields.next()) {
            let new = if status.starts_with(['R', 'C']) { fields.next().unwrap_or(old) } else { old };
            changes.insert(new.into(), old.into());
        }
        Ok(changes)
    }

    /// The contents of these objects, in order.
    pub(super) fn blobs(&self, ids: &[&str]) -> Result<Vec<Vec<u8>>> {
        let mut list = tempfile::tempfile().context("cannot make a temporary file")?;
        list.write_all(ids.iter().flat_map(|id| [id, "\n"]).collect::<String>().as_bytes())?;
        list.rewind()?;
        let output = self.output(&["cat-file", "--batch=%(objectsize)"], list.into()).map_err(with_remedy)?;
        let mut rest = &output[..];
        let mut next = || {
            let (size, after) = rest.split_at(memchr::memchr(b'\n', rest)?);
            let (blob, after) = after[1..].split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
            rest = after.get(1..)?;
            Some(blob.to_vec())
        };
        ids.iter().map(|id| next().ok_or_else(|| with_remedy(anyhow!("git has no object {id}")))).collect()
    }

    fn text(&self, args: &[&str]) -> Result<String> {
        Ok(paths::spelled(&self.output(args, Stdio::null())?))
    }

    fn output(&self, args: &[&str], input: Stdio) -> Result<Vec<u8>> {
        let mut git = crate::git::command(self.root);
        git.args(self.overrides.iter().flat_map(|setting| ["-c", setting])).args(args);
        let done = git.stdin(input).output().context("--since cannot run git")?;
        if !done.status.success() {
            bail!("git {} failed: {}", args[0], String::from_utf8_lossy(&done.stderr).trim());
        }
        Ok(done.stdout)
    }
}

fn with_remedy(error: anyhow::Error) -> anyhow::Error {
    anyhow!("{error}\n--since fetches nothing; in a partial clone, first run `git diff --stat --merge-base GIT_REF`")
}
