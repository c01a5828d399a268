//! A project's settings, from `gpulint.toml` or `pyproject.toml` and the command line.

mod file;
mod patterns;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use gpulint_analysis::{Models, Rule, Severity};
use gpulint_frontend::Options;
use toml::Spanned;

use crate::rules::{self, RuleName};
use crate::selection::Selection;
use crate::{decode, paths};
pub(crate) use file::schema;
use file::{ConfigFile, Ignored, Pyproject};
pub(crate) use patterns::{Patterns, literal};

pub(crate) const FILE_NAME: &str = "gpulint.toml";
pub(crate) const PYPROJECT: &str = "pyproject.toml";

/// A model of a whole library may have many names that one project does not use. Later ones share a line.
const MAX_UNMATCHED: usize = 5;

pub(crate) struct Config {
    enabled: BTreeSet<RuleName>,
    pub(crate) pedantic: bool,
    severities: BTreeMap<RuleName, Severity>,
    exclude: Patterns,
    /// What `--exclude` leaves out of this run alone.
    pub(crate) left_out: Patterns,
    per_path_ignores: Vec<(Patterns, Vec<Ignored>)>,
    pub(crate) baseline: Option<PathBuf>,
    models: &'static Models,
    model_files: Vec<Origin>,
    pub(crate) defines: Vec<(String, String)>,
    pub(crate) include_folders: Vec<String>,
    is_cython_3: Option<bool>,
}

static BUILT_IN: LazyLock<Models> = LazyLock::new(Models::builtin);

/// The built-in models with a project's own. Summaries point into them and outlast a reading of the settings, so each
/// distinct set lives as long as the process.
fn models_with(files: &[Origin]) -> Result<&'static Models> {
    static LOADED: Mutex<BTreeMap<Vec<String>, &Models>> = Mutex::new(BTreeMap::new());
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    match loaded.entry(files.iter().map(|file| file.text.clone()).collect()) {
        _ if files.is_empty() => Ok(&BUILT_IN),
        Entry::Occupied(known) => Ok(known.get()),
        Entry::Vacant(new) => {
            let mut models = BUILT_IN.clone();
            for file in files {
                models.add(&file.text).map_err(|error| file.error(error.range, &error.message))?;
            }
            Ok(new.insert(Box::leak(Box::new(models))))
        }
    }
}

impl Config {
    pub(crate) fn load(root: &Path, selection: &Selection) -> Result<Config> {
        let (origin, file) = selection.reading.config.as_deref().map_or_else(|| read(root), read_named)?;
        let mut model_files = Vec::new();
        for name in &file.models {
            let path = origin.beside(name.get_ref());
            let text = decode::read(&path).map_err(|error| origin.error(Some(name.span()), &error.to_string()))?;
            model_files.push(Origin { path, text });
        }
        let models = models_with(&model_files)?;
        let include_folders = file.include_folders.iter().map(|folder| include_folder(root, folder, &origin));
        let include_folders = include_folders.collect::<Result<_>>()?;
        let per_path =
            file.per_path_ignores.iter().map(|(pattern, rules)| Ok((Patterns::new([pattern])?, rules.clone())));
        Ok(Config {
            enabled: enabled(&file, selection),
            pedantic: file.pedantic || selection.pedantic,
            severities: file.severity.iter().map(|(&rule, &level)| (rule, level.into())).collect(),
            exclude: Patterns::new(&file.exclude)?,
            left_out: Patterns::given(&selection.reading.exclude, root)?,
            per_path_ignores: per_path.collect::<Result<_>>()?,
            baseline: file.baseline.map(|name| origin.beside(&name)),
            models,
            model_files,
            defines: file.defines.iter().map(|define| (define.name.clone(), define.value.clone())).collect(),
            include_folders,
            is_cython_3: is_cython_3(root),
        })
    }

