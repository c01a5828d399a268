//! What the calls of a function mean, for tools that run its code.

use gpulint_ir::{BlockId, FunctionId, Program, Span};

use crate::db::Table;
use crate::mir::{Call, Mirs};
use crate::models::{Models, Position, ResourceId, Role};
use crate::resolve::Resolver;

pub struct Calls<'a> {
    program: &'a dyn Program,
    models: &'static Models,
    known: Table<FunctionId, Vec<CallSite<'a>>>,
}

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
    pub fn new(program: &'a dyn Program, models: &'static Models) -> Calls<'a> {
        Calls { program, models, known: Table::default() }
    }

    /// In the order of the source. Conversions and container operations are left out.
    pub fn of(&self, function: FunctionId) -> Vec<CallSite<'a>> {
        self.known.get(function, || self.read(function)).clone()
    }

    fn read(&self, function: FunctionId) -> Vec<CallSite<'a>> {
        let resolver = Resolver::new(self.program, self.models);
        let mirs = Mirs::new(&resolver);
        let (mir, body) = (mirs.of(function), self.program.body(function));
        // The MIR borrows for less time than the result does.
        let written = |block: BlockId, call: &Call| {
            body.blocks[block].instrs.iter().find_map(|instr| match &instr.kind {
                gpulint_ir::InstrKind::Call(own) if std::ptr::eq(own, call.written) => Some(own),
                _ => None,
            })
        };
        let site = |(op, call): (usize, &_)| {
            let call: &Call = call;
            let slots = |positions: &[(ResourceId, Position)]| slots(positions, usize::from(call.is_relayed));
            Some(CallSite {
                written: written(mir.ops[op].block, call)?,
                span: mir.ops[op].span,
                block: mir.ops[op].block,
                name: call.api.map_or(call.name, |api| gpulint_ir::Name::from(&api.name).as_str()),
                vendor: call.is_vendor,
                acquires: call.api.map(|api| slots(&api.acquires)).unwrap_or_default(),
                releases: call.api.map(|api| slots(&api.releases)).unwrap_or_default(),
                purpose: purpose(call),
                callees: mir.target(call).functions().to_vec(),
            })
        };
        let mut sites: Vec<_> = mir.calls().filter_map(site).collect();
        sites.sort_by_key(|site| site.span.start);
        sites
    }
}

/// A checking helper that is given the function first moves its arguments by one.
fn slots(positions: &[(ResourceId, Position)], shift: usize) -> Vec<Slot> {
    let slot = |&(_, position): &(_, Position)| match position {
        Position::Result => Slot::Result,
        Position::Argument(index) => Slot::Argument(index + shift),
        Position::Out(index) => Slot::Out(index + shift),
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
