//! What an identifier's English words suggest, for code whose definition is out of sight.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

/// `freeGpuMem2D` gives `free`, `Gpu`, `Mem` and `D`.
fn written_words(name: &str) -> impl Iterator<Item = &str> {
    let (bytes, mut at) = (name.as_bytes(), 0);
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
    let starts_word = move |at: usize| {
        let beside_lower = bytes[at - 1].is_ascii_lowercase() || bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase);
        bytes[at].is_ascii_uppercase() && beside_lower
    };
    std::iter::from_fn(move || {
        let start = at + bytes[at..].iter().position(is_letter)?;
        at = (start + 1..bytes.len()).find(|&at| !is_letter(&bytes[at]) || starts_word(at)).unwrap_or(bytes.len());
        Some(&name[start..at])
    })
}

/// In lower case.
pub(crate) fn words(name: &str) -> Vec<String> {
    written_words(name).map(str::to_ascii_lowercase).collect()
}

fn is_among(word: &str, wanted: &[&str]) -> bool {
    wanted.iter().any(|other| word.eq_ignore_ascii_case(other))
}

pub(crate) fn has_word(name: &str, wanted: &[&str]) -> bool {
    written_words(name).any(|word| is_among(word, wanted))
}

pub(crate) fn ends_with_word(name: &str, wanted: &[&str]) -> bool {
    written_words(name).last().is_some_and(|word| is_among(word, wanted))
}

/// The offsets at which it is a whole identifier.
pub(crate) fn identifiers<'t>(text: &'t str, identifier: &'t str) -> impl Iterator<Item = usize> + 't {
    let is_edge =
        |at: usize| !text.as_bytes().get(at).is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    memchr::memmem::find_iter(text.as_bytes(), identifier)
        .filter(move |&at| is_edge(at.wrapping_sub(1)) && is_edge(at + identifier.len()))
}

pub(crate) fn holds_identifier(text: &str, identifier: &str) -> bool {
    identifiers(text, identifier).next().is_some()
}

pub(crate) fn has_stem(text: &str, stems: &[&str]) -> bool {
    let holds = |stem: &[u8]| {
        let starts = memchr::memchr2_iter(stem[0], stem[0].to_ascii_uppercase(), text.as_bytes());
        starts.filter_map(|at| text.as_bytes().get(at..at + stem.len())).any(|part| part.eq_ignore_ascii_case(stem))
    };
    stems.iter().any(|stem| holds(stem.as_bytes()))
}

const RELEASING: &[&str] = &[
    "free",
    "destr",
    "release",
    "delet",
    "dealloc",
    "close",
    "unload",
    "finali",
    "clean",
    "dispose",
    "unreg",
    "dereg",
    "unmap",
    "teardown",
    "tear_down",
    "shutdown",
    "deinit",
    "uninit",
    "recycle",
    "reclaim",
    "unref",
    "dtor",
];

/// Also asked of whole functions, to choose which to read first.
pub(crate) fn suggests_release(text: &str) -> bool {
    static STEMS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        let mut builder = AhoCorasick::builder();
        builder.ascii_case_insensitive(true).kind(Some(AhoCorasickKind::DFA)).build(RELEASING).expect("they are few")
    });
    STEMS.is_match(text)
}

pub(crate) fn suggests_clean_up(function: &str) -> bool {
    suggests_release(function)
        || has_word(
            function,
            &["clear", "reset", "fini", "finish", "exit", "end", "stop", "term", "terminate", "drop", "del"],
        )
}

pub(crate) fn suggests_keeping(function: &str) -> bool {
    const KEEPING: &[&str] = &[
        "add", "adopt", "append", "assign", "attach", "bind", "cache", "callback", "capsule", "defer", "emplace",
        "from", "give", "guard", "hold", "insert", "keep", "make", "manage", "new", "own", "owned", "push", "put",
        "register", "reset", "return", "save", "send", "set", "store", "take", "track", "wrap", "box", "drop", "del",
    ];
    has_word(function, KEEPING)
}

