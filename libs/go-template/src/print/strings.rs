//! The verbs for strings.

use super::Verb;
use crate::letters::{decode, is_printable};

/// The verb `%q`.
pub(crate) fn quote(bytes: &[u8]) -> String {
    quote_with('"', bytes, false)
}

pub(super) fn quote_with(mark: char, bytes: &[u8], only_ascii: bool) -> String {
    let mut quoted = String::from(mark);
    for character in decode(bytes) {
        match character {
            Ok(character) if character == mark => quoted.extend(['\\', mark]),
            Ok(character) if let Some(index) = "\x07\x08\x0c\n\r\t\x0b\\".find(character) => {
                quoted.extend(['\\', char::from(b"abfnrtv\\"[index])])
            }
            Ok(character) if is_printable(character) && (character.is_ascii() || !only_ascii) => quoted.push(character),
            Ok(character @ ..='\x7f') => quoted += &format!("\\x{:02x}", u32::from(character)),
            Ok(character @ ..='\u{ffff}') => quoted += &format!("\\u{:04x}", u32::from(character)),
            Ok(character) => quoted += &format!("\\U{:08x}", u32::from(character)),
            Err(byte) => quoted += &format!("\\x{byte:02x}"),
        }
    }
    quoted.push(mark);
    quoted
}

impl Verb {
    pub(super) fn string(self, bytes: &[u8]) -> Option<Vec<u8>> {
        let length = |most| {
            decode(bytes)
                .take(most)
                .map(|character| character.map_or(1, char::len_utf8))
                .sum()
        };
        let cut = &bytes[..self.precision.map_or(bytes.len(), length)];
        let is_raw =
            |character: char| !"`\u{feff}".contains(character) && (character == '\t' || !character.is_ascii_control());
        Some(match self.letter {
            'v' if self.is_source => self.pad(quote(cut).as_bytes()),
            'v' | 's' => self.pad(cut),
            'q' if self.sharp && decode(cut).all(|character| character.is_ok_and(is_raw)) => {
                self.pad(&[b"`", cut, b"`"].concat())
            }
            'q' => self.pad(quote_with('"', cut, self.plus).as_bytes()),
            'x' => self.pad(self.hexadecimal(bytes).as_bytes()),
            'X' => self.pad(self.hexadecimal(bytes).to_uppercase().as_bytes()),
            _ => return None,
        })
    }

    fn hexadecimal(self, bytes: &[u8]) -> String {
        let pair = |(index, byte): (usize, &u8)| {
            let gap = if self.space && index > 0 { " " } else { "" };
            let prefix = if self.sharp && (self.space || index == 0) {
                "0x"
            } else {
                ""
            };
            format!("{gap}{prefix}{byte:02x}")
        };
        bytes
            .iter()
            .take(self.precision.unwrap_or(usize::MAX))
            .enumerate()
            .map(pair)
            .collect()
    }
}
