//! Which values of a function carry the handle, and which way its unknown branches should go.

use std::collections::{HashSet, VecDeque};

use gpulint_analysis::{CallSite, Purpose};
use gpulint_ir::{Block, BlockId, Body, Callee, End, FunctionId, Instr, InstrKind, Operand, Root, Span, UnitId, Value};

use super::Part;
use crate::build::Job;
use crate::code::{acquires, destinations, place_of, releases};
use crate::question::Experiment;

const FAR: u32 = u32::MAX;

pub(crate) struct Route<'a> {
    pub(super) body: &'a Body,
    pub(crate) calls: Vec<CallSite<'a>>,
    pub(super) unit: UnitId,
    /// The variables that may hold the handle.
    carriers: HashSet<Root>,
    /// Blocks in which the program stops.
    halting: HashSet<BlockId>,
    /// The block of the line under test, or else the entry.
    start: BlockId,
    /// Where the handle is released or handed on, by offset.
    pub(crate) settling: Vec<(u32, BlockId)>,
    /// The blocks to pass through, in order.
    pub(super) goals: Vec<BlockId>,
    /// The exit that the finding reports.
    pub(super) reported_exit: Option<BlockId>,
    /// From each block to each goal, and last to any way out.
    distances: Vec<Vec<u32>>,
}

impl<'a> Route<'a> {
    pub(crate) fn of_subject(job: &Job<'_, 'a>, call: &CallSite<'a>, id: FunctionId) -> Route<'a> {
        Route::new(job, call, id, Part::Subject, None)
    }

    /// `detour` is an exit to head for, where the finding reports none.
    pub(super) fn new(
        job: &Job<'_, 'a>,
        tested: &CallSite<'a>,
        id: FunctionId,
        part: Part,
        detour: Option<BlockId>,
    ) -> Route<'a> {
        let (project, subject) = (job.project, job.subject);
        let (body, calls) = (project.program.body(id), project.calls(id));
        let stops = |call: &&CallSite| {
            call.purpose == Purpose::Halts || call.callees.first().is_some_and(|&it| project.function(it).never_returns)
        };
        let halting = calls.iter().filter(stops).map(|call| call.block).collect();
        let api = job.question.api.as_deref();
        let makes = |call: &&CallSite<'a>| project.find_through(call, &|inner| Some(inner.name) == api).is_some();
        let target = match part {
            Part::Subject => Some(tested.clone()),
            Part::Maker => calls.iter().find(makes).cloned(),
            Part::User => None,
        };
        let unit = target.as_ref().filter(|_| part == Part::Subject).map_or(0, |call| body.blocks[call.block].unit);
        let mut carriers: HashSet<Root> = HashSet::new();
        if let Some(call) = &target {
            let used = call.written.args.iter().filter_map(|argument| place_of(&argument.value));
            let status = call.written.dest.iter().filter(|_| job.question.experiment == Experiment::StaleError);
            carriers.extend(destinations(call).into_iter().chain(status).map(|place| place.root));
            carriers.extend(used.filter(|_| !acquires(call)).map(|place| place.root));
        }
        if part != Part::Subject {
            carriers.extend(body.units[0].params.iter().map(|&local| Root::Local(local)));
            carriers.extend([Root::Named(subject.symbol.as_str().into()), Root::This]);
        }
        let mut route = Route {
            body,
            calls,
            unit,
            carriers,
            halting,
            start: target.as_ref().map_or(body.units[unit].entry, |call| call.block),
            settling: Vec::new(),
            goals: Vec::new(),
            reported_exit: None,
            distances: Vec::new(),
        };
        route.spread();
        route.plan(job, part, target.map(|call| call.block), detour);
        route
    }

    pub(super) fn carries(&self, call: &gpulint_ir::Call) -> bool {
        let receiver = if let Callee::Method(receiver, _) = &call.callee { Some(receiver) } else { None };
        let mut places = call.args.iter().filter_map(|argument| place_of(&argument.value)).chain(receiver);
        places.any(|place| self.carriers.contains(&place.root))
    }

    /// A copy carries the handle, and so does what a carrying pointer was copied from.
    fn spread(&mut self) {
        loop {
            let before = self.carriers.len();
            for instr in self.body.blocks.iter().flat_map(|block| &block.instrs) {
                let InstrKind::Assign(to, value) = &instr.kind else { continue };
                let sources = match value {
                    Value::Use(operand) => std::slice::from_ref(operand),
                    Value::Arithmetic(_, operands) => &operands[..operands.len().min(1)],
                    _ => &[],
                };
                for from in sources.iter().filter_map(place_of) {
                    if self.carriers.contains(&from.root)
                        || self.carriers.contains(&to.root) && to.projections.is_empty()
                    {
                        self.carriers.extend([from.root, to.root]);
                    }
                }
            }
            if self.carriers.len() == before {
                return;
            }
        }
    }

