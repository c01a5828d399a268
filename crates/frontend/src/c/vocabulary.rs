//! What can be told about a word from its spelling alone.

use super::lexer::Token;

pub(super) fn is_builtin_type(word: &str) -> bool {
    matches!(
        word,
        "void"
            | "bool"
            | "_Bool"
            | "char"
            | "short"
            | "int"
            | "long"
            | "float"
            | "double"
            | "signed"
            | "unsigned"
            | "auto"
            | "__auto_type"
            | "wchar_t"
            | "char8_t"
            | "char16_t"
            | "char32_t"
            | "__int128"
            | "__int64"
            | "_Complex"
    )
}

/// Names that the language or its library gives one meaning, so that no project need be searched for them.
pub(crate) fn is_standard_name(word: &str) -> bool {
    let width = word.trim_start_matches('u').strip_prefix("int").and_then(|rest| rest.strip_suffix("_t"));
    is_builtin_type(word)
        || matches!(width, Some("8" | "16" | "32" | "64" | "ptr"))
        || matches!(word, "size_t" | "stderr" | "stdout" | "__func__" | "__FUNCTION__" | "__FILE__" | "__LINE__")
}

/// Keywords that can name neither a type nor a variable. Those that C allows as names are left out.
pub(super) fn is_statement_keyword(word: &str) -> bool {
    matches!(
        word,
        "if" | "else"
            | "for"
            | "while"
            | "do"
            | "switch"
            | "case"
            | "default"
            | "break"
            | "continue"
            | "return"
            | "goto"
            | "sizeof"
            | "co_return"
            | "co_await"
            | "co_yield"
            | "and"
            | "or"
            | "not"
    )
}

/// Words that change nothing about lifetimes, and are dropped before parsing.
pub(super) fn is_decoration(word: &str) -> bool {
    matches!(
        word,
        "__host__"
            | "__device__"
            | "__global__"
            | "__shared__"
            | "__constant__"
            | "__managed__"
            | "__forceinline__"
            | "__noinline__"
            | "__inline__"
            | "__inline"
            | "__forceinline"
            | "__restrict"
            | "__restrict__"
            | "restrict"
            | "volatile"
            | "__volatile__"
            | "register"
            | "__extension__"
            | "__cdecl"
            | "__stdcall"
            | "__grid_constant__"
            | "_Noreturn"
            | "_Nullable"
            | "_Nonnull"
            | "CUDART_CB"
            | "CUDA_CB"
            | "CL_CALLBACK"
            | "CL_API_CALL"
            | "CUDARTAPI"
            | "CUDAAPI"
    )
}

/// Likewise, with the parentheses that follow.
pub(super) fn is_attribute(word: &str) -> bool {
    matches!(
        word,
        "__attribute__"
            | "__attribute"
            | "__declspec"
            | "alignas"
            | "_Alignas"
            | "__align__"
            | "__launch_bounds__"
            | "__cluster_dims__"
            | "_Pragma"
            | "__pragma"
    )
}

/// Portability headers redefine these, but their usual meaning is the useful one.
pub(super) fn is_never_expanded(word: &str) -> bool {
    is_builtin_type(word)
        || is_statement_keyword(word)
        || is_decoration(word)
        || is_attribute(word)
        || matches!(
            word,
            "NULL"
                | "nullptr"
                | "true"
                | "false"
                | "assert"
                | "malloc"
                | "calloc"
                | "realloc"
                | "free"
                | "exit"
                | "abort"
                | "const"
                | "constexpr"
                | "static"
                | "inline"
                | "extern"
                | "thread_local"
                | "__thread"
                | "_Thread_local"
                | "new"
                | "delete"
                | "try"
                | "catch"
                | "throw"
                | "this"
                | "noexcept"
                | "static_assert"
                | "private"
                | "protected"
                | "class"
                | "struct"
        )
}

/// `LIB_EXPORT`, `Py_BEGIN_THREADS` or `__my_attribute`, but not the `T` or `T1` of a template.
pub(super) fn looks_like_macro(token: &Token) -> bool {
    let word = token.text.as_bytes();
    let is_upper = |part: &[u8]| !part.iter().any(u8::is_ascii_lowercase);
    token.is_word()
        && word.len() > 2
        && (word.starts_with(b"__") || is_upper(word) || (word.len() > 8 && word[2] == b'_' && is_upper(&word[2..])))
}

