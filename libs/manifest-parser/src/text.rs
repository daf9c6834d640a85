//! From the bytes that an editor saved to text whose lines end in `\n`.

use crate::limits;
use crate::problem::Problem;

/// Refuses a file that is too large, is not text, or has control characters.
pub fn decode_text(bytes: &[u8]) -> Result<String, Problem> {
    if bytes.len() > limits::FILE_BYTES {
        return Err(Problem::at(
            0,
            format!("is larger than the limit of {} MiB; split it", limits::FILE_BYTES >> 20),
        ));
    }
    let text = orch_text::decode(bytes).map_err(|error| Problem::at(error.line, error.to_string()))?;
    let text = orch_text::normalize_lines(&text);
    match text
        .bytes()
        .enumerate()
        .find(|(_, byte)| *byte < b' ' && !matches!(byte, b'\n' | b'\t'))
    {
        Some((offset, byte)) => Err(Problem::at(
            text[..offset].split('\n').count(),
            format!("holds the control character U+{byte:04X}; remove it, or write \\u{byte:04x} within double quotes"),
        )),
        None => Ok(text),
    }
}
