//! Acquisitions that a closure makes for the call that it is given to.

use gpulint_ir::Language;

use super::{Made, Site, Wrappers};
use crate::path::{Base, Path, Val};
use crate::view::{Call, OpId, View};

fn site<'a>(op: OpId, &Made { resource, origin, .. }: &Made<'a>, holder: Path) -> Site<'a> {
    Site { op, resource, holder: Some(holder), origin, ambiguous: false, replaces: false, status: Vec::new() }
}

/// `new_value(Type, lambda out: create(byref(out)))`: a helper makes a ctypes value, has it filled, and returns it.
pub(super) fn filled_site<'a>(view: &View<'a>, op: OpId, call: &Call<'a>, closures: &Wrappers<'a>) -> Option<Site<'a>> {
    let fills = |argument: &Val| match argument {
        Val::Closure(unit) => closures.made.get(&(view.id, *unit))?.iter().find(|made| made.at.as_local().is_some()),
        _ => None,
    };
    let made = call.args.iter().find_map(fills).filter(|_| view.language == Language::Python)?;
    Some(site(op, made, call.dest?))
}

/// `entry.or_insert_with(|| create())`: the closure's result goes into the receiver.
pub(super) fn lazy_site<'a>(view: &View<'a>, op: OpId, call: &Call<'a>, closures: &Wrappers<'a>) -> Option<Site<'a>> {
    let Val::Closure(unit) = call.args.first()? else { return None };
    let made = closures.made.get(&(view.id, *unit))?.iter().find(|made| made.at.base == Base::Return)?;
    Some(Site { replaces: true, ..site(op, made, call.receiver?.any_element()) })
}

/// `(0..n).map(|_| create()).collect()`: each result of the closure is an element.
pub(super) fn collected_site<'a>(
    view: &View<'a>,
    op: OpId,
    call: &Call<'a>,
    closures: &Wrappers<'a>,
) -> Option<Site<'a>> {
    let mapping =
        view.ops[..op].last()?.call().filter(|earlier| earlier.name == "map" && earlier.dest == call.receiver)?;
    let site = lazy_site(view, op, mapping, closures)?;
    Some(Site { holder: Some(call.dest?.any_element()), ..site })
}
