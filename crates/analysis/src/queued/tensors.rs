//! What Python code does with tensors and arrays, whose types nothing declares.

use gpulint_ir::Language;
use smallvec::SmallVec;

use super::Queued;
use super::origins::is_view;
use crate::heuristics::{self, Guess};
use crate::index::Point;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand, Relation, Step, Test};
use crate::models::{Gives, Position, Role, Slot, Work};

/// How many operations back a tensor's place is looked for.
const DEPTH: usize = 4;
const MAX_ALIASES: usize = 12;

/// Where a tensor's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    Host,
    Pinned,
    Device,
    /// It is a tensor, and no more is known.
    Either,
}

impl Placement {
    pub(super) fn is_host(self) -> bool {
        matches!(self, Placement::Host | Placement::Pinned)
    }
}

/// Whether a call that could transfer is only given a type, as in `x.to(torch.half)`.
pub(super) fn only_converts(mir: &Mir, call: &Call, work: &Work) -> bool {
    let Some(slot) = work.to.as_ref().filter(|slot| slot.position != Position::None && work.transfers()) else {
        return false;
    };
    match call.at(slot) {
        Some(Operand::Path(path)) => {
            let is_libraries =
                mir.dotted(&path).is_some_and(|it| mir.models.works.module(Language::Python, &it).is_some());
            is_libraries || heuristics::is_element_type(&mir.symbol(&path))
        }
        given => given.is_none(),
    }
}

/// What an array library's function is told to write its result to.
pub(super) fn output(call: &Call) -> Option<Operand> {
    call.at(&Slot { position: Position::None, keyword: Some("out".into()) })
}

impl<'a> Queued<'a> {
    /// `None` if nothing shows that the value is a tensor.
    pub(super) fn placement(&'a self, mir: &'a Mir<'a>, op: OpId, value: &Operand) -> Option<Placement> {
        self.placement_within(mir, op, value, DEPTH)
    }

    fn placement_within(&'a self, mir: &'a Mir<'a>, op: OpId, value: &Operand, depth: usize) -> Option<Placement> {
        let depth = depth.checked_sub(1)?;
        let is_declared =
            || mir.type_of(value.path()?).filter(|it| it.ty.base_name() == "Tensor").map(|_| Placement::Either);
        let origins = self.origins(mir, op, value).into_iter();
        let placements = Vec::from_iter(origins.map(|made| self.result_within(made?, depth)));
        match placements.iter().flatten().next() {
            Some(&first) if placements.iter().all(|it| *it == Some(first)) => Some(first),
            Some(_) => Some(Placement::Either),
            None => is_declared(),
        }
    }

    /// A tensor, with the other fields of its object that the function names and that are views of it.
    pub(super) fn with_views(&'a self, mir: &'a Mir<'a>, op: OpId, place: AccessPath) -> Aliases {
        let mut aliases = Aliases::of(place);
        let field = place.last_field().filter(|_| mir.language == Language::Python && !place.is_element());
        let Some((position, _)) = field else { return aliases };
        let sole_origin = |it: AccessPath| match self.origins(mir, op, &Operand::Path(it))[..] {
            [Some(made)] => Some((made.mir.id, made.op)),
            _ => None,
        };
        let Some(origin) = sole_origin(place) else { return aliases };
        let is_sibling = |it: &AccessPath| it.steps().len() > position && it.prefix(position) == place.prefix(position);
        let paths = mir.ops_on(place.base).iter().flat_map(|&it| mir.ops[it].paths()).filter(is_sibling);
        let mut seen = vec![place];
        for sibling in paths.map(|it| AccessPath::new(it.base).join(&it.steps()[..=position])) {
            if !seen.contains(&sibling) && aliases.places.len() < MAX_ALIASES {
                seen.push(sibling);
                aliases.places.extend((sole_origin(sibling) == Some(origin)).then_some(sibling));
            }
        }
        aliases
    }

    /// The placement of what an operation gives.
    pub(super) fn result(&'a self, made: Point<'a>) -> Option<Placement> {
        self.result_within(made, DEPTH)
    }

