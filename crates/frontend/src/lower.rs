//! Builds the control-flow graph of a [`Callable`].

mod control;
mod values;

use gpulint_ir::{Block, BlockId, Body, End, Instr, InstrKind, Local, LocalId, LoopId, Name, Operand, Place};
use gpulint_ir::{Region, Span, Storage, Type, Unit, UnitId};
use rustc_hash::FxHashMap;

use crate::tree::{Callable, Expr};

pub(crate) fn lower(callable: &Callable, text: &str) -> Body {
    let mut builder = Builder { text, ..Builder::default() };
    builder.unit(callable, None);
    // Bodies are kept for the whole run, and most blocks hold one instruction or none.
    let mut body = builder.body;
    body.blocks.iter_mut().for_each(|block| block.instrs.shrink_to_fit());
    body.blocks.shrink_to_fit();
    body.locals.shrink_to_fit();
    body
}

/// Runs a recursive step with room on the stack, however deep the tree is.
fn deeper<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 4 << 20, step)
}

#[derive(Default)]
struct Builder<'t> {
    /// The file's.
    text: &'t str,
    body: Body,
    /// The locals in sight under each name, innermost last. Closures see those of their parents.
    visible: FxHashMap<Name, Vec<LocalId>>,
    at: Cursor<'t>,
    drops_on_jumps: usize,
}

/// Where code is being added. A closure starts a cursor of its own.
#[derive(Default)]
struct Cursor<'t> {
    unit: UnitId,
    block: BlockId,
    in_loop: Option<LoopId>,
    handler: Option<BlockId>,
    region: Region,
    /// How many `#if` arms deep the innermost scope is.
    configured: usize,
    frames: Vec<Frame<'t>>,
    labels: FxHashMap<Name, BlockId>,
}

/// Something that a jump out of it has to unwind, or may aim at.
#[derive(Clone)]
enum Frame<'t> {
    Scope(Vec<LocalId>),
    Finally {
        code: &'t Expr,
        handler: Option<BlockId>,
    },
    Loop {
        label: Option<Name>,
        exit: BlockId,
        next: BlockId,
        result: Option<Place>,
    },
    Labelled {
        label: Name,
        exit: BlockId,
        result: Option<Place>,
    },
    /// A closure that is called where it is written. Its returns come here.
    Inlined {
        exit: BlockId,
        result: Option<Place>,
    },
    Switch {
        exit: BlockId,
        cases: Vec<(Option<Operand>, BlockId, Span)>,
    },
}

impl<'t> Builder<'t> {
    fn unit(&mut self, callable: &'t Callable, parent: Option<UnitId>) -> UnitId {
        let (unit, span) = (self.body.units.len(), callable.body.span);
        let outer = std::mem::replace(&mut self.at, Cursor { unit, ..Cursor::default() });
        let entry = self.new_block();
        self.at.block = entry;
        self.body.units.push(Unit { entry, params: Vec::new(), parent, span });
        self.at.frames.push(Frame::Scope(Vec::new()));
        for param in &callable.params {
            let local = self.new_local(param.name, param.ty.clone(), Storage::Automatic, span);
            self.bind(local);
            self.body.units[unit].params.push(local);
        }
        self.evaluate(&callable.body, None);
        self.body.blocks[self.at.block].end =
            End::Return { value: None, span: span.last_character(self.text), written: false };
        self.close_scope();
        self.at = outer;
        unit
    }

    /// Until it is ended a block halts, so a `goto` whose label is missing blames nothing.
    fn new_block(&mut self) -> BlockId {
        let Cursor { unit, in_loop, handler, .. } = self.at;
        self.body.blocks.push(Block { unit, in_loop, handler, instrs: Vec::new(), end: End::Halt });
        self.body.blocks.len() - 1
    }

    /// Ends the current block and carries on in `next`.
    fn end(&mut self, end: End, next: BlockId) {
        self.body.blocks[self.at.block].end = end;
        self.at.block = next;
    }

    /// Ends the current block. What follows is unreachable until a label says otherwise.
    fn leave(&mut self, end: End) {
        let next = self.new_block();
        self.end(end, next);
    }

    fn fall_into(&mut self, next: BlockId) {
        self.end(End::Goto(next), next);
    }

    fn emit(&mut self, kind: InstrKind, span: Span) {
        self.body.blocks[self.at.block].instrs.push(Instr { kind, span, region: self.at.region });
    }

    fn new_local(&mut self, name: Name, ty: Type, storage: Storage, span: Span) -> LocalId {
        self.body.locals.push(Local { name, ty, storage, unit: self.at.unit, span });
        self.body.locals.len() - 1
    }

    fn temporary(&mut self, span: Span) -> Place {
        Place::local(self.new_local(Name::default(), Type::default(), Storage::Automatic, span))
    }

    fn find(&self, name: Name) -> Option<LocalId> {
        self.visible.get(&name)?.last().copied()
    }

    fn scope(&mut self) -> Option<&mut Vec<LocalId>> {
        self.at.frames.iter_mut().rev().find_map(|frame| match frame {
            Frame::Scope(locals) => Some(locals),
            _ => None,
        })
    }

    fn bind(&mut self, local: LocalId) {
        self.visible.entry(self.body.locals[local].name).or_default().push(local);
        if let Some(scope) = self.scope() {
            scope.push(local);
        }
    }

    fn close_scope(&mut self) -> Vec<LocalId> {
        let Some(Frame::Scope(locals)) = self.at.frames.pop() else { return Vec::new() };
        for &local in &locals {
            self.visible.get_mut(&self.body.locals[local].name).and_then(Vec::pop);
        }
        locals
    }

    fn scoped(&mut self, span: Span, inside: impl FnOnce(&mut Self)) {
        let configured = std::mem::take(&mut self.at.configured);
        self.at.frames.push(Frame::Scope(Vec::new()));
        inside(self);
        let locals = self.close_scope();
        // The function's own block ends with a return, which ends its locals.
        if self.at.frames.len() > 1 {
            self.drop_locals(&locals, span.last_character(self.text));
        }
        self.at.configured = configured;
    }

    fn drop_locals(&mut self, locals: &[LocalId], span: Span) {
        for &local in locals.iter().rev() {
            if self.body.locals[local].storage == Storage::Automatic {
                self.emit(InstrKind::Drop(local), span);
            }
        }
    }
}
