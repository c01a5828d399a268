//! The tensors that are followed from one stream to another, and what shows that a value is one.

use gpulint_ir::Name;

use super::origins::viewed;
use super::streams::Stream;
use super::tensors::{Placement, output};
use super::waits::{Wait, plain_copy};
use super::{MAX_MARKS, Queued};
use crate::bounds;
use crate::index::Point;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand};
use crate::models::{Gives, Position, Work};

/// A tensor that an operation makes or fills, or that the caller gives.
#[derive(Clone, Copy)]
pub(super) struct Product {
    pub(super) op: OpId,
    pub(super) place: AccessPath,
    pub(super) stream: Stream,
    pub(super) allocates: bool,
    pub(super) fills: bool,
    pub(super) maker: Maker,
    /// Something shows that it is a tensor.
    pub(super) placement: Option<Placement>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Maker {
    Operation,
    /// It is a parameter, which the caller's stream may still be filling.
    Caller,
    /// It is a field, which another method of the object fills on a side stream and leaves so.
    Method,
}

impl<'a> Queued<'a> {
    pub(super) fn products(&'a self, mir: &'a Mir<'a>) -> Vec<Product> {
        let made = (0..mir.ops.len()).filter_map(|op| self.product(mir, op));
        let given = mir.body.units[0].params.iter().filter_map(|&it| self.given(mir, AccessPath::local(it)));
        let left = mir.calls().flat_map(|(op, call)| self.left_filling(mir, op, call));
        let mut products = Vec::from_iter(made.chain(given).chain(left).take(MAX_MARKS + 1));
        mir.resolver.bounds.check(mir.id, bounds::QUEUED, products.len() > MAX_MARKS);
        products.truncate(MAX_MARKS);
        products
    }

    /// The fields that a call of the object's own method leaves one of its streams filling.
    pub(super) fn left_filling(&'a self, mir: &'a Mir<'a>, op: OpId, call: &Call<'a>) -> Vec<Product> {
        let is_own = call.receiver == Some(AccessPath::new(Base::This)) && self.current(mir, op) == Stream::Ambient;
        let (true, &[id]) = (is_own, mir.target(call).certain_functions()) else { return Vec::new() };
        let callee = self.index.mirs.of(id);
        let is_field = |it: &AccessPath| it.base == Base::This && it.steps().len() == 1 && !it.many;
        let is_on_side = |&made: &OpId| matches!(self.current(callee, made), Stream::At(it) if is_field(&it));
        let is_left = |it: &Product| {
            let stays =
                |later: OpId| callee.ops[later].dest() != Some(it.place) && self.side_wait(callee, later) == Wait::No;
            it.fills && it.placement.is_some() && is_field(&it.place) && (it.op + 1..callee.ops.len()).all(stays)
        };
        let made = (0..callee.ops.len()).filter(is_on_side).filter_map(|made| self.product(callee, made));
        made.filter(is_left).map(|it| Product { op, allocates: false, maker: Maker::Method, ..it }).collect()
    }

    fn given(&'a self, mir: &'a Mir<'a>, place: AccessPath) -> Option<Product> {
        let op = *mir.ops_on(place.base).first()?;
        let is_fixed = mir.definitions[place.as_local()?].is_empty();
        let placement = Some(match self.placement(mir, 0, &Operand::Path(place)) {
            _ if is_fixed && has_method(mir, place, |work| work.keeps.is_some()) => Placement::Device,
            None if !has_method(mir, place, gives_tensor) => return None,
            _ => Placement::Either,
        });
        Some(Product {
            op,
            place,
            stream: Stream::Ambient,
            allocates: false,
            fills: true,
            maker: Maker::Caller,
            placement,
        })
    }

