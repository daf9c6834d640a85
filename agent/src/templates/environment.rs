//! The variables that a template with `env: true` gives.

use orch_text::env_file::{Mistake, Variables, parse_rendered};

/// The error never quotes the text, which may be secret.
pub(super) fn parse(rendered: &[u8]) -> Result<Variables, String> {
    let text = str::from_utf8(rendered).map_err(|_| "its result is not UTF-8")?;
    parse_rendered(text).map_err(|Mistake { line, cause }| format!("line {line} of its result {cause}"))
}
