//! The rules by name.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};
use gpulint_analysis::{RULES, Rule, Severity};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use crate::parsed::parsed;

/// The one rule that is about comments, which the analysis never sees.
pub(crate) static UNUSED_SUPPRESSION: Rule = Rule {
    name: "unused-suppression",
    severity: Severity::Warning,
    summary: "An `allow` comment that silences nothing or names no rule",
    page: include_str!("../../../rules/pages/unused-suppression.md"),
};

pub(crate) fn all() -> impl Iterator<Item = &'static Rule> {
    RULES.iter().copied().chain([&UNUSED_SUPPRESSION])
}

pub(crate) fn named(name: &str) -> Result<&'static Rule, String> {
    all().find(|rule| rule.name == name).ok_or_else(|| match nearest(name, all().map(|rule| rule.name)) {
        Some(nearest) => format!("unknown rule `{name}`; did you mean `{nearest}`?"),
        None => format!("unknown rule `{name}`; `gpulint rules` lists them"),
    })
}

/// The name most like a wrong one, if any is like it at all.
pub(crate) fn nearest<'a>(wrong: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let likeness = |name: &str| {
        let holds = wrong.len() > 3 && name.contains(&wrong);
        strsim::normalized_damerau_levenshtein(&wrong, name) + if holds { 0.5 } else { 0.0 }
    };
    let scored = names.map(|name| (likeness(name), name)).filter(|&(likeness, _)| likeness >= 0.4);
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// A rule that the user named.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RuleName(pub(crate) &'static Rule);

impl PartialEq for RuleName {
    fn eq(&self, other: &RuleName) -> bool {
        self.0.name == other.0.name
    }
}

impl Eq for RuleName {}

impl PartialOrd for RuleName {
    fn partial_cmp(&self, other: &RuleName) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for RuleName {
    fn cmp(&self, other: &RuleName) -> Ordering {
        self.0.name.cmp(other.0.name)
    }
}

impl<'de> Deserialize<'de> for RuleName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<RuleName, D::Error> {
        parsed(deserializer, named).map(RuleName)
    }
}

impl JsonSchema for RuleName {
    fn schema_name() -> Cow<'static, str> {
        "Rule".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let mut names: Vec<&str> = all().map(|rule| rule.name).collect();
        names.sort_unstable();
        json_schema!({ "type": "string", "enum": names })
    }
}

/// Reads a rule from the command line, and offers the names to shell completion.
#[derive(Clone)]
pub(crate) struct RuleParser;

impl TypedValueParser for RuleParser {
    type Value = RuleName;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        name: &OsStr,
    ) -> clap::error::Result<RuleName> {
        (|name: &str| named(name.trim()).map(RuleName)).parse_ref(command, arg, name)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(all().map(|rule| PossibleValue::new(rule.name))))
    }
}