    fn product(&'a self, mir: &'a Mir<'a>, op: OpId) -> Option<Product> {
        let (about, stream) = (&mir.ops[op], self.current(mir, op));
        let work = about.call().and_then(|call| mir.work(call));
        let written = work.and_then(|it| it.writes.iter().find(|slot| slot.position != Position::Result));
        let written = about.call().and_then(|call| match written {
            Some(slot) => Some(call.at(slot)),
            None => output(call).filter(|it| it.path().is_some() && work.is_some_and(gives_tensor)).map(Some),
        });
        let product = match (&about.kind, written) {
            _ if stream == Stream::Unknown => return None,
            (_, Some(value)) => {
                let value = value?;
                // A slice that is written is one part among others.
                let place = *value.path().filter(|it| !mir.is_temporary(it))?;
                let place = if place.is_element() {
                    super::regions::unsliced(place).unwrap_or(place)
                } else {
                    viewed(mir, place)
                };
                let placement = self.placement(mir, op, &value).or(Some(Placement::Either));
                Product { op, place, stream, allocates: false, fills: true, maker: Maker::Operation, placement }
            }
            (OpKind::Call(_) | OpKind::Compute { .. }, None) => {
                let placement = self.result(Point { mir, op });
                let is_opaque = about.call().is_some_and(|call| work.is_none() && call.api.is_none());
                if placement.is_none() && (!is_opaque || stream == Stream::Ambient)
                    || work.is_some_and(|it| it.gives == Some(Gives::View))
                {
                    return None;
                }
                let fills = work.is_none_or(|it| it.gives != Some(Gives::Empty));
                let (place, allocates) = (about.dest()?, !is_opaque);
                let placement = placement.or_else(|| self.shown_placement(mir, op, about.call()?));
                Product { op, place, stream, allocates, fills, maker: Maker::Operation, placement }
            }
            _ => return None,
        };
        let has_waited = matches!(self.side_wait(mir, op), Wait::For(_) | Wait::Inside);
        let is_on_device = !product.placement.is_some_and(Placement::is_host);
        is_on_device.then_some(Product { fills: product.fills && !has_waited, ..product })
    }

    /// What shows that the result of a callee with no model is a tensor: the callee is told not to block, or is given a
    /// tensor, or the result has a tensor's methods.
    fn shown_placement(&'a self, mir: &'a Mir<'a>, op: OpId, call: &Call<'a>) -> Option<Placement> {
        let result = call.dest?;
        let keywords =
            || mir.models.works.keywords(mir.language, |work| work.transfers() && work.waits_unless.is_some());
        let is_transfer_flag = |keyword: Name| keywords().iter().any(|it| it.0 == keyword);
        let transfers =
            call.written.args.iter().zip(&call.args).any(|(written, value)| {
                mir.truth(value) == Some(true) && written.keyword.is_some_and(is_transfer_flag)
            });
        // A class makes an object that may well hold an event.
        let computes = || {
            !call.name.starts_with(char::is_uppercase)
                && !mir.is_temporary(&result)
                && (has_method(mir, result, gives_tensor)
                    || call.args.iter().any(|it| self.placement(mir, op, it).is_some_and(|it| !it.is_host())))
        };
        match () {
            () if has_method(mir, result, |work| work.keeps.is_some()) => Some(Placement::Device),
            () => (transfers || computes()).then_some(Placement::Either),
        }
    }

    /// A copy between two tensors on the device does not wait, though it is not told so.
    pub(super) fn side_wait(&'a self, mir: &'a Mir<'a>, op: OpId) -> Wait {
        let stays_on_device = |call| {
            let (source, target) = plain_copy(mir, call)?;
            let is_computed = |made: Option<Point<'a>>| {
                made.is_some_and(|it| {
                    it.mir.id == mir.id
                        && self.current(mir, it.op) != Stream::Ambient
                        && (it.call().is_none() || self.result(it).is_some())
                })
            };
            let is_host = |value| self.placement(mir, op, value).is_some_and(Placement::is_host);
            let is_device = self.placement(mir, op, &source) == Some(Placement::Device)
                || self.origins(mir, op, &source).into_iter().all(is_computed);
            (is_device && !is_host(&source) && !is_host(&target)).then_some(())
        };
        if mir.ops[op].call().and_then(stays_on_device).is_some() { Wait::No } else { self.wait(mir, op) }
    }
}

/// Whether the function calls a method of the place whose model `wanted` picks.
fn has_method<'a>(mir: &Mir<'a>, place: AccessPath, wanted: impl Fn(&Work) -> bool) -> bool {
    let mut calls = mir.ops_on(place.base).iter().filter_map(|&op| mir.ops[op].call());
    calls.any(|call| call.receiver == Some(place) && mir.work(call).is_some_and(&wanted))
}

fn gives_tensor(work: &Work) -> bool {
    matches!(work.gives, Some(Gives::View | Gives::Tensor))
}
