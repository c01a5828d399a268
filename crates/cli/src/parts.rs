//! Dividing a project into parts that cannot see each other, so that each is read, checked and freed on its own.
//!
//! Each language is a part. So is a folder that is a project in itself, unless a build above it holds it or it is linked
//! to a neighbour. Dividing one program would lose its callers and releasers, so doubt keeps folders together.

mod builds;
mod links;
mod references;
mod targets;
mod wrappers;

use std::collections::{BTreeMap, BTreeSet};

use gpulint_ir::Language;

use crate::files::{self, Files, Listing};
use crate::paths;
use crate::workspace::Workspace;
use builds::Builds;
use links::{Group, Link, Links};

/// With no build to go by, an outermost folder is a project if it has this many files of one language…
const LARGE: usize = 100;
/// …and is one of this many that have nothing to do with each other. Two may be a library and its tests.
const COLLECTION: usize = 3;

/// A folder's files, by the subfolder that holds them. Those that lie directly in it come under its own name.
type Subfolders<'a> = BTreeMap<&'a str, Vec<&'a str>>;

#[derive(Default)]
pub(crate) struct Part {
    /// `None` for the part that has every file which no front end reads.
    pub(crate) language: Option<Language>,
    /// All its files lie below this one, perhaps beside those of other parts.
    pub(crate) folder: String,
    /// Sorted.
    pub(crate) paths: Vec<String>,
    /// What keeps its projects together, if it has several.
    pub(crate) links: Vec<Link>,
    /// Why each of these could not be listed.
    unlisted: BTreeMap<String, String>,
}

impl Part {
    /// Those that hold any of the workspace's targets. Where they are divided does not depend on the targets.
    pub(crate) fn all(workspace: &Workspace) -> Vec<Part> {
        let Listing { paths, extras, skipped } = Listing::of(workspace, builds::is_build_file);
        let mut by_language: BTreeMap<Option<Language>, Vec<&str>> = BTreeMap::new();
        for path in &paths {
            by_language.entry(files::language_of(path.as_ref())).or_default().push(path);
        }
        let unread = by_language.remove(&None).unwrap_or_default();
        let builds = Builds::new(workspace, &extras);
        let sources = Vec::from_iter(by_language.values().flatten().copied());
        let (projects, top) = (projects(&builds, &sources), common_folder(&sources));
        let mut parts = Vec::new();
        for (&language, paths) in &by_language {
            if let Some(language) = language.filter(|_| paths.iter().any(|path| workspace.covers(path))) {
                let links = Links::new(workspace, language, paths, &projects);
                parts.extend(Divider { language, builds: &builds, projects: &projects, top, links }.divide("", paths));
            }
        }
        parts.push(Part {
            paths: unread.into_iter().map(String::from).collect(),
            unlisted: skipped,
            ..Part::default()
        });
        parts.retain(|part| part.paths.iter().chain(part.unlisted.keys()).any(|path| workspace.covers(path)));
        parts
    }

    /// The part of one of the workspace's targets. It is empty if that is no file, or is excluded.
    pub(crate) fn holding(workspace: &Workspace, path: &str) -> Part {
        Part::all(workspace).into_iter().find(|part| part.holds(path)).unwrap_or_default()
    }

    pub(crate) fn holds(&self, path: &str) -> bool {
        self.paths.binary_search_by(|own| own.as_str().cmp(path)).is_ok()
    }

    pub(crate) fn read(&self, workspace: &Workspace) -> Files {
        let mut files = Files::read(workspace, &self.paths);
        files.skipped.extend(self.unlisted.clone());
        files
    }
}

