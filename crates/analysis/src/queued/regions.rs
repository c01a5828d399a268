//! The memory that an operand stands for.

use gpulint_ir::{Arithmetic, Language, LocalId, Name, Storage};

use super::containers::as_container;
use crate::heuristics::{self, Guess};
use crate::mir::{AccessPath, Mir, OpId, OpKind, Operand, Relation, Step, Subscript};
use crate::models::{Gives, Role};
use crate::resolve::Typed;

/// How many copies of a pointer are followed back.
const DEPTH: usize = 4;
/// How many of the places that fill the list of a batch are followed.
const MAX_LISTED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Region {
    pub(super) place: AccessPath,
    /// It is what the place points at or contains, and not the place itself.
    pub(super) behind: bool,
    /// It starts at some offset, so it need not overlap another use of the same place.
    pub(super) partial: bool,
}

impl Region {
    pub(super) fn of(mir: &Mir, op: OpId, value: &Operand) -> Option<Region> {
        Region::within(mir, op, value, DEPTH)
    }

    fn within(mir: &Mir, op: OpId, value: &Operand, depth: usize) -> Option<Region> {
        match *value {
            Operand::Address(path) => Some(match path.steps().split_last() {
                Some((last @ (Step::Element | Step::Index(_)), whole)) => {
                    let partial = path.many || matches!(last, Step::Index(1..));
                    Region { place: path.prefix(whole.len()), behind: true, partial }
                }
                _ => Region { place: path, behind: false, partial: path.many },
            }),
            Operand::Path(path) if mir.language == Language::Python => Some(match unsliced(path) {
                Some(whole) => Region { place: whole, behind: true, partial: false },
                None => Region { place: path, behind: true, partial: path.many },
            }),
            Operand::Path(path) => {
                let own = Region { place: path, behind: true, partial: path.many };
                let is_pointer = || mir.type_of(&path).is_none_or(|it| mir.resolver.is_raw(it) && !it.ty.array);
                // In a loop, a later assignment may be the one that counts.
                let is_settled =
                    |made: OpId| mir.ops_on(path.base).iter().all(|&it| it <= made || !mir.ops[it].may_write(&path));
                let made =
                    path.as_local().filter(|_| depth > 0).and_then(|_| mir.definition(&path, mir.ops[op].block, op));
                let Some(made) = made
                    .filter(|&it| mir.is_temporary(&path) || mir.dominates(it, op) && is_pointer() && is_settled(it))
                else {
                    return Some(own);
                };
                match &mir.ops[made].kind {
                    OpKind::Copy { from: from @ (Operand::Path(_) | Operand::Address(_)), .. } => {
                        Region::within(mir, made, from, depth - 1)
                    }
                    OpKind::Compute { kind: Arithmetic::Add | Arithmetic::Subtract, from, .. } => {
                        Region::within(mir, made, from.first()?, depth - 1).map(|it| Region { partial: true, ..it })
                    }
                    // A span of a container is that container's memory.
                    OpKind::Call(call)
                        if call.args.len() == 1
                            && heuristics::guess(call.name) == Guess::Views
                            && mir.is_temporary(&path) =>
                    {
                        Region::within(mir, made, &call.args[0], depth - 1)
                    }
                    OpKind::Call(call) if mir.work(call).is_some_and(|it| it.gives == Some(Gives::View)) => {
                        Region::within(mir, made, call.args.first()?, depth - 1)
                    }
                    _ => Some(own),
                }
            }
            _ => None,
        }
    }

    /// Whether it is a Python object's memory, and not what one of Cython's pointers points at.
    pub(super) fn is_tensor(&self, mir: &Mir) -> bool {
        let is_pointer = || mir.type_of(&self.place).is_some_and(|it| mir.resolver.unalias(it).ty.pointers > 0);
        mir.language == Language::Python && !(mir.is_cython() && is_pointer())
    }

    /// Whether two operands certainly start at one address.
    pub(super) fn coincides(&self, other: &Region) -> bool {
        self.is_part_of_same(other)
            && if self.partial || other.partial {
                self.partial == other.partial && self.place.many && self.place.has_same_subscript(&other.place)
            } else {
                true
            }
    }

    /// Whether both lie in one allocation.
    pub(super) fn is_part_of_same(&self, other: &Region) -> bool {
        self.place == other.place && self.behind == other.behind
    }