/// Whether a function is meant to run again on an object that is already filled.
pub(crate) fn suggests_repeating(function: &str) -> bool {
    const REPEATING: &[&str] = &[
        "resize",
        "realloc",
        "reallocate",
        "grow",
        "reshape",
        "reserve",
        "expand",
        "enlarge",
        "reinit",
        "recreate",
        "rebuild",
        "reload",
    ];
    has_word(function, REPEATING)
}

pub(crate) fn suggests_making(function: &str) -> bool {
    has_stem(function, &["alloc", "creat"])
        || has_word(function, &["new", "make", "acquire", "stream", "gpu", "cuda", "hip"])
}

pub(crate) fn is_setter(function: &str) -> bool {
    has_stem(function, &["set"])
        && !has_stem(function, &["setup", "set_up", "setting"])
        && words(function).iter().any(|word| word.starts_with("set"))
}

pub(crate) fn suggests_view(name: &str) -> bool {
    ends_with_word(name, &["view", "span", "mdspan"]) || name == "device_ptr"
}

pub(crate) fn suggests_halting(function: &str) -> bool {
    const CONDITIONAL: &[&str] =
        &["if", "on", "unless", "or", "no", "expect", "assert", "check", "require", "at", "scope"];
    has_word(function, &["abort", "fatal", "panic", "die", "exit", "unreachable", "throw", "raise", "terminate"])
        && !has_word(function, CONDITIONAL)
}

pub(crate) fn suggests_status(variable: &str) -> bool {
    has_stem(variable, &["err", "status"]) || has_word(variable, &["ret", "rc", "res", "result", "e", "st", "code"])
}

/// By every library's convention these are zero.
pub(crate) fn is_success(constant: &str) -> bool {
    ["Success", "SUCCESS", "_success", "_OK"].iter().any(|ending| constant.ends_with(ending))
}

/// What a predicate of this name says of a status that means success.
pub(crate) fn answer_for_success(predicate: &str) -> Option<bool> {
    let words = words(predicate);
    let asks = words.len() == 1 || words.iter().any(|word| matches!(word.as_str(), "is" | "has"));
    match words.last()?.as_str() {
        "success" | "succeeded" | "successful" | "ok" => Some(true),
        "failed" => Some(false),
        "failure" | "error" if asks && words.len() > 1 => Some(false),
        _ => None,
    }
}

pub(crate) fn is_failure(constant: &str) -> bool {
    has_stem(constant, &["err", "fail", "invalid", "out_of", "inprogress"])
}

/// A field of a tuple, which has a number for its name.
pub(crate) fn is_positional(field: &str) -> bool {
    field.starts_with(|first: char| first.is_ascii_digit())
}

pub(crate) fn looks_constant(name: &str) -> bool {
    let second_is_capital = name.chars().nth(1).is_some_and(|letter| letter.is_ascii_uppercase());
    !name.chars().any(|letter| letter.is_lowercase()) && name.len() > 2
        || name.starts_with('k') && second_is_capital
        || name.contains("Error")
        || name.contains("_status_")
}

/// Tests, samples and benchmarks run once and exit.
pub(crate) fn is_short_lived_code(path: &str) -> bool {
    const FOLDERS: &[&str] = &[
        "test",
        "tests",
        "testing",
        "unittest",
        "unittests",
        "gtest",
        "example",
        "examples",
        "sample",
        "samples",
        "demo",
        "demos",
        "bench",
        "benches",
        "benchmark",
        "benchmarks",
        "tutorial",
        "tutorials",
        "doc",
        "docs",
    ];
    let (folders, file) = path.rsplit_once('/').unwrap_or(("", path));
    has_word(folders, FOLDERS) || has_word(file, &["test", "tests", "unittest", "bench", "benchmark"])
}

#[cfg(test)]
mod tests {
    #[test]
    fn identifiers_split_at_case_and_punctuation() {
        assert_eq!(super::words("SAFE_freeGPUMem2"), ["safe", "free", "gpu", "mem"]);
    }
}
