//! The functions that belong to a handle's life beside the one under test: set-ups, callers and clean-ups.

use std::collections::BTreeSet;

use gpulint_analysis::CallSite;
use gpulint_ir::{
    Callee, Comparison, Condition, End, FunctionId, FunctionKind, InstrKind, Name, Operand, Place, Projection, Root,
    Value,
};

use crate::build::Job;
use crate::code::{Project, acquires, destinations, place_of, releases};
use crate::harness::Harness;
use crate::question::Experiment;

/// Of each kind, since each costs a trial.
const ENOUGH: usize = 4;

#[derive(Default)]
pub(super) struct Life {
    /// Always called first: those in which the finding's story begins.
    pub(super) preludes: Vec<FunctionId>,
    /// Always called last.
    pub(super) clean_ups: Vec<FunctionId>,
    /// One that calls the function, and releases the handle itself.
    releasing_caller: Option<FunctionId>,
    /// One may be called first, or instead, if the function does not get far by itself.
    pub(super) set_ups: Vec<FunctionId>,
    pub(super) callers: Vec<FunctionId>,
    /// Each is tried before a loss is confirmed.
    pub(super) other_clean_ups: Vec<FunctionId>,
    /// The fields that the function reads, its own first, each with whether it also sets it.
    pub(super) fields: Vec<(Name, bool)>,
    /// Those that it compares with named constants, and those that it puts in order with one another.
    pub(super) selectors: BTreeSet<Name>,
    pub(super) ordered: Vec<Name>,
    /// The globals that it reads, and leaves to others to set.
    pub(super) globals: BTreeSet<Name>,
    /// `(device, context, Session)` for `Session* it = (Session*)device->context`. A parameter has no first name.
    pub(super) casts: BTreeSet<(Name, Name, Name)>,
}

impl Life {
    pub(super) fn of(job: &Job, entry: FunctionId) -> Life {
        let Job { project, subject, question, .. } = job;
        let (function, experiment) = (project.function(entry), question.experiment);
        let mut life = Life::default();
        let below = with_callees(project, entry);
        let (mut read, mut written) = (Uses::default(), Uses::default());
        below.iter().for_each(|&id| uses(project, id, &mut read, &mut written));
        let own = |name: &Name| {
            name.as_str() == subject.symbol || written.fields.contains(name) || written.bare.contains(name)
        };
        let has_this = below.iter().any(|&id| project.function(id).record.is_some());
        let fields = read.fields.iter().chain(read.bare.iter().filter(|_| has_this));
        life.fields = fields.filter(|name| name.as_str() != subject.symbol).map(|name| (*name, own(name))).collect();
        life.fields.sort_unstable();
        life.fields.dedup();
        let mut direct = Uses::default();
        uses(project, entry, &mut direct, &mut Uses::default());
        life.fields.sort_by_key(|(name, _)| !direct.fields.contains(name) && !direct.bare.contains(name));
        life.globals = read.bare.iter().copied().filter(|name| !own(name)).collect();

        life.casts = below.iter().flat_map(|&id| casts(project, id)).take(40).collect();

        below.iter().for_each(|&id| life.note_comparisons(project, id));

        // A driver has one object, of the function's own class.
        let can_call = |id: &FunctionId| match project.function(*id) {
            other if other.is_test || *id == entry => false,
            other if other.kind == FunctionKind::Method => {
                function.kind != FunctionKind::Free && other.record == function.record
            }
            other => other.kind == FunctionKind::Free,
        };
        let count = project.program.items(entry.file).functions.len() as u32;
        let mut near: Vec<_> = (0..count).map(|index| FunctionId { file: entry.file, index }).collect();
        near.extend(project.record_of(entry).into_iter().flat_map(|record| project.program.members(record)));
        near.sort_by_key(|id| (id.file != entry.file, id.index.abs_diff(entry.index)));
        near.dedup();
        near.retain(|id| can_call(id) && !below.contains(id));
        near.truncate(200);
        let above = project.with_callers(entry);
        let reaches = |id: FunctionId, wanted: &dyn Fn(&CallSite) -> bool| {
            project.calls(id).iter().any(|call| project.find_through(call, wanted).is_some())
        };
        if experiment == Experiment::Field {
            life.clean_ups = project.cleanups(entry, &subject.symbol, &subject.related);
            let related: Vec<_> = subject.related.iter().filter_map(|&span| project.function_at(span)).collect();
            life.releasing_caller =
                life.clean_ups.iter().copied().find(|id| above.contains(id) && !related.contains(id));
            life.clean_ups.retain(|id| !above.contains(id));
        } else if matches!(experiment, Experiment::Misuse | Experiment::InFlight) {
            let holders = subject.related.iter().filter_map(|&span| project.function_at(span));
            life.preludes = holders.filter(|id| can_call(id) && !below.contains(id) && !above.contains(id)).collect();
            life.preludes.dedup();
            // The story of a race may also name a function that waits.
            life.preludes.truncate(if experiment == Experiment::InFlight { 1 } else { usize::MAX });
        }
        if function.is_test {
            return life;
        }
        life.callers = near.iter().copied().filter(|id| above.contains(id)).take(2).collect();
        near.retain(|id| !above.contains(id) && !life.clean_ups.contains(id) && project.function(*id).name != "main");

        let sets_state = |&id: &FunctionId| {
            let mut set = Uses::default();
            uses(project, id, &mut Uses::default(), &mut set);
            let needed = |name: &Name| read.fields.contains(name) || read.bare.contains(name);
            set.fields.iter().chain(&set.bare).any(needed) && (reaches(id, &acquires) || !reaches(id, &releases))
        };
        life.set_ups = near.iter().copied().filter(sets_state).take(ENOUGH).collect();
        if matches!(experiment, Experiment::Leak | Experiment::Field | Experiment::EarlyExit) {
            let types = function.params.iter().map(|it| &it.ty).chain([&function.returns]);
            let types: BTreeSet<_> = types.map(|it| it.base_name()).collect();
            let could_end_it = |&id: &FunctionId| {
                let other = project.function(id);
                let shares = other.kind == FunctionKind::Method
                    || other.params.is_empty() && experiment == Experiment::Field
                    || other.params.iter().any(|it| types.contains(it.ty.base_name()));
                shares && reaches(id, &releases) && !reaches(id, &acquires)
            };
            life.other_clean_ups = near.iter().copied().filter(could_end_it).collect();
            life.other_clean_ups.sort_by_key(|&id| project.function(id).params.len());
            life.other_clean_ups.truncate(ENOUGH);
        }
        life
    }

