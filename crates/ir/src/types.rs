//! Types as they are written. Nothing here is resolved.

use crate::Name;

/// A written type. The default is the unknown type, which also stands for `auto` and `_`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Type {
    /// The path without arguments, joined with `::` in every language: `std::map`, `threading::local`.
    pub name: Name,
    /// Template or generic arguments. A Rust or Python tuple is named `tuple` and lists its parts here.
    pub args: Vec<Type>,
    /// Levels of `*`.
    pub pointers: u8,
    /// `T&`, `T&&`, `&T` or `&mut T`.
    pub reference: bool,
    /// `T[n]`, `[T; n]` or `[T]`; the other fields describe `T`.
    pub array: bool,
    /// `const T` in C++; `&T` and `*const T` in Rust.
    pub constant: bool,
}

impl Type {
    pub fn named(name: impl Into<Name>) -> Type {
        Type { name: name.into(), ..Type::default() }
    }

    /// Whether it, or a type argument at any depth, has a name that `wanted` picks.
    pub fn mentions(&self, wanted: &impl Fn(&str) -> bool) -> bool {
        wanted(self.base_name()) || self.args.iter().any(|argument| argument.mentions(wanted))
    }

    pub fn is_bool(&self) -> bool {
        matches!(self.base_name(), "bool" | "bint" | "_Bool" | "BOOL" | "cl_bool" | "gboolean")
    }

    pub fn is_unknown(&self) -> bool {
        self.name.is_empty()
    }

    /// The last segment of the name: `map` for `std::map`.
    pub fn base_name(&self) -> &'static str {
        last_segment(self.name)
    }
}

/// `c` for `a::b::c`.
pub fn last_segment(path: Name) -> &'static str {
    let text = path.as_str();
    text.bytes().rposition(|byte| byte == b':').map_or(text, |colon| &text[colon + 1..])
}
