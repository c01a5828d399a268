//! What the whole program does with the handles in a field, global or static.

mod uses;

use std::sync::OnceLock;

use gpulint_ir::{FileId, FunctionId, FunctionKind, Global, Language, Name, Span};

use crate::engine::Engine;
use crate::fate::{DEPTH, Fate, Want};
use crate::handles::Life;
use crate::holders::{Owner, Scope, Store};
use crate::ledger::Shelf;
use crate::models::Api;
use crate::naming;
use crate::path::{Base, Path, Step};
use crate::view::{OpId, View};

/// With more users than this an owner's name is too common to judge.
const MAX_USERS: usize = 400;
/// The same for an owner that a handle only flows into.
const MAX_LATER_USERS: usize = 100;
/// How many callers of a getter are read to see whether one takes the handle over.
const MAX_TAKERS: usize = 16;
const MAX_FLOWS: usize = 8;

/// How much of an owner's upkeep is needed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asked {
    AnyRelease,
    Everything,
}

/// An owner, with the acquisitions that fill it.
pub(crate) struct Holding<'s, 'a> {
    pub(crate) store: Store,
    /// In the order of their functions.
    pub(crate) lives: Vec<&'s Life<'a>>,
    pub(crate) shelf: Shelf,
    engine: &'s Engine<'a>,
    upkeep: OnceLock<Upkeep<'a>>,
}

#[derive(Clone, Default)]
pub(crate) struct Upkeep<'a> {
    pub(crate) releases: Vec<OwnerRelease<'a>>,
    /// The record's destructor reaches a release.
    pub(crate) destroyed: bool,
    /// The functions in which the handle goes out of sight.
    escapes: Vec<FunctionId>,
    /// Functions named like clean-up that test or reset it.
    pub(crate) touched_by: Vec<FunctionId>,
    /// The operations that give it a value other than null.
    writes: Vec<(FunctionId, OpId)>,
    /// Where it is set to null or cleared with no release in the same function.
    pub(crate) drops: Vec<(FunctionId, OpId)>,
    pub(crate) too_common: bool,
    /// The other owners that functions copy it into.
    flows: Vec<(FunctionId, Store)>,
}

#[derive(Clone, Copy)]
pub(crate) struct OwnerRelease<'a> {
    pub(crate) function: FunctionId,
    pub(crate) span: Span,
    pub(crate) api: Option<&'a Api>,
    /// The types show that it is this owner, and not a namesake.
    pub(crate) certain: bool,
    /// They do, or it is in the file that fills the owner.
    pub(crate) direct: bool,
    /// It is a copy of the handle that is released, which may have been taken before the owner changed.
    pub(crate) through_copy: bool,
    in_clean_up: bool,
}

impl<'a> Upkeep<'a> {
    fn absorb(&mut self, other: Upkeep<'a>) {
        self.releases.extend(other.releases);
        self.escapes.extend(other.escapes);
        self.touched_by.extend(other.touched_by);
        self.writes.extend(other.writes);
        self.drops.extend(other.drops);
        self.flows.extend(other.flows);
    }

    pub(crate) fn is_written_by(&self, function: FunctionId) -> bool {
        self.writes.iter().any(|&(writer, _)| writer == function)
    }
}

impl<'s, 'a> Holding<'s, 'a> {
    pub(crate) fn new(engine: &'s Engine<'a>, shelf: Shelf, store: Store, lives: Vec<&'s Life<'a>>) -> Self {
        Holding { store, lives, shelf, engine, upkeep: OnceLock::new() }
    }

