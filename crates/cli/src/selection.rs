//! Which findings the user asked for.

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
}
