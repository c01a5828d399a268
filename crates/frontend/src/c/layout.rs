//! Decides which `#if` arms of a file are read, so that the braces of what is left balance.
//!
//! An arm is dropped if its condition is known to be false. Where the arms of a group open or close braces only one
//! is kept, by guesses that hold for the whole file. Every other group stays, as `If`, `Elif`, `Else` and `Endif`.

use std::ops::Range;
use std::sync::OnceLock;

use gpulint_ir::Name;
use rustc_hash::FxHashMap;

use super::condition::{Condition, Settings};
use super::lexer::{Class, Lexer, Token, split_directive};

#[derive(Default)]
pub(super) struct Layout {
    /// Every conditional line, in order.
    lines: Vec<Line>,
    /// Where each `#define` and `#undef` starts that is not in a comment or in an arm known to be false.
    definitions: Vec<u32>,
    /// Where each group starts whose arm was guessed, with what the guess took to be true. Sorted.
    assumptions: Vec<(u32, Condition)>,
    /// Where each unnamed record starts, once one has been asked about.
    pub(super) unnamed: OnceLock<Vec<usize>>,
}

struct Line {
    start: u32,
    /// Where reading goes on: after the line, or after the arm that it opens.
    resume: u32,
    becomes: Option<Class>,
    /// No build takes the arm that it opens.
    is_impossible: bool,
}

impl Line {
    fn new(start: u32, end: u32) -> Line {
        Line { start, resume: end, becomes: None, is_impossible: false }
    }
}

struct Arm {
    line: usize,
    condition: Condition,
    /// Braces opened less braces closed, and the least that this has been.
    depth: i64,
    lowest: i64,
}

impl Arm {
    fn add(&mut self, depth: i64, lowest: i64) {
        (self.lowest, self.depth) = (self.lowest.min(self.depth + lowest), self.depth + depth);
    }

    fn is_possible(&self) -> bool {
        self.condition != Condition::Known(false)
    }
}

struct Group {
    arms: Vec<Arm>,
    /// An earlier arm is certainly taken, or the whole group is in an arm that is not.
    settled: bool,
}

impl Layout {
    pub(super) fn new(text: &str, settings: Settings) -> Layout {
        let (mut layout, mut lexer) = (Layout::default(), Lexer::new(text, 0));
        let (mut open, mut guesses) = (Vec::<Group>::new(), FxHashMap::default());
        while let Some(token) = lexer.next_landmark() {
            let arm = open.last_mut().and_then(|group| group.arms.last_mut());
            if token.class != Class::Directive {
                let change = if token.text == "{" { 1 } else { -1 };
                arm.into_iter().for_each(|arm| arm.add(change, change));
                continue;
            }
            let is_live = arm.is_none_or(|arm| arm.is_possible());
            let keyword = split_directive(token.text).0;
            match keyword {
                "if" | "ifdef" | "ifndef" => open.push(Group { arms: Vec::new(), settled: !is_live }),
                "elif" | "elifdef" | "elifndef" | "else" | "endif" if !open.is_empty() => {}
                "define" | "undef" if is_live => {
                    layout.definitions.push(token.start);
                    continue;
                }
                _ => continue,
            }
            layout.lines.push(Line::new(token.start, token.end));
            if keyword == "endif" {
                layout.close(&mut open, &mut guesses);
            } else if let Some(group) = open.last_mut() {
                let condition =
                    if group.settled { Condition::Known(false) } else { Condition::of_line(&token, settings) };
                group.settled |= condition == Condition::Known(true);
                group.arms.push(Arm { line: layout.lines.len() - 1, condition, depth: 0, lowest: 0 });
            }
        }
        while !open.is_empty() {
            layout.lines.push(Line::new(text.len() as u32, text.len() as u32));
            layout.close(&mut open, &mut guesses);
        }
        layout.assumptions.sort_by_key(|assumption| assumption.0);
        layout
    }

    /// Settles the innermost group, whose `#endif` is the last line.
    fn close(&mut self, open: &mut Vec<Group>, guesses: &mut FxHashMap<Name, bool>) {
        let Some(Group { arms, .. }) = open.pop() else { return };
        let endif = self.lines.len() - 1;
        let mut possible = arms.iter().filter(|arm| arm.is_possible());
        let is_certain = possible.clone().next().is_none_or(|arm| arm.condition == Condition::Known(true));
        let branches = !is_certain && possible.clone().all(|arm| arm.depth == 0 && arm.lowest == 0);
        let chosen = if branches { None } else { possible.find(|arm| arm.condition.guess(true, guesses)) };
        if !branches && !is_certain {
            let start = self.lines[arms[0].line].start;
            let passed_over = arms.iter().take_while(|arm| chosen.is_none_or(|chosen| chosen.line != arm.line));
            let held =
                passed_over.map(|arm| arm.condition.clone().negated()).chain(chosen.map(|arm| arm.condition.clone()));
            self.assumptions.extend(held.map(|condition| (start, condition)));
        }
        let mut next_class = Class::If;
        for (position, arm) in arms.iter().enumerate() {
            self.lines[arm.line].is_impossible = !arm.is_possible();
            if branches && arm.is_possible() {
                let is_else = arm.condition == Condition::Known(true);
                self.lines[arm.line].becomes = Some(if is_else { Class::Else } else { next_class });
                next_class = Class::Elif;
            } else if chosen.is_none_or(|chosen| chosen.line != arm.line) {
                self.lines[arm.line].resume = self.lines[arms.get(position + 1).map_or(endif, |next| next.line)].start;
            }
        }
        self.lines[endif].becomes = branches.then_some(Class::Endif);
        if let (Some(chosen), Some(outer)) = (chosen, open.last_mut().and_then(|group| group.arms.last_mut())) {
            outer.add(chosen.depth, chosen.lowest);
        }
    }

