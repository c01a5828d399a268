//! What one function does with an owner.

use gpulint_ir::{Comparison, End, Name};

use super::{OwnerRelease, Upkeep};
use crate::engine::Engine;
use crate::fate::{DEPTH, Want};
use crate::holders::{Standing, Store};
use crate::naming;
use crate::path::{Path, Relation, Step, Val};
use crate::view::{OpId, OpKind, Test, View};

pub(super) struct Uses<'a> {
    pub(super) upkeep: Upkeep<'a>,
    /// The function's name, if it returns the handle.
    pub(super) getter: Option<Name>,
}

impl<'a> Engine<'a> {
    pub(super) fn uses(&self, view: &View<'a>, store: &Store, want: Want) -> Uses<'a> {
        let (mut upkeep, mut getter) = (Upkeep::default(), None);
        let is_owner = |path: &Path| self.owner_in(view, path, &store.owner);
        let in_clean_up = self.is_clean_up(view.id);
        let mut touched =
            in_clean_up && view.tests.iter().flat_map(|test| test.paths()).any(|path| is_owner(&path).is_some());
        let (mut drops, mut saved) = (Vec::new(), false);
        let mut written = false;
        let mut returned = false;
        for (id, op) in view.ops_naming(store.owner.name).into_iter().map(|id| (id, &view.ops[id])) {
            if op.dest().is_some_and(|dest| {
                is_owner(&dest)
                    .is_some_and(|(whole, _)| whole.relate(&dest) == Relation::Same || store.element.is_some())
            }) {
                (touched, written) = (true, true);
                match op.kind {
                    OpKind::Copy { from: Val::Int(0), to }
                    | OpKind::Insert { value: Val::Int(0), container: to, .. }
                        if was_tested(view, id, &to) =>
                    {
                        drops.push(id)
                    }
                    OpKind::Copy { from: Val::Int(_) | Val::Unknown, .. }
                    | OpKind::Insert { value: Val::Int(_), .. } => {}
                    // The array itself, and not a handle in it.
                    _ if store.element.is_some() && op.dest().is_some_and(|dest| !dest.is_element()) => {}
                    _ => upkeep.writes.push((view.id, id)),
                }
            }
            let fills = |value: &Val| matches!(value, Val::Address(path) if is_owner(path).is_some());
            if op.call().is_some_and(|call| {
                call.args.iter().any(fills) && naming::has_stem(call.name, &["alloc", "align", "map"])
            }) {
                upkeep.writes.push((view.id, id));
            }
            if matches!(&op.kind, OpKind::Evict(container) if is_owner(container).is_some()) {
                touched = true;
                drops.extend((store.element.is_some() && self.code(op.span).ends_with("clear()")).then_some(id));
            }
            for (whole, certain) in op.inputs().iter().filter_map(is_owner) {
                let holder = store.holder(whole);
                let mut fate = self.op_fate(view, id, &holder, want, DEPTH);
                for copy in
                    fate.copies.clone().into_iter().filter(|copy| self.standing(view, 0, copy, true) == Standing::Local)
                {
                    let further = self.scan_whole(view, copy, want);
                    fate.releases.extend(&further.releases);
                    fate.copies.extend(&further.copies);
                    fate.stores.extend(&further.stores);
                    fate.escapes |= further.escapes;
                }
                saved |= fate.settles()
                    || fate.copies.iter().any(|copy| self.standing(view, 0, copy, true) != Standing::Local);
                let direct = certain || view.file() == store.function.file;
                let releases = fate.releases.iter().map(|release| OwnerRelease {
                    function: view.id,
                    span: release.span,
                    api: release.api,
                    certain,
                    direct,
                    through_copy: release.op != id,
                    in_clean_up,
                });
                upkeep.releases.extend(releases);
                for copy in &fate.copies {
                    match self.standing(view, 0, copy, true) {
                        Standing::Local => {}
                        Standing::Out => returned = true,
                        Standing::Owned => fate.stores.extend(self.store(view, copy, op.span)),
                        Standing::Elsewhere => fate.escapes = true,
                    }
                }
                for next in fate.stores.into_iter().filter(|next| next.owner != store.owner) {
                    // A pool that takes handles back at clean-up has become their owner.
                    fate.escapes |= in_clean_up && next.element.is_some();
                    upkeep.flows.push((view.id, next));
                }
                if fate.escapes && !upkeep.escapes.contains(&view.id) {
                    upkeep.escapes.push(view.id);
                }
            }
        }
        upkeep.drops.extend(drops.into_iter().filter(|_| !saved).map(|op| (view.id, op)));
        if returned && written && view.id != store.function {
            upkeep.escapes.push(view.id);
        } else if returned {
            getter = Some(view.function.name);
        }
        if touched && in_clean_up {
            upkeep.touched_by.push(view.id);
        }
        Uses { upkeep, getter }
    }
}

/// Whether an operation runs only when the place was found not to be null.
fn was_tested(view: &View, op: OpId, place: &Path) -> bool {
    let block = view.ops[op].block;
    let [before] = view.graph.predecessors[block][..] else { return false };
    match (view.tests[before], &view.body.blocks[before].end) {
        (Test::Compare(comparison, Val::Path(tested), Val::Int(0)), End::Branch { then, .. }) => {
            matches!(place.relate(&tested), Relation::Same | Relation::Inside(Step::Element))
                && (comparison == Comparison::NotEqual) == (*then == block)
        }
        _ => false,
    }
}
