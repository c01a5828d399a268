//! The library that `gpulint trace` loads into a traced process, and the format of what it records.
//!
//! This crate is compiled twice. As an ordinary dependency it gives the reader [`tables`]. With `--cfg preload` it
//! becomes the shared library, and only then are its entry points exported.
#![allow(unsafe_code)]

#[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
#[cfg_attr(not(preload), allow(dead_code))]
mod inside;
pub mod tables;
