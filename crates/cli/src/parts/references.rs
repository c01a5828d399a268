//! The headers, modules and crates that a file names, found by searching its text.

use gpulint_ir::Language;
use memchr::memmem;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Reference {
    /// With `/`, and for a module with no extension.
    pub(super) path: String,
    /// Whether it is first sought from the file's own folder.
    pub(super) is_relative: bool,
}

/// Each is given once.
pub(super) fn of(text: &str, language: Language) -> Vec<Reference> {
    let mut found = match language {
        Language::C => Vec::from_iter(lines_with(text, "include").filter_map(include)),
        Language::Python => Vec::from_iter(lines_with(text, "import").flat_map(imports)),
        Language::Rust => Vec::from_iter(crates(text)),
    };
    found.sort_unstable();
    found.dedup();
    found
}

fn lines_with<'a>(text: &'a str, word: &'static str) -> impl Iterator<Item = &'a str> {
    let (bytes, mut end) = (text.as_bytes(), 0);
    memmem::find_iter(bytes, word).filter_map(move |at| {
        let start = (at >= end).then(|| memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |before| before + 1))?;
        end = memchr::memchr(b'\n', &bytes[at..]).map_or(text.len(), |length| at + length);
        Some(text[start..end].trim_start())
    })
}

fn include(line: &str) -> Option<Reference> {
    let rest = line.strip_prefix('#')?.trim_start().strip_prefix("include")?.trim_start();
    let written = rest.strip_prefix(['"', '<'])?.split(['"', '>']).next()?;
    Some(Reference { path: written.replace('\\', "/"), is_relative: rest.starts_with('"') })
}

/// A folder needs no `__init__.py` to be imported, so each of `a`, `a/b` and `a/b/c` may be the outermost module.
fn imports(line: &str) -> Vec<Reference> {
    let modules: Vec<String> = match line.split_once([' ', '\t']) {
        Some(("import" | "cimport", rest)) => rest.split(',').map(|it| it.trim_start().into()).collect(),
        Some(("from", rest)) => match rest.split_once("import ") {
            Some((module, names)) => {
                let module = module.split_whitespace().next().unwrap_or_default();
                let dot = if module.ends_with('.') { "" } else { "." };
                names.split(',').map(|name| format!("{module}{dot}{}", name.trim_start_matches([' ', '(']))).collect()
            }
            None => Vec::new(),
        },
        _ => Vec::new(),
    };
    let mut found = Vec::new();
    for written in &modules {
        let rest = written.trim_start_matches('.');
        let dots = written.len() - rest.len();
        let mut path = "../".repeat(dots.saturating_sub(1));
        for name in rest.split(|it| !is_letter(it) && it != '.').next().unwrap_or_default().split_terminator('.') {
            found.push(Reference { path: path.clone() + name, is_relative: dots > 0 });
            path = path + name + "/";
        }
    }
    found
}

/// The first segment of each path, though it may be a module or a type.
fn crates(text: &str) -> impl Iterator<Item = Reference> {
    memmem::find_iter(text.as_bytes(), "::").filter_map(|at| {
        let before = text[..at].trim_end_matches(is_letter);
        let is_first = !before.strip_suffix("::").is_some_and(|outer| outer.ends_with(is_letter));
        is_first.then(|| Reference { path: text[before.len()..at].into(), is_relative: false })
    })
}

fn is_letter(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}
