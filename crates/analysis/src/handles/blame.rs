//! Works out why a path lost a handle, and which of the losses to tell.

use gpulint_ir::{BlockId, End as BlockEnd, Language, Span};

use super::Site;
use crate::engine::Engine;
use crate::explore::{Edge, Exit, Trail, Trails};
use crate::models::Role;
use crate::naming;
use crate::path::{Base, Path, Relation, Val};
use crate::view::{Graph, OpId, OpKind, Test, View};

/// Of more paths that lose a handle, only so many of the first and of the last are weighed.
const FIRST_LOSSES: usize = 64;
const LAST_LOSSES: usize = 8;

pub(super) struct Lost {
    pub(super) end: End,
    pub(super) trail: Trail,
}

#[derive(Clone, Copy)]
pub(super) enum End {
    Exit(Exit),
    Scope(Span),
    Assigned(Span),
    Acquired(OpId),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Loss {
    pub(crate) cause: Cause,
    /// The branch that parts this path from one that releases.
    pub(crate) branch: Option<Span>,
    pub(crate) at: Span,
    pub(crate) how: &'static str,
}

/// From the most to the least worth telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    /// No path releases it or hands it on.
    Never,
    Overwritten(OpId),
    /// The function's ordinary way through misses the release.
    MainPath,
    /// A `return`, `break` or `throw` that is written out.
    EarlyExit,
    /// The failure of another call leaves the function.
    FailureExit,
    /// The release stands under a condition that may well be the right one.
    Guarded,
    /// Acquired again under a condition that may well exclude the first time.
    MaybeOverwritten(OpId),
    /// A handler that misses the release, for an exception that is not in sight.
    UnseenException,
}

impl Loss {
    pub(super) fn discarded(at: Span) -> Loss {
        Loss { cause: Cause::Never, branch: None, at, how: "the result is dropped" }
    }
}

impl<'a> Engine<'a> {
    pub(super) fn blame(
        &self,
        view: &View<'a>,
        site: &Site<'a>,
        trails: &Trails,
        lost: &[Lost],
        settled: Vec<BlockId>,
    ) -> Option<Loss> {
        if lost.is_empty() {
            // `main` may end by calling `exit`.
            let at = view.function.span.last_character(self.program.text(view.file()));
            return (settled.is_empty() && view.is_main() && !trails.bounded).then_some(Loss {
                cause: Cause::Never,
                branch: None,
                at,
                how: "the program ends",
            });
        }
        let start = view.ops[site.op].block;
        let never = settled.is_empty();
        let hopeful = view.graph.towards(settled.clone(), |block| block == start && !settled.contains(&start));
        let verdicts = verdicts(view, site);
        // A release lies ahead, and only what was inferred about conditions keeps every path from it.
        let release_ruled_out = || {
            let ahead = Graph::from(view.body, start, |_| false);
            let want = self.models.resource(site.resource).kind.into();
            site.holder.is_some_and(|holder| {
                let releases = |&op: &OpId| {
                    op > site.op
                        && ahead[view.ops[op].block]
                        && !self.op_fate(view, op, &holder, want, crate::fate::DEPTH).releases.is_empty()
                };
                view.ops_on(holder.base).iter().any(releases)
            })
        };
        let judge = |lost: &Lost| {
            let edges = trails.edges(lost.trail);
            let tests_verdict =
                |edge: &Edge| edge.free && view.tests[edge.from].paths().any(|path| verdicts.contains(&path));
            let (at, how) = place(view, lost.end);
            let loss = |cause, branch| Some((Loss { cause, branch, at, how }, edges.len()));
            if never {
                // With dropped states, the path that releases may be among them.
                return match trails.bounded {
                    true => None,
                    false if !matches!(lost.end, End::Acquired(_) | End::Assigned(_)) && release_ruled_out() => {
                        loss(Cause::Guarded, None)
                    }
                    false => loss(Cause::Never, None),
                };
            }
            if let End::Acquired(again) = lost.end {
                if edges.iter().any(tests_verdict) {
                    return None;
                }
                return loss(
                    if is_inevitable(view, &edges, again) {
                        Cause::Overwritten(again)
                    } else {
                        Cause::MaybeOverwritten(again)
                    },
                    None,
                );
            }
            let other_side = |edge: &Edge| view.body.blocks[edge.from].successors().find(|&next| next != edge.to);
            let position =
                edges.iter().rposition(|edge| edge.free && other_side(edge).is_some_and(|other| hopeful[other]))?;
            let (edge, other) = (edges[position], other_side(&edges[position])?);
            let BlockEnd::Branch { span, .. } = view.body.blocks[edge.from].end else { return None };
            let first_free = edges.iter().position(|edge| edge.free);
            if tests_verdict(&edge) && edges[first_free?..position].iter().all(|edge| !edge.free || tests_verdict(edge))
            {
                return None;
            }
            // Code for one configuration, followed by code for another that may exclude it.
            let enters_configured = |edge: &Edge| {
                let taken = matches!(view.body.blocks[edge.from].end, BlockEnd::Branch { then, .. } if then == edge.to);
                edge.free && taken && matches!(view.tests[edge.from], Test::Configured(_))
            };
            if view.language == Language::Rust
                && is_configured(view, start)
                && edges[..position].iter().any(enters_configured)
                || gives_up(view, lost.end)
            {
                return loss(Cause::Guarded, Some(span));
            }
            if edges.iter().any(|edge| view.is_unseen_raise(edge)) {
                return loss(Cause::UnseenException, Some(span));
            }
            let cause = self.parting(view, &edges[position..], other, lost.end);
            // A retry loop that releases only the failed attempts.
            let retries = view.body.blocks[start].in_loop.is_some_and(|id| {
                let inside = |block| Graph::loops(view.body, block).any(|around| around == id);
                let decided_exit = edges[position..]
                    .iter()
                    .any(|edge| edge.from == view.body.loops[id].header && !edge.free && !inside(edge.to));
                decided_exit && settled.iter().all(|&block| inside(block))
            });
            loss(if retries { Cause::MainPath } else { cause }, Some(span))
        };
        let (first, rest) = lost.split_at(lost.len().min(FIRST_LOSSES));
        let losses = first.iter().chain(&rest[rest.len().saturating_sub(LAST_LOSSES)..]).filter_map(judge);
        // The ordinary end tells a plain leak best, and the shortest path tells the others.
        let brevity = |loss: &Loss, length| if never { usize::MAX - loss.at.start as usize } else { length };
        losses.min_by_key(|(loss, length)| (loss.cause, brevity(loss, *length))).map(|(loss, _)| loss)
    }

