//! C declarations, respelt as Python's annotations.

use super::expressions::{self, MAX_TYPE_TOKENS};
use crate::python::lex::{self, Class, Token};

/// In an annotation, `__pointer__[T]` is `T*` and `__array__[T]` is `T[n]`.
pub(in crate::python) const POINTER: &str = "__pointer__";
pub(in crate::python) const ARRAY: &str = "__array__";

/// Deeper type arguments, and further stars, are left out.
const MAX_DEPTH: usize = 6;

/// What a function's `except` clause makes of a failure.
pub(super) enum Failure<'a> {
    Raised,
    /// `except -1`: to return that value is to raise.
    Signalled(Vec<&'a str>),
    /// `noexcept`.
    Swallowed,
}

impl Failure<'_> {
    pub(super) fn is_signalled_by(&self, value: &[Token]) -> bool {
        matches!(self, Failure::Signalled(signal) if value.iter().map(|token| token.text).eq(signal.iter().copied()))
    }
}

/// `T name "c_name"(params) clauses`.
pub(super) struct Signature<'s, 'a> {
    returns: &'s [Token<'a>],
    pub(super) name: Token<'a>,
    pub(super) c_name: Option<Token<'a>>,
    params: &'s [Token<'a>],
    clauses: &'s [Token<'a>],
}

impl<'s, 'a> Signature<'s, 'a> {
    /// `None` for a variable, even one that points at a function.
    pub(super) fn read(tokens: &'s [Token<'a>]) -> Option<Signature<'s, 'a>> {
        // A tuple may come first, as the type of the result.
        let open = lex::outermost(tokens).find(|&at| tokens[at].text == "=" || tokens[at].text == "(" && at > 0)?;
        let (params, clauses) = lex::bracketed(&tokens[open..], "(")?;
        if params.first().is_some_and(is_indirection) && clauses.first().is_some_and(|next| next.class == Class::Open) {
            return None;
        }
        let (head, c_name) = match without_brackets(&tokens[..open]).0 {
            [head @ .., c_name @ Token { class: Class::String, .. }] => (head, Some(*c_name)),
            head => (head, None),
        };
        let (&name, returns) = head.split_last().filter(|(name, _)| name.class == Class::Word)?;
        Some(Signature { returns, name, c_name, params, clauses })
    }

    pub(super) fn failure(&self) -> Failure<'a> {
        let mut clauses = self.clauses.iter().map(|token| token.text).skip_while(|word| !word.ends_with("except"));
        match clauses.next() {
            Some("noexcept") => Failure::Swallowed,
            _ => match Vec::from_iter(clauses.take_while(|word| !matches!(*word, "nogil" | "with" | ":"))) {
                value if matches!(value[..], [] | ["?" | "*" | "+", ..]) => Failure::Raised,
                value => Failure::Signalled(value),
            },
        }
    }

    /// `def name(a: T, b=1) -> U:`.
    pub(super) fn header(&self, keywords: &[Token<'a>], colon: Token<'a>) -> Vec<Token<'a>> {
        let mut header = [keywords, &[self.name, self.name.respelt("(")]].concat();
        for param in lex::split(self.params, ",") {
            parameter(param, &mut header);
            header.push(colon.respelt(","));
        }
        header.push(colon.respelt(")"));
        match self.clauses {
            [Token { text: "->", .. }, ..] => header.extend_from_slice(&self.clauses[..self.clauses.len() - 1]),
            _ if self.returns.is_empty() => {}
            _ => {
                header.push(colon.respelt("->"));
                annotation(self.returns, self.name, 0, &mut header);
            }
        }
        header.push(colon);
        header
    }
}

fn parameter<'a>(tokens: &[Token<'a>], header: &mut Vec<Token<'a>>) {
    match (tokens, Declarator::read(tokens)) {
        ([Token { text: ".", .. }, ..], _) => header.extend(["*", "_"].map(|text| tokens[0].respelt(text))),
        ([Token { text: "*" | "**" | "/", .. }, ..] | [_, Token { text: ":", .. }, ..], _) => {
            let nullness =
                tokens.windows(2).position(|pair| is_nullness(pair)).filter(|_| lex::find(tokens, "=").is_none());
            expressions::respell(&tokens[..nullness.unwrap_or(tokens.len())], header);
        }
        (_, Some(declarator)) => header.extend(declarator.annotated()),
        (_, None) => header.push(tokens[0].respelt("_")),
    }
}

/// A parameter's `not None` or `or None`.
fn is_nullness(tokens: &[Token]) -> bool {
    matches!(tokens, [.., Token { text: "not" | "or", .. }, Token { text: "None", .. }])
}

fn is_indirection(token: &Token) -> bool {
    matches!(token.text, "*" | "**" | "&")
}

/// What comes before the `[…]` that the tokens end with, and what is inside it.
fn without_brackets<'s, 'a>(tokens: &'s [Token<'a>]) -> (&'s [Token<'a>], Option<&'s [Token<'a>]>) {
    let open = lex::outermost(tokens).filter(|&at| tokens[at].text == "[").last();
    match open.and_then(|open| Some((open, lex::bracketed(&tokens[open..], "[")?))) {
        Some((open, (inside, []))) => (&tokens[..open], Some(inside)),
        _ => (tokens, None),
    }
}

/// One variable or parameter.
pub(super) struct Declarator<'s, 'a> {
    /// The type that it shares with the others of its statement. It is empty for a Python object.
    base: &'s [Token<'a>],
    stars: &'s [Token<'a>],
    name: Token<'a>,
    is_array: bool,
    /// `= value`, or nothing.
    initialiser: &'s [Token<'a>],
}

