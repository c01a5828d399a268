//! Every acquisition, with what becomes of it and the findings that tell of it.

use std::collections::BTreeSet;

use gpulint_ir::{FileId, Language, Name, Span};

use super::links::{Link, Linker, names};
use super::{fate, unfollowed};
use crate::checkers::Layers;
use crate::finding::{Finding, Related};
use crate::ownership::Life;

#[derive(Clone, Debug)]
pub struct Handle {
    pub span: Span,
    /// The model's noun for it.
    pub kind: Name,
    /// The modelled call at the bottom of any wrappers.
    pub api: Name,
    /// The first variable or field that holds it.
    pub symbol: Name,
    /// The qualified function that acquires it.
    pub container: String,
    /// What the analysis saw, leaving its findings aside.
    pub fate: Fate,
    /// That, as a clause.
    pub reason: String,
    /// The field, global or wrapper that it is left with.
    pub owner: Option<String>,
    /// The callee whose model would settle an unknown fate.
    pub callee: Option<Name>,
    /// The rest of the story, in order.
    pub related: Vec<Related>,
    /// Those of the steps that release it.
    pub releases: Vec<Span>,
    /// Positions among the report's findings.
    pub findings: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Released,
    Returned,
    Owned,
    /// None of those could be seen on every path.
    Unknown,
}

impl Handle {
    /// One of which nothing is known yet.
    pub(super) fn new(span: Span, kind: &str, api: &str) -> Handle {
        let (symbol, container, reason, owner, callee, related, releases, findings) = Default::default();
        let (kind, api, fate) = (kind.into(), api.into(), Fate::Unknown);
        Handle { span, kind, api, symbol, container, fate, reason, owner, callee, related, releases, findings }
    }
}

/// Lists the handles of the `focus`, and keeps the findings that are wanted or that tell of one of them.
pub(super) fn take(
    layers: Layers,
    languages: &[Language],
    focus: Option<&[FileId]>,
    findings: &mut Vec<Finding>,
    links: &[Link],
    is_wanted: impl Fn(&Finding) -> bool,
) -> Vec<Handle> {
    let focus: Option<BTreeSet<FileId>> = focus.map(|files| files.iter().copied().collect());
    let within = |file: FileId| focus.as_ref().is_none_or(|files| files.contains(&file));
    let files = Vec::from_iter(languages.iter().flat_map(|&it| layers.lives.files(it)).filter(|&file| within(file)));
    let followed = |&file: &FileId| {
        let lives = layers.lives.acquirers_in(file).iter().flat_map(|&id| layers.lives.of(id));
        lives.map(|&life| (life, fate::of(layers, life))).collect()
    };
    let mut followed: Vec<(&Life, Handle)> = layers.index.tasks.each(&files, |&file| file, followed);
    followed.sort_by_key(|(_, handle)| handle.span);

    let mut linker = Linker::new(layers, findings, links);
    for alike in followed.chunk_by_mut(|left, right| left.1.span == right.1.span) {
        let names = BTreeSet::from_iter(alike.iter().flat_map(|(life, _)| names(life)));
        for (life, handle) in alike {
            handle.findings = linker.findings(life, &names);
        }
    }
    let mut handles = Vec::from_iter(followed.into_iter().map(|(_, handle)| handle));
    keep(findings, is_wanted, &mut handles);
    handles.extend(languages.iter().flat_map(|&language| unfollowed::find(layers, language, &within)));
    handles.sort_by_key(|handle| handle.span);
    handles
}

/// Drops the other findings, and numbers the rest afresh.
fn keep(findings: &mut Vec<Finding>, is_wanted: impl Fn(&Finding) -> bool, handles: &mut [Handle]) {
    let linked = BTreeSet::from_iter(handles.iter().flat_map(|handle| handle.findings.iter().copied()));
    let all = std::mem::take(findings).into_iter().enumerate();
    let kept: Vec<usize>;
    (kept, *findings) = all.filter(|(at, finding)| is_wanted(finding) || linked.contains(at)).unzip();
    for position in handles.iter_mut().flat_map(|handle| &mut handle.findings) {
        *position = kept.partition_point(|at| at < position);
    }
}
