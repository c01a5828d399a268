//! Which calls made the value that a place holds.

use gpulint_ir::{FunctionId, Language, Name};

use super::Queued;
use crate::index::Point;
use crate::mir::{AccessPath, Base, Mir, OpId, OpKind, Operand, Step};
use crate::models::{Gives, Kind};
use crate::ownership::Life;

/// How many copies, views, fields and callees a Python value is followed back through, and how many assignments of each.
const DEPTH: usize = 6;
const MAX_ASSIGNMENTS: usize = 8;

/// `None` is a value that comes from out of sight.
pub(super) type Origins<'a> = Vec<Option<Point<'a>>>;

impl<'a> Queued<'a> {
    /// The acquisitions that fill a place: this function's for a local, and any function's for a field or a global.
    pub(super) fn acquisitions(&'a self, mir: &'a Mir<'a>, place: &AccessPath) -> Vec<&'a Life<'a>> {
        let fills = |life: &&Life| life.site.holder.is_some_and(|holder| holder == *place);
        let own = Vec::from_iter(self.lives.of(mir.id).iter().copied().filter(fills));
        let Some((owner, _)) = mir.owners(place).pop().filter(|_| own.is_empty()) else { return own };
        let groups = self.owners.groups_holding(owner, mir.file()).into_iter();
        let holdings = groups.flat_map(|group| self.owners.of(group)).filter(|it| it.store.owner == owner);
        holdings.flat_map(|holding| holding.lives.iter().copied()).collect()
    }

    /// The acquisition that makes a place pinned memory.
    pub(super) fn pinning(&'a self, mir: &'a Mir<'a>, place: &AccessPath) -> Option<&'a Life<'a>> {
        let pins = |life: &&Life| matches!(life.resource().kind, Kind::PinnedMemory | Kind::Registration);
        self.acquisitions(mir, place).into_iter().find(pins)
    }