    pub(crate) fn upkeep(&self) -> &Upkeep<'a> {
        // The work uses rayon, so it is done outside the cell's lock.
        self.upkeep.get().unwrap_or_else(|| {
            let upkeep = self.engine.upkeep(&self.store, self.want(), Asked::Everything);
            self.upkeep.get_or_init(|| upkeep)
        })
    }

    fn want(&self) -> Want {
        self.engine.models.resource(self.lives[0].site.resource).kind.into()
    }

    /// The functions in which the handle goes out of sight, or into another owner that is released.
    pub(crate) fn escapes(&self) -> impl Iterator<Item = FunctionId> {
        let (engine, want) = (self.engine, self.want());
        let is_released = move |(_, next): &&(FunctionId, Store)| {
            engine.released_owners.get(((next.owner, next.element, next.function), want), || {
                let moved = engine.upkeep(next, want, Asked::AnyRelease);
                moved.destroyed || moved.too_common || !moved.releases.is_empty()
            })
        };
        let flows = self.upkeep().flows.iter().filter(is_released).map(|&(function, _)| function);
        self.upkeep().escapes.iter().copied().chain(flows)
    }

    /// The releases that end the owner's last handle. One in a function that fills it only makes room or backs out.
    pub(crate) fn final_releases(&self) -> impl Iterator<Item = &OwnerRelease<'a>> {
        self.upkeep().releases.iter().filter(|release| self.lives_in(release.function).is_empty())
    }

    pub(crate) fn lives_in(&self, function: FunctionId) -> &[&'s Life<'a>] {
        let from = &self.lives[self.lives.partition_point(|life| life.view.id < function)..];
        &from[..from.partition_point(|life| life.view.id == function)]
    }

    /// Whether it is also given values that these acquisitions did not make.
    pub(crate) fn adopts(&self) -> bool {
        self.adoptions().next().is_some()
    }

    /// Whether no function of this record gives it such a value.
    pub(crate) fn adopted_only_outside(&self, engine: &Engine, record: Option<Name>) -> bool {
        self.adoptions()
            .all(|function| engine.program.function(function).record.is_some_and(|other| Some(other) != record))
    }

    fn adoptions(&self) -> impl Iterator<Item = FunctionId> {
        let own = |&(function, op): &(FunctionId, OpId)| {
            self.lives.iter().any(|life| {
                life.view.id == function && (life.site.op == op || life.kept_at.is_some_and(|(kept, _)| kept == op))
            })
        };
        self.upkeep().writes.iter().filter(move |write| !own(write)).map(|&(function, _)| function)
    }

    pub(crate) fn is_released(&self) -> bool {
        // What a constructor keeps is kept for the object's life, so a release in an error handler does not end it.
        let lifelong = self.lives.iter().all(|life| {
            life.kept_at.is_some_and(|(op, _)| {
                life.view.ops[op]
                    .call()
                    .is_some_and(|call| matches!(call.written.callee, gpulint_ir::Callee::Construct { .. }))
            })
        });
        self.upkeep().destroyed || self.final_releases().any(|release| !lifelong || release.in_clean_up)
    }
}

impl<'a> Engine<'a> {
    pub(crate) fn is_clean_up(&self, id: FunctionId) -> bool {
        let function = self.program.function(id);
        function.kind == FunctionKind::Destructor || naming::suggests_clean_up(&function.name)
    }

