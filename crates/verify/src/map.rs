//! The statements of the function under test, and which of them a run must pass before it can clear the code.
//! This is a stored format.

use gpulint_analysis::CallSite;
use gpulint_ir::{Body, Condition, End, FunctionId, InstrKind, Language, Operand, Span, Value};
use serde::{Deserialize, Serialize};

use crate::build::Job;
use crate::code::{acquires, destinations, place_of, releases, symbol_of};
use crate::question::Experiment;
use crate::slice::Route;

/// A statement's number: in C-family code that of its probe, and elsewhere its line.
pub(crate) type PointId = u32;
/// Control ran off the end of the function.
pub(crate) const END: PointId = 0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Map {
    pub(crate) points: Vec<Point>,
    pub(crate) target: PointId,
    /// Those that a call must pass to get there, in order.
    pub(crate) approach: Vec<PointId>,
    /// Fields that the function, or what it calls, puts in order with one another.
    pub(crate) ordered: Vec<String>,
    /// Those that release the handle, or hand it on.
    releases: Vec<PointId>,
    /// Those on the finding's own path.
    pub(crate) reported: Vec<PointId>,
    /// Whether the reported exit can be reached past all `releases`.
    can_avoid_releases: bool,
    /// With no path reported: each place where the defect could lie.
    pub(crate) suspects: Vec<Suspect>,
    last_exit: PointId,
    /// Nothing but GPU calls that keep it is given the handle, so it is lost whichever way the function ends.
    pub(crate) is_only_lent: bool,
    /// Values that the function's conditions suggest, each with its statement and its parameter.
    pub(crate) hints: Vec<(PointId, String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Point {
    pub(crate) id: PointId,
    pub(crate) line: u32,
    /// Its start.
    pub(crate) text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Suspect {
    pub(crate) point: PointId,
    /// A macro holds the exit, so it is taken only if the statement is the last to run.
    is_hidden_exit: bool,
}

/// One call of the function: its statements, in the order in which each last began.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Path {
    pub(crate) points: Vec<PointId>,
    pub(crate) threw: bool,
}

impl Map {
    /// `locate` gives the statement at an offset of the function's file.
    pub(crate) fn new(
        job: &Job,
        id: FunctionId,
        points: Vec<Point>,
        locate: &dyn Fn(u32) -> Option<PointId>,
    ) -> Option<Map> {
        let Job { project, subject, question, .. } = job;
        let (body, call) = (project.program.body(id), project.call_in(subject.span));
        let at = |span: Span| locate(span.start).filter(|_| span.file == id.file);
        let exit = |block: usize| match body.blocks[block].end {
            End::Return { written: false, .. } => Some(END),
            End::Return { span, .. } | End::Throw(span) => at(span),
            _ => None,
        };
        let point_of = |span: Span| {
            let ends = |end: &End| matches!(*end, End::Return { written: false, span: end, .. } if end == span);
            body.blocks.iter().any(|it| ends(&it.end)).then_some(END).or(at(span))
        };
        let target = at(subject.span)?;
        let mut map = Map {
            approach: points.iter().map(|it| it.id).filter(|&id| id <= target).collect(),
            ordered: Vec::new(),
            points,
            target,
            releases: Vec::new(),
            reported: Vec::new(),
            can_avoid_releases: false,
            suspects: Vec::new(),
            last_exit: END,
            is_only_lent: false,
            hints: hints(job, id)
                .into_iter()
                .filter_map(|(span, name, value)| Some((at(span)?, name, value)))
                .collect(),
        };
        if matches!(question.experiment, Experiment::InFlight | Experiment::Context) {
            let exits: Vec<_> = reachable(body, body.units[0].entry)
                .into_iter()
                .filter_map(exit)
                .filter(|&it| it == END || it > target)
                .collect();
            // The story may also show how other paths wait, or put the state back.
            let queued = subject.related.first().filter(|_| question.experiment == Experiment::InFlight);
            let told = subject.related.iter().filter_map(|&span| point_of(span)).filter(|it| exits.contains(it));
            map.reported = queued.and_then(|&span| point_of(span)).into_iter().chain(told).collect();
            if !subject.flagged && question.experiment == Experiment::Context {
                map.suspects = exits.iter().map(|&point| map.exit_suspect(point)).collect();
            }
            return Some(map);
        }
        let Some(call) = call else { return Some(map) };
        let route = Route::of_subject(job, &call, id);
        map.releases = route.settling.iter().filter_map(|&(offset, _)| locate(offset)).collect();
        map.releases.retain(|&point| point != map.target);
        let last = route.exits().filter(|&(block, _)| matches!(body.blocks[block].end, End::Return { .. }));
        map.last_exit = last.max_by_key(|&(_, span)| span.start).and_then(|(block, _)| exit(block)).unwrap_or(END);

        let is_release = |span: Span| {
            let mut there = route.calls.iter().filter(|call| call.span.start == span.start);
            there.any(|call| project.find_through(call, &releases).is_some())
        };
        for &span in &subject.related {
            let Some(point) = point_of(span) else { continue };
            // A leak's story may also show where other paths release it.
            let aside =
                question.experiment != Experiment::Misuse && (is_release(span) || map.releases.contains(&point));
            map.reported.extend(Some(point).filter(|_| !aside));
        }
        map.is_only_lent = acquires(&call) && route.is_only_lent();
        let bare = route.bare_exits();
        map.can_avoid_releases = bare.iter().any(|&block| exit(block).is_some_and(|it| map.reported.contains(&it)));
        if subject.flagged {
            return Some(map);
        }

        let plain = |point| Suspect { point, is_hidden_exit: false };
        match question.experiment {
            Experiment::Misuse => {
                let earlier = route.settling.iter().filter(|&&(_, block)| route.leads_to(block, call.block));
                map.suspects.extend(earlier.filter_map(|&(offset, _)| locate(offset)).map(plain));
            }
            Experiment::Leak | Experiment::Overwrite | Experiment::EarlyExit => {
                let overwrites = |other: &&CallSite| {
                    acquires(other)
                        && route.leads_to(call.block, other.block)
                        && destinations(other).iter().any(|place| destinations(&call).contains(place))
                };
                map.suspects.extend(route.calls.iter().filter(overwrites).filter_map(|it| at(it.span)).map(plain));
            }
            _ => {}
        }
        for point in bare.into_iter().filter(|_| question.experiment == Experiment::EarlyExit).filter_map(exit) {
            map.suspects.push(map.exit_suspect(point));
        }
        map.suspects.retain(|it| it.point != map.target);
        Some(map)
    }

    fn exit_suspect(&self, point: PointId) -> Suspect {
        let text = self.point(point).map_or("", |it| &it.text);
        let is_plain = point == END || ["return", "throw", "raise"].iter().any(|word| text.starts_with(word));
        Suspect { point, is_hidden_exit: !is_plain }
    }

    pub(crate) fn point(&self, id: PointId) -> Option<&Point> {
        self.points.iter().find(|point| point.id == id)
    }

    pub(crate) fn has_release(&self) -> bool {
        !self.releases.is_empty()
    }

    /// `END` comes after every line.
    pub(crate) fn line(&self, id: PointId) -> u32 {
        self.point(id).map_or_else(|| self.points.iter().map(|it| it.line + 1).max().unwrap_or(0), |it| it.line)
    }

    /// Whether this call took the path that the finding reports.
    pub(crate) fn is_reported(&self, path: &Path, experiment: Experiment) -> bool {
        let Some(made) = path.points.iter().position(|&point| point == self.target) else { return false };
        if !self.reported.iter().all(|point| path.points.contains(point)) {
            return false;
        } else if experiment != Experiment::EarlyExit {
            return true;
        }
        let released = path.points[made..].iter().any(|point| self.releases.contains(point));
        // Python's `finally` and `with` run after the exit's own line.
        let is_plain_exit = |&point: &PointId| {
            self.point(point).is_some_and(|it| it.text.starts_with("return") || it.text.starts_with("raise"))
        };
        let left_there = path.points.last().is_some_and(|last| self.reported.contains(last))
            || self.reported.iter().any(is_plain_exit);
        left_there && !(released && self.can_avoid_releases) || !released && !self.releases.is_empty()
    }

    /// Whether this call ended as the function ordinarily does, and not over an error in made-up arguments.
    pub(crate) fn is_complete(&self, path: &Path) -> bool {
        let at_end = path.points.last() == Some(&END) || path.points.contains(&self.last_exit);
        let as_reported = !self.reported.is_empty() && self.reported.iter().all(|point| path.points.contains(point));
        !path.threw && path.points.contains(&self.target) && (at_end || as_reported)
    }
}

impl Suspect {
    pub(crate) fn ran_in(self, path: &Path) -> bool {
        if self.is_hidden_exit { path.points.last() == Some(&self.point) } else { path.points.contains(&self.point) }
    }
}

/// The blocks that ordinary control flow leads to from one.
pub(crate) fn reachable(body: &Body, from: usize) -> Vec<usize> {
    let (mut seen, mut next) = (vec![from], 0);
    while let Some(&block) = seen.get(next) {
        seen.extend(body.blocks[block].successors().filter(|it| !seen.contains(it)).collect::<Vec<_>>());
        next += 1;
    }
    seen
}

/// The statements of a function in a language whose harness goes by lines.
pub(crate) fn by_lines(job: &Job, id: FunctionId) -> Option<Map> {
    let (project, span) = (job.project, job.project.function(id).span);
    let body = project.program.body(id);
    let ends = body.blocks.iter().filter_map(|block| match block.end {
        End::Jump(_, span) | End::Branch { span, .. } | End::Throw(span) | End::Return { span, written: true, .. } => {
            Some(span)
        }
        _ => None,
    });
    let instrs = body.blocks.iter().flat_map(|block| &block.instrs).filter(|it| !matches!(it.kind, InstrKind::Drop(_)));
    let mut lines: Vec<_> = instrs.map(|it| it.span).chain(ends).map(|it| project.line(id.file, it.start)).collect();
    lines.sort_unstable();
    lines.dedup();
    let text: Vec<_> = project.program.text(id.file).lines().collect();
    let point =
        |line: u32| Point { id: line, line, text: text.get(line as usize - 1).map_or("", |it| it.trim()).into() };
    let locate = |offset| (span.start..span.end).contains(&offset).then(|| project.line(id.file, offset));
    Map::new(job, id, lines.into_iter().map(point).collect(), &locate)
}

/// The numbers and strings that the function compares a parameter or a field with.
fn hints(job: &Job, id: FunctionId) -> Vec<(Span, String, String)> {
    let body = job.project.program.body(id);
    let is_c = job.project.program.language(id.file) == Language::C;
    let parameter = |operand: &Operand| {
        let gpulint_ir::Root::Local(local) = place_of(operand)?.root else { return None };
        // A C-family harness chooses a field by its own name.
        let name = if is_c { symbol_of(job.project.program, id, place_of(operand)?) } else { body.locals[local].name };
        (body.units[0].params.contains(&local) || name != body.locals[local].name).then(|| name.to_string())
    };
    let mut groups: Vec<(Span, Vec<&Operand>, bool)> = Vec::new();
    for block in &body.blocks {
        if let End::Branch { condition, span, .. } = &block.end
            && let Condition::Compare(_, left, right) = &**condition
        {
            groups.push((*span, vec![left, right], true));
        }
        for instr in &block.instrs {
            match &instr.kind {
                InstrKind::Assign(_, Value::Test(Condition::Compare(_, left, right))) => {
                    groups.push((instr.span, vec![left, right], true));
                }
                // `strcmp(mode, "fast")`
                InstrKind::Call(call) if call.args.len() < 4 && call.dest.is_some() => {
                    groups.push((instr.span, call.args.iter().map(|it| &it.value).collect(), false));
                }
                _ => {}
            }
        }
    }
    let mut hints = Vec::new();
    for (span, operands, compares) in groups {
        let names: Vec<_> = operands.iter().filter_map(|it| parameter(it)).collect();
        let values = operands.iter().flat_map(|operand| match operand {
            Operand::Int(number) if compares => [1, 0, -1].map(|by| number.saturating_add(by).to_string()).into(),
            Operand::Text(text) if !text.contains(['\n', '\0', '%', ' ']) => vec![text.to_string()],
            _ => Vec::new(),
        });
        let values: Vec<_> = if compares && names.len() == 2 { vec!["1024".into()] } else { values.collect() };
        hints.extend(names.iter().flat_map(|name| values.iter().map(move |value| (span, name.clone(), value.clone()))));
    }
    hints
}
