//! Which of the functions that make tensors are worth reading. Tensors are everywhere, and matter only to a function
//! that takes an address or fills a cache.

use gpulint_ir::{FileId, FunctionId, Language, Program};

use super::Layers;
use crate::heuristics;
use crate::index::Search;
use crate::models::Role;

pub(crate) struct TensorUsers {
    makers: Search,
    pointers: Search,
}

impl TensorUsers {
    pub(crate) fn new(layers: Layers, language: Language) -> TensorUsers {
        let makers = layers.index.using(language, |api| api.is(Role::Tensor) || api.is(Role::MayCopy));
        TensorUsers { makers, pointers: layers.index.using(language, |api| api.is(Role::RawPointer)) }
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = FileId> {
        self.makers.files()
    }

    pub(crate) fn functions_in(&self, layers: Layers, file: FileId) -> Vec<FunctionId> {
        if !self.makers.holds(file) {
            return Vec::new();
        }
        let (program, takers) = (layers.program, layers.index.functions_in(&self.pointers, file));
        if takers.is_empty() && !may_fill(program, file, program.text(file)) && !may_memoise(program, file) {
            return Vec::new();
        }
        let mut makers = layers.index.functions_in(&self.makers, file);
        makers.retain(|&id| takers.binary_search(&id).is_ok() || may_cache(program, id));
        makers
    }
}

/// Whether a function's text puts something under a key in a field or a global, or has its results cached.
pub(super) fn may_cache(program: &dyn Program, id: FunctionId) -> bool {
    let function = program.function(id);
    may_fill(program, id.file, program.snippet(function.span))
        || function.attributes.iter().any(|it| it.name.ends_with("cache")) && may_memoise(program, id.file)
}

fn may_memoise(program: &dyn Program, file: FileId) -> bool {
    program.file_names(file, "functools") && !heuristics::is_test_or_sample(program.path(file))
}

fn may_fill(program: &dyn Program, file: FileId, code: &str) -> bool {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let lasts = |root: &str| matches!(root, "self" | "cls") || !program.lookup(file, &[], root.into()).is_empty();
    let fills = |line: &str| {
        let Some((target, rest)) = line.trim_start().split_once('[') else { return line.contains(".setdefault(") };
        let assigns = |(at, _): (usize, &str)| {
            let after = rest[at + 1..].trim_start();
            after.starts_with('=') && !after.starts_with("==")
        };
        // A slice writes into a tensor, and a literal is one key.
        let key = rest.match_indices(']').find(|&it| assigns(it)).map(|(at, _)| &rest[..at]);
        key.is_some_and(|key| {
            !key.contains(':') && !key.starts_with(|first: char| first.is_ascii_digit() || "'\".".contains(first))
        }) && target
            .rsplit(' ')
            .next()
            .and_then(|name| name.split(|it| !is_word(it)).next())
            .is_some_and(|root| !root.is_empty() && lasts(root))
    };
    !heuristics::is_test_or_sample(program.path(file)) && lines_that_may_fill(code).any(fills)
}

/// Those with `] =` or `.setdefault(`. Going through the others would take most of the time.
fn lines_that_may_fill(code: &str) -> impl Iterator<Item = &str> {
    let closers = memchr::memchr_iter(b']', code.as_bytes()).filter(|at| code[at + 1..].trim_start().starts_with('='));
    let mut latest = 0..0;
    closers.chain(memchr::memmem::find_iter(code.as_bytes(), ".setdefault(")).filter_map(move |at| {
        let start = (!latest.contains(&at)).then(|| code[..at].rfind('\n').map_or(0, |end| end + 1))?;
        let line = code[start..].lines().next()?;
        latest = start..start + line.len();
        Some(line)
    })
}