    fn note_comparisons(&mut self, project: &Project, id: FunctionId) {
        let is_constant = |name: &str| !name.rsplit(':').next().unwrap_or(name).contains(char::is_lowercase);
        let name_of = |operand: &Operand| match place_of(operand)? {
            Place { root: Root::Named(name), projections } if projections.is_empty() => Some(*name),
            place => place
                .projections
                .last()
                .and_then(|it| if let Projection::Field(name) = it { Some(*name) } else { None }),
        };
        for block in &project.program.body(id).blocks {
            let End::Branch { condition, .. } = &block.end else { continue };
            let Condition::Compare(comparison, left, right) = &**condition else { continue };
            let Some((left, right)) = name_of(left).zip(name_of(right)) else { continue };
            match (comparison, is_constant(&left), is_constant(&right)) {
                (Comparison::Equal | Comparison::NotEqual, false, true) => drop(self.selectors.insert(left)),
                (Comparison::Equal | Comparison::NotEqual, ..) => {}
                (_, false, false) => self
                    .ordered
                    .extend([left, right].into_iter().filter(|it| self.fields.iter().any(|(name, _)| name == it))),
                _ => {}
            }
        }
    }

    /// Records what the verdict needs to know of these.
    pub(super) fn describe(&self, job: &Job, entry: FunctionId, harness: &mut Harness) {
        let Job { project, subject, .. } = job;
        let names =
            |ids: &[FunctionId]| ids.iter().map(|&id| project.function(id).name.to_string()).collect::<Vec<_>>();
        (harness.set_ups, harness.callers) = (names(&self.set_ups), names(&self.callers));
        harness.clean_ups = names(&self.other_clean_ups);
        harness.has_own_clean_up =
            self.clean_ups.iter().any(|&id| project.function(id).kind == FunctionKind::Destructor);
        harness.assumptions.extend(names(&self.preludes).iter().map(|name| format!("`{name}` is called first")));
        harness.assumptions.extend(names(&self.clean_ups).iter().map(|name| format!("`{name}` is the clean-up")));

        let is_given_away = project.function(entry).kind == FunctionKind::Free && !project.function(entry).is_test;
        if let Some(id) = self.releasing_caller.filter(|_| self.clean_ups.is_empty()) {
            harness.caveat = Some(format!("its caller `{}` has a release for it", project.function(id).name));
        } else if job.question.experiment == Experiment::Field
            && is_given_away
            && self.clean_ups.is_empty()
            && self.other_clean_ups.is_empty()
            && !subject.flagged
        {
            harness.caveat = Some("no clean-up was found, so its caller may be the one to release it".into());
        }

        // A release that depends on `ready`, which only the function's caller sets.
        let releases_it = |&id: &FunctionId| {
            let is_it = |call: &CallSite| project.program.snippet(call.span).contains(&subject.symbol);
            with_callees(project, id)
                .iter()
                .flat_map(|&id| project.calls(id))
                .any(|call| releases(&call) && is_it(&call))
        };
        let is_part = project.function(entry).kind != FunctionKind::Constructor && !project.callers(entry).is_empty();
        if let Some(&id) = self.clean_ups.iter().find(|id| is_part && !subject.symbol.is_empty() && releases_it(id)) {
            let name = project.function(id).name;
            harness.caveat =
                Some(format!("`{name}` has a release for it, which may need more set-up than the harness did"));
        }
    }
}