    /// What the record's destructors do with one of its fields.
    pub(crate) fn destruction(&self, record: gpulint_ir::RecordId, field: Path, want: Want) -> Fate<'a> {
        let fates = self.destructors(record).into_iter().map(|destructor| self.fate(destructor, 0, field, want, DEPTH));
        fates
            .max_by_key(|fate| (!fate.releases.is_empty(), fate.settles()))
            .map(|fate| (*fate).clone())
            .unwrap_or_default()
    }

    pub(crate) fn upkeep(&self, store: &Store, want: Want, asked: Asked) -> Upkeep<'a> {
        let mut upkeep = Upkeep::default();
        let owner = store.owner;
        let mut members = Vec::new();
        if let Scope::Record(record) = owner.scope {
            let field = Path::new(Base::This).then(Step::Field(owner.name));
            let holder = store.holder(field);
            upkeep.destroyed = !self.destruction(record, holder, want).releases.is_empty();
            if upkeep.destroyed && asked == Asked::AnyRelease {
                return upkeep;
            }
            members.extend(self.members(record).iter());
        }
        if !matches!(owner.scope, Scope::Function(..)) && self.is_crowded(store.function.file, owner.name) {
            return Upkeep { too_common: true, ..upkeep };
        }
        let mut near_files: Vec<FileId> = members.iter().map(|member: &FunctionId| member.file).collect();
        near_files.push(store.function.file);
        near_files.dedup();
        let near = |id: &FunctionId| {
            id.file == store.function.file
                || members.contains(id)
                || matches!(owner.scope, Scope::File(file) if file == id.file)
        };
        let language = self.program.language(store.function.file);
        let mut words = vec![owner.name];
        let mut read = Vec::new();
        // What is near usually settles it. Only then is the whole project searched, with any getters found so far.
        for everywhere in [false, true] {
            let within = |file| near_files.contains(&file) || self.may_use_owner(file, owner, &words);
            let users = match owner.scope {
                Scope::Function(function, _) if words.len() == 1 => vec![function],
                _ if naming::is_positional(owner.name.as_str()) => members.clone(),
                _ if everywhere => self.functions_at_once(&self.search_within(language, &words, &within), |_| true),
                _ => self.functions_at_once(&self.search_in(language, &words, &near_files), |_| true),
            };
            let releases =
                |&id: &FunctionId| self.releasing_texts.get(id, || self.code_holds(id, naming::suggests_release));
            let mut takers = if everywhere { self.naming(language, &words[1..]) } else { Vec::new() };
            takers.truncate(MAX_TAKERS);
            let matters = |id: &FunctionId| {
                !read.contains(id)
                    && (near(id) || takers.contains(id) || self.may_mean(*id, owner, &words) && releases(id))
            };
            let users = self.each_part(&users, |id| matters(id).then_some(*id));
            if users.len() > if asked == Asked::AnyRelease { MAX_LATER_USERS } else { MAX_USERS } {
                upkeep.too_common = true;
                break;
            }
            for batch in users.chunks(if asked == Asked::AnyRelease { 1 } else { MAX_USERS }) {
                for uses in self.each(batch, |&user| vec![self.uses(&self.view(user), store, want)]) {
                    words.extend(uses.getter.filter(|getter| !words.contains(getter)));
                    upkeep.absorb(uses.upkeep);
                }
                if asked == Asked::AnyRelease && !upkeep.releases.is_empty() {
                    return upkeep;
                }
            }
            read.extend(users);
            if upkeep.destroyed
                || upkeep
                    .releases
                    .iter()
                    .any(|release| release.function != store.function && self.is_clean_up(release.function))
            {
                upkeep.flows.clear();
                break;
            }
        }
        upkeep.flows.sort_by_key(|(_, next)| next.owner);
        upkeep.flows.dedup_by_key(|(_, next)| next.owner);
        upkeep.flows.truncate(MAX_FLOWS);
        upkeep
    }

    /// Whether one file alone has too many functions that name an owner. Thousands of classes may share a field's name.
    fn is_crowded(&self, file: FileId, name: Name) -> bool {
        let count = || self.program.functions_holding(file, &[name]).len() > MAX_USERS;
        self.program.items(file).functions.len() > 4 * MAX_USERS
            && !naming::is_positional(&name)
            && self.crowded.get((file, name), count)
    }

    /// Whether a file that holds the owner's name, or a getter's, may mean this owner by it.
    fn may_use_owner(&self, file: FileId, owner: Owner, words: &[Name]) -> bool {
        let program = self.program;
        let sees = |home| program.includes(file, home) || program.includes(home, file);
        match owner.scope {
            _ if program.language(file) != Language::C || words.len() > 1 => true,
            Scope::Record(record) => sees(record.file) || program.file_names(file, &program.record(record).name),
            Scope::File(home) => {
                let is_exported = |global: &Global| global.name == owner.name && !global.internal;
                sees(home) || program.items(home).globals.iter().any(is_exported) && program.may_share(home, file)
            }
            Scope::Function(..) | Scope::Unknown => true,
        }
    }

    /// Outside a C++ class, a field is written after `.` or `->`, unless a macro or a getter hides it.
    fn may_mean(&self, id: FunctionId, owner: Owner, words: &[Name]) -> bool {
        let (text, language) = (self.code_of(id), self.program.language(id.file));
        if matches!(owner.scope, Scope::File(_))
            && self.program.function(id).params.iter().any(|it| it.name == owner.name)
        {
            return words.len() > 1;
        }
        let (is_field, leads): (bool, &[char]) = match (language, owner.scope) {
            (Language::C, Scope::Record(_)) => (self.program.function(id).record.is_none(), &['.', '>', ':']),
            (Language::Python, Scope::Record(_) | Scope::Unknown) => (!text.contains("getattr("), &['.']),
            _ => (false, &[]),
        };
        let mut written = naming::identifiers(text, &owner.name).peekable();
        !is_field
            || words.len() > 1
            || written.peek().is_none()
            || written.any(|at| text[..at].trim_end().ends_with(leads))
    }

    /// The part of a path that is the owner, and whether it certainly is.
    pub(crate) fn owner_in(&self, view: &View<'a>, path: &Path, owner: &Owner) -> Option<(Path, bool)> {
        let named = path.fields().any(|(_, name)| name == owner.name)
            || matches!(path.base, Base::Global(name) if name.ends_with(owner.name.as_str()))
            || matches!(path.base, Base::Static(..));
        let (found, length) = if named { self.owners(view, path) } else { return None }
            .into_iter()
            .rfind(|(found, _)| found.may_be(owner))?;
        Some((path.prefix(length), found.scope == owner.scope && (found.scope != Scope::Unknown)))
    }
}
