//! Finds a Rust file's items and imports.

use gpulint_ir::{Alias, Attribute, Copying, Field, FileId, Function, FunctionKind, Global, Name, Param, Record};
use gpulint_ir::{Span, Storage, last_segment};
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::parse::discouraged::Speculative;
use syn::parse::{Parse, ParseStream, Parser};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{FnArg, Ident, Item, Meta, ReceiverKind, ReturnType, Token, UseTree, Visibility};

use super::syntax::{Context, join, name, with_tokens};
use crate::module::{Import, Module, Start};

const MAX_NESTED_MACROS: usize = 8;
/// Looking a name up tries every enclosing module.
const MAX_NESTED_MODULES: usize = 64;

pub(crate) fn outline(file: FileId, text: &str) -> Result<Module, String> {
    let range = Span { file, start: 0, end: text.len() as u32 };
    let module = with_tokens(text, range, true, |tokens, damage| {
        let mut outline = Outline { text, context: Context { range, ..Context::default() }, ..Outline::default() };
        let unread = outline.items(tokens)?;
        outline.module.damage = damage.or(unread);
        super::private::separate(&mut outline.module);
        Ok(outline.module)
    })?;
    if module.imports.iter().any(|import| import.scope.len() >= MAX_NESTED_MODULES) {
        return Err(format!("modules are nested more than {MAX_NESTED_MODULES} deep"));
    }
    Ok(module)
}

#[derive(Default)]
struct Outline<'a> {
    text: &'a str,
    module: Module,
    context: Context,
    /// The inline modules that are open. An item in a function belongs to the function's module.
    scope: Vec<Name>,
    implements: Option<Name>,
    /// How many macro calls are open.
    macros: usize,
}

/// One entry of `thread_local!` or `lazy_static!`.
struct MacroStatic {
    ident: Ident,
    ty: syn::Type,
    value: syn::Expr,
}

impl Parse for MacroStatic {
    fn parse(input: ParseStream) -> syn::Result<MacroStatic> {
        input.call(syn::Attribute::parse_outer)?;
        input.parse::<syn::Visibility>()?;
        input.parse::<Token![static]>()?;
        input.parse::<Option<Token![ref]>>()?;
        let ident = input.parse()?;
        input.parse::<Token![:]>()?;
        let ty = input.parse()?;
        input.parse::<Token![=]>()?;
        Ok(MacroStatic { ident, ty, value: input.parse()? })
    }
}

/// Moves past the next semicolon or braces, where an item ends.
fn skip_item(input: ParseStream) -> syn::Result<()> {
    while !input.is_empty() {
        match input.parse()? {
            TokenTree::Punct(sign) if sign.as_char() == ';' => break,
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => break,
            _ => {}
        }
    }
    Ok(())
}

