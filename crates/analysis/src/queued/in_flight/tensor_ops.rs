//! What one Python operation does to a tensor or an array that has a mark.

use super::{Follower, Met, State};
use crate::heuristics::{self, Guess};
use crate::index::Point;
use crate::mir::{AccessPath, OpId, OpKind, Operand, Step};
use crate::models::Gives;
use crate::queued::Hazard;
use crate::queued::tensors::{Aliases, Placement, Use};
use crate::queued::waits::{Wait, plain_copy};

impl<'a> Follower<'_, 'a> {
    /// False if the path ends.
    pub(super) fn tensor_op(&mut self, op: OpId, state: &mut State) -> bool {
        let (queued, mir, fills) = (self.queued, self.mir, self.mark.fills);
        let call = mir.ops[op].call();
        let work = call.and_then(|call| mir.work(call));
        let before = state.aliases.clone();
        let mut used = state.aliases.apply(mir, op);
        // In a later round, an element is another one.
        let is_other = (state.has_looped || self.mark.region.partial)
            && before.iter().all(|it| it.many)
            && self.is_in_first_loop(op)
            && !(state.has_lapped && mir.ops[op].paths().any(|it| it.is_same_cell(&self.mark.region.place)));
        if fills && used == Use::None && self.takes_number(op, &before) {
            used = Use::Evaluates;
        }
        if is_other {
            (used, state.aliases) = (Use::None, before.clone());
        }
        let mut is_uncertain = false;
        if let (Use::Lends, Some(call)) = (used, call) {
            let only_borrows =
                heuristics::guess(call.name) == Guess::Borrows && call.args.iter().any(|it| before.has_value(mir, it));
            used = match queued.wait(mir, op) {
                Wait::Inside => queued
                    .lent_use(mir, call, &before)
                    .filter(|it| matches!(it, Use::Reads | Use::Evaluates | Use::Writes))
                    .unwrap_or(Use::Escapes),
                _ if mir.is_unseen(call) && only_borrows && !self.is_recorded => Use::Reads,
                _ => queued
                    .lent_use(mir, call, &before)
                    .filter(|it| !matches!(it, Use::Receives | Use::Lends))
                    .unwrap_or(Use::Escapes),
            };
            is_uncertain = mir.is_unseen(call) && call.dest.is_none();
        }
        let source = || work?.reads.first().and_then(|slot| queued.placement(mir, op, &call?.at(slot)?));
        let target = || work?.writes.first().and_then(|slot| queued.placement(mir, op, &call?.at(slot)?));
        let hazard = match used {
            Use::Reads | Use::Evaluates | Use::Writes if fills => Some(Hazard::Reads),
            Use::Sends
                if fills && work.is_some_and(|it| it.to.is_none()) && target().is_some_and(Placement::is_host) =>
            {
                Some(Hazard::Reads)
            }
            Use::Writes => Some(Hazard::Writes).filter(|_| self.is_from_host(op)),
            Use::Receives if !fills && source().is_some_and(Placement::is_host) => Some(Hazard::Writes),
            _ => None,
        };
        if let Some(hazard) = hazard {
            let at = mir.ops[op].span;
            self.met.push(Met { is_uncertain, ..Met::of(hazard, Some(op), at, state) });
            return false;
        }
        if used == Use::Escapes {
            self.cures.push(op);
            return false;
        }
        // What is on the host has no stream to wait for.
        let is_on_host = |it: AccessPath| queued.placement(mir, op, &Operand::Path(it)).is_some_and(Placement::is_host);
        let is_hosts = work.is_some_and(|it| it.gives == Some(Gives::Host))
            && call.and_then(|it| it.receiver).is_some_and(is_on_host)
            || call.and_then(|it| plain_copy(mir, it)).is_some_and(|(source, target)| {
                [source, target].iter().all(|it| it.path().copied().is_some_and(is_on_host))
            });
        !state.aliases.is_empty() && (is_hosts || self.passes_wait(op, state))
    }

    /// Assigning a device tensor to a slice is a transfer, which the stream orders.
    fn is_from_host(&self, op: OpId) -> bool {
        let (OpKind::Insert { value, .. } | OpKind::Copy { from: value, .. }) = &self.mir.ops[op].kind else {
            return true;
        };
        value.path().is_none() || self.queued.placement(self.mir, op, value).is_none_or(Placement::is_host)
    }

    /// Whether an operation takes a number out of an array. Unless it is converted to one, an element of a tensor or a row
    /// is only a view.
    fn takes_number(&self, op: OpId, aliases: &Aliases) -> bool {
        let mir = self.mir;
        let is_flat = |made: Option<Point<'a>>| {
            let shape = made.and_then(|it| it.call()?.at(it.mir.work(it.call()?)?.shape.as_ref()?));
            matches!(shape, Some(Operand::Int(_)))
        };
        let is_number = |path: &AccessPath| {
            let Some((Step::Index(_), whole)) = path.steps().split_last() else { return false };
            let array = path.prefix(whole.len());
            aliases.iter().any(|it| *it == array) && {
                let origins = self.queued.origins(mir, op, &Operand::Path(array));
                !origins.is_empty() && origins.into_iter().all(is_flat)
            }
        };
        let is_converted = |value| aliases.iter().all(|it| !it.many) && aliases.has_value(mir, &value);
        let inputs = mir.ops[op].inputs();
        inputs.iter().any(|it| aliases.has(mir, it))
            && (inputs.iter().any(is_number) || mir.converted_to_numbers(op).any(is_converted))
    }
}