/// The function, and those that it calls to some depth.
pub(super) fn with_callees(project: &Project, id: FunctionId) -> Vec<FunctionId> {
    const MOST: usize = 48;
    let (mut found, mut next) = (vec![id], 0);
    while next < found.len() {
        for callee in project.calls(found[next]).into_iter().filter_map(|call| call.callees.first().copied()) {
            if !found.contains(&callee) && found.len() < MOST {
                found.push(callee);
            }
        }
        next += 1;
    }
    found
}

fn casts(project: &Project, id: FunctionId) -> Vec<(Name, Name, Name)> {
    let body = project.program.body(id);
    let cast = |kind: &InstrKind| {
        let InstrKind::Assign(to, Value::Use(Operand::Place(from))) = kind else { return None };
        let ty = Some(&body.locals[to.as_local()?].ty).filter(|ty| ty.pointers == 1 && ty.args.is_empty())?;
        project.program.lookup_type(id.file, &project.function(id).scope, ty.name).first()?;
        let root = if let Root::Local(local) = from.root { Some(body.locals[local].name) } else { None };
        let fields =
            from.projections.iter().filter_map(|it| if let Projection::Field(name) = it { Some(*name) } else { None });
        let mut names = root.into_iter().chain(fields).rev();
        let name = names.next().filter(|name| !name.is_empty())?;
        Some((names.next().unwrap_or_default(), name, ty.name))
    };
    body.blocks.iter().flat_map(|block| &block.instrs).filter_map(|instr| cast(&instr.kind)).collect()
}

#[derive(Default)]
struct Uses {
    fields: BTreeSet<Name>,
    /// Globals, and fields of `this` that are written without it.
    bare: BTreeSet<Name>,
}

fn uses(project: &Project, id: FunctionId, read: &mut Uses, written: &mut Uses) {
    let (mut reads, mut writes): (Vec<&Place>, Vec<&Place>) = Default::default();
    let mut operands: Vec<&Operand> = Vec::new();
    for block in &project.program.body(id).blocks {
        if let End::Branch { condition, .. } = &block.end
            && let Condition::Compare(_, left, right) = &**condition
        {
            operands.extend([left, right]);
        }
        for instr in &block.instrs {
            match &instr.kind {
                InstrKind::Assign(place, value) => {
                    writes.push(place);
                    match value {
                        Value::Use(operand) => operands.push(operand),
                        Value::Arithmetic(_, parts) => operands.extend(parts),
                        Value::Aggregate(_, parts) => operands.extend(parts.iter().map(|it| &it.value)),
                        Value::Test(Condition::Compare(_, left, right)) => operands.extend([left, right]),
                        _ => {}
                    }
                }
                InstrKind::Call(call) => {
                    writes.extend(&call.dest);
                    operands.extend(call.args.iter().map(|it| &it.value));
                    if let Callee::Method(receiver, _) = &call.callee {
                        reads.push(receiver);
                    }
                }
                _ => {}
            }
        }
    }
    writes.extend(project.calls(id).iter().filter(|call| acquires(call)).flat_map(destinations));
    reads.extend(operands.into_iter().filter_map(place_of));
    for (place, is_write) in reads.into_iter().map(|it| (it, false)).chain(writes.into_iter().map(|it| (it, true))) {
        let root = if let Root::Named(name) = place.root { Some((name, true)) } else { None };
        let fields = place
            .projections
            .iter()
            .filter_map(|it| if let Projection::Field(name) = it { Some((*name, false)) } else { None });
        let names: Vec<_> = root.into_iter().chain(fields).collect();
        // `a->b = …` and `a[i] = …` read `a`.
        let is_whole = place.projections.last().is_none_or(|it| matches!(it, Projection::Field(_)));
        for (index, &(name, is_bare)) in names.iter().enumerate() {
            let uses = if is_write && is_whole && index + 1 == names.len() { &mut *written } else { &mut *read };
            if is_bare { &mut uses.bare } else { &mut uses.fields }.insert(name);
        }
    }
}
