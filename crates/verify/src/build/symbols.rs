//! Finding the project's file that defines a symbol.

use std::cmp::Reverse;

use gpulint_ir::{FileId, ItemId, Name, last_segment};

use crate::code::Project;

/// Files to try for one symbol. Projects define a name once for each back end or program.
const MAX_CANDIDATES: usize = 3;

pub(super) struct Definition {
    /// Likeliest first.
    pub(super) files: Vec<FileId>,
    /// A run that reads missing data gets zeros, where one that calls a missing function stops.
    pub(super) is_data: bool,
}

/// `a::b` for the start of a mangled name. For a constructor, an operator or a member of a template it is the class.
pub(super) fn readable(symbol: &str) -> String {
    demangled(symbol).0
}

/// With what follows the names.
fn demangled(symbol: &str) -> (String, &str) {
    let Some(mut rest) = symbol.strip_prefix("_Z") else { return (symbol.into(), "") };
    let names = rest.trim_start_matches(|c: char| c.is_ascii_uppercase());
    let is_nested = rest[..rest.len() - names.len()].contains('N');
    let mut parts = Vec::new();
    rest = names;
    while (is_nested || parts.is_empty())
        && let Some((digits, after)) = rest.find(|c: char| !c.is_ascii_digit()).map(|end| rest.split_at(end))
        && let Some((part, after)) = digits.parse().ok().and_then(|length| after.split_at_checked(length))
    {
        parts.push(part);
        rest = after;
    }
    (if parts.is_empty() { symbol.into() } else { parts.join("::") }, rest)
}

pub(super) fn definition(project: &Project, from: FileId, symbol: &str) -> Definition {
    let (program, (path, rest)) = (project.program, demangled(symbol));
    let items = |path: &str| program.lookup(from, &[], Name::from(path));
    let files_of = |item: &ItemId| match *item {
        ItemId::Function(id) => vec![id.file],
        ItemId::Global(id) if !program.global(id).is_declaration => vec![id.file],
        ItemId::Record(id) => program.members(id).into_iter().map(|member| member.file).collect(),
        _ => Vec::new(),
    };
    let (named, name) = (items(&path), last_segment(Name::from(path.as_str())));
    let methods = program.methods_named(Name::from(name)).into_iter().filter(|&id| {
        program.function(id).record.is_some_and(|record| path.contains(&format!("{record}::")) || record == name)
    });
    let mut files: Vec<_> = named.iter().flat_map(files_of).chain(methods.map(|id| id.file)).collect();
    // A static field, or a method that a macro defines, lies with the rest of its class.
    if let Some((class, _)) = path.rsplit_once("::").filter(|_| files.iter().all(|&it| program.includes(from, it))) {
        files.extend(items(class).iter().flat_map(files_of));
    }
    // A template is instantiated, and an inline file compiled, by the source that includes it.
    let sources = |file: FileId| if project.is_source(file) { vec![file] } else { project.including_sources(file) };
    let mut files: Vec<_> = files.into_iter().filter(|&file| !program.includes(from, file)).flat_map(sources).collect();
    files.retain(|&file| !program.includes(from, file));
    files.sort_by_key(|&file| (Reverse(project.nearness(file, from)), file));
    files.dedup();
    files.truncate(MAX_CANDIDATES);
    let has_no_signature = symbol.starts_with("_Z") && ["", "E", "B5cxx11", "B5cxx11E"].contains(&rest);
    let is_data =
        symbol.starts_with("_ZT") || has_no_signature || named.iter().any(|it| matches!(it, ItemId::Global(_)));
    Definition { files, is_data }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_names_of_a_symbol() {
        assert_eq!(demangled("_ZNK3gpu4Pool4takeEi"), ("gpu::Pool::take".into(), "Ei"));
        assert_eq!(demangled("_Z4take4Pool"), ("take".into(), "4Pool"));
        assert_eq!(demangled("_ZTVN3gpu4PoolE"), ("gpu::Pool".into(), "E"));
        assert_eq!(demangled("take"), ("take".into(), ""));
    }
}
