//! Declarations inside a body.

use gpulint_ir::{Name, Span, Storage, Type};

use super::{Parser, assign};
use crate::c::cursor::{Cursor, Tokens};
use crate::c::declarator::{Declarator, Specifiers, pointers, type_of};
use crate::c::lexer::Token;
use crate::c::outline::Head;
use crate::c::vocabulary::{is_builtin_type, is_scalar_type, looks_like_macro};
use crate::tree::{Expr, Kind};

const PARTS: &str = "$parts";

fn declare(name: Name, ty: Type, storage: Storage, value: Option<Expr>, span: Span) -> Expr {
    Kind::Declare { name, ty, storage, value: value.map(Box::new) }.at(span)
}

fn part(index: i64, span: Span) -> Expr {
    Kind::Index(Box::new(Kind::Name(PARTS.into()).at(span)), Box::new(Kind::Int(index).at(span))).at(span)
}

impl Parser<'_> {
    /// Stops before the `;`. Fails, with the cursor anywhere, if this is no declaration.
    pub(super) fn declaration(&mut self, cursor: &mut Cursor) -> Option<Vec<Expr>> {
        let could_be = matches!(cursor.ahead(1).text, "::" | "<" | "*" | "&" | "&&" | "(" | "{" | "[")
            || cursor.ahead(1).is_word();
        if !could_be || matches!(cursor.text(), "new" | "delete" | "throw") {
            return None;
        }
        let mut specifiers = local_record(cursor, |it| self.family.unnamed_record(self.file, it))
            .or_else(|| Specifiers::read(cursor))
            .filter(|found| found.has_type)?;
        specifiers.ty = self.unaliased(specifiers.ty);
        if specifiers.is_certain && cursor.text() == ";" {
            return Some(Vec::new());
        }
        let is_reference = cursor.text() != "[";
        if let Some(names) = bound_names(cursor).filter(|_| specifiers.is_certain) {
            let span = self.span(names);
            let value = self.initializer(cursor, &Type::default(), span)?;
            // `auto [first, second] = make();` has the result to itself.
            let reference = is_reference || !matches!(value, Some(Expr { kind: Kind::Call { .. }, .. }));
            let whole = declare(PARTS.into(), Type { reference, ..Type::default() }, Storage::Automatic, value, span);
            return Some([whole].into_iter().chain(self.parts(names)).collect());
        }
        let mut code = Vec::new();
        loop {
            let Declarator { path, ty, params } = Declarator::read(cursor, &specifiers.ty);
            let path = path.filter(|path| path.is_plain())?;
            let span = self.span(path.last);
            // `ok && f(x);` is an expression.
            if params.is_some() && !specifiers.is_certain && ty.reference && ty.args.is_empty() {
                return None;
            }
            let is_prototype = params.is_some_and(are_parameters);
            cursor.at -= params.filter(|_| !is_prototype).map_or(0, |params| params.len() + 2);
            while looks_like_macro(cursor.peek()) || cursor.text() == "asm" {
                cursor.skip();
                cursor.group("(");
            }
            let value = self.initializer(cursor, &ty, span)?;
            if specifiers.is_typedef {
                self.aliases.insert(path.name(), ty);
            } else if self.family.macros.is_reserved(&path.name()) {
                // A pointer to an extension function takes the function's name, and calls of it are calls of the API.
                code.extend(value);
            } else if !is_prototype && !specifiers.is_extern {
                code.push(declare(path.name(), ty, specifiers.storage(), value, span));
            }
            if !cursor.eat(",") {
                return Some(code);
            }
        }
    }

    /// What follows `using`.
    pub(super) fn alias(&mut self, tokens: Tokens) {
        if let [name, equals, ty @ ..] = tokens
            && let Some((ty, _)) = type_of(ty).filter(|_| equals.text == "=")
        {
            self.aliases.insert(name.text.into(), self.unaliased(ty));
        }
    }

    pub(super) fn unaliased(&self, ty: Type) -> Type {
        let Some(meant) = self.aliases.get(&ty.name) else { return ty };
        Type {
            name: meant.name,
            args: meant.args.clone(),
            pointers: meant.pointers.saturating_add(ty.pointers),
            array: meant.array || ty.array,
            reference: meant.reference || ty.reference,
            constant: ty.constant,
        }
    }

    /// Reads `= x`, `(x)`, `{x}` or nothing, after the name at `name`.
    pub(super) fn initializer(&mut self, cursor: &mut Cursor, ty: &Type, name: Span) -> Option<Option<Expr>> {
        if cursor.eat("=") {
            return self.assignment(cursor).map(Some);
        }
        let start = cursor.at;
        let Some(inside) = cursor.group("(").or_else(|| cursor.group("{")) else { return Some(None) };
        let span = Span { end: self.span(cursor.since(start)).end.max(name.end), ..name };
        let mut args = self.arguments(inside);
        let is_simple = ty.pointers > 0 || ty.reference || ty.is_unknown() || is_scalar_type(&ty.name);
        Some(Some(match args.len() {
            _ if ty.array => Kind::Aggregate(Type::default(), args).at(span),
            0 if is_simple => Kind::Int(0).at(span),
            1 if is_simple => args.pop()?.1,
            _ => Kind::Construct { ty: ty.clone(), args, heap: false }.at(span),
        }))
    }

    /// An expression, or a declaration and then its variable.
    pub(super) fn condition(&mut self, tokens: Tokens) -> Expr {
        let mut cursor = Cursor::new(tokens);
        if cursor.find(|token| token.text == "=").is_some()
            && let Some(mut code) = self.declaration(&mut cursor).filter(|_| cursor.is_done())
            && let Some(&Expr { kind: Kind::Declare { name, .. }, span }) = code.last()
        {
            code.push(Kind::Name(name).at(span));
            return Kind::Sequence(code).at(self.span(tokens));
        }
        self.whole(tokens)
    }

    /// The variable of a range `for`, with the declarations that take it apart.
    pub(super) fn loop_variable(&mut self, tokens: Tokens) -> (Name, Type, Vec<Expr>) {
        let mut cursor = Cursor::new(tokens);
        let base = Specifiers::read(&mut cursor).unwrap_or_default().ty;
        if let Some(names) = bound_names(&mut cursor) {
            return (PARTS.into(), Type { reference: true, ..base }, self.parts(names));
        }
        let Declarator { path, ty, .. } = Declarator::read(&mut cursor, &base);
        (path.map_or(PARTS.into(), |path| path.name()), ty, Vec::new())
    }

    fn parts(&self, names: Tokens) -> Vec<Expr> {
        let names = names.chunks(2).zip(0..).map(|(name, index)| {
            let (span, ty) = (self.span(&name[..1]), Type { reference: true, ..Type::default() });
            declare(name[0].text.into(), ty, Storage::Automatic, Some(part(index, span)), span)
        });
        names.collect()
    }
}

