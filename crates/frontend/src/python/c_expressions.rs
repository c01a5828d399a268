//! Translates what Cython's expressions take from C and C++.

use gpulint_ir::{Span, Type};

use super::cython::NEW;
use super::syntax::Node;
use super::translate::Translator;
use super::types;
use crate::tree::{Expr, Kind, Part};

impl Translator<'_> {
    /// Cython writes `p.f` for `p->f`.
    pub(super) fn pointee(&self, object: Expr) -> Expr {
        match object.kind {
            Kind::Name(name) if self.is_pointer(name) => Kind::Deref(Box::new(object.clone())).at(object.span),
            _ => object,
        }
    }

    /// `written` is the callee's syntax.
    pub(super) fn cython_call(&self, written: Node, callee: Expr, mut args: Vec<Part>, span: Span) -> Expr {
        let written = self.tree.tokens(written);
        if let [new, _, ty @ ..] = written
            && new.text == NEW
        {
            return Kind::Construct { ty: types::annotation(ty), args, heap: true }.at(span);
        }
        let (callee, type_args) = match callee.kind {
            // `make_unique[T](x)` names a template, and calls no element of a table.
            Kind::Index(template, _) if self.is_template(&template) => (*template, types::annotation(written).args),
            _ => (self.without_alias(callee), Vec::new()),
        };
        if let (&Kind::Name(name), 1) = (&callee.kind, args.len())
            && self.module.imports_as(name, &["cython", "operator", "dereference"])
        {
            return Kind::Deref(Box::new(args.remove(0).1)).at(span);
        }
        Kind::Call { callee: Box::new(callee), args, type_args }.at(span)
    }

    fn is_template(&self, base: &Expr) -> bool {
        matches!(base.kind, Kind::Name(name) if !self.is_local(name) && !self.module.has_global(name))
    }

    /// The `T` of `T.__new__(T)`, which is how Cython makes an object for C code to fill.
    pub(super) fn blank_object(&self, value: &Expr) -> Option<Type> {
        let Kind::Call { callee, .. } = &value.kind else { return None };
        match &callee.kind {
            Kind::Field(class, method) if *method == "__new__" && self.is_cython() => match class.kind {
                Kind::Name(class) => Some(Type::named(class)),
                Kind::This => self.class.map(Type::named),
                _ => None,
            },
            _ => None,
        }
    }
}
