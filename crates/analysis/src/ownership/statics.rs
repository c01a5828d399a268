//! The variables that keep a record for a thread's or the process's life.

use gpulint_ir::{Callee, FileId, FunctionId, Instr, InstrKind, Language, LocalId, Name, RecordId, Storage};

use crate::db::Table;
use crate::index::Index;
use crate::mir::{AccessPath, Base, Variable};
use crate::models::Role;
use crate::resolve::{Resolver, Typed};

#[derive(Clone, Copy)]
pub(crate) struct Instance {
    pub(crate) variable: Variable,
    /// Its destructor runs, as it would not behind a raw pointer.
    pub(crate) destroyed: bool,
    /// It holds one object, not a container of them.
    pub(crate) single: bool,
    /// The function and local, for a static local.
    pub(crate) local: Option<(FunctionId, usize)>,
}

pub(crate) struct Statics<'a> {
    index: &'a Index<'a>,
    resolver: &'a Resolver<'a>,
    by_record: Table<RecordId, Vec<Instance>>,
    by_name: Table<(Language, Name), Vec<(RecordId, Instance)>>,
}

impl<'a> Statics<'a> {
    pub(crate) fn new(index: &'a Index<'a>) -> Statics<'a> {
        Statics { index, resolver: index.resolver, by_record: Table::default(), by_name: Table::default() }
    }

    pub(crate) fn instances(&self, record: RecordId) -> &[Instance] {
        self.by_record.get(record, || {
            let program = self.resolver.program;
            let (name, language) = (program.record(record).name, program.language(record.file));
            let all = self.by_name.get((language, name), || self.instances_named(language, name));
            let from = &all[all.partition_point(|entry| entry.0 < record)..];
            let mut found: Vec<_> = from.iter().take_while(|entry| entry.0 == record).copied().collect();
            if language == Language::C {
                found.extend(self.resolver.members(record).iter().flat_map(|&id| self.statics_in(id, Some(name))));
            }
            let mut found: Vec<Instance> = found.into_iter().filter(|it| it.0 == record).map(|it| it.1).collect();
            found.sort_by_key(|instance| instance.variable.declaration);
            found.dedup_by_key(|instance| instance.variable.declaration);
            found
        })
    }

    /// The records that a file's global variables hold.
    pub(crate) fn kept_in(&self, file: FileId) -> Vec<RecordId> {
        self.globals_in(file, None).into_iter().map(|(record, _)| record).collect()
    }

    /// The same for a function's static and thread-local ones.
    pub(crate) fn kept_by(&self, id: FunctionId) -> Vec<RecordId> {
        let found = (self.resolver.program.language(id.file) == Language::C).then(|| self.statics_in(id, None));
        found.into_iter().flatten().map(|(record, _)| record).collect()
    }

    /// Sorted by record. One search serves all the records of a name, which each of many programs in a tree may have.
    fn instances_named(&self, language: Language, name: Name) -> Vec<(RecordId, Instance)> {
        let files = self.resolver.program.files_keeping(language, &name);
        let mut found: Vec<_> = files.iter().flat_map(|&file| self.globals_in(file, Some(name))).collect();
        if language == Language::C {
            let users = self.index.naming_in(language, &[name], &files);
            found.extend(users.into_iter().flat_map(|id| self.statics_in(id, Some(name))));
        }
        found.sort_by_key(|entry| entry.0);
        found
    }

    fn globals_in(&self, file: FileId, name: Option<Name>) -> Vec<(RecordId, Instance)> {
        let (items, language) = (self.resolver.program.items(file), self.resolver.program.language(file));
        let is_candidate =
            |word: &str| name.is_none_or(|name| name == word) || items.aliases.iter().any(|alias| alias.name == word);
        let globals = items
            .globals
            .iter()
            .filter(|global| !global.is_declaration && (language != Language::C || global.ty.mentions(&is_candidate)));
        let instances = globals.flat_map(|global| {
            let storage = if global.storage == Storage::ThreadLocal { Storage::ThreadLocal } else { Storage::Static };
            let variable = Variable { name: global.name, storage, declaration: global.span };
            self.held_by(Typed::new(&global.ty, file, &global.scope), name, variable, None)
        });
        instances.collect()
    }

    fn statics_in(&self, id: FunctionId, name: Option<Name>) -> Vec<(RecordId, Instance)> {
        let program = self.resolver.program;
        let may_keep =
            |declaration: &str| name.is_none_or(|it| declaration.contains(it.as_str()) || declaration.contains("auto"));
        let text = program.snippet(program.function(id).span);
        if !LASTING.iter().any(|keyword| text.contains(keyword))
            || !lasting_declarations(program.code(id)).any(may_keep)
        {
            return Vec::new();
        }
        let mir = self.index.mirs.of(id);
        let locals = mir.body.locals.iter().enumerate().filter(|(_, local)| local.storage != Storage::Automatic);
        let instances = locals.flat_map(|(index, local)| {
            let variable = Variable { name: local.name, storage: local.storage, declaration: local.span };
            let mut held = self.held_by(mir.type_of(&AccessPath::new(Base::Static(id, index))), name, variable, Some((id, index)));
            // The type of `auto` is taken from what `new` makes, which is never destroyed.
            let is_new = |instr: &&Instr| matches!(&instr.kind, InstrKind::Call(call) if matches!(call.callee, Callee::Construct { heap: true, .. }));
            let is_pointer = local.ty.pointers > 0 || local.ty.is_unknown() && mir.definitions[index].iter().any(is_new);
            held.iter_mut().for_each(|(_, instance)| instance.destroyed &= !is_pointer);
            held
        });
        instances.collect()
    }

    /// The records that a variable holds, or those of them that have this name.
    fn held_by(
        &self,
        typed: Option<Typed<'a>>,
        name: Option<Name>,
        variable: Variable,
        local: Option<(FunctionId, LocalId)>,
    ) -> Vec<(RecordId, Instance)> {
        let (resolver, mut found) = (self.resolver, Vec::new());
        let (mut destroyed, mut single) = (typed.is_some_and(|it| !it.ty.reference && it.ty.pointers == 0), true);
        for layer in typed.into_iter().flat_map(|typed| resolver.layers(typed)) {
            destroyed &= !layer.is_indirect() || layer.ty.pointers == 0;
            single &= !(layer.is_indirect() && layer.ty.array || resolver.type_is(layer, Role::Container));
            let is_wanted = |&record: &RecordId| name.is_none_or(|name| resolver.program.record(record).name == name);
            let record = resolver.record_of(layer).filter(is_wanted).filter(|_| found.is_empty());
            found.extend(record.map(|record| (record, Instance { variable, destroyed, single, local })));
            // An alias hides the star that was written after it.
            destroyed &= resolver.element(layer).is_none_or(|it| it.ty.pointers == 0);
        }
        found
    }
}

const LASTING: [&str; 4] = ["static", "thread_local", "__thread", "THREAD_LOCAL"];

/// The text of each static or thread-local declaration in a C-family function, up to the variable's name.
fn lasting_declarations(function: &str) -> impl Iterator<Item = &str> {
    let body = function.find('{').map_or("", |start| &function[start..]);
    let declaration = |at: usize| {
        const LONGEST: usize = 500;
        let length = body[at..].bytes().take(LONGEST).take_while(|byte| !b";=({[".contains(byte)).count();
        body.get(at..at + length).unwrap_or_default()
    };
    let starts = LASTING.into_iter().flat_map(|keyword| memchr::memmem::find_iter(body.as_bytes(), keyword));
    let is_keyword = |&at: &usize| !body[at..].starts_with("static") || body[at..].starts_with("static ");
    starts.filter(is_keyword).map(declaration).filter(|declaration| !declaration.starts_with("static constexpr"))
}