    /// How the path that starts with a deciding branch differs from the one through `other`.
    fn parting(&self, view: &View<'a>, edges: &[Edge], other: BlockId, end: End) -> Cause {
        let branch = edges[0].from;
        // The other path can come in only where several meet.
        let is_shared = |block: BlockId| {
            (block == other || view.graph.predecessors[block].len() > 1)
                && view.graph.leads(view.body, other, block, |barred| barred == branch)
        };
        let alone = edges.iter().take_while(|edge| !is_shared(edge.to)).count();
        let jumps = |block: BlockId| matches!(view.body.blocks[block].end, BlockEnd::Jump(..) | BlockEnd::Throw(_));
        let leaves =
            alone == edges.len() && matches!(end, End::Exit(_)) || edges[..alone].iter().any(|edge| jumps(edge.to));
        let is_loop_test = view.body.loops.iter().any(|about| about.header == branch);
        if is_loop_test || matches!(view.tests[branch], Test::Configured(_)) || !leaves && !jumps(other) {
            return Cause::Guarded;
        }
        let last = view.last_return(view.body.blocks[branch].unit).map(|block| &view.body.blocks[block].end);
        let at_end = matches!((end, last), (End::Exit(exit), Some(BlockEnd::Return { span, .. })) if !exit.throws && exit.span.start == span.start);
        let jumped = edges[..alone].iter().any(|edge| jumps(edge.to));
        if (at_end || matches!(end, End::Scope(_))) && !jumped && (alone > 0 || other != branch) {
            return Cause::MainPath;
        }
        if self.tests_failure(view, branch) { Cause::FailureExit } else { Cause::EarlyExit }
    }

    /// Whether a branch asks if an earlier call failed.
    fn tests_failure(&self, view: &View<'a>, block: BlockId) -> bool {
        match view.tests[block] {
            Test::Failed(_) => true,
            Test::Compare(_, Val::Path(tested), Val::Int(_) | Val::Constant(_))
            | Test::Compare(_, Val::Int(_) | Val::Constant(_), Val::Path(tested)) => {
                let from_call = |local: usize| {
                    view.definitions[local].iter().any(|instr| matches!(&instr.kind, gpulint_ir::InstrKind::Call(call) if matches!(call.callee, gpulint_ir::Callee::Named(name) if self.models.is_vendor_call(&name))))
                };
                let pointer = |local: usize| view.body.locals[local].ty.pointers > 0 && view.parameter(local).is_none();
                tested.as_local().is_some_and(|local| from_call(local) || pointer(local))
                    || naming::suggests_status(&self.symbol(view, &tested))
            }
            _ => false,
        }
    }
}

