//! The parameters by which a caller turns a part of a function on or off.

use super::{AccessPath, Guard, Mir, OpId};

/// A parameter's position, and whether it must be zero for the part to run.
pub(crate) type Switch = (usize, bool);

impl Mir<'_> {
    /// The switch that one of an operation's guards tests.
    pub(crate) fn switch(&self, op: OpId, guard: &Guard) -> Option<Switch> {
        let test = self.test(guard.block);
        let tested = test.against_zero()?;
        let position = self.untouched_parameter(op, &tested)?;
        let when_zero = test.when_equal()? == guard.outcome;
        // A size is seldom zero.
        let is_flag = self.type_of(&tested).is_none_or(|it| it.ty.is_bool());
        (when_zero || is_flag).then_some((position, when_zero))
    }

    /// The position of a parameter that nothing has written before the operation.
    pub(crate) fn untouched_parameter(&self, op: OpId, path: &AccessPath) -> Option<usize> {
        let is_untouched = || self.ops_on(path.base).iter().all(|&it| it >= op || !self.ops[it].may_write(path));
        let local = path.as_local().filter(|_| is_untouched())?;
        self.body.units[self.unit_of(op)].params.iter().position(|&param| param == local)
    }
}
