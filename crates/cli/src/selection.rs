//! Which findings the user asked for.

use std::path::PathBuf;

use clap::ValueHint;

use crate::rules::{RuleName, RuleParser};

/// The flags that choose findings. They override the configuration.
#[derive(clap::Args, Clone, Default)]
pub(crate) struct Selection {
    /// Also report findings that are true but harmless
    #[arg(long)]
    pub(crate) pedantic: bool,
    /// Report only these rules, separated by commas
    #[arg(long, value_name = "RULES", value_delimiter = ',', value_parser = RuleParser, hide_possible_values = true)]
    pub(crate) select: Vec<RuleName>,
    /// Leave out these rules, separated by commas
    #[arg(long, value_name = "RULES", value_delimiter = ',', value_parser = RuleParser, hide_possible_values = true)]
    pub(crate) ignore: Vec<RuleName>,
    #[command(flatten)]
    pub(crate) reading: Reading,
}

/// The flags that choose what is read.
#[derive(clap::Args, Clone, Default)]
pub(crate) struct Reading {
    /// Take the settings from FILE, in place of the project's own
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) config: Option<PathBuf>,
    /// Do not read what matches PATTERN, besides what the settings exclude; may be repeated
    #[arg(long, value_name = "PATTERN")]
    pub(crate) exclude: Vec<String>,
}

impl From<&Reading> for Selection {
    fn from(reading: &Reading) -> Selection {
        Selection { reading: reading.clone(), ..Selection::default() }
    }
}