    /// Whether reading or writing a place touches the start of the region, or some element that may be any.
    pub(super) fn holds(&self, mir: &Mir, used: &AccessPath) -> bool {
        let rest = || used.steps().get(self.place.steps().len()..).unwrap_or_default();
        let is_array = |path: &AccessPath| mir.type_of(path).is_some_and(|it| it.ty.array && it.ty.pointers == 0);
        match self.place.relate(used) {
            Relation::Apart | Relation::Contains(_) => false,
            _ if self.partial => self.place.many && used.has_same_subscript(&self.place) && rest().len() == 1,
            Relation::Same => !self.behind,
            Relation::Inside(Step::Index(1..) | Step::Accessor(_)) => false,
            // A field of a container or a view is no part of what it holds.
            Relation::Inside(Step::Field(_)) if self.behind && !used.many && !self.is_pointer(mir) => false,
            Relation::Inside(first) => match rest().last() {
                Some(Step::Field(_)) => rest().len() == 1 || !self.behind && self.is_by_value(mir, used),
                _ if rest().len() > 1 => is_array(&used.prefix(used.steps().len() - 1)),
                // The elements of elements share one path.
                _ => {
                    // Rust lends a vector as a slice of its elements.
                    let has_elements = self.behind || is_array(&self.place) || mir.language == Language::Rust;
                    matches!(first, Step::Field(_)) || has_elements && !self.holds_pointers(mir)
                }
            },
        }
    }

    fn is_pointer(&self, mir: &Mir) -> bool {
        mir.type_of(&self.place).is_some_and(|it| mir.resolver.unalias(it).is_indirect())
    }

    fn holds_pointers(&self, mir: &Mir) -> bool {
        let element = mir.type_of(&self.place).and_then(|it| mir.resolver.element(it));
        element.is_some_and(|it| mir.resolver.unalias(it).is_indirect())
    }

    /// Whether no pointer lies between the region's place and a path inside it.
    fn is_by_value(&self, mir: &Mir, used: &AccessPath) -> bool {
        let is_value =
            |length| mir.type_of(&used.prefix(length)).is_some_and(|it| !mir.resolver.unalias(it).is_indirect());
        (self.place.steps().len() + 1..used.steps().len()).all(is_value)
    }

    /// The local whose end is the end of this memory.
    pub(super) fn owning_local(&self, mir: &Mir) -> Option<LocalId> {
        let (local, resolver) = (self.place.base_local()?, mir.resolver);
        let about = &mir.body.locals[local];
        let is_plain = about.storage == Storage::Automatic && !about.ty.reference && !mir.is_temporary(&self.place);
        let typed = |length| mir.type_of(&self.place.prefix(length)).map(|it| resolver.unalias(it));
        let is_value = |it: Typed| !it.ty.reference && it.ty.pointers == 0 && !it.is_indirect();
        let is_direct =
            |length| typed(length).is_some_and(|it| is_value(it) && !resolver.type_is(it, Role::SmartPointer));
        let owns_elements = || {
            let Some(whole) = typed(self.place.steps().len()) else { return false };
            let is_array = whole.ty.array && mir.parameter(local).is_none() && !self.place.is_element();
            !whole.ty.reference && is_array || !whole.is_indirect() && as_container(mir, whole).is_some()
        };
        let is_own = (0..self.place.steps().len()).all(is_direct) && (!self.behind || owns_elements());
        (mir.language != Language::Python && is_plain && is_own && !mir.is_forgotten(local)).then_some(local)
    }
}

/// `x` for `x[:n]`.
pub(super) fn unsliced(path: AccessPath) -> Option<AccessPath> {
    let from_start = Subscript::constant(Operand::Constant(Name::from(":")));
    let (Step::Element, steps) = path.steps().split_last()? else { return None };
    (path.subscript == from_start).then(|| AccessPath::new(path.base).join(steps))
}

/// The pointers that the function has put in the list of a batch, given an entry of it. Failing those, the entry.
pub(super) fn listed(mir: &Mir, op: OpId, entry: Operand) -> Vec<Operand> {
    let Some(list) = entry.path().filter(|it| it.is_element()).map(|it| it.prefix(0)) else { return vec![entry] };
    let list = mir.copied_from(&list, op).unwrap_or(list);
    let put = |&other: &OpId| match mir.ops[other].kind {
        OpKind::Insert { to, value, .. } | OpKind::Copy { to, from: value }
            if to.base == list.base && to.is_element() && to.last_field().is_none() && mir.precedes(other, op) =>
        {
            value.path().map(|_| value)
        }
        _ => None,
    };
    let is_own = list.as_local().is_some() && !mir.is_from_parameter(&list);
    let values = Vec::from_iter(mir.ops_on(list.base).iter().filter(|_| is_own).filter_map(put).take(MAX_LISTED));
    if values.is_empty() { vec![entry] } else { values }
}
