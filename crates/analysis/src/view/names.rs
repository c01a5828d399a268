//! What the names in one function mean: their canonical paths and their types.

use gpulint_ir::{Callee, FunctionKind, GlobalId, InstrKind, ItemId, Language, LocalId, Name, Operand, Place};
use gpulint_ir::{Projection, Root, Storage, Value, last_segment};

use super::{Alias, Target, View};
use crate::engine::Engine;
use crate::naming;
use crate::path::{Base, Path, Step, Val};
use crate::types::Typed;

/// How many `auto` locals in a row are followed to find a type.
const INFERENCE_DEPTH: usize = 4;

impl<'a> Engine<'a> {
    pub(crate) fn value(&self, view: &View<'a>, operand: &Operand) -> Val {
        match operand {
            Operand::Place(place) => {
                if let Some(&Alias::Value(value)) = place.as_local().and_then(|local| view.aliases[local].as_deref()) {
                    return value;
                }
                self.constant(view, place).unwrap_or_else(|| Val::Path(self.path(view, place)))
            }
            Operand::Address(place) => Val::Address(self.path(view, place)),
            Operand::Int(value) => Val::Int(*value),
            Operand::Closure(unit) => Val::Closure(*unit),
            Operand::Text(text) => Val::Constant(*text),
            Operand::Unknown => Val::Unknown,
        }
    }

    fn constant(&self, view: &View<'a>, place: &Place) -> Option<Val> {
        let Root::Named(root) = place.root else { return None };
        let name = match place.projections.last() {
            None => last_segment(root),
            Some(Projection::Field(name)) if view.language == Language::Python => name.as_str(),
            Some(_) => return None,
        };
        if naming::is_success(name) {
            return Some(Val::Int(0));
        }
        let variable = || {
            self.is_in_sight(view.file(), root) && self.global(view, root).is_some()
                || view.record.is_some_and(|r| self.field(r, root).is_some())
        };
        (naming::looks_constant(name) && !variable()).then(|| Val::Constant(name.into()))
    }

    pub(crate) fn path(&self, view: &View<'a>, place: &Place) -> Path {
        let mut projections = &place.projections[..];
        let mut path = match place.root {
            Root::This => Path::new(Base::This),
            Root::Named(name) => self.named(view, name),
            Root::Local(local) if view.body.locals[local].storage != Storage::Automatic => {
                Path::new(Base::Static(view.id, local))
            }
            Root::Local(local) => match (view.aliases[local].as_deref().copied(), projections.first()) {
                (Some(Alias::Value(Val::Address(path))), Some(Projection::Deref)) => {
                    projections = &projections[1..];
                    path
                }
                (Some(Alias::Value(Val::Address(path) | Val::Path(path))), _)
                | (Some(Alias::Pointee(path)), Some(_)) => path,
                _ => Path::local(local),
            },
        };
        for projection in projections {
            path = match projection {
                Projection::Deref if path == Path::new(Base::This) => path,
                Projection::Deref => path.then(Step::Element),
                Projection::Index(Operand::Int(index @ 0..=0xffff)) => path.then(Step::Index(*index as u32)),
                Projection::Index(_) => path.any_element(),
                Projection::Field(name)
                    if view.language == Language::C && matches!(name.as_str(), "first" | "second") =>
                {
                    path.then(Step::Element)
                }
                Projection::Field(name) => path.then(Step::Field(*name)),
            };
        }
        path
    }

    fn named(&self, view: &View<'a>, name: Name) -> Path {
        let global = Path::new(Base::Global(name));
        if view.language != Language::C || view.function.record.is_none() {
            return global;
        }
        let member = Path::new(Base::This).then(Step::Field(last_segment(name).into()));
        match view.record.and_then(|record| self.field(record, last_segment(name).into())) {
            Some((_, field)) if field.storage == Storage::Automatic => member,
            Some(_) => Path::new(Base::Global(last_segment(name).into())),
            // A field of a base that is out of sight.
            None if view.function.kind != FunctionKind::Free
                && !name.contains(':')
                && self.model(view.file(), name).is_none()
                && !self.models.is_vendor_call(&name)
                && self.lookup(view.file(), &view.function.scope, name).is_empty() =>
            {
                member
            }
            None => global,
        }
    }

    /// The variable that a name means, by its definition where that is in sight.
    pub(crate) fn global(&self, view: &View<'a>, name: Name) -> Option<GlobalId> {
        let items = self.lookup(view.file(), &view.function.scope, name);
        let globals = items.iter().filter_map(|item| if let ItemId::Global(id) = item { Some(*id) } else { None });
        globals.min_by_key(|&id| self.program.global(id).is_declaration)
    }

