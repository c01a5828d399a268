//! Leaving out of a file what the compiler rejects, so that the rest can run.
//!
//! A statement is replaced by one that ends the run, and a declaration's users are then rejected in their turn. So
//! whatever runs to its end is the user's own code.

use std::ops::Range;
use std::path::Path;

use super::diagnostics::Error;
use super::overlay::Edited;
use crate::cxx::{Role, directives};
use crate::slice::literal;

/// What to leave out for an error on a line.
pub(super) enum Cut {
    Directive(Range<usize>),
    /// The statement, with what could only run after it.
    Statements(Range<usize>),
    Declaration(Range<usize>),
    /// Words that the code does as well without.
    Words(Range<usize>),
}

impl Cut {
    pub(super) fn range(&self) -> &Range<usize> {
        let (Cut::Directive(range) | Cut::Statements(range) | Cut::Declaration(range) | Cut::Words(range)) = self;
        range
    }

    pub(super) fn apply(&self, file: &mut Edited, path: &Path, line: usize, message: &str) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let reason =
            format!("{name}:{line}, which does not compile: {}", message.chars().take(150).collect::<String>());
        match self {
            Cut::Statements(range) => file.replace(range.clone(), &format!("GPULINT_ABSENT({});", literal(&reason))),
            Cut::Directive(range) | Cut::Declaration(range) | Cut::Words(range) => file.replace(range.clone(), ""),
        }
    }
}

/// The label for a constant that this version of a header lacks, or an exception specification from before C++17.
pub(super) fn harmless_cut(file: &Edited, line: usize, error: &Error) -> Option<Cut> {
    let words: Vec<_> = file.outline.words(line_range(file.outline.text(), line)?).collect();
    let is_label = |it: &&[(_, &str)]| it[0].1 == "case" && Some(it[1].1) == error.undeclared() && it[2].1 == ":";
    let label = words.windows(3).find(is_label).map(|it| it[0].0.start..it[2].0.end);
    let specification = || {
        let start =
            words.iter().position(|it| it.1 == "throw").filter(|_| error.message.contains("dynamic exception"))?;
        Some(words[start].0.start..words[start..].iter().find(|it| it.1 == ")")?.0.end)
    };
    label.or_else(specification).map(Cut::Words)
}

fn line_range(text: &str, line: usize) -> Option<Range<usize>> {
    let start: usize = text.split_inclusive('\n').take(line.checked_sub(1)?).map(str::len).sum();
    Some(start..text[start..].find('\n').map_or(text.len(), |length| start + length))
}

/// The least that is not out already. With `whole`, a function loses its whole body.
pub(super) fn cut_for(file: &Edited, line: usize, whole: bool) -> Option<Cut> {
    let (outline, text) = (&file.outline, file.outline.text());
    let Range { start, end } = line_range(text, line)?;
    if text[start..end].trim_start().starts_with('#') {
        let directive = directives(text).into_iter().find(|it| (start..end).contains(&it.range.start))?;
        let can_go = ["include", "error", "pragma"].contains(&directive.name) && !file.is_removed(&directive.range);
        return can_go.then_some(Cut::Directive(directive.range));
    }
    // The compiler's column is of no use once the line has been edited, so the line's parts are tried in turn.
    let is_piece =
        |&node: &usize| outline.nodes[node].role != Role::Block && !file.is_removed(&outline.nodes[node].range);
    let mut starting = (0..outline.nodes.len()).filter(|&node| (start..end).contains(&outline.nodes[node].range.start));
    let first_word = outline.words(start..end).find(|(_, word)| *word != "}").map_or(start, |(token, _)| token.start);
    let around = || outline.outwards(outline.around(first_word)?).find(is_piece);
    let node = starting.rfind(is_piece).or_else(around)?;
    let range = outline.nodes[node].range.clone();
    if outline.nodes[node].role == Role::Declaration {
        // Without its destructor, a class would compile and leak.
        let words = outline.words(range.clone()).map(|(_, word)| word);
        let head: Vec<_> = words.take_while(|word| !["(", "{"].contains(word)).collect();
        let is_scope = head.first() == Some(&"namespace") && !head.contains(&"=");
        return (!head.contains(&"~") && !is_scope).then_some(Cut::Declaration(range));
    }
    let blocks: Vec<_> = outline.outwards(node).filter(|&it| outline.nodes[it].role == Role::Block).collect();
    let inside = |block: usize| outline.nodes[block].range.start + 1..outline.nodes[block].range.end - 1;
    if whole {
        return Some(Cut::Statements(inside(*blocks.last()?)));
    } else if outline.nodes[node].role == Role::Sole {
        return Some(Cut::Statements(range));
    }
    let later = outline.nodes[node..].iter().filter(|it| it.parent == outline.nodes[node].parent).skip(1);

    // A statement under `#if` may not be compiled, and those after it then must be.
    let has_conditional = |end: usize| text[range.start..end].lines().any(|it| it.trim_start().starts_with("#e"));
    let dead = later.take_while(|it| !it.labelled && !has_conditional(it.range.end));
    Some(Cut::Statements(range.start..dead.last().map_or(range.end, |it| it.range.end)))
}

/// A word in the declaration's head that can only be a macro for an attribute, as `API` is in `API void f()`.
pub(super) fn attribute_macro(file: &Edited, declaration: &Range<usize>) -> Vec<String> {
    let words = file.outline.words(declaration.clone()).map(|(_, word)| word);
    let head: Vec<_> = [""].into_iter().chain(words.take(12)).chain([""]).collect();
    let is_name = |word: &str| word.starts_with(|c: char| c.is_alphabetic() || c == '_');
    let attributes = head.windows(4).take_while(|it| !["(", "{", "="].contains(&it[0])).filter(|it| {
        let is_class = ["class", "struct"].contains(&it[0]) && ["{", ":", "final"].contains(&it[3]);
        let has_type = it[2] != "const" && it[2] != "operator" && (is_name(it[3]) || ["*", "&", "<"].contains(&it[3]));
        let qualified = it[3] == "::" && it[2] == "std";
        it[1].len() > 2
            && is_name(it[1])
            && !it[1].contains(char::is_lowercase)
            && is_name(it[2])
            && (is_class || has_type || qualified)
    });
    attributes.map(|it| it[1].to_owned()).collect()
}
