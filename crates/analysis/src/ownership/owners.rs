//! The fields, globals and statics that hold handles, each with the acquisitions that fill it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gpulint_ir::{FileId, FunctionId, Language, Name, Span, shifts};

use super::uses::{Seen, Thoroughness, Uses};
use super::{Life, Lives, OwnerRelease};
use crate::cutoff::Cutoff;
use crate::db::{Input, Memo, Once, Revision, Table};
use crate::exec::{Known, PathCondition};
use crate::index::{Index, Point, Stage};
use crate::mir::{Guard, Operand, Owner, Scope, Step, Store};
use crate::models::{Family, Resource};
use crate::summary::Summaries;

/// Owners that are judged together, since each is evidence about the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Group {
    /// The fields of a record, the globals of a file, or one static local.
    Scope(Scope),
    /// What a file's functions put in owners of unknown type, or in ones that the file does not see.
    File(FileId),
}

shifts!(Group {});

impl Group {
    pub(crate) fn file(self) -> FileId {
        match self {
            Group::Scope(scope) => scope.file().unwrap_or_default(),
            Group::File(file) => file,
        }
    }
}

/// An owner, with the acquisitions that fill it.
pub(crate) struct Holding<'a> {
    owners: &'a Owners<'a>,
    pub(crate) store: Store,
    /// In the order of their functions.
    pub(crate) lives: Vec<&'a Life<'a>>,
    pub(crate) group: Group,
    uses: Once<Arc<Uses>>,
    final_releases: Once<Vec<OwnerRelease>>,
}

/// The owners that a file's functions fill. Sorted.
type Filled = Arc<Vec<(Group, FunctionId, Owner)>>;

#[derive(Default)]
pub(crate) struct KeptOwners {
    filled: Cutoff<(Stage, FileId), Filled>,
    uses: Cutoff<(Stage, Store, Family, Thoroughness), Arc<Uses>>,
    /// What one function does with an owner.
    pub(super) readings: Memo<(Store, Family, Owner, FunctionId), (Uses, Seen)>,
}

impl KeptOwners {
    pub(crate) fn revise(&self, revision: &Revision, is_current: &dyn Fn(Stage) -> bool) {
        self.filled.revise(revision, |key| is_current(key.0));
        self.uses.revise(revision, |key| is_current(key.0));
        self.readings.revise(revision, |_| true);
    }
}

pub(crate) struct Owners<'a> {
    pub(super) index: &'a Index<'a>,
    pub(super) summaries: &'a Summaries<'a>,
    pub(super) lives: &'a Lives<'a>,
    groups: Table<Group, Vec<Holding<'a>>>,
    /// The functions of some files that name a word.
    pub(super) namers: Table<(Name, Vec<FileId>), Vec<FunctionId>>,
    fillings: Table<FunctionId, Vec<(Group, &'a Life<'a>, Store)>>,
    pub(super) kept: &'a KeptOwners,
    released: Memo<(Owner, Option<Step>, FileId, Family), bool>,
}

