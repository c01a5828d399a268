//! Changing one file of a project, and keeping all that the change cannot affect.

use std::sync::Arc;

use gpulint_ir::{Change, Extent, FileId, FunctionId, Items, Language, Program, Shift};

use super::sources::Sources;
use super::{Bodies, Project};
use crate::c;

impl Project {
    /// Afterwards every answer is that of a new project with this text.
    pub fn edit(&mut self, file: FileId, text: String) -> Extent {
        let (language, change) = (self.language(file), Change::between(file, self.text(file), &text));
        let has_macros = |text: &str| language == Language::Rust && text.contains("macro_rules");
        let affects_others = has_macros(self.text(file)) || has_macros(&text);
        let before = (language == Language::C).then(|| (self.c.directives(file), self.items(file).clone()));
        let lowered = self.bodies[file.0 as usize].take();
        // A body that failed is lowered again, so that its file is still listed as skipped.
        let is_skipped = self.sources.skipped().iter().any(|&(skipped, _)| skipped == file);

        // The front ends let go of the sources for as long as it takes to change them.
        self.lend(&Arc::new(Sources::new(Vec::new())));
        Arc::get_mut(&mut self.sources).expect("nothing else holds the sources").replace(file, text);
        self.lend(&Arc::clone(&self.sources));

        let digest = std::mem::take(&mut self.digests[file.0 as usize]);
        for other in self.sources.of_language(Language::Rust).filter(|_| affects_others) {
            self.bodies[other.0 as usize].take();
        }
        match before {
            None => {
                let are_items_same = self.modules.forget(file);
                let others = self.sources.of_language(language).filter(|&other| self.modules.has_finalisers(other));
                others.for_each(|other| drop(self.bodies[other.0 as usize].take()));
                if are_items_same && !affects_others { Extent::File(file) } else { Extent::Project }
            }
            Some((directives, items)) if self.c.forget(file, &directives) => {
                let extent = match is_skipped {
                    true => Extent::File(file),
                    false => self.restore_bodies(items, lowered.unwrap_or_default(), change),
                };
                if let Extent::Functions(touched, _) = &extent {
                    self.digests[file.0 as usize] = digest.without(touched);
                }
                extent
            }
            Some(_) => {
                self.c = c::Family::new(Arc::clone(&self.sources), &self.options);
                for other in self.sources.of_language(Language::C) {
                    self.bodies[other.0 as usize].take();
                    self.digests[other.0 as usize].made.take();
                    self.digests[other.0 as usize].codes.take();
                    self.sources.forgive(other);
                }
                Extent::Project
            }
        }
    }

    fn lend(&mut self, sources: &Arc<Sources>) {
        self.c.borrow_from(sources);
        self.modules.borrow_from(sources);
    }

    /// A C-family body depends on its own text and on the preprocessor lines, which are as they were.
    fn restore_bodies(&self, mut old: Items, lowered: Bodies, change: Change) -> Extent {
        let file = change.old.file;
        let (items, cells) = (self.items(file), self.body_cells(file));
        let touched = (0..).zip(&old.functions).filter(|(_, function)| change.touches(function.span));
        let touched = Vec::from_iter(touched.map(|(index, _)| FunctionId { file, index }));
        old.shift(&change);
        let is_alike = old == *items;
        for (index, (function, cell)) in (0..).zip(old.functions.iter().zip(lowered)) {
            let Some(mut body) = cell.into_inner().filter(|_| !touched.contains(&FunctionId { file, index })) else {
                continue;
            };
            // An unnamed record is numbered through the file.
            let has_record = || items.records.iter().any(|record| function.span.contains(record.span));
            let moved = || items.functions.iter().position(|new| new == function).filter(|_| !has_record());
            if let Some(position) = if is_alike { Some(index as usize) } else { moved() } {
                body.shift(&change);
                cells[position].get_or_init(|| body);
            }
        }
        if is_alike { Extent::Functions(touched, change) } else { Extent::File(file) }
    }
}
