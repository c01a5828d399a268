//! Literals, names, casts, lambdas, `new` and whatever else an expression can start with.

use gpulint_ir::{Storage, Type};

use super::{Parser, nothing};
use crate::c::cursor::{Cursor, Tokens, list};
use crate::c::declarator::{Path, Specifiers, parameters, pointers, type_of};
use crate::c::lexer::{Class, Token, integer};
use crate::c::vocabulary::{is_branch_hint, is_builtin_type, is_scalar_type, looks_like_macro, looks_like_type};
use crate::tree::{Callable, Expr, Kind};

/// A longer string is no name.
const MAX_TEXT: usize = 64;

/// Tells `f<T>(x)` from `a < b && c > (d)`, by what is between the brackets and what follows.
pub(super) fn takes_angles(inside: Tokens, after: Cursor) -> bool {
    let may_follow = matches!(
        after.text(),
        "(" | "::" | "{" | "<<<" | ")" | "," | ";" | "" | "?" | ":" | "==" | "!=" | "&&" | "||" | "..."
    );
    let may_follow = may_follow || matches!(after.text(), "<" | "<=" | "|" | "/" | "%" | "^");
    let is_variable_template =
        || after.tokens.get(after.at.wrapping_sub(inside.len() + 3)).is_some_and(|name| name.text.ends_with("_v"));
    let mut cursor = Cursor::new(inside);
    while after.text() == "(" && !cursor.is_done() {
        let token = cursor.skip();
        if token.is_word() {
            cursor.angles();
        }
        let is_reference = token.text == "&&" && matches!(cursor.text(), "" | "," | "...");
        if matches!(token.text, "&&" | "||" | "and" | "or" | "?") && !is_reference {
            return false;
        }
    }
    may_follow || (after.peek().class == Class::Punctuation && after.text() != ">" && is_variable_template())
}

