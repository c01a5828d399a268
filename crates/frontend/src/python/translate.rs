//! Translates a Python function: its parameters, its locals and its closures.

use gpulint_ir::{Dialect, Function, FunctionKind, Name, Param, Span, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::dialects::{self, Extent, syntax_error};
use super::lex::Class;
use super::outline::takes_class;
use super::syntax::{Node, Shape, Tree};
use crate::module::Module;
use crate::module::build::{Depth, Temporaries, assign, declare};
use crate::tree::{Callable, Expr, Kind};

/// `skip` hears of the first cell of a notebook that could not be read. The other cells still are.
pub(crate) fn callable(source: &str, module: &Module, index: usize, skip: &dyn Fn(String)) -> Result<Callable, String> {
    let function = &module.items.functions[index];
    let mut temporaries = Temporaries::default();
    let error_at = |offset| syntax_error(source, module.dialect, offset);
    if function.kind != FunctionKind::Initializer {
        let tree = Tree::parse(source, module.code[index], module.dialect, Extent::Function, &error_at)?;
        let definition = tree.statements.first().copied().filter(|node| node.shape == Shape::Function);
        let definition = definition.ok_or_else(|| error_at(function.name_span.start))?;
        let mut translator = Translator::new(source, &tree, module, &mut temporaries);
        translator.class = function.record.filter(|_| takes_class(function));
        let callable = translator.function(definition, function);
        return translator.depth.check().map(|()| callable);
    }
    let (mut code, mut is_skipped) = (Vec::new(), false);
    for range in dialects::top_levels(source, module.dialect) {
        let span = Span { start: range.start as u32, end: range.end as u32, ..function.span };
        // Numbering a cell takes a search of all that comes before it.
        let first_error = |offset| if is_skipped { String::new() } else { error_at(offset) };
        let read = Tree::parse(source, span, module.dialect, Extent::TopLevel, &first_error).and_then(|tree| {
            let mut translator = Translator::new(source, &tree, module, &mut temporaries);
            let statements = translator.statements(&tree.statements);
            translator.depth.check().map(|()| statements)
        });
        match read {
            Ok(statements) => code.extend(statements),
            Err(reason) if module.dialect == Dialect::Notebook => {
                if !std::mem::replace(&mut is_skipped, true) {
                    skip(reason);
                }
                let names = words_in([&source[range]]).into_iter().filter(|&name| module.has_global(name));
                code.push(Kind::Unknown(names.map(|name| Kind::Name(name).at(span)).collect()).at(span));
            }
            Err(reason) => return Err(reason),
        }
    }
    Ok(Callable { params: Vec::new(), body: Kind::Block(code).at(function.span) })
}

/// Each once.
pub(super) fn words_in<'t>(texts: impl IntoIterator<Item = &'t str>) -> Vec<Name> {
    let mut names = Vec::new();
    for code in texts {
        crate::words::each_word(code.as_bytes(), |at, word| names.push(Name::from(&code[at..at + word.len()])));
    }
    names.sort_unstable();
    names.dedup();
    names
}

pub(super) struct Translator<'a> {
    /// The file's text.
    pub(super) source: &'a str,
    pub(super) tree: &'a Tree<'a>,
    pub(super) module: &'a Module,
    /// The function and the closures that are open. None is open at the top level.
    frames: Vec<Frame>,
    /// What the receiver is called.
    pub(super) this: Option<Name>,
    /// The class, if that is the receiver.
    pub(super) class: Option<Name>,
    /// The class whose body is being run at the top level.
    pub(super) class_body: Option<Expr>,
    pub(super) temporaries: &'a mut Temporaries,
    pub(super) depth: Depth,
}

#[derive(Default)]
struct Frame {
    locals: Vec<(Name, Type, Span)>,
    bound: FxHashSet<Name>,
    /// The locals that Cython declares as pointers.
    pointers: FxHashSet<Name>,
    /// Names that an assignment does not make local: `global`, `nonlocal` and imported ones.
    outer: FxHashSet<Name>,
    /// Locals that so far only stand for something imported, as after `rt = cupy.cuda.runtime`.
    aliases: FxHashMap<Name, Expr>,
}

impl<'a> Translator<'a> {
    fn new(source: &'a str, tree: &'a Tree<'a>, module: &'a Module, temporaries: &'a mut Temporaries) -> Self {
        let (frames, this, class, class_body, depth) = Default::default();
        Translator { source, tree, module, frames, this, class, class_body, temporaries, depth }
    }

    pub(super) fn is_cython(&self) -> bool {
        self.module.dialect == Dialect::Cython
    }

    pub(super) fn is_pointer(&self, name: Name) -> bool {
        self.frames
            .iter()
            .rfind(|frame| frame.bound.contains(&name))
            .is_some_and(|frame| frame.pointers.contains(&name))
    }

    pub(super) fn span(&self, node: Node) -> Span {
        self.tree.span(node)
    }

