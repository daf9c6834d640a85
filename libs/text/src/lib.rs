//! The one place where the bytes that people save become text, and the readers of env files. No I/O.

pub mod env_file;

use std::borrow::Cow;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "is neither UTF-8, nor UTF-16 with a byte-order mark; save it as UTF-8{}",
    if *has_nul { " (it holds U+0000, as UTF-32 and UTF-16 with no mark do)" } else { "" }
)]
pub struct NotText {
    /// The first that could not be read, counting from 1.
    pub line: usize,
    has_nul: bool,
}

/// Reads UTF-8, or UTF-16 that starts with a byte-order mark. The mark is not part of the text.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // No file that orch reads holds NUL, and wider encodings come out full of them.
    let is_unreadable = |character| character == '\0' || (is_malformed && character == char::REPLACEMENT_CHARACTER);
    match text.split_once(is_unreadable) {
        Some((before, _)) => Err(NotText {
            line: before.split('\n').count(),
            has_nul: text.contains('\0'),
        }),
        None => Ok(text),
    }
}

/// Ends every line with `\n`. Files that were joined with `cat` keep a byte-order mark each, and those go too.
pub fn normalize_lines(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    text.split_inclusive('\n')
        .map(|line| line.trim_start_matches('\u{feff}'))
        .collect()
}

/// For a file that need not be text. Helm takes a UTF-8 mark off each file of a chart, and leaves all other bytes.
pub fn without_utf8_mark(bytes: &[u8]) -> &[u8] {
    match encoding_rs::Encoding::for_bom(bytes) {
        Some((encoding, length)) if encoding == encoding_rs::UTF_8 => &bytes[length..],
        _ => bytes,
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
        let little = utf16(&marked, u16::to_le_bytes);
        let big = utf16(&marked, u16::to_be_bytes);
        for bytes in [TEXT.as_bytes(), marked.as_bytes(), &little, &big] {
            assert_eq!(decode(bytes).as_deref(), Ok(TEXT), "{bytes:?}");
        }
    }

    #[test]
    fn any_other_encoding_is_refused_with_its_line() {
        let utf32 = "\u{feff}a"
            .chars()
            .flat_map(|character| u32::from(character).to_le_bytes());
        for (case, bytes, line) in [
            ("Latin-1", b"a\nb: \xe9\n".to_vec(), 2),
            ("UTF-16 with no mark", utf16("a: b", u16::to_le_bytes), 1),
            ("UTF-16 cut short", b"\xff\xfea\0\n\0b".to_vec(), 2),
            ("UTF-32", utf32.collect(), 1),
        ] {
            assert_eq!(decode(&bytes).unwrap_err().line, line, "{case}");
        }
    }

    #[test]
    fn files_that_were_joined_lose_their_marks() {
        assert_eq!(normalize_lines("a\r\n\u{feff}b\rc\u{feff}\n"), "a\nb\nc\u{feff}\n");
    }

    #[test]
    fn other_bytes_lose_only_a_utf8_mark() {
        assert_eq!(without_utf8_mark(b"\xef\xbb\xbf\xff\0"), b"\xff\0");
        assert_eq!(without_utf8_mark(b"\xff\xfea\0"), b"\xff\xfea\0");
    }
}
