//! Guesses what a mistyped word meant.

/// The candidate nearest to `typed`, if one is near enough to be a slip. Case, spaces, `-` and `_` do not count.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_WORD: usize = 64;
    if typed.len() > LONGEST_WORD {
        return None;
    }
    let folded = |word: &str| word.replace(['-', '_', ' '], "").to_lowercase();
    let typed = folded(typed);
    // Two edits turn one short word into another, such as Pod into Job.
    let allowed = if typed.len() <= 5 { 1 } else { 2 };
    let distances = candidates
        .into_iter()
        .map(|word| (strsim::osa_distance(&typed, &folded(word)), word));
    distances
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, word)| word)
}
