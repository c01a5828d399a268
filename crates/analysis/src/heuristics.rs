//! Every guess from a name.
//!
//! A name is the last evidence. The functions here that take a callee are asked only of one that has neither a model nor
//! a body in sight, so renaming a project's own functions changes no finding.

use std::cell::RefCell;

use gpulint_ir::Name;
use rustc_hash::FxHashMap;

/// `freeGpuMem2D` gives `free`, `Gpu`, `Mem` and `D`.
fn words(name: &str) -> impl Iterator<Item = &str> {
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

fn listed(list: &str) -> impl Iterator<Item = &[u8]> {
    list.as_bytes().split(|&byte| byte == b' ')
}

fn is_among(word: &str, wanted: &str) -> bool {
    listed(wanted).any(|other| word.as_bytes().eq_ignore_ascii_case(other))
}

/// `wanted` is a list, with spaces between.
fn has_word(name: &str, wanted: &str) -> bool {
    words(name).any(|word| is_among(word, wanted))
}

fn ends_with_word(name: &str, wanted: &str) -> bool {
    words(name).last().is_some_and(|word| is_among(word, wanted))
}

fn has_stem(name: &str, stems: &str) -> bool {
    listed(stems).any(|stem| name.as_bytes().windows(stem.len()).any(|part| part.eq_ignore_ascii_case(stem)))
}

/// What a callee that is out of sight seems to do with a handle that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Guess {
    Releases,
    /// Its result is the same handle.
    Converts,
    /// Its result refers to the handle, and does not own it.
    Views,
    Keeps,
    /// It only asks about the handle.
    Queries,
    Borrows,
}

/// It is asked at every call that a handle meets, about the same few names.
pub(crate) fn guess(callee: &str) -> Guess {
    thread_local!(static KNOWN: RefCell<FxHashMap<Name, Guess>> = RefCell::default());
    KNOWN.with_borrow_mut(|known| *known.entry(callee.into()).or_insert_with(|| guess_by_words(callee)))
}

fn guess_by_words(callee: &str) -> Guess {
    const RELEASING: &str = "free destr release delet dealloc close unload finali clean dispose unreg dereg unmap \
        teardown tear_down shutdown deinit uninit recycle reclaim unref dtor";
    const KEEPING: &str = "add adopt append assign attach bind cache callback capsule defer emplace from give guard \
        hold insert keep make manage new own owned push put register reset return save send set store take track wrap \
        box drop del";
    match callee {
        _ if has_stem(callee, RELEASING) => Guess::Releases,
        _ if ends_with_word(callee, "view span mdspan") || callee == "device_ptr" => Guess::Views,
        _ if has_word(callee, "cast") => Guess::Converts,
        _ if has_word(callee, KEEPING) => Guess::Keeps,
        // A builder's setter.
        _ if words(callee).next().is_some_and(|it| it.eq_ignore_ascii_case("with")) => Guess::Keeps,
        _ if has_word(callee, "get check query size attribute attributes info log debug print trace") => Guess::Queries,
        _ => Guess::Borrows,
    }
}

/// A vendor's call that hands an argument to other code later.
pub(crate) fn takes_callback(callee: &str) -> bool {
    has_word(callee, "callback user")
}

pub(crate) fn allocates(callee: &str) -> bool {
    has_stem(callee, "alloc align mmap") && !has_stem(callee, "bad_alloc dealloc fail error")
}

pub(crate) fn waits(callee: &str) -> bool {
    let is_waiting = |word: &str| has_stem(word, "sync wait finish flush fence barrier join drain query poll");
    words(callee).any(|word| is_waiting(word) && !has_stem(word, "async"))
}

pub(crate) fn is_element_type(variable: &str) -> bool {
    has_stem(variable, "type")
}

pub(crate) fn halts(callee: &str) -> bool {
    has_word(callee, "abort fatal panic die exit unreachable throw raise terminate")
        && !has_word(callee, "if on unless or no expect assert check require at scope")
}

pub(crate) fn ends_test(callee: &str) -> bool {
    matches!(callee, "FAIL" | "GTEST_FAIL" | "GTEST_SKIP")
}

pub(crate) fn expects_exception(callee: &str) -> bool {
    has_word(callee, "raises")
}

/// `LOG(FATAL)`.
pub(crate) fn is_fatal_level(constant: &str) -> bool {
    constant == "FATAL"
}

/// What an assertion holds of its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Assertion {
    True,
    Equal,
    Negated,
}

pub(crate) fn assertion(callee: &str) -> Option<Assertion> {
    has_word(callee, "expect assert require check enforce test").then(|| match callee {
        _ if has_word(callee, "ne false not") => Assertion::Negated,
        _ if has_word(callee, "eq equal error status") => Assertion::Equal,
        _ => Assertion::True,
    })
}

/// A test's `EXPECT` goes on after a failure.
pub(crate) fn is_fatal_assertion(callee: &str) -> bool {
    assertion(callee).is_some() && !has_word(callee, "expect test")
}

/// GoogleTest's, which leave the function when they fail.
pub(crate) fn is_test_assertion(callee: &str) -> bool {
    callee.starts_with("ASSERT_")
}

pub(crate) fn logs(callee: &str) -> bool {
    has_stem(callee, "log print warn")
}

pub(crate) fn complains(callee: &str) -> bool {
    has_stem(callee, "err fail printf")
}

pub(crate) fn clears_error(callee: &str) -> bool {
    has_stem(callee, "lasterror last_error clear")
}

/// Whether it answers a question about a handle, and does no work with it.
pub(crate) fn is_predicate(callee: &str) -> bool {
    has_stem(callee, "err valid ok null fail succe check status")
}

