//! Which operations define and use each variable, so that a long function is not read once for each handle.

use gpulint_ir::{BlockId, Callee, Name, last_segment};
use rustc_hash::FxHashMap;

use super::{AccessPath, Base, Mir, OpId, OpKind, Operand, Relation};
use crate::models::{Api, Position};

/// How many copies in a row are followed back to a value's source.
const MAX_COPIES: usize = 8;

/// Every list is sorted.
#[derive(Default)]
pub(super) struct DefUse {
    by_base: FxHashMap<Base, Vec<OpId>>,
    /// Those that assign something under the base, or hand out its address.
    writes: FxHashMap<Base, Vec<OpId>>,
    by_name: FxHashMap<Name, Vec<OpId>>,
    /// These may reach any variable, through a closure.
    capturing: Vec<OpId>,
    ending_context: Vec<OpId>,
}

impl Mir<'_> {
    fn def_use(&self) -> &DefUse {
        self.def_use.get_or_init(|| {
            let mut index = DefUse::default();
            for (id, op) in self.ops.iter().enumerate() {
                let add = |ops: &mut Vec<OpId>| ops.extend((ops.last() != Some(&id)).then_some(id));
                for path in op.paths() {
                    add(index.by_base.entry(path.base).or_default());
                    let base = match path.base {
                        Base::Global(name) => Some(last_segment(name).into()),
                        Base::Static(function, local) => Some(self.program.body(function).locals[local].name),
                        _ => None,
                    };
                    let names = path.fields().map(|(_, name)| name).chain(base);
                    names.for_each(|name| add(index.by_name.entry(name).or_default()));
                }
                let lent =
                    op.call().into_iter().flat_map(|call| &call.args).filter(|it| matches!(it, Operand::Address(_)));
                for path in op.dest().iter().chain(lent.filter_map(Operand::path)) {
                    add(index.writes.entry(path.base).or_default());
                }
                let closure = |value: &Operand| matches!(value, Operand::Closure(_));
                let captures = match &op.kind {
                    OpKind::Copy { from, .. } | OpKind::Insert { value: from, .. } => closure(from),
                    OpKind::Compute { from, .. } => from.iter().any(closure),
                    OpKind::Call(call) => {
                        call.args.iter().any(closure) || matches!(call.written.callee, Callee::Value(_))
                    }
                    _ => false,
                };
                index.capturing.extend(captures.then_some(id));
                let ends_context = op.call().and_then(|call| call.api).is_some_and(Api::ends_context);
                index.ending_context.extend(ends_context.then_some(id));
            }
            index
        })
    }

    /// The operations that name something under `base`.
    pub(crate) fn ops_on(&self, base: Base) -> &[OpId] {
        self.def_use().by_base.get(&base).map_or(&[], Vec::as_slice)
    }

    /// The operations that name a field, global or static of this name.
    pub(crate) fn ops_naming(&self, name: Name) -> &[OpId] {
        self.def_use().by_name.get(&name).map_or(&[], Vec::as_slice)
    }

    /// The operations that make, pass or call a closure.
    pub(crate) fn capturing(&self) -> &[OpId] {
        &self.def_use().capturing
    }

    /// The calls that end a context or reset a device.
    pub(crate) fn ending_context(&self) -> &[OpId] {
        &self.def_use().ending_context
    }

    pub(crate) fn may_touch(&self, op: OpId, base: Base) -> bool {
        self.ops_on(base).binary_search(&op).is_ok() || self.capturing().binary_search(&op).is_ok()
    }

    /// The later operations that read what `op` leaves in a place, until the place is assigned again.
    pub(crate) fn uses_after(&self, op: OpId, place: AccessPath) -> impl Iterator<Item = OpId> {
        let ops = self.ops_on(place.base);
        let mut is_live = true;
        let while_live = move |&&later: &&OpId| {
            let was_live = is_live;
            is_live &= !self.ops[later].dest().is_some_and(|dest| place.is_replaced_by(&dest));
            was_live
        };
        let reads =
            move |&later: &OpId| self.ops[later].inputs().iter().any(|input| place.relate(input) != Relation::Apart);
        ops[ops.partition_point(|&other| other <= op)..].iter().take_while(while_live).copied().filter(reads)
    }

    /// The last operation before `end`, which is in or just past `block`, that may write the place on the way there.
    pub(crate) fn definition(&self, place: &AccessPath, block: BlockId, end: OpId) -> Option<OpId> {
        let ops = self.def_use().writes.get(&place.base)?;
        let earlier = ops[..ops.partition_point(|&op| op < end)].iter().rev().copied();
        let reaches = |&op: &OpId| self.cfg.reaches(self.ops[op].block, block);
        earlier.filter(|&op| self.ops[op].may_write(place)).take(MAX_COPIES).find(reaches)
    }

    /// The operation that made the value which a place holds there, looking back through copies and comparisons.
    pub(crate) fn source(&self, place: &AccessPath, block: BlockId, end: OpId) -> Option<OpId> {
        let earlier = |&op: &OpId| {
            let from = match &self.ops[op].kind {
                OpKind::Copy { from: Operand::Path(from), .. } => *from,
                OpKind::Test { test, .. } => test.paths().next()?,
                OpKind::Compute { kind: gpulint_ir::Arithmetic::BitOr, from, .. } => *from.last()?.path()?,
                _ => return None,
            };
            self.definition(&from, self.ops[op].block, op)
        };
        std::iter::successors(self.definition(place, block, end), earlier).take(MAX_COPIES).last()
    }

    /// The call whose outcome a block's branch asks about.
    pub(crate) fn tested_call(&self, block: BlockId) -> Option<OpId> {
        let mut places = self.test(block).paths();
        let (Some(place), None) = (places.next(), places.next()) else { return None };
        // What a C result points at is data, and no outcome.
        let is_data = |dest: AccessPath| {
            self.language == gpulint_ir::Language::C && place.is_element() && dest == place.prefix(0)
        };
        self.source(&place, block, self.ranges[block].end)
            .filter(|&op| self.ops[op].call().is_some_and(|call| !call.dest.is_some_and(is_data)))
    }

    /// For a helper that is given the outcome of a GPU library's call: the argument's position, and that call.
    pub(crate) fn checked_status(&self, helper: OpId) -> Option<(usize, OpId)> {
        let call = self.ops[helper].call().filter(|call| !call.is_vendor)?;
        let find = |(position, argument): (usize, &Operand)| {
            let &Operand::Path(path) = argument else { return None };
            let source = path.as_local().and_then(|_| self.source(&path, self.ops[helper].block, helper))?;
            let (made, address) = (self.ops[source].call()?, Operand::Address(path));
            let gives_handle = made.api.is_some_and(|api| api.acquires.iter().any(|it| it.1 == Position::Result));
            let is_result = made.is_vendor
                && !gives_handle
                && made.status().is_some_and(|it| it.base_local().is_some())
                && !made.args.contains(&address);
            let is_error_argument =
                made.api.is_some_and(|api| api.error_argument) && made.args.last() == Some(&address);
            (is_result || is_error_argument).then_some((position, source))
        };
        *call.checked_status.get_or_init(|| call.args.iter().take(3).enumerate().find_map(find))
    }

    /// The place that a local was copied from, on every path to the operation.
    pub(crate) fn copied_from(&self, local: &AccessPath, op: OpId) -> Option<AccessPath> {
        let copy = self.definition(local, self.ops[op].block, op).filter(|_| local.as_local().is_some())?;
        let OpKind::Copy { to, from: Operand::Path(from) } = self.ops[copy].kind else { return None };
        (to == *local && self.dominates(copy, op)).then_some(from)
    }
}