impl Outline<'_> {
    /// Reads each item that parses, and gives the offset of the first error.
    fn items(&mut self, tokens: TokenStream) -> syn::Result<Option<u32>> {
        let read = |input: ParseStream| {
            input.call(syn::Attribute::parse_inner)?;
            let mut unread = None;
            while !input.is_empty() {
                let attempt = input.fork();
                match attempt.parse::<Item>() {
                    Ok(item) => {
                        input.advance_to(&attempt);
                        self.visit_item(&item);
                    }
                    Err(_) => unread = unread.or(self.salvage(input)?),
                }
            }
            Ok(unread)
        };
        read.parse2(tokens)
    }

    /// Reads what it can of an item that does not parse, and gives the offset of what it cannot.
    fn salvage(&mut self, input: ParseStream) -> syn::Result<Option<u32>> {
        // Attribute macros accept `pub impl`, which the language does not.
        let _ = (input.call(syn::Attribute::parse_outer), input.parse::<syn::Visibility>());
        let start = self.context.span(input.span()).start;
        if input.fork().parse::<Item>().is_ok() {
            return Ok(None);
        }
        if input.peek(Token![mod]) && input.peek2(Ident) && input.peek3(syn::token::Brace) {
            input.parse::<Token![mod]>()?;
            self.enter(name(&input.parse()?));
            let unread = self.items(input.parse::<proc_macro2::Group>()?.stream());
            self.scope.pop();
            return unread;
        }
        skip_item(input)?;
        Ok(Some(start))
    }

    fn enter(&mut self, module: Name) {
        self.bind(Some(module), Start::InlineModule, Vec::new());
        self.scope.push(module);
    }

    fn attribute(&self, attribute: &syn::Attribute) -> Attribute {
        let arguments = match &attribute.meta {
            Meta::List(list) => {
                let span = self.context.span(list.delimiter.span().join());
                self.text.get(span.start as usize + 1..span.end as usize - 1).map(str::to_owned)
            }
            _ => None,
        };
        let span = join(
            self.context.span(attribute.pound_token.span),
            self.context.span(attribute.bracket_token.span.close()),
        );
        Attribute { name: self.context.path(None, attribute.path()), arguments, span }
    }

    fn function(
        &mut self,
        attributes: &[syn::Attribute],
        visibility: &Visibility,
        signature: &syn::Signature,
        body: &syn::Block,
    ) {
        let context = &self.context;
        let code = join(context.span(signature.fn_token.span), context.span(body.brace_token.span.close()));
        let attributes: Vec<Attribute> = attributes.iter().map(|attribute| self.attribute(attribute)).collect();
        let record = context.owner.map(|owner| Name::from(last_segment(owner)));
        let mut function = Function {
            name: name(&signature.ident),
            scope: self.scope.iter().copied().chain(record).collect(),
            record,
            span: attributes.first().map_or(code, |first| join(first.span, code)),
            name_span: context.span(signature.ident.span()),
            is_test: attributes.iter().any(|attribute| marks_test(last_segment(attribute.name))),
            is_safe_api: matches!(visibility, Visibility::Public(_))
                && !matches!(signature.safety, syn::Safety::Unsafe(_)),
            implements: self.implements,
            attributes,
            ..Function::default()
        };
        if let ReturnType::Type(_, ty) = &signature.output {
            (function.returns, function.never_returns) = (context.ty(ty), matches!(**ty, syn::Type::Never(_)));
        }
        for input in &signature.inputs {
            match input {
                FnArg::Receiver(receiver) => {
                    let drops = function.name == "drop" && self.implements.is_some_and(|name| name == "Drop");
                    function.kind = if drops { FunctionKind::Destructor } else { FunctionKind::Method };
                    function.consumes_self = match &receiver.kind {
                        ReceiverKind::Value => true,
                        ReceiverKind::Typed(_, ty) => {
                            let ty = context.ty(ty);
                            !ty.reference && (Some(ty.name) == context.owner || ty.name == "Box")
                        }
                        _ => false,
                    };
                }
                FnArg::Typed(param) => {
                    let name = super::patterns::plain_name(&param.pat).unwrap_or_default();
                    function.params.push(Param {
                        name,
                        ty: context.ty(&param.ty),
                        has_default: false,
                        default_flag: None,
                    });
                }
            }
        }
        let index = self.module.add_function(function, code);
        self.module.owners.extend(context.owner.map(|owner| (index, owner)));
        let outer = (self.context.owner.take(), self.implements.take());
        self.visit_block(body);
        (self.context.owner, self.implements) = outer;
    }

    fn record<'f>(
        &mut self,
        attributes: &[syn::Attribute],
        ident: &Ident,
        fields: impl IntoIterator<Item = &'f syn::Field>,
        span: Span,
    ) {
        let context = Context { owner: Some(name(ident)), ..self.context.clone() };
        let field = |(position, field): (usize, &syn::Field)| Field {
            name: field.ident.as_ref().map_or_else(|| position.to_string().into(), name),
            ty: context.ty(&field.ty),
            storage: Storage::Automatic,
            in_union: false,
            span: context.span(field.ident.as_ref().map_or_else(|| field.ty.span(), Ident::span)),
        };
        let derives_clone = attributes.iter().map(|attribute| self.attribute(attribute)).any(|attribute| {
            let names =
                |word| crate::words::occurrences(attribute.arguments.as_deref().unwrap_or(""), word).count() > 0;
            (attribute.name == "derive" || attribute.name == "cfg_attr" && names("derive")) && names("Clone")
        });
        self.module.items.records.push(Record {
            name: name(ident),
            scope: self.scope.clone(),
            fields: fields.into_iter().enumerate().map(field).collect(),
            copying: if derives_clone { Copying::Defaulted } else { Copying::Forbidden },
            span,
            name_span: context.span(ident.span()),
            ..Record::default()
        });
    }

    fn global(&mut self, ident: &Ident, ty: &syn::Type, storage: Storage, value: &syn::Expr) {
        let (name, ty, scope) = (name(ident), self.context.ty(ty), self.scope.clone());
        let (name_span, code) = (self.context.span(ident.span()), self.context.span(value.span()));
        let (kind, span) = (FunctionKind::Initializer, join(name_span, code));
        let initializer = Function { name, scope: scope.clone(), kind, span, name_span, ..Function::default() };
        self.module.add_function(initializer, code);
        self.module.items.globals.push(Global { name, scope, ty, storage, span: name_span, ..Global::default() });
        self.visit_expr(value);
    }

    fn bind(&mut self, name: Option<Name>, start: Start, path: Vec<Name>) {
        self.module.imports.push(Import { scope: self.scope.clone(), name, start, path });
    }

    fn use_tree(&mut self, tree: &UseTree, start: &Start, mut path: Vec<Name>) {
        let (ident, rename) = match tree {
            UseTree::Path(tree) => {
                path.push(name(&tree.ident));
                return self.use_tree(&tree.tree, start, path);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.use_tree(tree, start, path.clone()));
            }
            UseTree::Glob(_) => return self.bind(None, start.clone(), path),
            UseTree::Name(tree) => (&tree.ident, None),
            UseTree::Rename(tree) => (&tree.ident, Some(name(&tree.rename))),
        };
        if ident != "self" || path.is_empty() {
            path.push(name(ident));
        }
        self.bind(rename.or(path.last().copied()), start.clone(), path);
    }

    fn submodule(&mut self, item: &syn::ItemMod) {
        let module = name(&item.ident);
        let Some((_, items)) = &item.content else {
            let path = item.attrs.iter().find_map(|attribute| match &attribute.meta {
                Meta::NameValue(pair) if pair.path.is_ident("path") => {
                    let span = self.context.span(pair.value.span());
                    Some(self.text.get(span.start as usize..span.end as usize)?.trim_matches('"').to_owned())
                }
                _ => None,
            });
            return self.bind(Some(module), Start::ModuleFile(path), Vec::new());
        };
        self.enter(module);
        items.iter().for_each(|item| self.visit_item(item));
        self.scope.pop();
    }

    fn with_owner(&mut self, owner: Name, implements: Option<Name>, inside: impl FnOnce(&mut Self)) {
        let outer = (self.context.owner.replace(owner), std::mem::replace(&mut self.implements, implements));
        inside(self);
        (self.context.owner, self.implements) = outer;
    }
}

