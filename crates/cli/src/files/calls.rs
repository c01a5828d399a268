//! Finding GPU calls in text that is not parsed.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use gpulint_analysis::Models;
use gpulint_ir::Name;

/// The GPU calls that acquire and release.
pub(crate) struct GpuCalls<'a> {
    models: &'a Models,
    /// By their names in lower case.
    names: OnceLock<HashMap<String, &'static str>>,
}

impl<'a> GpuCalls<'a> {
    pub(crate) fn new(models: &'a Models) -> GpuCalls<'a> {
        GpuCalls { models, names: OnceLock::new() }
    }

    /// Each of their names that stands before `(`, in whatever case, with its place.
    pub(crate) fn find(&self, text: &str) -> impl Iterator<Item = (&'static str, Range<usize>)> {
        let names = self.names.get_or_init(|| {
            // `free` and `malloc` are modelled too, and say nothing about a GPU.
            let is_vendors = |name: &&str| name.contains(|c: char| c == '_' || c.is_ascii_uppercase());
            let calls = self.models.lifetime_calls();
            calls.iter().map(Name::as_str).filter(is_vendors).map(|name| (name.to_ascii_lowercase(), name)).collect()
        });
        before_brackets(text).filter_map(|at| Some((*names.get(&text[at.clone()].to_ascii_lowercase())?, at)))
    }
}

/// Where each name is that stands before `(`.
pub(crate) fn before_brackets(text: &str) -> impl Iterator<Item = Range<usize>> {
    let name = |at: usize| {
        let before = text[..at].trim_end();
        before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').len()..before.len()
    };
    memchr::memchr_iter(b'(', text.as_bytes()).map(name).filter(|name| !name.is_empty())
}
