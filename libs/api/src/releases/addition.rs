//! Finds the fields and values in some JSON that came after the first release.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use super::outline::Mark;
use crate::releases::{Finding, Outline};
use crate::{Release, V0_1};

/// A use of a kind, a field or a value that came after the first release.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Addition {
    pub since: Release,
    /// Such as `spec.groups[0].count`.
    pub field: String,
    /// None if it is the field itself that is new.
    pub value: Option<String>,
}

impl fmt::Display for Addition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.field)?;
        match &self.value {
            Some(value) => write!(formatter, ": {value}"),
            None => Ok(()),
        }
    }
}

impl Addition {
    /// Those in an object that came after `release`.
    pub(crate) fn all_after(release: &Release, outline: &Outline, json: Value) -> Vec<Self> {
        find(outline, "", json, |mark| mark.since > *release)
    }

    /// Those that an agent acts on, in a part of an object that lies at `path`.
    pub(crate) fn all_for_agents(outline: &Outline, path: &str, part: &impl Serialize) -> Vec<Self> {
        if outline.newest <= V0_1 {
            return Vec::new();
        }
        find(outline, path, json!(part), |mark| !mark.is_of_control_plane)
    }

    /// Of several that are equally new, the first.
    pub fn newest(additions: Vec<Self>) -> Option<Self> {
        additions
            .into_iter()
            .rev()
            .max_by(|one, other| one.since.cmp(&other.since))
    }
}

fn find(outline: &Outline, path: &str, mut json: Value, counts: impl Fn(&Mark) -> bool) -> Vec<Addition> {
    let mut found = Vec::new();
    outline.sift_at(&mut path.into(), &mut json, &mut |Finding { path, value, mark }| {
        let Some(mark) = mark else { return true };
        if counts(mark) {
            found.push(Addition {
                since: mark.since.clone(),
                field: path.into(),
                value: value.map(Into::into),
            });
        }
        // What lies within a field of the control plane's is the control plane's too.
        counts(mark) || !mark.is_of_control_plane
    });
    found
}
