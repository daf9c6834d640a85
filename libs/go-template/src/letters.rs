//! Characters as Go sees them. It maps case one to one, so `ß` has no capital.

pub fn upper(letter: char) -> char {
    let shifted = |by: u32| char::from_u32(u32::from(letter) + by).unwrap_or(letter);
    match letter {
        // Greek with an iota beneath, for which Rust has only the form in two letters.
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => shifted(8),
        'ᾳ' | 'ῃ' | 'ῳ' => shifted(9),
        _ if letter.to_uppercase().len() > 1 => letter,
        _ => letter.to_uppercase().next().unwrap_or(letter),
    }
}

pub fn lower(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}

/// For the start of a word.
pub(crate) fn title(letter: char) -> char {
    match letter {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian.
        '\u{10d0}'..='\u{10ff}' => letter,
        _ => upper(letter),
    }
}

pub(crate) fn is_printable(character: char) -> bool {
    // Rust escapes the same categories as Go, and marks too unless they follow something.
    matches!(character, ' '..='~') || (!character.is_ascii() && format!("a{character}").escape_debug().count() == 2)
}

/// A byte that belongs to no character stands by itself, as an error.
pub fn decode(bytes: &[u8]) -> impl Iterator<Item = Result<char, u8>> {
    bytes.utf8_chunks().flat_map(|chunk| {
        chunk
            .valid()
            .chars()
            .map(Ok)
            .chain(chunk.invalid().iter().copied().map(Err))
    })
}
