//! `overwritten-handle` across calls: a function that can run again fills a field without releasing it first.

use std::cell::OnceCell;
use std::sync::Arc;

use gpulint_ir::{BlockId, Comparison, End, FunctionId, FunctionKind, InstrKind, Name, Span};
use rustc_hash::FxHashSet;

use super::{Found, OVERWRITTEN_HANDLE, described};
use crate::finding::Finding;
use crate::guards::Point;
use crate::handles::Life;
use crate::holders::Scope;
use crate::naming::{self, is_setter};
use crate::owners::Holding;
use crate::path::{Base, Path, Val};
use crate::view::{Op, OpId, Test, View};

const MAX_ALIKE: usize = 2;

pub(super) fn check(found: &Found) -> Vec<Finding> {
    found.each_function(found.acquiring(|life| life.kept_at.is_some()).collect(), |view| {
        if matches!(view.function.kind, FunctionKind::Constructor | FunctionKind::Initializer) || view.is_main() {
            return Vec::new();
        }
        let holdings = found.ledger.filled_by(view.id);
        let releases_here = |holding: &&Arc<Holding>| holding.upkeep().releases.iter().any(|it| it.function == view.id);
        let function = Function {
            released: holdings.iter().filter(releases_here).map(Arc::as_ref).collect(),
            filled: &holdings,
            tested: view.tests.iter().flat_map(Test::paths).flat_map(|path| names_in(found, view, path)).collect(),
            may_repeat: OnceCell::new(),
        };
        let mut findings = Vec::new();
        for holding in holdings.iter() {
            let own = holding.lives_in(view.id).iter();
            findings.extend(own.filter_map(|life| judge(found, holding, life, &function)));
        }
        findings.sort_by_key(|finding| finding.span);
        // A function that refills many fields has one mistake: it does not expect to run twice.
        super::folded(findings, MAX_ALIKE)
    })
}

/// What is known of the function that a life is in.
struct Function<'f, 's, 'a> {
    filled: &'f [Arc<Holding<'s, 'a>>],
    /// Those of them that it also releases.
    released: Vec<&'f Holding<'s, 'a>>,
    /// The variables and fields that its branches name.
    tested: FxHashSet<Name>,
    /// False if neither its name, its tests nor its callers' names could show that it runs again.
    may_repeat: OnceCell<bool>,
}

fn names_in<'a>(found: &Found<'_, 'a>, view: &View<'a>, path: Path) -> Vec<Name> {
    path.fields().map(|(_, name)| name).chain([found.engine.symbol(view, &path.prefix(0))]).collect()
}

fn may_repeat_itself(view: &View) -> bool {
    let is_assigned = |path: Path| view.ops_on(path.base).into_iter().any(|op| view.ops[op].dest() == Some(path));
    let grows = |test: &Test| is_ordering(test) && test.paths().any(|path| is_lasting(&path) && is_assigned(path));
    naming::suggests_repeating(&view.function.name)
        || naming::has_word(&view.function.name, &["update"])
        || view.tests.iter().any(grows)
}

fn is_lasting(path: &Path) -> bool {
    path.base_local().is_none() || path.last_field().is_some()
}

fn is_ordering(test: &Test) -> bool {
    matches!(test, Test::Compare(comparison, ..) if !matches!(comparison, Comparison::Equal | Comparison::NotEqual))
}

