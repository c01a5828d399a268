//! Declarations that end with `;`: globals, fields and aliases.

use gpulint_ir::{Alias, Copying, Field, Function, FunctionKind, Global, Name, Storage, Type};

use super::head::without_template;
use super::{Code, Outliner, Scope};
use crate::c::cursor::{Cursor, Tokens, list};
use crate::c::declarator::{Declarator, Path, Specifiers, type_of};
use crate::c::lexer::Class;
use crate::c::vocabulary::{is_builtin_type, is_scalar_type, looks_like_macro};

/// A longer initialiser is a table of data.
const MAX_INITIALIZER_BYTES: u32 = 1 << 16;

impl Outliner<'_> {
    pub(super) fn declaration(&mut self, tokens: Tokens, scope: &Scope) {
        let mut cursor = Cursor::new(without_template(tokens));
        if let Some(at) = cursor.find(|token| token.text == "using") {
            return self.using(&cursor.tokens[at + 1..], scope);
        }
        if matches!(cursor.text(), "template" | "namespace" | "static_assert" | "concept") {
            return;
        }
        let Some(specifiers) = Specifiers::read(&mut cursor).filter(|specifiers| !specifiers.is_friend) else { return };
        loop {
            let declarator = Declarator::read(&mut cursor, &specifiers.ty);
            let (Some(path), after_declarator) = (declarator.path, cursor.at) else { return };
            let is_variable = |arguments| {
                specifiers.has_type
                    && scope.record.is_none()
                    && (are_arguments(arguments) || self.starts_with_global(arguments))
            };
            if specifiers.is_typedef {
                let ty = if declarator.params.is_some() { Type::default() } else { declarator.ty };
                self.alias(path.name(), ty, scope);
            } else if declarator.params.is_some_and(|params| !is_variable(params)) {
                self.note_special_member(&declarator, cursor.rest(), scope);
                self.note_virtual(path.name(), &specifiers, cursor.rest(), scope);
                return self.note_copying_macro(path, scope);
            } else if let Some(params) = declarator.params {
                let value = &cursor.tokens[after_declarator - params.len() - 2..after_declarator];
                self.variable(path, declarator.ty, &specifiers, value, scope);
            } else if specifiers.has_type {
                cursor.until(|token| matches!(token.text, "=" | "{" | ","));
                self.variable(path, declarator.ty, &specifiers, cursor.list_item(), scope);
            }
            cursor.list_item();
            if !cursor.eat(",") {
                return;
            }
        }
    }

    /// `T x(size)`, where `size` was declared just above.
    fn starts_with_global(&self, tokens: Tokens) -> bool {
        const NEARBY: usize = 32;
        let mut recent = self.outline.items.globals.iter().rev().take(NEARBY);
        tokens.first().is_some_and(|first| recent.any(|global| global.name == first.text))
    }

    fn using(&mut self, tokens: Tokens, scope: &Scope) {
        if let [name, equals, ty @ ..] = tokens
            && equals.text == "="
        {
            self.alias(name.text.into(), type_of(ty).map(|(ty, _)| ty).unwrap_or_default(), scope);
        }
    }

    fn alias(&mut self, name: Name, ty: Type, scope: &Scope) {
        // `typedef struct A A;` says nothing, and would lead back to itself.
        if ty.name != name {
            self.outline.items.aliases.push(Alias { name, scope: scope.path.clone(), ty });
        }
    }

    /// `DISALLOW_COPY(T);` in a class.
    fn note_copying_macro(&mut self, path: Path, scope: &Scope) {
        let name = &path.last[0];
        if let Some(record) = scope.record.filter(|_| looks_like_macro(name) && name.text.contains("COPY")) {
            self.outline.items.records[record].copying = Copying::Forbidden;
        }
    }

    fn variable(&mut self, path: Path, ty: Type, specifiers: &Specifiers, value: Tokens, scope: &Scope) {
        let (name, span) = (path.name(), self.span(path.last[0].start, path.last[0].end));
        let (mut storage, mut full_scope) = (specifiers.storage(), scope.path.clone());
        full_scope.extend(path.scope());
        let internal = scope.is_internal || (specifiers.is_static && scope.record.is_none());
        let is_field = scope.record.is_some() && storage == Storage::Automatic;
        if let Some(record) = scope.record {
            self.outline.items.records[record].fields.push(Field {
                name,
                ty: ty.clone(),
                storage,
                in_union: scope.in_union,
                span,
            });
        }
        if !is_field {
            if storage == Storage::Automatic {
                storage = Storage::Static;
            }
            let is_declaration =
                value.is_empty() && (specifiers.is_extern || scope.record.is_some() && !specifiers.is_inline);
            let scope = full_scope.clone();
            self.outline.items.globals.push(Global {
                name,
                scope,
                ty: ty.clone(),
                storage,
                internal,
                is_declaration,
                span,
            });
        }
        let (Some(first), Some(last)) = (value.first(), value.last()) else { return };
        if !first.is_written() || last.end.saturating_sub(first.start) > MAX_INITIALIZER_BYTES {
            return;
        }
        let record = scope.record.and(scope.path.last().copied()).or_else(|| self.qualifying_record(&path.scope()));
        self.outline.items.functions.push(Function {
            name,
            record,
            scope: full_scope,
            kind: if is_field { FunctionKind::Constructor } else { FunctionKind::Initializer },
            returns: ty,
            span: self.span(span.start, last.end),
            name_span: span,
            internal,
            ..Function::default()
        });
        self.outline.code.push(Code::Initializer(first.start..last.end));
    }
}

/// Tells the variable `T x(4)` from the prototype `T f(int)`. `T x(y)` cannot be told.
fn are_arguments(tokens: Tokens) -> bool {
    list(tokens).next().is_some_and(|first| match first {
        [first, ..] if matches!(first.class, Class::Number | Class::String) => true,
        [first, ..] if matches!(first.text, "&" | "-" | "[" | "{" | "new" | "nullptr" | "NULL" | "true" | "false") => {
            true
        }
        [only] => only.text.starts_with('k') && only.text[1..].starts_with(char::is_uppercase),
        [first, .., last] if !is_builtin_type(first.text) && !is_scalar_type(first.text) && last.text == ")" => {
            let mut cursor = Cursor::new(tokens);
            !looks_like_macro(first)
                && Path::read(&mut cursor, |_, _| true).is_some()
                && cursor.group("(").is_some()
                && matches!(cursor.text(), "" | ",")
        }
        _ => false,
    })
}