    pub(super) fn children(&self, node: Node) -> &'a [Node] {
        self.tree.children(node)
    }

    /// Its first token.
    pub(super) fn name(&self, node: Node) -> Name {
        self.tree.first(node).into()
    }

    pub(super) fn in_function(&self) -> bool {
        !self.frames.is_empty()
    }

    pub(super) fn is_local(&self, name: Name) -> bool {
        self.frames.iter().any(|frame| frame.bound.contains(&name))
    }

    /// The place that assigning to `name` writes, which becomes a local if Python makes it one.
    pub(super) fn bind(&mut self, name: Name, ty: Type, span: Span) -> Expr {
        match (self.frames.last_mut(), &self.class_body) {
            (Some(_), _) if self.this == Some(name) => return Kind::This.at(span),
            (Some(frame), _) => {
                frame.aliases.remove(&name);
                if !frame.outer.contains(&name) && frame.bound.insert(name) {
                    frame.pointers.extend((ty.pointers > 0).then_some(name));
                    frame.locals.push((name, ty, span));
                }
            }
            (None, Some(class)) => return Kind::Field(Box::new(class.clone()), name).at(span),
            (None, None) => {}
        }
        Kind::Name(name).at(span)
    }

    pub(super) fn leave_outside(&mut self, name: Name) {
        if let Some(frame) = self.frames.last_mut() {
            frame.outer.insert(name);
        }
    }

    /// Notes `name = value`, where this is the local's first assignment.
    pub(super) fn note_alias(&mut self, name: Name, value: &Expr) {
        let value = self.without_alias(value.clone());
        let mut root = &value;
        while let Kind::Field(base, _) = &root.kind {
            root = base;
        }
        let is_imported = matches!(root.kind, Kind::Name(root) if !self.is_local(root) && self.module.imports(root));
        if let Some(frame) = self.frames.last_mut().filter(|_| is_imported) {
            frame.aliases.insert(name, value);
        }
    }

    /// `cupy.cuda.runtime.free` for `rt.free`, so that the call can be resolved.
    pub(super) fn without_alias(&self, callee: Expr) -> Expr {
        let kind = match callee.kind {
            Kind::Field(base, name) => Kind::Field(Box::new(self.without_alias(*base)), name),
            Kind::Name(name) => {
                let frame = self.frames.iter().rfind(|frame| frame.bound.contains(&name));
                frame.and_then(|frame| frame.aliases.get(&name)).map_or(callee.kind, |alias| alias.kind.clone())
            }
            other => other,
        };
        kind.at(callee.span)
    }

    fn function(&mut self, node: Node, function: &Function) -> Callable {
        let mut written = self.parameters(node);
        if function.kind != FunctionKind::Free && written.first().is_some_and(|first| !first.is_splat) {
            self.this = Some(written.remove(0).name);
        }
        self.enter(&function.params, &written);
        let code = self.children(node).last().map(|&body| self.statements(self.children(body))).unwrap_or_default();
        self.leave(function.params.clone(), &written, code, function.span)
    }

    /// A lambda or a nested `def`.
    pub(super) fn closure(&mut self, node: Node) -> Expr {
        let (span, written, this) = (self.span(node), self.parameters(node), self.this);
        let (mut params, mut code) = (Vec::new(), Vec::new());
        for param in written.iter().filter(|param| !param.is_splat) {
            // `lambda s=s: destroy(s)` is how Python captures a value, and no caller passes `s`.
            let captures =
                param.default.is_some_and(|value| matches!(self.tree.tokens(value), [only] if param.name == only.text));
            let name = if captures { Name::default() } else { param.name };
            params.push(Param { name, ty: Type::default(), has_default: param.default.is_some(), default_flag: None });
            let is_capture =
                |value: &Node| node.shape == Shape::Lambda && matches!(value.shape, Shape::Word | Shape::Attribute);
            if let Some(value) = param.default.filter(|value| !captures && is_capture(value)) {
                code.push(assign(Kind::Name(name).at(span), self.expression(value), span));
            }
        }
        self.this = this.filter(|&this| params.iter().all(|param| param.name != this));
        self.enter(&params, &written);
        match self.children(node).last().copied() {
            Some(body) if node.shape == Shape::Lambda => {
                code.push(Kind::Yield(Box::new(self.expression(body))).at(self.span(body)));
            }
            Some(body) => code.extend(self.statements(self.children(body))),
            None => {}
        }
        let callable = self.leave(params, &written, code, span);
        self.this = this;
        Kind::Closure(Box::new(callable)).at(span)
    }

    fn enter(&mut self, params: &[Param], written: &[Parameter]) {
        let splats = written.iter().filter(|param| param.is_splat).map(|param| param.name);
        let bound = params.iter().map(|param| param.name).chain(splats).collect();
        let pointers = params.iter().filter(|param| param.ty.pointers > 0).map(|param| param.name).collect();
        self.frames.push(Frame { bound, pointers, ..Frame::default() });
    }

    fn leave(&mut self, params: Vec<Param>, written: &[Parameter], code: Vec<Expr>, span: Span) -> Callable {
        let locals = self.frames.pop().unwrap_or_default().locals;
        let splats = written.iter().filter(|param| param.is_splat);
        let splats =
            splats.map(|param| declare(param.name, Type::default(), Some(Kind::Opaque(Vec::new()).at(span)), span));
        let locals = locals.into_iter().map(|(name, ty, span)| declare(name, ty, None, span));
        Callable { params, body: Kind::Block(splats.chain(locals).chain(code).collect()).at(span) }
    }

    fn parameters(&self, definition: Node) -> Vec<Parameter> {
        let read = |&node: &Node| {
            let name = self.tree.tokens(node).iter().find(|token| token.class == Class::Word)?.text.into();
            let is_splat = self.tree.first(node).starts_with('*');
            Some(Parameter { name, is_splat, default: self.children(node).first().copied() })
        };
        self.children(definition).iter().filter(|node| node.shape == Shape::Parameter).filter_map(read).collect()
    }
}

struct Parameter {
    name: Name,
    /// `*args` or `**options`, which are locals of unknown value.
    is_splat: bool,
    default: Option<Node>,
}
