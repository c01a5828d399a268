//! Code that nothing can run. A function with no caller is otherwise taken for a library's entry point.

use gpulint_ir::{FileId, Function, FunctionId, FunctionKind, Language};

use super::Layers;
use super::defect::{Defect, Fact, Wait};
use crate::heuristics;
use crate::index::identifiers;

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
    if function.kind != FunctionKind::Free || function.record.is_some() || layers.resolver.is_main(id) {
        return false;
    }
    let is_closed = is_in_test_program(layers, id.file) || is_left_out_of_header(layers, id.file, function);
    is_closed && left > 0 && {
        let callers = layers.index.callers(id);
        !callers.is_open && callers.calls.iter().all(|call| call.mir.id == id || climb(layers, call.mir.id, left - 1))
    }
}

/// A test or a sample whose `main` or test cases are in sight has no other way in.
fn is_in_test_program(layers: Layers, file: FileId) -> bool {
    let is_root = |id: FunctionId| layers.program.function(id).is_test || layers.resolver.is_main(id);
    heuristics::is_test_or_sample(layers.program.path(file))
        && layers.program.includers(file).into_iter().any(|user| layers.resolver.functions_of(user).any(is_root))
}

/// C++ code cannot call what no header declares. Other languages can, but only through C's linkage.
fn is_left_out_of_header(layers: Layers, file: FileId, function: &Function) -> bool {
    let program = layers.program;
    let is_declared = |function: &Function| {
        let mut others = program.files_naming(Language::C, &function.name).into_iter().filter(|&other| other != file);
        others.any(|other| is_in_code(program.text(other), &function.name))
    };
    let has_c_linkage = || program.path(file).ends_with(".c") || program.text(file).contains("extern \"C\"");
    let mut siblings = program.items(file).functions.iter().filter(|it| it.record.is_none() && !it.internal);
    program.includers(file) == [file]
        && (function.internal || !has_c_linkage() && !is_declared(function))
        && siblings.by_ref().filter(|it| is_declared(it)).nth(DECLARED_SIBLINGS - 1).is_some()
}

/// Whether the word is on a line that is not commented out.
fn is_in_code(text: &str, word: &str) -> bool {
    identifiers(text, word).any(|at| !text[..at].rsplit('\n').next().is_some_and(|line| line.contains("//")))
}
