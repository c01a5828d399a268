//! A record of where the analysis cut its work short. `docs/architecture.md` has each bound's value.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use gpulint_ir::FunctionId;

pub(crate) const PATHS: &str = "paths through one function";
pub(crate) const ALIASES: &str = "places that hold one handle";
pub(crate) const RECURSION: &str = "functions that call each other";
pub(crate) const DEPTH: &str = "callees in a row that pass an object on";
pub(crate) const LONG_CALLEES: &str = "long callees in a row that a handle is followed through";
pub(crate) const ACQUISITIONS: &str = "acquisitions in one function";
pub(crate) const RELEASES: &str = "releases in one function";
pub(crate) const RUNTIME_CALLS: &str = "runtime calls in one function";
pub(crate) const QUEUED: &str = "operands of queued work in one function";
pub(crate) const OVERLOADS: &str = "overloads or overriders of one call";
pub(crate) const NAMERS: &str = "functions that name one field";
pub(crate) const PARTS: &str = "members or subclasses that fill one field";
pub(crate) const FLOWS: &str = "getters and other fields that one field's handle goes through";
pub(crate) const CALLERS: &str = "callers of one function";
pub(crate) const CLIMB: &str = "callers climbed";
pub(crate) const USERS: &str = "code searched for objects of one type";

#[derive(Default)]
pub(crate) struct Bounds(Mutex<BTreeSet<(FunctionId, &'static str)>>);

impl Bounds {
    /// Records the bound if it `is_hit`, and gives that back.
    pub(crate) fn check(&self, function: FunctionId, bound: &'static str, is_hit: bool) -> bool {
        if is_hit {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).insert((function, bound));
        }
        is_hit
    }

    pub(crate) fn take(&self) -> BTreeSet<(FunctionId, &'static str)> {
        std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