/// What a predicate of this name says of a status that means success.
pub(crate) fn answer_for_success(predicate: &str) -> Option<bool> {
    match predicate {
        _ if ends_with_word(predicate, "success succeeded successful ok") => Some(true),
        _ if ends_with_word(predicate, "failed") => Some(false),
        _ if ends_with_word(predicate, "failure error") && has_word(predicate, "is has") => Some(false),
        _ => None,
    }
}

/// Whether a callee takes a lock (true) or lets one go (false).
pub(crate) fn locking(callee: &str) -> Option<bool> {
    match callee {
        _ if has_word(callee, "unlock") => Some(false),
        _ => has_word(callee, "lock locker mutex critical").then_some(true),
    }
}

pub(crate) fn is_lock(variable: &str) -> bool {
    has_stem(variable, "lock mutex")
}

/// A decorator or attribute under which a function runs on one thread at a time.
pub(crate) fn serialises(attribute: &str) -> bool {
    has_stem(attribute, "serial cache synchron")
}

/// An exception that reports a bug in the program, from which nobody recovers.
pub(crate) fn is_fatal_exception(type_name: &str) -> bool {
    has_stem(type_name, "internalerror internal_error fatal assertion logic_error")
}

/// By every library's convention these are zero.
pub(crate) fn is_success(constant: &str) -> bool {
    ["Success", "SUCCESS", "_success", "_OK"].iter().any(|ending| constant.ends_with(ending))
}

/// What makes a status object for success, or asks one whether it is that.
pub(crate) fn is_ok(callee: &str) -> bool {
    matches!(callee, "ok" | "Ok" | "OK" | "OkStatus" | "IsOK" | "IsOk" | "isOk" | "is_ok")
}

pub(crate) fn is_failure(constant: &str) -> bool {
    has_stem(constant, "err fail invalid out_of inprogress") && !constant.contains(' ')
}

pub(crate) fn looks_constant(name: &str) -> bool {
    let second_is_capital = name.chars().nth(1).is_some_and(|letter| letter.is_ascii_uppercase());
    !name.chars().any(char::is_lowercase) && name.len() > 2
        || name.starts_with('k') && second_is_capital
        || name.contains("Error")
        || name.contains("_status_")
}

pub(crate) fn is_status(name: &str) -> bool {
    has_stem(name, "err status") || has_word(name, "ret rc res result e st code")
}

/// A variable or a query that says whether the last call failed.
pub(crate) fn tells_failure(name: &str) -> bool {
    has_stem(name, "err status exception fail success") || has_word(name, "rc ec ok")
}

pub(crate) fn is_size(variable: &str) -> bool {
    has_word(variable, "size bytes nbytes shape length")
}

/// What Python and Rust code call the extent of its input.
pub(crate) fn is_extent(name: &str) -> bool {
    is_size(name) || has_word(name, "len numel")
}

/// The length of one input, and not a limit on it.
pub(crate) fn is_length(name: &str) -> bool {
    has_word(name, "len length seqlen") && !has_word(name, "max")
}

/// Whether the names in a path, such as `request.id`, speak of something that each piece of work has a new one of.
pub(crate) fn is_work_id(path: &str) -> bool {
    has_word(path, "uuid") || ends_with_word(path, "id") && has_word(path, "request req session job")
}

/// Whether a type that is out of sight is plain data, as C libraries' types are.
pub(crate) fn is_plain_type(path: &str, name: &str) -> bool {
    let spelled_plain = name.starts_with(char::is_lowercase) && !path.contains("::")
        || name.ends_with("_t")
        || name.starts_with("CU")
        || name.strip_prefix("MU").is_some_and(|rest| rest.starts_with(char::is_lowercase))
        || name.len() == 1;
    spelled_plain && !ends_with_word(name, "ptr guard holder owner wrapper")
}

pub(crate) fn is_uncopyable_type(name: &str) -> bool {
    has_stem(name, "noncopy nocopy uncopy non_copy moveonly")
}

/// A class of which a process makes one for each device.
pub(crate) fn is_per_device_type(name: &str) -> bool {
    ends_with_word(name, "device context")
}

pub(crate) fn is_sample(path: &str) -> bool {
    const FOLDERS: &str = "example examples sample samples demo demos tutorial tutorials";
    path.rsplit('/').skip(1).any(|folder| is_among(folder, FOLDERS))
}

/// Whether a file lies under a folder of tests or samples, or is named as test runners expect.
pub(crate) fn is_test_or_sample(path: &str) -> bool {
    const FOLDERS: &str =
        "test tests testing unittest unittests unit_test unit_tests gtest bench benches benchmark benchmarks";
    let stem = path.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
    is_sample(path)
        || path.rsplit('/').skip(1).any(|folder| is_among(folder, FOLDERS))
        || stem.split_once('_').is_some_and(|(first, _)| is_among(first, "test"))
        || stem.rsplit_once('_').is_some_and(|(_, last)| is_among(last, "test tests unittest"))
}

/// What portability layers write in place of `cuda` or `hip`, as in `gpuMalloc`.
pub(crate) const SHIM_PREFIXES: [&str; 4] = ["gpu", "GPU", "Gpu", "device"];

#[cfg(test)]
mod tests {
    #[test]
    fn identifiers_split_at_case_and_punctuation() {
        assert_eq!(Vec::from_iter(super::words("SAFE_freeGPUMem2")), ["SAFE", "free", "GPU", "Mem"]);
    }

    #[test]
    fn only_a_whole_folder_name_marks_a_sample() {
        assert!(super::is_test_or_sample("lib/Samples/sort.cu"));
        assert!(super::is_test_or_sample("src/sort_test.cu"));
        assert!(!super::is_test_or_sample("src/sample_sort/test.cu"));
        assert!(!super::is_test_or_sample("src/hit_tester.cu"));
    }
}
