//! A queue made for one call or test, given to a library that keeps every queue it sees.

use gpulint_ir::{FunctionKind, Language};

use super::defect::{Defect, Fact, Wait};
use super::{Layers, harm};
use crate::mir::{Call, Mir, Operand};
use crate::models::{Family, Role};

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let is_decorated = |word: &str| mir.function.attributes.iter().any(|attribute| attribute.name.contains(word));
    let keeps = |call: &Call| {
        layers.resolver.imported(mir.file(), call.path).iter().any(|it| layers.models.module_is(it, Role::KeepsQueue))
    };
    let defect = mir.calls().filter(|(_, call)| call.is(Role::MakesQueue) && !is_decorated("cache")).find_map(|(op, call)| {
        let queue = call.dest.filter(|it| it.as_local().is_some() && (mir.function.kind != FunctionKind::Initializer || mir.is_in_loop(op)))?;
        let copy = mir.is_temporary(&queue).then(|| layers.summaries.query().scan(mir, queue, Family::Handle, |later| later > op).copies().next());
        let is_queue = |value: &Operand| matches!(value, Operand::Path(path) if *path == queue || Some(*path) == copy.flatten());
        let (given, user) = mir.calls().find(|(_, other)| other.args.iter().any(is_queue) && keeps(other))?;
        let fact = Fact::RetainedQueue { library: user.path.as_str().split("::").next()?, given: mir.ops[given].span };
        let is_once = || !mir.is_in_loop(op) && !is_decorated("parametrize") && (mir.is_main() && !harm::is_cells(layers, mir.id) || harm::is_test_or_sample(layers, mir.id));
        Some(Defect::within(mir, fact, mir.ops[op].span, mir.symbol(&queue)).waits_if(Wait::RunsOnce, is_once))
    });
    Vec::from_iter(defect.filter(|_| !is_drained(layers)))
}

fn is_drained(layers: Layers) -> bool {
    let (index, search) = (layers.index, layers.index.using(Language::Python, |api| api.is(Role::DrainsQueues)));
    let drains = |mir: &Mir, call: &Call| {
        let through_object =
            || layers.models.find(Language::Python, &format!("{}::{}", mir.dotted(&call.receiver?)?, call.name));
        call.api.or_else(through_object).is_some_and(|api| api.is(Role::DrainsQueues))
    };
    let mut users = search.files().flat_map(|file| index.functions_in(&search, file)).map(|id| index.mirs.of(id));
    users.any(|mir| mir.calls().any(|(_, call)| drains(mir, call)))
}
