//! What follows a release: `double-release` and `use-after-release`.

use gpulint_ir::{Callee, Comparison, Language, Span};

use super::{DOUBLE_RELEASE, Found, USE_AFTER_RELEASE, described};
use crate::engine::{Engine, LANGUAGES};
use crate::explore::{Exit, Tracker, Trail, Walk};
use crate::fate::{DEPTH, Want, carried};
use crate::finding::Finding;
use crate::handles::is_inevitable;
use crate::models::{Api, Position, Resource, Role};
use crate::path::{Base, Path, Relation, Step, Val};
use crate::view::{Call, Graph, OpId, OpKind, Test, View};

pub(super) fn check(found: &Found) -> Vec<Finding> {
    let engine = found.engine;
    let mut functions: Vec<_> = LANGUAGES.into_iter().flat_map(|language| found.releasing(language)).collect();
    functions.extend(found.acquiring(|life| !life.releases.is_empty()));
    found.each_function(functions, |view| {
        if view.calls().any(|(_, call)| call.is(Role::Retains)) {
            return Vec::new();
        }
        let direct = view.calls().filter_map(|(op, call)| {
            let api = call.api.filter(|api| engine.is_gpu_release(api))?;
            let (_, Position::Argument(position)) = *api.releases.first()? else { return None };
            let Val::Path(holder) = call.args.get(position)? else { return None };
            Some((op, *holder, api))
        });
        let own = found.survey.lives(view.id).iter();
        let wrapped = own.flat_map(|life| life.releases.iter().map(move |release| (life, release))).filter_map(
            |(life, release)| {
                let (holder, call) = (life.site.holder?, view.ops[release.op].call()?);
                let plain = release.certain && call.api.is_none() && call.args.contains(&Val::Path(holder));
                (plain && !engine.op_fate(view, release.op, &holder, Want::Memory, DEPTH).rewrites).then_some((
                    release.op,
                    holder,
                    release.api?,
                ))
            },
        );
        let released = direct.chain(wrapped).filter_map(|(op, holder, api)| {
            by_hand(found, view, op, &holder, api).or_else(|| after(found, view, op, holder, api, false))
        });
        let adopted = view.calls().filter_map(|(op, call)| {
            adoption(found, view, op, call).and_then(|(holder, api)| after(found, view, op, holder, api, true))
        });
        released.chain(adopted).collect()
    })
}

/// A release of what a wrapper object still owns.
fn by_hand<'a>(found: &Found<'_, 'a>, view: &View<'a>, op: OpId, holder: &Path, api: &Api) -> Option<Finding> {
    let engine = found.engine;
    let local = holder.base_local().filter(|&local| {
        view.language == Language::C
            && (view.parameter(local).is_none() || view.ops[op..].iter().any(|later| later.dest() == Some(*holder)))
    })?;
    let typed = engine
        .type_of(view, holder)
        .map(|typed| engine.unalias(typed))
        .filter(|typed| !typed.indirect && holder.last_field().is_none())?;
    let destructor = *engine.destructors(engine.record_of(typed)?).first()?;
    let gives_up = |(_, call): (OpId, &crate::view::Call<'a>)| {
        call.receiver.is_some_and(|on| on.base == holder.base) && matches!(call.name, "release" | "detach")
    };
    // Filling it again through its address leaves the wrapper with a new handle.
    let refills = |block: usize| {
        let later = view.ranges[block].clone().filter(|&other| block != view.ops[op].block || other > op);
        later.into_iter().any(|other| {
            view.ops[other].call().is_some_and(|call| {
                call.args
                    .iter()
                    .any(|value| matches!(value, Val::Address(path) if holder.relate(path) == Relation::Same))
            })
        })
    };
    let reached = Graph::from(view.body, view.ops[op].block, refills);
    if !view.last_return(view.unit_of(op)).is_some_and(|last| reached[last])
        || view.calls().any(gives_up)
        || engine.view(destructor).calls().next().is_none()
    {
        return None;
    }
    let symbol = view.body.locals[local].name;
    let message = format!("`{symbol}` is released by hand, and its wrapper releases it again");
    let finding = Finding::new(&DOUBLE_RELEASE, view.ops[op].span, &symbol, message)
        .label("released by hand here")
        .with(view.body.locals[local].span, "this owns it")
        .with(found.name_span(destructor), "released again here")
        .help(format!("remove the call to `{}`, and reset the wrapper if it must go early", api.name));
    Some(finding.within(engine, view.id))
}

/// A local handle given to a local object that will release it, and that the function never tells to let go.
fn adoption<'a>(found: &Found<'_, 'a>, view: &View<'a>, op: OpId, call: &Call<'a>) -> Option<(Path, &'a Api)> {
    let engine = found.engine;
    let wrapper = call.dest.filter(|dest| dest.as_local().is_some() && !view.is_temporary(dest))?;
    let (Callee::Construct { heap: false, .. }, Val::Path(holder)) = (&call.written.callee, call.args.first()?) else {
        return None;
    };
    let is_touched = |other: OpId| {
        other != op
            && (view.ops[other].inputs().contains(&wrapper)
                && view.ops[other].call().is_none_or(|call| call.receiver == Some(wrapper) || call.api.is_none())
                || view.ops[other].dest().is_some_and(|dest| dest.base == wrapper.base))
    };
    if holder.as_local().is_none() || view.ops_on(wrapper.base).into_iter().any(is_touched) {
        return None;
    }
    let fate = engine.op_fate(view, op, holder, Want::Memory, DEPTH);
    let by_deleter = fate
        .releases
        .iter()
        .find(|release| release.deferred && call.is(Role::SmartPointer))
        .and_then(|release| release.api);
    let by_destructor = || {
        let store = fate.copies.iter().find_map(|copy| engine.store(view, copy, view.ops[op].span))?;
        let releaser = engine.releaser_of(store.owner.scope)?;
        (releaser.field == store.owner.name && releaser.release.certain).then_some(releaser.api)
    };
    Some((*holder, by_deleter.or_else(by_destructor).filter(|api| engine.is_gpu_release(api))?))
}

