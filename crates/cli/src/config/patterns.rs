//! Patterns of paths under the project root.

use std::path::Path;

use anyhow::Result;
use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Deserializer};

use crate::parsed::parsed;
use crate::{paths, terminal};

/// What a backslash may be there to escape.
const SPECIAL: [char; 12] = ['*', '?', '[', ']', '{', '}', ',', '\\', '/', '!', '#', ' '];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pattern(String);

impl Pattern {
    /// As in `.gitignore`, a name with no slash inside matches at any depth.
    fn glob(&self) -> Result<Glob, globset::Error> {
        let text = self.0.trim_end_matches('/');
        let anywhere = if text.contains('/') { "" } else { "**/" };
        let text = text.trim_start_matches("./").trim_start_matches('/');
        GlobBuilder::new(&format!("{anywhere}{text}")).literal_separator(true).backslash_escape(true).build()
    }

    /// With `/` for each backslash that has nothing to escape, as in a path from Windows.
    fn with_slashes(&self) -> Pattern {
        let (mut text, mut rest) = (String::new(), self.0.chars());
        while let Some(character) = rest.next() {
            match character {
                '\\' if rest.as_str().starts_with(SPECIAL) => text.extend(['\\'].into_iter().chain(rest.next())),
                '\\' => text.push('/'),
                _ => text.push(character),
            }
        }
        Pattern(text)
    }

    /// `tests\*.cu` is a valid pattern, but hardly for the name that it matches.
    fn warn_of_escaped_star(&self) {
        if self.0.contains("\\*") && !self.0.contains('/') {
            let pattern = terminal::escape(&self.0);
            terminal::warn(format_args!("in `{pattern}`, `\\*` matches only a `*`; write `/` between folders"));
        }
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Pattern, D::Error> {
        parsed(deserializer, Pattern::parse)
    }
}

impl Pattern {
    pub(super) fn parse(text: &str) -> Result<Pattern, String> {
        let pattern = Pattern(text.into());
        let fault = match pattern.glob() {
            Err(error) => error.kind().to_string(),
            Ok(_) if pattern.0.trim_matches('/').is_empty() => "it is empty".into(),
            Ok(_) if pattern.0.starts_with('!') => "patterns cannot be negated".into(),
            Ok(_) => return Ok(pattern),
        };
        Err(format!("bad pattern `{}`: {fault}", pattern.0))
    }
}

/// The pattern that matches one path under the root and no other.
pub(crate) fn literal(path: &str) -> String {
    format!("/{}", globset::escape(&paths::lossy(path)).replace('\\', "\\\\"))
}

/// A shell completes a path from the working folder. Taken from the root, that would silently match nothing.
fn completed(text: &str, root: &Path) -> Option<String> {
    let is_name = !text.trim_end_matches('/').contains('/');
    let is_from_root = !text.starts_with("..") && root.join(text.trim_start_matches('/')).exists();
    let disk = dunce::canonicalize(text).ok().filter(|disk| !is_name && !is_from_root && disk.starts_with(root))?;
    Some(literal(&paths::key(&disk, root)))
}

#[derive(Clone)]
pub(crate) struct Patterns(GlobSet);

impl Patterns {
    pub(super) fn new<'a>(patterns: impl IntoIterator<Item = &'a Pattern>) -> Result<Patterns> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            pattern.warn_of_escaped_star();
            set.add(pattern.glob()?);
            if let Some(Ok(glob)) = pattern.0.contains('\\').then(|| pattern.with_slashes().glob()) {
                set.add(glob);
            }
        }
        Ok(Patterns(set.build()?))
    }

    /// Those of the command line.
    pub(super) fn given(texts: &[String], root: &Path) -> Result<Patterns> {
        let parse = |text: &String| {
            let text = completed(text, root).unwrap_or_else(|| text.clone());
            Pattern::parse(&text).map_err(|fault| anyhow::anyhow!("--exclude: {fault}"))
        };
        Patterns::new(&texts.iter().map(parse).collect::<Result<Vec<_>>>()?)
    }

    /// Whether one matches the path or a folder above it.
    pub(crate) fn cover(&self, path: &str) -> bool {
        !self.0.is_empty()
            && paths::ancestors(&paths::lossy(path)).any(|path| !path.is_empty() && self.0.is_match(path))
    }
}
