//! Takes a function's code from text to a [`Callable`].

use std::ops::Range;

use gpulint_ir::{FileId, FunctionId, Span};

use super::Family;
use super::condition::Condition;
use super::declarator::undecorate;
use super::lexer::{Class, Token};
use super::macros::{Expander, Taste};
use super::outline::Code;
use super::syntax::{Parser, region_of};
use super::vocabulary::looks_like_macro;
use crate::tree::{Callable, Expr, Kind};

const MAX_TOKENS: usize = 2_000_000;

impl Family {
    pub(crate) fn callable(&self, id: FunctionId) -> Result<Callable, String> {
        let outline = self.outline(id.file);
        let (function, code) = (&outline.items.functions[id.index as usize], &outline.code[id.index as usize]);
        let explain = |reason: String| format!("`{}` was not read: {reason}", function.name);
        let (Code::Body(range) | Code::Initializer(range)) = code;
        let mut tokens = self.tokens(id.file, range).map_err(explain)?;
        let mut assumed: Vec<Condition> = self.layout(id.file).assumptions(range).cloned().collect();
        if tokens.iter().any(Token::is_conditional) {
            let lines = keep_one_arm_of_partial_groups(&mut tokens);
            assumed.extend(lines.iter().map(|line| Condition::of_line(line, self.settings(id.file))));
        }
        assumed.retain({
            let has_branches = tokens.iter().any(Token::is_conditional);
            move |condition| has_branches && !matches!(condition, Condition::Known(_))
        });
        let mut tokens =
            Expander::new(self, id.file, Taste::Code).among(outline.code.len()).run(tokens).map_err(explain)?;
        super::cleanups::spell_out(&mut tokens);
        undecorate(&mut tokens);
        let mut parser = Parser::new(self, id.file, tokens.len());
        parser.find_selectors(&tokens);
        let mut body = match code {
            Code::Body(_) => parser.function_body(&tokens),
            Code::Initializer(_) => parser.initializer_body(function, &tokens),
        };
        parser.finish().map_err(explain)?;
        assume(&assumed, &mut body);
        Ok(Callable { params: function.params.clone(), body })
    }

    /// The tokens of a range, without the directives that mean nothing there.
    fn tokens(&self, file: FileId, range: &Range<u32>) -> Result<Vec<Token<'_>>, String> {
        let mut reader = self.reader(file, range.start);
        let mut tokens: Vec<Token> = Vec::with_capacity((range.len() / 5).min(1 << 16));
        let mut open_groups = 0usize;
        while let Some(token) = reader.next().filter(|token| token.start < range.end) {
            match token.class {
                Class::Directive if region_of(token.text).is_none() || !may_start_statement(&tokens) => continue,
                Class::If => open_groups += 1,
                Class::Endif if open_groups > 0 => open_groups -= 1,
                // The group began in the function's heading.
                Class::Endif => continue,
                Class::Elif | Class::Else if open_groups == 0 => {
                    reader.skip_arms();
                    continue;
                }
                _ => {}
            }
            if tokens.len() == MAX_TOKENS {
                return Err(format!("it has more than {MAX_TOKENS} tokens"));
            }
            tokens.push(token);
        }
        Ok(tokens)
    }
}

/// Has the body's other `#if` groups agree with the arms that were chosen: no path goes on where those are false.
fn assume(conditions: &[Condition], body: &mut Expr) {
    let span = Span { end: body.span.start, ..body.span };
    let stop = |condition: &Condition| {
        let condition = Box::new(condition.clone().negated().to_expr(span));
        Kind::If { condition, then: Box::new(Kind::Halt.at(span)), otherwise: None }.at(span)
    };
    if let Kind::Block(code) = &mut body.kind {
        code.splice(..0, conditions.iter().map(stop));
    }
}

fn may_start_statement(before: &[Token]) -> bool {
    before.last().is_some_and(|last| ends_statement(last) || matches!(last.text, "{" | "else" | "do"))
}

