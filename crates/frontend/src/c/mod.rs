//! The front end for C, C++, CUDA and HIP. Only its interface exists so far: it finds no items.

use std::sync::Arc;

use gpulint_ir::{FileId, FunctionId, ItemId, Items, Name, Program, RecordId};

use crate::project::sources::Sources;
use crate::tree::Callable;
use crate::{Coverage, Options};

pub(crate) struct Family {
    items: Items,
}

impl Family {
    pub(crate) fn new(_: Arc<Sources>, _: &Options) -> Family {
        Family { items: Items::default() }
    }
    pub(crate) fn items(&self, _: FileId) -> &Items {
        &self.items
    }
    pub(crate) fn callable(&self, _: FunctionId) -> Result<Callable, String> {
        Err("no such function".into())
    }
    pub(crate) fn coverage(&self, _: &dyn Program, _: &[Name]) -> Coverage {
        Coverage::default()
    }
    pub(crate) fn macros_naming(&self, _: &[&str]) -> Vec<&'static str> {
        Vec::new()
    }
    pub(crate) fn lookup(&self, _: FileId, _: &[Name], _: Name) -> Vec<ItemId> {
        Vec::new()
    }
    pub(crate) fn members(&self, _: RecordId) -> Vec<FunctionId> {
        Vec::new()
    }
    pub(crate) fn methods_named(&self, _: Name) -> Vec<FunctionId> {
        Vec::new()
    }
    pub(crate) fn includes(&self, file: FileId, other: FileId) -> bool {
        file == other
    }
}
