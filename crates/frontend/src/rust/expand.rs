//! Expands a project's own `macro_rules!`. The arguments keep their spans, and the macro's code has that of its call.

use gpulint_ir::Span;
use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};
use rustc_hash::{FxHashMap, FxHashSet};
use syn::ext::IdentExt;
use syn::parse::discouraged::{AnyDelimiter, Speculative};
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;

use super::scan::scan;
use super::syntax::STACK_PER_LEVEL;
use super::translate::Translator;
use crate::tree::{Expr, Kind};

const MAX_NESTING: usize = 8;
/// Tokens that the expansions in one function may handle.
const MAX_TOKENS: usize = 200_000;
/// Brackets and operators open at once in a definition.
const MAX_DEPTH: usize = 200;

/// What one function's expansions have used up. Past it a macro stays a call.
#[derive(Default)]
pub(super) struct Budget {
    /// The expansions under way, each by its macro and its input.
    open: Vec<(String, String)>,
    tokens: usize,
}

impl Budget {
    fn spend(&mut self, tokens: usize) -> Option<()> {
        self.tokens += tokens;
        (self.tokens <= MAX_TOKENS).then_some(())
    }
}

/// A piece of a rule's matcher or of its code.
enum Piece {
    Token(TokenTree),
    Group(Delimiter, Vec<Piece>),
    /// `$name`, with its fragment specifier in a matcher.
    Variable(String, String),
    Repetition {
        pieces: Vec<Piece>,
        separator: Vec<Piece>,
        at_most_once: bool,
    },
}

#[derive(Clone)]
enum Bound {
    Tokens(TokenStream),
    Rounds(Vec<Bindings>),
}

/// Each variable of a repetition is bound to all its rounds.
type Bindings = FxHashMap<String, Bound>;

impl Translator<'_> {
    /// `None` if the project has no such macro, no rule fits, or the expansion is not code for a function's body.
    pub(super) fn expanded(&mut self, name: &str, written: &syn::Macro, span: Span) -> Option<Expr> {
        let rules = (self.budget.open.len() < MAX_NESTING).then(|| (self.macros)(name, span.start))??;
        let call = (name.to_owned(), written.tokens.to_string());
        // Given the same input again, it would never end.
        (!self.budget.open.contains(&call)).then_some(())?;
        self.budget.spend((rules.len() + call.1.len()) / 4)?;
        let rules = scan(rules, false).ok().filter(|rules| rules.depth <= MAX_DEPTH)?;
        let site = written.path.span().join(written.delimiter.span().close())?;
        let code =
            with_stack(rules.depth, || expand(rules.text.parse().ok()?, &written.tokens, site, &mut self.budget))?;
        with_stack(scan(&code.to_string(), false).ok()?.depth, || {
            let statements = syn::Block::parse_within.parse2(code).ok()?;
            self.budget.open.push(call);
            let expr = match &statements[..] {
                [syn::Stmt::Expr(only, None)] => self.expression(only),
                // What it declares at its top level is the caller's too.
                _ => match self.statements(&statements, span) {
                    Expr { kind: Kind::Block(code), span } => Kind::Sequence(code).at(span),
                    other => other,
                },
            };
            self.budget.open.pop();
            Some(expr)
        })
    }
}

fn with_stack<T>(depth: usize, work: impl FnOnce() -> T) -> T {
    let stack = (depth + 8) * STACK_PER_LEVEL;
    stacker::maybe_grow(stack, stack, work)
}

fn expand(
    rules: TokenStream,
    given: &TokenStream,
    site: proc_macro2::Span,
    budget: &mut Budget,
) -> Option<TokenStream> {
    let group = |token| if let TokenTree::Group(group) = token { Some(group.stream()) } else { None };
    let mut parts = rules.into_iter().filter_map(group);
    loop {
        let (matcher, code) = (pieces(parts.next()?, true), parts.next()?);
        let mut bindings = Bindings::default();
        if (|input: ParseStream| read(&matcher, input, &mut bindings)).parse2(given.clone()).is_ok() {
            let (code, mut own) = (pieces(code, false), FxHashSet::default());
            declared(&code, &mut own);
            // Only the names that could capture an argument's are changed, since findings show them.
            let text = given.to_string();
            own.retain(|name| crate::words::occurrences(&text, name).next().is_some());
            let mut tokens = Vec::new();
            Writer { site, own, budget }.write(&code, &bindings, &mut tokens)?;
            return Some(tokens.into_iter().collect());
        }
    }
}

