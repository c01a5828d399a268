//! Which functions acquire a handle, through wrappers of any depth, and the lives of those handles.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use gpulint_ir::{FileId, FunctionId, Language, Name, Param, Type, UnitId};

use super::life::Outcome;
use super::sites::{Finder, Maker, Output, empty_handle};
use super::{Deallocators, Life, Site};
use crate::cutoff::Cutoff;
use crate::db::{Input, Memo, Once, Revision, Table};
use crate::exec::Known;
use crate::index::{Index, KeptWrappers, Readings, Stage, Wrappers};
use crate::mir::{AccessPath, Mir, OpId};
use crate::models::ResourceId;
use crate::resolve::{Resolver, Typed};
use crate::summary::{Bound, Escape, Summaries};

/// Several rules read a whole function for each of its handles.
const MAX_LIVES: usize = 4096;

/// All that a site's life depends on.
type SiteKey = (FunctionId, OpId, ResourceId, Option<AccessPath>, Vec<(AccessPath, Known)>, bool, Vec<OpId>);

#[derive(Default)]
pub(crate) struct KeptLives {
    wrappers: KeptWrappers<Output>,
    outcomes: Readings<Arc<Outcome>>,
    shown_makers: Readings<Maker>,
    makers: Cutoff<(Stage, FileId), Vec<Maker>>,
    released: Cutoff<(Stage, FileId), Vec<(ResourceId, FunctionId)>>,
}

impl KeptLives {
    pub(crate) fn revise(&self, revision: &Revision, is_current: &dyn Fn(Stage) -> bool) {
        self.wrappers.revise(revision, is_current);
        self.outcomes.revise(revision, |key| is_current(key.0));
        self.shown_makers.revise(revision, |key| is_current(key.0));
        self.makers.revise(revision, |key| is_current(key.0));
        self.released.revise(revision, |key| is_current(key.0));
    }
}

pub(crate) struct Lives<'a> {
    index: &'a Index<'a>,
    summaries: &'a Summaries<'a>,
    pub(super) deallocators: &'a Deallocators<'a>,
    wrappers: OnceLock<Wrappers<Output>>,
    kept: &'a KeptLives,
    followed: Memo<SiteKey, Arc<Outcome>>,
    /// One function can cost as much as all the others, so only one thread follows each.
    outcomes: Table<FunctionId, Once<Vec<Arc<Outcome>>>>,
    lives: Table<FunctionId, Vec<Life<'a>>>,
    by_function: Table<FunctionId, Vec<&'a Life<'a>>>,
    acquirers: Table<FileId, Vec<FunctionId>>,
}