    /// A function or module written as a value, such as `cudart.cudaFree`.
    pub(crate) fn dotted(&self, path: &Path) -> Option<Name> {
        let Base::Global(root) = path.base else { return None };
        let names: Vec<&str> =
            std::iter::once(root).chain(path.fields().map(|(_, name)| name)).map(|n| n.as_str()).collect();
        (!path.is_element()).then(|| names.join("::").into())
    }

    /// The variable or field that a path ends in.
    pub(crate) fn symbol(&self, view: &View<'a>, path: &Path) -> Name {
        let written = path.fields().rev().map(|(_, name)| name).find(|name| !naming::is_positional(name.as_str()));
        written.unwrap_or_else(|| match path.base {
            Base::Local(_) if view.is_temporary(path) => Name::default(),
            Base::Local(local) => view.body.locals[local].name,
            Base::Static(function, local) => self.program.body(function).locals[local].name,
            Base::Global(name) => last_segment(name).into(),
            Base::This => "self".into(),
            Base::Return => Name::default(),
        })
    }

    pub(crate) fn type_of(&self, view: &View<'a>, path: &Path) -> Option<Typed<'a>> {
        self.type_within(view, path, INFERENCE_DEPTH)
    }

    pub(super) fn type_within(&self, view: &View<'a>, path: &Path, depth: usize) -> Option<Typed<'a>> {
        let base = match path.base {
            Base::This => Typed::of_record(view.record?),
            Base::Return => self.returned_type(view.id)?,
            Base::Local(local) => self.local_type(view, local, depth)?,
            Base::Static(function, local) if function == view.id => self.local_type(view, local, depth)?,
            Base::Static(function, local) => {
                let scope = &self.program.function(function).scope;
                Typed::new(&self.program.body(function).locals[local].ty, function.file, scope)?
            }
            Base::Global(name) => match view.record.and_then(|record| self.field(record, name)) {
                Some((record, field)) if view.language == Language::C => self.field_type(record, field)?,
                _ => {
                    let id = self.global(view, name)?;
                    let global = self.program.global(id);
                    Typed::new(&global.ty, id.file, &global.scope)?
                }
            },
        };
        path.steps().iter().try_fold(base, |typed, step| match step {
            Step::Field(name) => {
                let (record, field) = self.field(self.inner_record(typed)?, *name)?;
                self.field_type(record, field)
            }
            Step::Index(_) | Step::Element => self.element(typed),
        })
    }

    fn returned_type(&self, id: gpulint_ir::FunctionId) -> Option<Typed<'a>> {
        let function = self.program.function(id);
        let is_self = |ty: &gpulint_ir::Type| ty.name == "Self";
        if is_self(&function.returns) || function.returns.args.first().is_some_and(is_self) {
            return self.record_of_function(id).map(Typed::of_record);
        }
        Typed::new(&function.returns, id.file, &function.scope)
    }

    fn local_type(&self, view: &View<'a>, local: LocalId, depth: usize) -> Option<Typed<'a>> {
        view.typed(&view.body.locals[local].ty).or_else(|| {
            let depth = depth.checked_sub(1)?;
            view.definitions[local].iter().take(3).find_map(|instr| match &instr.kind {
                InstrKind::Assign(_, Value::Use(Operand::Place(from))) => {
                    self.type_within(view, &self.path(view, from), depth)
                }
                InstrKind::Assign(_, Value::Use(Operand::Address(from))) => {
                    self.type_within(view, &self.path(view, from), depth).map(Typed::pointer)
                }
                InstrKind::Assign(_, Value::Aggregate(ty, _)) => view.typed(ty),
                InstrKind::Call(call) => self.result_type(view, call, depth),
                _ => None,
            })
        })
    }

    fn result_type(&self, view: &View<'a>, call: &'a gpulint_ir::Call, depth: usize) -> Option<Typed<'a>> {
        match self.resolve(view, call, depth) {
            Target::Construct { typed, heap, .. } => typed.map(|typed| if heap { typed.pointer() } else { typed }),
            Target::Functions(targets) if targets.certain => self.returned_type(*targets.functions.first()?),
            _ => match (&call.callee, view.language) {
                // `unwrap`, `lock` and their kin give what the receiver holds.
                (Callee::Method(receiver, _), Language::Rust) => {
                    self.element(self.type_within(view, &self.path(view, receiver), depth)?)
                }
                _ => None,
            },
        }
    }
}
