//! What stays the same about a finding while the code around it changes.
//!
//! Baselines and code-scanning services store fingerprints, so their ingredients must not change.

use std::collections::HashMap;

use gpulint_ir::comments;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::diagnostic::{Diagnostic, Location};
use crate::paths;

/// Gives each finding its fingerprint. They must be in report order, which numbers those that are otherwise alike.
pub(crate) fn assign<'a>(diagnostics: impl IntoIterator<Item = &'a mut Diagnostic>) {
    let mut seen: HashMap<u64, usize> = HashMap::new();
    for diagnostic in diagnostics {
        let hash = hash(diagnostic, &paths::lossy(&diagnostic.location.source.path));
        let twins = seen.entry(hash).or_default();
        diagnostic.fingerprint = format!("{:016x}", hash.wrapping_add(*twins as u64));
        *twins += 1;
    }
}

fn hash(Diagnostic { rule, location, container, symbol, .. }: &Diagnostic, path: &str) -> u64 {
    xxh3_64([rule.name, path, container, symbol, &words(location)].join("\0").as_bytes())
}

/// The flagged code without what formatters change: spaces, comments, quotes, brackets and trailing commas.
fn words(location: &Location) -> String {
    let mut code = location.text().to_owned();
    for comment in comments::find(&code, location.source.language).into_iter().rev() {
        // The flagged code may itself be a comment.
        if comment.start > 0 {
            code.replace_range(comment, "");
        }
    }
    code.retain(char::is_alphanumeric);
    code
}

/// A finding, remembered without its line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Known {
    /// Relative to the project root, or in a baseline's file to a folder that may be above it.
    pub(crate) path: String,
    pub(crate) rule: String,
    container: String,
    symbol: String,
    fingerprint: String,
}

impl Known {
    pub(crate) fn of(diagnostic: &Diagnostic) -> Known {
        Known {
            path: paths::lossy(&diagnostic.location.source.path).into(),
            rule: diagnostic.rule.name.into(),
            container: diagnostic.container.clone(),
            symbol: diagnostic.symbol.clone(),
            fingerprint: diagnostic.fingerprint.clone(),
        }
    }

    /// As a check of a wider project, in which the root is this folder, would know it.
    pub(crate) fn under(folder: &str, diagnostic: &Diagnostic) -> Known {
        let known = Known::of(diagnostic);
        let Some(own) = u64::from_str_radix(&known.fingerprint, 16).ok().filter(|_| !folder.is_empty()) else {
            return known;
        };
        let (path, twins) = (format!("{folder}/{}", known.path), own.wrapping_sub(hash(diagnostic, &known.path)));
        Known { fingerprint: format!("{:016x}", hash(diagnostic, &path).wrapping_add(twins)), path, ..known }
    }

    pub(crate) fn at(self, path: String) -> Known {
        Known { path, ..self }
    }

    fn loosely(self) -> Known {
        Known { fingerprint: String::new(), ..self }
    }
}

/// Removes one finding for each known one, and gives back the known ones that are left, without their fingerprints.
///
/// Fingerprints pair off first. What is left pairs off by rule, file, function and variable, so that editing the
/// arguments of a flagged call does not make an old finding new.
pub(crate) fn subtract(diagnostics: &mut Vec<Diagnostic>, known: impl IntoIterator<Item = Known>) -> Vec<Known> {
    let mut exact: HashMap<Known, usize> = HashMap::new();
    for known in known {
        *exact.entry(known).or_default() += 1;
    }
    diagnostics.retain(|diagnostic| !take(&mut exact, &Known::of(diagnostic)));
    let mut loose: HashMap<Known, usize> = HashMap::new();
    for (known, count) in exact {
        *loose.entry(known.loosely()).or_default() += count;
    }
    diagnostics.retain(|diagnostic| !take(&mut loose, &Known::of(diagnostic).loosely()));
    loose.into_iter().flat_map(|(known, count)| std::iter::repeat_n(known, count)).collect()
}

fn take(counts: &mut HashMap<Known, usize>, known: &Known) -> bool {
    counts.get_mut(known).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
}
