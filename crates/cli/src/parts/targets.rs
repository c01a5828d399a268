//! The headers, modules and crates that a reference may mean, going by paths alone.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use gpulint_frontend::follow;
use gpulint_ir::Language;

use super::references::Reference;
use crate::paths;

#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    /// A module's has no extension, and a package's or crate's is its folder.
    pub(super) path: &'a str,
    /// The header or module itself, or the first file of the package or crate.
    pub(super) file: &'a str,
}

pub(super) enum Meaning<'a> {
    Certain(Target<'a>),
    /// This, or else what is installed under its name.
    Possible(Target<'a>),
}

pub(super) struct Targets<'a> {
    language: Language,
    /// Sorted.
    files: &'a [&'a str],
    projects: &'a BTreeSet<&'a str>,
    include_folders: &'a [String],
    by_name: OnceLock<HashMap<String, Vec<Target<'a>>>>,
}

impl<'a> Targets<'a> {
    pub(super) fn new(
        language: Language,
        files: &'a [&'a str],
        projects: &'a BTreeSet<&'a str>,
        include_folders: &'a [String],
    ) -> Targets<'a> {
        Targets { language, files, projects, include_folders, by_name: OnceLock::new() }
    }

    /// What a file's reference may mean below the folder. Its own subfolder's target hides those of the others.
    pub(super) fn meanings(&self, folder: &str, file: &str, reference: &Reference) -> Vec<Meaning<'a>> {
        let Some(namesakes) = self.by_name.get_or_init(|| self.all()).get(paths::split(&reference.path).1) else {
            return Vec::new();
        };
        let namesakes = namesakes.iter().copied().filter(|target| paths::is_within(target.file, folder));
        let beside = reference.is_relative.then(|| follow(paths::split(file).0, &reference.path));
        let beside = beside.and_then(|path| namesakes.clone().find(|target| target.path == path));
        if beside.is_some() || reference.is_relative && self.language == Language::Python {
            return Vec::from_iter(beside.map(Meaning::Certain));
        }
        let (written, user) = (follow("", &reference.path), paths::step_towards(folder, file));
        let fitting = Vec::from_iter(namesakes.filter_map(|target| Some((target, self.base(target, &written)?))));
        let configured = fitting.iter().find(|(_, base)| self.include_folders.iter().any(|it| it == base));
        let own = || fitting.iter().find(|(target, _)| paths::step_towards(folder, target.file) == user);
        if let Some(&(target, _)) = configured.or_else(own) {
            return vec![Meaning::Certain(target)];
        }
        let first = written.split(['/', '.']).next().unwrap_or_default();
        let mut own_folders = paths::ancestors(file).skip(1).take_while(|&it| it != folder);
        if self.language == Language::Python && own_folders.any(|it| self.is_folder(&follow(it, first))) {
            return Vec::new();
        }
        let meaning = |(target, base): (Target<'a>, &str)| {
            let project = self.offerer(paths::step_towards(folder, target.file), base);
            // `<core/pool.h>` or `<core.h>`, from the project in the folder `core`.
            let is_named = project.is_some_and(|project| first.eq_ignore_ascii_case(paths::split(project).1));
            if paths::is_within(file, base) || is_named && self.language == Language::C {
                return Some(Meaning::Certain(target));
            }
            (project.is_some() || reference.is_relative).then_some(Meaning::Possible(target))
        };
        fitting.into_iter().filter_map(meaning).collect()
    }

    /// The folder that a build would have to search, to find the target as it is written.
    fn base(&self, target: Target<'a>, written: &str) -> Option<&'a str> {
        match self.language {
            Language::Rust => Some(paths::split(target.path).0),
            _ => target
                .path
                .strip_suffix(written)
                .and_then(|it| if it.is_empty() { Some(it) } else { it.strip_suffix('/') }),
        }
    }

    /// The subfolder, or the project in it, whose users would search `base`: its top, a folder in that, or one like
    /// `src/include`.
    fn offerer<'p>(&self, subfolder: &str, base: &'p str) -> Option<&'p str> {
        let mut above = paths::ancestors(base).take(if base.ends_with("/include") { 3 } else { 2 });
        above.find(|&it| it == subfolder || paths::is_within(it, subfolder) && self.projects.contains(it))
    }

    fn all(&self) -> HashMap<String, Vec<Target<'a>>> {
        let mut targets = HashMap::<_, Vec<_>>::new();
        for target in self.files.iter().filter_map(|&file| Some(Target { path: self.known_as(file)?, file })) {
            let name = paths::split(target.path).1;
            let name = if self.language == Language::Rust { name.replace('-', "_") } else { name.into() };
            targets.entry(name).or_default().push(target);
        }
        targets
    }

    /// The path of the header, outermost module or crate that a file is.
    fn known_as(&self, file: &'a str) -> Option<&'a str> {
        let is_package = |folder| self.files.binary_search(&&*follow(folder, "__init__.py")).is_ok();
        match self.language {
            Language::C => Some(file),
            Language::Python => {
                let stem = file.rsplit_once('.')?.0;
                Some(stem.strip_suffix("/__init__").unwrap_or(stem)).filter(|it| !is_package(paths::split(it).0))
            }
            Language::Rust => file.strip_suffix("/src/lib.rs"),
        }
    }

    fn is_folder(&self, path: &str) -> bool {
        let folder = format!("{path}/");
        self.files.get(self.files.partition_point(|&file| file < &*folder)).is_some_and(|it| it.starts_with(&folder))
    }
}