    /// The acquisition of a place, if all are by calls whose model gives this.
    pub(super) fn acquired_as(&'a self, mir: &'a Mir<'a>, place: &AccessPath, gives: Gives) -> Option<&'a Life<'a>> {
        let fits = |life: &&Life<'a>| {
            let home = self.index.mirs.of(life.site.product.home);
            let mut makers = home.calls().filter(|&(op, _)| home.ops[op].span == life.site.product.made);
            let is_given = makers.any(|(_, call)| {
                let is_set = |slot| call.at(slot).and_then(|flag| home.truth(&flag)) == Some(true);
                home.work(call).is_some_and(|work| work.gives == Some(gives) && work.gives_if.iter().all(is_set))
            });
            is_given && !life.site.product.ambiguous
        };
        let lives = self.acquisitions(mir, place);
        lives.first().copied().filter(|_| lives.iter().all(fits))
    }

    /// The operations that computed a Python value, looking through copies, containers and views.
    pub(super) fn origins(&'a self, mir: &'a Mir<'a>, op: OpId, value: &Operand) -> Origins<'a> {
        let mut found = Vec::new();
        self.trace_back(Point { mir, op }, value, DEPTH, &mut found);
        found
    }

    fn trace_back(&'a self, at: Point<'a>, value: &Operand, depth: usize, found: &mut Origins<'a>) {
        let (mir, Some(depth)) = (at.mir, depth.checked_sub(1)) else { return found.push(None) };
        let path = match value {
            Operand::Path(path) if found.len() < MAX_ASSIGNMENTS => path,
            // `None` stands in until the value is made.
            Operand::Int(0) => return,
            _ => return found.push(None),
        };
        let whole = viewed(mir, *path);
        let (assignments, is_open) = self.assignments(at, &whole);
        found.extend(is_open.then_some(None));
        for made in assignments {
            let element =
                |from: &Operand| if path.is_element() { from.at(&[Step::Element]).map(Operand::Path) } else { None };
            match &made.mir.ops[made.op].kind {
                // An empty container, whose elements are among the assignments.
                OpKind::Copy { from: Operand::Unknown, .. } if path.is_element() => {}
                OpKind::Copy { from, .. } | OpKind::Insert { value: from, .. } => {
                    self.trace_back(made, &element(from).unwrap_or(*from), depth, found);
                }
                OpKind::Call(call) => match (made.mir.work(call), made.mir.target(call).certain_functions()) {
                    (Some(work), _) if work.gives == Some(Gives::View) || work.at_once => {
                        let subject = call.receiver.map(Operand::Path).or(call.args.first().copied());
                        self.trace_back(made, &subject.unwrap_or(Operand::Unknown), depth, found);
                    }
                    _ => found.push(Some(made)),
                },
                _ => found.push(Some(made)),
            }
        }
    }

    /// What a function in sight returns.
    pub(super) fn results(&'a self, id: FunctionId) -> Origins<'a> {
        let (mir, mut found) = (self.index.mirs.of(id), Vec::new());
        for &op in mir.ops_on(Base::Return).iter().filter(|&&op| mir.unit_of(op) == 0) {
            if let OpKind::Copy { from, .. } = &mir.ops[op].kind {
                self.trace_back(Point { mir, op }, from, DEPTH, &mut found);
            }
        }
        found
    }

    /// The operations that may have given a place its value, and whether anything else may have.
    fn assignments(&'a self, Point { mir, op }: Point<'a>, whole: &AccessPath) -> (Vec<Point<'a>>, bool) {
        let assigning = |mir: &'a Mir<'a>, ops: &[OpId], is_it: &dyn Fn(&AccessPath) -> bool| {
            let to = |op: OpId| mir.ops[op].dest().filter(|dest| is_it(&without_elements(*dest)));
            let is_container = |&op: &OpId| {
                to(op).is_some_and(|it| !it.is_element())
                    && matches!(mir.ops[op].kind, OpKind::Copy { from: Operand::Unknown, .. })
            };
            // Assigning to an element of a tensor changes only what it holds.
            let has_elements = ops.iter().any(is_container);
            let counts = |&&op: &&OpId| to(op).is_some_and(|it| has_elements || it == without_elements(it));
            Vec::from_iter(ops.iter().filter(counts).map(|&op| Point { mir, op }))
        };
        let own = assigning(mir, mir.ops_on(whole.base), &|dest| dest == whole);
        let is_whole = |it: &&Point| it.op < op && mir.ops[it.op].dest() == Some(*whole);
        if let Some(&last) = own.iter().rfind(is_whole).filter(|it| mir.dominates(it.op, op)) {
            let is_element = |it: &&Point| it.op > last.op && mir.ops[it.op].dest() != Some(*whole);
            return ([last].into_iter().chain(own.iter().filter(is_element).copied()).collect(), false);
        }
        let (name, functions): (Name, Vec<FunctionId>) = match (whole.last_field(), whole.base) {
            (Some((position, name)), _) => {
                let Some(record) = mir.record_at(&whole.prefix(position)) else { return (own, true) };
                let lineage = mir.resolver.lineage(record);
                (name, lineage.iter().flat_map(|&it| mir.resolver.members(it)).copied().collect())
            }
            (None, Base::Global(name)) => {
                let Some(global) = mir.global(name) else { return (own, true) };
                let name = mir.program.global(global).name;
                (name, self.index.naming_in(Language::Python, &[name], &[global.file]))
            }
            _ => {
                let is_open = own.is_empty() || mir.is_from_parameter(whole);
                return (own, is_open);
            }
        };
        let in_function = |id: FunctionId| {
            let other = self.index.mirs.of(id);
            let is_it = |dest: &AccessPath| match whole.last_field() {
                Some(_) => *dest == AccessPath::member(name),
                None => *dest == AccessPath::new(Base::Global(name)),
            };
            assigning(other, other.ops_naming(name), &is_it)
        };
        let all = Vec::from_iter(functions.into_iter().filter(|&id| self.index.names(id, &name)).flat_map(in_function));
        let is_open = all.is_empty();
        (all, is_open)
    }
}

fn without_elements(path: AccessPath) -> AccessPath {
    let steps = path.steps();
    AccessPath::new(path.base)
        .join(&steps[..steps.iter().rposition(|it| matches!(it, Step::Field(_))).map_or(0, |it| it + 1)])
}

/// The tensor or container that a path is an element or a view of.
pub(super) fn viewed(mir: &Mir, path: AccessPath) -> AccessPath {
    let whole = without_elements(path);
    match whole.last_field() {
        Some((position, name)) if is_view(mir, name) && (position > 0 || whole.base != Base::This) => {
            viewed(mir, whole.prefix(position))
        }
        _ => whole,
    }
}

pub(super) fn is_view(mir: &Mir, field: Name) -> bool {
    mir.named_work(&field).is_some_and(|work| work.gives == Some(Gives::View))
}
