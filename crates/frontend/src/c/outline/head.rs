//! Tells what a `{` outside any function opens, from the tokens before it.

use gpulint_ir::{Name, Type};

use crate::c::cursor::{Cursor, Tokens, list};
use crate::c::declarator::{Path, Specifiers};
use crate::c::lexer::{Class, Token};
use crate::c::vocabulary::looks_like_macro;

pub(in crate::c) enum Head<'t> {
    Namespace(Vec<Name>),
    /// `extern "C"`, or anything else that only groups declarations.
    Linkage,
    Record(RecordHead<'t>),
    /// With what comes before the keyword.
    Enum(Tokens<'t>),
    /// Without any `template <…>`.
    Function(Tokens<'t>),
    /// Braces within a head, as in `T() : a{0}`.
    Inner,
    Value,
}

pub(in crate::c) struct RecordHead<'t> {
    pub(in crate::c) before: Tokens<'t>,
    pub(in crate::c) keyword: &'t Token<'t>,
    pub(in crate::c) path: Option<Path<'t>>,
    bases: Tokens<'t>,
}

impl<'t> Head<'t> {
    pub(in crate::c) fn of(tokens: Tokens<'t>) -> Head<'t> {
        if matches!(tokens, [.., keyword] if keyword.text == "requires") || ends_with_requirements(tokens) {
            return Head::Inner;
        }
        let tokens = without_template(tokens);
        let mut cursor = Cursor::new(tokens);
        let (mut has_parentheses, mut has_initializers) = (false, false);
        while !cursor.is_done() {
            let before = cursor.since(0);
            let token = cursor.skip();
            match token.text {
                "namespace" => {
                    let names = cursor.until(|token| token.text == "(").split(|token| token.text == "::");
                    let names = names.filter_map(|words| words.iter().find(|word| word.text != "inline"));
                    return Head::Namespace(names.map(|word| word.text.into()).collect());
                }
                "struct" | "class" | "union" | "enum" => match RecordHead::read(before, token, cursor) {
                    Some(_) if token.text == "enum" => return Head::Enum(before),
                    Some(head) => return Head::Record(head),
                    None => {}
                },
                "operator" => {
                    cursor.skip();
                    cursor.until(|token| token.text == "(");
                }
                "=" => return Head::Value,
                "decltype" | "typeof" | "__typeof__" => drop(cursor.group("(")),
                "(" => has_parentheses = true,
                ":" => has_initializers = has_parentheses,
                _ if token.is_word() => drop(cursor.angles()),
                _ => {}
            }
        }
        match tokens {
            [.., last] if has_initializers && (last.is_word() || last.text == ">") => Head::Inner,
            [.., keyword, language] if keyword.text == "extern" && language.class == Class::String => Head::Linkage,
            [only] if looks_like_macro(only) => Head::Linkage,
            [.., last] if last.text == "]" => Head::Value,
            // With nothing before it, this is the body of a function with parameters in the old style.
            _ if has_parentheses || tokens.is_empty() => Head::Function(tokens),
            _ => Head::Value,
        }
    }
}

/// `requires requires(T x)`, whose braces are not the body.
fn ends_with_requirements(tokens: Tokens) -> bool {
    let opens_last_group =
        |(at, token): (usize, &Token)| token.text == "(" && at + token.width as usize + 1 == tokens.len();
    let before = &tokens[..tokens.iter().enumerate().position(opens_last_group).unwrap_or(0)];
    matches!(before, [.., first, second] if matches!(first.text, "requires" | "&&" | "||") && second.text == "requires")
}

/// What follows the last `template <…>`, which also drops any macro before it.
pub(super) fn without_template<'t>(tokens: Tokens<'t>) -> Tokens<'t> {
    let (mut cursor, mut rest) = (Cursor::new(tokens), tokens);
    while !cursor.is_done() && !matches!(cursor.text(), "=" | ":") {
        if cursor.skip().text == "template" && cursor.text() == "<" {
            if cursor.angles().is_none() {
                // A comparison among the defaults has unbalanced the brackets.
                cursor.until(|token| {
                    token.starts_line && matches!(token.text, "struct" | "class" | "void" | "static" | "inline")
                });
            }
            while matches!(cursor.text(), "requires" | "&&" | "||") {
                cursor.skip();
                if cursor.eat("requires") {
                    cursor.group("(");
                    cursor.group("{");
                } else if cursor.group("(").is_none() {
                    Path::read(&mut cursor, |_, _| true);
                }
            }
            rest = if cursor.is_done() { rest } else { cursor.rest() };
        }
    }
    rest
}

impl<'t> RecordHead<'t> {
    /// Fails for `struct A *f()` and `struct A a`.
    fn read(before: Tokens<'t>, keyword: &'t Token<'t>, mut cursor: Cursor<'t>) -> Option<RecordHead<'t>> {
        let _ = cursor.eat("class") || cursor.eat("struct");
        let mut path: Option<Path> = None;
        while !cursor.is_done() && !cursor.eat(":") {
            if path.is_some() && cursor.eat("final") {
                continue;
            }
            let is_macro = looks_like_macro(cursor.peek());
            let next = Path::read(&mut cursor, |_, _| true)?;
            if is_macro && cursor.group("(").is_some() {
                // `struct A F(int x)` is a function.
                if path.is_some() && cursor.is_done() {
                    return None;
                }
            } else if path.is_none_or(|path| looks_like_macro(&path.last[0])) {
                path = Some(next);
            } else if !is_macro {
                return None;
            }
        }
        Some(RecordHead { before, keyword, path, bases: cursor.rest() })
    }

    pub(super) fn bases(&self) -> Vec<Type> {
        let base = |tokens| {
            let mut cursor = Cursor::new(tokens);
            cursor.until(|token| !matches!(token.text, "public" | "protected" | "private" | "virtual"));
            Specifiers::read_type(&mut cursor).map(|specifiers| specifiers.ty)
        };
        list(self.bases).filter_map(base).collect()
    }
}
