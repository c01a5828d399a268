use gpulint_ir::Comparison::{self, Equal, GreaterOrEqual, Less, NotEqual};

use super::{parameter, with_f};
use crate::exec::{Known, PathCondition, Terms};
use crate::mir::{AccessPath, Operand, Test};

/// Runs a test with two variables that branches depend on.
fn with_terms(test: impl FnOnce(&Terms, PathCondition, [AccessPath; 2])) {
    with_f("void f(int x, int y) { if (x) a(); if (y) b(); }", |layers, mir| {
        test(layers.summaries.executor.terms(mir), PathCondition::default(), [0, 1].map(|it| parameter(mir, it)));
    });
}

fn is(place: AccessPath, how: Comparison, value: i64) -> Test {
    Test::Compare(how, Operand::Path(place), Operand::Int(value))
}

#[test]
fn an_assumption_answers_itself_and_its_negation_only() {
    with_terms(|terms, mut condition, [x, y]| {
        condition.assume(terms, &is(x, Less, 4), true);
        let answers = [is(x, Less, 4), is(x, GreaterOrEqual, 4), is(x, Equal, 4), is(x, Equal, 2), is(y, Less, 4)];
        let expected = [Some(true), Some(false), Some(false), None, None];
        assert_eq!(answers.map(|test| condition.decide(terms, &test)), expected);
    });
}

#[test]
fn a_known_value_answers_any_comparison() {
    with_terms(|terms, mut condition, [x, _]| {
        condition.learn(terms, x, Known::Int(3));
        assert_eq!([3, 4].map(|bound| condition.decide(terms, &is(x, Less, bound))), [Some(false), Some(true)]);
    });
}

#[test]
fn a_copy_keeps_what_its_source_then_loses() {
    with_terms(|terms, mut condition, [x, y]| {
        condition.assume(terms, &is(x, NotEqual, 0), true);
        condition.set(terms, y, Operand::Path(x));
        condition.set(terms, x, Operand::Unknown);
        assert_eq!([x, y].map(|it| condition.known(terms, &Operand::Path(it))), [None, Some(Known::NonZero)]);
    });
}
