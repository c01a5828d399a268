//! Whether all that a release can be given comes from one allocator.
//!
//! Paths and their order are left aside: every write to the variable, or to any field of that name, must be the
//! allocator's, a null, or a copy of another such variable.

use gpulint_ir::{Body, Call, Callee, End, FunctionId, Instr, InstrKind, ItemId, Language, LocalId, Name};
use gpulint_ir::{Operand, Place, Projection, Root, Span, Value, last_segment};

use super::{ApiCall, Fixer};

/// A variable that more functions name, or that is copied from more others, gets no fix.
const MAX_FUNCTIONS: usize = 256;
const MAX_CELLS: usize = 16;

/// The standard library's functions that may write an argument that is passed with no `&`.
const TAKE_REFERENCES: [&str; 4] = ["swap", "exchange", "tie", "ref"];

/// A container's methods that put no pointer into it.
const STORE_NOTHING: [&str; 4] = ["size", "empty", "reserve", "clear"];

#[derive(Clone, Copy, PartialEq)]
enum Variable {
    Local(FunctionId, LocalId),
    /// A field of any object, or a global.
    Shared(Name),
}

/// A variable, or all its elements.
#[derive(Clone, Copy, PartialEq)]
struct Cell {
    variable: Variable,
    is_element: bool,
}

impl Cell {
    fn of(function: FunctionId, place: &Place) -> Option<Cell> {
        let (is_element, path) = match &place.projections[..] {
            [path @ .., Projection::Index(_)] => (true, path),
            path => (false, path),
        };
        let variable = match (place.root, path) {
            (_, [.., Projection::Field(name)]) => Variable::Shared(*name),
            (Root::Named(name), []) => Variable::Shared(last_segment(name).into()),
            (Root::Local(local), []) => Variable::Local(function, local),
            _ => return None,
        };
        Some(Cell { variable, is_element })
    }
}

struct Search<'f, 'a> {
    fixer: &'f Fixer<'a>,
    release: Span,
    made: ApiCall<'f>,
    cells: Vec<Cell>,
}

impl Fixer<'_> {
    /// Whether the call at `release` is only ever given null, or what the API of `made` acquired.
    pub(super) fn releases_only(&self, function: FunctionId, release: Span, made: ApiCall) -> bool {
        let mut search = Search { fixer: self, release, made, cells: Vec::new() };
        let mut calls = instructions(self.program.body(function)).filter(|instr| instr.span == release);
        let argument = calls.find_map(|instr| match &instr.kind {
            InstrKind::Call(Call { args, .. }) if args.len() == 1 => Some(&args[0].value),
            _ => None,
        });
        matches!(argument, Some(value @ Operand::Place(_)) if search.is_pure(function, value))
    }
}

impl Search<'_, '_> {
    fn is_pure(&mut self, function: FunctionId, value: &Operand) -> bool {
        let Operand::Place(place) = value else { return *value == Operand::Int(0) };
        let Some(cell) = Cell::of(function, place) else { return false };
        if self.cells.contains(&cell) {
            return true;
        }
        self.cells.push(cell);
        let program = self.fixer.program;
        let (name, functions) = match cell.variable {
            Variable::Local(_, local) => {
                let body = program.body(function);
                if body.locals[local].ty.reference || body.units.iter().any(|unit| unit.params.contains(&local)) {
                    return false;
                }
                (body.locals[local].name, vec![function])
            }
            Variable::Shared(_) if self.is_set_by_position(cell) => return false,
            Variable::Shared(name) => (name, program.functions_naming(Language::C, &[name], &|_| true)),
        };
        self.cells.len() <= MAX_CELLS
            && functions.len() <= MAX_FUNCTIONS
            && functions.into_iter().all(|user| self.is_kept_pure(cell, name, user))
    }

    /// `Buffer b = {malloc(n)};` fills a field without naming it.
    fn is_set_by_position(&self, cell: Cell) -> bool {
        let (program, Variable::Shared(name)) = (self.fixer.program, cell.variable) else { return false };
        let mut records = Vec::new();
        for file in program.files_naming(Language::C, &name) {
            let all = program.includes(self.release.file, file).then(|| &program.items(file).records);
            let holders = all.into_iter().flatten().filter(|it| it.fields.iter().any(|field| field.name == name));
            let lacks_constructor = |record: Name| program.methods_named(record).is_empty();
            records.extend(holders.map(|record| record.name).filter(|&record| lacks_constructor(record)));
        }
        let users = program.functions_naming(Language::C, &records, &|_| true);
        let fills = |body: &Body, instr: &Instr| {
            let (ty, dest, args) = match &instr.kind {
                InstrKind::Assign(dest, Value::Aggregate(ty, args)) => (ty, Some(dest), &args[..]),
                InstrKind::Call(Call { callee: Callee::Construct { ty, .. }, dest, args, .. }) => {
                    (ty, dest.as_ref(), &args[..])
                }
                _ => return false,
            };
            let declared = dest.and_then(Place::as_local).map(|local| &body.locals[local].ty);
            let ty = declared.filter(|_| ty.is_unknown()).unwrap_or(ty);
            (ty.is_unknown() || records.contains(&ty.base_name().into()))
                && args.iter().any(|arg| matches!(arg.value, Operand::Place(_) | Operand::Address(_)))
        };
        users.len() > MAX_FUNCTIONS
            || users.into_iter().map(|user| program.body(user)).any(|body| instructions(body).any(|it| fills(body, it)))
    }

