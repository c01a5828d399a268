//! Which of a folder's subfolders use each other.
//!
//! That an `#include` fits a file is too little. In any large tree someone has a `stdint.h`, a `cuda_runtime.h` or a copy
//! of GoogleTest, and the others mean the installed one. So a reference that may mean either is a firm link only if
//! there are many like it, or if handles can cross it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::OnceLock;

use gpulint_ir::Language;
use rayon::prelude::*;

use super::builds::Builds;
use super::references::{self, Reference};
use super::targets::{Meaning, Target, Targets};
use super::wrappers::Wrappers;
use super::{Subfolders, text};
use crate::paths;
use crate::workspace::Workspace;

/// A folder leans on another if it refers to that one once for every so many references to itself.
const SHARE: usize = 10;

/// A file in one subfolder, and what it names in another.
#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) from: String,
    pub(crate) to: String,
    pub(super) is_firm: bool,
}

pub(super) struct Links<'a> {
    workspace: &'a Workspace,
    language: Language,
    files: &'a [&'a str],
    targets: Targets<'a>,
    wrappers: Wrappers<'a>,
    references: OnceLock<HashMap<&'a str, Vec<Reference>>>,
}

impl<'a> Links<'a> {
    /// The files are sorted. None is read until a folder is asked about, which in most projects none is.
    pub(super) fn new(
        workspace: &'a Workspace,
        language: Language,
        files: &'a [&'a str],
        projects: &'a BTreeSet<&'a str>,
    ) -> Links<'a> {
        let targets = Targets::new(language, files, projects, &workspace.config.include_folders);
        let wrappers = Wrappers::new(workspace, language);
        Links { workspace, language, files, targets, wrappers, references: OnceLock::new() }
    }

    pub(super) fn between(&self, folder: &str, subfolders: &Subfolders<'a>, builds: &Builds<'a>) -> Vec<Link> {
        let read = |&file: &&'a str| (file, references::of(&text(self.workspace, file), self.language));
        let references = self.references.get_or_init(|| self.files.par_iter().map(read).collect());
        let of_sources =
            subfolders.par_iter().flat_map_iter(|(user, _)| self.out_of(user, folder, subfolders, references));
        let mut links: Vec<Link> = of_sources.collect();
        let of_builds = builds.paths_from(folder).into_iter();
        links.extend(of_builds.map(|(build, to)| Link { from: build.into(), to, is_firm: true }));
        links
    }

    /// The links of one subfolder. One that is firm stands for all others to the same subfolder.
    fn out_of(
        &self,
        user: &str,
        folder: &str,
        subfolders: &Subfolders<'a>,
        references: &HashMap<&'a str, Vec<Reference>>,
    ) -> Vec<Link> {
        let (mut own, mut firm, mut possible) = (0, BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        let home = |target: Target<'a>| paths::step_towards(folder, target.file);
        for &file in &subfolders[user] {
            for meaning in references[file].iter().flat_map(|it| self.targets.meanings(folder, file, it)) {
                match meaning {
                    Meaning::Certain(target) if home(target) == user => own += 1,
                    Meaning::Certain(target) => _ = firm.entry(home(target)).or_insert((file, target)),
                    Meaning::Possible(target) => possible.entry(home(target)).or_default().push((file, target)),
                }
            }
        }
        for (&other, uses) in &possible {
            let leans = uses.len() * SHARE >= own;
            let is_firm = |&&(file, target): &&_| leans || self.wrappers.are_called(file, target, &subfolders[other]);
            if !firm.contains_key(other) {
                firm.extend(uses.iter().find(is_firm).map(|&found| (other, found)));
            }
        }
        possible.retain(|other, _| !firm.contains_key(other));
        let weak = BTreeMap::from_iter(possible.into_values().flatten().map(|it| (it.1.file, it)));
        let link =
            |(file, target): (&str, Target<'_>), is_firm| Link { from: file.into(), to: target.file.into(), is_firm };
        firm.into_values().map(|it| link(it, true)).chain(weak.into_values().map(|it| link(it, false))).collect()
    }
}

/// Subfolders with all that they use or are used by.
pub(super) struct Group<'a> {
    pub(super) subfolders: Vec<&'a str>,
    pub(super) files: Vec<&'a str>,
    /// Just enough to hold them together.
    pub(super) links: Vec<Link>,
}

pub(super) fn groups<'a, 'l>(
    folder: &str,
    subfolders: &Subfolders<'a>,
    links: impl Iterator<Item = &'l Link>,
) -> Vec<Group<'a>> {
    let alone = |(&it, files): (&&'a str, &Vec<&'a str>)| Group {
        subfolders: vec![it],
        files: files.clone(),
        links: Vec::new(),
    };
    let mut groups = Vec::from_iter(subfolders.iter().map(alone));
    for link in links {
        // A build file may name a subfolder itself, or a path that holds none of the files.
        let home = |path| if subfolders.contains_key(path) { path } else { paths::step_towards(folder, path) };
        let position = |path| groups.iter().position(|group| group.subfolders.contains(&home(path)));
        let is_inside = link.to != folder && paths::is_within(&link.to, folder);
        if is_inside
            && home(&*link.from) != home(&*link.to)
            && let Some((one, other)) =
                position(&*link.from).zip(position(&*link.to)).filter(|(one, other)| one != other)
        {
            let (later, earlier) = (groups.remove(one.max(other)), &mut groups[one.min(other)]);
            earlier.subfolders.extend(later.subfolders);
            earlier.files.extend(later.files);
            earlier.links.extend(later.links.into_iter().chain([link.clone()]));
        }
    }
    groups
}
