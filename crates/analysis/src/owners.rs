//! What the whole program does with the handles in a field, global or static.

use std::sync::OnceLock;

use gpulint_ir::{Comparison, End, FileId, FunctionId, FunctionKind, Global, Language, Name, Span};

use crate::engine::Engine;
use crate::fate::{DEPTH, Fate, Want};
use crate::handles::Life;
use crate::holders::{Owner, Scope, Standing, Store};
use crate::ledger::Shelf;
use crate::models::Api;
use crate::naming;
use crate::path::{Base, Path, Relation, Step, Val};
use crate::view::{OpId, OpKind, Test, View};

/// With more users than this an owner's name is too common to judge. One that a handle only flows into gets a quarter.
const MAX_USERS: usize = 400;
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

impl Upkeep<'_> {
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
        self.upkeep().releases.iter().filter(|release| self.lives.iter().all(|life| life.view.id != release.function))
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
        let mut near_files: Vec<FileId> = members.iter().map(|member: &FunctionId| member.file).collect();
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
            let is_near = |file| file == store.function.file || near_files.contains(&file);
            let within = |file| is_near(file) || everywhere && self.may_use_owner(file, owner, &words);
            let mut users = match owner.scope {
                Scope::Function(function, _) if words.len() == 1 => vec![function],
                _ if naming::is_positional(owner.name.as_str()) => members.clone(),
                _ => self.functions_at_once(&self.search_within(language, &words, &within), |_| true),
            };
            let releases =
                |&id: &FunctionId| self.releasing_texts.get(id, || naming::suggests_release(self.text_of(id)));
            let mut takers = if everywhere { self.naming(language, &words[1..]) } else { Vec::new() };
            takers.truncate(MAX_TAKERS);
            users.retain(|id| {
                !read.contains(id)
                    && (near(id) || takers.contains(id) || self.may_mean(*id, owner, &words) && releases(id))
            });
            if users.len() > if asked == Asked::AnyRelease { MAX_USERS / 4 } else { MAX_USERS } {
                upkeep.too_common = true;
                break;
            }
            if asked == Asked::Everything {
                self.prepare(&users, |user| user.file, |&user| self.view(user));
            }
            for &user in &users {
                self.read_uses(&self.view(user), store, want, &mut upkeep, &mut words);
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
        let (text, language) = (self.text_of(id), self.program.language(id.file));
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

    fn read_uses(&self, view: &View<'a>, store: &Store, want: Want, upkeep: &mut Upkeep<'a>, getters: &mut Vec<Name>) {
        let is_owner = |path: &Path| self.owner_in(view, path, &store.owner);
        let in_clean_up = self.is_clean_up(view.id);
        let mut touched =
            in_clean_up && view.tests.iter().flat_map(|test| test.paths()).any(|path| is_owner(&path).is_some());
        let (mut drops, mut saved) = (Vec::new(), false);
        let mut written = false;
        let mut returned = false;
        for (id, op) in view.ops_naming(store.owner.name).into_iter().map(|id| (id, &view.ops[id])) {
            if op.dest().is_some_and(|dest| {
                is_owner(&dest)
                    .is_some_and(|(whole, _)| whole.relate(&dest) == Relation::Same || store.element.is_some())
            }) {
                (touched, written) = (true, true);
                match op.kind {
                    OpKind::Copy { from: Val::Int(0), to }
                    | OpKind::Insert { value: Val::Int(0), container: to, .. }
                        if was_tested(view, id, &to) =>
                    {
                        drops.push(id)
                    }
                    OpKind::Copy { from: Val::Int(_) | Val::Unknown, .. }
                    | OpKind::Insert { value: Val::Int(_), .. } => {}
                    // The array itself, and not a handle in it.
                    _ if store.element.is_some() && op.dest().is_some_and(|dest| !dest.is_element()) => {}
                    _ => upkeep.writes.push((view.id, id)),
                }
            }
            let fills = |value: &Val| matches!(value, Val::Address(path) if is_owner(path).is_some());
            if op.call().is_some_and(|call| {
                call.args.iter().any(fills) && naming::has_stem(call.name, &["alloc", "align", "map"])
            }) {
                upkeep.writes.push((view.id, id));
            }
            if matches!(&op.kind, OpKind::Evict(container) if is_owner(container).is_some()) {
                touched = true;
                drops.extend(
                    (store.element.is_some() && self.program.snippet(op.span).ends_with("clear()")).then_some(id),
                );
            }
            for (whole, certain) in op.inputs().iter().filter_map(is_owner) {
                let holder = store.holder(whole);
                let mut fate = self.op_fate(view, id, &holder, want, DEPTH);
                for copy in
                    fate.copies.clone().into_iter().filter(|copy| self.standing(view, 0, copy, true) == Standing::Local)
                {
                    let further = self.scan_whole(view, copy, want);
                    fate.releases.extend(&further.releases);
                    fate.copies.extend(&further.copies);
                    fate.stores.extend(&further.stores);
                    fate.escapes |= further.escapes;
                }
                saved |= fate.settles()
                    || fate.copies.iter().any(|copy| self.standing(view, 0, copy, true) != Standing::Local);
                let direct = certain || view.file() == store.function.file;
                let releases = fate.releases.iter().map(|release| OwnerRelease {
                    function: view.id,
                    span: release.span,
                    api: release.api,
                    certain,
                    direct,
                    through_copy: release.op != id,
                    in_clean_up,
                });
                upkeep.releases.extend(releases);
                for copy in &fate.copies {
                    match self.standing(view, 0, copy, true) {
                        Standing::Local => {}
                        Standing::Out => returned = true,
                        Standing::Owned => fate.stores.extend(self.store(view, copy, op.span)),
                        Standing::Elsewhere => fate.escapes = true,
                    }
                }
                for next in fate.stores.into_iter().filter(|next| next.owner != store.owner) {
                    // A pool that takes handles back at clean-up has become their owner.
                    fate.escapes |= in_clean_up && next.element.is_some();
                    upkeep.flows.push((view.id, next));
                }
                if fate.escapes && !upkeep.escapes.contains(&view.id) {
                    upkeep.escapes.push(view.id);
                }
            }
        }
        upkeep.drops.extend(drops.into_iter().filter(|_| !saved).map(|op| (view.id, op)));
        if returned && written && view.id != store.function {
            upkeep.escapes.push(view.id);
        } else if returned && !getters.contains(&view.function.name) {
            getters.push(view.function.name);
        }
        if touched && in_clean_up {
            upkeep.touched_by.push(view.id);
        }
    }
}

/// Whether an operation runs only when the place was found not to be null.
fn was_tested(view: &View, op: OpId, place: &Path) -> bool {
    let block = view.ops[op].block;
    let [before] = view.graph.predecessors[block][..] else { return false };
    match (view.tests[before], &view.body.blocks[before].end) {
        (Test::Compare(comparison, Val::Path(tested), Val::Int(0)), End::Branch { then, .. }) => {
            matches!(place.relate(&tested), Relation::Same | Relation::Inside(Step::Element))
                && (comparison == Comparison::NotEqual) == (*then == block)
        }
        _ => false,
    }
}
