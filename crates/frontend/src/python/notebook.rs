//! What IPython adds to Python in a notebook's cells: magics, shell commands and requests for help.

use crate::words::is_word_byte;

/// The cell magics whose body is still run as Python.
const PYTHON_MAGICS: [&str; 9] = ["capture", "debug", "ipytest", "prun", "pypy", "python", "python3", "time", "timeit"];

/// Magics and shell aliases that people write without their `%`.
const AUTOMAGICS: [&str; 20] = [
    "autoreload",
    "cat",
    "cd",
    "conda",
    "config",
    "cp",
    "env",
    "load",
    "load_ext",
    "ls",
    "mamba",
    "matplotlib",
    "mkdir",
    "mv",
    "pip",
    "reload_ext",
    "rm",
    "rmdir",
    "run",
    "uv",
];

/// Whether a cell is Python, and is not handed to a magic such as `%%bash`.
pub(super) fn is_python(cell: &str) -> bool {
    let first = cell.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or("");
    if let Some(magic) = first.strip_prefix("%%") {
        return PYTHON_MAGICS.contains(&magic.split_whitespace().next().unwrap_or(""));
    }
    let is_argument =
        |rest: &str| rest.bytes().next().is_some_and(|next| is_word_byte(next) || b"./~$\"'".contains(&next));
    let is_option = |rest: &str| rest.starts_with('-') && !rest.starts_with("-=");
    let is_command = first.split_once(' ').is_some_and(|(name, rest)| {
        AUTOMAGICS.contains(&name) && (is_argument(rest.trim_start()) || is_option(rest.trim_start()))
    });
    !is_command
}

/// An escape from Python, at the start of a statement or of an assignment's value.
pub(super) enum Escape {
    /// `%time`, of this length. It runs the Python that follows it.
    Prefix(usize),
    /// Anything else, which takes the rest of its logical line.
    Whole(usize),
}

impl Escape {
    pub(super) fn at(code: &[u8]) -> Escape {
        let timed = code.strip_prefix(b"%time ").map(<[u8]>::trim_ascii_start);
        let ends_line = |&at: &usize| code[at] == b'\n' && !code[..at].ends_with(b"\\");
        let length = memchr::memchr_iter(b'\n', code).find(ends_line).unwrap_or(code.len());
        match timed {
            Some(rest) if code.len() - rest.len() < length && !rest.starts_with(b"--") => {
                Escape::Prefix("%time ".len())
            }
            _ => Escape::Whole(length),
        }
    }
}
