//! Questions about a project's code.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use gpulint_analysis::{CallSite, Calls, Models, Slot};
use gpulint_ir::{Callee, FileId, Function, FunctionId, FunctionKind, ItemId, Name, Operand, Place, Program};
use gpulint_ir::{Projection, RecordId, Root, Span};
use walkdir::{DirEntry, WalkDir};

/// How many calls deep to look through wrappers.
const DEPTH: u32 = 3;

pub struct Project<'a> {
    pub(crate) program: &'a dyn Program,
    pub(crate) root: &'a Path,
    pub(crate) defines: &'a [(String, String)],
    pub(crate) include_folders: &'a [String],
    calls: Calls<'a>,
    line_ends: Mutex<BTreeMap<FileId, Vec<usize>>>,
    paths: OnceLock<Vec<String>>,
    pub(crate) build_defines: OnceLock<Vec<(String, String)>>,
}

impl<'a> Project<'a> {
    /// `root` is canonical, and `include_folders` are relative to it.
    pub fn new(
        program: &'a dyn Program,
        models: &'static Models,
        root: &'a Path,
        defines: &'a [(String, String)],
        include_folders: &'a [String],
    ) -> Project<'a> {
        Project {
            program,
            root,
            defines,
            include_folders,
            calls: Calls::new(program, models),
            line_ends: Mutex::default(),
            paths: OnceLock::new(),
            build_defines: OnceLock::new(),
        }
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = FileId> + use<> {
        (0..self.program.file_count() as u32).map(FileId)
    }

    /// Every file under the root, since a header may have any name, or be one that the settings leave out.
    pub(crate) fn paths(&self) -> &[String] {
        self.paths.get_or_init(|| {
            let is_shown =
                |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
            let entries = WalkDir::new(self.root).sort_by_file_name().into_iter().filter_entry(is_shown).flatten();
            entries.filter_map(|entry| Some(entry.path().strip_prefix(self.root).ok()?.to_str()?.to_owned())).collect()
        })
    }

    /// Whether a C-family file is named as one that is compiled by itself.
    pub(crate) fn is_source(&self, file: FileId) -> bool {
        !self.program.path(file).rsplit('.').next().is_some_and(|end| end.contains(['h', 'H', 'i', 't']))
    }

    /// The sources that include a file at any depth, nearest first.
    pub(crate) fn including_sources(&self, file: FileId) -> Vec<FileId> {
        let mut found = self.program.includers(file);
        found.retain(|&other| other != file && self.is_source(other));
        found.sort_by_key(|&other| (Reverse(self.nearness(other, file)), self.program.text(other).len()));
        found
    }

    /// How much of their paths two files share.
    pub(crate) fn nearness(&self, one: FileId, other: FileId) -> usize {
        self.program.path(one).bytes().zip(self.program.path(other).bytes()).take_while(|(a, b)| a == b).count()
    }