    /// What must be true of the build for the arms that are read in a range to be the ones compiled.
    pub(super) fn assumptions(&self, range: &Range<u32>) -> impl Iterator<Item = &Condition> {
        let position = |at: u32| self.assumptions.partition_point(|assumption| assumption.0 < at);
        self.assumptions[position(range.start)..position(range.end)].iter().map(|assumption| &assumption.1)
    }

    /// Whether the offset is in an arm that is dropped.
    pub(super) fn drops(&self, at: u32) -> bool {
        let skips_arm = |line: &Line| self.lines.binary_search_by_key(&line.resume, |next| next.start).is_ok();
        self.lines.iter().take_while(|line| line.start <= at).any(|line| at < line.resume && skips_arm(line))
    }

    pub(super) fn has_definition_at(&self, start: u32) -> bool {
        self.definitions.binary_search(&start).is_ok()
    }

    /// A number that tells apart the ways in which the preprocessor line in this range can be read.
    pub(super) fn reading(&self, start: u32, end: u32) -> u8 {
        match self.lines.binary_search_by_key(&start, |line| line.start).map(|at| &self.lines[at]) {
            Ok(line) => {
                4 * (1 + line.becomes.map_or(0, |class| class as u8))
                    + 2 * u8::from(line.is_impossible)
                    + u8::from(line.resume > end)
            }
            Err(_) => self.has_definition_at(start).into(),
        }
    }

    /// The tokens of every arm that some build may take, even those that are not read.
    pub(super) fn possible_tokens<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Token<'a>> {
        let (mut lexer, mut lines) = (Lexer::new(text, 0), self.lines.iter().peekable());
        std::iter::from_fn(move || {
            let token = lexer.next()?;
            while let Some(line) = lines.next_if(|line| line.start <= token.start) {
                if line.start == token.start && line.is_impossible {
                    lexer.at = line.resume as usize;
                }
            }
            Some(token)
        })
    }

    pub(super) fn reader<'a>(&'a self, text: &'a str, at: u32) -> Reader<'a> {
        Reader { layout: self, lexer: Lexer::new(text, at as usize) }
    }
}

/// The tokens of the arms that are kept.
#[derive(Clone)]
pub(super) struct Reader<'a> {
    layout: &'a Layout,
    lexer: Lexer<'a>,
}

impl<'a> Reader<'a> {
    fn resolve(&mut self, directive: Token<'a>) -> Option<Token<'a>> {
        let lines = &self.layout.lines;
        let Ok(line) = lines.binary_search_by_key(&directive.start, |line| line.start) else { return Some(directive) };
        self.lexer.at = lines[line].resume as usize;
        lines[line].becomes.map(|class| Token { class, ..directive })
    }

    /// Having read a `{`, moves past its partner and returns that.
    pub(super) fn skip_braces(&mut self) -> Option<Token<'a>> {
        let mut depth = 1usize;
        while let Some(token) = self.lexer.next_landmark() {
            match token.text {
                "{" => depth += 1,
                "}" if depth == 1 => return Some(token),
                "}" => depth -= 1,
                _ => drop(self.resolve(token)),
            }
        }
        self.lexer.finish();
        None
    }

    /// Having read an `Elif` or `Else`, moves past the group's `Endif`.
    pub(super) fn skip_arms(&mut self) {
        let mut depth = 1usize;
        while let Some(token) = self.lexer.next_landmark() {
            match self.resolve(token).map(|token| token.class) {
                Some(Class::If) => depth += 1,
                Some(Class::Endif) if depth == 1 => return,
                Some(Class::Endif) => depth -= 1,
                _ => {}
            }
        }
        self.lexer.finish();
    }
}

impl<'a> Iterator for Reader<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            let token = self.lexer.next()?;
            if token.class != Class::Directive {
                return Some(token);
            }
            if let Some(kept) = self.resolve(token) {
                return Some(kept);
            }
        }
    }
}
