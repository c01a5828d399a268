//! A field that is released, but not for every object that has it: not in one member of an outer object, or not in one
//! derived class.

use gpulint_ir::{FunctionId, FunctionKind, Language, Name, RecordId};
use rustc_hash::FxHashSet;

use super::defect::{Defect, Fact, Field, Keeper, Wait};
use super::{Layers, fields, harm};
use crate::bounds;
use crate::mir::{AccessPath, Base, Mir, Owner, Scope};
use crate::ownership::{Holding, Life, OwnerRelease, Thoroughness};

/// Each part of one field needs a search of its own.
const MAX_PARTS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Part {
    Member(Owner),
    Derived(RecordId),
}

pub(super) fn check<'a>(layers: Layers<'a>, holding: &'a Holding<'a>) -> Vec<Defect<'a>> {
    let Scope::Record(home) = holding.store.owner.scope else { return Vec::new() };
    if holding.uses().destroyed || !holding.is_released() {
        return Vec::new();
    }
    let mut seen = FxHashSet::default();
    let lives = holding
        .lives
        .iter()
        .filter(|life| !life.is_scratch && life.stores.len() == 1 && life.escape.is_none() && !life.is_returned);
    let parts = lives.filter_map(|life| Some((*life, part_of(life.mir, &life.kept_at?.1, home)?)));
    let parts = Vec::from_iter(parts.filter(|(_, part)| seen.insert(*part)));
    layers.resolver.bounds.check(holding.store.function, bounds::PARTS, parts.len() > MAX_PARTS);
    parts.into_iter().take(MAX_PARTS).filter_map(|(life, part)| judge(layers, holding, life, part)).collect()
}

fn part_of(mir: &Mir, place: &AccessPath, home: RecordId) -> Option<Part> {
    match mir.owners(place)[..] {
        [.., (outer, length), _]
            if outer.scope.record().is_some() && mir.type_of(&place.prefix(length))?.ty.pointers == 0 =>
        {
            Some(Part::Member(outer))
        }
        [_] if place.base == Base::This => mir.record.filter(|&record| record != home).map(Part::Derived),
        _ => None,
    }
}

fn judge<'a>(layers: Layers<'a>, holding: &Holding<'a>, life: &Life<'a>, part: Part) -> Option<Defect<'a>> {
    let (resolver, home) = (layers.resolver, holding.store.owner.scope.record()?);
    let uses = layers.owners.uses(&life.stores[0], life.resource().family(), Thoroughness::Everything);
    let is_related = |one, other| resolver.lineage(one).contains(&other) || resolver.lineage(other).contains(&one);
    let is_for_another =
        |release: &OwnerRelease| match (part, part_of(life.mir.of(release.function), &release.holder, home)) {
            (Part::Member(own), Some(Part::Member(other))) => own.scope == other.scope && own.name != other.name,
            (Part::Derived(own), Some(Part::Derived(other))) => !is_related(own, other),
            _ => false,
        };
    if uses.is_bounded || !uses.releases.iter().all(is_for_another) {
        return None;
    }
    if let Part::Derived(record) = part
        && life.mir.language == Language::Python
        && resolver.destructors(record).is_empty()
    {
        return lacks_finaliser(layers, holding, life, record);
    }
    if uses.has_escapes() || !uses.flows.is_empty() {
        return None;
    }
    let clean_up: FunctionId = match part {
        Part::Member(_) => uses.releases.iter().find(|it| layers.lives.of(it.function).is_empty())?.function,
        Part::Derived(record) => *resolver.members_of_kind(record, FunctionKind::Destructor).first()?,
    };
    let siblings = vec![(resolver.qualified_name(clean_up), resolver.name_span(clean_up))];
    let fact = Field::Missed {
        has_many: false,
        stored: life.stores[0].span,
        siblings,
        clean_ups: Vec::new(),
        also_made: Vec::new(),
        keeper: Keeper::Plain,
    };
    let symbol: Name = holding.store.owner.name;
    let is_swapped = || matches!(part, Part::Member(outer) if is_copied_whole(layers, life, outer));
    let defect = Defect { symbol, ..Defect::of(life, Fact::Field(fact)) };
    Some(defect.waits_if(Wait::Uncertain, is_swapped).waits_if(Wait::RunsOnce, || harm::is_made_once(layers, life)))
}

/// A class fills a field that only its siblings release, one of them in a finaliser. That shows that the field is the object's to
/// release, so that other code which is given the handle only borrows it.
fn lacks_finaliser<'a>(
    layers: Layers<'a>,
    holding: &Holding<'a>,
    life: &Life<'a>,
    record: RecordId,
) -> Option<Defect<'a>> {
    let (resolver, releases) = (layers.resolver, &holding.uses().releases);
    let is_own =
        |id: FunctionId| resolver.record_of_function(id).is_some_and(|it| resolver.lineage(record).contains(&it));
    let is_finaliser =
        |release: &OwnerRelease| layers.program.function(release.function).kind == FunctionKind::Destructor;
    if !releases.iter().any(is_finaliser) || holding.escapes().any(is_own) {
        return None;
    }
    let (stored, keeper) = (life.stores[0].span, fields::keeper_of(layers, record));
    let fact = Field::Missed {
        stored,
        siblings: Vec::new(),
        clean_ups: Vec::new(),
        also_made: Vec::new(),
        keeper,
        has_many: false,
    };
    let defect = Defect { symbol: holding.store.owner.name, ..Defect::of(life, Fact::Field(fact)) };
    Some(defect.waits_if(Wait::RunsOnce, || harm::is_made_once(layers, life)))
}

/// Whether code near the acquisition uses the member as a whole, and so may release it under another name.
fn is_copied_whole(layers: Layers, life: &Life, member: Owner) -> bool {
    let users = layers.index.naming_in(life.mir.language, &[member.name], &[life.mir.file()]);
    users.into_iter().map(|id| life.mir.of(id)).any(|mir| {
        let is_whole = |path: &AccessPath| path.last_field().is_some_and(|(_, name)| name == member.name);
        mir.ops_naming(member.name).iter().any(|&op| mir.ops[op].inputs().iter().any(is_whole))
    })
}