    pub(crate) fn function(&self, id: FunctionId) -> &'a Function {
        self.program.function(id)
    }

    pub(crate) fn calls(&self, function: FunctionId) -> Vec<CallSite<'a>> {
        self.calls.of(function)
    }

    /// Counted from 1.
    pub(crate) fn line(&self, file: FileId, offset: u32) -> u32 {
        let mut files = self.line_ends.lock().unwrap_or_else(PoisonError::into_inner);
        let ends = files
            .entry(file)
            .or_insert_with(|| self.program.text(file).match_indices('\n').map(|(at, _)| at).collect());
        1 + ends.partition_point(|&end| end < offset as usize) as u32
    }

    /// The innermost one, leaving out the initialisers of globals.
    pub(crate) fn function_at(&self, span: Span) -> Option<FunctionId> {
        let functions = self.program.items(span.file).functions.iter().zip(0..);
        let around = functions.filter(|(function, _)| {
            function.kind != FunctionKind::Initializer && function.span.contains(Span { end: span.start, ..span })
        });
        let (_, index) = around.min_by_key(|(function, _)| function.span.end - function.span.start)?;
        Some(FunctionId { file: span.file, index })
    }

    /// The record whose name is in `span`.
    pub(crate) fn record_at(&self, span: Span) -> Option<RecordId> {
        let mut records = self.program.items(span.file).records.iter().zip(0..);
        let overlaps = |name: Span| name.start < span.end && span.start < name.end;
        records.find(|(record, _)| overlaps(record.name_span)).map(|(_, index)| RecordId { file: span.file, index })
    }

    pub(crate) fn record_of(&self, id: FunctionId) -> Option<RecordId> {
        let function = self.function(id);
        let items = self.program.lookup(id.file, &function.scope, function.record?);
        items.into_iter().find_map(|item| if let ItemId::Record(record) = item { Some(record) } else { None })
    }

    /// The functions that mention a name, among the files that `file` shares code with.
    pub(crate) fn naming(&self, file: FileId, name: &str) -> Vec<FunctionId> {
        let folder = |file| Path::new(self.program.path(file)).parent();
        let near = |other| folder(other) == folder(file) || self.program.includes(other, file);
        let mut found = self.program.functions_naming(self.program.language(file), &[Name::from(name)], &near);
        found.retain(|&id| self.function(id).kind != FunctionKind::Initializer);
        found.sort_by_key(|id| id.file != file);
        found
    }

    pub(crate) fn callers(&self, id: FunctionId) -> Vec<FunctionId> {
        let name = self.function(id).name.as_str();
        let calls_it = |call: &CallSite| call.callees.contains(&id) || call.callees.is_empty() && call.name == name;
        let mut found = self.naming(id.file, name);
        found.retain(|&other| other != id && self.calls(other).iter().any(calls_it));
        found
    }

    /// The function, then its callers, then theirs.
    pub(crate) fn with_callers(&self, id: FunctionId) -> Vec<FunctionId> {
        const ENOUGH: usize = 16;
        let (mut found, mut next) = (vec![id], 0);
        while next < found.len().min(ENOUGH) {
            let callers = self.callers(found[next]);
            found.extend(callers.into_iter().filter(|caller| !found.contains(caller)).collect::<Vec<_>>());
            next += 1;
        }
        found
    }

    /// This call if it is wanted, or else the first wanted one inside the wrapper that it calls.
    pub(crate) fn find_through(&self, call: &CallSite<'a>, wanted: &dyn Fn(&CallSite) -> bool) -> Option<CallSite<'a>> {
        self.search(call, wanted, DEPTH, &mut BTreeSet::new())
    }

    fn search(
        &self,
        call: &CallSite<'a>,
        wanted: &dyn Fn(&CallSite) -> bool,
        depth: u32,
        seen: &mut BTreeSet<FunctionId>,
    ) -> Option<CallSite<'a>> {
        if wanted(call) {
            return Some(call.clone());
        }
        let &callee = call.callees.first().filter(|&&callee| depth > 0 && seen.insert(callee))?;
        self.calls(callee).iter().find_map(|inner| self.search(inner, wanted, depth - 1, seen))
    }

    /// The most telling call that starts in `span`. All the calls of one macro start at its name.
    pub(crate) fn call_in(&self, span: Span) -> Option<CallSite<'a>> {
        let function = self.function_at(span).or_else(|| self.function_at(span.last_byte()))?;
        let mut calls = self.calls(function);
        calls.retain(|call| (span.start..span.end.max(span.start + 1)).contains(&call.span.start));
        let tests: [&dyn Fn(&CallSite) -> bool; 3] = [&acquires, &releases, &|call| call.vendor];
        let direct = tests.iter().find_map(|test| calls.iter().find(|call| test(call)));
        let wrapper =
            || tests.iter().find_map(|test| calls.iter().find(|call| self.find_through(call, test).is_some()));
        let acquiring_wrapper = calls.iter().find(|call| self.find_through(call, &acquires).is_some());
        direct
            .filter(|call| acquires(call))
            .or(acquiring_wrapper)
            .or(direct)
            .or_else(wrapper)
            .or(calls.first())
            .cloned()
    }

    /// The outermost functions that release what `maker` stores in `symbol`, and those that hold `related`.
    pub(crate) fn cleanups(&self, maker: FunctionId, symbol: &str, related: &[Span]) -> Vec<FunctionId> {
        const ENOUGH: usize = 4;
        let releases_it = |id: FunctionId, call: &CallSite<'a>| {
            let text = self.program.snippet(call.span);
            let is_member = [".", "->"].iter().any(|sign| text.contains(&format!("{sign}{symbol}")));
            // A local may have the same name.
            let is_hidden = self.program.body(id).locals.iter().any(|local| local.name == symbol);
            let is_named = words(text).any(|word| word == symbol);
            is_named && (is_member || !is_hidden) && self.find_through(call, &releases).is_some()
        };
        let mut found = if symbol.is_empty() { Vec::new() } else { self.naming(maker.file, symbol) };
        found.retain(|&id| self.calls(id).iter().any(|call| releases_it(id, call)));
        found.extend(related.iter().filter_map(|&span| self.function_at(span)));
        let members = self.record_of(maker).map(|record| self.program.members(record)).unwrap_or_default();
        found.extend(members.into_iter().filter(|&id| self.function(id).kind == FunctionKind::Destructor));
        found.retain(|&id| id != maker && self.function(id).name != "main");
        found.sort_by_key(|&id| (self.function(id).kind == FunctionKind::Destructor, id));
        found.dedup();
        let inner: BTreeSet<_> = found.iter().flat_map(|&id| self.calls(id)).flat_map(|call| call.callees).collect();
        found.retain(|id| !inner.contains(id));
        found.split_off(found.len().saturating_sub(ENOUGH))
    }
}

pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

pub(crate) fn acquires(call: &CallSite) -> bool {
    call.vendor && !call.acquires.is_empty()
}

pub(crate) fn releases(call: &CallSite) -> bool {
    call.vendor && !call.releases.is_empty()
}

pub(crate) fn place_of(operand: &Operand) -> Option<&Place> {
    match operand {
        Operand::Place(place) | Operand::Address(place) => Some(place),
        _ => None,
    }
}

/// Where a call puts its handle. For a wrapper, every place that it may.
pub(crate) fn destinations<'a>(call: &CallSite<'a>) -> Vec<&'a Place> {
    let argument = |index: usize| call.written.args.get(index).and_then(|argument| place_of(&argument.value));
    let slot = |slot: &Slot| match *slot {
        Slot::Result => call.written.dest.as_ref(),
        Slot::Argument(index) | Slot::Out(index) => argument(index),
        Slot::Elsewhere => None,
    };
    // A project's wrapper may be named like the vendor's calls.
    if call.vendor && call.callees.is_empty() {
        let slots = call.acquires.iter().chain(&call.releases);
        return slots.filter_map(|at| slot(at).or(call.written.dest.as_ref())).collect();
    }
    let receiver = if let Callee::Method(receiver, _) = &call.written.callee { Some(receiver) } else { None };
    call.written.dest.iter().chain((0..call.written.args.len()).filter_map(argument)).chain(receiver).collect()
}

/// The last name in a place: `flags` for `comm->flags[i]`.
pub(crate) fn symbol_of(program: &dyn Program, function: FunctionId, place: &Place) -> Name {
    let field = place.projections.iter().rev().find_map(|step| match step {
        Projection::Field(name) => Some(*name),
        _ => None,
    });
    field.unwrap_or_else(|| match place.root {
        Root::Local(local) => program.body(function).locals[local].name,
        Root::Named(name) => name,
        Root::This => Name::default(),
    })
}