impl<'s, 'a> Declarator<'s, 'a> {
    /// `T *a = x, b[4]`.
    pub(super) fn list(tokens: &'s [Token<'a>]) -> Option<Vec<Declarator<'s, 'a>>> {
        // The commas of a lambda's parameters separate no variables.
        let parts = if lex::find(tokens, "lambda").is_some() { vec![tokens] } else { lex::split(tokens, ",") };
        let mut all: Vec<Declarator> = parts.into_iter().map(Declarator::read).collect::<Option<_>>()?;
        let base = Some(all.first()?.base).filter(|base| base.len() <= MAX_TYPE_TOKENS).unwrap_or_default();
        all.iter_mut().filter(|it| it.base.is_empty()).for_each(|it| it.base = base);
        Some(all)
    }

    fn read(tokens: &'s [Token<'a>]) -> Option<Declarator<'s, 'a>> {
        let (mut head, initialiser) = tokens.split_at(lex::find(tokens, "=").unwrap_or(tokens.len()));
        // `T (*name)(…)` and `T (*name)[n]`.
        if let Some(open) = lex::outermost(head).find(|&at| head[at].text == "(" && at > 0) {
            let inside = lex::bracketed(&head[open..], "(")?.0;
            let name = *inside.iter().find(|token| token.class == Class::Word)?;
            return Some(Declarator { base: &[], stars: &[], name, is_array: false, initialiser });
        }
        if is_nullness(head) {
            head = &head[..head.len() - 2];
        }
        let is_array = head.last()?.text == "]";
        for _ in 0..MAX_DEPTH {
            head = without_brackets(head).0;
        }
        if let [rest @ .., Token { class: Class::String, .. }] = head {
            head = rest;
        }
        let (&name, ty) = head.split_last().filter(|(name, _)| name.class == Class::Word)?;
        let (base, stars) = ty.split_at(ty.len() - ty.iter().rev().take_while(|token| is_indirection(token)).count());
        let is_type = |token: &Token| token.class != Class::Sign || is_indirection(token) || token.text == ".";
        lex::outermost(base).all(|at| is_type(&base[at])).then_some(Declarator {
            base,
            stars,
            name,
            is_array,
            initialiser,
        })
    }

    /// `name: T = value`.
    pub(super) fn annotated(&self) -> Vec<Token<'a>> {
        let name = self.name;
        let mut tokens = vec![name, name.respelt(":")];
        tokens.extend([ARRAY, "["].map(|text| name.respelt(text)).into_iter().filter(|_| self.is_array));
        annotation(&[self.base, self.stars].concat(), name, 0, &mut tokens);
        tokens.extend(self.is_array.then(|| name.respelt("]")));
        match self.initialiser {
            // The default is written where the function is defined.
            [equals, value @ Token { text: "*" | "?", .. }] => tokens.extend([*equals, value.respelt("...")]),
            initialiser => expressions::respell(initialiser, &mut tokens),
        }
        tokens
    }
}

/// Adds the annotation for a C type. Its made-up tokens stand at `at`.
pub(super) fn annotation<'a>(mut tokens: &[Token<'a>], at: Token<'a>, depth: usize, out: &mut Vec<Token<'a>>) {
    let mut wrappers = Vec::new();
    let arguments = loop {
        match (tokens, without_brackets(tokens)) {
            ([rest @ .., Token { text: "const" | "volatile" | "&", .. }], _) => tokens = rest,
            ([rest @ .., stars], _) if is_indirection(stars) && wrappers.len() < MAX_DEPTH => {
                wrappers.extend(stars.text.chars().map(|_| POINTER));
                tokens = rest;
            }
            (_, (rest, Some([] | [Token { class: Class::Number, .. }]))) if wrappers.len() < MAX_DEPTH => {
                wrappers.push(ARRAY);
                tokens = rest;
            }
            (_, (rest, arguments)) => {
                tokens = rest;
                break arguments.unwrap_or_default();
            }
        }
    };
    out.extend(wrappers.iter().flat_map(|&wrapper| [at.respelt(wrapper), at.respelt("[")]));
    // `unsigned long` goes by its last word.
    let is_link = |pair: &&[Token]| pair[0].class == Class::Word && pair[1].text == ".";
    let links = tokens[..tokens.len().saturating_sub(1)].rchunks_exact(2).take_while(is_link).count();
    match &tokens[tokens.len().saturating_sub(1 + 2 * links)..] {
        _ if arguments.iter().any(|token| token.text == ":") => out.push(at.respelt("memoryview")),
        [.., Token { text: ")", .. }] => out.push(at.respelt("tuple")),
        path @ [.., Token { class: Class::Word, text, .. }] if *text != "object" => {
            out.extend(path.iter().map(|token| at.respelt(token.text)));
            let mut arguments = lex::split(arguments, ",");
            arguments.retain(|argument| depth < MAX_DEPTH && lex::find(argument, "=").is_none());
            for (position, argument) in arguments.iter().enumerate() {
                out.push(at.respelt(if position == 0 { "[" } else { "," }));
                annotation(argument, at, depth + 1, out);
            }
            out.extend((!arguments.is_empty()).then(|| at.respelt("]")));
        }
        _ => out.push(at.respelt("Any")),
    }
    out.extend(wrappers.iter().map(|_| at.respelt("]")));
}
