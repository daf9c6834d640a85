//! The one place where the bytes that people save become text. No I/O.

use std::borrow::Cow;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("is neither UTF-8, nor UTF-16 with a byte-order mark; save it as UTF-8")]
pub struct NotText {
    /// The first that could not be read, counting from 1.
    pub line: usize,
}

/// Reads UTF-8, or UTF-16 that starts with a byte-order mark. The mark is not part of the text.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // No file that orch reads holds NUL, and wider encodings come out full of them.
    let unreadable = if is_malformed { char::REPLACEMENT_CHARACTER } else { '\0' };
    match text.split_once(unreadable) {
        Some((before, _)) => Err(NotText { line: before.split('\n').count() }),
        None => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "a: é\r\nb: \u{fffd}\n";

    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    }

    #[test]
    fn what_editors_save_gives_the_same_text() {
        let marked = format!("\u{feff}{TEXT}");
        let (little, big) = (utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes));
        for bytes in [TEXT.as_bytes(), marked.as_bytes(), &little, &big] {
            assert_eq!(decode(bytes).as_deref(), Ok(TEXT), "{bytes:?}");
        }
    }

    #[test]
    fn any_other_encoding_is_refused_with_its_line() {
        let utf32 = "\u{feff}a".chars().flat_map(|character| u32::from(character).to_le_bytes());
        for (case, bytes, line) in [
            ("Latin-1", b"a\nb: \xe9\n".to_vec(), 2),
            ("UTF-16 with no mark", utf16("a: b", u16::to_le_bytes), 1),
            ("UTF-16 cut short", b"\xff\xfea\0\n\0b".to_vec(), 2),
            ("UTF-32", utf32.collect(), 1),
        ] {
            assert_eq!(decode(&bytes), Err(NotText { line }), "{case}");
        }
    }
}
