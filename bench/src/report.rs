//! Figures go to the output as soon as they are known, and progress goes to standard error.

use std::fmt::Display;
use std::io::Write;

use anyhow::Context;
use serde_json::Value;

pub(crate) type Figures = Vec<(&'static str, f64)>;

pub(crate) struct Report<'a> {
    output: &'a mut dyn Write,
    is_json: bool,
}

impl<'a> Report<'a> {
    pub(crate) fn new(output: &'a mut dyn Write, is_json: bool) -> Self {
        Self { output, is_json }
    }

    pub(crate) fn phase(&mut self, phase: &str, figures: &[(&str, f64)]) -> anyhow::Result<()> {
        let rounded = figures
            .iter()
            .map(|(name, value)| (name, (value * 1000.0).round() / 1000.0));
        let text = if self.is_json {
            let fields = rounded.map(|(name, value)| (name.replace(' ', "_"), Value::from(value)));
            format!("{}\n", Value::from_iter(fields.chain([("phase".into(), phase.into())])))
        } else {
            rounded
                .map(|(name, value)| format!("{phase:14} {name:36} {value:>12}\n"))
                .collect::<Vec<_>>()
                .concat()
        };
        self.output
            .write_all(text.as_bytes())
            .and_then(|()| self.output.flush())
            .context("cannot print the figures")
    }
}

/// Says on standard error what is going on.
pub fn progress(message: impl Display) {
    drop(writeln!(std::io::stderr(), "{message}"));
}