impl<'a> Owners<'a> {
    pub(crate) fn new(summaries: &'a Summaries<'a>, lives: &'a Lives<'a>, kept: &'a KeptOwners) -> Owners<'a> {
        let (groups, namers, fillings, released) = Default::default();
        Owners { index: summaries.index, summaries, lives, groups, namers, fillings, kept, released }
    }

    /// Sorted by owner.
    pub(crate) fn of(&'a self, group: Group) -> &'a [Holding<'a>] {
        self.groups.get(group, || {
            let mut holdings: BTreeMap<_, (Store, Vec<&Life>)> = BTreeMap::new();
            for function in self.filling_files(group).into_iter().flat_map(|file| self.fillers(file, group)) {
                let all = self.fillings(function);
                let own =
                    all[all.partition_point(|entry| entry.0 < group)..].iter().take_while(|entry| entry.0 == group);
                for &(_, life, store) in own {
                    let registers = life.resource().family() == Family::Registration;
                    let key = (store.owner, registers, store.element.filter(|&step| step != Step::Element));
                    let (known, lives) = holdings.entry(key).or_insert((store, Vec::new()));
                    // An array may hold other handles' addresses and be a handle itself.
                    if store.element.is_none()
                        && known.element.is_some()
                        && lives.iter().all(|it| it.stores[0].owner != store.owner)
                    {
                        *known = store;
                    }
                    lives.push(life);
                }
            }
            let holding = |(store, lives)| Holding {
                owners: self,
                store,
                lives,
                group,
                uses: Once::default(),
                final_releases: Once::default(),
            };
            holdings.into_values().map(holding).collect()
        })
    }

    /// The groups that a file's functions fill, in order.
    pub(crate) fn filled_by(&'a self, file: FileId) -> Vec<Group> {
        let mut groups: Vec<Group> = self.filled(file).iter().map(|entry| entry.0).collect();
        groups.dedup();
        groups
    }

    /// The groups that may hold an owner which a file names.
    pub(crate) fn groups_holding(&'a self, owner: Owner, file: FileId) -> Vec<Group> {
        let program = self.index.resolver.program;
        if owner.scope != Scope::Unknown {
            return vec![Group::Scope(owner.scope)];
        }
        let is_linked = |&other: &FileId| {
            self.lives.may_acquire_in(other)
                && (other == file || program.may_share(other, file) || program.may_share(file, other))
        };
        let files = program.files_naming(program.language(file), &owner.name).into_iter().filter(is_linked);
        let holding = |file| Vec::from_iter(self.filled(file).iter().filter(|it| it.2.may_be(&owner)).map(|it| it.0));
        files.flat_map(holding).collect()
    }

    fn filled(&'a self, file: FileId) -> Filled {
        self.kept.filled.get((self.lives.stage(file), file), || {
            let acquirers = if self.lives.may_acquire_in(file) { self.lives.acquirers_in(file) } else { &[] };
            let filled = |&id: &FunctionId| {
                let stores = self.lives.outcomes(id).iter().flat_map(|outcome| &outcome.stores);
                stores.map(move |store| (self.group_of(file, store.owner), id, store.owner))
            };
            Arc::new(BTreeSet::from_iter(acquirers.iter().flat_map(filled)).into_iter().collect())
        })
    }

    /// The functions of a file that fill the group, in order.
    fn fillers(&'a self, file: FileId, group: Group) -> Vec<FunctionId> {
        let all = self.filled(file);
        let own = all[all.partition_point(|entry| entry.0 < group)..].iter().take_while(|entry| entry.0 == group);
        let mut functions = Vec::from_iter(own.map(|entry| entry.1));
        functions.dedup();
        functions
    }

    pub(crate) fn uses(&'a self, store: &Store, family: Family, thoroughness: Thoroughness) -> Arc<Uses> {
        // A key holds no offset, and the search needs none.
        let store = Store { is_key: false, root: None, span: Span::default(), ..*store };
        let key = (self.lives.stage(store.function.file), store, family, thoroughness);
        self.kept.uses.get(key, || Arc::new(self.find_uses(&store, family, thoroughness)))
    }

    /// What an edit has changed of which owners are filled, and of how they are used.
    pub(crate) fn revisit(&'a self) -> Vec<Input> {
        let (tasks, is_current) = (self.index.tasks, |stage, file| stage == self.lives.stage(file));
        let mut changed =
            self.kept.filled.revisit(tasks, |(stage, file)| is_current(stage, file).then(|| self.filled(file)));
        changed.extend(self.kept.uses.revisit(tasks, |(stage, store, family, thoroughness)| {
            is_current(stage, store.function.file).then(|| self.uses(&store, family, thoroughness))
        }));
        changed
    }

    /// The holding that a life's store is part of.
    pub(crate) fn holding(&'a self, life: &Life<'a>, store: &Store) -> Option<&'a Holding<'a>> {
        let holdings = self.of(self.group_of(life.mir.file(), store.owner));
        let from = &holdings[holdings.partition_point(|holding| holding.store.owner < store.owner)..];
        let mut owned = from.iter().take_while(|holding| holding.store.owner == store.owner);
        owned.find(|holding| holding.lives_in(life.mir.id).iter().any(|known| std::ptr::eq(*known, life)))
    }

    /// Whether anything releases what an owner holds, or too much code names it to tell.
    pub(crate) fn may_release(&'a self, store: &Store, family: Family) -> bool {
        self.released.get((store.owner, store.element, store.function.file, family), || {
            let uses = self.uses(store, family, Thoroughness::AnyRelease);
            uses.destroyed || uses.is_bounded || !uses.releases.is_empty()
        })
    }

    /// Whether a caller's constant argument keeps the function from acquiring, as in `resize(0)`.
    fn is_called_to_empty(&'a self, life: &Life<'a>) -> bool {
        let (mir, terms) = (life.mir, self.summaries.executor.terms(life.mir));
        let is_ruled_out = |guard: &Guard| {
            let test = mir.test(guard.block);
            let Some(param) = test.paths().find(|it| it.is_bare() && mir.is_from_parameter(it)) else { return false };
            let mut condition = PathCondition::default();
            condition.learn(terms, param, Known::Int(0));
            let gives_zero = |call: &Point<'a>| {
                call.call().and_then(|it| call.mir.argument_in_caller(it, (mir, 0), &param)) == Some(Operand::Int(0))
            };
            condition.decide(terms, test) == Some(!guard.outcome)
                && self.index.callers(mir.id).calls.iter().any(gives_zero)
        };
        mir.cfg.guards(mir.ops[life.site.op].block).iter().any(is_ruled_out)
    }

    /// Sorted by group.
    fn fillings(&'a self, id: FunctionId) -> &'a [(Group, &'a Life<'a>, Store)] {
        self.fillings.get(id, || {
            let stores = self.lives.of(id).iter().flat_map(|&life| life.stores.iter().map(move |&store| (life, store)));
            let mut all = Vec::from_iter(stores.map(|(life, it)| (self.group_of(id.file, it.owner), life, it)));
            all.sort_by_key(|entry| entry.0);
            all
        })
    }

    fn group_of(&self, file: FileId, Owner { scope, name }: Owner) -> Group {
        let program = self.index.resolver.program;
        let sees = |home| program.language(file) != Language::C || program.includes(file, home);
        let is_found =
            |home| file == home || sees(home) && program.file_names(file, &name) && self.names(scope).contains(&name);
        if scope.file().is_some_and(is_found) { Group::Scope(scope) } else { Group::File(file) }
    }

    /// Every file that [`Owners::group_of`] could send to the group, in order.
    fn filling_files(&self, group: Group) -> Vec<FileId> {
        let (program, home) = (self.index.resolver.program, group.file());
        let Group::Scope(scope @ (Scope::Record(_) | Scope::File(_))) = group else { return vec![home] };
        let mut files = match program.language(home) {
            Language::C => program.includers(home),
            language => self.lives.files(language).collect(),
        };
        let names = self.names(scope);
        files.retain(|&file| {
            file == home || self.lives.may_acquire_in(file) && names.iter().any(|name| program.file_names(file, name))
        });
        files
    }

    fn names(&self, scope: Scope) -> Vec<Name> {
        let program = self.index.resolver.program;
        match scope {
            Scope::Record(record) => {
                let fields = program.record(record).fields.iter();
                fields.filter(|field| !crate::resolve::is_scalar(&field.ty)).map(|field| field.name).collect()
            }
            Scope::File(file) => program.items(file).globals.iter().map(|global| global.name).collect(),
            Scope::Function(..) | Scope::Unknown => Vec::new(),
        }
    }
}

impl<'a> Holding<'a> {
    pub(crate) fn resource(&self) -> &'static Resource {
        self.lives[0].resource()
    }

    pub(crate) fn uses(&self) -> &Uses {
        self.uses.get_or_init(|| self.owners.uses(&self.store, self.resource().family(), Thoroughness::Everything))
    }

    /// The holdings of the same record or file, itself among them.
    pub(crate) fn neighbours(&self) -> impl Iterator<Item = &'a Holding<'a>> + use<'a> {
        let scope = self.store.owner.scope;
        let own = if self.group == Group::Scope(scope) { &[] } else { self.owners.of(self.group) };
        let declared = if scope == Scope::Unknown { &[] } else { self.owners.of(Group::Scope(scope)) };
        declared.iter().chain(own.iter().filter(move |other| other.store.owner.scope == scope))
    }

