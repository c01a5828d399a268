//! Settings that are written as strings.

use std::fmt;

use serde::Deserializer;
use serde::de::{Error, Visitor};

/// An error raised inside a visitor is placed at its string. One from `#[serde(try_from)]` gets the whole list's place.
pub(crate) fn parsed<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: fn(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    deserializer.deserialize_str(Parser(parse))
}

struct Parser<T>(fn(&str) -> Result<T, String>);

impl<T> Visitor<'_> for Parser<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        self.0(text).map_err(E::custom)
    }
}
