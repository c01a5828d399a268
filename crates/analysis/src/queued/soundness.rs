//! Rust's safe functions that return with work still queued. Their callers are promised that no order of calls is a race.

use gpulint_ir::{FunctionKind, Span};

use super::marks::{By, Mark};
use super::releases::Order;
use super::streams::Stream;
use super::waits::Wait;
use super::{Doubt, Hazard, Queued, Race};
use crate::mir::{AccessPath, Base, Mir, OpId};
use crate::models::Kind;

impl<'a> Queued<'a> {
    pub(super) fn unsound(&'a self, mir: &'a Mir<'a>) -> Vec<Race> {
        match mir.function.kind {
            FunctionKind::Destructor => Vec::from_iter(self.dropped_in_use(mir)),
            _ => self.ended_borrows(mir),
        }
    }

    /// The marks that a safe public function leaves behind, of those that `wanted` picks.
    fn left_by_safe(&'a self, mir: &'a Mir<'a>, wanted: impl Fn(&Mark) -> bool) -> Vec<(OpId, Mark)> {
        let mut marks = if mir.function.is_safe_api { self.all_marks(mir, self.wrappers(), false) } else { Vec::new() };
        marks.retain(|(op, mark)| wanted(mark) && !self.left_on_return(mir, *op, mark, self.wrappers()).is_empty());
        marks
    }

    /// A slice is borrowed only until the return, unless the result holds the borrow.
    fn ended_borrows(&'a self, mir: &'a Mir<'a>) -> Vec<Race> {
        let is_borrowed = |mark: &Mark| {
            let place = mark.region.place;
            let is_slice = mir.type_of(&place).is_some_and(|it| it.ty.reference && it.ty.array);
            place.is_bare() && mir.is_from_parameter(&place) && is_slice && !mark.is_captured
        };
        let race = |(op, mark): (OpId, Mark)| {
            let signature = Span { end: mir.ops.first()?.span.start, ..mir.function.name_span };
            let keeps_borrow = mir.function.returns.reference || mir.program.snippet(signature).contains('\'');
            let is_pageable = mark.by == By::StagedCopy && !self.lends_pinned_slices(mir);
            (!keeps_borrow).then_some(Race {
                doubt: is_pageable.then_some(Doubt::Pageable),
                ..Race::of_mark(mir, op, &mark, Hazard::Unborrows, mir.function.name_span)
            })
        };
        self.left_by_safe(mir, is_borrowed).into_iter().filter_map(race).collect()
    }

    /// Whether the crate has a type that owns pinned memory and dereferences to it, so that any slice may be pinned.
    fn lends_pinned_slices(&'a self, mir: &'a Mir<'a>) -> bool {
        let is_near = |file| mir.program.may_share(mir.file(), file);
        let derefs = self.index.naming(mir.language, &["deref".into()], &is_near).into_iter();
        let pins = |record| {
            let lives = mir.resolver.members(record).iter().flat_map(|&id| self.lives.of(id));
            lives.into_iter().any(|life| life.resource().kind == Kind::PinnedMemory)
        };
        derefs
            .filter(|&id| mir.program.function(id).implements.is_some_and(|it| it == "Deref"))
            .filter_map(|id| mir.resolver.record_of_function(id))
            .any(pins)
    }

    /// `drop` frees a field in the order of the owner's stream, and a safe method uses it on whichever it is given.
    fn dropped_in_use(&'a self, mir: &'a Mir<'a>) -> Option<Race> {
        let judge = |(op, _)| {
            let release = self.release(mir, op).filter(|it| matches!(it.order, Order::After(_)))?;
            let field: AccessPath = *release.memory.path().filter(|it| it.base == Base::This)?;
            if (0..op)
                .any(|earlier| matches!(self.wait(mir, earlier), Wait::For(_) | Wait::Orders { .. } | Wait::Inside))
            {
                return None;
            }
            let in_method = |&id| {
                let method = self.index.mirs.of(id);
                let is_on_given = |mark: &Mark| {
                    mark.region.place == field && matches!(mark.stream, Stream::At(it) if method.is_from_parameter(&it))
                };
                let &(queued, mark) = self.left_by_safe(method, is_on_given).first()?;
                Some(Race::of_mark(method, queued, &mark, Hazard::FreesOnOwnStream, mir.ops[op].span))
            };
            mir.resolver.members(mir.record?).iter().find_map(in_method)
        };
        mir.calls().find_map(judge)
    }
}