impl Parser<'_> {
    pub(super) fn primary(&mut self, cursor: &mut Cursor) -> Option<Expr> {
        let (start, token) = (cursor.at, cursor.peek());
        let kind = match (token.class, token.text) {
            (Class::Number, text) => {
                cursor.skip();
                integer(text).map_or_else(nothing, Kind::Int)
            }
            (Class::Character, text) => {
                cursor.skip();
                if text == "'\\0'" { Kind::Int(0) } else { nothing() }
            }
            (Class::String, _) => string(cursor),
            (Class::Word, _) if cursor.ahead(1).class == Class::String && looks_like_macro(token) => string(cursor),
            (_, "(") => return self.parentheses(cursor),
            (_, "{") => self.braces(cursor.group("{")?),
            (_, "[") => self.lambda(cursor)?,
            // One side of a fold expression.
            (_, "...") => {
                cursor.skip();
                nothing()
            }
            (_, "::") if matches!(cursor.ahead(1).text, "new" | "delete") => {
                cursor.skip();
                return self.primary(cursor);
            }
            (Class::Word, _) | (_, "::") => return self.word(cursor),
            _ => return None,
        };
        Some(kind.at(self.span(cursor.since(start))))
    }

    fn word(&mut self, cursor: &mut Cursor) -> Option<Expr> {
        let (start, is_cpp) = (*cursor, !self.family.settings(self.file).is_plain_c);
        let word = cursor.skip().text;
        let kind = match word {
            "NULL" | "nullptr" | "__null" | "false" => Kind::Int(0),
            "true" => Kind::Int(1),
            "this" if is_cpp => Kind::Address(Box::new(Kind::This.at(self.span(cursor.since(start.at))))),
            "sizeof" | "alignof" | "_Alignof" | "__alignof__" | "typeid" | "noexcept" | "offsetof"
            | "__builtin_offsetof" => {
                cursor.eat("...");
                if cursor.group("(").is_none() {
                    self.nested(|parser| parser.unary(cursor))?;
                }
                nothing()
            }
            "requires" if is_cpp && matches!(cursor.text(), "(" | "{") => {
                cursor.group("(");
                cursor.group("{");
                nothing()
            }
            _ if word.ends_with("LAMBDA") && cursor.text() == "(" && cursor.skipped().text() == "{" => {
                self.closure(cursor, Vec::new())?
            }
            "static_cast" | "reinterpret_cast" | "const_cast" | "dynamic_cast" => {
                cursor.angles()?;
                return Some(self.whole(cursor.group("(")?));
            }
            _ if is_branch_hint(word) && cursor.text() == "(" => {
                return self.arguments(cursor.group("(")?).into_iter().next().map(|part| part.1);
            }
            // With no exception to throw again, it ends the process.
            "throw" if is_cpp && matches!(cursor.text(), ";" | "" | ":") => match self.open_handlers {
                0 => Kind::Halt,
                _ => Kind::Throw(None),
            },
            "throw" if is_cpp => Kind::Throw(Some(Box::new(self.assignment(cursor)?))),
            "new" if is_cpp && (cursor.peek().is_word() || matches!(cursor.text(), "(" | "::")) => {
                self.allocation(cursor)?
            }
            "delete" if is_cpp => {
                cursor.group("[");
                Kind::Delete(Box::new(self.nested(|parser| parser.unary(cursor))?))
            }
            _ if is_builtin_type(word) || (is_cpp && matches!(word, "typename" | "decltype")) => {
                *cursor = start;
                let ty = Specifiers::read_type(cursor)
                    .map(|found| found.ty)
                    .or_else(|| (word == "typename").then(Type::default))?;
                match cursor.group("(").or_else(|| cursor.group("{")) {
                    Some(inside) if is_builtin_type(word) => return self.converted(inside, cursor.since(start.at)),
                    Some(inside) => Kind::Construct { ty, args: self.arguments(inside), heap: false },
                    None if word == "decltype" => nothing(),
                    None => return None,
                }
            }
            _ => {
                *cursor = start;
                return self.named(cursor);
            }
        };
        Some(kind.at(self.span(cursor.since(start.at))))
    }

    fn named(&mut self, cursor: &mut Cursor) -> Option<Expr> {
        let start = cursor.at;
        let path = Path::read(cursor, takes_angles)?;
        let (name, span) = (path.joined(), self.span(cursor.since(start)));
        let kind = match cursor.text() {
            "(" | "{" if self.aliases.contains_key(&name) => {
                let (ty, inside) = (self.unaliased(Type::named(name)), cursor.group(cursor.text())?);
                if ty.pointers > 0 || ty.is_unknown() || is_scalar_type(&ty.name) {
                    return self.converted(inside, cursor.since(start));
                }
                Kind::Construct { ty, args: self.arguments(inside), heap: false }
            }
            "(" | "{" if is_scalar_type(&name) => {
                let inside = cursor.group(cursor.text())?;
                return self.converted(inside, cursor.since(start));
            }
            "{" => {
                let ty = Type { name, args: path.type_arguments(), ..Type::default() };
                Kind::Construct { ty, args: self.arguments(cursor.group("{")?), heap: false }
            }
            "(" if path.arguments.is_some() => {
                let (callee, args) = (Box::new(Kind::Name(name).at(span)), self.arguments(cursor.group("(")?));
                Kind::Call { callee, args, type_args: path.type_arguments() }
            }
            _ => Kind::Name(name),
        };
        Some(kind.at(self.span(cursor.since(start))))
    }

    /// The value of `T(inside)` for a scalar `T`.
    fn converted(&mut self, inside: Tokens, written: Tokens) -> Option<Expr> {
        Some(if inside.is_empty() { Kind::Int(0).at(self.span(written)) } else { self.whole(inside) })
    }

    fn parentheses(&mut self, cursor: &mut Cursor) -> Option<Expr> {
        let start = cursor.at;
        let inside = cursor.group("(")?;
        if let [open, block @ .., _] = inside
            && open.text == "{"
            && open.width as usize == inside.len() - 1
        {
            return Some(Kind::Block(self.statements(&mut Cursor::new(block))).at(self.span(inside)));
        }
        let next = cursor.peek();
        let starts_operand = match next.class {
            Class::Word => !matches!(next.text, "and" | "or" | "xor" | "else"),
            Class::Number | Class::String | Class::Character => true,
            _ => matches!(next.text, "!" | "~" | "{"),
        };
        let is_ambiguous = matches!(next.text, "(" | "&" | "*" | "-" | "+" | "++" | "--" | "::" | "[");
        if (starts_operand || is_ambiguous)
            && let Some((ty, is_certain)) = type_of(inside)
            && (is_certain || (starts_operand && !ty.array) || self.is_cast(&ty, *cursor))
        {
            if let Some(parts) = cursor.group("{") {
                let ty = if ty.array { Type::default() } else { ty };
                return Some(Kind::Aggregate(ty, self.arguments(parts)).at(self.span(cursor.since(start))));
            }
            return self.nested(|parser| parser.unary(cursor));
        }
        let depth = self.depth;
        Some(self.attempt(inside).unwrap_or_else(|| {
            self.depth = depth;
            // The argument list in `CALL(f, (a, b))`, or a type.
            Kind::Sequence(self.arguments(inside).into_iter().map(|part| part.1).collect())
                .at(self.span(cursor.since(start)))
        }))
    }

    /// Whether `(name)` is a cast, where it could also be a function or the left of an operator.
    fn is_cast(&self, ty: &Type, mut after: Cursor) -> bool {
        let name = ty.base_name();
        let (close, next, operand) = (after.previous(), after.peek(), after.ahead(1));
        let could_be_type = looks_like_type(name)
            || self.aliases.contains_key(&ty.name)
            || name.starts_with(char::is_uppercase)
            || name.starts_with("cl_")
            || name.ends_with("_h")
            || name.ends_with("_type");
        match next.text {
            _ if ty.array => false,
            "[" => false,
            "::" => true,
            "++" | "--" => operand.is_word(),
            "(" => {
                let has_one_argument = list(after.group("(").unwrap_or_default()).take(2).count() == 1;
                after.text() == "{"
                    || is_scalar_type(name)
                    || (has_one_argument && could_be_type && !self.family.macros.is_reserved(name))
            }
            // `(T)&x` is written without spaces, and `(A) & b` with them.
            _ => looks_like_type(name) || (could_be_type && next.end == operand.start && close.is_written()),
        }
    }

    /// An initialiser list, or the statements that an unknown macro takes.
    fn braces(&mut self, inside: Tokens) -> Kind {
        let mut cursor = Cursor::new(inside);
        let is_code =
            |token: &Token| token.is_conditional() || matches!(token.text, ";" | "if" | "for" | "while" | "switch");
        if cursor.find(is_code).is_some() {
            return Kind::Block(self.statements(&mut cursor));
        }
        if inside.len() > MAX_TEXT && inside.iter().all(|token| !token.is_word()) {
            return nothing();
        }
        Kind::Aggregate(Type::default(), self.arguments(inside))
    }

    fn lambda(&mut self, cursor: &mut Cursor) -> Option<Kind> {
        let mut code = Vec::new();
        for capture in list(cursor.group("[")?) {
            let mut capture = Cursor::new(capture);
            let ty = Type { reference: capture.eat("&"), ..Type::default() };
            if let [name, equals, value @ ..] = capture.rest()
                && equals.text == "="
            {
                let (span, value) = (self.span(capture.rest()), Some(Box::new(self.whole(value))));
                code.push(Kind::Declare { name: name.text.into(), ty, storage: Storage::Automatic, value }.at(span));
            }
        }
        self.closure(cursor, code)
    }

    /// What follows a lambda's captures. `code` declares those that have values, as if made when it starts.
    fn closure(&mut self, cursor: &mut Cursor, mut code: Vec<Expr>) -> Option<Kind> {
        while looks_like_macro(cursor.peek()) {
            cursor.skip();
        }
        cursor.angles();
        let params = parameters(cursor.group("(").unwrap_or_default()).0;
        while !matches!(cursor.text(), "{" | ";" | "," | "") {
            if cursor.skip().is_word() {
                cursor.angles();
            }
        }
        let start = cursor.at;
        code.extend(self.statements(&mut Cursor::new(cursor.group("{")?)));
        Some(Kind::Closure(Box::new(Callable { params, body: Kind::Block(code).at(self.span(cursor.since(start))) })))
    }

    /// What follows `new`.
    fn allocation(&mut self, cursor: &mut Cursor) -> Option<Kind> {
        let mut placement = cursor.group("(");
        let mut ty = match Specifiers::read_type(cursor) {
            Some(specifiers) => self.unaliased(specifiers.ty),
            None => type_of(placement.take()?)?.0,
        };
        pointers(cursor, &mut ty);
        while cursor.group("[").is_some() {
            ty.array = true;
        }
        let args = cursor.group("(").or_else(|| cursor.group("{")).unwrap_or_default();
        let Some(place) = placement.filter(|tokens| is_place(tokens)) else {
            return Some(Kind::Construct { ty, args: self.arguments(args), heap: true });
        };
        let (place, span) = (self.whole(place), self.span(args));
        // The object may keep what it is given.
        let given = self.arguments(args).into_iter().map(|part| part.1);
        let given: Vec<Expr> = given.filter(|value| !matches!(value.kind, Kind::Int(_) | Kind::Text(_))).collect();
        Some(if given.is_empty() {
            Kind::Sequence(vec![place])
        } else {
            Kind::Sequence(vec![Kind::Unknown(given).at(span), place])
        })
    }
}

/// Whether `new (tokens) T` builds in given memory. Otherwise the tokens are options of an `operator new`.
fn is_place(tokens: Tokens) -> bool {
    let is_option = |token: &Token| matches!(token.text, "nothrow" | "nothrow_t" | "align_val_t");
    list(tokens).count() == 1 && !tokens.iter().any(is_option)
}

/// Adjacent strings, with any unknown macros among them: `"%" PRIu64 "\n"`.
fn string(cursor: &mut Cursor) -> Kind {
    let is_part =
        |token: &Token| token.class == Class::String || (token.is_word() && !matches!(token.text, "and" | "or"));
    let start = cursor.at;
    while is_part(cursor.peek()) {
        if cursor.skip().is_word() {
            cursor.group("(");
        }
    }
    match cursor.since(start) {
        [only] if only.text.len() <= MAX_TEXT => Kind::Text(only.text.trim_matches('"').into()),
        _ => Kind::Text("…".into()),
    }
}
