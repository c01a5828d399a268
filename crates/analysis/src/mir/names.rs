//! What the names in one function mean: their canonical paths and their types.

use std::cell::RefCell;

use gpulint_ir::{self as ir, Callee, FunctionId, FunctionKind, GlobalId, InstrKind, Language, LocalId, Name, Place};
use gpulint_ir::{Projection, RecordId, Root, Storage, Value, last_segment};

use super::{AccessPath, Base, Binding, Mir, Operand, Step, Subscript, Target, is_positional};
use crate::heuristics;
use crate::models::Role;
use crate::resolve::{Typed, as_global};

/// How many `auto` locals or temporaries in a row are followed.
const DEPTH: usize = 4;
/// How many locals' types may wait for one another.
const MAX_INFERRED: usize = 12;

thread_local! {
    /// The locals whose types are being worked out. In `it = it->second.next()`, the path needs the type that it gives.
    static INFERRING: RefCell<Vec<(FunctionId, LocalId)>> = const { RefCell::new(Vec::new()) };
}

/// Ends the innermost of those, even if the check is cancelled meanwhile.
struct Close;

impl Drop for Close {
    fn drop(&mut self) {
        INFERRING.with_borrow_mut(Vec::pop);
    }
}

impl<'a> Mir<'a> {
    pub(crate) fn operand(&self, operand: &ir::Operand) -> Operand {
        match operand {
            ir::Operand::Place(place) => {
                if let Some(&Binding::Value(value)) = place.as_local().and_then(|local| self.bindings[local].as_deref())
                {
                    return value;
                }
                self.constant(place).unwrap_or_else(|| Operand::Path(self.path(place)))
            }
            ir::Operand::Address(place) => Operand::Address(self.path(place)),
            ir::Operand::Int(value) => Operand::Int(*value),
            ir::Operand::Closure(unit) => Operand::Closure(*unit),
            ir::Operand::Text(text) => Operand::Constant(*text),
            ir::Operand::Unknown => Operand::Unknown,
        }
    }

    fn constant(&self, place: &Place) -> Option<Operand> {
        let Root::Named(root) = place.root else { return None };
        let name = match place.projections.last() {
            None => last_segment(root),
            Some(Projection::Field(name)) if self.language == Language::Python => name.as_str(),
            Some(_) => return None,
        };
        if heuristics::is_success(name) || root.contains(':') && name.eq_ignore_ascii_case("success") {
            return Some(Operand::Int(0));
        }
        let is_defined = || {
            let is_variable = |item: &ir::ItemId| as_global(item).is_none_or(|id| !self.is_constant_global(id));
            self.resolver.is_in_sight(self.file(), root)
                && self.lookup(root).iter().any(is_variable)
                && (place.projections.is_empty() || self.global(root).is_some())
                || self.record.is_some_and(|record| self.resolver.field(record, root).is_some())
        };
        (heuristics::looks_constant(name) && !is_defined()).then(|| Operand::Constant(name.into()))
    }

    fn is_constant_global(&self, id: GlobalId) -> bool {
        let ty = &self.program.global(id).ty;
        self.language == Language::C && ty.constant && ty.pointers == 0 && !ty.array
    }

    pub(crate) fn lookup(&self, path: Name) -> std::sync::Arc<[ir::ItemId]> {
        self.resolver.lookup(self.file(), &self.function.scope, path)
    }

    pub(crate) fn path(&self, place: &Place) -> AccessPath {
        let mut projections = &place.projections[..];
        let mut path = match place.root {
            Root::This => AccessPath::new(Base::This),
            Root::Named(name) => self.named(name),
            Root::Local(local) if self.body.locals[local].storage != Storage::Automatic => {
                AccessPath::new(Base::Static(self.id, local))
            }
            Root::Local(local) => match (self.bindings[local].as_deref().copied(), projections.first()) {
                (Some(Binding::Value(Operand::Address(path))), Some(Projection::Deref)) => {
                    projections = &projections[1..];
                    path
                }
                (Some(Binding::Value(Operand::Address(path) | Operand::Path(path))), _)
                | (Some(Binding::Pointee(path)), Some(_)) => path,
                _ => AccessPath::local(local),
            },
        };
        for projection in projections {
            path = match projection {
                Projection::Deref if path == AccessPath::new(Base::This) => path,
                Projection::Deref => path.then(Step::Element),
                Projection::Index(ir::Operand::Int(index @ 0..=0xffff)) => path.then(
                    self.bound_field(place, &path, *index as usize).map_or(Step::Index(*index as u32), Step::Field),
                ),
                Projection::Index(ir::Operand::Unknown) => path.element(Subscript::current(std::ptr::from_ref(place))),
                Projection::Index(index) => path.element(self.subscript(index, DEPTH)),
                Projection::Field(name) if self.is_pair_part(&path, *name) => path.element(Subscript::constant(name)),
                Projection::Field(name) => path.then(Step::Field(*name)),
            };
        }
        path
    }

