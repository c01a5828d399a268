//! Records whose destructors release, and the variables that keep records for a thread's or the process's life.

use std::sync::Arc;

use gpulint_ir::{FileId, FunctionId, FunctionKind, Language, LocalId, Name, RecordId, Storage, Type};

use crate::engine::Engine;
use crate::fate::{Release, Want};
use crate::holders::{Scope, Variable};
use crate::ledger::is_scalar;
use crate::models::{Api, Kind, Role};
use crate::path::{Base, Path, Step};
use crate::types::Typed;

/// A record whose destructor releases one of its fields.
#[derive(Clone, Copy)]
pub(crate) struct Releaser<'a> {
    pub(crate) record: RecordId,
    pub(crate) field: Name,
    /// The field is an array or container of handles.
    pub(crate) elements: bool,
    pub(crate) destructor: FunctionId,
    pub(crate) api: &'a Api,
    pub(crate) release: Release<'a>,
}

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

impl<'a> Engine<'a> {
    pub(crate) fn is_gpu_release(&self, api: &Api) -> bool {
        api.releases
            .iter()
            .any(|&(resource, _)| !matches!(self.models.resource(resource).kind, Kind::HostMemory | Kind::Untracked))
    }

    pub(crate) fn releaser(&self, record: RecordId) -> Option<Releaser<'a>> {
        self.releasers.get(record, || self.find_releaser(record))
    }

    /// The destructor's release, if the scope is a record that has one.
    pub(crate) fn releaser_of(&self, scope: Scope) -> Option<Releaser<'a>> {
        if let Scope::Record(record) = scope { self.releaser(record) } else { None }
    }

    fn find_releaser(&self, record: RecordId) -> Option<Releaser<'a>> {
        let destructor = *self.members_of_kind(record, FunctionKind::Destructor).first()?;
        let fields = self.program.record(record).fields.iter().filter(|field| field.storage == Storage::Automatic);
        let plain = fields.filter(|field| !is_scalar(&field.ty));
        let found = plain.flat_map(|field| {
            let whole = Path::new(Base::This).then(Step::Field(field.name));
            [whole, whole.any_element()].into_iter().filter_map(move |holder| {
                let fate = self.fate(destructor, 0, holder, Want::Memory, crate::fate::DEPTH);
                let (api, release) = fate
                    .releases
                    .iter()
                    .find_map(|release| Some((release.api.filter(|api| self.is_gpu_release(api))?, *release)))?;
                Some(Releaser { record, field: field.name, elements: holder.many, destructor, api, release })
            })
        });
        found.min_by_key(|releaser| !releaser.release.certain)
    }

    /// Whether a type holds the record, and if so whether by value and whether singly.
    pub(crate) fn holds_record(&self, typed: Typed<'a>, record: RecordId) -> Option<(bool, bool)> {
        let (mut by_value, mut single) = (!typed.ty.reference, true);
        for layer in self.layers(typed) {
            by_value &= !layer.indirect || layer.ty.pointers == 0;
            single &= !(layer.indirect && layer.ty.array || self.type_is(layer, Role::Container));
            if self.record_of(layer) == Some(record) {
                return Some((by_value, single));
            }
        }
        None
    }

    pub(crate) fn instances(&self, record: RecordId) -> Vec<Instance> {
        self.instances.get(record, || self.find_instances(record))
    }

    fn find_instances(&self, record: RecordId) -> Vec<Instance> {
        let (name, language) = (self.program.record(record).name, self.program.language(record.file));
        let all = self.named_instances.get((language, name), || self.instances_named(language, name));
        let from = &all[all.partition_point(|entry| entry.0 < record)..];
        let mut found: Vec<_> = from.iter().take_while(|entry| entry.0 == record).copied().collect();
        if language == Language::C {
            found.extend(self.each(&self.members(record), |&id| self.statics_in(id, name)));
        }
        let mut found: Vec<Instance> = found.into_iter().filter(|it| it.0 == record).map(|it| it.1).collect();
        found.sort_by_key(|instance| instance.variable.declaration);
        found.dedup_by_key(|instance| instance.variable.declaration);
        found
    }

    /// Sorted by record. One search serves all the records of a name, which each of many programs in a tree may have.
    fn instances_named(&self, language: Language, name: Name) -> Arc<[(RecordId, Instance)]> {
        let files = self.program.files_keeping(language, &name);
        let mut found = self.each(&files, |&file| self.globals_in(file, name));
        if language == Language::C {
            let users = self.naming_within(language, &[name], &|file| files.binary_search(&file).is_ok());
            found.extend(self.each(&users, |&id| self.statics_in(id, name)));
        }
        found.sort_by_key(|entry| entry.0);
        found.into()
    }

    fn globals_in(&self, file: FileId, name: Name) -> Vec<(RecordId, Instance)> {
        let (items, language) = (self.program.items(file), self.program.language(file));
        let is_candidate = |word: &str| name == word || items.aliases.iter().any(|alias| alias.name == word);
        let globals = items.globals.iter().filter(|global| {
            !global.is_declaration && (language != Language::C || mentions(&global.ty, &is_candidate))
        });
        let instances = globals.flat_map(|global| {
            let storage = if global.storage == Storage::ThreadLocal { Storage::ThreadLocal } else { Storage::Static };
            let variable = Variable { name: global.name, storage, declaration: global.span };
            self.held_by(Typed::new(&global.ty, file, &global.scope), name, variable, None)
        });
        instances.collect()
    }

    fn statics_in(&self, id: FunctionId, name: Name) -> Vec<(RecordId, Instance)> {
        if !self.code_holds(id, may_have_statics) || !may_keep(self.code_of(id), &name) {
            return Vec::new();
        }
        let view = self.view(id);
        let locals = view.body.locals.iter().enumerate().filter(|(_, local)| local.storage != Storage::Automatic);
        let instances = locals.flat_map(|(index, local)| {
            let variable = Variable { name: local.name, storage: local.storage, declaration: local.span };
            self.held_by(self.type_of(&view, &Path::new(Base::Static(id, index))), name, variable, Some((id, index)))
        });
        instances.collect()
    }

    /// The records of this name that a variable holds.
    fn held_by(
        &self,
        typed: Option<Typed<'a>>,
        name: Name,
        variable: Variable,
        local: Option<(FunctionId, LocalId)>,
    ) -> Vec<(RecordId, Instance)> {
        let Some(typed) = typed else { return Vec::new() };
        let records = self.layers(typed).filter_map(|layer| self.record_of(layer));
        let instance = |record| {
            let (destroyed, single) = self.holds_record(typed, record)?;
            Some((record, Instance { variable, destroyed, single, local }))
        };
        records.filter(|&record| self.program.record(record).name == name).filter_map(instance).collect()
    }
}

const LASTING: [&str; 4] = ["static", "thread_local", "__thread", "THREAD_LOCAL"];

fn may_have_statics(function: &str) -> bool {
    LASTING.iter().any(|keyword| function.contains(keyword))
}

/// Whether a C-family function's text may declare a static or thread-local variable of the record's type.
fn may_keep(function: &str, record: &str) -> bool {
    lasting_declarations(function).any(|declaration| declaration.contains(record) || declaration.contains("auto"))
}

/// The text of each static or thread-local declaration in a C-family function, up to the variable's name.
pub(crate) fn lasting_declarations(function: &str) -> impl Iterator<Item = &str> {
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

fn mentions(ty: &Type, wanted: &impl Fn(&str) -> bool) -> bool {
    wanted(ty.base_name()) || ty.args.iter().any(|argument| mentions(argument, wanted))
}
