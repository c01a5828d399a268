//! Code that a developer has switched off by commenting out a `#define`, as is done for timing and tracing.

use gpulint_ir::{Condition, End, Language, Program};

use crate::index::identifiers;
use crate::mir::{Guard, Mir, OpId, Test};

pub(super) fn is_switched_off(mir: &Mir, op: OpId) -> bool {
    // A switch round all of a function's GPU work chooses a back end, which a build may well turn on.
    let is_aside = |guard: &Guard| {
        let mut work = mir.calls().filter(|(_, call)| call.is_vendor || call.is_launch());
        work.any(|(other, _)| mir.cfg.guards(mir.ops[other].block).iter().all(|it| it.block != guard.block))
    };
    mir.language == Language::C
        && mir.tests().any(|test| matches!(test, Test::Configured(_)))
        && mir.cfg.guards(mir.ops[op].block).iter().any(|guard| {
            needed_macro(mir, guard).is_some_and(|name| is_commented_out(mir.program, name) && is_aside(guard))
        })
}

/// The one macro that must be defined for a branch to be compiled.
fn needed_macro(mir: &Mir, guard: &Guard) -> Option<&'static str> {
    let End::Branch { condition, .. } = &mir.body.blocks[guard.block].end else { return None };
    let Condition::Configured(text) = **condition else { return None };
    let name = text.as_str().trim_start_matches("defined").trim_matches([' ', '(', ')']);
    (guard.outcome && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')).then_some(name)
}

fn is_commented_out(program: &dyn Program, name: &str) -> bool {
    let texts = program.files_naming(Language::C, name).into_iter().map(|file| program.text(file));
    let leads = texts.flat_map(|text| identifiers(text, name).filter_map(|at| text[..at].rsplit('\n').next()));
    let mut definitions = leads.map(str::trim).filter(|lead| lead.ends_with("define")).peekable();
    definitions.peek().is_some() && definitions.all(|lead| lead.starts_with('/'))
}
