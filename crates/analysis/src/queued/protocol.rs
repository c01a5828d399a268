//! How a class orders a side stream that it keeps, across all its methods.

use super::Queued;
use super::streams::Stream;
use super::waits::Wait;
use crate::mir::{AccessPath, Base, Mir, OpKind, Test};
use crate::models::Gives;

#[derive(Clone, Copy, Default)]
pub(super) struct Protocol {
    /// The side stream is made to wait for another, or may be.
    pub(super) forks: bool,
    /// Another stream is made to wait for it, or may be.
    pub(super) joins: bool,
    pub(super) host_waits: bool,
    /// It is a field that only its class names, and only to make it and to queue work on it.
    is_private: bool,
}

impl Protocol {
    pub(super) fn is_never_awaited(self) -> bool {
        self.is_private && !self.joins && !self.host_waits
    }
}

impl<'a> Queued<'a> {
    /// For a stream that is no field of its own object, only the function itself is read.
    pub(super) fn protocol(&'a self, mir: &'a Mir<'a>, stream: Stream) -> Protocol {
        let field =
            if let Stream::At(place @ AccessPath { base: Base::This, .. }) = stream { Some(place) } else { None };
        let lineage = field.and(mir.record).map(|record| mir.resolver.lineage(record)).unwrap_or_default();
        let members = Vec::from_iter(lineage.iter().flat_map(|&it| mir.resolver.members(it)).copied().chain([mir.id]));
        let mut protocol = Protocol::default();
        for method in members.iter().map(|&id| self.index.mirs.of(id)) {
            for (op, call) in method.calls() {
                let may_be = |other| other == stream || other == Stream::Unknown;
                match self.wait(method, op) {
                    Wait::Orders { waiter, after } => {
                        protocol.forks |= may_be(waiter);
                        protocol.joins |= may_be(after);
                    }
                    // Its own methods are read in their turn.
                    Wait::Inside if method.target(call).functions().iter().any(|it| members.contains(it)) => {}
                    Wait::For(_) if method.work(call).is_some_and(|it| it.gives.is_some() || it.transfers()) => {}
                    Wait::For(_) | Wait::Inside => protocol.host_waits = true,
                    Wait::No | Wait::Unseen => {}
                }
            }
        }
        let is_private = |place: AccessPath| {
            let Some((0, name)) = place.last_field() else { return false };
            let only_queues = |id| {
                let method = self.index.mirs.of(id);
                method.ops_naming(name).iter().map(|&op| &method.ops[op]).all(|op| match &op.kind {
                    OpKind::Call(call) => method.work(call).is_some_and(|it| {
                        matches!(it.gives, Some(Gives::Stream | Gives::Scope))
                            || it.after.is_some()
                            || it.keeps.is_some()
                    }),
                    OpKind::Test { test, .. } => matches!(**test, Test::Compare(..)),
                    _ => op.dest() == Some(place),
                })
            };
            let namers = self
                .index
                .naming(mir.language, &[name], &|file| file == mir.file() || mir.program.may_share(mir.file(), file));
            let reaches_in = |id| {
                self.index.mirs.of(id).ops_naming(name).iter().any(|&op| {
                    let is_foreign = |path: AccessPath| {
                        path.fields().any(|(at, it)| it == name && (at > 0 || path.base != Base::This))
                    };
                    self.index.mirs.of(id).ops[op].paths().any(is_foreign)
                })
            };
            let is_heir = |id| {
                mir.resolver
                    .record_of_function(id)
                    .is_some_and(|it| mir.resolver.lineage(it).iter().any(|&it| Some(it) == mir.record))
            };
            let is_recorded = |&id| {
                self.index
                    .mirs
                    .of(id)
                    .calls()
                    .any(|(_, call)| self.index.mirs.of(id).work(call).is_some_and(|it| it.records.is_some()))
            };
            let is_made_here = self
                .origins(mir, 0, &crate::mir::Operand::Path(place))
                .into_iter()
                .all(|it| super::streams::gives(it) == Some(Gives::Stream));
            is_made_here
                && !members.iter().any(is_recorded)
                && namers
                    .into_iter()
                    .all(|id| if members.contains(&id) { only_queues(id) } else { !reaches_in(id) && !is_heir(id) })
        };
        Protocol { is_private: !protocol.joins && !protocol.host_waits && field.is_some_and(is_private), ..protocol }
    }
}
