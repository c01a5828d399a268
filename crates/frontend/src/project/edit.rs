//! Changing one file of a project, and keeping all that the change cannot affect.

use std::sync::{Arc, OnceLock};

use gpulint_ir::{Body, FileId, Function, Language, Program, Span};

use super::Project;
use super::search::Digest;
use super::sources::Sources;
use crate::c;

/// The one stretch of a text that differs from an earlier text.
#[derive(Clone, Copy)]
struct Change {
    start: u32,
    old_end: u32,
    growth: i32,
}

impl Change {
    fn between(old: &[u8], new: &[u8]) -> Change {
        let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
        let rest = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(old, new)| old == new).count();
        Change { start: start as u32, old_end: (old.len() - rest) as u32, growth: new.len() as i32 - old.len() as i32 }
    }

    /// How far a span of the old text has moved. `None` if the change touches it.
    fn shift_of(self, span: Span) -> Option<i32> {
        if span.end < self.start { Some(0) } else { (span.start > self.old_end).then_some(self.growth) }
    }
}

impl Project {
    /// Afterwards every answer is that of a new project with this text.
    ///
    /// False if the edit may have changed the items or bodies of another file, or what any file includes.
    pub fn edit(&mut self, file: FileId, text: String) -> bool {
        let (language, lowered) = (self.language(file), self.take_bodies(file));
        let change = Change::between(self.text(file).as_bytes(), text.as_bytes());
        let has_macros = |text: &str| language == Language::Rust && text.contains("macro_rules");
        let affects_others = has_macros(self.text(file)) || has_macros(&text);
        let directives = (language == Language::C).then(|| self.c.directives(file));

        // The front ends let go of the sources for as long as it takes to change them.
        self.lend(&Arc::new(Sources::new(Vec::new())));
        Arc::get_mut(&mut self.sources).expect("nothing else holds the sources").replace(file, text);
        self.lend(&Arc::clone(&self.sources));

        self.digests[file.0 as usize] = Digest::default();
        for other in self.sources.of_language(Language::Rust).filter(|_| affects_others) {
            self.bodies[other.0 as usize].take();
        }
        match directives {
            None => {
                let are_items_same = self.modules.forget(file);
                let others = self.sources.of_language(language).filter(|&other| self.modules.has_finalisers(other));
                others.for_each(|other| drop(self.bodies[other.0 as usize].take()));
                are_items_same && !affects_others
            }
            Some(before) if self.c.forget(file, &before) => {
                self.restore_bodies(file, lowered, change);
                true
            }
            Some(_) => {
                self.c = c::Family::new(Arc::clone(&self.sources), &self.options);
                for other in self.sources.of_language(Language::C) {
                    self.bodies[other.0 as usize].take();
                    self.digests[other.0 as usize].made.take();
                    self.digests[other.0 as usize].codes.take();
                    self.sources.forgive(other);
                }
                false
            }
        }
    }

    fn lend(&mut self, sources: &Arc<Sources>) {
        self.c.borrow_from(sources);
        self.modules.borrow_from(sources);
    }

    fn take_bodies(&mut self, file: FileId) -> Vec<(Function, Box<Body>)> {
        let Some(cells) = self.bodies[file.0 as usize].take() else { return Vec::new() };
        // A body that failed is lowered again, so that its file is still listed as skipped.
        if self.sources.skipped().iter().any(|&(skipped, _)| skipped == file) {
            return Vec::new();
        }
        let lowered =
            |(function, cell): (&Function, OnceLock<Box<Body>>)| cell.into_inner().map(|body| (function.clone(), body));
        self.items(file).functions.iter().zip(cells).filter_map(lowered).collect()
    }

    /// A C-family body depends on its own text and on the preprocessor lines, which are as they were.
    fn restore_bodies(&self, file: FileId, lowered: Vec<(Function, Box<Body>)>, change: Change) {
        let items = self.items(file);
        let cells = self.body_cells(file);
        for (old, mut body) in lowered {
            let Some(shift) = change.shift_of(old.span) else { continue };
            let is_same = |new: &Function| {
                let params =
                    |function: &Function| function.params.iter().map(|it| (it.name, it.ty.clone())).collect::<Vec<_>>();
                new.span == old.span.shifted(shift)
                    && (new.name, new.kind) == (old.name, old.kind)
                    && params(new) == params(&old)
            };
            // An unnamed record is named after its position.
            let has_record = items.records.iter().any(|record| old.span.shifted(shift).contains(record.span));
            if let Some(index) = items.functions.iter().position(is_same).filter(|_| !has_record) {
                body.shift(shift);
                cells[index].get_or_init(|| body);
            }
        }
    }
}