/// A macro, with or without arguments, may need no `;`.
fn ends_statement(token: &Token) -> bool {
    matches!(token.text, ";" | "}" | ":")
        || token.is_conditional()
        || token.class == Class::Directive
        || token.text == ")"
        || looks_like_macro(token)
}

struct Group {
    /// The positions of its lines.
    lines: Vec<usize>,
    /// Each arm holds whole statements.
    is_whole: bool,
    has_statement: bool,
    is_outermost: bool,
    /// How many brackets are open around it.
    depth: usize,
}

/// Where a group splits a statement, drops its lines and all arms but the first.
///
/// Returns the `#if` lines of those that held a statement's end, since what they do may be undone under another `#if`.
fn keep_one_arm_of_partial_groups<'a>(tokens: &mut Vec<Token<'a>>) -> Vec<Token<'a>> {
    let mut assumed = Vec::new();
    // At each position, how many dropped ranges start less how many end.
    let mut edges = vec![0i32; tokens.len() + 1];
    let mut settle = |group: Group, end: usize| {
        let rest = group.lines.get(1).copied().unwrap_or(end);
        if !group.is_whole && group.has_statement && group.is_outermost {
            assumed.push(tokens[group.lines[0]]);
        }
        for dropped in [group.lines[0]..group.lines[0] + 1, rest..end].into_iter().filter(|_| !group.is_whole) {
            edges[dropped.start] += 1;
            edges[dropped.end] -= 1;
        }
    };
    let (mut groups, mut brackets) = (Vec::<Group>::new(), Vec::<usize>::new());
    // The last written token, and whether it is the `)` of `if (…)`, `for (…)` or `while (…)`.
    let (mut last, mut heads_statement) = (&Token::END, false);
    for (at, token) in tokens.iter().enumerate() {
        if !token.is_conditional() {
            let opener = match token.text {
                "(" | "[" | "{" => {
                    brackets.push(at);
                    None
                }
                ")" | "]" | "}" => brackets.pop(),
                _ => None,
            };
            let keyword = opener.filter(|_| token.text == ")").and_then(|opener| tokens.get(opener.wrapping_sub(1)));
            heads_statement =
                keyword.is_some_and(|keyword| matches!(keyword.text, "if" | "for" | "while" | "switch" | "constexpr"));
            if let Some(group) = groups.last_mut() {
                group.has_statement |= token.text == ";";
            }
            last = token;
            continue;
        }
        let next = tokens[at..].iter().take(16).find(|token| !token.is_conditional()).unwrap_or(&Token::END);
        let goes_on = matches!(next.text, "else" | "catch" | ";" | "," | "." | "<<" | "&&" | "||" | "?" | ":" | ")");
        let in_block = brackets.last().is_some_and(|&opener| tokens[opener].text == "{");
        let is_boundary = in_block && !goes_on && !heads_statement && (ends_statement(last) || last.text == "{");
        if token.class == Class::If {
            groups.push(Group {
                lines: Vec::new(),
                is_whole: true,
                has_statement: false,
                is_outermost: groups.is_empty(),
                depth: brackets.len(),
            });
        }
        let Some(group) = groups.last_mut() else { continue };
        group.lines.push(at);
        // After `if (x)` or `else`, a group may be the one statement that follows.
        let is_branch = in_block && !goes_on && token.class == Class::If && (heads_statement || last.text == "else");
        let is_dangling = token.class != Class::If && last.text == "else";
        group.is_whole &= (is_boundary || is_branch) && !is_dangling && brackets.len() == group.depth;
        if token.class != Class::Endif {
            brackets.truncate(group.depth);
        } else if let Some(group) = groups.pop() {
            settle(group, at + 1);
        }
    }
    for group in groups {
        settle(Group { is_whole: false, ..group }, tokens.len());
    }
    let (mut edges, mut dropping) = (edges.into_iter(), 0);
    tokens.retain(|_| {
        dropping += edges.next().unwrap_or(0);
        dropping == 0
    });
    assumed
}