/// The folders that have a build or a git work tree of their own, other than those inside a build.
fn projects<'a>(builds: &Builds<'_>, files: &[&'a str]) -> BTreeSet<&'a str> {
    let (mut projects, mut pending) = (BTreeSet::new(), vec![("", files.to_vec())]);
    while let Some((folder, below)) = pending.pop() {
        if !builds.holds_all_of(folder) {
            for (subfolder, own) in by_subfolder(folder, &below).into_iter().filter(|(it, _)| *it != folder) {
                projects.extend(builds.starts_project(subfolder).then_some(subfolder));
                pending.push((subfolder, own));
            }
        }
    }
    projects
}

fn common_folder<'a>(files: &[&'a str]) -> &'a str {
    let holds_all = |folder: &&str| files.iter().all(|file| paths::is_within(file, folder));
    files.first().and_then(|first| paths::ancestors(first).skip(1).find(holds_all)).unwrap_or_default()
}

fn by_subfolder<'a>(folder: &str, files: &[&'a str]) -> Subfolders<'a> {
    let mut subfolders = Subfolders::new();
    files.iter().for_each(|file| subfolders.entry(paths::step_towards(folder, file)).or_default().push(file));
    subfolders
}

/// It is empty if the file cannot be read, which is reported when its part is checked.
fn text(workspace: &Workspace, path: &str) -> String {
    files::text(&workspace.disk(path)).unwrap_or_default()
}

/// Divides the files of one language.
struct Divider<'a> {
    language: Language,
    builds: &'a Builds<'a>,
    projects: &'a BTreeSet<&'a str>,
    /// The innermost folder that holds the files of all languages.
    top: &'a str,
    links: Links<'a>,
}

impl<'a> Divider<'a> {
    /// `files` are all those below the folder.
    fn divide(&self, folder: &str, files: &[&'a str]) -> Vec<Part> {
        let (whole, subfolders) = (self.part(folder, files.to_vec()), by_subfolder(folder, files));
        let is_large = |files: &[&str]| folder == self.top && files.len() >= LARGE;
        let may_be_collection = subfolders.values().filter(|files| is_large(files)).count() >= COLLECTION;
        if self.builds.holds_all_of(folder) {
            return vec![whole];
        }
        if folder.len() < self.top.len() {
            return subfolders.iter().flat_map(|(only, files)| self.divide(only, files)).collect();
        }
        if !may_be_collection && self.projects_of(folder, files).len() < 2 {
            return vec![whole];
        }
        let links = self.links.between(folder, &subfolders, self.builds);
        let mut groups = links::groups(folder, &subfolders, links.iter().filter(|link| link.is_firm));
        let is_collection = may_be_collection && groups.iter().filter(|it| is_large(&it.files)).count() >= COLLECTION;
        if !is_collection {
            // Only what is in a project can be meant as it is installed.
            let counts = |link: &&Link| link.is_firm || self.projects_of(folder, &[&link.to]).is_empty();
            groups = links::groups(folder, &subfolders, links.iter().filter(counts));
        }
        let (mut parts, mut rest) = (Vec::new(), Vec::new());
        for Group { subfolders, files, links } in groups {
            let is_project = is_collection && is_large(&files) || !self.projects_of(folder, &files).is_empty();
            match subfolders[..] {
                _ if !is_project => rest.extend(files),
                [only] if only != folder => parts.extend(self.divide(only, &files)),
                _ => parts.push(Part { links, ..self.part(folder, files) }),
            }
        }
        // Beside one project, what is no project is most likely more of it.
        if let [only] = &parts[..] {
            return vec![Part { links: only.links.clone(), ..whole }];
        }
        parts.extend((!rest.is_empty()).then(|| self.part(folder, rest)));
        parts
    }

    /// The projects below the folder that hold any of the files.
    fn projects_of<'f>(&self, folder: &str, files: &[&'f str]) -> BTreeSet<&'f str> {
        let folders = files.iter().flat_map(|file| paths::ancestors(file).skip(1).take_while(|&it| it != folder));
        folders.filter(|it| self.projects.contains(it)).collect()
    }

    fn part(&self, folder: &str, mut files: Vec<&str>) -> Part {
        files.sort_unstable();
        let paths = files.into_iter().map(String::from).collect();
        Part { language: Some(self.language), folder: folder.into(), paths, ..Part::default() }
    }
}
