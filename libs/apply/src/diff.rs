//! Differences between objects, as unified diffs of their YAML.

use std::time::Duration;

use orch_api::{Kind, ObjectKey};
use serde_json::Value;
use similar::TextDiff;

use crate::{patch, secret};

/// After this the diff is still right, but no longer the shortest.
const LONGEST_SEARCH: Duration = Duration::from_millis(500);

/// What a write changes of what a user asked for; empty if nothing. A Secret's values are never shown.
pub fn of_object(kind: Kind, key: &ObjectKey, live: Option<&Value>, after: &Value) -> String {
    let mut before = live.map(patch::user_fields).unwrap_or_default();
    let mut after = patch::user_fields(after);
    if kind == Kind::Secret {
        secret::mask(&mut before, &mut after);
    }
    let name = format!("{}/{key}", kind.info().plural);
    unified((&format!("live/{name}"), &before), (&format!("applied/{name}"), &after))
}

/// Each side has a title. Null stands for nothing.
pub fn unified(before: (&str, &Value), after: (&str, &Value)) -> String {
    if before.1 == after.1 {
        return String::new();
    }
    let [old, new] = [before.1, after.1].map(|side| {
        if side.is_null() {
            String::new()
        } else {
            orch_yaml::to_yaml(side)
        }
    });
    let lines = TextDiff::configure()
        .timeout(LONGEST_SEARCH)
        .diff_lines(old.as_str(), new.as_str());
    lines.unified_diff().header(before.0, after.0).to_string()
}
