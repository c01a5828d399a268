//! Which findings tell of which acquisitions.

use std::collections::BTreeSet;

use gpulint_ir::{FileId, Name, Span, shifts};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::checkers::Layers;
use crate::checkers::defect::Defect;
use crate::finding::Finding;
use crate::mir::Store;
use crate::ownership::{Holding, Life};
use crate::rules;

/// The rules that tell of an owner once, however many acquisitions fill it.
const OF_OWNERS: [&str; 3] = ["unreleased-field", "thread-local-handle", "unbounded-cache"];
/// The rules that may point at what is done with a handle, and not at its acquisition.
const OF_USES: [&str; 4] = ["double-release", "use-after-release", "mismatched-release", "unreleased-field"];

/// Of the findings about one handle at one place, only one is kept.
type Place = (FileId, u32, Name);

fn place(span: Span, symbol: Name) -> Place {
    (span.file, span.start, symbol)
}

/// From an acquisition to the finding that its defect became.
#[derive(Clone)]
pub(super) struct Link {
    made: Span,
    symbol: Name,
    /// The defect's own place, and that of the first of its crowd, which may be told for them all.
    own: (Span, Name),
    first: (Span, Name),
}

shifts!(Link { made, own, first });

/// `defects` are those of one subject.
pub(super) fn of(defects: &[Defect]) -> Vec<Link> {
    let crowd = |defect: &Defect| defect.fold.map(|fold| (fold, defect.waits.is_some()));
    let mut ordered = Vec::from_iter(defects);
    ordered.sort_by_key(|defect| (crowd(defect), defect.at));
    let crowds = ordered.chunk_by(|left, right| left.fold.is_some() && crowd(left) == crowd(right));
    let link = |(defect, first): (&Defect, &Defect)| {
        let [own, first] = [defect, first].map(|it| (it.at, it.symbol));
        let (made, symbol) = (defect.handle.map(|it| it.made), defect.symbol);
        made.into_iter().chain(defect.also_made).map(move |made| Link { made, symbol, own, first })
    };
    crowds.flat_map(|alike| alike.iter().map(|&defect| (defect, alike[0]))).flat_map(link).collect()
}

/// What a finding may call the handle.
pub(super) fn names<'l>(life: &'l Life) -> impl Iterator<Item = Name> + 'l {
    life.stores.iter().map(|store| store.owner.name).chain([life.symbol])
}

pub(super) struct Linker<'f, 'a> {
    layers: Layers<'a>,
    all: &'f [Finding],
    /// By the acquisition that they tell of.
    about: FxHashMap<Span, Vec<(usize, Name)>>,
    /// Those of [`OF_USES`] that name no acquisition, by where they point.
    at: FxHashMap<Span, Vec<usize>>,
    of_owners: FxHashMap<*const Holding<'a>, Vec<usize>>,
}

impl<'f, 'a> Linker<'f, 'a> {
    pub(super) fn new(layers: Layers<'a>, all: &'f [Finding], links: &[Link]) -> Linker<'f, 'a> {
        let (about, at, of_owners) = Default::default();
        let mut linker = Linker { layers, all, about, at, of_owners };
        // Another topic, such as a stale error, may share a handle's place.
        let of_handles = all.iter().enumerate().filter(|(_, finding)| rules::rank(finding.rule).0 == 0);
        let places: FxHashMap<_, usize> =
            of_handles.map(|(position, it)| (place(it.span, it.symbol.as_str().into()), position)).collect();
        let mut linked = FxHashSet::default();
        for link in links {
            if let Some(&position) = [link.own, link.first].iter().find_map(|it| places.get(&place(it.0, it.1))) {
                linker.about.entry(link.made).or_default().push((position, link.symbol));
                linked.insert(position);
            }
        }
        for (position, finding) in all.iter().enumerate() {
            if !linked.contains(&position) && OF_USES.contains(&finding.rule.name) {
                linker.at.entry(finding.span).or_default().push(position);
            }
        }
        linker
    }

    /// One call or macro may acquire several handles, and `rivals` has the names of them all.
    pub(super) fn findings(&mut self, life: &'a Life<'a>, rivals: &BTreeSet<Name>) -> Vec<usize> {
        let is_meant = |symbol: Name| !rivals.contains(&symbol) || names(life).any(|name| name == symbol);
        let direct = self.about.get(&life.span()).into_iter().flatten().filter(|it| is_meant(it.1));
        let mut found = Vec::from_iter(direct.map(|it| it.0));
        let uses = life.misuses.iter().map(|it| it.span).chain(life.releases.iter().map(|it| it.span));
        found.extend(self.pointing_at(uses));
        for store in life.stores.iter().filter(|_| !life.is_scratch) {
            found.extend(self.of_owner(life, store));
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    fn pointing_at(&self, spans: impl Iterator<Item = Span>) -> Vec<usize> {
        spans.filter_map(|span| self.at.get(&span)).flatten().copied().collect()
    }

    fn of_owner(&mut self, life: &'a Life<'a>, store: &Store) -> Vec<usize> {
        let Some(holding) = self.layers.owners.holding(life, store) else { return Vec::new() };
        if let Some(known) = self.of_owners.get(&std::ptr::from_ref(holding)) {
            return known.clone();
        }
        let is_shared = |&&(position, symbol): &&(usize, Name)| {
            OF_OWNERS.contains(&self.all[position].rule.name)
                && (symbol == store.owner.name || store.root.is_some_and(|root| root.name == symbol))
        };
        let told = holding.lives.iter().filter_map(|other| self.about.get(&other.span())).flatten();
        let mut found = Vec::from_iter(told.filter(is_shared).map(|it| it.0));
        let uses = holding.uses();
        let drops = uses.drops.iter().map(|&(function, op)| self.layers.index.mirs.of(function).ops[op].span);
        found.extend(self.pointing_at(drops.chain(uses.releases.iter().map(|release| release.span))));
        self.of_owners.insert(holding, found.clone());
        found
    }
}
