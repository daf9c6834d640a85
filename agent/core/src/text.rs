//! Text that goes into a status or an event.

/// A cause can quote a command or an answer of any length.
pub fn shorten(cause: &str) -> String {
    cause.chars().take(500).collect()
}
