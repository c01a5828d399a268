//! Types, from annotations and from what is assigned.

use gpulint_ir::{Dialect, Type};

use super::cython::{ARRAY, POINTER};
use super::lex::{self, Class, Token};

const MAX_DEPTH: usize = 16;

/// `Optional[T]`, `T | None` and `"T"` are all `T`.
pub(super) fn annotation(tokens: &[Token]) -> Type {
    nested(tokens, 0)
}

fn quoted(text: &str, depth: usize) -> Type {
    let mut ty = Type::default();
    let read =
        lex::statements(text, 0..text.len(), Dialect::Plain, |statement| ty = nested(statement.tokens, depth + 1));
    if read.is_ok() { ty } else { Type::default() }
}

fn nested(tokens: &[Token], depth: usize) -> Type {
    if depth > MAX_DEPTH {
        return Type::default();
    }
    let each = |runs: Vec<&[Token]>| runs.into_iter().map(|run| nested(run, depth + 1)).collect::<Vec<_>>();
    if let [Token { class: Class::String, text, .. }] = tokens {
        return quoted(text.trim_matches(['"', '\'']), depth);
    }
    if lex::find(tokens, "|").is_some() {
        return sole(each(lex::split(tokens, "|")));
    }
    let (path, rest) = lex::dotted(tokens);
    let args = lex::bracketed(rest, "[").map(|(inside, _)| each(lex::split(inside, ","))).unwrap_or_default();
    match path.last().copied() {
        Some("Optional" | "Union") => sole(args),
        Some("ClassVar" | "Final" | "Annotated") => args.into_iter().next().unwrap_or_default(),
        Some(name @ ("Dict" | "List" | "Set" | "Tuple")) => Type { args, ..Type::named(name.to_lowercase()) },
        Some(wrapper @ (POINTER | ARRAY)) => {
            let inner = args.into_iter().next().unwrap_or_default();
            let pointers = inner.pointers.saturating_add(u8::from(wrapper == POINTER));
            Type { pointers, array: inner.array || wrapper == ARRAY, ..inner }
        }
        Some("Any") => Type::default(),
        _ => Type { args, ..Type::named(path.join("::")) },
    }
}

fn sole(mut choices: Vec<Type>) -> Type {
    choices.retain(|choice| choice.name != "None");
    choices.pop().filter(|_| choices.is_empty()).unwrap_or_default()
}

/// `dict` for `{}`, `a::B` for `a.B()`.
pub(super) fn of_value(tokens: &[Token]) -> Type {
    if let Some((_, rest)) = lex::bracketed(tokens, "[") {
        let is_list = rest.first().is_none_or(|next| matches!(next.text, "*" | "+"));
        return if is_list { Type::named("list") } else { Type::default() };
    }
    if let Some((inside, [])) = lex::bracketed(tokens, "{") {
        let is_dict = inside.first().is_none_or(|first| first.text == "**") || lex::find(inside, ":").is_some();
        return Type::named(if is_dict { "dict" } else { "set" });
    }
    let (path, rest) = lex::dotted(tokens);
    let rest = lex::bracketed(rest, "[").map_or(rest, |(_, after)| after);
    match lex::bracketed(rest, "(") {
        Some((inside, [])) if matches!(path[..], ["field"] | ["dataclasses", "field"]) => factory(inside),
        Some((_, [])) if path != ["not"] => Type::named(path.join("::")),
        _ => Type::default(),
    }
}

/// A dataclass's `field(default_factory=dict)`.
fn factory(arguments: &[Token]) -> Type {
    let value = lex::find(arguments, "default_factory").and_then(|at| arguments.get(at + 2..));
    let path = lex::dotted(value.unwrap_or_default()).0;
    if path == ["lambda"] { Type::default() } else { Type::named(path.join("::")) }
}