/// `std::tie(a, b) = value`.
pub(super) fn tie(targets: impl Iterator<Item = Expr>, value: Expr, span: Span) -> Expr {
    let whole = declare(PARTS.into(), Type::default(), Storage::Automatic, Some(value), span);
    let wanted =
        targets.zip(0..).filter(|(target, _)| !matches!(target.kind, Kind::Name(name) if name == "std::ignore"));
    let assignments = wanted.map(|(target, index)| assign(target, part(index, span), span));
    Kind::Sequence([whole].into_iter().chain(assignments).collect()).at(span)
}

/// Takes the `&[a, b]` of a structured binding, and returns the inside.
fn bound_names<'t>(cursor: &mut Cursor<'t>) -> Option<Tokens<'t>> {
    let mut scan = *cursor;
    pointers(&mut scan, &mut Type::default());
    let names = scan.group("[")?;
    *cursor = scan;
    Some(names)
}

/// Takes `static struct A {…}`, whose members the outline has listed.
fn local_record(cursor: &mut Cursor, unnamed: impl Fn(&Token) -> Name) -> Option<Specifiers> {
    let mut scan = *cursor;
    let before =
        scan.until(|token| !matches!(token.text, "static" | "const" | "constexpr" | "thread_local" | "__thread"));
    if !matches!(scan.text(), "struct" | "class" | "union" | "enum") {
        return None;
    }
    let head = scan.until(|token| matches!(token.text, "{" | ";" | "="));
    scan.group("{")?;
    let name = match Head::of(head) {
        Head::Record(head) => head.path.map_or_else(|| unnamed(head.keyword), |path| path.name()),
        Head::Enum(_) => "int".into(),
        _ => return None,
    };
    *cursor = scan;
    let specifiers = Specifiers::read(&mut Cursor::new(before))?;
    Some(Specifiers { ty: Type { name, ..specifiers.ty }, has_type: true, is_certain: true, ..specifiers })
}

/// Tells the prototype `T f(int)` from the variable `T x(y)`.
fn are_parameters(tokens: Tokens) -> bool {
    match tokens {
        [first, second, ..] if first.is_word() && second.is_word() => {
            !matches!(first.text, "new" | "sizeof" | "not") && !matches!(second.text, "and" | "or")
        }
        [_, second, ..] if second.text == "(" || second.text == "{" => false,
        [first, ..] if is_builtin_type(first.text) => true,
        _ => type_of(tokens).is_some_and(|(ty, _)| ty.pointers > 0),
    }
}