fn is_sign(token: Option<&TokenTree>, signs: &str) -> bool {
    matches!(token, Some(TokenTree::Punct(sign)) if signs.contains(sign.as_char()))
}

fn pieces(tokens: TokenStream, is_matcher: bool) -> Vec<Piece> {
    let (mut tokens, mut all) = (tokens.into_iter().peekable(), Vec::new());
    while let Some(token) = tokens.next() {
        let next = tokens.next_if(|next| is_sign(Some(&token), "$") && !is_sign(Some(next), "$"));
        all.push(match (token, next) {
            (_, Some(TokenTree::Ident(name))) if name == "crate" => Piece::Token(name.into()),
            (_, Some(TokenTree::Ident(name))) => {
                let fragment = is_matcher.then(|| tokens.nth(1)).flatten();
                Piece::Variable(name.to_string(), fragment.map(|it| it.to_string()).unwrap_or_default())
            }
            (_, Some(TokenTree::Group(group))) => {
                let separator = std::iter::from_fn(|| tokens.next_if(|it| !is_sign(Some(it), "*+?")));
                let separator = separator.map(Piece::Token).collect();
                let at_most_once = is_sign(tokens.next().as_ref(), "?");
                Piece::Repetition { pieces: pieces(group.stream(), is_matcher), separator, at_most_once }
            }
            (TokenTree::Group(group), _) => Piece::Group(group.delimiter(), pieces(group.stream(), is_matcher)),
            (token, _) => Piece::Token(token),
        });
    }
    all
}

fn variables<'p>(pieces: &'p [Piece], names: &mut Vec<&'p String>) {
    for piece in pieces {
        match piece {
            Piece::Variable(name, _) => names.push(name),
            Piece::Group(_, pieces) | Piece::Repetition { pieces, .. } => variables(pieces, names),
            Piece::Token(_) => {}
        }
    }
}

/// The locals that a macro's own code declares with `let`.
fn declared(code: &[Piece], names: &mut FxHashSet<String>) {
    let mut follows_let = false;
    for piece in code {
        let word = if let Piece::Token(TokenTree::Ident(word)) = piece { word.to_string() } else { String::new() };
        if let Piece::Group(_, pieces) | Piece::Repetition { pieces, .. } = piece {
            declared(pieces, names);
        }
        if word != "mut" && std::mem::replace(&mut follows_let, word == "let") && word.starts_with(char::is_lowercase) {
            names.insert(word);
        }
    }
}

fn read(matcher: &[Piece], input: ParseStream, bindings: &mut Bindings) -> syn::Result<()> {
    let mismatch = || input.error("the rule does not fit");
    for piece in matcher {
        match piece {
            Piece::Token(wanted) => {
                if input.parse::<TokenTree>()?.to_string() != wanted.to_string() {
                    return Err(mismatch());
                }
            }
            Piece::Group(wanted, pieces) => {
                let (delimiter, _, inside) = input.parse_any_delimiter()?;
                read(pieces, &inside, bindings)?;
                if delimiter != *wanted || !inside.is_empty() {
                    return Err(mismatch());
                }
            }
            Piece::Variable(name, fragment) => _ = bindings.insert(name.clone(), Bound::Tokens(take(fragment, input)?)),
            Piece::Repetition { pieces, separator, at_most_once } => {
                let mut rounds = Vec::new();
                while !input.is_empty() && (rounds.is_empty() || !at_most_once) {
                    let (ahead, mut round) = (input.fork(), Bindings::default());
                    let lead = if rounds.is_empty() { &[][..] } else { separator };
                    let fits = read(lead, &ahead, &mut round).and_then(|()| read(pieces, &ahead, &mut round)).is_ok();
                    if !fits || ahead.cursor() == input.cursor() {
                        break;
                    }
                    input.advance_to(&ahead);
                    rounds.push(round);
                }
                let mut names = Vec::new();
                variables(pieces, &mut names);
                bindings.extend(names.into_iter().map(|name| (name.clone(), Bound::Rounds(rounds.clone()))));
            }
        }
    }
    Ok(())
}