fn is_configured(view: &View, block: BlockId) -> bool {
    let above = std::iter::successors(Some(block), |&below| match view.graph.predecessors[below][..] {
        [only] => Some(only),
        _ => None,
    });
    above.skip(1).take(view.graph.order.len()).any(|block| matches!(view.tests[block], Test::Configured(_)))
}

/// An exception that reports a bug in the program, from which nobody recovers.
fn gives_up(view: &View, end: End) -> bool {
    let End::Exit(Exit { block, throws: true, .. }) = end else { return false };
    let before = view.graph.order[..=view.graph.rank[block]].iter().rev().take(4);
    let straight = before.take_while(|&&other| !matches!(view.body.blocks[other].end, BlockEnd::Branch { .. }));
    let mut calls = straight.flat_map(|&other| &view.ops[view.ranges[other].clone()]).filter_map(|op| op.call());
    calls.any(|call| {
        naming::has_stem(call.name, &["internalerror", "internal_error", "fatal", "assertion", "logic_error"])
    })
}

fn place(view: &View, end: End) -> (Span, &'static str) {
    match end {
        End::Exit(Exit { span, throws: true, .. }) => (span, "an exception leaves the function"),
        End::Exit(Exit { span, block, .. }) => match view.body.blocks[block].end {
            BlockEnd::Return { written: true, .. } => (span, "the function returns"),
            _ => (span, "the function ends"),
        },
        End::Scope(span) => (span, "its variable goes out of scope"),
        End::Assigned(span) => (span, "its variable is assigned"),
        End::Acquired(op) => (view.ops[op].span, "it is overwritten"),
    }
}

/// The places that say whether the acquisition succeeded in a way that could not be followed.
fn verdicts(view: &View, site: &Site) -> Vec<Path> {
    const NEARBY: usize = 16;
    let mut sources: Vec<Path> = site.status.iter().map(|&(place, _)| place).chain(site.holder).collect();
    let mut verdicts = Vec::new();
    let mut first_call = true;
    for op in view.ops.iter().skip(site.op + 1).take(NEARBY) {
        let reads =
            op.inputs().iter().any(|input| sources.iter().any(|source| source.relate(input) != Relation::Apart));
        let asks_runtime =
            first_call && op.call().is_some_and(|call| call.is(Role::ClearsError) || call.is(Role::ReadsError));
        // Work done with the handle has a status of its own.
        let on_handle =
            op.inputs().iter().any(|input| site.holder.is_some_and(|holder| holder.relate(input) != Relation::Apart));
        let asks = |name| {
            view.language != Language::C
                || naming::has_stem(name, &["err", "valid", "ok", "null", "fail", "succe", "check"])
        };
        let works =
            op.call().is_some_and(|call| call.api.is_some() || on_handle && (call.args.len() > 1 || !asks(call.name)));
        first_call &= op.call().is_none();
        match op.dest().filter(|dest| dest.base != Base::Return) {
            Some(dest) if asks_runtime || reads && !works => {
                sources.push(dest);
                if !matches!(op.kind, OpKind::Copy { .. }) || op.inputs().iter().any(|input| verdicts.contains(input)) {
                    verdicts.push(dest);
                }
            }
            Some(dest) if verdicts.contains(&dest) => break,
            Some(dest) => sources.retain(|source| *source != dest),
            None => {}
        }
    }
    verdicts
}

/// Whether every path that does not fail or leave its loop goes on to the second acquisition.
pub(crate) fn is_inevitable(view: &View, edges: &[Edge], again: OpId) -> bool {
    let goal = view.ops[again].block;
    edges.iter().filter(|edge| edge.free).all(|edge| {
        let Some(other) = view.body.blocks[edge.from].successors().find(|&next| next != edge.to) else { return true };
        let in_loop = view.body.blocks[edge.from].in_loop;
        let reached = Graph::from(view.body, other, |block| block == goal || block == edge.from);
        let beyond = Graph::from(view.body, goal, |block| block == edge.from);
        let leaves_loop = in_loop.is_some_and(|id| {
            !reached[view.body.loops[id].header] && !view.graph.predecessors[edge.from].iter().any(|&p| reached[p])
        });
        let rejoins_before = view.graph.predecessors[goal].iter().any(|&before| reached[before]) || other == goal;
        // A way round the acquisition that carries on with the same work makes it a choice.
        let goes_round = (0..reached.len()).any(|block| {
            reached[block]
                && beyond[block]
                && !matches!(
                    view.body.blocks[block].end,
                    BlockEnd::Return { written: true, .. } | BlockEnd::Halt | BlockEnd::Throw(_)
                )
        });
        leaves_loop || rejoins_before || !goes_round
    })
}
