//! A class that hands out memory through one method, and whose method for taking it back does not release it rightly.
//! Callers reach such a class through an interface or a template, so that no path joins the two methods.

use gpulint_ir::{Callee, FunctionKind, Language, Type};

use super::Layers;
use super::defect::{Defect, Fact, Mismatch, Unreleased, Wait};
use crate::heuristics;
use crate::mir::{AccessPath, Base, Call, Mir};
use crate::models::Family;
use crate::ownership::Life;
use crate::summary::{Effect, Summary};

/// An allocator is a small class.
const MAX_METHODS: usize = 24;

/// A method's parameter of the type that the class hands out.
struct Intake<'a> {
    mir: &'a Mir<'a>,
    param: AccessPath,
    summary: &'a Summary,
}

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let is_handed_out =
        |life: &&&Life| life.gives(Base::Return) && life.resource().kind.is_memory() && !life.site.product.ambiguous;
    let life = layers.lives.of(mir.id).iter().find(is_handed_out).filter(|_| mir.language == Language::C);
    Vec::from_iter(life.and_then(|life| judge(layers, life)))
}

fn judge<'a>(layers: Layers<'a>, life: &Life<'a>) -> Option<Defect<'a>> {
    let (mir, query) = (life.mir, layers.summaries.query());
    let members = layers.resolver.members(mir.record?);
    if members.len() > MAX_METHODS || mir.function.returns.pointers == 0 {
        return None;
    }
    let methods =
        Vec::from_iter(members.iter().map(|&id| mir.of(id)).filter(|it| it.function.kind != FunctionKind::Constructor));
    let mut intakes = Vec::new();
    for &method in &methods {
        let params = method.body.units[0].params.iter();
        for &param in params.filter(|&&param| method.body.locals[param].ty.pointers > 0) {
            let param = AccessPath::local(param);
            intakes.push(Intake { mir: method, param, summary: query.summary(method, 0, param, Family::Memory) });
        }
    }
    let handed_out =
        Vec::from_iter(members.iter().flat_map(|&id| layers.lives.of(id)).map(|it| it.site.product.resource));
    let may_be_right = |effect: &Effect| match effect {
        Effect::Release(release) => {
            release.api.is_none_or(|api| handed_out.iter().any(|&it| layers.models.suits(api, it)))
        }
        effect => !matches!(effect, Effect::Use | Effect::Lend),
    };
    if intakes.iter().flat_map(|intake| intake.summary.effects()).any(may_be_right) {
        return None;
    }
    intakes.retain(|intake| intake.mir.file() == mir.file() && takes_back(intake, &mir.function.returns));
    let wrong = intakes.iter().find_map(|intake| Some((intake, intake.summary.releases().next()?)));
    if let Some((intake, release)) = wrong {
        let has_other_source = methods.iter().any(|it| it.calls().any(|(_, call)| may_allocate_on_host(it, call)));
        let fact = Fact::Mismatch(Mismatch::Gpu { function: intake.mir.id, used: &release.api?.name });
        let defect = Defect::within(intake.mir, fact, release.span, intake.mir.symbol(&intake.param));
        return (!has_other_source).then(|| defect.about(life).doubtful_if(true));
    }
    let idle = intakes.iter().find(|intake| intake.summary.effects().all(|it| matches!(it, Effect::Lend)))?;
    let fact = Unreleased::NotTakenBack((idle.mir.qualified_name(), idle.mir.function.name_span));
    let is_named = !idle.mir.ops_on(idle.param.base).is_empty();
    Some(Defect::of(life, Fact::Unreleased(fact)).doubtful_if(true).waits_if(Wait::Uncertain, || is_named))
}

/// Whether the method has the shape of a deallocation: it takes what the allocation gives, and gives nothing.
fn takes_back(intake: &Intake, given: &Type) -> bool {
    let function = intake.mir.function;
    let mut pointers = function.params.iter().filter(|param| param.ty.pointers > 0 && !param.ty.constant);
    let fits = |ty: &Type| ty.name == given.name && ty.pointers == given.pointers;
    matches!((pointers.next(), pointers.next()), (Some(only), None) if fits(&only.ty))
        && intake.mir.type_of(&intake.param).is_some_and(|typed| !typed.ty.constant)
        && function.returns.name == "void"
        && function.returns.pointers == 0
}

fn may_allocate_on_host<'a>(mir: &Mir<'a>, call: &Call<'a>) -> bool {
    call.api.is_some_and(|api| !api.acquires.is_empty() && !mir.models.acquires_tracked(api))
        || matches!(call.written.callee, Callee::Construct { heap: true, .. })
        || mir.is_unseen(call) && heuristics::allocates(call.name)
}