    /// The field that a structured binding names by its position.
    fn bound_field(&self, place: &Place, whole: &AccessPath, position: usize) -> Option<Name> {
        let Root::Local(local) = place.root else { return None };
        let is_unpacked = self.language == Language::C
            && place.projections.len() == 1
            && self.body.locals[local].name.starts_with('$');
        let typed = is_unpacked.then(|| self.type_of(whole))?.filter(|it| !it.is_indirect())?;
        let fields = &self.program.record(self.resolver.record_of(typed)?).fields;
        fields.iter().filter(|it| it.storage == Storage::Automatic).nth(position).map(|it| it.name)
    }

    /// Keys and values share a container's one cell, unless the project's own record has a field of that name.
    fn is_pair_part(&self, whole: &AccessPath, name: Name) -> bool {
        let is_declared = || self.record_at(whole).is_some_and(|record| self.resolver.field(record, name).is_some());
        self.language == Language::C && self.models.name_is(&name, Role::PairPart) && !is_declared()
    }

    /// The value number of an index. Temporaries are looked into, since each mention of `a[i + 1]` has its own.
    pub(super) fn subscript(&self, index: &ir::Operand, depth: usize) -> Subscript {
        let temporary = match index {
            ir::Operand::Place(place) => place.as_local().filter(|&local| self.body.locals[local].name.is_empty()),
            _ => None,
        };
        match (temporary.map(|local| &self.definitions[local][..]), self.operand(index)) {
            (Some([ir::Instr { kind: InstrKind::Assign(_, Value::Arithmetic(kind, parts)), .. }]), _) if depth > 0 => {
                let kind = Subscript::constant(*kind as u8);
                parts.iter().fold(kind, |all, part| all.and(self.subscript(part, depth - 1)))
            }
            (Some([ir::Instr { kind: InstrKind::Assign(_, Value::Use(ir::Operand::Text(text))), .. }]), _) => {
                Subscript::constant(Operand::Constant(*text))
            }
            (_, Operand::Path(path)) if !self.is_temporary(&path) => Subscript::variable(&path),
            (_, constant @ (Operand::Int(_) | Operand::Constant(_))) => Subscript::constant(constant),
            _ => Subscript::default(),
        }
    }

    fn named(&self, name: Name) -> AccessPath {
        let global = AccessPath::new(Base::Global(name));
        if self.language != Language::C || self.function.record.is_none() {
            return global;
        }
        let field = Name::from(last_segment(name));
        match self.record.and_then(|record| self.resolver.field(record, field)) {
            Some((_, declared)) if declared.storage == Storage::Automatic => AccessPath::member(field),
            Some(_) => AccessPath::new(Base::Global(field)),
            // A field of a base that is out of sight.
            None if self.function.kind != FunctionKind::Free
                && !name.contains(':')
                && self.resolver.model(self.file(), name).is_none()
                && !self.models.is_vendor_call(&name)
                && self.lookup(name).is_empty() =>
            {
                AccessPath::member(field)
            }
            None => global,
        }
    }

    /// The variable that a name means, by its definition where that is in sight.
    pub(crate) fn global(&self, name: Name) -> Option<GlobalId> {
        self.lookup(name).iter().filter_map(as_global).min_by_key(|&id| self.program.global(id).is_declaration)
    }

    /// A function or module written as a value, such as `cudart.cudaFree`.
    pub(crate) fn dotted(&self, path: &AccessPath) -> Option<Name> {
        let Base::Global(root) = path.base else { return None };
        if path.is_bare() {
            return Some(root);
        }
        let names: Vec<&str> = [root].into_iter().chain(path.fields().map(|it| it.1)).map(|it| it.as_str()).collect();
        (!path.is_element()).then(|| names.join("::").into())
    }

    /// The variable or field that a path ends in.
    pub(crate) fn symbol(&self, path: &AccessPath) -> Name {
        let written = path.fields().rev().map(|(_, name)| name).find(|name| !is_positional(name));
        written.unwrap_or_else(|| match path.base {
            Base::Local(local) if !self.is_temporary(path) => self.body.locals[local].name,
            Base::Static(function, local) => self.program.body(function).locals[local].name,
            Base::Global(name) => last_segment(name).into(),
            Base::This => "self".into(),
            _ => Name::default(),
        })
    }

