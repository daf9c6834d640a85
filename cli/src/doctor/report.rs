//! What the checks have found.

use std::fmt;

use crate::text::printable;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Level {
    Ok,
    Skipped,
    Warning,
    Problem,
}

pub(super) struct Finding {
    pub(super) level: Level,
    pub(super) check: &'static str,
    pub(super) text: String,
    pub(super) advice: &'static str,
}

#[derive(Default)]
pub(crate) struct Report(pub(super) Vec<Finding>);

impl Report {
    pub(super) fn has(&self, check: &str) -> bool {
        self.0.iter().any(|finding| finding.check == check)
    }

    pub(super) fn add(&mut self, level: Level, check: &'static str, text: impl ToString, advice: &'static str) {
        self.0.push(Finding {
            level,
            check,
            text: text.to_string(),
            advice,
        });
    }

    /// Unless something has been found wrong with it.
    pub(super) fn pass(&mut self, check: &'static str, text: impl ToString) {
        if !self.has(check) {
            self.add(Level::Ok, check, text, "");
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for Finding {
            level,
            check,
            text,
            advice,
        } in &self.0
        {
            writeln!(
                formatter,
                "{:9}{check:13}{}",
                format!("{level:?}").to_lowercase(),
                printable(text)
            )?;
            if !advice.is_empty() {
                writeln!(formatter, "{:22}{advice}", "")?;
            }
        }
        Ok(())
    }
}
