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

use gpulint_ir::{Dialect, Language};

use campaign::fuzz;
use mutate::Mutator;

/// Starting an analysis costs more than running it on one fixture, so each input is a project made of several.
fn fuzz_analysis(name: &str, language: Language, dialect: Dialect, words: &'static str) {
    let mutator = Mutator::new(seeds::of(language, dialect), words);
    fuzz(name, |rng| (0..6).map(|_| mutator.next(rng) + "\n").collect(), |text| source::analyse(language, text));
}

#[test]
fn c_outline() {
    let mutator = Mutator::new(seeds::of(Language::C, Dialect::Plain), seeds::PREPROCESSOR_WORDS);
    fuzz("c_outline", |rng| mutator.next(rng), |text| source::lower(Language::C, text));
}

#[test]
fn c_analysis() {
    fuzz_analysis("c_analysis", Language::C, Dialect::Plain, seeds::C_WORDS);
}

#[test]
fn python() {
    fuzz_analysis("python", Language::Python, Dialect::Plain, seeds::PYTHON_WORDS);
}

#[test]
fn cython() {
    fuzz_analysis("cython", Language::Python, Dialect::Cython, seeds::CYTHON_WORDS);
}

#[test]
fn notebook() {
    fuzz_analysis("notebook", Language::Python, Dialect::Notebook, seeds::NOTEBOOK_WORDS);
}

#[test]
fn rust() {
    fuzz_analysis("rust", Language::Rust, Dialect::Plain, seeds::RUST_WORDS);
}
