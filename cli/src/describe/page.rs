//! The layout of a description: labelled values, then sections.

use std::fmt::Display;

use orch_api::Time;

use crate::Out;
use crate::text::Columns;

pub(super) struct Page {
    pub(super) now: Time,
    fields: Vec<Vec<String>>,
    sections: Vec<(String, Vec<Vec<String>>)>,
}

impl Page {
    pub(super) fn new(now: Time) -> Self {
        Self {
            now,
            fields: Vec::new(),
            sections: Vec::new(),
        }
    }

    /// Such as `5m`.
    pub(super) fn age(&self, then: Option<Time>) -> String {
        orch_api::age(then, self.now)
    }

    /// The time, and how long ago it was.
    pub(super) fn moment(&self, then: Option<Time>) -> String {
        then.map(|time| format!("{} ({} ago)", time.whole_seconds(), self.age(then)))
            .unwrap_or_default()
    }

    /// Left out if it is empty.
    pub(super) fn field(&mut self, label: &str, value: impl Display) {
        self.fields(label, [value.to_string()].into_iter().filter(|value| !value.is_empty()));
    }

    /// Values one below the other.
    pub(super) fn fields(&mut self, label: &str, values: impl IntoIterator<Item = String>) {
        let labels = std::iter::once(format!("{label}:")).chain(std::iter::repeat(String::new()));
        self.fields
            .extend(labels.zip(values).map(|(label, value)| vec![label, value]));
    }

    pub(super) fn section(&mut self, title: &str, rows: Vec<Vec<String>>) {
        self.sections.push((title.into(), rows));
    }

    pub(super) fn table<const N: usize>(&mut self, title: &str, header: [&str; N], rows: Vec<[String; N]>) {
        let header = (!rows.is_empty()).then(|| header.map(String::from));
        self.section(title, header.into_iter().chain(rows).map(Vec::from).collect());
    }

    pub(super) fn write(&self, out: Out) -> std::io::Result<()> {
        Columns::default().write(out, "", &self.fields)?;
        for (title, rows) in &self.sections {
            writeln!(
                out,
                "\n{}:{}",
                crate::text::printable(title),
                if rows.is_empty() { " <none>" } else { "" }
            )?;
            Columns::default().write(out, "  ", rows)?;
        }
        Ok(())
    }
}
