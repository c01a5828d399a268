//! Parses one function, or a file's top level, into a syntax tree.
//!
//! It accepts more than Python does, Python 2's statements among that, and stops at the first error.

mod expression;
mod lines;
mod statement;

use gpulint_ir::{Dialect, Span};

use super::dialects::Extent;
use super::lex::{Class, Token};
use crate::module::build::Depth;
use lines::Line;

/// Each comment lists the children.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// A name, `None`, `True` or `False`.
    Word,
    Number,
    /// The values in its replacement fields.
    String,
    /// A value of no interest, and its operands: `...`, a float, strings in a row, or Python 2's `print`.
    Opaque,
    /// The object. The name is the last token.
    Attribute,
    /// The container, then the keys.
    Subscript,
    /// The bounds that are written.
    Slice,
    /// The callee, then the arguments.
    Call,
    /// `name=value`: the value.
    Keyword,
    /// `key: value`.
    Pair,
    /// `*x` or `**x`.
    Splat,
    /// `(x)` or `await x`.
    Wrapped,
    /// `x as target`.
    As,
    /// `target := x`.
    Named,
    /// The operand. The sign is the first token.
    Unary,
    /// The two operands, `and` and `or` included.
    Binary,
    /// Two operands or more.
    Comparison,
    /// `a if b else c`, in that order.
    Conditional,
    Tuple,
    List,
    Set,
    Dictionary,
    /// The element, then each `ForClause` and condition.
    Comprehension,
    /// The target and the items.
    ForClause,
    /// The value, if there is one.
    Yield,
    /// Each `Parameter`, then the value.
    Lambda,
    /// The default value, if there is one.
    Parameter,

    /// Statements.
    Block,
    /// The targets, then the value.
    Assignment,
    /// The target, the annotation, and the value if there is one.
    Annotated,
    /// `target += value` and its kin.
    Augmented,
    /// One that starts with its keyword and has no block: the expressions after the keyword.
    Simple,
    /// What stands between the keyword and the colon, then a `Block`.
    Clause,
    /// `if`, `for`, `while`, `try` or `with`: each `Clause`.
    Compound,
    /// The subject, then a `Clause` for each case, which has the pattern and the guard if there is one.
    Match,
    /// The name, each `Parameter`, then a `Block`.
    Function,
    /// The name and a `Block`.
    Class,
    /// Each decorator, then the definition.
    Decorated,
    /// Its value.
    Decorator,
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub(super) shape: Shape,
    tokens: (u32, u32),
    children: (u32, u32),
}

/// The nodes lie in one list, so that no walk but the translator's recurses.
#[derive(Default)]
pub(super) struct Tree<'a> {
    tokens: Vec<Token<'a>>,
    nodes: Vec<Node>,
    pub(super) statements: Vec<Node>,
    whole: Span,
}

impl<'a> Tree<'a> {
    /// At the top level, function definitions are left out. `syntax_error` words an error at an offset.
    pub(super) fn parse(
        source: &'a str,
        whole: Span,
        dialect: Dialect,
        extent: Extent,
        syntax_error: &dyn Fn(u32) -> String,
    ) -> Result<Tree<'a>, String> {
        let (tokens, lines) = lines::read(source, whole, dialect, extent, syntax_error)?;
        let tree = Tree { nodes: Vec::with_capacity(tokens.len()), tokens, whole, ..Tree::default() };
        let mut parser = Parser { tree, dialect, lines: &lines, ..Parser::default() };
        let parsed = parser.statements(None);
        parser.depth.check()?;
        match parsed {
            Some(()) => Ok(Tree { statements: parser.pending, ..parser.tree }),
            None => Err(syntax_error(parser.tree.tokens[parser.at.min(parser.end - 1)].start)),
        }
    }

    pub(super) fn children(&self, node: Node) -> &[Node] {
        &self.nodes[node.children.0 as usize..node.children.1 as usize]
    }

    /// There is at least one.
    pub(super) fn tokens(&self, node: Node) -> &[Token<'a>] {
        &self.tokens[node.tokens.0 as usize..node.tokens.1 as usize]
    }

    pub(super) fn first(&self, node: Node) -> &'a str {
        self.tokens[node.tokens.0 as usize].text
    }

    /// The operator of two operands.
    pub(super) fn between(&self, left: Node, right: Node) -> &[Token<'a>] {
        &self.tokens[left.tokens.1 as usize..right.tokens.0 as usize]
    }

    pub(super) fn span(&self, node: Node) -> Span {
        let (start, end) = (self.tokens[node.tokens.0 as usize].start, self.tokens[node.tokens.1 as usize - 1].end);
        Span { start, end: end.max(start), ..self.whole }
    }
}

/// Its methods give `None` at an error, which is then at the next token.
#[derive(Default)]
struct Parser<'l, 'a> {
    tree: Tree<'a>,
    dialect: Dialect,
    /// Those that have not been begun.
    lines: &'l [Line],
    /// The next token, and the end of its line.
    at: usize,
    end: usize,
    /// The nodes that have no parent yet.
    pending: Vec<Node>,
    depth: Depth,
}

/// Where a node starts, among the tokens and the pending nodes.
#[derive(Clone, Copy)]
struct Mark {
    token: usize,
    node: usize,
}

impl<'a> Parser<'_, 'a> {
    fn rest(&self) -> &[Token<'a>] {
        &self.tree.tokens[self.at..self.end]
    }

    /// Empty past the end of the line.
    fn peek(&self, ahead: usize) -> &'a str {
        self.rest().get(ahead).map_or("", |token| token.text)
    }

    fn is_at(&self, class: Class) -> bool {
        self.rest().first().is_some_and(|token| token.class == class)
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.peek(0) == text;
        self.at += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, text: &str) -> Option<()> {
        self.eat(text).then_some(())
    }

    fn mark(&self) -> Mark {
        Mark { token: self.at, node: self.pending.len() }
    }

    /// Makes one node of all that was read since the mark.
    fn finish(&mut self, mark: Mark, shape: Shape) -> Option<()> {
        let first = self.tree.nodes.len() as u32;
        self.tree.nodes.extend(self.pending.drain(mark.node..));
        let (tokens, children) = ((mark.token as u32, self.at as u32), (first, self.tree.nodes.len() as u32));
        self.pending.push(Node { shape, tokens, children });
        Some(())
    }

    /// Reads what no translation needs.
    fn discard(&mut self, read: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let kept = self.pending.len();
        read(self)?;
        self.pending.truncate(kept);
        Some(())
    }

    /// Every cycle of calls in the parser passes through here.
    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let outer = self.depth.level();
        self.depth.descend().then(|| read(self))??;
        self.depth.return_to(outer);
        Some(())
    }
}
