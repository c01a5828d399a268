//! An edited view of a project for the compiler to read. Lines keep their numbers, and the project is not touched.
//!
//! It is a folder of links to the project's own entries, in which the folders on the way to an edited file are real.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::cxx::Outline;

pub(crate) struct Overlay {
    project: PathBuf,
    pub(super) root: PathBuf,
    files: BTreeMap<PathBuf, Edited>,
}

pub(crate) struct Edited {
    pub(crate) outline: Outline,
    /// Text to put before each offset.
    insertions: BTreeMap<usize, String>,
    /// Each with what takes its place.
    removals: Vec<(Range<usize>, String)>,
    changed: bool,
}

impl Overlay {
    /// `files` are those that the compiler is likely to read. `..` leads the right way only from their folders.
    pub(crate) fn new<'p>(
        project: &Path,
        root: &Path,
        files: impl Iterator<Item = &'p str>,
    ) -> Result<Overlay, String> {
        let overlay = Overlay { project: project.into(), root: root.into(), files: BTreeMap::new() };
        let _ = fs::remove_dir_all(root);
        overlay.expect(files).map(|()| overlay)
    }

    pub(super) fn expect<'p>(&self, mut files: impl Iterator<Item = &'p str>) -> Result<(), String> {
        files.try_for_each(|file| self.own_folders(Path::new(file))).map_err(|error| self.failure(&error))
    }

    /// Where the compiler finds one of the project's paths. Any other stays as it is.
    pub(super) fn moved(&self, path: &Path) -> PathBuf {
        let inside = fs::canonicalize(path).ok().and_then(|it| Some(it.strip_prefix(&self.project).ok()?.to_owned()));
        inside.map_or_else(|| path.into(), |inside| self.root.join(inside))
    }

    /// The project's file that the compiler means by a path, relative to the root.
    pub(super) fn original(&self, path: &Path) -> Option<PathBuf> {
        let path = fs::canonicalize(path).ok()?;
        let inside = path.strip_prefix(&self.root).or_else(|_| path.strip_prefix(&self.project)).ok()?;
        // The overlay may itself lie in the project, beside the harness's own files.
        let is_ours = !path.starts_with(&self.root) && self.root.parent().is_some_and(|ours| path.starts_with(ours));
        (!is_ours).then(|| inside.to_owned())
    }

    pub(crate) fn file(&mut self, path: impl AsRef<Path>) -> Result<&mut Edited, String> {
        let path = path.as_ref();
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(format!("{} is not in the project", path.display()));
        }
        Ok(match self.files.entry(path.into()) {
            std::collections::btree_map::Entry::Occupied(entry) => entry.into_mut(),
            std::collections::btree_map::Entry::Vacant(entry) => {
                let bytes = fs::read(self.project.join(path))
                    .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
                entry.insert(Edited::new(String::from_utf8_lossy(&bytes).into_owned()))
            }
        })
    }

    /// Reads a file as the analysis did, so that its spans fit.
    pub(crate) fn open(&mut self, path: &str, text: &str) -> &mut Edited {
        self.files.entry(path.into()).or_insert_with(|| Edited::new(text.into()))
    }

    pub(super) fn save(&mut self) -> Result<(), String> {
        let changed: Vec<_> = self.files.iter().filter(|(_, file)| file.changed).collect();
        for (path, file) in changed {
            let copy = self.root.join(path);
            // Writing through the link would change the user's file.
            let written = self.own_folders(path).and_then(|()| fs::remove_file(&copy));
            written.and_then(|()| fs::write(&copy, file.render())).map_err(|error| self.failure(&error))?;
        }
        self.files.values_mut().for_each(|file| file.changed = false);
        Ok(())
    }

    /// Leaves only the edited files, for a reader of an emitted harness.
    pub(crate) fn finish(self) {
        let _ = fs::remove_dir_all(&self.root);
        for (path, file) in self.files.iter().filter(|(_, it)| !it.insertions.is_empty() || !it.removals.is_empty()) {
            let _ = super::write(&self.root.join(path), file.render());
        }
    }

    fn own_folders(&self, file: &Path) -> io::Result<()> {
        for folder in file.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev() {
            let copy: PathBuf = self.root.join(folder).components().collect();
            match copy.symlink_metadata() {
                Ok(found) if found.is_dir() => continue,
                Ok(_) => fs::remove_file(&copy)?,
                Err(_) => {}
            }
            fs::create_dir(&copy)?;
            for entry in fs::read_dir(self.project.join(folder))? {
                let entry = entry?;
                link(&entry.path(), &copy.join(entry.file_name()))?;
            }
        }
        Ok(())
    }

    fn failure(&self, error: &io::Error) -> String {
        format!("cannot write in {}: {error}", self.root.display())
    }
}

#[cfg(unix)]
fn link(original: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}

#[cfg(not(unix))]
fn link(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::Error::other("harnesses need Linux"))
}

impl Edited {
    fn new(text: String) -> Edited {
        Edited { outline: Outline::new(text), insertions: BTreeMap::new(), removals: Vec::new(), changed: false }
    }

    /// `text` is on one line.
    pub(crate) fn insert(&mut self, offset: usize, text: &str) {
        self.insertions.entry(offset).or_default().push_str(text);
        self.changed = true;
    }

    /// Takes out the tokens in the range, or else the whole of it. Preprocessor lines between tokens stay.
    pub(crate) fn replace(&mut self, range: Range<usize>, text: &str) {
        self.removals.retain(|(other, _)| other.start < range.start || other.end > range.end);
        self.removals.push((range, text.into()));
        self.changed = true;
    }

    pub(crate) fn is_removed(&self, range: &Range<usize>) -> bool {
        self.removals.iter().any(|(other, _)| other.start <= range.start && range.end <= other.end)
    }

    fn render(&self) -> Vec<u8> {
        let mut bytes = self.outline.text().as_bytes().to_vec();
        let mut insertions = self.insertions.clone();
        for (range, text) in &self.removals {
            let tokens: Vec<_> = self.outline.words(range.clone()).map(|(token, _)| token).collect();
            for token in if tokens.is_empty() { vec![range.clone()] } else { tokens } {
                bytes[token].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            }
            insertions.retain(|&offset, _| offset <= range.start || offset >= range.end);
            insertions.entry(range.start).or_default().push_str(text);
        }
        let (mut rendered, mut done) = (Vec::new(), 0);
        for (offset, text) in insertions {
            rendered.extend_from_slice(&bytes[done..offset]);
            rendered.extend_from_slice(text.as_bytes());
            done = offset;
        }
        rendered.extend_from_slice(&bytes[done..]);
        rendered
    }
}
