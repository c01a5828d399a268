//! Who calls what.

use gpulint_ir::{Callee, FileId, Function, FunctionId, FunctionKind, Language, Name, Span};

use super::Index;
use crate::bounds;
use crate::mir::{Call, Mir, OpId, Operand, Target};
use crate::models::Role;

/// With more functions than this that name it, a function's callers are not read.
const MAX_CALLERS: usize = 300;
/// How many calls deep a search for a modelled call goes.
const DEPTH: u8 = 3;

/// An operation in a function.
#[derive(Clone, Copy)]
pub(crate) struct Point<'a> {
    pub(crate) mir: &'a Mir<'a>,
    pub(crate) op: OpId,
}

impl<'a> Point<'a> {
    pub(crate) fn span(&self) -> Span {
        self.mir.ops[self.op].span
    }

    pub(crate) fn call(&self) -> Option<&'a Call<'a>> {
        self.mir.ops[self.op].call()
    }
}

#[derive(Default)]
pub(crate) struct Callers<'a> {
    pub(crate) calls: Vec<Point<'a>>,
    /// The C-family calls that may be of it: on a receiver of unknown type, through an interface, or as a build links.
    pub(crate) possible: Vec<Point<'a>>,
    /// The calls that are given the function as a value.
    pub(crate) passes: Vec<Point<'a>>,
    /// It is used as a value in some other way, as in a table.
    pub(crate) is_stored: bool,
    /// It may have callers that are not listed: its name is too common, or in another language a call is unresolved.
    pub(crate) is_incomplete: bool,
}

impl Callers<'_> {
    /// Whether it is used as a value, so that code outside the project may call it.
    pub(crate) fn is_taken(&self) -> bool {
        self.is_stored || !self.passes.is_empty()
    }

    /// Whether it may be called from elsewhere than its `calls`.
    pub(crate) fn is_open(&self) -> bool {
        self.is_taken() || self.is_incomplete || !self.possible.is_empty()
    }

    /// Whether nothing in the project so much as names it.
    pub(crate) fn is_unused(&self) -> bool {
        self.calls.is_empty() && !self.is_open()
    }
}

impl<'a> Index<'a> {
    pub(crate) fn callers(&'a self, id: FunctionId) -> &'a Callers<'a> {
        self.callers.get(id, || {
            let Some(users) = self.users(id) else { return Callers { is_incomplete: true, ..Callers::default() } };
            let (name, mut callers) = (called_as(self.program.function(id)), Callers::default());
            let is_c = self.program.language(id.file) == Language::C;
            let is_plain = is_c && self.program.function(id).record.is_none();
            for mir in users.into_iter().map(|user| self.mirs.of(user)) {
                let is_it = |path: &_| mir.symbol(path) == name && path_is_item(mir, path);
                let passes = |value: &Operand| value.path().is_some_and(is_it);
                for (op, about) in mir.ops.iter().enumerate() {
                    let point = Point { mir, op };
                    match about.call() {
                        Some(call) if call.args.iter().any(passes) => callers.passes.push(point),
                        // A pointer in a field reaches the function only once that has been taken.
                        Some(call)
                            if is_plain
                                && call.name == name.as_str()
                                && matches!(call.written.callee, Callee::Method(..)) => {}
                        Some(call) if call.name == name.as_str() || call.is(Role::Constructs) => match mir.target(call)
                        {
                            target if target.certain_functions().contains(&id) => callers.calls.push(point),
                            Target::Unknown if mir.is_modelled_as(call, id) => callers.calls.push(point),
                            Target::Unknown => callers.possible.extend(call.api.is_none().then_some(point)),
                            target => callers.possible.extend(self.may_mean(mir, target, id).then_some(point)),
                        },
                        _ => callers.is_stored |= about.inputs().iter().any(is_it),
                    }
                }
            }
            // Without includes to narrow them, calls that only share the name say little.
            if !is_c && !callers.possible.is_empty() {
                (callers.possible, callers.is_incomplete) = (Vec::new(), true);
            }
            callers
        })
    }

