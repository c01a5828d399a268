//! A seeded mutation fuzzer. Each test tries the same few inputs, unless `GPULINT_FUZZ_SECONDS` asks for a long run.

// Everything here is test code, helpers included.
#![cfg(test)]

mod campaign;
mod kept;
mod mutate;
#[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
mod records;
mod seeds;
mod source;

use gpulint_ir::Language;

use campaign::fuzz;
use mutate::Mutator;

fn fuzz_source(name: &str, language: Language, words: &'static str, check: fn(Language, &str) -> Result<(), String>) {
    let mutator = Mutator::new(seeds::of(language), words);
    fuzz(name, |rng| mutator.next(rng), |text| check(language, text));
}

#[test]
fn c_outline() {
    fuzz_source("c_outline", Language::C, seeds::PREPROCESSOR_WORDS, source::lower);
}

#[test]
fn c_analysis() {
    fuzz_source("c_analysis", Language::C, seeds::C_WORDS, source::analyse);
}

#[test]
fn python() {
    fuzz_source("python", Language::Python, seeds::PYTHON_WORDS, source::analyse);
}

#[test]
fn rust() {
    fuzz_source("rust", Language::Rust, seeds::RUST_WORDS, source::analyse);
}
