//! Swaps a release of the wrong family for the right one.

use gpulint_ir::{FunctionId, Language, Span};

use super::prototypes::Prototype;
use super::text::Text;
use super::{ApiCall, Fixer, prefix};
use crate::finding::{Edit, Fix};

/// Memory that `made` acquires and `release` gives to another allocator.
pub(crate) struct WrongRelease<'s> {
    /// The function that holds `release`.
    pub(crate) function: FunctionId,
    pub(crate) release: ApiCall<'s>,
    pub(crate) made: ApiCall<'s>,
    /// The API that pairs with `made`.
    pub(crate) right: &'s str,
}

impl Fixer<'_> {
    pub(crate) fn swap_release(&self, wrong: &WrongRelease) -> Option<Fix> {
        let WrongRelease { function, release, made, right } = *wrong;
        if self.program.language(function.file) == Language::Python {
            return self.swap_bound_release(wrong);
        }
        let (old, new) = (self.written(release.span)?, self.sibling(right, made)?);
        let text = self.text(release.span.file);
        let callee = text.callee(release.span)?;
        let mut meanings = self.aliased(old, release.span.file)?;
        if old != release.name && !meanings.iter().any(|meaning| meaning == release.name) {
            return None;
        }
        meanings.push(release.name.into());
        let (before, after) = (prototypes(&meanings)?, prototypes(&new.meanings)?);

        let is_statement = is_statement(&text, callee.start, text.closer(callee.end)?);
        let covers = |these: &[Prototype], those: &[Prototype]| those.iter().all(|that| these.contains(that));
        let types_agree = before.iter().chain(&after).all(|prototype| prototype.takes == before[0].takes)
            && (is_statement
                || prefix(old) == prefix(&new.written) && covers(&before, &after) && covers(&after, &before));
        if !types_agree || !self.is_in_reach(wrong, prefix(old) == prefix(&new.written)) {
            return None;
        }
        if !self.releases_only(function, release.span, made) {
            return None;
        }

        let warns = |prototypes: &[Prototype]| prototypes.iter().any(|prototype| prototype.warns_if_unused());
        let is_cast = text.before(callee.start, 2) == "void" && text.before(callee.start, 1) == ")";
        let cast = if warns(&after) && !warns(&before) && !is_cast { "(void)" } else { "" };
        let (start, end) = (text.tokens[callee.start].start as u32, text.tokens[callee.end - 1].end() as u32);
        let edit = Edit { span: Span { start, end, ..release.span }, text: format!("{cast}{}", new.written) };
        Some(Fix { title: format!("Release with `{}`", new.written), edits: vec![edit] })
    }

    /// Whether the acquisition, and so its library's header, is compiled whenever the release is.
    fn is_in_reach(&self, wrong: &WrongRelease, is_same_library: bool) -> bool {
        let (release, made) = (wrong.release.span, wrong.made.span);
        let (here, there) = (self.text(release.file), self.text(made.file));
        let is_declared = if release.file == made.file {
            !here.includes_within(release.start as usize..made.start as usize)
        } else {
            is_same_library && self.sibling(wrong.right, wrong.release).is_some()
        };
        is_declared && here.implies(release.start as usize, &there, made.start as usize)
    }
}

fn prototypes(names: &[String]) -> Option<Vec<Prototype>> {
    names.iter().map(|name| Prototype::of(name)).collect()
}

/// Whether these tokens are a statement of their own, so that nothing needs their value or its type.
fn is_statement(text: &Text, first: usize, last: usize) -> bool {
    let follows_label = || {
        let statement = text.tokens[..first].iter().rev().take_while(|token| !matches!(token.text, ";" | "{" | "}"));
        statement.into_iter().all(|token| token.text != "?")
    };
    // A `)` ends the head of an `if` or a loop, or a cast to `void`.
    let follows_head = || {
        text.opener(first - 1).is_some_and(|open| match text.before(open, 1) {
            "if" | "for" | "while" | "constexpr" => true,
            _ => text.at(open + 1) == "void" && text.at(open + 2) == ")",
        })
    };
    text.at(last + 1) == ";"
        && match text.before(first, 1) {
            ";" | "{" | "}" | "else" | "do" => true,
            ":" => follows_label(),
            ")" => follows_head(),
            _ => false,
        }
}
