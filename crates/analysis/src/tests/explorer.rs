use std::collections::BTreeSet;

use super::with_f;
use crate::exec::{Checker, Exit, PathCondition, Start, Walk};
use crate::mir::{Mir, OpId};

/// Spells each path by the calls with one-letter names that it makes, with `!` for a throw.
struct Speller<'a> {
    mir: &'a Mir<'a>,
    paths: BTreeSet<String>,
}

impl Checker for Speller<'_> {
    type State = String;

    fn op(&mut self, op: OpId, walk: &mut Walk<String>, _: &mut Vec<Walk<String>>) -> bool {
        walk.state.extend(self.mir.ops[op].call().map(|call| call.name).filter(|name| name.len() == 1));
        true
    }

    fn leave(&mut self, exit: Exit, walk: &Walk<String>) {
        self.paths.insert(walk.state.clone() + if exit.throws { "!" } else { "" });
    }
}

/// The paths through `f`, and whether a bound dropped some.
fn explore(source: &str) -> (String, bool) {
    with_f(source, |layers, mir| {
        let (query, mut speller) = (layers.summaries.query(), Speller { mir, paths: BTreeSet::new() });
        let start = (Start::entry(mir, 0), String::new(), PathCondition::default());
        let bounded = query.executor().explore(mir, &query, start, &mut speller).bounded;
        (Vec::from_iter(speller.paths).join(" "), bounded)
    })
}

#[test]
fn correlated_branches_agree() {
    assert_eq!(explore("void f(bool own) { if (own) a(); b(); if (own) c(); }"), ("abc b".into(), false));
}

#[test]
fn an_assignment_parts_them() {
    assert_eq!(explore("void f(bool own) { if (own) a(); own = ask(); if (own) c(); b(); }").0, "ab acb b cb");
}

#[test]
fn a_path_ends_in_a_callee_that_never_returns() {
    assert_eq!(explore("void quit() { abort(); } void f(int n) { if (n) { a(); quit(); } b(); }").0, "b");
}

#[test]
fn a_helper_that_throws_on_a_bad_status_is_an_exit() {
    let source = "void must(int status) { if (status) throw 1; } void f() { a(); must(cudaSetDevice(0)); b(); }";
    assert_eq!(explore(source).0, "a! ab");
}

#[test]
fn a_loop_that_waits_for_other_code_ends() {
    assert_eq!(explore("bool done; void f() { done = false; while (!done) poll(); a(); }").0, "a");
}

#[test]
fn dropped_states_are_owned_up_to() {
    let (paths, bounded) = explore(&format!("void f() {{ {} }}", "if (ask(1)) a(); else b();".repeat(8)));
    assert!(bounded);
    assert!(paths.split(' ').all(|path| path.len() == 8), "{paths}");
}
