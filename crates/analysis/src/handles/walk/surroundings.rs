//! What the rest of a function says about an acquisition, whichever path is taken.

use super::{Held, Walker};
use crate::fate::{DEPTH, carried};
use crate::models::Role;
use crate::path::{Base, Path, Relation, Val};
use crate::view::{OpId, OpKind, Target};

impl Walker<'_, '_> {
    /// A pointer that only passes through a function may be unregistered under any other name.
    pub(super) fn is_registered_for_good(&self, holder: &Path) -> bool {
        let allocated = |local: usize| {
            let allocates = |op: &crate::view::Op| {
                op.call().is_some_and(|call| call.api.is_some_and(|api| !api.acquires.is_empty()))
            };
            self.view.ops.iter().any(|op| allocates(op) && op.dest().is_some_and(|dest| dest.as_local() == Some(local)))
        };
        holder.as_local().map_or(holder.last_field().is_some() && holder.base == Base::This, allocated)
    }

    /// Whether a field or global that was just filled is neither released nor filled again by this function.
    pub(super) fn is_left_alone(&self, holder: &Path) -> bool {
        let view = self.view;
        let again = self.sites.iter().any(|other| other.op != self.site.op && other.holder == Some(*holder));
        let acts = |op: OpId| {
            let fate = self.engine.op_fate(view, op, holder, self.want, DEPTH);
            !fate.releases.is_empty() || !fate.copies.is_empty() || !fate.stores.is_empty()
        };
        let named = view.ops_naming(self.engine.symbol(view, holder));
        !again
            && view.body.blocks[view.ops[self.site.op].block].in_loop.is_none()
            && !named.into_iter().any(|op| op != self.site.op && acts(op))
    }

    /// Takes in what was arranged before the acquisition: a guard that watches the variable, or another name for
    /// the array that it fills.
    pub(super) fn look_back(&mut self, held: &mut Held, holder: &Path) -> bool {
        let view = self.view;
        let unit = self.unit;
        if held.stored || holder.base_local().is_none() {
            return true;
        }
        let first = self.site.op;
        for op in view.ops_on(holder.base).into_iter().filter(|&op| op < first && view.unit_of(op) == unit) {
            let watches = |value: &Val| matches!(value, Val::Address(_) | Val::Closure(_));
            let lasting = match &view.ops[op].kind {
                _ if !self.sites_in(op..op + 1).is_empty() => false,
                OpKind::Copy { from, .. } | OpKind::Insert { value: from, .. } => {
                    watches(from) || carried(holder, from).is_some_and(|rest| !rest.is_empty())
                }
                OpKind::Call(call) => {
                    call.args.iter().any(|value| matches!(value, Val::Closure(_)))
                        || call.args.iter().any(|value| carried(holder, value).is_some())
                            && (matches!(self.engine.target(view, call), Target::Construct { .. })
                                || call.is(Role::SmartPointer)
                                || crate::naming::suggests_keeping(call.name)
                                    && call.api.is_none()
                                    && !self.engine.models.is_vendor_call(call.name))
                }
                _ => false,
            };
            let fate = if lasting { self.engine.op_fate(view, op, holder, self.want, DEPTH) } else { continue };
            let constructs = view.ops[op]
                .call()
                .is_some_and(|call| matches!(self.engine.target(view, call), Target::Construct { .. }));
            if fate.settles() || constructs && !fate.copies.is_empty() {
                return self.hand_on(op);
            }
            if !fate.copies.into_iter().all(|copy| self.hold(held, copy, op)) {
                return false;
            }
        }
        true
    }

    /// Whether other paths hand the caller what a call that is no acquisition gave.
    pub(super) fn has_other_sources(&self, held: &Held) -> bool {
        let view = self.view;
        let is_holder = |path: &Path| held.holders.iter().any(|(holder, _)| holder == path);
        let returned = |path: &Path| {
            view.ops.iter().any(|op| {
                op.dest().is_some_and(|to| to.base == Base::Return && is_holder(&to)) && op.inputs().contains(path)
            })
        };
        let allocates = |(op, call): (OpId, &crate::view::Call)| {
            let fills = call.args.iter().any(|value| matches!(value, Val::Address(path) if is_holder(path)));
            (call.dest.is_some_and(|dest| is_holder(&dest) || returned(&dest))
                || fills && crate::naming::has_stem(call.name, &["alloc", "align"]))
                && self.sites_in(op..op + 1).is_empty()
        };
        view.calls().any(allocates)
    }

    pub(super) fn replaces(&self, holder: &Path) -> bool {
        let view = self.view;
        let touches = |path: &Path| holder.relate(path) == Relation::Same;
        let earlier = &view.ops[..self.site.op];
        let acquires = |op: usize| !self.sites_in(op..op + 1).is_empty();
        self.site.replaces
            || earlier.iter().enumerate().any(|(id, op)| !acquires(id) && op.inputs().iter().any(touches))
            || earlier
                .iter()
                .map(|op| op.block)
                .chain(view.graph.order.iter().copied().take(view.graph.rank[view.ops[self.site.op].block]))
                .any(|block| view.tests[block].paths().any(|path| touches(&path)))
    }
}
