//! What the whole program does with the handles in one owner.

use gpulint_ir::{Arithmetic, FileId, FunctionId, Global, Language, RecordId, Span, last_segment, shifts};

use super::Owners;
use crate::bounds;
use crate::heuristics::{self, Guess};
use crate::index::identifiers;
use crate::mir::{AccessPath, Base, Duty, Mir, OpId, OpKind, Operand, Owner, Relation, Scope, Store, is_positional};
use crate::models::{Api, Family, Role};
use crate::summary::{Effect, Escape, Query, Summary};

/// With more functions than this that name it, what becomes of an owner's handles is unknown.
const MAX_USERS: usize = 2000;
/// The same for an owner that a handle only flows into.
const MAX_LATER_USERS: usize = 100;
/// How many callers of a getter are read to see whether one takes the handle over.
const MAX_TAKERS: usize = 64;
const MAX_GETTERS: usize = 16;
const MAX_FLOWS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Thoroughness {
    AnyRelease,
    Everything,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Uses {
    pub(crate) releases: Vec<OwnerRelease>,
    /// The record's destructor reaches a release.
    pub(crate) destroyed: bool,
    /// The functions in which the handle goes out of sight.
    pub(super) escapes: Vec<FunctionId>,
    /// Those of them in which it may get another owner.
    pub(super) handovers: Vec<FunctionId>,
    /// The operations that give it a value other than null.
    pub(crate) writes: Vec<(FunctionId, OpId)>,
    /// Where it is set to null or cleared, by a function that neither releases it nor keeps it elsewhere.
    pub(crate) drops: Vec<(FunctionId, OpId)>,
    /// The other owners that functions copy it into.
    pub(crate) flows: Vec<(FunctionId, Store)>,
    /// Too many functions name it to read them all.
    pub(crate) is_bounded: bool,
    /// The functions that return it.
    getters: Vec<FunctionId>,
}

shifts!(Uses { releases, flows });

impl Uses {
    pub(crate) fn has_escapes(&self) -> bool {
        !self.escapes.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct OwnerRelease {
    pub(crate) function: FunctionId,
    pub(crate) op: OpId,
    pub(crate) span: Span,
    pub(crate) api: Option<&'static Api>,
    /// Where the function finds the handle.
    pub(crate) holder: AccessPath,
    /// The types show that it is this owner, and not a namesake.
    pub(crate) is_typed: bool,
    /// They do, or it is in the file that fills the owner.
    pub(crate) is_direct: bool,
    /// No condition in a callee stands before it.
    pub(crate) is_certain: bool,
    pub(crate) is_deferred: bool,
}

shifts!(OwnerRelease { span });

impl<'a> Owners<'a> {
    pub(super) fn find_uses(&'a self, store: &Store, family: Family, thoroughness: Thoroughness) -> Uses {
        let (resolver, program, owner) = (self.index.resolver, self.index.resolver.program, store.owner);
        let mut reader = Reader::new(self, store, family);
        let members = owner.scope.record().map_or(&[][..], |record| resolver.members(record));
        if let Some(record) = owner.scope.record() {
            let field = store.holder(AccessPath::member(owner.name));
            let releases = |&id: &FunctionId| {
                reader.query.summary(self.index.mirs.of(id), 0, field, family).releases().next().is_some()
            };
            reader.uses.destroyed = resolver.destructors(record).iter().any(releases);
            // A destructor may give the whole object to a release that is chosen at run time.
            let may_release = |effect: &Effect| matches!(effect, Effect::Escape(Escape::Unseen(callee)) if callee.is_empty() || heuristics::guess(last_segment(*callee)) == Guess::Releases);
            // Or, through any helper, give the handle back to a pool.
            let is_pooled = |effect: &Effect| {
                matches!(effect, Effect::Store(next) if next.element.is_some() && next.owner != owner)
                    || matches!(effect, Effect::Copy { to, .. } if to.is_element() && to.is_lasting() && to.prefix(1) != field.prefix(1))
            };
            let gives_away = |&id: &FunctionId| {
                let summary = reader.query.summary(self.index.mirs.of(id), 0, field, family);
                summary.effects().any(|it| may_release(it) || is_pooled(it))
            };
            reader.uses.escapes = resolver.destructors(record).into_iter().filter(gives_away).collect();
            reader.uses.escapes.extend(self.hidden_clean_up(record, store));
        }
        let is_enough =
            |uses: &Uses| thoroughness == Thoroughness::AnyRelease && (uses.destroyed || !uses.releases.is_empty());
        let most = if thoroughness == Thoroughness::AnyRelease { MAX_LATER_USERS } else { MAX_USERS };
        let mut near: Vec<FileId> = members
            .iter()
            .chain(resolver.record_of_function(store.function).map_or(&[][..], |it| resolver.members(it)))
            .map(|it| it.file)
            .chain([store.function.file])
            .chain(owner.scope.file())
            .collect();
        near.sort_unstable();
        near.dedup();
        let language = program.language(store.function.file);
        // What is near usually settles it. Only then is the rest of the project searched.
        for everywhere in [false, true] {
            let is_settled = reader.uses.destroyed
                || reader.uses.releases.iter().any(|it| self.lives.outcomes(it.function).is_empty());
            let mut users = match (owner.scope, everywhere) {
                _ if is_enough(&reader.uses) || everywhere && is_settled => break,
                (Scope::Function(function, _), false) => vec![function],
                (_, false) if is_positional(&owner.name) => members.to_vec(),
                (_, false) => match self
                    .namers
                    .get((owner.name, near.clone()), || self.index.naming_in(language, &[owner.name], &near))
                {
                    crowd if crowd.len() > most => {
                        reader.uses.is_bounded = true;
                        break;
                    }
                    namers => namers.clone(),
                },
                (Scope::Function(..), true) => Vec::new(),
                (_, true) if is_positional(&owner.name) => Vec::new(),
                (_, true) => self.index.naming(language, &[owner.name], &|file| {
                    near.binary_search(&file).is_err() && self.may_see(file, owner)
                }),
            };
            users.retain(|&id| members.binary_search(&id).is_ok() || self.may_mean(id, owner));
            if users.len() > most {
                reader.uses.is_bounded = true;
                break;
            }
            for user in users {
                self.read(&mut reader, user, owner);
                if is_enough(&reader.uses) {
                    break;
                }
            }
        }
        // A getter's caller may be a getter too.
        let mut read = 0;
        while !reader.uses.destroyed
            && reader.uses.releases.is_empty()
            && read < reader.uses.getters.len().min(MAX_GETTERS)
        {
            let getter = reader.uses.getters[read];
            self.read_takers(&mut reader, getter, language);
            read += 1;
        }
        let mut uses = reader.uses;
        resolver.bounds.check(store.function, bounds::NAMERS, uses.is_bounded);
        uses.flows.sort_by_key(|(_, next)| next.owner);
        uses.flows.dedup_by_key(|(_, next)| next.owner);
        let is_cut = uses.flows.len() > MAX_FLOWS || read == MAX_GETTERS && uses.getters.len() > read;
        resolver.bounds.check(store.function, bounds::FLOWS, is_cut);
        uses.flows.truncate(MAX_FLOWS);
        uses
    }

    /// Adds what one function does with the owner, or with a property that stands for it.
    fn read(&'a self, reader: &mut Reader<'_, 'a>, id: FunctionId, owner: Owner) {
        let (store, family) = (reader.store, reader.family);
        let (own, seen) = self.kept.readings.keep((*store, family, owner, id), || {
            let mut alone = Reader::new(self, store, family);
            let seen = alone.read(self.index.mirs.of(id), owner);
            (alone.uses, seen)
        });
        let all = &mut reader.uses;
        all.releases.extend(own.releases);
        all.escapes.extend(own.escapes);
        all.writes.extend(own.writes);
        all.drops.extend(own.drops);
        all.flows.extend(own.flows);
        reader.finish(id, &seen);
    }

    /// A function that may release a field without seeming to: by reflection, as its property's setter, or in a `Drop`
    /// that a macro writes.
    fn hidden_clean_up(&'a self, record: RecordId, store: &Store) -> Option<FunctionId> {
        let (resolver, program) = (self.index.resolver, self.index.resolver.program);
        let reflects = |id| {
            self.index.mirs.of(id).calls().any(|(_, call)| {
                call.is(Role::Reflects)
                    && call.args.first() == Some(&Operand::Path(AccessPath::new(Base::This)))
                    && !matches!(call.args.get(1), Some(Operand::Constant(_)))
            })
        };
        let hides = |&id: &FunctionId| {
            self.lives.deallocators.may_release(id) && (program.function(id).name == store.owner.name || reflects(id))
        };
        match program.language(record.file) {
            Language::C => None,
            Language::Python => resolver.members(record).iter().copied().find(hides),
            Language::Rust => {
                let writes_drop = |&file: &FileId| program.text(file).contains("Drop for $");
                let is_given_to_macro = |text: &str| {
                    let follows_bang =
                        |at| text[..at].trim_end().trim_end_matches(['(', '{', '[']).trim_end().ends_with('!');
                    identifiers(text, &program.record(record).name).any(follows_bang)
                };
                let is_generated = !resolver.has_destructor(record)
                    && is_given_to_macro(program.text(record.file))
                    && program.files_naming(Language::Rust, "macro_rules").iter().any(writes_drop);
                is_generated.then_some(store.function)
            }
        }
    }

    /// Reads the callers of a function that returns the owner's handle.
    fn read_takers(&'a self, reader: &mut Reader<'_, 'a>, getter: FunctionId, language: Language) {
        let program = self.index.resolver.program;
        let (function, owner) = (program.function(getter), reader.store.owner);
        let is_property = function.attributes.iter().any(|it| last_segment(it.name).ends_with("property"));
        let takers = self
            .index
            .naming(language, &[function.name], &|file| self.lives.may_acquire_in(file) || self.may_see(file, owner));
        let mut takers: Vec<_> = takers.into_iter().filter(|&taker| taker != getter).collect();
        takers.sort_by_cached_key(|&taker| !self.lives.deallocators.releases(taker));
        self.index.resolver.bounds.check(getter, bounds::CALLERS, takers.len() > MAX_TAKERS);
        for mir in takers.into_iter().take(MAX_TAKERS).map(|taker| self.index.mirs.of(taker)) {
            match is_property {
                true => self.read(reader, mir.id, Owner { scope: Scope::Unknown, name: function.name }),
                // A plain getter has been seen through, so that its caller names the owner itself.
                false => self.read(reader, mir.id, owner),
            }
            reader.read_results(mir, getter);
        }
    }

    /// Whether a file that holds the owner's name may mean this owner by it.
    fn may_see(&self, file: FileId, owner: Owner) -> bool {
        let program = self.index.resolver.program;
        let sees = |home| program.includes(file, home) || program.includes(home, file);
        match owner.scope {
            Scope::Record(record) if program.language(file) == Language::C => {
                sees(record.file) || program.file_names(file, &program.record(record).name)
            }
            Scope::File(home) if program.language(file) == Language::C => {
                let is_exported = |global: &Global| global.name == owner.name && !global.internal;
                sees(home) || program.items(home).globals.iter().any(is_exported) && program.may_share(home, file)
            }
            // With no types to go by, a far file must have to do with GPUs or import the owner's.
            scope => self.lives.may_acquire_in(file) || scope.file().is_none_or(|home| program.may_share(home, file)),
        }
    }

    /// Outside a C++ class, a field is written after `.` or `->` or in a structured binding, unless a macro hides it.
    fn may_mean(&self, id: FunctionId, owner: Owner) -> bool {
        let program = self.index.resolver.program;
        let (function, language) = (program.function(id), program.language(id.file));
        let leads: &[char] = match (language, owner.scope) {
            (_, Scope::File(_)) => return function.params.iter().all(|param| param.name != owner.name),
            (Language::C, Scope::Record(_)) if function.record.is_none() => &['.', '>', ':'],
            (Language::Python, Scope::Record(_) | Scope::Unknown) => &['.', '"', '\''],
            _ => return true,
        };
        let text = program.code(id);
        let mut written = identifiers(text, &owner.name).peekable();
        let is_in_brackets =
            |at: usize| text[..at].rfind(['[', ']', '(', ';']).is_some_and(|it| text[it..].starts_with('['));
        written.peek().is_none() || written.any(|at| text[..at].trim_end().ends_with(leads) || is_in_brackets(at))
    }
}

struct Reader<'r, 'a> {
    query: Query<'a>,
    store: &'r Store,
    family: Family,
    uses: Uses,
}

/// What one function does with the owner, as far as it has been read.
#[derive(Clone, Default)]
pub(super) struct Seen {
    is_saved: bool,
    is_emptied: bool,
    is_returned: bool,
    is_adopted: bool,
}

shifts!(Seen {});

impl<'r, 'a> Reader<'r, 'a> {
    fn new(owners: &Owners<'a>, store: &'r Store, family: Family) -> Self {
        Reader { query: owners.summaries.query(), store, family, uses: Uses::default() }
    }

    fn read(&mut self, mir: &'a Mir<'a>, owner: Owner) -> Seen {
        let (store, mut seen, mut drops) = (self.store, Seen::default(), Vec::new());
        let owner_in = |path: &AccessPath| mir.owner_in(path, &owner);
        for (id, op) in mir.ops_naming(owner.name).iter().map(|&id| (id, &mir.ops[id])) {
            let is_cell = |path: &AccessPath| {
                owner_in(path).is_some_and(|(whole, _)| store.holder(whole).relate(path) == Relation::Same)
            };
            if op.dest().is_some_and(|dest| is_cell(&dest)) {
                seen.is_emptied |= matches!(
                    op.kind,
                    OpKind::Copy { from: Operand::Int(_) | Operand::Unknown | Operand::Constant(_), .. }
                );
                match op.kind {
                    OpKind::Copy { from: Operand::Int(0), .. } | OpKind::Insert { value: Operand::Int(0), .. } => {
                        drops.push(id)
                    }
                    OpKind::Copy { from: Operand::Int(_) | Operand::Unknown, .. }
                    | OpKind::Insert { value: Operand::Int(_), .. } => {}
                    _ => self.uses.writes.push((mir.id, id)),
                }
            }
            let is_whole = |dest: AccessPath| owner_in(&dest).is_some_and(|(whole, _)| whole == dest);
            if store.element.is_some() && op.dest().is_some_and(is_whole) && points_into_other_storage(mir, id) {
                self.uses.escapes.push(mir.id);
                seen.is_adopted = true;
            }
            let fills = |value: &Operand| matches!(value, Operand::Address(path) if is_cell(path));
            let allocates = |call: &crate::mir::Call<'a>| match call.api {
                Some(api) => !api.acquires.is_empty(),
                None => {
                    !mir.target(call).functions().is_empty()
                        || heuristics::allocates(call.name)
                        || call.is_vendor && call.name.contains("Get")
                }
            };
            if op.call().is_some_and(|call| {
                call.args.iter().any(fills) && allocates(call) && self.writes_through(mir, id, call, &fills)
            }) {
                self.uses.writes.push((mir.id, id));
            }
            let is_own = |container: &AccessPath| {
                owner_in(container).is_some_and(|(whole, _)| whole.last_field() == container.last_field())
            };
            if matches!(&op.kind, OpKind::Evict { container, all: true } if store.element.is_some() && is_own(container))
            {
                drops.push(id);
            }
            for (whole, is_typed) in op.inputs().iter().filter_map(owner_in) {
                let holder = store.holder(whole);
                let effect = self.query.effect(mir, id, &holder, self.family);
                self.note(mir, id, (holder, is_typed), effect, &mut seen);
            }
        }
        self.uses.drops.extend(drops.into_iter().filter(|_| !seen.is_saved).map(|op| (mir.id, op)));
        seen
    }

    /// Whether a call that is given the owner's address puts something there.
    fn writes_through(
        &self,
        mir: &'a Mir<'a>,
        op: OpId,
        call: &crate::mir::Call<'a>,
        fills: &dyn Fn(&Operand) -> bool,
    ) -> bool {
        let place = call.args.iter().find(|it| fills(it)).and_then(Operand::path);
        call.api.is_some()
            || mir.target(call).functions().is_empty()
            || place.is_some_and(|place| {
                let effect = self.query.effect(mir, op, place, self.family);
                effect.loses() || effect.escapes()
            })
    }

    /// What a function does with the results of a getter that could not be seen through.
    fn read_results(&mut self, mir: &'a Mir<'a>, getter: FunctionId) {
        let (name, mut seen) = (mir.program.function(getter).name, Seen::default());
        for (op, call) in mir.calls().filter(|(_, call)| name == call.name) {
            let callees = mir.target(call).functions();
            if let Some(to) = call.dest.filter(|_| callees.is_empty() || callees.contains(&getter)) {
                self.note(
                    mir,
                    op,
                    (to, false),
                    Summary::of([Effect::Copy { to, exact: true, is_key: false }]),
                    &mut seen,
                );
            }
        }
        self.finish(mir.id, &seen);
    }

    fn note(
        &mut self,
        mir: &'a Mir<'a>,
        op: OpId,
        (holder, is_typed): (AccessPath, bool),
        effect: Summary,
        seen: &mut Seen,
    ) {
        let duty = |copy: &AccessPath| mir.duty(mir.unit_of(op), copy, true);
        // What came before the copy was done to some other value, unless a loop brings it round again.
        let is_later = |other: OpId| other > op || mir.is_in_loop(other) || mir.unit_of(other) != mir.unit_of(op);
        let locals = effect.copies().filter(|copy| duty(copy) == Duty::Local);
        let further: Vec<Summary> = locals.map(|copy| self.query.scan(mir, copy, self.family, is_later)).collect();
        let mut escapes = false;
        for effect in effect.effects().chain(further.iter().flat_map(Summary::effects)) {
            let next = match *effect {
                Effect::Release(release) if !self.query.executor().terms(mir).is_dead(mir.ops[release.op].block) => {
                    let is_direct = is_typed || mir.file() == self.store.function.file;
                    let (function, op, span, api, is_deferred) =
                        (mir.id, release.op, release.span, release.api, release.deferred);
                    self.uses.releases.push(OwnerRelease {
                        function,
                        op,
                        span,
                        api,
                        holder,
                        is_typed,
                        is_direct,
                        is_certain: release.certain || release.api.is_none() || holder.many,
                        is_deferred,
                    });
                    None
                }
                Effect::Copy { to, .. } => match duty(&to) {
                    Duty::Local => continue,
                    Duty::Owner => mir.store(&to, mir.ops[op].span),
                    Duty::Caller => {
                        seen.is_returned = true;
                        None
                    }
                    Duty::Elsewhere => {
                        (escapes, seen.is_adopted) = (true, true);
                        None
                    }
                },
                Effect::Store(next) => Some(next),
                Effect::Escape(why) => {
                    escapes = true;
                    seen.is_adopted |= why == Escape::Adopted;
                    None
                }
                _ => continue,
            };
            seen.is_saved = true;
            self.uses.flows.extend(next.filter(|next| next.owner != self.store.owner).map(|next| (mir.id, next)));
            // A pool that takes handles back when an object ends has become their owner.
            escapes |= next.is_some_and(|next| next.element.is_some() && next.owner != self.store.owner)
                && mir.function.kind == gpulint_ir::FunctionKind::Destructor;
        }
        if escapes && !self.uses.escapes.contains(&mir.id) {
            self.uses.escapes.push(mir.id);
        }
    }

    fn finish(&mut self, id: FunctionId, seen: &Seen) {
        // `release()` gives the handle away for good.
        if seen.is_returned && seen.is_emptied && id != self.store.function {
            self.uses.escapes.push(id);
        } else if seen.is_returned && !self.uses.getters.contains(&id) {
            self.uses.getters.push(id);
        }
        if (seen.is_adopted || seen.is_emptied) && self.uses.escapes.contains(&id) {
            self.uses.handovers.push(id);
        }
    }
}

/// Whether an operation points a raw pointer into an array or a container, through which its elements can be released.
fn points_into_other_storage(mir: &Mir, op: OpId) -> bool {
    let computed = |value: &AccessPath| mir.sole_definition(value).filter(|_| mir.is_temporary(value));
    let source = match &mir.ops[op].kind {
        OpKind::Copy { from: Operand::Path(from), .. } => {
            computed(from).map_or(Some(*from), |it| offset_base(&mir.ops[it].kind))
        }
        kind => offset_base(kind),
    };
    let is_pointer = |to: AccessPath| mir.type_of(&to).is_some_and(|it| it.ty.pointers > 0 && !it.ty.array);
    let is_storage = |from: AccessPath| {
        mir.type_of(&from).is_some_and(|it| it.ty.array || mir.resolver.type_is(it, Role::Container))
    };
    mir.language == Language::C && source.is_some_and(is_storage) && mir.ops[op].dest().is_some_and(is_pointer)
}

/// `p` in `p + n`.
fn offset_base(kind: &OpKind) -> Option<AccessPath> {
    let OpKind::Compute { kind: Arithmetic::Add, from, .. } = kind else { return None };
    from.first()?.path().copied()
}
