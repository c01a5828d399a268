//! The functions of other files that a file reaches.

use std::collections::BTreeSet;
use std::sync::Arc;

use gpulint_ir::{FileId, FunctionId, FunctionKind, Global, Language, Name, Storage, Type};

use super::{Reach, Reached};
use crate::models::Role;
use crate::naming;

/// A function that hands out a lasting variable does little else.
const LONGEST_KEEPER: usize = 2000;

impl Reach<'_, '_> {
    /// Those that use what it keeps, and those that it may call again or from several threads.
    pub(crate) fn functions(&self, file: FileId) -> Reached<FunctionId> {
        self.functions.get(file, || {
            let (engine, language) = (self.engine, self.engine.program.language(file));
            let mut functions = BTreeSet::new();
            let is_per_thread = self.has_thread_storage(file);
            let within = |other| {
                let has_objects = || language != Language::C && engine.may_use(other, |api| api.is(Role::GpuObject));
                other != file
                    && (is_per_thread || self.survey.is_gpu_file(other) || has_objects())
                    && engine.program.may_share(file, other)
            };
            functions.extend(engine.naming_within(language, &self.keepers(file), &within));
            let races = self.races(file);
            for caller in self.all_functions(file).filter(|_| self.survey.has_any(language)) {
                let name = engine.program.function(caller).name;
                if races || naming::suggests_repeating(&name) || naming::is_setter(&name) {
                    functions
                        .extend(self.called_by(caller).filter(|&id| id.file != file && self.survey.may_acquire(id)));
                }
            }
            Arc::new(functions)
        })
    }

    pub(super) fn reaches_listings(&self, file: FileId) -> bool {
        let (engine, language) = (self.engine, self.engine.program.language(file));
        let listing: Vec<FileId> = engine.listing(language).files().collect();
        let calls_one = || {
            let mut callees = self.all_functions(file).flat_map(|caller| self.called_by(caller));
            callees.any(|callee| listing.contains(&callee.file))
        };
        listing.contains(&file) || !listing.is_empty() && self.races(file) && (language != Language::C || calls_one())
    }

    fn called_by(&self, caller: FunctionId) -> impl Iterator<Item = FunctionId> {
        let names = self.engine.program.callees(caller);
        names.iter().flat_map(move |&name| self.survey.definitions(caller.file, name).to_vec())
    }

    /// Whether it starts threads, or has tests that run in parallel.
    fn races(&self, file: FileId) -> bool {
        let program = self.engine.program;
        self.engine.may_use(file, |api| api.is(Role::Spawns))
            || match program.language(file) {
                Language::C => program.file_names(file, "omp"),
                Language::Python => false,
                Language::Rust => program.items(file).functions.iter().any(|function| function.is_test),
            }
    }

    pub(super) fn has_thread_storage(&self, file: FileId) -> bool {
        let items = self.engine.program.items(file);
        let fields = items.records.iter().flat_map(|record| &record.fields).map(|field| field.storage);
        items.globals.iter().map(|global| global.storage).chain(fields).any(|storage| storage == Storage::ThreadLocal)
            || self.engine.may_use(file, |api| api.is(Role::ThreadStorage))
    }

    /// What it defines that keeps or releases things for other files' functions.
    fn keepers(&self, file: FileId) -> Vec<Name> {
        let program = self.engine.program;
        let (items, language) = (program.items(file), program.language(file));
        let may_keep = |ty: &Type| match language {
            Language::C => !ty.constant && (ty.pointers > 0 || !crate::ledger::is_scalar(ty)),
            // What a function gives, such as a logger, is named after that function.
            Language::Python => {
                !ty.base_name().starts_with(char::is_lowercase) || self.engine.model(file, ty.name).is_some()
            }
            Language::Rust => true,
        };
        let globals: Vec<&Global> = items.globals.iter().filter(|global| may_keep(&global.ty)).collect();
        let fields = items.records.iter().flat_map(|record| &record.fields);
        let statics = fields.filter(|field| field.storage != Storage::Automatic && may_keep(&field.ty));
        let mut keepers: Vec<Name> = globals.iter().map(|it| it.name).chain(statics.map(|field| field.name)).collect();
        for (id, function) in self.all_functions(file).zip(&items.functions) {
            let text = self.engine.code_of(id);
            if function.kind == FunctionKind::Destructor {
                keepers.extend(function.record);
            } else if text.len() < LONGEST_KEEPER && !self.engine.is_private(id) && hands_out(text, &globals) {
                keepers.push(function.name);
            }
        }
        keepers.sort_unstable();
        keepers.dedup();
        keepers
    }
}

/// Whether a function's text returns a global, or has a static local that it may return.
fn hands_out(function: &str, globals: &[&Global]) -> bool {
    let body = function.find('{').map_or("", |start| &function[start..]);
    let mut returned = function.split("return ").skip(1).map(|rest| rest.trim_start_matches(['&', '*']));
    body.match_indices("static ").any(|(at, _)| !body[at..].starts_with("static const"))
        || body.contains("thread_local")
        || returned.any(|rest| globals.iter().any(|global| rest.starts_with(global.name.as_str())))
}
