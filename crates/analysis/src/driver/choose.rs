//! One mistake gives one finding.

use rustc_hash::FxHashSet;

use crate::checkers::defect::{Defect, Fact, Overwritten};
use crate::finding::Finding;
use crate::fixes::Fixer;
use crate::rules;

/// How many of the findings that are told as one are named in it.
const NAMED: usize = 12;

/// Words one subject's defects, and makes one finding of each crowd that has one cause.
pub(super) fn worded<'a>(mut defects: Vec<Defect<'a>>, fixer: &Fixer<'a>) -> Vec<Finding> {
    let mut caches = FxHashSet::default();
    defects.retain(|defect| !matches!(defect.fact, Fact::Cache(_)) || caches.insert(defect.symbol));
    // Two variables that take turns lose their handles to one acquisition.
    let mut overwrites = FxHashSet::default();
    defects.retain(|it| {
        !matches!(it.fact, Fact::Overwritten(Overwritten::InFunction { .. }))
            || overwrites.insert((it.at, it.waits.is_some(), it.handle.map(|handle| &handle.resource.name)))
    });
    let crowd = |defect: &Defect| defect.fold.map(|fold| (fold, defect.waits.is_some()));
    defects.sort_by_key(|defect| crowd(defect).map(|crowd| (crowd, defect.at)));
    let mut findings = Vec::new();
    for alike in defects.chunk_by(|left, right| crowd(left) == crowd(right)) {
        match alike {
            [first, rest @ ..]
                if first
                    .fold
                    .is_some_and(|(_, most)| FxHashSet::from_iter(alike.iter().map(|it| it.symbol)).len() > most) =>
            {
                let mut finding = rules::word(first, fixer);
                finding.message += &format!(", and the same goes for {} more", rest.len());
                let named = rest.iter().take(NAMED);
                findings
                    .push(named.fold(finding, |all, other| all.with(other.at, format!("likewise `{}`", other.symbol))));
            }
            _ => findings.extend(alike.iter().map(|defect| rules::word(defect, fixer))),
        }
    }
    findings
}

/// Of the findings about one handle at one place, keeps the most specific that is shown by default.
pub(super) fn one_at_each_place(mut findings: Vec<Finding>) -> Vec<Finding> {
    let place = |it: &Finding| (it.span.file, it.span.start, rules::rank(it.rule).0, it.symbol.clone());
    findings.sort_by_cached_key(|it| {
        (
            place(it),
            it.waits.is_some(),
            rules::rank(it.rule).1,
            it.message.clone(),
            Vec::from_iter(it.related.iter().map(|step| step.span)),
        )
    });
    findings.dedup_by_key(|finding| place(finding));
    findings
}
