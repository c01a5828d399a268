//! Whether code belongs to a program, which has no callers but its own, or to a library, which has users out of sight.

use gpulint_ir::{FileId, FunctionId, Language};

use super::Layers;
use crate::heuristics;

/// Whether a C-family file is part of a program. A program's `main` lies above its parts. A library's tools may
/// too, but then it has samples that show others how to call it.
pub(super) fn is_in_program(layers: Layers, part: FileId) -> bool {
    let program = layers.program;
    let is_above = |file: FileId| {
        let path = program.path(file);
        program.path(part).starts_with(path.trim_end_matches(|letter| letter != '/'))
            && !heuristics::is_test_or_sample(path)
            && layers.index.has_main(file)
    };
    let is_sample = |file: FileId| heuristics::is_sample(program.path(file)) && layers.index.has_main(file);
    let is_below_main = || {
        let mains = program.files_naming(Language::C, "main");
        mains.iter().copied().any(is_above) && !mains.into_iter().any(is_sample)
    };
    program.language(part) == Language::C && (layers.index.has_main(part) || is_below_main())
}

/// Whether only the program's own code can call a function. Another language reaches one through C's linkage or a
/// binding's macro, and a framework through a virtual method of its own.
pub(super) fn is_closed(layers: Layers, id: FunctionId) -> bool {
    let function = layers.program.function(id);
    let is_frameworks = || {
        let own = layers.resolver.record_of_function(id);
        function.is_virtual && own.is_none_or(|own| layers.resolver.interface(own, function.name) == own)
    };
    !function.name.contains('.')
        && (function.record.is_some() || !has_c_linkage(layers, id))
        && !is_frameworks()
        && is_in_program(layers, id.file)
}

/// Whether a free function may have it, by its own file or by one that declares it.
pub(super) fn has_c_linkage(layers: Layers, id: FunctionId) -> bool {
    let (program, function) = (layers.program, layers.program.function(id));
    let gives_it = |file: FileId| {
        program.includes(id.file, file)
            && program.file_names(file, "extern")
            && program.search_text(file, "extern \"C\"", |program, file, words| program.text(file).contains(words))
    };
    !function.internal
        && (program.path(id.file).ends_with(".c")
            || program.files_naming(Language::C, &function.name).into_iter().any(gives_it))
}