    fn is_kept_pure(&mut self, cell: Cell, name: Name, user: FunctionId) -> bool {
        let (function, body) = (self.fixer.program.function(user), self.fixer.program.body(user));
        // Another build may compile an arm that was not read, or read it in another way.
        let (text, here) = (self.fixer.text(user.file), self.fixer.text(self.release.file));
        let mut mentions = text.tokens[text.within(function.span)].iter().filter(|token| name == token.text);
        if !mentions.all(|token| here.implies(self.release.start as usize, &text, token.start)) {
            return false;
        }
        let lends = |value: &Operand| match value {
            Operand::Place(place) if function.returns.reference => is_part_of(cell, user, place),
            _ => exposes(cell, user, value),
        };
        !body.blocks.iter().any(|block| matches!(&block.end, End::Return { value: Some(value), .. } if lends(value)))
            && instructions(body).all(|instr| self.allows(cell, user, instr))
    }

    fn allows(&mut self, cell: Cell, user: FunctionId, instr: &Instr) -> bool {
        let is_cell = |place: &Place| Cell::of(user, place) == Some(cell);
        match &instr.kind {
            InstrKind::Drop(_) => true,
            InstrKind::Unknown(places) => !places.iter().any(|place| is_part_of(cell, user, place)),
            InstrKind::Assign(dest, value) => {
                let operands: Vec<&Operand> = match value {
                    Value::Use(operand) | Value::Failure(operand) => vec![operand],
                    Value::Arithmetic(_, operands) => operands.iter().collect(),
                    Value::Aggregate(_, args) => args.iter().map(|arg| &arg.value).collect(),
                    Value::Test(_) => Vec::new(),
                };
                if is_part_of(cell, user, dest) {
                    let is_copy = matches!(value, Value::Use(_) | Value::Aggregate(..));
                    let is_pure = |it: &&Operand| **it == Operand::Int(0) || is_cell(dest) && self.is_pure(user, it);
                    return is_copy && operands.iter().all(is_pure);
                }
                let binds = dest.as_local().is_some_and(|local| {
                    let ty = &self.fixer.program.body(user).locals[local].ty;
                    ty.reference && !ty.constant
                });
                let is_bound = |it: &Operand| binds && matches!(it, Operand::Place(place) if is_cell(place));
                !operands.iter().any(|operand| exposes(cell, user, operand) || is_bound(operand))
            }
            InstrKind::Call(call) => self.allows_call(cell, user, call, instr.span),
        }
    }

    fn allows_call(&mut self, cell: Cell, user: FunctionId, call: &Call, span: Span) -> bool {
        let is_cell = |place: &Place| Cell::of(user, place) == Some(cell);
        let name = match &call.callee {
            Callee::Named(name) | Callee::Method(_, name) => last_segment(*name),
            _ => "",
        };
        let args = || call.args.iter().map(|arg| &arg.value);
        // A macro of another name may stand for other allocators in other builds.
        if name == self.made.name && self.fixer.written(span) == self.fixer.written(self.made.span) {
            return true;
        }
        if let Some(dest) = call.dest.as_ref().filter(|dest| is_part_of(cell, user, dest)) {
            return match call.callee {
                Callee::Construct { heap: false, .. } if is_cell(dest) => args().all(|arg| self.is_pure(user, arg)),
                // The array itself, with nothing in it yet.
                Callee::Construct { heap, .. } => !is_cell(dest) && (heap || call.args.len() <= 1),
                _ => !is_cell(dest) && matches!(name, "malloc" | "calloc"),
            };
        }
        match &call.callee {
            Callee::Delete => true,
            Callee::Named(_) if name == "free" => true,
            Callee::Method(object, _) if cell.is_element && is_part_of(cell, user, object) => {
                STORE_NOTHING.contains(&name) || name == "resize" && call.args.len() == 1
            }
            _ => args().enumerate().all(|(position, arg)| match arg {
                Operand::Place(place) if is_cell(place) => !self.may_write(user, call, name, position),
                _ => !exposes(cell, user, arg),
            }),
        }
    }

    /// Whether the callee may take this argument by reference.
    fn may_write(&self, user: FunctionId, call: &Call, name: &str, position: usize) -> bool {
        let program = self.fixer.program;
        let mut callees = match &call.callee {
            Callee::Value(_) => return true,
            Callee::Construct { ty, .. } if !ty.is_unknown() => program.methods_named(ty.base_name().into()),
            Callee::Named(_) | Callee::Method(..) => program.methods_named(name.into()),
            _ => Vec::new(),
        };
        if let Callee::Named(path) = call.callee {
            let items = program.lookup(user.file, &program.function(user).scope, path).into_iter();
            callees.extend(items.filter_map(|item| if let ItemId::Function(id) = item { Some(id) } else { None }));
        }
        // `const T *&` is writable, and is not told from `T *const &`.
        let by_reference = |id: FunctionId| {
            let param = program.function(id).params.get(position);
            param.is_some_and(|param| param.ty.reference && (!param.ty.constant || param.ty.pointers > 0))
        };
        TAKE_REFERENCES.contains(&name) || callees.into_iter().any(by_reference)
    }
}

/// Whether the place is the cell, or the array that holds it.
fn is_part_of(cell: Cell, user: FunctionId, place: &Place) -> bool {
    Cell::of(user, place).is_some_and(|other| other.variable == cell.variable && (cell.is_element || !other.is_element))
}

/// Whether code that is given this value can write the cell through it.
fn exposes(cell: Cell, user: FunctionId, value: &Operand) -> bool {
    match value {
        Operand::Address(place) => is_part_of(cell, user, place),
        Operand::Place(place) => is_part_of(cell, user, place) && Cell::of(user, place) != Some(cell),
        _ => false,
    }
}

fn instructions(body: &Body) -> impl Iterator<Item = &Instr> {
    body.blocks.iter().flat_map(|block| &block.instrs)
}
