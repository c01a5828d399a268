//! Where a baseline's paths start. One file serves checks of different paths, whose roots may differ.

use std::path::{Path, PathBuf};

use crate::diagnostic::Diagnostic;
use crate::fingerprint::Known;
use crate::paths;
use crate::workspace::marked_root;

/// How a check with one root reads and writes the paths in one baseline.
#[derive(Default)]
pub(super) struct Frame {
    root: PathBuf,
    /// New entries start here. It is the root, or above it.
    base: PathBuf,
    /// Where else an entry may start, since the file does not say.
    others: Vec<PathBuf>,
}

impl Frame {
    /// The root is canonical.
    pub(super) fn new<'a>(baseline: &Path, root: &Path, entries: impl IntoIterator<Item = &'a Known>) -> Frame {
        let file = dunce::canonicalize(baseline).unwrap_or_else(|_| paths::WORKING_FOLDER.join(baseline));
        let folder = file.parent().and_then(|folder| dunce::canonicalize(folder).ok()).unwrap_or_else(|| root.into());
        let (home, working) = (marked_root(&folder), paths::WORKING_FOLDER.as_path());
        let choices = [home, marked_root(working), Some(&folder), Some(working)];
        let base = choices.into_iter().flatten().find(|base| root.starts_with(base)).unwrap_or(root);
        // A project that holds its baseline owes nothing to the folders that it happens to lie in.
        let is_at_home = home == Some(base);
        let above = root.ancestors().filter(|it| !is_at_home || marked_root(it).is_some());
        let others = above.chain([home.unwrap_or(&folder)]).filter(|other| *other != base).map(PathBuf::from).collect();
        let mut frame = Frame { root: root.into(), base: base.into(), others };
        // One that was written from further up stays so.
        if !is_at_home
            && let Some(wider) =
                entries.into_iter().map(|it| frame.start_of(it)).find(|it| *it != base && base.starts_with(it))
        {
            frame.base = wider.into();
            frame.others.insert(0, base.into());
        }
        frame
    }

    /// The first folder from which the entry leads to a file.
    fn start_of(&self, entry: &Known) -> &Path {
        let has_it = |start: &&PathBuf| start.join(&entry.path).is_file();
        if self.others.is_empty() || has_it(&&self.base) {
            return &self.base;
        }
        self.others.iter().find(has_it).unwrap_or(&self.base)
    }

    /// The entry with its path under the root, if it lies there.
    pub(super) fn own(&self, entry: &Known) -> Option<Known> {
        let file = self.start_of(entry).join(&entry.path);
        let root = PathBuf::from(&*self.root.to_string_lossy());
        let file = PathBuf::from(&*file.to_string_lossy());
        file.starts_with(&root).then(|| entry.clone().at(paths::relative(&file, &root)))
    }

    /// The way from where new entries start to the root.
    pub(super) fn prefix(&self) -> String {
        paths::relative(&self.root, &self.base)
    }

    pub(super) fn entry(&self, diagnostic: &Diagnostic) -> Known {
        Known::under(&self.prefix(), diagnostic)
    }
}
