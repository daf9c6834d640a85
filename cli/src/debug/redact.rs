//! Takes out of an object all text that is not known to be harmless, so a new field is hidden until it is listed here.

use orch_api::Kind;
use orch_manifest_parser::{Shape, shape};
use serde_json::Value;

const REDACTED: &str = "(redacted)";

/// Fields that name something, or hold a word that orch chose.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "address", "agentTaints", "allocation", "allocationUid", "apiVersion", "architecture", "attribute", "clusterId",
    "component", "configMap", "drivers", "failedAllocation", "features", "finalizers", "group", "holder", "host",
    "hostNetwork", "hostVolume", "hostVolumes", "id", "image", "isolation", "job", "jobUid", "jobVersion", "key", "kind",
    "name", "namespace", "nextVersion", "nodeId", "nodeName", "nodeUid", "os", "plugin", "port", "reason", "replaces",
    "resources", "resourceVersion", "schedules", "service", "task", "timeZone", "uid", "version", "volume",
];
const MESSAGES: &[&str] = &["cause", "error", "failure", "lastError", "message", "stopReason"];

pub(super) struct Redactor {
    pub(super) kind: Kind,
    pub(super) keeps_messages: bool,
}

impl Redactor {
    /// `field` is the name of the value, or of the list that it is in.
    pub(super) fn clean(&self, value: &mut Value, schema: &Value, field: &str) {
        match (shape(schema), &mut *value) {
            (Shape::Fields(known) | Shape::WordOrFields(_, known), Value::Object(fields)) => {
                fields.remove("managedFields");
                for (name, value) in fields {
                    match known.get(name) {
                        Some(schema) => self.clean(value, schema, name),
                        None => *value = REDACTED.into(),
                    }
                }
            }
            // The user chose these keys, so they say nothing about their values.
            (Shape::Map(values), Value::Object(entries)) => {
                for value in entries.values_mut() {
                    self.clean(value, values, "");
                }
            }
            (Shape::List(schema), Value::Array(items)) => {
                for item in items.iter_mut() {
                    self.clean(item, schema, field);
                }
            }
            (Shape::Integer { .. } | Shape::Boolean | Shape::OneOf(_) | Shape::WordOrFields(..), _)
            | (_, Value::Null) => {}
            (Shape::Text, Value::String(text)) if text.is_empty() || self.keeps(schema, field) => {}
            _ => *value = REDACTED.into(),
        }
    }

    fn keeps(&self, schema: &Value, field: &str) -> bool {
        matches!(schema["format"].as_str(), Some("date-time" | "duration" | "quantity"))
            || HARMLESS.contains(&field)
            || (self.keeps_messages && MESSAGES.contains(&field))
            || (self.kind == Kind::Member && field == "url")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_harmless_name_does_not_save_a_variable_or_an_unknown_field() {
        let task = |hidden: &str, later: Value| {
            let task = json!({"name": "web", "env": {"name": hidden}, "resources": {"cpu": "1"}, "later": later});
            json!({"spec": {"groups": [{"count": 2, "tasks": [task]}]}})
        };
        let mut job = task("hunter2", json!({"name": "hunter2"}));
        Redactor {
            kind: Kind::Job,
            keeps_messages: true,
        }
        .clean(&mut job, &Kind::Job.schema(), "");
        assert_eq!(job, task(REDACTED, REDACTED.into()));
    }
}
