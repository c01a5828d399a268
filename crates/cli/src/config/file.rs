//! The form of `gpulint.toml`. The comments on its fields are the schema's descriptions.

use std::collections::BTreeMap;

use gpulint_analysis::{Rule, Severity};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::patterns::Pattern;
use crate::parsed::parsed;
use crate::rules::{self, RuleName};

/// Settings for gpulint, in `gpulint.toml` or under `[tool.gpulint]` in `pyproject.toml`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(title = "gpulint", !default)]
pub(super) struct ConfigFile {
    /// The only rules to report. Without this key, all are reported.
    #[schemars(default, with = "Vec<RuleName>", skip_serializing_if = "always")]
    pub(super) select: Option<Vec<RuleName>>,
    /// Rules not to report.
    #[schemars(default, skip_serializing_if = "always")]
    pub(super) ignore: Vec<RuleName>,
    /// Also report findings that are true but harmless.
    #[schemars(default)]
    pub(super) pedantic: bool,
    /// A severity for each rule that should not have its usual one.
    #[schemars(default, skip_serializing_if = "always")]
    pub(super) severity: BTreeMap<RuleName, Level>,
    /// Files and folders not to read, as patterns like those of `.gitignore`.
    #[schemars(default, with = "Vec<String>", skip_serializing_if = "always")]
    pub(super) exclude: Vec<Pattern>,
    /// For each pattern, the rules not to report there, or "all". These files are still read.
    #[schemars(default, with = "BTreeMap<String, Vec<Ignored>>", skip_serializing_if = "always")]
    pub(super) per_path_ignores: BTreeMap<Pattern, Vec<Ignored>>,
    /// C-family macros, each as `NAME` or `NAME=VALUE`.
    #[schemars(default, with = "Vec<String>", skip_serializing_if = "always")]
    pub(super) defines: Vec<Define>,
    /// Folders of the project to search for included files, in order.
    #[schemars(default, with = "Vec<String>", skip_serializing_if = "always")]
    pub(super) include_folders: Vec<Spanned<String>>,
    /// TOML files that model the project's own APIs.
    #[schemars(default, with = "Vec<String>", skip_serializing_if = "always")]
    pub(super) models: Vec<Spanned<String>>,
    /// A file written by `gpulint check --write-baseline`, whose findings are left out.
    #[schemars(default, with = "String", skip_serializing_if = "always")]
    pub(super) baseline: Option<String>,
}

/// Keeps empty defaults out of the schema.
fn always<T>(_: &T) -> bool {
    true
}

pub(crate) fn schema() -> Schema {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<ConfigFile>()
}

#[derive(Deserialize)]
pub(super) struct Pyproject {
    pub(super) tool: Tools,
}

#[derive(Deserialize)]
pub(super) struct Tools {
    pub(super) gpulint: ConfigFile,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Level {
    Error,
    Warning,
    Note,
}

impl From<Level> for Severity {
    fn from(level: Level) -> Severity {
        match level {
            Level::Error => Severity::Error,
            Level::Warning => Severity::Warning,
            Level::Note => Severity::Note,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Ignored {
    All,
    Rule(RuleName),
}

impl Ignored {
    pub(super) fn covers(self, rule: &'static Rule) -> bool {
        match self {
            Ignored::All => true,
            Ignored::Rule(ignored) => ignored == RuleName(rule),
        }
    }
}

impl<'de> Deserialize<'de> for Ignored {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Ignored, D::Error> {
        parsed(deserializer, Ignored::parse)
    }
}

impl Ignored {
    fn parse(name: &str) -> Result<Ignored, String> {
        if name.eq_ignore_ascii_case("all") {
            return Ok(Ignored::All);
        }
        Ok(Ignored::Rule(RuleName(rules::named(name)?)))
    }
}

impl JsonSchema for Ignored {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "RuleOrAll".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<RuleName>(), { "enum": ["all", "ALL"] }] })
    }
}

pub(super) struct Define {
    pub(super) name: String,
    pub(super) value: String,
}

impl<'de> Deserialize<'de> for Define {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Define, D::Error> {
        parsed(deserializer, Define::parse)
    }
}

impl Define {
    fn parse(text: &str) -> Result<Define, String> {
        let (name, value) = text.split_once('=').unwrap_or((text, "1"));
        let word = name.split_once('(').map_or(name, |(word, _)| word);
        let is_word = word.starts_with(|first: char| !first.is_ascii_digit())
            && word.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
        if !is_word {
            return Err(format!("`{text}` does not define a macro; write `NAME` or `NAME=VALUE`"));
        }
        Ok(Define { name: name.into(), value: value.into() })
    }
}
