//! What the calls of a function mean, for tools that run its code.

use gpulint_ir::{BlockId, FunctionId, Program, Span};

use crate::engine::Engine;
use crate::models::{Models, Position, ResourceId, Role};
use crate::view::Call;

pub struct Calls<'a>(Engine<'a>);

#[derive(Clone, Debug)]
pub struct CallSite<'a> {
    pub written: &'a gpulint_ir::Call,
    pub span: Span,
    pub block: BlockId,
    /// The model's name for it, or else the last segment of the callee.
    pub name: &'a str,
    /// It belongs to a GPU library.
    pub vendor: bool,
    pub acquires: Vec<Slot>,
    pub releases: Vec<Slot>,
    pub purpose: Purpose,
    /// The project's functions that it may call.
    pub callees: Vec<FunctionId>,
}

/// Where a call gives or takes a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Result,
    Argument(usize),
    /// Behind the pointer in this argument.
    Out(usize),
    Elsewhere,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Halts,
    /// Keeps none of its arguments.
    Borrows,
    ReadsLastError,
    ListsDevices,
    StartsThreads,
    Other,
}

impl<'a> Calls<'a> {
    pub fn new(program: &'a dyn Program, models: &'a Models) -> Calls<'a> {
        Calls(Engine::new(program, models))
    }

    /// In the order of the source. Conversions and container operations are left out.
    pub fn of(&self, function: FunctionId) -> Vec<CallSite<'a>> {
        let (engine, view) = (&self.0, self.0.view(function));
        let site = |(op, call): (usize, &Call<'a>)| CallSite {
            written: call.written,
            span: view.ops[op].span,
            block: view.ops[op].block,
            name: call.api.map_or(call.name, |api| &api.name),
            vendor: engine.models.is_vendor_call(call.api.map_or(&call.path, |api| &api.name)),
            acquires: call.api.map(|api| slots(&api.acquires)).unwrap_or_default(),
            releases: call.api.map(|api| slots(&api.releases)).unwrap_or_default(),
            purpose: purpose(call),
            callees: engine.target(&view, call).functions().to_vec(),
        };
        let mut sites: Vec<_> = view.calls().map(site).collect();
        sites.sort_by_key(|site| site.span.start);
        sites
    }
}

fn slots(positions: &[(ResourceId, Position)]) -> Vec<Slot> {
    let slot = |&(_, position): &(_, Position)| match position {
        Position::Result => Slot::Result,
        Position::Argument(index) => Slot::Argument(index),
        Position::Out(index) => Slot::Out(index),
        Position::Receiver | Position::None => Slot::Elsewhere,
    };
    positions.iter().map(slot).collect()
}

fn purpose(call: &Call) -> Purpose {
    let purposes = [
        (Role::Halts, Purpose::Halts),
        (Role::Borrows, Purpose::Borrows),
        (Role::Asserts, Purpose::Borrows),
        (Role::ClearsError, Purpose::ReadsLastError),
        (Role::ReadsError, Purpose::ReadsLastError),
        (Role::ListsDevices, Purpose::ListsDevices),
        (Role::ListingBuilder, Purpose::ListsDevices),
        (Role::Spawns, Purpose::StartsThreads),
    ];
    purposes.into_iter().find(|&(role, _)| call.is(role)).map_or(Purpose::Other, |(_, purpose)| purpose)
}
