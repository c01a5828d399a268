//! The conditions of `#if` lines, in a form in which equal conditions look alike.

use gpulint_ir::{FileId, Name, Span};
use rustc_hash::FxHashMap;

use super::Family;
use super::cursor::{Cursor, link};
use super::lexer::{Class, Lexer, Token, integer, split_directive};
use crate::tree::{Expr, Kind};

/// A longer condition is one opaque atom, which bounds the recursion over it.
const MAX_TOKENS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Condition {
    Known(bool),
    /// `X` stands for both `defined(X)` and `X`, since a switch is rarely defined as 0 and tested both ways.
    Atom(Name),
    Not(Box<Condition>),
    And(Box<Condition>, Box<Condition>),
    Or(Box<Condition>, Box<Condition>),
}

/// The macros whose values do not depend on the build.
#[derive(Clone, Copy)]
pub(super) struct Settings<'a> {
    pub(super) family: &'a Family,
    pub(super) file: FileId,
    /// Where the line being read starts.
    pub(super) at: u32,
    pub(super) is_plain_c: bool,
}

impl Settings<'_> {
    fn is_defined(self, name: &str) -> Option<bool> {
        match name {
            _ if self.family.macros.given.contains_key(name) => Some(true),
            "__cplusplus" => Some(!self.is_plain_c),
            // Only host code is analysed.
            "__CUDA_ARCH__" | "__HIP_DEVICE_COMPILE__" | "__SYCL_DEVICE_ONLY__" => Some(false),
            _ => self.family.is_always_defined(name, self.file, self.at).then_some(true),
        }
    }

    fn value(self, tokens: &[Token]) -> Option<i64> {
        evaluate(tokens, &|name| match self.family.macros.given.get(name) {
            Some(value) => integer(value.trim()),
            None => (self.family.constant(name, self.file, self.at))
                .or_else(|| (self.is_defined(name) == Some(false)).then_some(0)),
        })
    }
}

/// The value of integer arithmetic over literals and the names that `named` knows.
pub(super) fn evaluate(tokens: &[Token], named: &dyn Fn(&str) -> Option<i64>) -> Option<i64> {
    const WEAKEST_FIRST: [&[&str]; 6] = [&["|"], &["^"], &["&"], &["<<"], &["+", "-"], &["*", "/", "%"]];
    if tokens.len() > MAX_TOKENS {
        return None;
    }
    let last_operator = |signs: &[&str]| {
        let (mut cursor, mut last) = (Cursor::new(tokens), None);
        while !cursor.is_done() {
            let follows_operand = cursor.previous().is_word()
                || cursor.previous().class == Class::Number
                || cursor.previous().text == ")";
            last = (follows_operand && signs.contains(&cursor.text())).then_some(cursor.at).or(last);
            cursor.skip();
        }
        last
    };
    if let Some(at) = WEAKEST_FIRST.into_iter().find_map(last_operator) {
        let (left, right) = (evaluate(&tokens[..at], named)?, evaluate(&tokens[at + 1..], named)?);
        return match tokens[at].text {
            "|" => Some(left | right),
            "^" => Some(left ^ right),
            "&" => Some(left & right),
            "<<" => left.checked_shl(right.try_into().ok()?),
            "+" => left.checked_add(right),
            "-" => left.checked_sub(right),
            "*" => left.checked_mul(right),
            "/" => left.checked_div(right),
            _ => left.checked_rem(right),
        };
    }
    match tokens {
        [token] if token.text == "true" || token.text == "false" => Some(i64::from(token.text == "true")),
        [token] if token.is_word() => named(token.text),
        [token] => integer(token.text),
        [sign, rest @ ..] if sign.text == "-" => evaluate(rest, named)?.checked_neg(),
        [sign, rest @ ..] if sign.text == "!" => Some(i64::from(evaluate(rest, named)? == 0)),
        [open, inside @ .., _] if open.width as usize == tokens.len() - 1 => evaluate(inside, named),
        _ => None,
    }
}

impl Condition {
    /// The condition of an `#if`, `#ifdef`, `#elif`, `#else` or similar line.
    pub(super) fn of_line(line: &Token, settings: Settings) -> Condition {
        let settings = Settings { at: line.start, ..settings };
        let (keyword, rest) = split_directive(line.text);
        let first = || Lexer::of_directive(rest).next().map_or("", |token| token.text);
        match keyword {
            "ifdef" | "elifdef" => defined(first(), settings),
            "ifndef" | "elifndef" => defined(first(), settings).negated(),
            "else" => Condition::Known(true),
            _ => {
                let mut tokens: Vec<Token> = Lexer::of_directive(rest).collect();
                link(&mut tokens);
                if tokens.len() > MAX_TOKENS { atom(&tokens) } else { parse(&tokens, settings) }
            }
        }
    }

