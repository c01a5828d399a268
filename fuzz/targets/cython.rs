#![no_main]

libfuzzer_sys::fuzz_target!(init: gpulint_fuzz::start(), |bytes: &[u8]| gpulint_fuzz::parse("a.pyx", bytes));
