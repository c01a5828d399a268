//! What build files say about where a project starts and ends. None is run or parsed.

use std::collections::{BTreeMap, BTreeSet};

use gpulint_frontend::follow;

use crate::paths;
use crate::workspace::Workspace;

/// A file that puts everything below its folder into one build.
struct Kind {
    name: &'static str,
    /// It is that build's top, and not one of many in it, if it holds any of these. Case and spaces do not count.
    top: &'static [&'static str],
}

const ALWAYS: &[&str] = &[""];
const NEVER: &[&str] = &[];

const KINDS: &[Kind] = &[
    Kind { name: "CMakeLists.txt", top: &["project("] },
    Kind { name: "meson.build", top: &["project("] },
    Kind { name: "configure", top: ALWAYS },
    Kind { name: "configure.ac", top: ALWAYS },
    Kind { name: "SConstruct", top: ALWAYS },
    Kind { name: "MODULE.bazel", top: ALWAYS },
    Kind { name: "WORKSPACE", top: ALWAYS },
    Kind { name: "WORKSPACE.bazel", top: ALWAYS },
    Kind { name: "Cargo.toml", top: ALWAYS },
    Kind { name: "setup.py", top: ALWAYS },
    Kind { name: PYPROJECT, top: &["[project]", "[build-system]", "[tool.poetry]"] },
    Kind { name: "Makefile", top: NEVER },
    Kind { name: "makefile", top: NEVER },
    Kind { name: "GNUmakefile", top: NEVER },
    Kind { name: "__init__.py", top: NEVER },
];

/// Unless it is a build's top, it has only the settings of tools.
const PYPROJECT: &str = "pyproject.toml";

pub(super) fn is_build_file(name: &str) -> bool {
    KINDS.iter().any(|kind| kind.name == name)
}

pub(super) struct Builds<'a> {
    workspace: &'a Workspace,
    by_folder: BTreeMap<&'a str, Vec<(&'a str, &'static Kind)>>,
}

impl<'a> Builds<'a> {
    pub(super) fn new(workspace: &'a Workspace, files: &'a BTreeSet<String>) -> Builds<'a> {
        let mut by_folder: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for path in files {
            let (folder, name) = paths::split(path);
            by_folder
                .entry(folder)
                .or_default()
                .extend(KINDS.iter().find(|it| it.name == name).map(|it| (&**path, it)));
        }
        Builds { workspace, by_folder }
    }

    /// Whether a build in the folder may put together anything below it.
    pub(super) fn holds_all_of(&self, folder: &str) -> bool {
        self.files_in(folder).any(|(path, kind)| kind.name != PYPROJECT || self.is_top(path, kind))
    }

    /// Whether the folder is the top of a build or of a git work tree.
    pub(super) fn starts_project(&self, folder: &str) -> bool {
        self.files_in(folder).any(|(path, kind)| self.is_top(path, kind))
            || self.workspace.disk(folder).join(".git").exists()
    }

    /// For each path with `..` in the build files below a folder, the file and where the path leads.
    pub(super) fn paths_from(&self, folder: &str) -> Vec<(&'a str, String)> {
        let below = self.by_folder.iter().filter(|(it, _)| paths::is_within(it, folder)).flat_map(|(_, files)| files);
        let mut found = Vec::new();
        for &(path, _) in below {
            let text = super::text(self.workspace, path);
            let words = text.split(|it: char| !it.is_alphanumeric() && !"./_-+".contains(it));
            let written = words.filter_map(|word| Some(&word[word.find("../")?..]));
            found.extend(written.map(|written| (path, follow(paths::split(path).0, written))));
        }
        found
    }

    fn files_in(&self, folder: &str) -> impl Iterator<Item = (&'a str, &'static Kind)> {
        self.by_folder.get(folder).into_iter().flatten().copied()
    }

    fn is_top(&self, path: &str, kind: &Kind) -> bool {
        !kind.top.is_empty() && {
            let text = super::text(self.workspace, path).to_ascii_lowercase().replace([' ', '\t'], "");
            kind.top.iter().any(|sign| text.contains(sign))
        }
    }
}