    pub(crate) fn models(&self) -> &'static Models {
        self.models
    }

    /// The project's own model files, in the order in which they follow the built-in ones.
    pub(crate) fn model_paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.model_files.iter().map(|model| model.path.as_path())
    }

    pub(crate) fn options(&self) -> Options {
        let (defines, include_folders) = (self.defines.clone(), self.include_folders.clone());
        Options { reserved: self.models().reserved_names(), defines, include_folders, is_cython_3: self.is_cython_3 }
    }

    /// Whether the rule is on for a path under the root.
    pub(crate) fn enables(&self, rule: &'static Rule, path: &str) -> bool {
        let ignores = |(patterns, ignored): &(Patterns, Vec<Ignored>)| {
            ignored.iter().any(|ignored| ignored.covers(rule)) && patterns.cover(path)
        };
        self.enabled.contains(&RuleName(rule)) && !self.per_path_ignores.iter().any(ignores)
    }

    /// Whether a path under the root is not to be read.
    pub(crate) fn excludes(&self, path: &str) -> bool {
        self.exclude.cover(path) || self.left_out.cover(path)
    }

    /// Whether `per-path-ignores` turns every rule off for a path under the root.
    pub(crate) fn silences(&self, path: &str) -> bool {
        let is_all = |ignored: &Ignored| matches!(ignored, Ignored::All);
        self.per_path_ignores.iter().any(|(patterns, ignored)| ignored.iter().any(is_all) && patterns.cover(path))
    }

    /// The names in the project's models that no source spells. `occurs` looks for an identifier.
    pub(crate) fn unmatched_names(&self, occurs: impl Fn(&str) -> bool) -> BTreeSet<String> {
        self.model_files.iter().flat_map(|model| Models::unmatched(&model.text, &occurs).unwrap_or_default()).collect()
    }

    /// A warning for each of those names, at its place.
    pub(crate) fn warnings_of(&self, unmatched: &BTreeSet<String>) -> Vec<String> {
        let mut warnings = Vec::new();
        for model in &self.model_files {
            let mut names = Models::unmatched(&model.text, |_| false).unwrap_or_default();
            names.retain(|name| unmatched.contains(name));
            names.sort_by_cached_key(|name| model.find(name).map(|range| range.start));
            let rest = names.split_off(names.len().min(MAX_UNMATCHED));
            let warn =
                |name: &String| model.error(model.find(name), &format!("`{name}` matches nothing in the project"));
            warnings.extend(names.iter().map(|name| warn(name).to_string()));
            if !rest.is_empty() {
                let message = format!("these match nothing either: `{}`", rest.join("`, `"));
                warnings.push(model.error(None, &message).to_string());
            }
        }
        warnings
    }

    pub(crate) fn severity(&self, rule: &'static Rule) -> Severity {
        self.severities.get(&RuleName(rule)).copied().unwrap_or(rule.severity)
    }
}

/// What the project's build requirements say. A build installs the newest version that they admit.
fn is_cython_3(root: &Path) -> Option<bool> {
    let text = decode::read(Some(&root.join(PYPROJECT)).filter(|path| path.is_file())?).ok()?;
    let file: toml::Table = text.contains("ython").then(|| text.parse().ok())??;
    gpulint_frontend::admits_cython_3(&file.get("build-system")?.get("requires")?.to_string(), false)
}

/// The files that a project's settings are or name, each with what it is. Broken settings name none.
pub(crate) fn files_in_use(root: &Path) -> Vec<(PathBuf, &'static str)> {
    let mut files = vec![(root.join(FILE_NAME), "settings"), (root.join(PYPROJECT), "settings")];
    if let Ok((_, file)) = read(root) {
        files.extend(file.models.iter().map(|name| (root.join(name.get_ref()), "model")));
        files.extend(file.baseline.map(|name| (root.join(name), "baseline")));
    }
    files
}

/// The file that `--config` names, and the models that it names.
pub(crate) fn files_named_by(path: &Path) -> Vec<PathBuf> {
    let models = |(origin, file): (Origin, ConfigFile)| {
        Vec::from_iter(file.models.iter().map(|name| origin.beside(name.get_ref())))
    };
    [vec![path.into()], read_named(path).map(models).unwrap_or_default()].concat()
}

/// Whether the folder has settings of its own, which makes it a project's root.
pub(crate) fn exists_in(folder: &Path) -> bool {
    folder.join(FILE_NAME).is_file() || pyproject(folder).is_some()
}

/// A `pyproject.toml` that says nothing to gpulint is not gpulint's to complain about, even if it is broken.
fn pyproject(folder: &Path) -> Option<Origin> {
    let path = Some(folder.join(PYPROJECT)).filter(|path| path.is_file())?;
    let text = decode::read(&path).ok().filter(|text| text.contains("gpulint"))?;
    has_table(&text).then_some(Origin { path, text })
}

fn has_table(pyproject: &str) -> bool {
    match pyproject.parse::<toml::Table>() {
        Ok(table) => table.get("tool").is_some_and(|tool| tool.get("gpulint").is_some()),
        Err(_) => pyproject.contains("[tool.gpulint"),
    }
}

