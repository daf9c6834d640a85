//! The contents of Secrets and ConfigMaps.

use orch_api::{Binary, Kind};
use serde_json::Value;

use super::page::Page;
use crate::api::typed;
use crate::text;

/// Picks fields by name, so that nothing a newer server adds to a Secret is shown.
pub(super) fn values(page: &mut Page, kind: Kind, object: &Value) {
    page.field("Type", object["type"].as_str().unwrap_or_default());
    page.field("Immutable", if object["immutable"] == true { "yes" } else { "" });
    let entries = |field: &str| object[field].as_object().into_iter().flatten();
    let size = |(key, value): (&String, &Value)| {
        vec![
            format!("{key}:"),
            typed::<Binary>(value)
                .map(|value| format!("{} bytes", value.0.len()))
                .unwrap_or_default(),
        ]
    };
    if kind == Kind::Secret {
        return page.section("Data", entries("data").map(size).collect());
    }
    let mut rows = Vec::new();
    for (key, value) in entries("data") {
        let labels = std::iter::once(format!("{key}:")).chain(std::iter::repeat(String::new()));
        let value = text::of_value(value);
        let lines = value.strip_suffix('\n').unwrap_or(&value).split('\n');
        rows.extend(labels.zip(lines).map(|(label, line)| vec![label, line.into()]));
    }
    rows.extend(entries("binaryData").map(size));
    page.section("Data", rows);
}