/// `TEST`, `TEST_F`, `BOOST_AUTO_TEST_CASE` and their kin.
pub(super) fn heads_test(word: &str) -> bool {
    word.contains("TEST") && word.split('_').any(|part| matches!(part, "TEST" | "TESTCASE" | "UTEST"))
}

/// `__builtin_expect`, or a macro for it whose definition is out of sight, such as `C10_UNLIKELY`.
pub(super) fn is_branch_hint(word: &str) -> bool {
    matches!(word, "__builtin_expect" | "likely")
        || ["unlikely", "LIKELY", "PREDICT_TRUE", "PREDICT_FALSE"].iter().any(|ending| word.ends_with(ending))
}

pub(super) fn says_no_return(word: &str) -> bool {
    matches!(word, "noreturn" | "__noreturn__" | "_Noreturn") || word.ends_with("NORETURN")
}

/// An integer type or a vendor's handle, for which `T(x)` is a cast and constructs nothing.
pub(super) fn is_scalar_type(path: &str) -> bool {
    let word = path.strip_prefix("std::").unwrap_or(path);
    let then =
        |prefix: &str, next: fn(char) -> bool| word.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(next));
    let is_number = ["size_", "ssize_", "ptrdiff_", "intptr_", "uintptr_"].iter().any(|start| word.starts_with(start))
        || ["int", "uint"].iter().any(|start| then(start, |next| next.is_ascii_digit()));
    let is_handle = ["cuda", "hip", "cublas", "cudnn", "cusparse", "cusolverDn", "curand", "nccl", "nvrtc"]
        .iter()
        .any(|start| then(start, char::is_uppercase));
    is_builtin_type(word)
        || (word.ends_with("_t") && (is_number || is_handle))
        || then("CU", char::is_lowercase)
        || matches!(
            word,
            "cl_mem"
                | "cl_event"
                | "cl_context"
                | "cl_command_queue"
                | "cl_program"
                | "cl_kernel"
                | "cl_int"
                | "cl_uint"
        )
}

/// Whether what precedes the first capital is one of `runtimes`, or one of `libraries` and a library's name.
fn has_vendor_prefix(word: &str, runtimes: &[&str], libraries: &[&str]) -> bool {
    let Some(end) = word.find(char::is_uppercase) else { return false };
    let is_library = |start: &&str| {
        matches!(word[..end].strip_prefix(start), Some("blas" | "dnn" | "fft" | "rand" | "solver" | "sparse"))
    };
    runtimes.contains(&&word[..end]) || libraries.iter().any(is_library)
}

/// `cudaFree`, `cuMemFree` or `cublasCreate`, whether or not it has a model.
pub(super) fn is_cuda_name(word: &str) -> bool {
    has_vendor_prefix(word, &["cu", "cuda"], &["cu"])
}

/// The same in HIP, MUSA or MACA, which mirror CUDA's API.
pub(super) fn is_other_vendors_name(word: &str) -> bool {
    has_vendor_prefix(word, &["hip", "mu", "musa", "mc"], &["hip", "mu", "mc"])
}

/// Whether `(word)` before `(`, `&` or `*` is more likely a cast than a variable or function.
pub(super) fn looks_like_type(word: &str) -> bool {
    is_scalar_type(word) || word.ends_with("_t")
}

/// Whether an unknown macro that heads a block repeats it.
pub(super) fn looks_like_loop(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    ["each", "loop", "iter", "forall", "while", "repeat"].iter().any(|part| word.contains(part))
        || word.split('_').any(|part| part == "for")
}

/// A macro whose block runs when the scope ends, such as Folly's `SCOPE_EXIT` or Boost's `BOOST_SCOPE_EXIT`.
pub(super) fn looks_like_scope_guard(word: &str) -> bool {
    word == "defer"
        || ["SCOPE_EXIT", "SCOPE_FAIL", "SCOPE_SUCCESS", "SCOPE_GUARD", "DEFER"].iter().any(|part| word.contains(part))
}