    /// A driver that several programs share calls a function which each of them defines, and only a build says which.
    fn may_mean(&self, caller: &Mir, target: &Target, id: FunctionId) -> bool {
        let is_linked = |id: FunctionId| {
            let function = self.program.function(id);
            function.record.is_none() && !function.internal && !self.program.includes(caller.file(), id.file)
        };
        let is_alternative = |&other: &FunctionId| {
            let (own, theirs) = (self.program.function(id), self.program.function(other));
            other.file != id.file
                && is_linked(other)
                && own.scope == theirs.scope
                && own.params.len() == theirs.params.len()
        };
        target.functions().contains(&id)
            || caller.language == Language::C && is_linked(id) && target.functions().iter().any(is_alternative)
    }

    /// The functions whose text may call one. `None` if its name is too common.
    fn users(&self, id: FunctionId) -> Option<Vec<FunctionId>> {
        let (program, function, language) = (self.program, self.program.function(id), self.program.language(id.file));
        if self.resolver.is_main(id) {
            return Some(Vec::new());
        }
        // A Rust function is named through its type.
        let through = function.record.filter(|_| language == Language::Rust && function.kind == FunctionKind::Free);
        let class = self.resolver.record_of_function(id).filter(|_| language == Language::C);
        let interface = class.map(|class| self.resolver.interface(class, function.name));
        let is_private = function.internal || language == Language::C && class.is_none() && self.is_beside_main(id);
        let is_near = |file: FileId| match interface {
            _ if is_private => program.includes(file, id.file),
            Some(interface) => program.includes(file, interface.file),
            None => through.is_none_or(|record| program.file_names(file, &record)),
        };
        let mentions = program.mentions(language, &[called_as(function)], &|file| file == id.file || is_near(file));
        let holding = |(&file, words): (&FileId, &Vec<Name>)| program.functions_holding(file, words);
        let users = (mentions.len() <= MAX_CALLERS).then(|| mentions.iter().flat_map(holding).take(MAX_CALLERS + 1));
        let users = users.map(Vec::from_iter).filter(|users| users.len() <= MAX_CALLERS);
        self.resolver.bounds.check(id, bounds::CALLERS, users.is_none());
        users
    }

    /// Whether a C-family function shares its file with `main`, and no header of that file offers it to others.
    fn is_beside_main(&self, id: FunctionId) -> bool {
        let (program, name) = (self.program, self.program.function(id).name);
        let declares = |&file: &FileId| file != id.file && program.includes(id.file, file);
        self.has_main(id.file) && !program.files_naming(Language::C, &name).iter().any(declares)
    }

    pub(crate) fn has_main(&self, file: FileId) -> bool {
        self.program.file_names(file, "main")
            && self.program.functions_named(file, "main".into()).into_iter().any(|id| self.resolver.is_main(id))
    }

    /// Whether a call is, or may lead to, a modelled one with the role.
    pub(crate) fn may_reach(&'a self, mir: &'a Mir<'a>, call: &Call<'a>, role: Role) -> bool {
        self.call_reaches(mir, call, role, DEPTH)
    }

    fn call_reaches(&'a self, mir: &'a Mir<'a>, call: &Call<'a>, role: Role, depth: u8) -> bool {
        let Some(depth) = depth.checked_sub(1).filter(|_| call.api.is_none() && !call.is_vendor) else {
            return call.is(role);
        };
        let reaches = |&callee: &FunctionId| {
            self.reaches.get((callee, role, depth), || {
                let inner = self.mirs.of(callee);
                inner.calls().any(|(_, call)| self.call_reaches(inner, call, role, depth))
            })
        };
        match mir.target(call) {
            Target::Closure(unit) => {
                mir.calls().any(|(op, call)| mir.is_within(mir.unit_of(op), *unit) && call.is(role))
            }
            target => target.functions().iter().any(reaches),
        }
    }
}

/// Whether a path may be a function or a bound method, and is no local.
fn path_is_item(mir: &Mir, path: &crate::mir::AccessPath) -> bool {
    path.base_local().is_none() || mir.language == Language::Python && !path.is_bare()
}

fn called_as(function: &Function) -> Name {
    function.record.filter(|_| function.kind == FunctionKind::Constructor).unwrap_or(function.name)
}