    fn plan(&mut self, job: &Job<'_, 'a>, part: Part, target: Option<BlockId>, detour: Option<BlockId>) {
        let (project, subject, experiment) = (job.project, job.subject, job.question.experiment);
        let reported = part == Part::Subject && subject.flagged;
        let start = self.start;
        let settles = |call: &&CallSite<'a>| {
            let clears = experiment == Experiment::StaleError && call.purpose == Purpose::ReadsLastError;
            clears || self.carries(call.written) && project.find_through(call, &releases).is_some()
        };
        let mut settling: Vec<(u32, BlockId)> =
            self.calls.iter().filter(settles).map(|call| (call.span.start, call.block)).collect();
        for (id, block) in self.body.blocks.iter().enumerate() {
            let stores = block.instrs.iter().filter(|instr| match &instr.kind {
                InstrKind::Assign(to, Value::Use(from)) => {
                    to.as_local().is_none() && place_of(from).is_some_and(|from| self.carriers.contains(&from.root))
                }
                _ => false,
            });
            settling.extend(stores.map(|instr| (instr.span.start, id)));
        }
        settling.sort_unstable();
        self.settling.clone_from(&settling);

        if reported && experiment == Experiment::Misuse {
            let at = |span: &Span| self.calls.iter().find(|call| call.span.start == span.start).map(|call| call.block);
            self.goals.extend(subject.related.iter().filter_map(at).take(4).collect::<Vec<_>>());
        }
        self.goals.extend(target);
        if experiment == Experiment::Overwrite && self.body.blocks[start].in_loop.is_some() {
            self.goals.extend(target);
        }
        let mut avoided = HashSet::new();
        if detour.is_some() {
            (avoided, self.reported_exit) = (self.settling_blocks(), detour);
            self.goals.extend(detour);
        } else if reported && experiment == Experiment::EarlyExit {
            avoided = self.settling_blocks();
            let onward = self.onward(start, &avoided);
            let line = |span: Span| project.line(span.file, span.start);
            let lines: Vec<_> = subject.related.iter().map(|&span| line(span)).collect();
            let exits = self.exits().filter(|&(block, _)| onward[block] != FAR);
            // The exit for the acquisition's own failure is nearest, and holds no handle.
            let branch = subject.related.first().map_or(0, |span| span.start);
            let exit =
                exits.min_by_key(|&(block, span)| (!lines.contains(&line(span)), span.end < branch, onward[block]));
            self.reported_exit = exit.map(|(block, _)| block);
            self.goals.extend(self.reported_exit);
        } else {
            // With no path reported, give the code its best chance: go where it releases, then to its main exit.
            let onward = self.onward(start, &avoided);
            let last = settling.iter().rev().find(|&&(_, block)| onward[block] != FAR);
            self.goals.extend(
                last.filter(|_| !reported || matches!(experiment, Experiment::Leak | Experiment::Field))
                    .map(|&(_, block)| block),
            );
            let returns = self.exits().filter(|&(block, _)| {
                onward[block] != FAR && matches!(self.body.blocks[block].end, End::Return { .. })
            });
            self.goals.extend(returns.max_by_key(|&(_, span)| span.start).map(|(block, _)| block));
        }
        let none = HashSet::new();
        let towards =
            |&goal: &BlockId| self.towards(&[goal], if Some(goal) == self.reported_exit { &avoided } else { &none });
        let mut distances: Vec<_> = self.goals.iter().map(towards).collect();
        distances.push(self.towards(&self.exits().map(|(block, _)| block).collect::<Vec<_>>(), &none));
        self.distances = distances;
    }

    fn settling_blocks(&self) -> HashSet<BlockId> {
        self.settling.iter().map(|&(_, block)| block).filter(|&block| block != self.start).collect()
    }

    /// The exits that can be reached from the line under test with the handle neither released nor handed on.
    pub(crate) fn bare_exits(&self) -> Vec<BlockId> {
        let onward = self.onward(self.start, &self.settling_blocks());
        self.exits().map(|(block, _)| block).filter(|&block| onward[block] != FAR).collect()
    }

    /// Whether the handle stays in plain locals, and goes only to GPU calls that do not release it.
    pub(crate) fn is_only_lent(&self) -> bool {
        let holds = |operand: &Operand| place_of(operand).is_some_and(|place| self.carriers.contains(&place.root));
        let lends = |call: &gpulint_ir::Call| {
            let mut sites = self.calls.iter().filter(|site| std::ptr::eq(site.written, call));
            !self.carries(call)
                || sites.any(|site| site.vendor && site.releases.is_empty() && !site.name.contains("Callback"))
        };
        let keeps = |instr: &Instr| match &instr.kind {
            InstrKind::Call(call) => lends(call),
            InstrKind::Assign(_, Value::Aggregate(_, parts)) => !parts.iter().any(|part| holds(&part.value)),
            InstrKind::Unknown(places) => !places.iter().any(|place| self.carriers.contains(&place.root)),
            _ => true,
        };
        let returns = |block: &Block| matches!(&block.end, End::Return { value: Some(value), .. } if holds(value));
        let is_local =
            |root: &Root| matches!(root, Root::Local(local) if !self.body.units[self.unit].params.contains(local));
        self.settling.is_empty()
            && self.carriers.iter().all(is_local)
            && self.body.blocks.iter().all(|block| !returns(block) && block.instrs.iter().all(keeps))
    }

    pub(crate) fn leads_to(&self, from: BlockId, to: BlockId) -> bool {
        self.onward(from, &HashSet::new())[to] != FAR
    }

    pub(crate) fn exits(&self) -> impl Iterator<Item = (BlockId, Span)> {
        let blocks = self
            .body
            .blocks
            .iter()
            .enumerate()
            .filter(|(id, block)| block.unit == self.unit && !self.halting.contains(id));
        blocks.filter_map(|(id, block)| match block.end {
            End::Return { span, .. } => Some((id, span)),
            End::Throw(span) if block.handler.is_none() => Some((id, span)),
            _ => None,
        })
    }

    fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        let goes_on = !self.halting.contains(&block);
        self.body.blocks[block].successors().filter(move |_| goes_on)
    }

    fn onward(&self, from: BlockId, avoided: &HashSet<BlockId>) -> Vec<u32> {
        self.search(&[from], avoided, |block| self.successors(block).collect())
    }

    fn towards(&self, goals: &[BlockId], avoided: &HashSet<BlockId>) -> Vec<u32> {
        let mut predecessors = vec![Vec::new(); self.body.blocks.len()];
        for block in 0..self.body.blocks.len() {
            self.successors(block).for_each(|next| predecessors[next].push(block));
        }
        self.search(goals, avoided, |block| predecessors[block].clone())
    }

    fn search(&self, from: &[BlockId], avoided: &HashSet<BlockId>, next: impl Fn(BlockId) -> Vec<BlockId>) -> Vec<u32> {
        let mut distances = vec![FAR; self.body.blocks.len()];
        from.iter().for_each(|&block| distances[block] = 0);
        let mut queue: VecDeque<_> = from.iter().copied().collect();
        while let Some(block) = queue.pop_front() {
            for other in next(block).into_iter().filter(|other| !avoided.contains(other)) {
                if distances[other] == FAR {
                    distances[other] = distances[block] + 1;
                    queue.push_back(other);
                }
            }
        }
        distances
    }

    /// For each goal, `T` or `F` for the side of a branch that is nearer to it, in lower case if both lead there.
    pub(super) fn turns(&self, then: BlockId, otherwise: BlockId) -> String {
        let turn = |distances: &Vec<u32>| match (distances[then], distances[otherwise]) {
            (FAR, FAR) => '-',
            (_, FAR) => 'T',
            (FAR, _) => 'F',
            (then, otherwise) if then < otherwise => 't',
            _ => 'f',
        };
        self.distances.iter().map(turn).collect()
    }

    /// The blocks to write: those that lead to the first goal, that follow it, or that leave straight from either.
    pub(super) fn blocks(&self, part: Part) -> Vec<bool> {
        let none = HashSet::new();
        let reachable = self.onward(self.body.units[self.unit].entry, &none);
        let first = self.goals.first().filter(|_| part == Part::Subject);
        let after = first.map(|&goal| self.onward(goal, &none));
        let near =
            |block: usize| after.as_ref().is_none_or(|after| after[block] != FAR || self.distances[0][block] != FAR);
        (0..self.body.blocks.len()).map(|block| reachable[block] != FAR && near(block)).collect()
    }
}
