//! GPU calls in the files that have no front end.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use gpulint_ir::Name;

use super::{extension, language_of, read};
use crate::workspace::Workspace;

/// Languages that call GPU APIs and have no front end.
const UNREAD: &[(&str, &[&str])] = &[
    (FORTRAN, &["cuf", "f", "f90", "f95", "f03", "f08"]),
    ("Objective-C", &["m", "mm"]),
    ("C#", &["cs"]),
    ("Go", &["go"]),
    ("Java", &["java"]),
    ("Julia", &["jl"]),
    ("Zig", &["zig"]),
    ("a notebook whose kernel is not Python", &["ipynb"]),
    ("an included fragment", &["inc"]),
];

const FORTRAN: &str = "Fortran";

/// What follows a source file's own extension when a build fills it in, as in `config.h.in`.
const TEMPLATES: &[&str] = &["in", "cmake", "j2", "jinja", "jinja2", "mako", "template", "tmpl", "tpl"];

pub(crate) struct Unread<'a> {
    workspace: &'a Workspace,
    /// The GPU calls that acquire and release, by their names in lower case.
    calls: OnceLock<HashMap<String, &'static str>>,
}

/// The first such call in a file.
pub(crate) struct UnreadCall {
    pub(crate) api: &'static str,
    pub(crate) range: Range<usize>,
    /// The whole file's.
    pub(crate) text: String,
    language: &'static str,
}

impl UnreadCall {
    pub(crate) fn reason(&self) -> String {
        format!("it calls `{}`, but gpulint does not read {}", self.api, self.language)
    }
}

impl<'a> Unread<'a> {
    pub(crate) fn new(workspace: &'a Workspace) -> Unread<'a> {
        Unread { workspace, calls: OnceLock::new() }
    }

    pub(crate) fn first_call(&self, disk: &Path) -> Option<UnreadCall> {
        let language = kind(disk)?;
        let text = match read::text(disk) {
            Err(reason) if reason == read::FOREIGN_KERNEL => read::stored_text(disk).ok()?,
            read => read.ok().filter(|_| language_of(disk).is_none())?,
        };
        let calls = self.calls.get_or_init(|| {
            // `free` and `malloc` are modelled too, and say nothing about a GPU.
            let is_vendors = |name: &&str| name.contains(|c: char| c == '_' || c.is_ascii_uppercase());
            let calls = self.workspace.config.models().lifetime_calls();
            calls.iter().map(Name::as_str).filter(is_vendors).map(|name| (name.to_ascii_lowercase(), name)).collect()
        });
        let (api, range) = memchr::memchr_iter(b'(', text.as_bytes()).find_map(|at| {
            let before = text[..at].trim_end();
            let word = before.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
            let api = calls.get(&word.to_ascii_lowercase()).filter(|&&api| language == FORTRAN || api == word)?;
            Some((*api, before.len() - word.len()..before.len()))
        })?;
        Some(UnreadCall { api, range, text, language })
    }
}

/// What to call a file that may hold GPU calls and has no front end.
pub(super) fn kind(path: &Path) -> Option<&'static str> {
    let extension = extension(path)?;
    if TEMPLATES.contains(&extension.as_str()) {
        let filled = Path::new(path.file_stem()?);
        return language_of(filled).map(|_| "a template").or_else(|| kind(filled));
    }
    UNREAD.iter().find(|(_, extensions)| extensions.contains(&extension.as_str())).map(|&(kind, _)| kind)
}
