//! The lives of the handles that one function acquires.

mod blame;
mod closures;
mod negative;
mod sites;
mod walk;

use std::sync::Arc;

use gpulint_ir::{FunctionId, Language, Name, UnitId};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use blame::{Cause, Loss, is_inevitable};
pub(crate) use sites::Site;

use crate::engine::Engine;
use crate::fate::Release;
use crate::holders::Store;
use crate::models::ResourceId;
use crate::path::{Path, Val};
use crate::view::View;

/// Several rules read a whole function for each of its handles.
const MAX_LIVES: usize = 4096;

/// What becomes of the handle from one acquisition.
pub(crate) struct Life<'a> {
    pub(crate) view: Arc<View<'a>>,
    pub(crate) site: Site<'a>,
    /// The first release on each path that has one.
    pub(crate) releases: Vec<Release<'a>>,
    /// Some path gives it to the caller, an owner or a wrapper.
    pub(crate) handed_on: bool,
    /// The owners that it is left with. One of them has to release it.
    pub(crate) stores: Vec<Store>,
    /// Where the function itself first puts it in an owner.
    pub(crate) kept_at: Option<(usize, Path)>,
    /// The worst way in which a path loses it.
    pub(crate) loss: Option<Loss>,
    /// It was lent to code that is out of sight.
    pub(crate) doubtful: bool,
    pub(crate) bounded: bool,
    made: Vec<Made<'a>>,
}

/// A handle that a function acquires for its caller.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Made<'a> {
    /// In the result or behind a parameter.
    at: Path,
    resource: ResourceId,
    origin: &'a str,
    /// What the function returns when it has acquired.
    success: Option<Val>,
    /// It looks at or releases what was there before.
    replaces: bool,
    /// It may as well give something else.
    ambiguous: bool,
}

#[derive(Default)]
pub(crate) struct Wrappers<'a> {
    made: FxHashMap<(FunctionId, UnitId), Vec<Made<'a>>>,
    names: FxHashSet<&'static str>,
}

impl<'a> Wrappers<'a> {
    /// Takes in what a function acquires for its caller.
    pub(crate) fn learn(&mut self, id: FunctionId, name: Name, lives: &[Life<'a>]) {
        self.made.insert((id, 0), made_by(lives, 0));
        self.names.insert(name.as_str());
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.made.is_empty()
    }

    /// Whether these are the lives of a wrapper.
    pub(crate) fn is_made_by(lives: &[Life]) -> bool {
        lives.iter().any(|life| !life.made.is_empty() && life.view.unit_of(life.site.op) == 0)
    }
}

impl<'a> Engine<'a> {
    pub(crate) fn lives(&self, view: &Arc<View<'a>>, wrappers: &Wrappers<'a>) -> Vec<Life<'a>> {
        // A project that implements the API itself is described by the model.
        if view.language == Language::C
            && view.function.record.is_none()
            && self.models.find(Language::C, &view.function.name).is_some()
        {
            return Vec::new();
        }
        let mut closures = Wrappers::default();
        let mut lives: Vec<Life> = Vec::new();
        // A closure may be a wrapper for the code around it, and for closures written after it.
        let mut units: Vec<UnitId> = (0..view.body.units.len()).collect();
        units.sort_by_key(|&unit| (unit == 0, view.body.units[unit].span.end));
        let mut calls = vec![Vec::new(); units.len()];
        view.calls().for_each(|(op, call)| calls[view.unit_of(op)].push((op, call)));
        for unit in units {
            let (sites, earlier) = (self.sites(view, &calls[unit], wrappers, &closures), lives.len());
            let followed = &sites[..sites.len().min(MAX_LIVES)];
            lives.extend(self.each_part(followed, |site| self.life(view, site, &sites)));
            lives[earlier..].iter_mut().for_each(|life| life.bounded |= followed.len() < sites.len());
            closures.made.insert((view.id, unit), made_by(&lives[earlier..], unit));
        }
        lives
    }
}

fn made_by<'a>(lives: &[Life<'a>], unit: UnitId) -> Vec<Made<'a>> {
    let mut made: Vec<Made<'a>> = Vec::new();
    for life in lives.iter().filter(|life| life.view.unit_of(life.site.op) == unit) {
        for new in &life.made {
            if !made.iter().any(|known| known.at == new.at && known.resource == new.resource) {
                made.push(*new);
            }
        }
    }
    made
}