/// `#[test]`, `#[tokio::test]`, `#[rstest]`, `#[test_case(…)]`, `#[wasm_bindgen_test]` and the like.
fn marks_test(attribute: &str) -> bool {
    matches!(attribute, "test" | "rstest" | "proptest" | "quickcheck" | "test_case" | "test_matrix")
        || attribute.ends_with("_test")
}

impl<'ast> Visit<'ast> for Outline<'_> {
    fn visit_item(&mut self, item: &'ast Item) {
        let between = |first: proc_macro2::Span, last| join(self.context.span(first), self.context.span(last));
        match item {
            Item::Fn(item) => self.function(&item.attrs, &item.vis, &item.sig, &item.block),
            Item::Struct(item) => {
                let end = match &item.fields {
                    syn::Fields::Named(fields) => fields.brace_token.span.close(),
                    _ => item.semi_token.span(),
                };
                self.record(&item.attrs, &item.ident, &item.fields, between(item.struct_token.span, end));
            }
            Item::Union(item) => {
                let span = between(item.union_token.span, item.fields.brace_token.span.close());
                self.record(&item.attrs, &item.ident, &item.fields.named, span);
            }
            Item::Enum(item) => {
                self.record(&item.attrs, &item.ident, [], between(item.enum_token.span, item.brace_token.span.close()));
            }
            Item::Type(item) => {
                let ty = self.context.ty(&item.ty);
                self.module.items.aliases.push(Alias { name: name(&item.ident), scope: self.scope.clone(), ty });
            }
            Item::Static(item) => {
                let is_local = item.attrs.iter().any(|attribute| attribute.path().is_ident("thread_local"));
                let storage = if is_local { Storage::ThreadLocal } else { Storage::Static };
                self.global(&item.ident, &item.ty, storage, &item.expr);
            }
            Item::Impl(block) => {
                let implements = block.trait_.as_ref().and_then(|(path, _)| path.segments.last());
                let implements = implements.map(|segment| name(&segment.ident));
                self.with_owner(self.context.ty(&block.self_ty).name, implements, |this| visit::visit_item(this, item));
            }
            Item::Trait(block) => self.with_owner(name(&block.ident), None, |this| visit::visit_item(this, item)),
            Item::Mod(item) => self.submodule(item),
            Item::Use(item) => {
                self.use_tree(
                    &item.tree,
                    &if item.leading_colon.is_some() { Start::Root } else { Start::Use },
                    Vec::new(),
                );
            }
            Item::ExternCrate(syn::ItemExternCrate { ident, rename: Some((_, rename)), .. }) => {
                let (start, path) =
                    if ident == "self" { (Start::Use, "crate".into()) } else { (Start::Root, name(ident)) };
                self.bind(Some(name(rename)), start, vec![path]);
            }
            Item::Macro(item) if item.ident.is_none() => self.visit_macro(&item.mac),
            _ => {}
        }
    }

    fn visit_impl_item_fn(&mut self, item: &'ast syn::ImplItemFn) {
        self.function(&item.attrs, &item.vis, &item.sig, &item.block);
    }

    fn visit_trait_item_fn(&mut self, item: &'ast syn::TraitItemFn) {
        item.default.iter().for_each(|body| self.function(&item.attrs, &Visibility::Inherited, &item.sig, body));
    }

    fn visit_macro(&mut self, call: &'ast syn::Macro) {
        self.macros += 1;
        if self.macros <= MAX_NESTED_MACROS {
            self.macro_items(call);
        }
        self.macros -= 1;
    }
}

impl Outline<'_> {
    fn macro_items(&mut self, call: &syn::Macro) {
        let storage = match last_segment(self.context.path(None, &call.path)) {
            "thread_local" => Storage::ThreadLocal,
            "lazy_static" => Storage::Static,
            "cfg_if" => {
                for token in call.tokens.clone() {
                    if let TokenTree::Group(arm) = token
                        && arm.delimiter() == Delimiter::Brace
                    {
                        // In a function the arms hold statements, which are no items and no errors.
                        self.items(arm.stream()).ok();
                    }
                }
                return;
            }
            // A macro that wraps whole items usually just adds attributes to them.
            _ => return call.parse_body::<syn::File>().iter().for_each(|file| self.visit_file(file)),
        };
        let entries = syn::punctuated::Punctuated::<MacroStatic, Token![;]>::parse_terminated;
        for entry in call.parse_body_with(entries).into_iter().flatten() {
            self.global(&entry.ident, &entry.ty, storage, &entry.value);
        }
    }
}
