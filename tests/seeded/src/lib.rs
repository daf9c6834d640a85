//! Runs a property on inputs that are made from seeds.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use fastrand::Rng;

/// Checks one input for each seed. A failure names its seed and input.
#[track_caller]
pub fn for_each_seed<T: Debug>(seeds: u64, generate: impl Fn(&mut Rng) -> T, mut check: impl FnMut(&T)) {
    for seed in 0..seeds {
        let input = generate(&mut Rng::with_seed(seed));
        let outcome = catch_unwind(AssertUnwindSafe(|| check(&input)));
        assert!(outcome.is_ok(), "seed {seed} fails, with the input {input:?}");
    }
}

/// For inputs that may be malformed, where `check` says whether the parser took one. Fails also if it takes or refuses
/// nearly all, since half of the property would then go untested.
#[track_caller]
pub fn for_good_and_bad<T: Debug>(seeds: u64, generate: impl Fn(&mut Rng) -> T, check: impl Fn(&T) -> bool) {
    let mut taken = 0;
    for_each_seed(seeds, generate, |input| taken += u64::from(check(input)));
    assert!(taken.min(seeds - taken) >= seeds / 20, "{taken} of {seeds} were taken");
}

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// Up to `most` of the pieces, joined.
pub fn jumble(random: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(..=most)).map(|_| pick(random, pieces)).collect()
}

/// Any characters but NUL, and mostly those that mean something to a parser.
pub fn awkward_text(random: &mut Rng) -> String {
    let awkward: Vec<_> = "\"'`\\$%{}#=~- \t\r\nnué\u{85}\u{2028}\u{feff}".chars().collect();
    let character = |random: &mut Rng| match random.u8(..8) {
        0 => random.char('\x01'..),
        1 => random.char('\x01'..='\x7f'),
        _ => pick(random, &awkward),
    };
    (0..random.usize(..10)).map(|_| character(random)).collect()
}

/// Makes up to three small edits, each of which puts in a scrap, a part of the text itself, or nothing.
pub fn mangle(random: &mut Rng, mut text: String, scraps: &[&str]) -> String {
    for _ in 0..random.usize(..=3) {
        let start = text.floor_char_boundary(random.usize(..=text.len()));
        let end = text.floor_char_boundary(start + random.usize(..3));
        let source = text.floor_char_boundary(random.usize(..=text.len()));
        let new = if random.bool() {
            pick(random, scraps).to_owned()
        } else {
            text[source..].chars().take(random.usize(..12)).collect()
        };
        text.replace_range(start..end, &new);
    }
    text
}
