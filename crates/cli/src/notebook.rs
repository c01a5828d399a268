//! Jupyter notebooks: from their JSON to the code of their cells, and from a place in that code back to the JSON.

use std::ops::Range;

use gpulint_ir::cells;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::decode;

/// The first format that has `cells`. Jupyter has written it since 2015.
const FORMAT: u64 = 4;

#[derive(Deserialize)]
#[serde(expecting = "a notebook")]
struct File<'a> {
    #[serde(borrow)]
    cells: Option<Vec<StoredCell<'a>>>,
    #[serde(default)]
    metadata: Option<Metadata>,
    #[serde(default)]
    nbformat: Value,
}

#[derive(Deserialize)]
#[serde(expecting = "a cell")]
struct StoredCell<'a> {
    cell_type: CellType,
    #[serde(borrow)]
    source: Option<&'a RawValue>,
    metadata: Option<Metadata>,
}

/// Any other is refused, since it may be code. `heading` is left over from format 3.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum CellType {
    Code,
    Markdown,
    Raw,
    Heading,
}

/// Only what names a language. The rest may be large, and of any shape.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "metadata")]
struct Metadata {
    kernelspec: Value,
    language_info: Value,
    vscode: Value,
}

impl Metadata {
    fn is_foreign(&self) -> bool {
        let names = [&self.kernelspec["language"], &self.language_info["name"], &self.vscode["languageId"]];
        names.into_iter().filter_map(Value::as_str).find(|name| !name.is_empty()).is_some_and(|name| !is_python(name))
    }
}

/// Whether a kernel or an editor means Python by this name.
pub(crate) fn is_python(language: &str) -> bool {
    language.to_ascii_lowercase().contains("python")
}

#[derive(Debug, Default)]
pub(crate) struct Notebook {
    /// A cell that holds no Python is empty.
    cells: Vec<Cell>,
    /// Its kernel runs another language.
    pub(crate) is_foreign: bool,
}

#[derive(Debug, Default)]
struct Cell {
    code: String,
    /// Where the JSON has the strings that make it up, without their quotes.
    strings: Vec<Range<usize>>,
}

impl Notebook {
    /// The error is the reason to skip the file. An empty file, as `touch` and editors make one, has no cells.
    pub(crate) fn parse(json: &str) -> Result<Notebook, String> {
        if json.trim().is_empty() {
            return Ok(Notebook::default());
        }
        let file: File = serde_json::from_str(json).map_err(|error| malformed(json, &error))?;
        let stored = file.cells.ok_or_else(|| match file.nbformat.as_u64() {
            Some(old @ ..FORMAT) => format!("it is a notebook of format {old}; save it again, in format {FORMAT}"),
            _ => "it is not a notebook: it has no `cells`".into(),
        })?;
        let is_foreign = file.metadata.is_some_and(|it| it.is_foreign());
        let cell = |(cell, number): (&StoredCell, usize)| {
            let is_read = !is_foreign
                && cell.cell_type == CellType::Code
                && !cell.metadata.as_ref().is_some_and(Metadata::is_foreign);
            let read = cell.source.filter(|_| is_read).map_or_else(|| Ok(Cell::default()), |it| Cell::read(json, it));
            read.map_err(|_| format!("the `source` of cell {number} is not text"))
        };
        Ok(Notebook { cells: stored.iter().zip(1..).map(cell).collect::<Result<_, _>>()?, is_foreign })
    }

    /// What the analysis reads.
    pub(crate) fn text(&self) -> String {
        cells::join(self.cells.iter().map(|cell| decode::normalise(cell.code.clone())))
    }

    /// Where the JSON holds some characters of a cell, which are counted as [`Notebook::text`] has them.
    pub(crate) fn stored(&self, json: &str, cell: usize, characters: Range<usize>) -> Option<Range<usize>> {
        let cell = self.cells.get(cell)?;
        let mut places: Vec<Range<usize>> = Vec::new();
        let (stored, mut previous) = (cell.strings.iter().flat_map(|string| units(json, string.clone())), ' ');
        for (character, place) in cell.code.chars().zip(stored) {
            match places.last_mut().filter(|_| (previous, character) == ('\r', '\n')) {
                Some(line_end) => line_end.end = place.end,
                None => places.push(place),
            }
            previous = character;
        }
        let start = places.get(characters.start).map(|it| it.start).or(cell.strings.last().map(|it| it.end))?;
        Some(start..places[..characters.end.min(places.len())].last().map_or(start, |it| it.end.max(start)))
    }
}

impl Cell {
    /// `source` is a string or a list of them, and lies in `json`.
    fn read(json: &str, source: &RawValue) -> serde_json::Result<Cell> {
        let strings = if source.get().starts_with('[') { serde_json::from_str(source.get())? } else { vec![source] };
        let mut cell = Cell::default();
        for string in strings.into_iter().map(RawValue::get) {
            cell.code += &serde_json::from_str::<String>(string)?;
            let start = string.as_ptr().addr() - json.as_ptr().addr();
            cell.strings.push(start + 1..start + string.len() - 1);
        }
        Ok(cell)
    }
}

/// The bytes of each character of a valid JSON string.
fn units(json: &str, mut rest: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let length = match json[rest.clone()].as_bytes() {
            [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => r"\ud83d\ude00".len(),
            [b'\\', b'u', ..] => r"\u00e9".len(),
            [b'\\', ..] => r"\n".len(),
            _ => json[rest.clone()].chars().next()?.len_utf8(),
        };
        rest.start += length;
        Some(rest.start - length..rest.start)
    })
}

fn malformed(json: &str, error: &serde_json::Error) -> String {
    let line = json.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    match () {
        () if line.starts_with("<<<<<<<") => format!("it has an unresolved merge conflict on line {}", error.line()),
        () if json.starts_with("version https://git-lfs") => "it is a Git LFS pointer; run `git lfs pull`".into(),
        () if error.is_data() => format!("it is not a notebook: {error}"),
        () => format!("it is not valid JSON: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn each_character_is_found_in_the_json(lines in proptest::collection::vec("[a\"\\\\\n\té😀\u{1}]{0,6}", 1..4), escaped: bool) {
            let json = serde_json::json!({ "cells": [{ "cell_type": "code", "source": lines }] }).to_string();
            let json = if escaped { json.replace('😀', "\\ud83d\\ude00") } else { json };
            let notebook = Notebook::parse(&json).unwrap();
            for (at, character) in lines.concat().chars().enumerate() {
                let stored = &json[notebook.stored(&json, 0, at..at + 1).unwrap()];
                assert_eq!(serde_json::from_str::<char>(&format!("\"{stored}\"")).unwrap(), character);
            }
        }

        #[test]
        fn damage_anywhere_is_read_or_refused(at in 0usize..120, cut in 0usize..4, added in r#"[\[\]{}",:\\u0-9dé]{0,3}"#) {
            let mut json = r#"{"cells": [{"cell_type": "code", "metadata": {}, "source": ["a\r\n", "\ud83d\ude00"]}], "metadata": {}, "nbformat": 4}"#.to_owned();
            json.replace_range(at.min(json.len())..(at + cut).min(json.len()), &added);
            match Notebook::parse(&json) {
                Ok(notebook) => assert!(notebook.stored(&json, 0, 1..9).is_none_or(|range| json.get(range).is_some())),
                Err(reason) => assert!(reason.starts_with("it ") || reason.starts_with("the `source`"), "{reason}"),
            }
        }
    }
}
