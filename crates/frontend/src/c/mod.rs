//! The front end for C, C++, CUDA and HIP.
//!
//! ```text
//! text → lexer → layout (#if) → outline → Items
//!                             ↘ body → macros → syntax → Callable
//! ```
//!
//! Each step runs on demand. None uses rayon, so any thread may ask for anything.

mod body;
mod cleanups;
mod condition;
mod constants;
mod coverage;
mod cursor;
mod declarator;
mod edit;
mod includes;
mod layout;
mod lexer;
mod lookup;
mod macros;
mod outline;
mod sieve;
mod splices;
mod syntax;
mod unnamed;
mod vocabulary;

use std::sync::{Arc, OnceLock};

use gpulint_ir::{FileId, FunctionId, ItemId, Items, Name};

use crate::Options;
use crate::project::sources::Sources;
use condition::Settings;
use constants::Unconditional;
use includes::Includes;
use layout::{Layout, Reader};
pub(crate) use lexer::each_code_word;
pub(crate) use lookup::Sought;
use macros::Macros;
pub(crate) use macros::{MacroLine, macro_lines};
use outline::Outline;
pub(crate) use sieve::{is_commented, may_export, may_keep, starts_arguments};
pub(crate) use splices::with_whole_names;
pub(crate) use vocabulary::is_standard_name;

pub(crate) struct Family {
    sources: Arc<Sources>,
    includes: Includes,
    macros: Macros,
    unconditional: Vec<OnceLock<Box<Unconditional>>>,
    layouts: Vec<OnceLock<Layout>>,
    outlines: Vec<OnceLock<Box<Outline>>>,
    definitions: lookup::Definitions,
}

impl Family {
    pub(crate) fn new(sources: Arc<Sources>, options: &Options) -> Family {
        Family {
            includes: Includes::new(Arc::clone(&sources), options.include_folders.clone()),
            macros: Macros::new(&sources, options),
            unconditional: sources.files.iter().map(|_| OnceLock::new()).collect(),
            layouts: sources.files.iter().map(|_| OnceLock::new()).collect(),
            outlines: sources.files.iter().map(|_| OnceLock::new()).collect(),
            definitions: lookup::Definitions::default(),
            sources,
        }
    }

    pub(crate) fn items(&self, file: FileId) -> &Items {
        &self.outline(file).items
    }

    pub(crate) fn named(&self, file: FileId, name: Name) -> impl Iterator<Item = ItemId> {
        self.outline(file).named(name)
    }

    /// Whether the file happens to have been outlined, and declares nothing by this name.
    pub(crate) fn is_known_to_lack(&self, file: FileId, name: Name) -> bool {
        self.outlines[file.0 as usize].get().is_some_and(|outline| outline.named(name).next().is_none())
    }

    /// The functions that have code at one of these sorted offsets.
    pub(crate) fn functions_around(&self, file: FileId, offsets: &[usize]) -> impl Iterator<Item = FunctionId> {
        let text = self.sources.text(file).as_bytes();
        let found = self.outline(file).functions_at(offsets, |at| !is_commented(&text[..at]));
        found.into_iter().map(move |index| FunctionId { file, index })
    }

    pub(crate) fn is_macro(&self, word: &str) -> bool {
        self.macros.may_define(word)
    }

    pub(crate) fn includes(&self, file: FileId, other: FileId) -> bool {
        self.includes.reaches(file, other)
    }

    pub(crate) fn includers(&self, file: FileId) -> Vec<FileId> {
        self.includes.includers(file)
    }

    /// Two source files share definitions through a header that both include, or else if they lie side by side.
    pub(crate) fn may_share(&self, file: FileId, user: FileId) -> bool {
        let (path, users) = (&self.sources.get(file).path, &self.sources.get(user).path);
        let beside =
            || path.rsplit_once('/').map(|(folder, _)| folder) == users.rsplit_once('/').map(|(folder, _)| folder);
        // An include that fits several files is left unresolved.
        let unresolved = || {
            let name = path.rsplit('/').next().unwrap_or(path);
            self.sources.words.contains(user, name.split('.').next().unwrap_or(name))
                && self.sources.text(user).contains(name)
        };
        let shared = || self.includes.direct(file).iter().any(|&header| self.includes(user, header));
        self.includes(user, file) || if self.is_header(file) { unresolved() } else { shared() || beside() }
    }

    fn outline(&self, file: FileId) -> &Outline {
        self.outlines[file.0 as usize]
            .get_or_init(|| Box::new(self.sources.attempt(file, || Outline::new(self, file)).unwrap_or_default()))
    }

    fn layout(&self, file: FileId) -> &Layout {
        self.layouts[file.0 as usize].get_or_init(|| Layout::new(self.sources.text(file), self.settings(file)))
    }

    fn reader(&self, file: FileId, at: u32) -> Reader<'_> {
        self.layout(file).reader(self.sources.text(file), at)
    }

    fn settings(&self, file: FileId) -> Settings<'_> {
        Settings { family: self, file, at: 0, is_plain_c: self.sources.get(file).path.ends_with(".c") }
    }

    pub(crate) fn is_header(&self, file: FileId) -> bool {
        let extension = self.sources.get(file).path.rsplit('.').next().unwrap_or_default();
        !["c", "cc", "cpp", "cxx", "c++", "cu", "hip", "mu", "maca"]
            .iter()
            .any(|source| source.eq_ignore_ascii_case(extension))
    }
}
