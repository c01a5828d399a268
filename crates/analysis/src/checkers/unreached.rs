//! Code that nothing can run. A function with no caller is otherwise taken for a library's entry point.

use gpulint_ir::{FileId, Function, FunctionId, FunctionKind, Language, RecordId, Span};

use super::defect::{Defect, Fact, Wait};
use super::{Layers, programs};
use crate::heuristics;
use crate::index::identifiers;
use crate::resolve::LANGUAGES;

/// How many callers up it is asked whether they can run themselves.
const CLIMB: u8 = 3;
/// So many of a file's functions must be declared elsewhere to show that it has a header.
const DECLARED_SIBLINGS: usize = 3;

/// A leak or a stale error in a header that the project only carries along is not its maintainer's to fix.
pub(crate) fn by_provenance<'a>(layers: Layers, defect: Defect<'a>) -> Defect<'a> {
    let is_leak = matches!(
        defect.fact,
        Fact::Unreleased(_) | Fact::EarlyExit(_) | Fact::Overwritten(_) | Fact::Field(_) | Fact::StaleError(_)
    );
    let file = defect.at.file;
    defect.waits_if(Wait::Vendored, || is_leak && layers.index.is_vendored(file))
}

pub(super) fn is_unreached(layers: Layers, id: FunctionId) -> bool {
    layers.program.language(id.file) == Language::C && climb(layers, id, CLIMB)
}

fn climb(layers: Layers, id: FunctionId, left: u8) -> bool {
    let function = layers.program.function(id);
    if function.is_test {
        return function.name.split('.').any(|part| part.starts_with("DISABLED_"));
    }
    if is_never_included(layers, id.file) {
        return true;
    }
    if function.record.is_some() {
        return layers.resolver.record_of_function(id).is_some_and(|record| is_never_made(layers, record));
    }
    if function.kind != FunctionKind::Free || function.name.starts_with("operator") || layers.resolver.is_main(id) {
        return false;
    }
    let is_closed = is_in_test_program(layers, id.file) || is_left_out_of_header(layers, id);
    is_closed && left > 0 && {
        let callers = layers.index.callers(id);
        !callers.is_open() && callers.calls.iter().all(|call| call.mir.id == id || climb(layers, call.mir.id, left - 1))
    }
}

/// Even a header that is there for others to include has a test, a sample or another header that does.
fn is_never_included(layers: Layers, file: FileId) -> bool {
    let program = layers.program;
    let name = program.path(file).rsplit('/').next().unwrap_or_default();
    // An include that was not followed, or a build from a string, still spells the name.
    let is_spelt = || {
        let stem = name.split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap_or_default();
        let spells = |other: FileId| other != file && program.text(other).contains(name);
        LANGUAGES.into_iter().any(|language| program.files_naming(language, stem).into_iter().any(spells))
    };
    program.is_header(file) && program.includers(file) == [file] && layers.index.has_sources() && !is_spelt()
}

/// Whether a class has no users out of sight, and only its own code names it.
fn is_never_made(layers: Layers, id: RecordId) -> bool {
    let (program, record) = (layers.program, layers.program.record(id));
    let members = layers.resolver.members(id).iter().map(|&member| program.function(member));
    let is_used_in = |file: FileId| {
        let text = program.text(file);
        let is_own = |at: usize| {
            let holds = |span: Span| span.file == file && (span.start..span.end).contains(&(at as u32));
            holds(record.span) || members.clone().any(|member| holds(member.span))
        };
        uses(text, &record.name).any(|at| !is_own(at))
    };
    // What it declares itself, such as a static member that registers it, may be all that it takes.
    let has_way_in = members.clone().any(|it| it.is_test || it.kind == FunctionKind::Free);
    !has_way_in
        && record.bases.iter().all(|base| base.args.is_empty())
        && !record.name.starts_with('$')
        && !program.files_naming(Language::C, &record.name).into_iter().any(is_used_in)
        && (is_in_test_program(layers, id.file) || programs::is_in_program(layers, id.file))
}

/// A test or a sample whose `main` or test cases are in sight has no other way in.
fn is_in_test_program(layers: Layers, file: FileId) -> bool {
    let is_root = |id: FunctionId| layers.program.function(id).is_test || layers.resolver.is_main(id);
    heuristics::is_test_or_sample(layers.program.path(file))
        && layers.program.includers(file).into_iter().any(|user| layers.resolver.functions_of(user).any(is_root))
}

/// C++ code cannot call what no header declares. Other languages can, but only through C's linkage.
fn is_left_out_of_header(layers: Layers, id: FunctionId) -> bool {
    let (program, file, function) = (layers.program, id.file, layers.program.function(id));
    let is_declared = |function: &Function| {
        let mut others = program.files_naming(Language::C, &function.name).into_iter().filter(|&other| other != file);
        others.any(|other| uses(program.text(other), &function.name).next().is_some())
    };
    let mut siblings = program.items(file).functions.iter().filter(|it| it.record.is_none() && !it.internal);
    program.includers(file) == [file]
        && (function.internal || !programs::has_c_linkage(layers, id) && !is_declared(function))
        && siblings.by_ref().filter(|it| is_declared(it)).nth(DECLARED_SIBLINGS - 1).is_some()
}

/// The offsets of a word, but for those in a line's comment or an `#include`.
fn uses<'t>(text: &'t str, word: &'t str) -> impl Iterator<Item = usize> + 't {
    let is_aside = |lead: &str| lead.contains("//") || lead.starts_with("#include");
    identifiers(text, word).filter(move |&at| !text[..at].rsplit('\n').next().is_some_and(is_aside))
}
