//! A C-family file as it is written: its tokens, its macros, and the `#if` arms round each place.

use std::ops::Range;

use gpulint_ir::{Function, Language, Span, comments};

/// A word, a literal or one sign.
#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub(super) start: usize,
    pub(super) text: &'a str,
}

impl Token<'_> {
    pub(super) fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub(super) fn is_word(&self) -> bool {
        self.text.starts_with(is_in_word)
    }
}

/// A `#define`, or an `#undef`, which has no target.
pub(super) struct Macro<'a> {
    pub(super) name: &'a str,
    pub(super) start: usize,
    /// `f`, if the macro stands for `f` or for one call of `f`.
    pub(super) target: Option<&'a str>,
    /// A call of the macro is a call of the target with the same arguments.
    pub(super) is_alias: bool,
}

/// One arm of an `#if` group.
struct Arm {
    /// The group's lines up to this arm's own. Equal text means an equal answer.
    condition: String,
    parent: Option<usize>,
    /// An include guard holds in every build.
    is_guard: bool,
}

#[derive(Default)]
pub(super) struct Text<'a> {
    /// Those outside preprocessor lines.
    pub(super) tokens: Vec<Token<'a>>,
    pub(super) macros: Vec<Macro<'a>>,
    /// The words outside any function's code.
    declared: Vec<Token<'a>>,
    /// Where each `#include` starts.
    includes: Vec<usize>,
    arms: Vec<Arm>,
    /// The innermost arm from each offset on.
    changes: Vec<(usize, Option<usize>)>,
}

impl<'a> Text<'a> {
    pub(super) fn new(source: &'a str, functions: &[Function]) -> Text<'a> {
        let mut text = Text::default();
        for line in lines(source) {
            match &line[..] {
                [hash, keyword, rest @ ..] if hash.text == "#" => text.directive(hash.start, keyword.text, rest),
                _ => text.tokens.extend(line),
            }
        }
        let mut is_code = vec![false; text.tokens.len()];
        for function in functions {
            is_code[text.within(Span { start: function.name_span.end, ..function.span })].fill(true);
        }
        let outside = text.tokens.iter().zip(is_code).filter(|&(token, is_code)| !is_code && token.is_word());
        text.declared = outside.map(|(&token, _)| token).collect();
        text
    }

    fn directive(&mut self, start: usize, keyword: &str, rest: &[Token<'a>]) {
        let current = self.changes.last().and_then(|&(_, arm)| arm);
        let (condition, parent) = match (keyword, current.map(|arm| &self.arms[arm]), rest) {
            ("if" | "ifdef" | "ifndef", ..) => (condition(keyword, rest), current),
            ("elif" | "elifdef" | "elifndef" | "else", Some(arm), _) => {
                (format!("{}\n{}", arm.condition, condition(keyword, rest)), arm.parent)
            }
            ("endif", Some(arm), _) => return self.changes.push((start, arm.parent)),
            ("include", ..) => return self.includes.push(start),
            ("undef", _, [name, ..]) => {
                return self.macros.push(Macro { name: name.text, start, target: None, is_alias: false });
            }
            ("define", _, [name, body @ ..]) => {
                let opens_file = self.tokens.is_empty() && self.macros.is_empty() && self.changes.len() == 1;
                if opens_file && body.len() <= 1 && self.arms[0].condition == format!("! defined {}", name.text) {
                    self.arms[0].is_guard = true;
                }
                return self.macros.push(Macro::new(start, name, body));
            }
            _ => return,
        };
        self.changes.push((start, Some(self.arms.len())));
        self.arms.push(Arm { condition, parent, is_guard: false });
    }

    fn conditions(&self, offset: usize) -> impl Iterator<Item = &str> {
        let innermost = self.changes[..self.changes.partition_point(|&(start, _)| start <= offset)].last();
        let arms = std::iter::successors(innermost.and_then(|&(_, arm)| arm), |&arm| self.arms[arm].parent);
        arms.map(|arm| &self.arms[arm]).filter(|arm| !arm.is_guard).map(|arm| arm.condition.as_str())
    }

    /// Whether every build that compiles the code at `offset` also compiles the code at `there` in `other`.
    pub(super) fn implies(&self, offset: usize, other: &Text, there: usize) -> bool {
        other.conditions(there).all(|needed| self.conditions(offset).any(|held| held == needed))
    }

    /// Where the word stands outside any function's code.
    pub(super) fn declarations(&self, word: &str) -> impl Iterator<Item = usize> {
        self.declared.iter().filter(move |token| token.text == word).map(|token| token.start)
    }

    pub(super) fn includes_within(&self, range: Range<usize>) -> bool {
        self.includes.iter().any(|start| range.contains(start))
    }

    /// The positions in [`Text::tokens`] of those that start in the span.
    pub(super) fn within(&self, span: Span) -> Range<usize> {
        let position = |offset: u32| self.tokens.partition_point(|token| token.start < offset as usize);
        position(span.start)..position(span.end.max(span.start))
    }

    /// Empty past either end.
    pub(super) fn at(&self, position: usize) -> &'a str {
        self.tokens.get(position).map_or("", |token| token.text)
    }

    /// The token that lies `steps` before a position.
    pub(super) fn before(&self, position: usize, steps: usize) -> &'a str {
        self.at(position.wrapping_sub(steps))
    }