    fn result_within(&'a self, Point { mir, op }: Point<'a>, depth: usize) -> Option<Placement> {
        let inherited = |values: &[Operand]| {
            let first = values.iter().take(2).find_map(|it| self.placement_within(mir, op, it, depth));
            first.map(|it| if it == Placement::Pinned { Placement::Host } else { it })
        };
        let call = match &mir.ops[op].kind {
            OpKind::Compute { from, .. } => return inherited(from),
            OpKind::Call(call) => call,
            _ => return None,
        };
        let subject = call.receiver.map(Operand::Path).or(call.args.first().copied());
        let Some(work) = mir.work(call) else {
            return match mir.target(call).certain_functions() {
                &[callee] if depth > 0 => {
                    let results =
                        Vec::from_iter(self.results(callee).into_iter().map(|it| self.result_within(it?, depth - 1)));
                    results.first().copied().flatten().filter(|&first| results.iter().all(|it| *it == Some(first)))
                }
                _ => inherited(call.receiver.map(Operand::Path).as_slice()),
            };
        };
        let pins = work.pins_if.as_ref().and_then(|slot| call.at(slot)).is_some_and(|it| mir.truth(&it) != Some(false));
        match work.gives? {
            Gives::Pinned => Some(Placement::Pinned),
            // A class is no tensor.
            _ if call.name.starts_with(char::is_uppercase) => None,
            Gives::Tensor | Gives::Empty | Gives::Host if pins => Some(Placement::Pinned),
            Gives::Host => self.destination(mir, op, call, work).or(Some(Placement::Host)),
            Gives::Tensor | Gives::Empty => self
                .destination(mir, op, call, work)
                .or_else(|| inherited(subject.as_slice()))
                .or(Some(Placement::Either)),
            _ => None,
        }
    }

    /// Where a call is told to put its result.
    pub(super) fn destination(&'a self, mir: &'a Mir<'a>, op: OpId, call: &Call<'a>, work: &Work) -> Option<Placement> {
        let slot = work.to.as_ref().filter(|_| !only_converts(mir, call, work))?;
        if slot.position == Position::None && slot.keyword.is_none() {
            return Some(Placement::Device);
        }
        let mut value = call.at(slot)?;
        // `torch.device("cpu")`, at once or through a local.
        for _ in 0..DEPTH {
            let made = value
                .path()
                .and_then(|it| mir.definition(it, mir.ops[op].block, op))
                .filter(|&it| mir.dominates(it, op));
            value = match made.map(|it| &mir.ops[it].kind) {
                Some(OpKind::Copy { from, .. }) => *from,
                Some(OpKind::Call(inner)) if mir.work(inner).is_some_and(|it| it.gives == Some(Gives::View)) => {
                    *inner.args.first()?
                }
                _ => break,
            };
        }
        Some(match value {
            Operand::Constant(name) if name == "cpu" => Placement::Host,
            Operand::Constant(name) if name.starts_with(char::is_lowercase) && name != "meta" => Placement::Device,
            _ => Placement::Either,
        })
    }
}

/// The places that hold one tensor, or a view of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Aliases {
    places: SmallVec<[AccessPath; 2]>,
    /// It has been in a table, whose keys share a path with its values.
    is_keyed: bool,
}

/// What an operation does with a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Use {
    None,
    /// A library computes with what it holds.
    Reads,
    Writes,
    /// Python does, with an operator, so it need not be a tensor at all.
    Evaluates,
    /// It is the source or the destination of a transfer.
    Sends,
    Receives,
    /// A callee that is no library's is given it.
    Lends,
    /// Other code has it from now on.
    Escapes,
}