/// The tokens of one fragment. An expression stays whole, in parentheses.
fn take(fragment: &str, input: ParseStream) -> syn::Result<TokenStream> {
    let mut cursor = input.cursor();
    match fragment {
        "expr" | "expr_2021" | "stmt" => drop(input.parse::<syn::Expr>()?),
        "ident" => drop(Ident::parse_any(input)?),
        "path" => drop(input.parse::<syn::Path>()?),
        "ty" => drop(input.parse::<syn::Type>()?),
        "literal" => drop(input.parse::<syn::Lit>()?),
        "lifetime" => drop(input.parse::<syn::Lifetime>()?),
        "block" => drop(input.parse::<syn::Block>()?),
        "meta" => drop(input.parse::<syn::Meta>()?),
        "pat" | "pat_param" => drop(syn::Pat::parse_multi(input)?),
        "tt" => drop(input.parse::<TokenTree>()?),
        _ => return Err(input.error("a fragment of an item")),
    }
    let mut tokens = Vec::new();
    while let Some((token, next)) = cursor.token_tree().filter(|_| cursor != input.cursor()) {
        tokens.push(token);
        cursor = next;
    }
    let span = tokens.first().zip(tokens.last()).and_then(|(first, last)| first.span().join(last.span()));
    Ok(match span.filter(|_| fragment.starts_with("expr") && tokens.len() > 1) {
        Some(span) => enclosed(Delimiter::Parenthesis, tokens, span).into(),
        None => tokens.into_iter().collect(),
    })
}

fn enclosed(delimiter: Delimiter, tokens: Vec<TokenTree>, span: proc_macro2::Span) -> TokenTree {
    let mut group = Group::new(delimiter, tokens.into_iter().collect());
    group.set_span(span);
    group.into()
}

struct Writer<'b> {
    site: proc_macro2::Span,
    /// The macro's own locals that are to be renamed.
    own: FxHashSet<String>,
    budget: &'b mut Budget,
}

impl Writer<'_> {
    fn write(&mut self, code: &[Piece], bindings: &Bindings, out: &mut Vec<TokenTree>) -> Option<()> {
        for piece in code {
            self.budget.spend(1)?;
            match piece {
                Piece::Token(TokenTree::Ident(word))
                    if self.own.contains(&word.to_string()) && !is_sign(out.last(), ".") =>
                {
                    out.push(Ident::new(&format!("{}_{}_", word.unraw(), self.budget.open.len()), self.site).into());
                }
                Piece::Token(token) => {
                    let mut token = token.clone();
                    token.set_span(self.site);
                    out.push(token);
                }
                Piece::Group(delimiter, pieces) => {
                    let mut inside = Vec::new();
                    self.write(pieces, bindings, &mut inside)?;
                    out.push(enclosed(*delimiter, inside, self.site));
                }
                Piece::Variable(name, _) => {
                    let Bound::Tokens(tokens) = bindings.get(name)? else { return None };
                    self.budget.spend(tokens.to_string().len() / 4)?;
                    out.extend(tokens.clone());
                }
                Piece::Repetition { pieces, separator, .. } => {
                    let mut names = Vec::new();
                    variables(pieces, &mut names);
                    let rounds = |name: &String| match bindings.get(name)? {
                        Bound::Rounds(rounds) => Some(rounds),
                        Bound::Tokens(_) => None,
                    };
                    for round in 0..names.iter().find_map(|name| rounds(name))?.len() {
                        let value =
                            |name: &String| rounds(name).map_or(Some(bindings), |all| all.get(round))?.get(name);
                        let inner = names.iter().map(|&name| Some((name.clone(), value(name)?.clone())));
                        let inner = inner.collect::<Option<Bindings>>()?;
                        self.write(if round == 0 { &[] } else { separator }, &inner, out)?;
                        self.write(pieces, &inner, out)?;
                    }
                }
            }
        }
        Some(())
    }
}
