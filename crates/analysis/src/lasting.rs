//! Records whose destructors release, and the variables that keep records for a thread's or the process's life.

use gpulint_ir::{FileId, FunctionId, FunctionKind, Language, Name, RecordId, Storage, Type};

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
        let instance = |typed: Option<Typed<'a>>, variable, local| {
            let (destroyed, single) = self.holds_record(typed?, record)?;
            Some(Instance { variable, destroyed, single, local })
        };
        let globals_in = |&file: &FileId| {
            let items = self.program.items(file);
            let is_candidate = |word: &str| name == word || items.aliases.iter().any(|alias| alias.name == word);
            let globals = items.globals.iter().filter(|global| {
                !global.is_declaration && (language != Language::C || mentions(&global.ty, &is_candidate))
            });
            let instances = globals.filter_map(|global| {
                let storage =
                    if global.storage == Storage::ThreadLocal { Storage::ThreadLocal } else { Storage::Static };
                let variable = Variable { name: global.name, storage, declaration: global.span };
                instance(Typed::new(&global.ty, file, &global.scope), variable, None)
            });
            instances.collect()
        };
        let statics_in = |&id: &FunctionId| {
            let view = self.view(id);
            let locals = view.body.locals.iter().enumerate().filter(|(_, local)| local.storage != Storage::Automatic);
            let instances = locals.filter_map(|(index, local)| {
                let variable = Variable { name: local.name, storage: local.storage, declaration: local.span };
                instance(self.type_of(&view, &Path::new(Base::Static(id, index))), variable, Some((id, index)))
            });
            instances.collect()
        };
        let files = self.program.files_keeping(language, &name);
        let mut found = self.each(&files, globals_in);
        if language == Language::C {
            let mut users = self.naming_within(language, &[name], &|file| files.binary_search(&file).is_ok());
            users.extend(self.members(record).iter());
            users.retain(|&id| may_keep(self.text_of(id), &name));
            found.extend(self.each(&users, statics_in));
        }
        found.sort_by_key(|instance| instance.variable.declaration);
        found.dedup_by_key(|instance| instance.variable.declaration);
        found
    }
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
    let keywords = ["static ", "thread_local", "__thread", "THREAD_LOCAL"].into_iter();
    let starts = keywords.flat_map(|keyword| memchr::memmem::find_iter(body.as_bytes(), keyword));
    let is_prose = |at: usize| {
        const LONGEST_LINE: usize = 200;
        let length = body[..at].bytes().rev().take(LONGEST_LINE).take_while(|&byte| byte != b'\n').count();
        let line = body.get(at - length..at).unwrap_or_default().trim_start();
        let word =
            line.trim_end().rsplit(|next: char| !next.is_alphanumeric() && next != '_').next().unwrap_or_default();
        let is_english = ["a", "an", "the", "is", "be", "are", "of", "in", "to", "as", "for", "not"].contains(&word);
        is_english || line.contains("//") || line.starts_with("* ") || line.rfind("/*") > line.rfind("*/")
    };
    starts
        .filter(move |&at| !is_prose(at))
        .map(declaration)
        .filter(|declaration| !declaration.starts_with("static constexpr"))
}

fn mentions(ty: &Type, wanted: &impl Fn(&str) -> bool) -> bool {
    wanted(ty.base_name()) || ty.args.iter().any(|argument| mentions(argument, wanted))
}
