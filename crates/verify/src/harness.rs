//! A built harness and the runs to make of it. This is a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::map::Map;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Harness {
    pub(crate) kind: Kind,
    pub(crate) trials: Vec<Trial>,
    pub(crate) assumptions: Vec<String>,
    /// It reads a trial's `choices`.
    #[serde(default)]
    pub(crate) takes_choices: bool,
    #[serde(default)]
    pub(crate) map: Option<Map>,
    /// The functions that the choices `#setup`, `#caller` and `#cleanup` name, from 1.
    #[serde(default)]
    pub(crate) set_ups: Vec<String>,
    #[serde(default)]
    pub(crate) callers: Vec<String>,
    #[serde(default)]
    pub(crate) clean_ups: Vec<String>,
    /// The places of the calls whose constants `#site` gives the function, from 1.
    #[serde(default)]
    pub(crate) sites: Vec<String>,
    /// The owner has a destructor.
    #[serde(default)]
    pub(crate) has_own_clean_up: bool,
    /// Why a defect that shows may be the harness's doing.
    #[serde(default)]
    pub(crate) caveat: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    /// `harness VARIANT`
    Native,
    /// `python driver.py VARIANT`
    Python,
    /// `harness`, a test binary whose one wanted test is the driver.
    RustDriver,
    /// `harness`, with the project's own tests.
    RustTests,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub(crate) variant: u32,
    /// As for `gpulint trace --fail`, counted from the start of each round.
    pub(crate) fault: Option<String>,
    /// Values for made-up arguments, by name. A name that starts with `#` is one of the harness's own settings.
    #[serde(default)]
    pub(crate) choices: BTreeMap<String, String>,
}

impl Harness {
    pub(crate) fn new(kind: Kind, trials: Vec<Trial>, assumptions: Vec<String>) -> Harness {
        Harness {
            kind,
            trials,
            assumptions,
            takes_choices: true,
            map: None,
            set_ups: Vec::new(),
            callers: Vec::new(),
            clean_ups: Vec::new(),
            sites: Vec::new(),
            has_own_clean_up: false,
            caveat: None,
        }
    }

    pub(crate) fn choices_in_words(&self, trial: &Trial) -> Vec<String> {
        let named = |names: &[String], number: &str| names.get(number.parse::<usize>().ok()?.checked_sub(1)?).cloned();
        let told = |(name, value): (&String, &String)| match name.as_str() {
            "#setup" => Some(format!("`{}` is called first", named(&self.set_ups, value)?)),
            "#caller" => Some(format!("it is called through `{}`", named(&self.callers, value)?)),
            "#cleanup" => Some(format!("`{}` is the clean-up", named(&self.clean_ups, value)?)),
            "#site" => Some(format!("it gets the constants that {} gives it", named(&self.sites, value)?)),
            "#code" => Some(format!("the failure has the code {value}")),
            "#shape" => Some(format!("arrays have {value} elements")),
            "#size" => Some(format!("sizes are {value}")),
            "#all" => Some(format!("arguments of no known type are each: {value}")),
            "#fill" => Some("the fields and globals that it reads are made up too".into()),
            "#raw" => Some("its objects are made field by field, with no constructor run".into()),
            _ if name.starts_with('#') => None,
            _ => Some(format!("`{name}` is {value}")),
        };
        trial.choices.iter().filter_map(told).collect()
    }
}

impl Trial {
    pub(crate) fn plain(variant: u32) -> Trial {
        Trial { variant, ..Trial::default() }
    }

    pub(crate) fn chosen(&self, name: &str) -> Option<&str> {
        self.choices.get(name).map(String::as_str)
    }

    pub(crate) fn with(&self, name: &str, value: impl ToString) -> Trial {
        let mut trial = self.clone();
        trial.choices.insert(name.into(), value.to_string());
        trial
    }

    pub(crate) fn without_failure(&self) -> Trial {
        let mut trial = Trial { fault: None, ..self.clone() };
        trial.choices.retain(|name, _| name != "#fail" && name != "#code");
        trial
    }
}
