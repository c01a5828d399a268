//! Who calls what, what can run on several threads at once, and what guards it.

use std::sync::Arc;

use gpulint_ir::{Callee, Function, FunctionId, FunctionKind, Language, Name, Region, Span, UnitId};

use crate::engine::Engine;
use crate::models::Role;
use crate::naming;
use crate::path::Val;
use crate::view::{Call, Graph, OpId, OpKind, View, is_main};

const MAX_CALLERS: usize = 300;
const CLIMB: usize = 6;

/// An operation in a function.
#[derive(Clone)]
pub(crate) struct Point<'a> {
    pub(crate) view: Arc<View<'a>>,
    pub(crate) op: OpId,
}

impl Point<'_> {
    pub(crate) fn span(&self) -> Span {
        self.view.ops[self.op].span
    }
}

/// The ways in which several threads can reach a point with no guard.
#[derive(Default)]
pub(crate) struct Racers<'a> {
    /// Where the threads are started.
    pub(crate) spawns: Vec<Point<'a>>,
    /// The calls in tests that the harness runs in parallel.
    pub(crate) tests: Vec<Point<'a>>,
    /// Every function from which the point can be reached without a guard.
    pub(crate) reaching: Vec<FunctionId>,
}

impl<'a> Engine<'a> {
    /// The calls of a function, and the calls that are given it as a value. `None` if its name is too common.
    pub(crate) fn callers(&self, id: FunctionId) -> Option<Vec<Point<'a>>> {
        self.callers.get(id, || self.find_callers(id))
    }

    /// The functions whose text may call one, which is told without lowering them. `None` if its name is too common.
    pub(crate) fn possible_callers(&self, id: FunctionId) -> Option<Arc<[FunctionId]>> {
        self.possible_callers.get(id, || {
            let (function, language) = (self.program.function(id), self.program.language(id.file));
            if is_main(function) {
                return Some(Arc::default());
            }
            let private = self.is_private(id);
            // A Rust function is named through its type.
            let through = function.record.filter(|_| language == Language::Rust && function.kind == FunctionKind::Free);
            let class = self.record_of_function(id).filter(|_| language == Language::C);
            let within = |file| {
                (!private || file == id.file)
                    && through.is_none_or(|record| self.program.file_names(file, &record))
                    && class.is_none_or(|class| file == id.file || self.program.includes(file, class.file))
            };
            let search = self.search_within(language, &[called_as(function)], &within);
            let users = search.files().nth(MAX_CALLERS).is_none().then(|| self.functions_at_once(&search, |_| true))?;
            (users.len() <= MAX_CALLERS).then(|| users.into())
        })
    }

    /// Whether only its own file can call it.
    pub(crate) fn is_private(&self, id: FunctionId) -> bool {
        let path = self.program.path(id.file);
        self.program.function(id).internal && !path.contains(".h") && !path.ends_with(".cuh")
    }

    fn find_callers(&self, id: FunctionId) -> Option<Vec<Point<'a>>> {
        let (name, users) = (called_as(self.program.function(id)), self.possible_callers(id)?);
        let points_in = |&user: &FunctionId| {
            let view = self.view(user);
            let passes = |value: &Val| {
                value.path().is_some_and(|path| path.base_local().is_none() && self.symbol(&view, path) == name)
            };
            let calls = view.calls().filter(|(_, call)| {
                name == call.name && self.target(&view, call).certain_functions().contains(&id)
                    || call.args.iter().any(passes)
            });
            calls.map(|(op, _)| Point { view: Arc::clone(&view), op }).collect()
        };
        Some(self.each(&users, points_in))
    }

    /// The call that a closure is written as an argument of.
    fn receiver_of(&self, view: &View<'a>, unit: UnitId) -> Option<OpId> {
        let given = |value: &Val| *value == Val::Closure(unit);
        view.ops.iter().position(|op| match &op.kind {
            OpKind::Call(call) => call.args.iter().any(given),
            OpKind::Insert { value, .. } => given(value),
            _ => false,
        })
    }

    pub(crate) fn is_guarded(&self, view: &View<'a>, op: OpId) -> bool {
        let unit = view.unit_of(op);
        let locks = |(id, call): (OpId, &Call<'a>)| {
            let named = call.api.is_none() && naming::has_word(call.name, &["lock", "locker", "mutex", "critical"]);
            // Python's `with` is a lock only on something that is named like one.
            let entered = call.name != "__enter__"
                || call.receiver.is_some_and(|on| naming::has_stem(&self.symbol(view, &on), &["lock", "mutex"]));
            id < op && view.unit_of(id) == unit && (call.is(Role::Locks) && entered || named)
        };
        let once = |call: &Call<'a>| call.is(Role::Once);
        matches!(view.ops[op].region, Region::Once | Region::Exclusive)
            || view.function.kind == FunctionKind::Initializer
            || view
                .function
                .attributes
                .iter()
                .any(|attribute| naming::has_stem(&attribute.name, &["serial", "cache", "synchron"]))
            || view.ops[op].call().is_some_and(once)
            || view.calls().any(locks)
            || unit > 0
                && self
                    .receiver_of(view, unit)
                    .is_some_and(|outer| !self.spawns(view, outer) && self.is_guarded(view, outer))
    }

    /// Whether the language or a once-guard keeps the operation from running twice.
    pub(crate) fn is_guarded_once(&self, view: &View<'a>, op: OpId) -> bool {
        let outer = Some(view.unit_of(op)).filter(|&unit| unit > 0).and_then(|unit| self.receiver_of(view, unit));
        view.ops[op].region == Region::Once
            || outer.is_some_and(|outer| view.ops[outer].call().is_some_and(|call| call.is(Role::Once)))
    }

    fn spawns(&self, view: &View<'a>, op: OpId) -> bool {
        let of_threads = |path| {
            self.type_of(view, path)
                .is_some_and(|typed| self.layers(typed).any(|layer| self.type_is(layer, Role::Spawns)))
        };
        match &view.ops[op].kind {
            OpKind::Insert { container, .. } => of_threads(container),
            OpKind::Call(call) => {
                let pool = matches!(call.written.callee, Callee::Method(..)) && matches!(call.name, "submit" | "map");
                call.is(Role::Spawns) || pool && view.calls().any(|(_, other)| other.is(Role::Spawns))
            }
            _ => false,
        }
    }

    fn spawns_several(&self, view: &View<'a>, op: OpId) -> bool {
        self.spawns(view, op)
            && (Graph::loops(view.body, view.ops[op].block).next().is_some()
                || view.ops[op].call().is_some_and(|call| call.name == "map")
                || view.unit_of(op) > 0
                || (0..view.ops.len()).filter(|&other| self.spawns(view, other)).count() > 1)
    }

    pub(crate) fn racers(&self, start: &Point<'a>) -> Racers<'a> {
        let mut racers = Racers::default();
        let mut level = vec![start.clone()];
        for above in (0..CLIMB).rev() {
            let mut callees = Vec::new();
            for point in level {
                let (view, op) = (&point.view, point.op);
                if self.is_guarded(view, op) {
                    continue;
                }
                let outer = std::iter::successors(Some(op), |&inner| {
                    self.receiver_of(view, Some(view.unit_of(inner)).filter(|&unit| unit > 0)?)
                });
                let parallel = |&op: &OpId| view.ops[op].region == Region::Parallel || self.spawns_several(view, op);
                if let Some(op) = outer.take(CLIMB).find(parallel) {
                    racers.spawns.push(Point { view: Arc::clone(view), op });
                } else if !racers.reaching.contains(&view.id) {
                    racers.reaching.push(view.id);
                    if !view.function.is_test {
                        callees.extend((above > 0).then_some(view.id));
                    } else if view.language == Language::Rust
                        && !view.function.attributes.iter().any(|attribute| attribute.name == "ignore")
                    {
                        racers.tests.push(point.clone());
                    }
                }
            }
            level = self.each(&callees, |&id| self.callers(id).unwrap_or_default());
        }
        racers
    }
}

pub(crate) fn called_as(function: &Function) -> Name {
    function.record.filter(|_| function.kind == FunctionKind::Constructor).unwrap_or(function.name)
}