    pub(super) fn negated(self) -> Condition {
        match self {
            Condition::Known(value) => Condition::Known(!value),
            Condition::Not(inner) => *inner,
            other => Condition::Not(Box::new(other)),
        }
    }

    /// Whether it holds, given earlier guesses. New atoms are guessed so as to make it `wanted`.
    pub(super) fn guess(&self, wanted: bool, guesses: &mut FxHashMap<Name, bool>) -> bool {
        match self {
            Condition::Known(value) => *value,
            Condition::Atom(text) => *guesses.entry(*text).or_insert(wanted),
            Condition::Not(inner) => !inner.guess(!wanted, guesses),
            Condition::And(left, right) => left.guess(wanted, guesses) && right.guess(wanted, guesses),
            Condition::Or(left, right) => left.guess(wanted, guesses) || right.guess(wanted, guesses),
        }
    }

    pub(super) fn to_expr(&self, span: Span) -> Expr {
        let boxed = |condition: &Condition| Box::new(condition.to_expr(span));
        match self {
            Condition::Known(value) => Kind::Int(i64::from(*value)),
            Condition::Atom(text) => Kind::Configured(*text),
            Condition::Not(inner) => Kind::Not(boxed(inner)),
            Condition::And(left, right) => Kind::And(boxed(left), boxed(right)),
            Condition::Or(left, right) => Kind::Or(boxed(left), boxed(right)),
        }
        .at(span)
    }
}

fn defined(name: &str, settings: Settings) -> Condition {
    settings.is_defined(name).map_or_else(|| Condition::Atom(name.into()), Condition::Known)
}

fn atom(tokens: &[Token]) -> Condition {
    Condition::Atom(joined(tokens).as_str().into())
}

fn joined(tokens: &[Token]) -> String {
    tokens.iter().map(|token| token.text).collect()
}

fn split<'t>(tokens: &'t [Token<'t>], signs: &[&str]) -> Option<(&'t [Token<'t>], &'t str, &'t [Token<'t>])> {
    let at = Cursor::new(tokens).find(|token| signs.contains(&token.text))?;
    Some((&tokens[..at], tokens[at].text, &tokens[at + 1..]))
}

fn parse(tokens: &[Token], settings: Settings) -> Condition {
    if let Some((left, sign, right)) = split(tokens, &["||", "or"]).or_else(|| split(tokens, &["&&", "and"])) {
        let settles = matches!(sign, "||" | "or");
        return match (parse(left, settings), parse(right, settings)) {
            (Condition::Known(value), other) | (other, Condition::Known(value)) => {
                if value == settles {
                    Condition::Known(value)
                } else {
                    other
                }
            }
            (left, right) if settles => Condition::Or(Box::new(left), Box::new(right)),
            (left, right) => Condition::And(Box::new(left), Box::new(right)),
        };
    }
    if let Some((left, sign, right)) = split(tokens, &["==", "!=", "<", ">", "<=", ">="]) {
        // These bind more weakly than a comparison.
        let is_operand = split(tokens, &["&", "|", "^"]).is_some();
        return if is_operand { atom(tokens) } else { comparison(left, sign, right, settings) };
    }
    if let Some(value) = settings.value(tokens) {
        return Condition::Known(value != 0);
    }
    match tokens {
        [not, rest @ ..] if matches!(not.text, "!" | "not") => parse(rest, settings).negated(),
        [open, inside @ .., _] if open.width as usize == tokens.len() - 1 => parse(inside, settings),
        [keyword, name] | [keyword, _, name, _] if keyword.text == "defined" => defined(name.text, settings),
        _ => atom(tokens),
    }
}

fn comparison(left: &[Token], sign: &str, right: &[Token], settings: Settings) -> Condition {
    let (positive, is_negated) = match sign {
        "!=" => ("==", true),
        "<" => (">=", true),
        "<=" => (">", true),
        _ => (sign, false),
    };
    let condition = match (settings.value(left), positive, settings.value(right)) {
        (Some(left), "==", Some(right)) => Condition::Known(left == right),
        (Some(left), ">=", Some(right)) => Condition::Known(left >= right),
        (Some(left), _, Some(right)) => Condition::Known(left > right),
        (_, "==", Some(0)) => atom(left).negated(),
        (_, ">", Some(0)) => atom(left),
        _ => Condition::Atom(format!("{}{positive}{}", joined(left), joined(right)).as_str().into()),
    };
    if is_negated { condition.negated() } else { condition }
}
