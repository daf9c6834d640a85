//! From the bytes that an editor saved to text whose lines end in `\n`.

use crate::{Problem, limits};

/// Takes UTF-8 or UTF-16, with or without a byte-order mark, and any line endings.
pub fn decode(bytes: &[u8]) -> Result<String, Problem> {
    if bytes.len() > limits::FILE_BYTES {
        return Err(Problem::at(0, format!("is larger than the limit of {} MiB; split it", limits::FILE_BYTES >> 20)));
    }
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] | [1..=255, 0, 0, 0, ..] | [0, 0, 0, 1..=255, ..] => {
            return Err(Problem::at(0, "is UTF-32 or not text at all; save it as UTF-8"));
        }
        // A manifest starts with an ASCII character, whose zero byte gives away UTF-16 that has no byte-order mark.
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => utf8(bytes)?,
    };
    // Files that were joined with `cat` keep a byte-order mark each.
    let text =
        text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n");
    match text.bytes().enumerate().find(|(_, byte)| *byte < b' ' && !matches!(byte, b'\n' | b'\t')) {
        Some((offset, byte)) => Err(Problem::at(
            last_line(&text.as_bytes()[..offset]),
            format!("holds the control character U+{byte:04X}; remove it, or write \\u{byte:04x} within double quotes"),
        )),
        None => Ok(text),
    }
}

fn utf8(bytes: &[u8]) -> Result<String, Problem> {
    str::from_utf8(bytes).map(String::from).map_err(|error| {
        Problem::at(last_line(&bytes[..error.valid_up_to()]), "is neither UTF-8 nor UTF-16; save the file as UTF-8")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Problem> {
    let broken = |text: &str| Problem::at(last_line(text.as_bytes()), "is not valid UTF-16; save the file as UTF-8");
    let (pairs, rest) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| broken(&text))?);
    }
    if rest.is_empty() { Ok(text) } else { Err(broken(&text)) }
}

fn last_line(text: &[u8]) -> usize {
    text.split(|byte| *byte == b'\n').count()
}