    pub(crate) fn type_of(&self, path: &AccessPath) -> Option<Typed<'a>> {
        self.type_within(path, DEPTH)
    }

    /// Whether a C++ variable holds one value or none.
    pub(crate) fn is_optional(&self, path: &AccessPath) -> bool {
        self.language == Language::C
            && self.type_of(path).is_some_and(|it| !it.is_indirect() && self.resolver.type_is(it, Role::Optional))
    }

    /// The record that a place is, points at or contains.
    pub(crate) fn record_at(&self, path: &AccessPath) -> Option<RecordId> {
        self.resolver.inner_record(self.type_of(path)?)
    }

    pub(super) fn type_within(&self, path: &AccessPath, depth: usize) -> Option<Typed<'a>> {
        let (resolver, program) = (self.resolver, self.program);
        let base = match path.base {
            Base::This => Typed::of_record(self.record?),
            Base::Return => self.returned_type(self.id)?,
            Base::Local(local) => self.local_type(local, depth)?,
            Base::Static(function, local) if function == self.id => self.local_type(local, depth)?,
            Base::Static(function, local) => {
                Typed::new(&program.body(function).locals[local].ty, function.file, &program.function(function).scope)?
            }
            Base::Global(name) => match self.record.and_then(|record| resolver.field(record, name)) {
                Some((record, field)) if self.language == Language::C => resolver.field_type(record, field)?,
                _ => {
                    let id = self.global(name)?;
                    Typed::new(&program.global(id).ty, id.file, &program.global(id).scope)?
                }
            },
            Base::Expression(_) | Base::Spare | Base::Opaque => return None,
        };
        path.steps().iter().try_fold(base, |typed, step| match step {
            Step::Field(name) => {
                let (record, field) = resolver.field(resolver.inner_record(typed)?, *name)?;
                resolver.field_type(record, field)
            }
            Step::Index(_) | Step::Element => resolver.element(typed),
            Step::Accessor(_) => None,
        })
    }

    fn returned_type(&self, id: FunctionId) -> Option<Typed<'a>> {
        let function = self.program.function(id);
        let is_self = |ty: &ir::Type| ty.name == "Self";
        if is_self(&function.returns) || function.returns.args.first().is_some_and(is_self) {
            return self.resolver.record_of_function(id).map(Typed::of_record);
        }
        Typed::new(&function.returns, id.file, &function.scope)
    }

    fn local_type(&self, local: LocalId, depth: usize) -> Option<Typed<'a>> {
        self.typed(&self.body.locals[local].ty).or_else(|| {
            let (depth, key) = (depth.checked_sub(1)?, (self.id, local));
            if INFERRING.with_borrow(|open| open.len() == MAX_INFERRED || open.contains(&key)) {
                return None;
            }
            INFERRING.with_borrow_mut(|open| open.push(key));
            let _close = Close;
            self.definitions[local].iter().take(3).find_map(|instr| self.assigned_type(instr, depth))
        })
    }

    fn assigned_type(&self, instr: &'a ir::Instr, depth: usize) -> Option<Typed<'a>> {
        match &instr.kind {
            InstrKind::Assign(_, Value::Use(ir::Operand::Place(from))) => self.type_within(&self.path(from), depth),
            InstrKind::Assign(_, Value::Use(ir::Operand::Address(from))) => {
                self.type_within(&self.path(from), depth).map(Typed::pointer)
            }
            InstrKind::Assign(_, Value::Aggregate(ty, _)) => self.typed(ty),
            InstrKind::Call(call) => self.result_type(call, depth),
            _ => None,
        }
    }

    fn result_type(&self, call: &'a ir::Call, depth: usize) -> Option<Typed<'a>> {
        match self.resolve(call, depth) {
            Target::Construct { typed, heap, .. } => typed.map(|typed| if heap { typed.pointer() } else { typed }),
            Target::Functions { functions, certain: true } => self.returned_type(*functions.first()?),
            _ => match (&call.callee, self.language) {
                // `unwrap`, `lock` and their kin give what the receiver holds.
                (Callee::Method(receiver, _), Language::Rust) => {
                    self.resolver.element(self.type_within(&self.path(receiver), depth)?)
                }
                _ => None,
            },
        }
    }
}
