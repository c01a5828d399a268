//! Code that a build may leave out: what a developer has switched off by commenting out a `#define` or by
//! `#undef`, as is done for timing and tracing, and a release that has a switch of its own.

use gpulint_ir::{Condition, End, Language, Name, Program};

use super::Layers;
use crate::index::identifiers;
use crate::mir::{Guard, Mir, OpId, Scope, Test};
use crate::ownership::{Group, OwningRecord};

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

/// Whether a destructor's release stands under an `#if` that an acquisition does not, so that a build can leave out
/// the release alone.
pub(super) fn has_optional_release<'a>(layers: Layers<'a>, owner: &OwningRecord) -> bool {
    let (mir, release) = (layers.index.mirs.of(owner.destructor), owner.release.op);
    let switches = |mir: &Mir, op: OpId| {
        Vec::from_iter(mir.cfg.guards(mir.ops[op].block).iter().filter_map(|guard| configuration(mir, guard)))
    };
    let own = switches(mir, release);
    if own.is_empty() || layers.deallocators.sites(mir).iter().any(|it| mir.are_alternatives(it.op, release)) {
        return false;
    }
    let holdings = layers.owners.of(Group::Scope(Scope::Record(owner.record))).iter();
    let mut lives = holdings.filter(|it| it.store.owner.name == owner.field).flat_map(|it| &it.lives);
    lives.any(|life| switches(life.mir, life.site.op).is_empty())
}

/// The text of a preprocessor condition.
fn configuration(mir: &Mir, guard: &Guard) -> Option<Name> {
    let End::Branch { condition, .. } = &mir.body.blocks[guard.block].end else { return None };
    if let Condition::Configured(text) = **condition { Some(text) } else { None }
}

/// The one macro that must be defined for a branch to be compiled.
fn needed_macro(mir: &Mir, guard: &Guard) -> Option<&'static str> {
    let name = configuration(mir, guard)?.as_str().trim_start_matches("defined").trim_matches([' ', '(', ')']);
    (guard.outcome && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')).then_some(name)
}

fn is_commented_out(program: &dyn Program, name: &str) -> bool {
    let files = program.files_naming(Language::C, name);
    let any = |test| files.iter().any(|&file| program.search_text(file, name, test));
    any(|program, file, name| directives(program.text(file), name).next().is_some())
        && !any(|program, file, name| {
            directives(program.text(file), name).any(|it| !it.starts_with('/') && it != "#undef")
        })
}

/// What leads up to the name on each line that defines or undefines it, in a comment or not.
fn directives<'t>(text: &'t str, name: &'t str) -> impl Iterator<Item = &'t str> {
    let leads = identifiers(text, name).filter_map(|at| text[..at].rsplit('\n').next());
    leads.map(str::trim).filter(|lead| lead.ends_with("define") || *lead == "#undef")
}
