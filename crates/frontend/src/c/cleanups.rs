//! Spells a variable's `__attribute__((cleanup(f)))` as the scope guard that it stands for.

use super::lexer::{Class, Token};

/// After each such declaration, adds `SCOPE_EXIT { f(&variable); }`.
pub(super) fn spell_out(tokens: &mut Vec<Token>) {
    let starts =
        Vec::from_iter((3..tokens.len()).filter(|&at| {
            matches!(tokens[at].text, "cleanup" | "__cleanup__") && tokens[at - 3].text == "__attribute__"
        }));
    for at in starts.into_iter().rev() {
        if let Some((end, guard)) = guard(tokens, at) {
            tokens.splice(end..end, guard);
        }
    }
}

/// The guard for the attribute whose name is at `at`, and the position after its declaration.
fn guard<'a>(tokens: &[Token<'a>], at: usize) -> Option<(usize, Vec<Token<'a>>)> {
    let (attribute, function) = (at - 3..at + 6, *tokens.get(at + 2)?);
    let next = |wanted: &[&str]| (attribute.end..tokens.len()).find(|&it| wanted.contains(&tokens[it].text));
    let variable = (0..next(&["=", ";", ","])?).rfind(|it| !attribute.contains(it) && tokens[*it].is_word())?;
    let word = |text| Token { text, ..function };
    let sign = |text| Token { text, class: Class::Punctuation, ..function };
    let call = [function, sign("("), sign("&"), word(tokens[variable].text), sign(")"), sign(";")];
    Some((next(&[";"])? + 1, [&[word("SCOPE_EXIT"), sign("{")][..], &call, &[sign("}")]].concat()))
}
