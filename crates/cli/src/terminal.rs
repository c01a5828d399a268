//! Writing for people. Source text and paths are untrusted, so their control characters are made visible.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap::ColorChoice;

use crate::atomic;

pub(crate) fn set_color(choice: ColorChoice) {
    match choice {
        ColorChoice::Auto => anstream::ColorChoice::Auto,
        ColorChoice::Always => anstream::ColorChoice::Always,
        ColorChoice::Never => anstream::ColorChoice::Never,
    }
    .write_global();
}

/// Whether a report that goes to `output`, or else to standard output, should have colour.
pub(crate) fn wants_color(output: Option<&Path>) -> bool {
    match output {
        Some(_) => anstream::ColorChoice::global() == anstream::ColorChoice::Always,
        None => anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never,
    }
}

/// Whether a terminal would act on the character, or reorder the text around it.
pub(crate) fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line, safe to print.
pub(crate) fn escape(text: &str) -> String {
    escape_but(text, &[])
}

/// The text, safe to print, with its lines and tabs kept.
pub(crate) fn escape_lines(text: &str) -> String {
    escape_but(text, &['\n', '\t'])
}

fn escape_but(text: &str, kept: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) && !kept.contains(&character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Writes a report to a file, or else to standard output.
pub(crate) fn write_report(output: Option<&Path>, report: &[u8]) -> Result<()> {
    if let Some(path) = output {
        return atomic::write(path, report);
    }
    // Old Windows consoles need colour translated. Nothing else does, and a patch must pass byte for byte.
    let mut stdout = if cfg!(windows) && wants_color(None) {
        anstream::AutoStream::always(io::stdout().lock())
    } else {
        anstream::AutoStream::always_ansi(io::stdout().lock())
    };
    match stdout.write_all(report).and_then(|()| stdout.flush()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub(crate) fn print(text: &str) -> Result<()> {
    write_report(None, text.as_bytes())
}

/// Writes a line to standard error.
pub(crate) fn note(message: impl Display) {
    // If this fails there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{}", escape_lines(&message.to_string()));
}

pub(crate) fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}

pub(crate) fn error(message: impl Display) {
    note(format_args!("error: {message}"));
}

/// `1 file`, `2 files`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
