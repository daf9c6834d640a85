//! Columns for `get`.

use crate::Time;

#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub name: &'static str,
    /// Shown only with `-o wide`.
    pub wide: bool,
}

pub(crate) const fn column(name: &'static str) -> Column {
    Column { name, wide: false }
}

pub(crate) const fn wide(name: &'static str) -> Column {
    Column { name, wide: true }
}

/// How long ago something happened, as `45s`, `12m`, `5h` or `3d`.
pub fn age(then: Option<Time>, now: Time) -> String {
    match then.map(|then| now.since(then).as_secs()) {
        None => "<unknown>".into(),
        Some(seconds @ ..120) => format!("{seconds}s"),
        Some(seconds @ ..7200) => format!("{}m", seconds / 60),
        Some(seconds @ ..172_800) => format!("{}h", seconds / 3600),
        Some(seconds) => format!("{}d", seconds / 86_400),
    }
}
