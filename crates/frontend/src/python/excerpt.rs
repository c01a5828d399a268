//! One function's code, laid out afresh for tree-sitter.
//!
//! The grammar takes quadratic time over comments and knows nothing of lone carriage returns, so it gets one
//! statement on each line and no comments.

use std::cell::RefCell;
use std::ops::ControlFlow;

use gpulint_ir::{Dialect, Span};
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::dialects::{self, Extent};
use super::lex::{Class, Form, Statement};

/// A syntax tree takes up to 250 bytes for each byte of dense code.
const MAX_BYTES: usize = 2 << 20;
/// The rest of a table of numbers is left out.
const MAX_CONSTANTS: usize = 64;

#[derive(Default)]
pub(super) struct Excerpt {
    pub(super) text: String,
    /// Offsets in `text`, each with the offset in the file that it and what follows it came from.
    origins: Vec<(u32, u32)>,
    /// The same for the end of each token that is not as long as what it stands for.
    ends: Vec<(u32, u32)>,
    span: Span,
}

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new(Parser::new());
}

impl Excerpt {
    /// At the top level, function definitions are left out. `syntax_error` words an error at an offset.
    pub(super) fn parse(
        source: &str,
        span: Span,
        dialect: Dialect,
        extent: Extent,
        syntax_error: &dyn Fn(u32) -> String,
    ) -> Result<(Excerpt, Tree), String> {
        let top_level = extent == Extent::TopLevel;
        let mut excerpt = Excerpt { span, ..Excerpt::default() };
        let (mut hidden, mut broken, mut header) = (None, None, None);
        dialects::statements(source, span.start as usize..span.end as usize, dialect, extent, |statement| {
            let (level, first) = (statement.level, statement.tokens[0]);
            if hidden.is_some_and(|outer| level > outer) || top_level && first.text == "@" {
                return;
            }
            // The grammar accepts a block with no statements, but one that is yet to be written could hold anything.
            let is_empty_block = header.take().filter(|&(outer, _)| level <= outer).map(|(_, start)| start);
            let is_function = statement.tokens.iter().take(2).any(|token| token.text == "def");
            hidden = (top_level && is_function).then_some(level);
            broken = broken.or(is_empty_block).or((statement.broken && hidden.is_none()).then_some(first.start));
            if hidden.is_none() && statement.tokens.last().is_some_and(|last| last.text == ":") {
                header = Some((level, first.start));
            }
            excerpt.push(statement, hidden.is_some());
        })?;
        if let Some(offset) = broken.or(header.map(|(_, start)| start)) {
            return Err(syntax_error(offset));
        }
        if excerpt.text.len() > MAX_BYTES {
            return Err(format!("a function or the top level has more than {} MiB of code", MAX_BYTES >> 20));
        }
        match excerpt.tree()? {
            Ok(tree) => Ok((excerpt, tree)),
            Err(offset) => Err(syntax_error(excerpt.origin(offset))),
        }
    }

    fn push(&mut self, statement: &Statement, hidden: bool) {
        self.text.extend(std::iter::repeat_n(' ', statement.level));
        if hidden || matches!(statement.form, Form::Typedef | Form::Include | Form::Renaming) {
            return self.text.push_str("pass\n");
        }
        let (mut end, mut constants, mut is_aligned) = (None, 0, false);
        // A bit for each open bracket, set for a parenthesis.
        let (mut rest, mut parentheses, mut previous) = (statement.tokens, 0u128, ",");
        while let [token, later @ ..] = rest {
            match token.class {
                Class::Open => parentheses = parentheses << 1 | u128::from(token.text == "("),
                Class::Close => parentheses >>= 1,
                _ => {}
            }
            // In a bare tuple or a subscript the grammar unpacks only names. `*(a, b)` holds what `(a, b)` does.
            let before = std::mem::replace(&mut previous, token.text);
            if token.text == "*"
                && parentheses & 1 == 0
                && matches!(before, "," | "=" | "+=" | "[" | "return" | "yield" | "in")
                && later.first().is_some_and(|next| matches!(next.class, Class::Open | Class::String))
            {
                rest = later;
                continue;
            }
            let is_constant = token.class == Class::Number && later.first().is_some_and(|next| next.text == ",");
            constants = if is_constant { constants + 1 } else { constants * usize::from(token.text == ",") };
            if is_constant && constants > MAX_CONSTANTS {
                rest = &later[1..];
                continue;
            }
            rest = later;
            let is_as_long = token.text.len() as u32 == token.end - token.start;
            if end.is_some_and(|end| end != token.start || !is_aligned || !is_as_long) {
                self.text.push(' ');
            }
            if !is_aligned || !is_as_long || end.is_none_or(|end| !(end..=end + 1).contains(&token.start)) {
                self.origins.push((self.text.len() as u32, token.start));
            }
            self.text.push_str(token.text);
            self.ends.extend((!is_as_long).then_some((self.text.len() as u32, token.end)));
            (end, is_aligned) = (Some(token.end), is_as_long);
        }
        self.text.push('\n');
    }

    /// The tree, or else where the first error is.
    fn tree(&self) -> Result<Result<Tree, usize>, String> {
        PARSER.with_borrow_mut(|parser| {
            // This also resets a parser whose last parse was cut short.
            parser.set_language(&tree_sitter_python::LANGUAGE.into()).map_err(|error| error.to_string())?;
            // Recovery from errors is slow, and its result would not be used. The grammar also meets errors in
            // readings that it then drops, so only the parser's last resort counts.
            let mut failed_at = None;
            let mut progress = |state: &ParseState| {
                if !state.has_error() {
                    return ControlFlow::Continue(());
                }
                failed_at = Some(state.current_byte_offset());
                ControlFlow::Break(())
            };
            let mut read = |offset: usize, _| self.text.as_bytes().get(offset..).unwrap_or_default();
            let options = ParseOptions::new().progress_callback(&mut progress);
            Ok(match parser.parse_with_options(&mut read, None, Some(options)) {
                Some(tree) if tree.root_node().has_error() => Err(first_error(tree.root_node())),
                Some(tree) => Ok(tree),
                None => Err(failed_at.unwrap_or_default()),
            })
        })
    }

    fn origin(&self, offset: usize) -> u32 {
        let before = &self.origins[..self.origins.partition_point(|&(at, _)| at as usize <= offset)];
        before.last().map_or(self.span.start, |&(at, origin)| origin + (offset as u32 - at)).min(self.span.end)
    }

    pub(super) fn span(&self, node: Node) -> Span {
        let start = self.origin(node.start_byte());
        let end = match self.ends.binary_search_by_key(&node.end_byte(), |&(at, _)| at as usize) {
            Ok(position) => self.ends[position].1,
            Err(_) => self.origin(node.end_byte().saturating_sub(1)) + 1,
        };
        Span { start, end: end.clamp(start, self.span.end), ..self.span }
    }
}

fn first_error(mut node: Node) -> usize {
    while let Some(child) = node.children(&mut node.walk()).find(Node::has_error) {
        node = child;
    }
    node.start_byte()
}
