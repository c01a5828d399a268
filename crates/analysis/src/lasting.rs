//! Records whose destructors release, and the variables that keep records for a thread's or the process's life.

use gpulint_ir::{FileId, FunctionId, FunctionKind, Language, Name, RecordId, Storage};

use crate::engine::{Engine, LANGUAGES};
use crate::fate::{Release, Want};
use crate::handles::Life;
use crate::holders::{Scope, Variable};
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

    pub(crate) fn releasers(&self, lives: &[Life<'a>]) -> Vec<Releaser<'a>> {
        let releasing = LANGUAGES.into_iter().flat_map(|language| self.using(language, |api| self.is_gpu_release(api)));
        let mut records: Vec<RecordId> = releasing.filter_map(|id| self.record_of_function(id)).collect();
        records.extend(lives.iter().flat_map(|life| &life.stores).filter_map(|store| match store.owner.scope {
            Scope::Record(record) => Some(record),
            _ => None,
        }));
        records.sort_unstable();
        records.dedup();
        self.each(&records, |record| record.file, |&record| self.releaser(record).into_iter().collect())
    }

    pub(crate) fn releaser(&self, record: RecordId) -> Option<Releaser<'a>> {
        let destructor = *self.members_of_kind(record, FunctionKind::Destructor).first()?;
        let fields = self.program.record(record).fields.iter().filter(|field| field.storage == Storage::Automatic);
        let plain = fields.filter(|field| {
            !matches!(field.ty.base_name(), "int" | "bool" | "size_t" | "usize" | "string") || field.ty.pointers > 0
        });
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

    pub(crate) fn files_naming(&self, language: Language, word: &str) -> impl Iterator<Item = FileId> {
        let files = (0..self.program.file_count() as u32).map(FileId);
        files.filter(move |&file| self.program.language(file) == language && self.program.file_names(file, word))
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
        let mut found = Vec::new();
        let mut note = |typed: Option<Typed<'a>>, variable, local| {
            let holds = typed.and_then(|typed| self.holds_record(typed, record));
            found.extend(holds.map(|(destroyed, single)| Instance { variable, destroyed, single, local }));
        };
        for file in self.files_naming(language, &name) {
            let items = self.program.items(file);
            for global in items.globals.iter().filter(|global| !global.is_declaration) {
                let storage =
                    if global.storage == Storage::ThreadLocal { Storage::ThreadLocal } else { Storage::Static };
                note(
                    Typed::new(&global.ty, file, &global.scope),
                    Variable { name: global.name, storage, declaration: global.span },
                    None,
                );
            }
        }
        for id in self.naming(language, &[name]).into_iter().chain(self.members(record).iter().copied()) {
            let function = self.program.function(id);
            let text = self.program.snippet(function.span);
            let body = text.find('{').map_or("", |start| &text[start..]);
            if language != Language::C || !body.contains("static ") && !body.contains("thread") {
                continue;
            }
            let view = self.view(id);
            for (index, local) in
                view.body.locals.iter().enumerate().filter(|(_, local)| local.storage != Storage::Automatic)
            {
                let variable = Variable { name: local.name, storage: local.storage, declaration: local.span };
                note(self.type_of(&view, &Path::new(Base::Static(id, index))), variable, Some((id, index)));
            }
        }
        found.sort_by_key(|instance| instance.variable.declaration);
        found.dedup_by_key(|instance| instance.variable.declaration);
        found
    }
}
