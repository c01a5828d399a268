//! How the class or module that keeps a side stream orders it, across all its functions.

use gpulint_ir::{FunctionId, Name};

use super::Queued;
use super::streams::{Stream, gives};
use super::waits::{Wait, is_incidental};
use crate::index::Point;
use crate::mir::{AccessPath, Base, Mir, OpKind, Operand, Test};
use crate::models::Gives;

#[derive(Clone, Copy, Default)]
pub(super) struct Protocol {
    /// The side stream is made to wait for another, or may be.
    pub(super) forks: bool,
    /// Another stream is made to wait for it, or may be.
    pub(super) joins: bool,
    pub(super) host_waits: bool,
    pub(super) records: bool,
}

impl<'a> Queued<'a> {
    /// The functions of the class that has the stream in a field, or of the module that has it in a global. For any
    /// other stream, the function alone.
    pub(super) fn keepers(&'a self, mir: &'a Mir<'a>, stream: Stream) -> Vec<FunctionId> {
        let mut keepers = match stream {
            Stream::At(AccessPath { base: Base::This, .. }) => {
                let lineage = mir.record.map(|record| mir.resolver.lineage(record)).unwrap_or_default();
                lineage.iter().flat_map(|&it| mir.resolver.members(it)).copied().collect()
            }
            _ => {
                own_name(mir, stream).map_or(Vec::new(), |it| self.index.naming_in(mir.language, &[it], &[mir.file()]))
            }
        };
        keepers.extend(Some(mir.id).filter(|id| !keepers.contains(id)));
        keepers
    }

    pub(super) fn protocol(&'a self, mir: &'a Mir<'a>, stream: Stream) -> Protocol {
        let (keepers, mut protocol) = (self.keepers(mir, stream), Protocol::default());
        for keeper in keepers.iter().map(|&id| self.index.mirs.of(id)) {
            for (op, call) in keeper.calls() {
                let may_be = |other| other == stream || other == Stream::Unknown;
                protocol.records |= keeper.work(call).is_some_and(|it| it.records.is_some());
                match self.wait(keeper, op) {
                    Wait::Orders { waiter, after } => {
                        let at = Point { mir: keeper, op };
                        protocol.forks |= may_be(waiter) && !self.is_idle_wait(at, stream, &keepers);
                        protocol.joins |= may_be(after);
                    }
                    // Its own functions are read in their turn.
                    Wait::Inside if keeper.target(call).functions().iter().any(|it| keepers.contains(it)) => {}
                    Wait::For(_) if is_incidental(keeper, op) => {}
                    Wait::For(_) | Wait::Inside => protocol.host_waits = true,
                    Wait::No | Wait::Unseen => {}
                }
            }
        }
        protocol
    }

    /// Whether a wait orders nothing: its event is only ever recorded on the stream itself, or is an optional parameter
    /// that no call gives.
    fn is_idle_wait(&'a self, wait: Point<'a>, stream: Stream, keepers: &[FunctionId]) -> bool {
        let mir = wait.mir;
        let awaited =
            wait.call().and_then(|call| call.at(mir.work(call).filter(|it| !it.after_stream)?.after.as_ref()?));
        let Some(Operand::Path(event)) = awaited else { return false };
        if let Some(local) = event.as_local() {
            let is_optional = mir.body.locals[local].unit == 0
                && mir.definitions[local].is_empty()
                && mir.parameter(local).and_then(|at| mir.function.params.get(at)).is_some_and(|it| it.has_default);
            let gives_it =
                |at: &Point<'a>| at.call().is_some_and(|it| at.mir.argument_in_caller(it, (mir, 0), &event).is_some());
            return is_optional && mir.record.is_none() && !self.index.callers(mir.id).calls.iter().any(gives_it);
        }
        let mut streams = Vec::new();
        for keeper in self.index.naming_in(mir.language, &[mir.symbol(&event)], &[mir.file()]) {
            let keeper = self.index.mirs.of(keeper);
            for (op, about) in keeper.ops.iter().enumerate().filter(|it| it.1.paths().any(|it| it == event)) {
                match about.call().and_then(|call| Some((call, keeper.work(call)?))) {
                    Some((call, work)) if work.records.is_some() => {
                        let is_kept = keepers.contains(&keeper.id);
                        streams.push(is_kept.then(|| self.stream_at(keeper, op, call, work.on.as_ref())));
                    }
                    Some(_) => {}
                    None if about.call().is_some() && about.dest() == Some(event) => {}
                    None if matches!(about.kind, OpKind::Test { .. } | OpKind::Copy { from: Operand::Int(0), .. }) => {}
                    None => return false,
                }
            }
        }
        !streams.is_empty() && streams.iter().all(|&it| it == Some(stream))
    }

    pub(super) fn is_never_awaited(&'a self, mir: &'a Mir<'a>, stream: Stream) -> bool {
        let protocol = self.protocol(mir, stream);
        let is_field = matches!(stream, Stream::At(AccessPath { base: Base::This, .. }));
        is_field && !protocol.joins && !protocol.host_waits && !protocol.records && self.is_private(mir, stream)
    }

    /// Whether only its keepers name the stream, and only to make it and in the library's own calls.
    pub(super) fn is_private(&'a self, mir: &'a Mir<'a>, stream: Stream) -> bool {
        let (Stream::At(place), Some(name)) = (stream, own_name(mir, stream)) else { return false };
        let keepers = self.keepers(mir, stream);
        let only_queues = |keeper: &'a Mir<'a>| {
            keeper.ops_naming(name).iter().map(|&op| &keeper.ops[op]).all(|op| match &op.kind {
                OpKind::Call(call) => keeper.work(call).is_some_and(|it| {
                    matches!(it.gives, Some(Gives::Stream | Gives::Scope)) || it.synchronises() || it.keeps.is_some()
                }),
                OpKind::Test { test, .. } => matches!(**test, Test::Compare(..)),
                _ => op.dest() == Some(place),
            })
        };
        let reaches_in = |other: &'a Mir<'a>| {
            let is_foreign = |path: AccessPath| match path.base {
                Base::Global(own) if place.is_bare() && own == name => {
                    other.global(name).is_none_or(|it| it.file == mir.file())
                }
                _ => path.fields().any(|(at, it)| it == name && (at > 0 || path.base != Base::This)),
            };
            other.ops_naming(name).iter().any(|&op| other.ops[op].paths().any(is_foreign))
        };
        let is_heir = |other: &Mir| {
            let inherits = |record| mir.resolver.lineage(record).iter().any(|&it| Some(it) == mir.record);
            place.base == Base::This && other.record.is_some_and(inherits)
        };
        let is_near = |file| file == mir.file() || mir.program.may_share(mir.file(), file);
        self.origins(mir, 0, &Operand::Path(place)).into_iter().all(|it| gives(it) == Some(Gives::Stream))
            && self.index.naming(mir.language, &[name], &is_near).into_iter().all(|id| {
                let namer = self.index.mirs.of(id);
                if keepers.contains(&id) { only_queues(namer) } else { !reaches_in(namer) && !is_heir(namer) }
            })
    }
}

/// The name of a stream that is a field of the function's own object, or a global of its own module.
fn own_name(mir: &Mir, stream: Stream) -> Option<Name> {
    let Stream::At(place) = stream else { return None };
    match (place.base, place.last_field()) {
        (Base::This, Some((0, name))) => Some(name),
        (Base::Global(name), None) => mir.global(name).filter(|it| it.file == mir.file()).map(|_| name),
        _ => None,
    }
}
