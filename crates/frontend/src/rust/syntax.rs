//! Running syn, and reading its spans, paths and types.

use std::cell::Cell;

use gpulint_ir::{Name, Span, Type};
use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::{GenericArgument, Ident, PathArguments, PointerMutability, TypeParamBound};

use super::scan::scan;
use crate::module::syntax_error;

/// Stack for each level that the scan counts. A generic argument, the worst, takes 8 KB when optimised.
pub(super) const STACK_PER_LEVEL: usize = if cfg!(debug_assertions) { 64 << 10 } else { 12 << 10 };

/// Hands `read` the tokens of a range of a file, and the offset of a stray bracket that was blanked.
/// Nothing of syn's may outlive it.
pub(super) fn with_tokens<T>(
    source: &str,
    span: Span,
    outline: bool,
    read: impl FnOnce(TokenStream, Option<u32>) -> syn::Result<T>,
) -> Result<T, String> {
    let scanned = scan(&source[span.start as usize..span.end as usize], outline)?;
    let damage = scanned.damage.map(|at| span.start + at as u32);
    let stack = (scanned.depth + 8) * STACK_PER_LEVEL;
    let result = stacker::maybe_grow(stack, stack, || {
        let tokens = scanned.text.parse::<TokenStream>().map_err(syn::Error::from);
        tokens.and_then(|tokens| read(tokens, damage)).map_err(|error| error.span().byte_range().start as u32)
    });
    // Spans index a table of this thread that otherwise only grows.
    proc_macro2::extra::invalidate_current_thread_spans();
    result.map_err(|offset| syntax_error(source, damage.unwrap_or(span.start + offset)))
}

pub(super) fn name(ident: &Ident) -> Name {
    ident.unraw().to_string().into()
}

pub(super) fn join(first: Span, last: Span) -> Span {
    Span { start: first.start.min(last.start), end: first.end.max(last.end), ..first }
}

/// What reading a piece of syntax depends on.
#[derive(Clone, Default)]
pub(super) struct Context {
    /// The text that was parsed.
    pub(super) range: Span,
    /// The path that `Self` stands for.
    pub(super) owner: Option<Name>,
    /// Items of the enclosing function that share a name with others, and the scope that tells them apart.
    pub(super) private: Vec<(Name, Name)>,
    /// How many types are being read, one inside another.
    pub(super) type_depth: Cell<usize>,
}

impl Context {
    pub(super) fn span(&self, span: proc_macro2::Span) -> Span {
        let (bytes, base) = (span.byte_range(), self.range.start);
        Span { file: self.range.file, start: base + bytes.start as u32, end: base + bytes.end as u32 }
    }

    pub(super) fn path_span(&self, path: &syn::Path) -> Span {
        let spans = path.segments.iter().map(|segment| self.span(segment.ident.span()));
        spans.reduce(join).unwrap_or(self.range)
    }

    /// `<T as Trait>::f` is `T::f`.
    pub(super) fn path(&self, qualifier: Option<&syn::QSelf>, path: &syn::Path) -> Name {
        let written = path.segments.iter().skip(qualifier.map_or(0, |qualifier| qualifier.position));
        let mut segments: Vec<Name> = written.map(|segment| name(&segment.ident)).collect();
        let private = |first: Name| self.private.iter().find(|(item, _)| *item == first);
        match (qualifier, segments.first().copied(), self.owner) {
            (Some(qualifier), ..) => segments.insert(0, self.ty(&qualifier.ty).name),
            (_, Some(first), Some(owner)) if first == "Self" => segments[0] = owner,
            _ => {}
        }
        if let Some(&(_, scope)) = segments.first().and_then(|&first| private(first)) {
            segments.insert(0, scope);
        }
        match segments[..] {
            [only] => only,
            _ => segments.iter().map(Name::as_str).collect::<Vec<_>>().join("::").into(),
        }
    }

    pub(super) fn type_arguments(&self, arguments: &syn::AngleBracketedGenericArguments) -> Vec<Type> {
        let types = arguments.args.iter().filter_map(|argument| match argument {
            GenericArgument::Type(ty) => Some(self.ty(ty)),
            _ => None,
        });
        types.collect()
    }

    /// Those of the last segment that has any.
    pub(super) fn path_arguments(&self, path: &syn::Path) -> Vec<Type> {
        let written = path.segments.iter().rev().find_map(|segment| match &segment.arguments {
            PathArguments::AngleBracketed(arguments) => Some(arguments),
            _ => None,
        });
        written.map(|arguments| self.type_arguments(arguments)).unwrap_or_default()
    }

    /// Whatever reads a type recurses, so its far end is left unknown.
    pub(super) fn ty(&self, ty: &syn::Type) -> Type {
        const MAX_DEPTH: usize = 32;
        let depth = self.type_depth.replace(self.type_depth.get() + 1);
        let read = if depth < MAX_DEPTH { self.read_type(ty) } else { Type::default() };
        self.type_depth.set(depth);
        read
    }

    fn read_type(&self, ty: &syn::Type) -> Type {
        match ty {
            syn::Type::Path(ty) => {
                Type { args: self.path_arguments(&ty.path), ..Type::named(self.path(ty.qself.as_ref(), &ty.path)) }
            }
            syn::Type::Reference(ty) => {
                Type { reference: true, constant: ty.mutability.is_none(), ..self.ty(&ty.elem) }
            }
            syn::Type::Ptr(ty) => {
                let (target, constant) = (self.ty(&ty.elem), matches!(ty.mutability, PointerMutability::Const(_)));
                Type { pointers: target.pointers.saturating_add(1), constant, ..target }
            }
            syn::Type::Array(syn::TypeArray { elem, .. }) | syn::Type::Slice(syn::TypeSlice { elem, .. }) => {
                Type { array: true, ..self.ty(elem) }
            }
            syn::Type::Paren(ty) => self.ty(&ty.elem),
            syn::Type::Tuple(ty) => {
                Type { args: ty.elems.iter().map(|part| self.ty(part)).collect(), ..Type::named("tuple") }
            }
            syn::Type::TraitObject(syn::TypeTraitObject { bounds, .. })
            | syn::Type::ImplTrait(syn::TypeImplTrait { bounds, .. }) => match bounds.first() {
                Some(TypeParamBound::Trait(bound)) => Type::named(self.path(None, &bound.path)),
                _ => Type::default(),
            },
            _ => Type::default(),
        }
    }
}
