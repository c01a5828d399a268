//! Headers that a project carries along, and that are no part of its own work.

use gpulint_ir::{FileId, Language};

use super::Index;
use crate::heuristics;

/// How many bytes at the top of a file may hold its copyright notices.
const HEAD: usize = 2000;
/// A project with fewer source files than this may well be made of its headers.
const MIN_SOURCES: usize = 8;
/// Whoever signs more than one file in so many is an author of the project.
const SHARE: usize = 10;
/// In bytes. A header of this length is a library in itself.
const LIBRARY: usize = 32 << 10;

impl Index<'_> {
    /// Whether it is a header whose copyright is that of someone who signs none of the project's source files.
    pub(crate) fn is_vendored(&self, file: FileId) -> bool {
        self.program.language(file) == Language::C
            && self.program.is_header(file)
            && self.vendored.get(file, || {
                let sources = Vec::from_iter(self.files(Language::C).filter(|&it| self.is_product_source(it)));
                sources.len() >= MIN_SOURCES && self.is_strangers(file, &sources)
            })
    }

    /// Whether the project is more than its headers.
    pub(crate) fn has_sources(&self) -> bool {
        self.files(Language::C).filter(|&it| !self.program.is_header(it)).nth(MIN_SOURCES - 1).is_some()
    }

    fn is_product_source(&self, file: FileId) -> bool {
        !self.program.is_header(file) && !heuristics::is_test_or_sample(self.program.path(file))
    }

    fn is_strangers(&self, header: FileId, sources: &[FileId]) -> bool {
        let head = |file| head(self.program.text(file));
        let notices = head(header);
        let holders = Vec::from_iter(holders(&notices));
        if holders.is_empty() {
            return false;
        }
        // Where sources go unsigned, a notice on a short header may be all that its author ever wrote.
        let is_telling = || {
            self.program.text(header).len() >= LIBRARY
                || 2 * sources.iter().filter(|&&it| head(it).contains("copyright")).count() > sources.len()
        };
        let signs = |file| {
            let head = head(file);
            holders.iter().any(|holder| super::identifiers(&head, holder).next().is_some())
        };
        // What only tests and samples use is what the project offers.
        let is_offered = || {
            let users = self.program.includers(header);
            users.iter().any(|&it| !self.program.is_header(it)) && !users.iter().any(|&it| self.is_product_source(it))
        };
        let is_minor = || {
            let files = Vec::from_iter(self.files(Language::C));
            files.iter().filter(|&&it| signs(it)).count() <= (files.len() / SHARE).max(1)
        };
        let (theirs, own): (Vec<FileId>, Vec<FileId>) = sources.iter().partition(|&&it| signs(it));
        // A library of headers comes with tools of its own, in a folder beside them that holds nothing else.
        let is_whole_library = || {
            let holds = |folder: &str, file: FileId| self.program.path(file).starts_with(folder);
            let mut folders =
                self.program.path(header).rmatch_indices('/').map(|it| &self.program.path(header)[..=it.0]);
            let home = folders.find(|folder| theirs.iter().all(|&it| holds(folder, it)));
            own.len() >= MIN_SOURCES
                && home.is_some_and(|home| !own.iter().any(|&it| holds(home, it)))
                && theirs.iter().all(|&it| self.has_main(it))
        };
        match theirs.is_empty() {
            true => is_telling() && !is_offered() && is_minor() || self.is_unused(header),
            false => is_whole_library(),
        }
    }

    /// Whether no source file includes it, nor any header beside it.
    fn is_unused(&self, header: FileId) -> bool {
        let folder = |file| self.program.path(file).rsplit_once('/').map(|it| it.0);
        let is_used = |file| self.program.includers(file).into_iter().any(|it| !self.program.is_header(it));
        let mut beside =
            self.files(Language::C).filter(|&it| folder(it) == folder(header) && self.program.is_header(it));
        !is_used(header) && !beside.any(is_used)
    }
}

/// In lower case.
fn head(text: &str) -> String {
    let end = (0..=HEAD.min(text.len())).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
    text[..end].to_lowercase()
}

/// The first word of the name in each dated notice: `khronos` in `copyright (c) 2008-2016 the khronos group`.
fn holders(head: &str) -> impl Iterator<Item = &str> {
    head.lines().filter_map(|line| {
        let words = line.rsplit_once("copyright")?.1.split(|letter: char| !letter.is_alphanumeric());
        let is_year = |word: &str| word.len() == 4 && word.parse::<u16>().is_ok();
        let is_name = |word: &&str| {
            word.len() > 2 && word.chars().all(char::is_alphabetic) && !matches!(*word, "the" | "text" | "present")
        };
        words.clone().find(is_name).filter(|_| words.clone().any(is_year))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_holder_comes_from_a_dated_notice() {
        let text = "// Copyright (c) 2008-2016 The Khronos Group\n// The above copyright notice stays.\n\
            // SPDX-FileCopyrightText: Copyright 2021-present Acme\n// SPDX-FileCopyrightText: 2020 Initech";
        assert_eq!(Vec::from_iter(super::holders(&super::head(text))), ["khronos", "acme", "initech"]);
    }
}