impl<'a> Lives<'a> {
    pub(crate) fn new(
        summaries: &'a Summaries<'a>,
        deallocators: &'a Deallocators<'a>,
        kept: &'a KeptLives,
    ) -> Lives<'a> {
        let (wrappers, followed, outcomes, lives, by_function, acquirers) = Default::default();
        Lives {
            index: summaries.index,
            summaries,
            deallocators,
            wrappers,
            kept,
            followed,
            outcomes,
            lives,
            by_function,
            acquirers,
        }
    }

    pub(crate) fn find_wrappers(&'a self, languages: &[Language]) {
        let (index, models) = (self.index, self.index.resolver.models);
        let seeds = |language| {
            let modelled = index.using(language, |api| models.acquires_tracked(api));
            modelled.and(index.candidates(language, &models.types_filled_by_libraries()))
        };
        let read = |id, wrappers: &Wrappers<Output>| match may_give(index.resolver, id) {
            true => outputs(&self.lives_with(index.mirs.of(id), wrappers), 0),
            false => Vec::new(),
        };
        let found = Wrappers::find(index, languages, &self.kept.wrappers, seeds, read);
        self.wrappers.get_or_init(|| found);
    }

    fn wrappers(&self) -> &Wrappers<Output> {
        self.wrappers.get().expect("the wrappers are found first")
    }

    /// The files that may acquire, in order.
    pub(crate) fn files(&self, language: Language) -> impl Iterator<Item = FileId> {
        let files = self.wrappers().files().chain(self.deallocators.wrappers().files());
        let program = self.index.resolver.program;
        BTreeSet::from_iter(files.filter(|&file| program.language(file) == language)).into_iter()
    }

    pub(crate) fn may_acquire_in(&self, file: FileId) -> bool {
        self.wrappers().is_named_in(file) || self.deallocators.wrappers().is_named_in(file)
    }

    /// The functions of a file that may acquire, in order.
    pub(crate) fn acquirers_in(&'a self, file: FileId) -> &'a [FunctionId] {
        self.acquirers.get(file, || {
            let language = self.index.resolver.program.language(file);
            let mut functions = self.wrappers().users_in(file).to_vec();
            let makers: Vec<Name> = self.makers(file).iter().map(|it| gpulint_ir::last_segment(it.0).into()).collect();
            if !makers.is_empty() {
                functions.extend(self.index.naming_in(language, &makers, &[file]));
                functions.sort_unstable();
                functions.dedup();
            }
            functions
        })
    }

    /// Whether it is one of those.
    fn may_acquire(&'a self, id: FunctionId) -> bool {
        self.wrappers().is_user(id)
            || self.may_acquire_in(id.file)
                && !self.makers(id.file).is_empty()
                && self.acquirers_in(id.file).binary_search(&id).is_ok()
    }

    pub(crate) fn of(&'a self, id: FunctionId) -> &'a [&'a Life<'a>] {
        let outcomes = self.outcomes(id);
        if outcomes.is_empty() {
            return &[];
        }
        let lives = || outcomes.iter().cloned().map(|outcome| Life { mir: self.index.mirs.of(id), outcome }).collect();
        self.by_function.get(id, || self.lives.get(id, lives).iter().collect())
    }

    /// The same without the function's MIR, which need not be built if they have outlasted an edit.
    pub(super) fn outcomes(&'a self, id: FunctionId) -> &'a [Arc<Outcome>] {
        if !self.may_acquire(id) {
            return &[];
        }
        let follow = || self.lives_with(self.index.mirs.of(id), self.wrappers()).into_iter().map(|it| it.outcome);
        let kept = || self.kept.outcomes.get((self.stage(id.file), id), || follow().collect());
        self.outcomes.get(id, Once::default).get_or_init(kept)
    }

    pub(crate) fn any_acquires(&'a self, functions: &[FunctionId]) -> bool {
        functions.iter().any(|&id| !self.of(id).is_empty())
    }

    /// The handles of one kind that a file's functions acquire and then release on some path, in order.
    pub(crate) fn released_in(&'a self, file: FileId, resource: ResourceId) -> impl Iterator<Item = &'a Life<'a>> {
        let functions = self.released(file).into_iter().filter(move |it| it.0 == resource);
        let lives = functions.flat_map(|(_, id)| self.of(id)).copied();
        lives.filter(move |life| life.site.product.resource == resource && !life.releases.is_empty())
    }

    /// Each kind of those with a function that has one. Sorted.
    fn released(&'a self, file: FileId) -> Vec<(ResourceId, FunctionId)> {
        self.kept.released.get((self.stage(file), file), || {
            let kinds = |&id: &FunctionId| {
                let released = self.outcomes(id).iter().filter(|it| !it.releases.is_empty());
                released.map(move |it| (it.site.product.resource, id))
            };
            BTreeSet::from_iter(self.acquirers_in(file).iter().flat_map(kinds)).into_iter().collect()
        })
    }

    /// The stage that every life in the file depends on.
    pub(super) fn stage(&self, file: FileId) -> Stage {
        self.wrappers().stage(self.index.resolver.program.language(file))
    }

    fn makers_stage(&self, file: FileId) -> Stage {
        self.deallocators.wrappers().stage(self.index.resolver.program.language(file))
    }

    /// The callees out of sight whose output some function of the file releases.
    fn makers(&'a self, file: FileId) -> Vec<Maker> {
        let stage = self.makers_stage(file);
        let maker = |mir: &'a Mir<'a>, release: &super::ReleaseSite| {
            let op = mir.definition(&release.holder, mir.ops[release.op].block, release.op)?;
            let call = mir.ops[op].call().filter(|call| mir.is_unseen(call))?;
            let fills = |(at, argument)| {
                empty_handle(mir, op, argument).filter(|it| it.0 == release.holder).map(|it| (at, it.1))
            };
            call.args.iter().enumerate().find_map(fills).map(|(position, resource)| (call.path, position, resource))
        };
        let shown_by = |&id: &FunctionId| {
            self.kept.shown_makers.keep((stage, id), || {
                let mir = self.index.mirs.of(id);
                self.deallocators.sites(mir).iter().filter_map(|it| maker(mir, it)).collect()
            })
        };
        self.kept.makers.get((stage, file), || self.deallocators.releasers_in(file).iter().flat_map(shown_by).collect())
    }

    /// What an edit has changed of the answers that rest on the deallocators.
    pub(crate) fn revisit_makers(&'a self) -> Vec<Input> {
        let ask = |(stage, file)| (stage == self.makers_stage(file)).then(|| self.makers(file));
        self.kept.makers.revisit(self.index.tasks, ask)
    }

    /// The same for those that rest on lives.
    pub(crate) fn revisit(&'a self) -> Vec<Input> {
        let ask = |(stage, file)| (stage == self.stage(file)).then(|| self.released(file));
        self.kept.released.revisit(self.index.tasks, ask)
    }

    fn lives_with(&'a self, mir: &'a Mir<'a>, wrappers: &Wrappers<Output>) -> Vec<Life<'a>> {
        // A project that implements the API itself is described by the model.
        if mir.language == Language::C
            && mir.function.record.is_none()
            && mir
                .models
                .find(Language::C, &mir.function.name)
                .is_some_and(|api| api.is_distinctive() || api.has_lifetime_effect())
        {
            return Vec::new();
        }
        let (query, executor) = (self.summaries.query(), &self.summaries.executor);
        let (mut closures, mut lives) = (vec![Vec::new(); mir.body.units.len()], Vec::new());
        // A closure may be a wrapper for the code around it, and for closures written after it.
        let mut units: Vec<UnitId> = (0..mir.body.units.len()).collect();
        units.sort_by_key(|&unit| (unit == 0, mir.body.units[unit].span.end));
        let mut calls = vec![Vec::new(); units.len()];
        mir.calls().for_each(|(op, call)| calls[mir.unit_of(op)].push((op, call)));
        let is_inferring = mir
            .calls()
            .any(|(op, call)| call.api.is_none() && call.args.iter().any(|it| empty_handle(mir, op, it).is_some()));
        let makers = if is_inferring { self.makers(mir.file()) } else { Vec::new() };
        for unit in units {
            let finder = Finder { mir, executor, wrappers, closures: &closures, makers: &makers };
            let sites: Vec<Site> = calls[unit].iter().flat_map(|&(op, call)| finder.sites(op, call)).collect();
            let earlier = lives.len();
            for (position, site) in sites.iter().enumerate() {
                let compared = if sites.len() < 256 { &sites[..] } else { &[] };
                let rivals = compared.iter().filter(|it| it.holder == site.holder).map(|it| it.op).collect();
                let key = (
                    mir.id,
                    site.op,
                    site.product.resource,
                    site.holder,
                    site.status.clone(),
                    site.product.ambiguous,
                    rivals,
                );
                let outcome = self.followed.get(key, || match position < MAX_LIVES {
                    true => Life::follow(&query, mir, site, &sites).outcome,
                    false => Life::unfollowed(mir, site, Some(Escape::Bound(Bound::Acquisitions))).outcome,
                });
                lives.push(Life { mir, outcome });
            }
            closures[unit] = outputs(&lives[earlier..], unit);
        }
        lives
    }
}

fn outputs(lives: &[Life], unit: UnitId) -> Vec<Output> {
    let mut all: Vec<Output> = Vec::new();
    for new in lives.iter().filter(|life| life.mir.unit_of(life.site.op) == unit).flat_map(|life| &life.outputs) {
        match all.iter_mut().find(|known| known.at == new.at && known.product.resource == new.product.resource) {
            Some(known) => known.switch = known.switch.filter(|&switch| Some(switch) == new.switch),
            None => all.push(new.clone()),
        }
    }
    all
}

fn is_number(ty: &Type) -> bool {
    matches!(ty.base_name(), "bool" | "int" | "float" | "double" | "string" | "void") || ty.name.ends_with("rror_t")
}

/// Whether a function's result or parameters could carry a bare handle to its caller.
fn may_give<'a>(resolver: &Resolver<'a>, id: FunctionId) -> bool {
    let function = resolver.program.function(id);
    let typed = |ty| Typed::new(ty, id.file, &function.scope);
    let may_be_handle =
        |typed: Typed<'a>| typed.is_indirect() || !is_number(typed.ty) && resolver.record_of(typed).is_none();
    let is_filled = |param: &'a Param| {
        let Some(written) = typed(&param.ty) else { return true };
        let levels = written.ty.pointers.saturating_add(u8::from(written.ty.array) + u8::from(written.ty.reference));
        if param.ty.constant && param.ty.pointers < 2 || levels == 0 && is_number(written.ty) {
            return false;
        }
        let actual = resolver.unalias(written);
        let aliased = if std::ptr::eq(actual.ty, written.ty) { 0 } else { actual.ty.pointers };
        match levels.saturating_add(aliased) {
            0 => !actual.ty.args.is_empty(),
            1 => may_be_handle(actual.pointee()),
            _ => true,
        }
    };
    let returns = || {
        typed(&function.returns)
            .is_none_or(|it| it.is_indirect() || !is_number(it.ty) && may_be_handle(resolver.unalias(it)))
    };
    resolver.program.language(id.file) != Language::C || returns() || function.params.iter().any(is_filled)
}
