//! Both dialects of env files.

#![no_main]

#[path = "../../../libs/text/tests/properties/any_input.rs"]
mod any_input;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    any_input::check(input);
});