fn judge<'a>(
    found: &Found<'_, 'a>,
    holding: &Holding<'_, 'a>,
    life: &Life<'a>,
    function: &Function<'_, '_, 'a>,
) -> Option<Finding> {
    let (engine, view) = (found.engine, &life.view);
    let (op, field) = life.kept_at?;
    if field.many
        || life.site.replaces
        || holding.store.element.is_some()
        || engine.is_guarded_once(view, op)
        || is_new_object(view, &field)
    {
        return None;
    }
    engine.owner_in(view, &field, &holding.store.owner)?;
    let repeats = || *function.may_repeat.get_or_init(|| may_repeat_itself(view) || may_repeat(found, view.id, 2));
    if function.released.is_empty() && !function.tested.contains(&holding.store.owner.name) && !repeats() {
        return None;
    }
    let conditions = conditions(view, op);

    let assigned_after = |condition: &Condition, path: &Path| {
        let later = |op: &Op| view.graph.rank[op.block] > view.graph.rank[condition.block];
        is_lasting(path) && view.ops.iter().any(|op| op.dest() == Some(*path) && later(op))
    };
    let grows =
        conditions.iter().any(|it| is_ordering(&it.test) && it.test.paths().any(|path| assigned_after(it, &path)));
    let first_time = conditions.iter().any(|it| {
        it.means_equal()
            && it
                .test
                .paths()
                .any(|path| assigned_after(it, &path) || holds_handle(found, function.filled, view, &path))
    });
    let is_owner = |path: Path| engine.owner_in(view, &path, &holding.store.owner).is_some();
    let live = conditions.iter().find(|it| it.means_not_null() && it.test.paths().any(is_owner));
    let neighbour =
        function.released.iter().filter(|other| other.store.owner != holding.store.owner).find_map(|other| {
            let own = other.lives_in(view.id).first()?;
            let before = |release: &&crate::owners::OwnerRelease| {
                release.function == view.id
                    && release.span.start
                        < view.ops[own.site.op.min(life.site.op)].span.start.max(view.ops[own.site.op].span.start)
            };
            let release = other.upkeep().releases.iter().find(before)?;
            // The neighbour must be refilled under the same conditions, and not merely be a retry.
            let (earlier, later) = (view.ops[own.site.op.min(op)].block, view.ops[own.site.op.max(op)].block);
            let together = view.graph.leads(view.body, earlier, later, |_| false);
            let theirs = self::conditions(view, own.site.op);
            let flag = |it: &&Condition| {
                it.test
                    .paths()
                    .any(|path| path.as_local().is_some_and(|local| view.body.locals[local].ty.name == "bool"))
            };
            let together =
                together && conditions.iter().filter(flag).all(|it| theirs.iter().any(|their| their.block == it.block));
            (together
                && other
                    .lives
                    .iter()
                    .filter(|other| other.view.id == view.id)
                    .all(|other| view.ops[other.site.op].span.start > release.span.start))
            .then_some(release.span)
        });
    let first_time = first_time
        || conditions
            .iter()
            .any(|it| it.test.paths().any(|path| naming::has_stem(&engine.symbol(view, &path), &["first", "init"])));
    let named = naming::suggests_repeating(&view.function.name)
        || field.base_local().is_none() && naming::has_word(&view.function.name, &["update"]);
    let (evidence, why) = match neighbour {
        _ if live.is_some() => (live?.span, "it is known to be live here"),
        Some(span) if !first_time || grows => (span, "its neighbour is released first here"),
        _ if first_time || naming::has_word(&view.function.name, &["create", "new", "make"]) => return None,
        _ if grows => (found.name_span(view.id), "this runs again whenever more room is needed"),
        _ if named && !callers_release(found, holding, view.id) => {
            (found.name_span(view.id), "this can run again on the same object")
        }
        _ => (repeating_caller(found, holding, view.id, 2)?.span(), "called again from here"),
    };
    if is_seen_before(found, holding, view, life.site.op.max(op), life.site.op) {
        return None;
    }
    let (resource, symbol) = (found.resource(life), holding.store.owner.name);
    let message = format!("{} is overwritten when `{}` runs again", described(resource, &symbol), view.function.name);
    let finding = Finding::new(&OVERWRITTEN_HANDLE, view.ops[life.site.op].span, &symbol, message)
        .label("acquired without releasing the one before")
        .with(view.ops[op].span, "stored here")
        .with(evidence, why)
        .help(format!("call `{}` on the old one first", found.release_for(life)));
    Some(finding.within(engine, view.id).costing(resource).doubtful_if(neighbour.is_none()))
}

fn holds_handle<'a>(found: &Found<'_, 'a>, filled: &[Arc<Holding<'_, 'a>>], view: &View<'a>, path: &Path) -> bool {
    path.base_local().is_none_or(|_| path.last_field().is_some())
        && filled.iter().any(|holding| {
            holding.store.function == view.id && found.engine.owner_in(view, path, &holding.store.owner).is_some()
        })
}

fn is_new_object(view: &View, field: &Path) -> bool {
    let made = |local: usize| {
        view.definitions[local].iter().all(|instr| {
            !matches!(instr.kind, InstrKind::Assign(_, gpulint_ir::Value::Use(gpulint_ir::Operand::Place(_))))
        })
    };
    field.base == Base::Return || field.base_local().is_some_and(|local| view.parameter(local).is_none() && made(local))
}

/// A test that decides whether an operation runs.
struct Condition {
    test: Test,
    /// The outcome that leads to the operation.
    outcome: bool,
    block: BlockId,
    span: Span,
}

impl Condition {
    fn means_equal(&self) -> bool {
        matches!(self.test, Test::Compare(comparison @ (Comparison::Equal | Comparison::NotEqual), ..) if (comparison == Comparison::Equal) == self.outcome)
    }

    fn means_not_null(&self) -> bool {
        matches!(self.test, Test::Compare(Comparison::Equal | Comparison::NotEqual, _, Val::Int(0)))
            && !self.means_equal()
    }
}

fn conditions(view: &View, op: OpId) -> Vec<Condition> {
    let goal = view.ops[op].block;
    let leads = view.graph.towards(vec![goal], |_| false);
    let decides = |&block: &BlockId| match view.body.blocks[block].end {
        End::Branch { then, otherwise, span, .. }
            if view.graph.rank[block] < view.graph.rank[goal] && leads[then] != leads[otherwise] =>
        {
            Some(Condition { test: view.tests[block], outcome: leads[then], block, span })
        }
        _ => None,
    };
    view.graph.order.iter().filter_map(decides).collect()
}

