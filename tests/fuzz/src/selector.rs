//! Label and field selectors.

#![no_main]

#[path = "../../../libs/api/tests/properties/selectors/any_input.rs"]
mod any_input;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    any_input::check(&String::from_utf8_lossy(input));
});
