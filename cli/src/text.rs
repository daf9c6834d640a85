//! Text for a terminal.

use std::fmt::Display;
use std::io::{self, Write};

use serde_json::Value;

use crate::Out;

/// Escapes what would move the cursor, change colours or reorder a line. Anyone who can write an object chooses
/// the text that others see.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// A string as it is, and anything else as JSON.
pub(crate) fn of_value(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// Writes a line to stderr. If that is closed, there is nobody to tell.
pub(crate) fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&message.to_string()));
}

/// Aligns rows. Widths only grow, so rows that come later line up with those already printed where they can.
#[derive(Default)]
pub(crate) struct Columns {
    widths: Vec<usize>,
}

impl Columns {
    const GAP: usize = 3;

    pub(crate) fn write(&mut self, out: Out, indent: &str, rows: &[Vec<String>]) -> io::Result<()> {
        let rows: Vec<Vec<_>> = rows
            .iter()
            .map(|row| row.iter().map(|cell| printable(cell)).collect())
            .collect();
        for row in &rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        for row in &rows {
            let mut line = String::from(indent);
            for (cell, width) in row.iter().zip(&self.widths) {
                line += cell;
                line.extend(std::iter::repeat_n(' ', width + Self::GAP - cell.chars().count()));
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// Reports on changes to the cluster. A closed pipe must not leave them half done, so its error waits for the end.
pub(crate) struct Progress<'a> {
    out: Out<'a>,
    outcome: io::Result<()>,
}

impl<'a> Progress<'a> {
    pub(crate) fn new(out: Out<'a>) -> Self {
        Self { out, outcome: Ok(()) }
    }

    pub(crate) fn line(&mut self, line: impl Display) {
        if self.outcome.is_ok() {
            self.outcome = writeln!(self.out, "{line}").and_then(|()| self.out.flush());
        }
    }

    pub(crate) fn finish(self) -> io::Result<()> {
        self.outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_line_up_and_cannot_control_the_terminal() {
        let rows = [["NAME", "MESSAGE"], ["é", "\u{1b}[2J\nx\u{202e}"]].map(|row| row.map(String::from).to_vec());
        let mut out = Vec::new();
        Columns::default().write(&mut out, "", &rows).unwrap();
        assert_eq!(
            String::from_utf8(out).unwrap(),
            "NAME   MESSAGE\né      \\u{1b}[2J\\nx\\u{202e}\n"
        );
    }
}
