//! The decoder of snapshots.

#![no_main]

#[path = "../../../libs/snapshot/tests/properties/any_input.rs"]
mod any_input;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    any_input::check(input);
});
