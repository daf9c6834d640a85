//! Nomad job files, in HCL or JSON, all the way to YAML.

#![no_main]

#[path = "../../../cli/nomad-importer/tests/properties/any_input.rs"]
mod any_input;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    any_input::check(&String::from_utf8_lossy(input));
});
