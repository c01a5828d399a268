//! GPU calls in the files that have no front end.

use std::ops::Range;
use std::path::Path;

use super::{GpuCalls, extension, language_of, read};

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

/// The first call in such a file that acquires or releases.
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

    pub(crate) fn first_in(disk: &Path, calls: &GpuCalls<'_>) -> Option<UnreadCall> {
        let language = kind(disk)?;
        let text = match read::text(disk) {
            Err(reason) if reason == read::FOREIGN_KERNEL => read::stored_text(disk).ok()?,
            read => read.ok().filter(|_| language_of(disk).is_none())?,
        };
        let (api, range) = calls.find(&text).find(|(api, at)| language == FORTRAN || **api == text[at.clone()])?;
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
