//! Whether handles can cross a reference, judged from text that is not parsed.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use gpulint_ir::{Language, plain};

use super::targets::Target;
use super::text;
use crate::files::{GpuCalls, before_brackets};
use crate::paths;
use crate::workspace::Workspace;

type Names = BTreeSet<String>;

/// The functions that a target offers from files that acquire or release.
pub(super) struct Wrappers<'a> {
    workspace: &'a Workspace,
    language: Language,
    calls: GpuCalls<'a>,
    by_target: Mutex<HashMap<&'a str, Arc<OnceLock<Names>>>>,
}

impl<'a> Wrappers<'a> {
    pub(super) fn new(workspace: &'a Workspace, language: Language) -> Wrappers<'a> {
        Wrappers { workspace, language, calls: GpuCalls::new(workspace.config.models()), by_target: Mutex::default() }
    }

    /// Whether the file calls any of the target's, which lies among `neighbours`.
    pub(super) fn are_called(&self, file: &str, target: Target<'a>, neighbours: &[&str]) -> bool {
        let cell =
            self.by_target.lock().unwrap_or_else(PoisonError::into_inner).entry(target.file).or_default().clone();
        let wrappers = cell.get_or_init(|| self.of(target, neighbours));
        !wrappers.is_empty() && {
            let text = text(self.workspace, file);
            let called =
                BTreeSet::from_iter(before_brackets(&text).map(|at| &text[at]).filter(|&it| wrappers.contains(it)));
            !called.is_empty() && {
                let own = self.declared_in(&text);
                called.into_iter().any(|name| !own.contains(name))
            }
        }
    }

    fn of(&self, target: Target<'a>, neighbours: &[&str]) -> Names {
        let stem = |path| paths::split(path).1.split('.').next();
        let implements = |file| match self.language {
            Language::C => stem(file) == stem(target.file),
            _ => file == target.file || paths::is_within(file, target.path),
        };
        let texts = neighbours.iter().filter(|&&file| implements(file)).map(|file| text(self.workspace, file));
        let names = Names::from_iter(texts.filter(|it| self.has_handles(it)).flat_map(|it| self.declared_in(&it)));
        if self.language != Language::C || names.is_empty() {
            return names;
        }
        &names & &self.declared_in(&text(self.workspace, target.file))
    }

    /// A copy of a vendor's header names the same calls, but only to declare them.
    fn has_handles(&self, text: &str) -> bool {
        let calls = |code: &str| {
            self.calls.find(code).any(|(api, at)| *api == code[at.clone()] && !follows_type(&code[..at.start]))
        };
        self.calls.find(text).next().is_some() && calls(&plain(text, self.language))
    }

    fn declared_in(&self, text: &str) -> Names {
        let keywords: &[&str] = match self.language {
            Language::C => {
                let code = plain(text, Language::C);
                let names = before_brackets(&code).filter(|at| follows_type(&code[..at.start])).map(|at| &code[at]);
                return names.filter(|name| !["defined", "sizeof"].contains(name)).map(String::from).collect();
            }
            Language::Python => &["def ", "class ", "cdef class "],
            Language::Rust => &["pub fn ", "pub unsafe fn "],
        };
        let heads = text.lines().filter_map(|line| keywords.iter().find_map(|keyword| line.strip_prefix(keyword)));
        heads.filter_map(|head| head.split(['(', ':', '<']).next()).map(String::from).collect()
    }
}

/// Whether a function's name after this code is being declared.
fn follows_type(code: &str) -> bool {
    let code = code.trim_end_matches(' ');
    code.ends_with(|last: char| last.is_alphanumeric() || last == '_' || last == '*')
        && !["return", "else", "#endif"].iter().any(|keyword| code.ends_with(keyword))
}