    pub(crate) fn lives_in(&self, function: FunctionId) -> &[&'a Life<'a>] {
        let from = &self.lives[self.lives.partition_point(|life| life.mir.id < function)..];
        &from[..from.partition_point(|life| life.mir.id == function)]
    }

    /// The releases that end the owner's last handle. One on the way to or from a fill only makes room or backs out.
    pub(crate) fn final_releases(&self) -> impl Iterator<Item = &OwnerRelease> {
        let is_final = |release: &&OwnerRelease| {
            self.lives_in(release.function).iter().all(|life| {
                let is_later = release.is_deferred || life.mir.unit_of(release.op) != life.mir.unit_of(life.site.op);
                is_later
                    || release.op < life.site.op && self.owners.is_called_to_empty(life)
                    || release.op != life.site.op
                        && !life.mir.precedes(release.op, life.site.op)
                        && !life.mir.precedes(life.site.op, release.op)
            })
        };
        self.final_releases.get_or_init(|| self.uses().releases.iter().filter(is_final).copied().collect()).iter()
    }

    /// The functions in which the handle goes out of sight, or into another owner that is released.
    pub(crate) fn escapes(&self) -> impl Iterator<Item = FunctionId> {
        let is_released = |(_, next): &&(FunctionId, Store)| self.owners.may_release(next, self.resource().family());
        self.uses().escapes.iter().copied().chain(self.uses().flows.iter().filter(is_released).map(|flow| flow.0))
    }

    /// Whether a function only shows it to code that is not followed, and neither gives it up nor gives it an owner.
    pub(crate) fn is_only_shown_by(&self, function: FunctionId) -> bool {
        let uses = self.uses();
        !uses.handovers.contains(&function) && uses.flows.iter().all(|flow| flow.0 != function)
    }

    /// The functions that give it a value which these acquisitions did not make.
    pub(crate) fn adopters(&self) -> impl Iterator<Item = FunctionId> {
        let is_own = |function, op| {
            let fills = |life: &&Life| life.site.op == op || life.kept_at.is_some_and(|(kept, _)| kept == op);
            self.lives_in(function).iter().any(fills)
        };
        self.uses().writes.iter().filter(move |&&(function, op)| !is_own(function, op)).map(|write| write.0)
    }

    pub(crate) fn is_released(&self) -> bool {
        self.uses().destroyed || self.final_releases().next().is_some()
    }
}