/// Follows a handle from its release, or from its adoption by an owner, after which it may still be used.
fn after<'a>(
    found: &Found<'_, 'a>,
    view: &View<'a>,
    op: OpId,
    holder: Path,
    api: &'a Api,
    adopted: bool,
) -> Option<Finding> {
    let engine = found.engine;
    if holder.many || view.is_temporary(&holder) || holder.steps().contains(&Step::Element) {
        return None;
    }
    let resource = engine.models.resource(api.releases.first()?.0);
    let mut facts = view.facts_after(op);
    view.ops[op]
        .dest()
        .filter(|_| !adopted)
        .into_iter()
        .for_each(|status| facts.set(view.terms(), status, Val::Int(0)));
    let mut tracker = Released { engine, view, first: op, holder, resource, adopted, seen: Vec::new() };
    let trails = engine.explore(view, (view.ops[op].block, op + 1), (), facts, &mut tracker);
    // Under a condition of its own, the second call may well exclude the first.
    let &(second, twice, _) =
        tracker.seen.iter().find(|&&(second, _, trail)| is_inevitable(view, &trails.edges(trail), second))?;
    let (symbol, at): (_, Span) = (engine.symbol(view, &holder), view.ops[second].span);
    let what = described(resource, &symbol);
    let finding = match twice {
        true => Finding::new(&DOUBLE_RELEASE, at, &symbol, format!("{what} is released twice"))
            .label("released again here")
            .help("remove one release, or set the variable to null after the first"),
        false => Finding::new(&USE_AFTER_RELEASE, at, &symbol, format!("{what} is used after its release"))
            .label("used here")
            .help("release it after its last use"),
    };
    // A test that looks at the result is trying the error on purpose.
    let deliberate = found.is_short_lived(view.id) && view.ops[second].dest().is_some() && view.function.is_test;
    Some(
        finding
            .with(view.ops[op].span, if adopted { "this owns it, and releases it too" } else { "released here" })
            .within(engine, view.id)
            .pedantic_if(deliberate),
    )
}

struct Released<'r, 'a> {
    engine: &'r Engine<'a>,
    view: &'r View<'a>,
    first: OpId,
    holder: Path,
    resource: &'a Resource,
    adopted: bool,
    /// Each later operation on it, and whether that is a release.
    seen: Vec<(OpId, bool, Trail)>,
}

impl Tracker for Released<'_, '_> {
    type State = ();

    fn op(&mut self, id: OpId, walk: &mut Walk<()>) -> bool {
        let (op, holder) = (&self.view.ops[id], self.holder);
        let touches = |path: &Path| matches!(holder.relate(path), Relation::Same | Relation::Contains(_));
        if let Some(call) = op.call() {
            let given = call.args.contains(&Val::Path(holder));
            let vendor = call.name == "$launch" || self.engine.models.is_vendor_call(&call.path);
            let refills = call.args.iter().any(|value| carried(&holder, value).is_some_and(|steps| !steps.is_empty()))
                || call.receiver.is_some_and(|on| touches(&on))
                || !vendor && matches!(holder.base, Base::Global(_) | Base::Static(..));
            // A pointer that is unmapped or unregistered can be mapped again under the same name.
            if id == self.first
                || refills
                || call.api.is_some_and(|api| !api.acquires.is_empty())
                    && given
                    && self.resource.kind == crate::models::Kind::Registration
            {
                return false;
            }
            if given {
                let want = self.resource.kind.into();
                let fate = self.engine.op_fate(self.view, id, &holder, want, DEPTH);
                let again = fate.releases.iter().any(|release| {
                    release.certain
                        && release.api.is_some_and(|api| {
                            api.releases
                                .iter()
                                .any(|&(id, _)| self.engine.models.resource(id).name == self.resource.name)
                        })
                });
                let asks = crate::naming::has_word(
                    call.name,
                    &["attribute", "attributes", "info", "log", "debug", "print", "trace"],
                );
                let used = !self.adopted
                    && vendor
                    && !asks
                    && !self.resource.counted
                    && want != Want::Registration
                    && fate.releases.is_empty();
                if again || used {
                    self.seen.push((id, again, walk.trail));
                }
                if again || used || call.api.is_none() && !vendor {
                    return false;
                }
            }
        }
        match &op.kind {
            OpKind::Drop(local) => holder.base != Base::Local(*local),
            OpKind::Unknown(places) => !places.iter().any(touches),
            OpKind::Evict(container) => !touches(container),
            _ => !op.dest().is_some_and(|dest| touches(&dest)),
        }
    }

    fn decide(&mut self, test: &Test, _: &mut Walk<()>) -> Option<bool> {
        match *test {
            Test::Compare(comparison @ (Comparison::Equal | Comparison::NotEqual), Val::Path(tested), Val::Int(0))
                if tested == self.holder =>
            {
                Some(comparison == Comparison::NotEqual)
            }
            _ => None,
        }
    }

    fn watched(&self, _: &()) -> Option<Vec<Path>> {
        (!matches!(self.holder.base, Base::Global(_) | Base::Static(..))).then(|| vec![self.holder])
    }

    fn leave(&mut self, _: Exit, _: &Walk<()>) {}
}
