//! How Cython spreads one module over several files: a `.pyx`, its `.pxd`, and what either includes.

use std::sync::OnceLock;

use gpulint_ir::{Dialect, FileId, FunctionKind, Items, Language, Storage};

use super::layout::split;
use super::{Modules, Start};
use crate::words;

/// Whether a build file or a list of requirements lets a Cython of version 3 or later be installed. `None` if it
/// does not name Cython, and with `pinned_only` if it gives no version.
pub fn admits_cython_3(text: &str, pinned_only: bool) -> Option<bool> {
    let text = text.to_ascii_lowercase();
    let requirement = |at: usize| {
        let rest = text[at + "cython".len()..].trim_start_matches(' ');
        let specifiers = &rest[..rest.find(['"', '\'', '\n', ';']).unwrap_or(rest.len())];
        let mut bounds = specifiers.split(',').map(|bound| bound.replace(' ', ""));
        let is_old = |bound: &str| {
            matches!(bound, "<3" | "<3.0" | "<3.0.0")
                || ["<3.0a", "<3.0.0a", "<0.", "<=0.", "==0.", "~=0."].iter().any(|it| bound.starts_with(it))
        };
        let is_new = |bound: &str| {
            bound.trim_start_matches(['>', '=', '~']).starts_with(['3', '4']) && bound.starts_with(['>', '=', '~'])
        };
        match () {
            () if bounds.clone().any(|bound| is_old(&bound)) => Some(false),
            () if bounds.any(|bound| is_new(&bound)) => Some(true),
            () => (!pinned_only && text[..at].ends_with(['"', '\''])).then_some(true),
        }
    };
    words::occurrences(&text, "cython").filter_map(requirement).min()
}

#[derive(Default)]
pub(super) struct Release {
    /// What the project's `pyproject.toml` says.
    pub(super) configured: Option<bool>,
    pub(super) is_3: OnceLock<bool>,
}

impl Modules {
    pub(super) fn is_cython(&self, file: FileId) -> bool {
        self.dialect(file) == Dialect::Cython
    }

    /// The file beside this one that differs only in its extension.
    fn sibling(&self, file: FileId, own: &str, other: &str) -> Option<FileId> {
        self.sources.find(&format!("{}{other}", self.sources.get(file).path.strip_suffix(own)?))
    }

    /// The file that `include "written"` means: beside the includer, or else in a folder above it.
    pub(super) fn included(&self, file: FileId, written: &str) -> Option<FileId> {
        let path = &self.sources.get(file).path;
        let found = super::layout::ancestors(path)
            .find_map(|folder| self.sources.find(&super::layout::follow(folder, written)));
        found.filter(|&found| found != file && self.language(found) == Language::Python)
    }

    /// The files whose names are this one's too, because it declares for them or they include it.
    pub(super) fn hosts(&self, file: FileId) -> &[FileId] {
        self.files[file.0 as usize].hosts.get_or_init(|| {
            if !self.is_cython(file) {
                return Vec::new();
            }
            let name = split(&self.sources.get(file).path).1;
            let includes = |&other: &FileId| {
                let is_it = |import: &super::Import| matches!(&import.start, Start::Include(written) if self.included(other, written) == Some(file));
                self.is_cython(other)
                    && self.sources.words.contains(other, "include")
                    && self.sources.text(other).contains(name)
                    && self.module(other).imports.iter().any(is_it)
            };
            let extension = name.rsplit('.').next().unwrap_or(name);
            let includers = self.sources.holding(Language::Python, extension).into_iter().filter(includes);
            self.sibling(file, ".pxd", ".pyx").into_iter().chain(includers).collect()
        })
    }

    /// The files that are compiled as the modules which this one is a part of.
    pub(super) fn wholes(&self, file: FileId) -> Vec<FileId> {
        let (mut found, mut next) = (vec![file], 0);
        while let Some(&part) = found.get(next) {
            let new = Vec::from_iter(self.hosts(part).iter().filter(|host| !found.contains(host)));
            found.extend(new);
            next += 1;
        }
        found
    }

    /// A file's items with what the rest of the project says of its classes, if it says anything.
    pub(super) fn completed_cython(&self, file: FileId) -> Option<Box<Items>> {
        let module = self.module(file);
        let headers = Vec::from_iter(self.wholes(file).into_iter().filter_map(|it| self.sibling(it, ".pyx", ".pxd")));
        if headers.is_empty() && module.finalisers.is_empty() {
            return None;
        }
        let mut items = Box::new(module.items.clone());
        // Only the `.pxd` lists the fields of a class that it declares.
        let declared = headers.iter().filter(|&&header| header != file).flat_map(|&it| &self.module(it).items.records);
        for declaration in declared {
            let Some(record) = items.records.iter_mut().find(|record| record.name == declaration.name) else {
                continue;
            };
            for field in declaration.fields.iter().filter(|field| field.storage == Storage::Automatic) {
                match record.fields.iter_mut().find(|own| own.name == field.name) {
                    Some(own) if field.ty.is_unknown() => own.storage = field.storage,
                    Some(own) => (own.ty, own.storage) = (field.ty.clone(), field.storage),
                    None => record.fields.push(field.clone()),
                }
            }
        }
        let is_called = || self.sources.text(file).contains(".__del__(");
        for &(record, function) in module.finalisers.iter().filter(|_| !self.is_cython_3() && !is_called()) {
            let (record, function) = (&mut items.records[record], function);
            let is_other =
                |other: &gpulint_ir::Function| other.name == "__dealloc__" && record.span.contains(other.span);
            if !items.functions.iter().any(is_other) {
                let function = &mut items.functions[function];
                (function.kind, function.never_runs, record.has_destructor) = (FunctionKind::Method, true, false);
            }
        }
        Some(items)
    }

    /// Before version 3, Cython does not call the `__del__` of a `cdef class`. `noexcept` is written for that version.
    fn is_cython_3(&self) -> bool {
        *self.cython.is_3.get_or_init(|| {
            let holding = |word| self.sources.holding(Language::Python, word).into_iter();
            let is_set_up = |&file: &FileId| split(&self.sources.get(file).path).1 == "setup.py";
            let set_ups = holding("Cython").chain(holding("cython")).filter(is_set_up);
            let required = || set_ups.filter_map(|file| admits_cython_3(self.sources.text(file), true)).max();
            self.cython
                .configured
                .or_else(required)
                .unwrap_or_else(|| holding("noexcept").any(|file| self.is_cython(file)))
        })
    }
}