impl Aliases {
    pub(super) fn of(place: AccessPath) -> Aliases {
        Aliases { places: [place].into_iter().collect(), is_keyed: place.many }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &AccessPath> {
        self.places.iter()
    }

    pub(super) fn retain(&mut self, keeps: impl Fn(&AccessPath) -> bool) {
        self.places.retain(|it| keeps(it));
    }

    /// Whether a place is the tensor, or a part or a view of it.
    pub(super) fn has(&self, mir: &Mir, used: &AccessPath) -> bool {
        let is_it = |alias: &AccessPath| {
            let rest = used.steps().get(alias.steps().len()..).unwrap_or_default();
            let is_other_key = alias.many
                && used.many
                && !alias.has_same_subscript(used)
                && [alias, used].iter().all(|it| it.subscript.is_known() && it.subscript.is_constant());
            matches!(alias.relate(used), Relation::Same | Relation::Inside(_))
                && !is_other_key
                && alias.fields().count() <= used.fields().count()
                && used.fields().skip(alias.fields().count()).all(|(_, name)| is_view(mir, name))
                && (rest.is_empty() || !alias.is_element() || used.is_element())
        };
        self.places.iter().any(is_it)
    }

    pub(super) fn has_value(&self, mir: &Mir, value: &Operand) -> bool {
        value.path().is_some_and(|it| self.has(mir, it))
    }

    /// The steps from a container or an object to the tensor in it.
    fn inside(&self, outer: &AccessPath) -> Option<SmallVec<[Step; 4]>> {
        self.places
            .iter()
            .find_map(|it| if let Relation::Contains(steps) = it.relate(outer) { Some(steps.into()) } else { None })
    }

    /// Whether a value is the tensor, or a list of it.
    fn is_given(&self, mir: &Mir, value: &Operand) -> bool {
        let is_listed =
            |it: &AccessPath| self.inside(it).is_some_and(|steps| !steps.iter().any(|it| matches!(it, Step::Field(_))));
        self.has_value(mir, value) || value.path().is_some_and(is_listed)
    }

    pub(super) fn are_tested(&self, mir: &Mir, test: &Test) -> bool {
        // `x is None` and `x == 0` are one test.
        !self.is_keyed
            && test.against_zero().is_none_or(|it| it.is_element())
            && test.paths().any(|it| self.has(mir, &it))
    }

    /// Says what an operation does with the tensor, and notes where it is afterwards.
    pub(super) fn apply<'a>(&mut self, mir: &Mir<'a>, op: OpId) -> Use {
        let about = &mir.ops[op];
        let (mut used, mut alias) = (Use::None, None);
        match &about.kind {
            OpKind::Copy { to, from } | OpKind::Insert { to, value: from, .. } => {
                let is_whole =
                    |it: &AccessPath| to.is_element() && !it.is_element() && it.steps().len() < to.steps().len();
                if self.has(mir, to) && self.places.iter().any(|it| it.base == to.base && is_whole(it)) {
                    return Use::Writes;
                }
                alias = match from.path() {
                    Some(from) if self.has(mir, from) => Some(*to),
                    from => from.and_then(|it| self.inside(it)).map(|steps| to.join(&steps)),
                };
            }
            OpKind::Compute { to, from, .. } if from.iter().any(|it| self.has_value(mir, it)) => {
                used = if from.first() == Some(&Operand::Path(*to)) && self.has(mir, to) {
                    Use::Writes
                } else {
                    Use::Evaluates
                };
                alias = Some(*to).filter(|_| used == Use::Writes);
            }
            OpKind::Test { test, .. } if self.are_tested(mir, test) => used = Use::Evaluates,
            OpKind::Call(call) => (used, alias) = self.called(mir, call),
            OpKind::Unknown(places) if places.iter().any(|it| self.has(mir, it)) => used = Use::Escapes,
            OpKind::Evict { container, all: true } => {
                self.places.retain(|it| !matches!(it.relate(container), Relation::Contains(_)))
            }
            _ => {}
        }
        if let Some(dest) = about.dest() {
            self.places.retain(|it| !it.is_replaced_by(&dest));
        }
        // A temporary is dropped with its last use.
        self.places.retain(|it| !(it.is_bare() && mir.is_temporary(it) && mir.ops_on(it.base).last() == Some(&op)));
        if let Some(alias) = alias.filter(|it| !self.places.contains(it)) {
            if self.places.len() >= MAX_ALIASES || alias.base == Base::Opaque {
                return Use::Escapes;
            }
            self.places.push(alias);
            self.is_keyed |= matches!(about.kind, OpKind::Insert { key: Some(_), .. });
        }
        if used == Use::Evaluates && self.is_keyed { Use::None } else { used }
    }

    fn called<'a>(&self, mir: &Mir<'a>, call: &Call<'a>) -> (Use, Option<AccessPath>) {
        let is_receiver = call.receiver.is_some_and(|it| self.has(mir, &it));
        let is_argument = call.args.iter().any(|it| self.is_given(mir, it));
        let is_reached =
            || call.args.iter().filter_map(Operand::path).chain(&call.receiver).any(|it| self.inside(it).is_some());
        let is_at = |slots: &[Slot]| {
            let given = slots.iter().filter(|it| it.position != Position::Result).filter_map(|it| call.at(it));
            given.into_iter().any(|it| self.has_value(mir, &it))
        };
        let is_subject =
            is_receiver || call.receiver.is_none() && call.args.first().is_some_and(|it| self.has_value(mir, it));
        let used = match mir.work(call) {
            _ if !is_receiver && !is_argument => {
                if mir.work(call).is_none() && call.api.is_none() && is_reached() {
                    Use::Lends
                } else {
                    Use::None
                }
            }
            Some(work) if work.gives == Some(Gives::View) => return (Use::None, call.dest.filter(|_| is_subject)),
            Some(work) if work.at_once && is_at(&work.writes) => return (Use::Writes, call.dest),
            Some(work) if work.transfers() && is_at(&work.writes) => Use::Receives,
            Some(work) if work.transfers() && is_at(&work.reads) && !only_converts(mir, call, work) => Use::Sends,
            Some(work) if work.transfers() && !is_subject => Use::None,
            // These take only its shape, or stand for a tensor that is on the host already.
            Some(work)
                if matches!(work.gives, Some(Gives::Empty | Gives::Pinned | Gives::Nothing) | None)
                    || call.name.ends_with("_like")
                    || call.name.starts_with("new_") =>
            {
                Use::None
            }
            Some(_) if output(call).is_some_and(|it| self.has_value(mir, &it)) => Use::Writes,
            Some(_) => Use::Reads,
            None if call.is(Role::Borrows) => Use::Evaluates,
            None if call.api.is_some() || call.name == "$yield" => Use::Escapes,
            None if is_receiver && mir.is_unseen(call) => Use::Evaluates,
            None if call.name.starts_with(char::is_uppercase)
                || heuristics::guess(call.name) == Guess::Keeps && mir.is_unseen(call) =>
            {
                Use::Escapes
            }
            None => Use::Lends,
        };
        (used, None)
    }
}