/// Whether the function tests, releases, resets or saves the owner before `op`, itself or through a call.
fn is_seen_before<'a>(found: &Found<'_, 'a>, holding: &Holding<'_, 'a>, view: &View<'a>, op: OpId, site: OpId) -> bool {
    let engine = found.engine;
    let is_owner = |path: &Path| engine.owner_in(view, path, &holding.store.owner).is_some();
    let acquires = |id: OpId| holding.lives_in(view.id).iter().any(|life| life.site.op == id);
    let released = holding.upkeep().releases.iter().any(|release| {
        release.function == view.id && (release.span.start < view.ops[op].span.start || release.through_copy)
    });
    let guarded =
        conditions(view, op).iter().any(|it| !it.means_not_null() && it.test.paths().any(|path| is_owner(&path)));
    released
        || guarded
        || (0..op).filter(|&id| id != site && !acquires(id)).any(|id| {
            let kept = view.ops[id].dest().is_some_and(|dest| dest.as_local().is_none());
            let saves = kept && view.ops[id].call().is_none() && view.ops[id].inputs().iter().any(is_owner);
            saves
                || view.ops[id]
                    .call()
                    .is_some_and(|call| call.api.is_none() && reaches_release(found, holding, view, id, 2))
        })
}

fn reaches_release<'a>(found: &Found<'_, 'a>, holding: &Holding<'_, 'a>, view: &View<'a>, op: OpId, depth: u8) -> bool {
    let Some(call) =
        view.ops[op].call().filter(|call| call.api.is_none() && !found.engine.models.is_vendor_call(call.name))
    else {
        return false;
    };
    let callees = found.engine.target(view, call).functions();
    let further = |&callee: &FunctionId| {
        let inner = found.engine.view(callee);
        inner.calls().any(|(op, _)| reaches_release(found, holding, &inner, op, depth - 1))
    };
    callees.iter().any(|callee| holding.upkeep().releases.iter().any(|release| release.function == *callee))
        || depth > 0 && naming::suggests_clean_up(call.name) && (callees.is_empty() || callees.iter().any(further))
}

fn callers_release<'a>(found: &Found<'_, 'a>, holding: &Holding<'_, 'a>, function: FunctionId) -> bool {
    let callers = found.engine.callers(function).unwrap_or_default();
    2 * callers.iter().filter(|caller| is_seen_before(found, holding, &caller.view, caller.op, caller.op)).count()
        > callers.len().max(1) - 1
}

/// A caller that is meant to run again on an object that is already filled.
fn repeating_caller<'a>(
    found: &Found<'_, 'a>,
    holding: &Holding<'_, 'a>,
    function: FunctionId,
    depth: u8,
) -> Option<Point<'a>> {
    let callers = may_repeat(found, function, depth).then(|| found.engine.callers(function))??;
    let repeats = |name: &str| naming::suggests_repeating(name) || is_setter(name);
    let unguarded = |caller: &&Point<'a>| {
        let flagged = conditions(&caller.view, caller.op).iter().any(|it| {
            it.test
                .paths()
                .any(|path| caller.view.ops.iter().any(|op| op.dest() == Some(path) && path.base_local().is_none()))
        });
        !flagged && !is_seen_before(found, holding, &caller.view, caller.op, caller.op)
    };
    // A setter that the project offers, and does not only use while it builds the object.
    let is_entry = |caller: &Point<'a>| {
        let outside = |user: &Point<'a>| {
            found.is_short_lived(user.view.id) || user.view.is_main() || is_setter(&user.view.function.name)
        };
        let made_elsewhere = |other: &Arc<Holding>| other.lives_in(function).is_empty();
        matches!(holding.store.owner.scope, Scope::Record(_))
            && found.ledger.beside(holding).iter().any(made_elsewhere)
            && holding.is_released()
            && !found.is_short_lived(caller.view.id)
            && found.engine.callers(caller.view.id).is_some_and(|users| users.iter().all(outside))
    };
    let found_here =
        callers.iter().filter(|caller| depth > 1 || repeats(&caller.view.function.name)).filter_map(|caller| {
            if naming::suggests_repeating(&caller.view.function.name)
                || is_setter(&caller.view.function.name) && is_entry(caller)
            {
                return Some((caller, caller.clone()));
            }
            let forwards = caller.view.function.kind != FunctionKind::Constructor
                && depth > 1
                && callers.iter().filter(|other| !found.is_short_lived(other.view.id)).count() == 1;
            forwards
                .then(|| repeating_caller(found, holding, caller.view.id, depth - 1))
                .flatten()
                .map(|again| (caller, again))
        });
    found_here.into_iter().find(|(caller, _)| unguarded(caller)).map(|(_, again)| again)
}

/// Whether the names of the functions that may call one leave room for a [`repeating_caller`].
fn may_repeat(found: &Found, function: FunctionId, depth: u8) -> bool {
    const MAX_FORWARDERS: usize = 3;
    let mut users = found.engine.possible_callers(function).unwrap_or_default().to_vec();
    users.retain(|&user| user != function);
    let names = || users.iter().map(|&user| found.engine.program.function(user).name);
    let is_forwarded = || users.iter().filter(|&&user| !found.is_short_lived(user)).count() <= MAX_FORWARDERS;
    names().any(|name| naming::suggests_repeating(&name) || is_setter(&name))
        || depth > 1 && is_forwarded() && users.iter().any(|&user| may_repeat(found, user, depth - 1))
}