fn read(root: &Path) -> Result<(Origin, ConfigFile)> {
    let path = root.join(FILE_NAME);
    let (file, origin) = if path.is_file() {
        let origin = Origin { text: decode::read(&path)?, path };
        (toml::from_str(&origin.text), origin)
    } else if let Some(origin) = pyproject(root) {
        (toml::from_str(&origin.text).map(|file: Pyproject| file.tool.gpulint), origin)
    } else {
        (Ok(ConfigFile::default()), Origin { path, text: String::new() })
    };
    let file = file.map_err(|error| origin.error(error.span(), error.message()))?;
    Ok((origin, file))
}

fn read_named(path: &Path) -> Result<(Origin, ConfigFile)> {
    let real = dunce::canonicalize(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(real.is_file(), "cannot read {}: it is not a regular file", path.display());
    let origin = Origin { text: decode::read(&real)?, path: real };
    let file = if path.ends_with(PYPROJECT) {
        ensure!(has_table(&origin.text), "{} has no [tool.gpulint] table", path.display());
        toml::from_str(&origin.text).map(|file: Pyproject| file.tool.gpulint)
    } else {
        toml::from_str(&origin.text)
    };
    let file = file.map_err(|error| origin.error(error.span(), error.message()))?;
    Ok((origin, file))
}

/// As in ruff, `--select` starts afresh, so it can turn on a rule that the file ignores.
fn enabled(file: &ConfigFile, selection: &Selection) -> BTreeSet<RuleName> {
    let mut enabled: BTreeSet<RuleName> = selection.select.iter().copied().collect();
    if enabled.is_empty() {
        let selected = |rule: &RuleName| file.select.as_ref().is_none_or(|select| select.contains(rule));
        enabled.extend(rules::all().map(RuleName).filter(|rule| selected(rule) && !file.ignore.contains(rule)));
    }
    enabled.retain(|rule| !selection.ignore.contains(rule));
    enabled
}

fn include_folder(root: &Path, name: &Spanned<String>, origin: &Origin) -> Result<String> {
    let folder = root.join(name.get_ref());
    // A folder that is missing may be one that the build generates, so only its place is checked.
    if !folder.starts_with(root) || folder.components().any(|step| step == Component::ParentDir) {
        let message = format!("`{}` is outside the project, whose files are all that gpulint reads", name.get_ref());
        return Err(origin.error(Some(name.span()), &message));
    }
    Ok(paths::key(&folder, root))
}

/// A file of settings, kept for pointing at mistakes.
struct Origin {
    path: PathBuf,
    text: String,
}

impl Origin {
    /// A file that it names.
    fn beside(&self, name: &str) -> PathBuf {
        self.path.parent().unwrap_or(&self.path).join(name)
    }

    /// Where a name is first written, outside comments.
    fn find(&self, name: &str) -> Option<Range<usize>> {
        let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
        let is_whole = |&at: &usize| {
            let (before, after) = (&self.text[..at], &self.text[at + name.len()..]);
            !before.ends_with(is_letter)
                && !after.starts_with(is_letter)
                && before.rsplit('\n').next().is_some_and(|line| !line.contains('#'))
        };
        self.text.match_indices(name).map(|(at, _)| at).find(is_whole).map(|at| at..at + name.len())
    }

    fn error(&self, range: Option<Range<usize>>, message: &str) -> anyhow::Error {
        let place = range.and_then(|range| self.text.get(..range.start)).map(|before| {
            let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
            format!(":{}:{column}", before.matches('\n').count() + 1)
        });
        let message = message.trim_end();
        let message = with_nearest(message).unwrap_or_else(|| message.into());
        anyhow!("{}{}: {message}", paths::shown(&self.path), place.unwrap_or_default())
    }
}

/// Rewords serde's "unknown field `a`, expected one of `b`, `c`".
fn with_nearest(message: &str) -> Option<String> {
    let (noun, rest) = [("key", "unknown field "), ("value", "unknown variant ")]
        .into_iter()
        .find_map(|(noun, prefix)| Some((noun, message.strip_prefix(prefix)?)))?;
    let (wrong, expected) = rest.rsplit_once(", expected ")?;
    Some(match rules::nearest(wrong.trim_matches('`'), expected.split('`').skip(1).step_by(2)) {
        Some(nearest) => format!("unknown {noun} {wrong}; did you mean `{nearest}`?"),
        None => format!("unknown {noun} {wrong}; expected {expected}"),
    })
}
