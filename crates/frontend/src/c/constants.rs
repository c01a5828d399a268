//! The macros whose value no build can change, and which therefore decide an `#if`.
//!
//! A layout asks about these, so they are found without any layout.

use gpulint_ir::FileId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Family;
use super::condition::evaluate;
use super::cursor::link;
use super::lexer::{Class, Lexer, Token, split_directive};
use super::macros::defined_name;
use crate::words::hash;

/// What one file's preprocessor lines do in every build.
#[derive(Default)]
pub(super) struct Unconditional {
    /// Where each line starts that is not in a comment.
    starts: Vec<u32>,
    /// For the hash of each name that the file defines or undefines, where that is if just once and under no `#if`.
    definitions: FxHashMap<u32, Option<u32>>,
    /// The files that it includes under no `#if`, each with where.
    includes: Vec<(u32, FileId)>,
}

impl Unconditional {
    fn new(family: &Family, file: FileId) -> Unconditional {
        let mut lexer = Lexer::new(family.sources.text(file), 0);
        let lines: Vec<Token> =
            std::iter::from_fn(|| lexer.next_landmark()).filter(|token| token.class == Class::Directive).collect();
        let guard = include_guard(&lines).filter(|_| family.is_header(file));
        let (mut found, mut depth) = (Unconditional::default(), 0usize);
        for (position, line) in lines.iter().enumerate() {
            found.starts.push(line.start);
            match split_directive(line.text) {
                ("if" | "ifdef" | "ifndef", _) if guard != Some(position) => depth += 1,
                ("endif", _) => depth = depth.saturating_sub(1),
                ("define" | "undef", rest) => {
                    let is_certain = depth == 0 && guard.is_none_or(|guard| position != guard + 1);
                    let entry = found.definitions.entry(hash(defined_name(rest).as_bytes()));
                    entry.and_modify(|only| *only = None).or_insert(is_certain.then_some(line.start));
                }
                ("include", rest) if depth == 0 => {
                    found.includes.extend(family.includes.resolve(file, rest).map(|header| (line.start, header)));
                }
                _ => {}
            }
        }
        found
    }

    pub(super) fn has_line_at(&self, start: u32) -> bool {
        self.starts.binary_search(&start).is_ok()
    }
}

/// The position of the `#ifndef G` that `#define G` follows, and whose one arm holds the rest of the lines.
fn include_guard(lines: &[Token]) -> Option<usize> {
    let first = lines.iter().position(|line| !matches!(split_directive(line.text).0, "pragma" | "include"))?;
    let [test, definition, inside @ .., last] = &lines[first..] else { return None };
    let (test, definition) = (words(test), words(definition));
    let (["ifndef", tested] | ["if", "!", "defined", tested]) = test[..] else { return None };
    let (["define", defined] | ["define", defined, "1"]) = definition[..] else { return None };
    let mut depth = 0;
    let stays_open = inside.iter().all(|line| {
        match split_directive(line.text).0 {
            "if" | "ifdef" | "ifndef" => depth += 1,
            "elif" | "elifdef" | "elifndef" | "else" | "endif" if depth == 0 => return false,
            "endif" => depth -= 1,
            _ => {}
        }
        true
    });
    (tested == defined && stays_open && split_directive(last.text).0 == "endif").then_some(first)
}

/// A line's tokens after the `#`, without parentheses.
fn words<'a>(line: &Token<'a>) -> Vec<&'a str> {
    Lexer::of_directive(&line.text[1..]).map(|token| token.text).filter(|text| !matches!(*text, "(" | ")")).collect()
}

fn integer_of(body: &[Token]) -> Option<i64> {
    // `#define N 1 + 1` means something else in `N * 2`.
    let is_operand = matches!(body, [_] | [_, _]) || body.first()?.width as usize + 1 == body.len();
    evaluate(body, &|_| None).filter(|_| is_operand)
}

impl Family {
    pub(super) fn unconditional(&self, file: FileId) -> &Unconditional {
        self.unconditional[file.0 as usize].get_or_init(|| Box::new(Unconditional::new(self, file)))
    }

    /// The integer that `name` is at an offset of a file, if its one definition in sight is certain to have been read.
    pub(super) fn constant(&self, name: &str, file: FileId, at: u32) -> Option<i64> {
        self.certain_definition(name, file, at, &integer_of)
    }

    /// Whether that definition makes it an integer, or is empty.
    pub(super) fn is_always_defined(&self, name: &str, file: FileId, at: u32) -> bool {
        self.certain_definition(name, file, at, &|body| if body.is_empty() { Some(1) } else { integer_of(body) })
            .is_some()
    }

    fn certain_definition(
        &self,
        name: &str,
        file: FileId,
        at: u32,
        read: &dyn Fn(&[Token]) -> Option<i64>,
    ) -> Option<i64> {
        let wanted = hash(name.as_bytes());
        let mut definers = self
            .definers_in_sight(name, file)
            .filter_map(|home| Some((home, *self.unconditional(home).definitions.get(&wanted)?)));
        let (home, Some(start)) = definers.next()? else { return None };
        let line = Lexer::new(self.sources.text(home), start as usize).next_landmark()?;
        let ("define", rest) = split_directive(line.text) else { return None };
        let mut tokens: Vec<Token> = Lexer::of_directive(rest).collect();
        link(&mut tokens);
        let [defined, body @ ..] = &tokens[..] else { return None };
        let takes_arguments = rest.as_bytes().get(defined.end as usize) == Some(&b'(');
        let value = read(body).filter(|_| defined.text == name && !takes_arguments)?;
        let is_read = || if home == file { start < at } else { self.always_includes(file, at, home) };
        (definers.next().is_none() && is_read()).then_some(value)
    }

    /// Whether every build has read `header` by this offset of `file`.
    fn always_includes(&self, file: FileId, at: u32, header: FileId) -> bool {
        let (mut pending, mut seen) = (vec![(file, at)], FxHashSet::from_iter([file]));
        while let Some((user, end)) = pending.pop() {
            for &(_, next) in self.unconditional(user).includes.iter().take_while(|include| include.0 < end) {
                if next == header {
                    return true;
                }
                if seen.insert(next) && self.includes.reaches(next, header) {
                    pending.push((next, u32::MAX));
                }
            }
        }
        false
    }
}