    /// The position of the bracket that closes the one at `open`.
    pub(super) fn closer(&self, open: usize) -> Option<usize> {
        Some(open + partner(self.tokens.get(open..)?.iter())?)
    }

    /// The position of the bracket that opens the one at `close`.
    pub(super) fn opener(&self, close: usize) -> Option<usize> {
        Some(close - partner(self.tokens.get(..=close)?.iter().rev())?)
    }

    /// The positions of the callee's name in `f(…)`, `::f(…)` or `std::f(…)`. Any other qualifier, or an object, may
    /// lead to a table of functions that lacks the one that a fix would call.
    pub(super) fn callee(&self, call: Span) -> Option<Range<usize>> {
        let first = self.within(call).next()?;
        let name = match [0, 1, 2].map(|step| self.at(first + step)) {
            ["std", ":", ":"] => first + 3,
            [":", ":", _] => first + 2,
            _ => first,
        };
        let is_member = matches!([2, 1].map(|steps| self.before(first, steps)), [_, "."] | ["-", ">"] | [":", ":"]);
        (self.at(name + 1) == "(" && self.tokens[name].is_word() && !is_member).then_some(first..name + 1)
    }
}

impl<'a> Macro<'a> {
    fn new(start: usize, name: &Token<'a>, rest: &[Token<'a>]) -> Macro<'a> {
        let has_params = rest.first().is_some_and(|open| open.text == "(" && open.start == name.end());
        let length = if has_params { partner(rest.iter()).map_or(rest.len(), |close| close + 1) } else { 0 };
        let (params, body) = rest.split_at(length);
        let (target, is_alias) = match body {
            [word] if !has_params => (Some(word), true),
            [word, args @ ..] if has_params && partner(args.iter()).is_some_and(|close| close + 1 == args.len()) => {
                let list = |tokens: &[Token]| -> String {
                    tokens.iter().map(|token| token.text).filter(|text| !["(", ")"].contains(text)).collect()
                };
                (Some(word), list(params) == list(args).replace("__VA_ARGS__", "..."))
            }
            _ => (None, false),
        };
        let target = target.filter(|word| word.is_word()).map(|word| word.text);
        Macro { name: name.text, start, target, is_alias: is_alias && target.is_some() }
    }
}

/// How many tokens after the first, a bracket, its partner comes.
fn partner<'t>(tokens: impl Iterator<Item = &'t Token<'t>>) -> Option<usize> {
    let mut depth = 0;
    let mut depths = tokens.map(|token| {
        depth += i64::from(matches!(token.text, "(" | "[" | "{")) - i64::from(matches!(token.text, ")" | "]" | "}"));
        depth
    });
    depths.position(|depth| depth == 0).filter(|&distance| distance > 0)
}

/// `#ifdef X`, `#if defined X` and `#if defined(X)` read alike.
fn condition(keyword: &str, rest: &[Token]) -> String {
    let words: Vec<&str> = rest.iter().map(|token| token.text).collect();
    match (keyword.trim_start_matches("el"), &words[..]) {
        ("ifdef", [name, ..]) | ("if", ["defined", "(", name, ")"]) => format!("defined {name}"),
        ("ifndef", [name, ..]) | ("if", ["!", "defined", "(", name, ")"]) => format!("! defined {name}"),
        _ => words.join(" "),
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// The tokens of each line, where a backslash joins two.
fn lines(source: &str) -> Vec<Vec<Token<'_>>> {
    let (mut lines, mut line, mut end) = (Vec::new(), Vec::new(), 0);
    for (start, byte) in comments::code(source, Language::C) {
        let Some(rest) = source.get(start..).filter(|_| start >= end && byte.is_ascii()) else { continue };
        if rest.starts_with("\\\n") {
            end = start + 2;
        } else if byte == b'\n' {
            lines.push(std::mem::take(&mut line));
        } else if !byte.is_ascii_whitespace() {
            end = start + rest.find(|letter| !is_in_word(letter)).unwrap_or(rest.len()).max(1);
            line.push(Token { start, text: &source[start..end] });
        }
    }
    lines.push(line);
    lines
}
