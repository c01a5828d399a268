//! Inputs that the fuzzer in `fuzz/` found. It shares `source` and `records` with these tests.

// Everything here is test code, helpers included.
#![cfg(test)]

mod kept;
#[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
mod records;
mod source;
#[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
mod trace;
