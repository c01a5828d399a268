//! Tests of the binary, as a user runs it.

// Everything here is test code, helpers included.
#![cfg(test)]

mod adoption;
mod advice;
mod check;
mod config;
mod coverage;
mod encodings;
mod fix;
mod fix_builds;
mod formats;
mod generated;
mod handles;
mod init;
mod input;
mod notebooks;
mod outcomes;
mod parts;
mod properties;
mod provenance;
mod reach;
mod released;
#[cfg(unix)]
mod safety;
mod support;
mod suppress;
mod why;
