//! What an identifier's English words suggest, for code whose definition is out of sight.

/// `freeGpuMem2D` gives `free`, `gpu`, `mem` and `d`.
pub(crate) fn words(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let mut words = vec![String::new()];
    for (position, &letter) in letters.iter().enumerate() {
        let after_lower = position > 0 && letters[position - 1].is_lowercase();
        let before_lower = letters.get(position + 1).is_some_and(|next| next.is_lowercase());
        if !letter.is_alphabetic() || letter.is_uppercase() && (after_lower || before_lower) {
            words.push(String::new());
        }
        if let (true, Some(word)) = (letter.is_alphabetic(), words.last_mut()) {
            word.push(letter.to_ascii_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

pub(crate) fn has_word(name: &str, wanted: &[&str]) -> bool {
    words(name).iter().any(|word| wanted.contains(&word.as_str()))
}

pub(crate) fn has_stem(text: &str, stems: &[&str]) -> bool {
    let text = text.to_ascii_lowercase();
    stems.iter().any(|stem| text.len() >= stem.len() && text.contains(stem))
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
    has_stem(text, RELEASING)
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

pub(crate) fn suggests_view(name: &str) -> bool {
    words(name).last().is_some_and(|word| matches!(word.as_str(), "view" | "span" | "mdspan")) || name == "device_ptr"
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
