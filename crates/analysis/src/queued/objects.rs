//! Objects that a function makes and ends, and whose end releases memory that they own.

use gpulint_ir::{FunctionId, FunctionKind, Language, Storage};

use super::Queued;
use super::regions::Region;
use super::releases::Order;
use super::streams::Stream;
use super::waits::{deleters, destructors};
use crate::index::Search;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand, Step, Target};

/// The call that makes a local one of a library's buffers, which its end frees in a stream's order.
pub(super) fn ordered_buffer<'m, 'a>(mir: &'m Mir<'a>, local: &AccessPath) -> Option<(OpId, &'m Call<'a>)> {
    let made = mir.sole_definition(local)?;
    let call = mir.ops[made].call().filter(|call| mir.work(call).is_some_and(|it| it.frees_result()))?;
    Some((made, call))
}

/// Whether only the libraries' calls and `delete` are given a local object, so that it ends as it was made.
fn stays_as_made(mir: &Mir, object: &AccessPath) -> bool {
    let keeps = |&op: &OpId| match &mir.ops[op].kind {
        OpKind::Call(call) if call.api.is_some() || call.is_vendor || mir.work(call).is_some() => true,
        OpKind::Call(call) if matches!(mir.target(call), Target::Delete) => true,
        OpKind::Drop(_) | OpKind::Test { .. } => true,
        _ => {
            !mir.ops[op].inputs().contains(object)
                && mir.ops[op].dest().is_none_or(|it| it.base != object.base || it.is_bare())
        }
    };
    mir.sole_definition(object).is_some() && mir.ops_on(object.base).iter().all(keeps)
}

impl<'a> Queued<'a> {
    /// How the end of the local that owns a region releases it, at a `delete` or, with `None`, at the end of its scope.
    pub(super) fn release_at_end(&'a self, mir: &'a Mir<'a>, region: &Region, delete: Option<OpId>) -> Option<Order> {
        let local = region.place.base_local().filter(|_| mir.language == Language::C && region.behind)?;
        let (object, about) = (AccessPath::local(local), &mir.body.locals[local]);
        if region.place.many || about.storage != Storage::Automatic || about.ty.reference {
            return None;
        }
        if region.place.is_bare() {
            let (made, call) = ordered_buffer(mir, &object).filter(|_| delete.is_none())?;
            let is_on_stack = matches!(mir.target(call), Target::Construct { heap: false, .. });
            let stream = self.stream_at(mir, made, call, mir.work(call)?.on.as_ref());
            return (is_on_stack && stays_as_made(mir, &object)).then_some(Order::After(stream));
        }
        let (made, _) = self.constructor(mir, &object)?;
        let is_on_heap = matches!(mir.target(mir.ops[made].call()?), Target::Construct { heap: true, .. });
        let enders = match delete.and_then(|op| mir.ops[op].call()) {
            Some(call) if call.args == [Operand::Path(object)] => deleters(mir, call),
            None if !is_on_heap => destructors(mir, local),
            _ => return None,
        };
        let field = AccessPath::new(Base::This).join(region.place.steps());
        let order = enders.iter().find_map(|&id| self.sure_release(self.index.mirs.of(id), &field))?;
        let in_caller = |stream| match stream {
            Stream::At(own) if own.base == Base::This => {
                self.stream(mir, delete.unwrap_or(made + 1), &Operand::Path(object.join(own.steps())))
            }
            Stream::Ambient => stream,
            _ => Stream::Unknown,
        };
        (stays_as_made(mir, &object) && !enders.iter().any(|&id| self.may_wait(id))).then(|| order.map(in_caller))
    }

    /// Where the classes are named whose destructors free memory in a stream's order.
    pub(super) fn naming_ordered_owners(&self, language: Language) -> Search {
        if language != Language::C {
            return Search::default();
        }
        let frees = self.index.working(language, |it| it.frees.is_some() && it.on.is_some() && !it.frees_result());
        let functions = frees.files().flat_map(|file| self.index.functions_in(&frees, file));
        let (resolver, program) = (self.index.resolver, self.index.resolver.program);
        let frees_in_order = |&id: &FunctionId| {
            let mir = self.index.mirs.of(id);
            mir.calls().filter_map(|(_, call)| mir.work(call)).any(|it| it.frees.is_some() && it.on.is_some())
        };
        let owners = functions
            .filter(|&id| program.function(id).kind == FunctionKind::Destructor)
            .filter(frees_in_order)
            .filter_map(|id| resolver.record_of_function(id));
        self.index.spelling(language, owners.map(|it| (program.record(it).name, None)))
    }

    pub(super) fn is_field_of_own_object(&'a self, mir: &'a Mir<'a>, place: &AccessPath) -> bool {
        place.last_field().is_some() && self.constructor(mir, &AccessPath::new(place.base)).is_some()
    }

    /// The call that makes a local object, and the one constructor that it runs.
    fn constructor(&'a self, mir: &'a Mir<'a>, object: &AccessPath) -> Option<(OpId, FunctionId)> {
        let made = mir.sole_definition(object)?;
        let Target::Construct { constructors, .. } = mir.target(mir.ops[made].call()?) else { return None };
        let [id] = constructors[..] else { return None };
        Some((made, id))
    }

    /// For a field of a local object that only constructors assign: where the object is made, and what it is given for it.
    pub(super) fn given_to_constructor(&'a self, mir: &'a Mir<'a>, path: &AccessPath) -> Option<(OpId, Operand)> {
        let [Step::Field(name)] = *path.steps() else { return None };
        let (object, field) = (path.prefix(0), AccessPath::member(name));
        let (made, id) = self.constructor(mir, &object).filter(|_| mir.language == Language::C && !path.many)?;
        let writers = |mir: &'a Mir<'a>, place: AccessPath| {
            mir.ops_naming(name).iter().map(move |&op| &mir.ops[op]).filter(move |op| op.may_write(&place))
        };
        let constructor = self.index.mirs.of(id);
        let [OpKind::Copy { from: Operand::Path(from), .. }] =
            Vec::from_iter(writers(constructor, field).map(|op| &op.kind))[..]
        else {
            return None;
        };
        let is_fixed = |&id: &FunctionId| {
            mir.program.function(id).kind == FunctionKind::Constructor
                || !self.index.names(id, &name)
                || writers(self.index.mirs.of(id), field).next().is_none()
        };
        let given = mir.argument_in_caller(mir.ops[made].call()?, (constructor, 0), from)?;
        (from.as_local().is_some()
            && writers(mir, *path).all(|op| op.dest() == Some(object))
            && mir.resolver.members(constructor.record?).iter().all(is_fixed))
        .then_some((made, given))
    }
}
