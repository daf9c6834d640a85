//! The three-way merge of a file, what was last applied, and the live object. It shares its record with kubectl.

use orch_api::{Job, Kind, MAX_OBJECT_BYTES};
use orch_manifest_parser::Manifest;
use serde_json::{Map, Value, json};

use crate::secret;

/// The annotation that holds the record.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Left free for the status and the metadata that the server adds.
const HEADROOM_BYTES: usize = 32 << 10;

/// What a file asks for.
pub struct AppliedConfig {
    kind: Kind,
    /// The fields that the file gives, spelled as the server spells them.
    fields: Value,
    /// The same with the record of them.
    object: Value,
}

impl AppliedConfig {
    pub fn new(manifest: &Manifest) -> Self {
        let kind = manifest.object.kind();
        let mut fields = respelled(&manifest.written, &json!(manifest.object));
        let namespace = &manifest.object.metadata().namespace;
        let namespace = (!namespace.is_empty()).then_some(namespace);
        json_patch::merge(&mut fields, &json!({"metadata": {"namespace": namespace}}));
        remove_record(&mut fields);
        // A count that is left out stays out, so that the server keeps the present one.
        let groups = fields
            .pointer_mut("/spec/groups")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        for (index, group) in groups.filter_map(Value::as_object_mut).enumerate() {
            if manifest.written["spec"]["groups"][index]["count"].is_null() {
                group.remove("count");
            }
        }

        let mut record = fields.clone();
        if kind == Kind::Secret {
            secret::blank_values(&mut record);
            secret::encode_plain_values(&mut fields);
        }
        let with_record = |record: &Value| {
            let mut object = fields.clone();
            json_patch::merge(&mut object, &record_patch(&format!("{record}\n").into()));
            object
        };
        let mut object = with_record(&record);
        if object.to_string().len() + HEADROOM_BYTES > MAX_OBJECT_BYTES {
            object = with_record(&outline(&record));
        }
        Self { kind, fields, object }
    }

    /// The body of a create.
    pub fn object(&self) -> &Value {
        &self.object
    }

    /// The merge patch that makes `live` what the file says. None if it already is.
    pub fn patch(&self, live: &Value) -> Option<Value> {
        let last_applied = record_of(live)
            .as_str()
            .and_then(|text| serde_json::from_str(text).ok());
        let mut last_applied: Value = last_applied.unwrap_or_default();
        // kubectl records a saved object whole, but these are never a file's to remove.
        let server_owned = json!({"uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null});
        json_patch::merge(&mut last_applied, &json!({"status": null, "metadata": server_owned}));
        json_patch::merge(&mut last_applied, &json!({"metadata": {"managedFields": null}}));
        remove_record(&mut last_applied);
        let is_secret = self.kind == Kind::Secret;
        if is_secret {
            secret::encode_plain_values(&mut last_applied);
        }

        let mut patch = Value::Object(three_way(&last_applied, &self.fields, live));
        let mut patched = live.clone();
        json_patch::merge(&mut patched, &patch);
        Job::keep_counts(&mut patched, live);
        // kubectl's record of a Secret holds the values, so it is always replaced.
        let is_recorded = record_of(live) == record_of(&self.object)
            || (!is_secret && self.means_the_same(&last_applied, &self.fields));
        if is_recorded && self.means_the_same(live, &patched) {
            return None;
        }
        json_patch::merge(&mut patch, &record_patch(record_of(&self.object)));
        Some(patch)
    }

    /// Sees through spelling and defaults.
    fn means_the_same(&self, one: &Value, other: &Value) -> bool {
        let decode = |object: &Value| self.kind.decode(object.to_string().as_bytes()).ok();
        one == other || decode(one).is_some_and(|one| Some(one) == decode(other))
    }
}

/// Whether a write changed anything that a user asked for.
pub fn differs(before: &Value, after: &Value) -> bool {
    user_fields(before) != user_fields(after)
}

/// An object without what the server and `apply` keep for themselves.
pub fn user_fields(object: &Value) -> Value {
    let mut object = object.clone();
    let metadata = [
        "resourceVersion",
        "generation",
        "uid",
        "creationTimestamp",
        "managedFields",
    ];
    let metadata: Value = metadata.into_iter().map(|field| (field, Value::Null)).collect();
    json_patch::merge(&mut object, &json!({"status": null, "metadata": metadata}));
    remove_record(&mut object);
    object
}

pub fn remove_record(object: &mut Value) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else {
        return;
    };
    if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
        annotations.remove(LAST_APPLIED);
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
    }
}

fn record_of(object: &Value) -> &Value {
    &object["metadata"]["annotations"][LAST_APPLIED]
}

fn record_patch(record: &Value) -> Value {
    json!({"metadata": {"annotations": {LAST_APPLIED: record}}})
}

/// The keys of `written` with the values of `canonical`. A default that the file leaves out stays out, since it
/// would override what someone else set; a list is one value, and comes whole.
fn respelled(written: &Value, canonical: &Value) -> Value {
    match written {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (key, respelled(value, &canonical[key])))
            .collect(),
        _ if canonical.is_null() => written.clone(),
        _ => canonical.clone(),
    }
}

/// Only the keys, for an object too large to hold a copy of itself. A later merge reads nothing else.
fn outline(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (key, outline(value))).collect(),
        Value::Array(_) => json!([]),
        Value::String(text) if text.len() > 256 => json!(""),
        _ => value.clone(),
    }
}

/// Sets what `wanted` has and `live` lacks, and removes what `last_applied` had and `wanted` has not.
fn three_way(last_applied: &Value, wanted: &Value, live: &Value) -> Map<String, Value> {
    let mut patch = Map::new();
    for key in [wanted, last_applied]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(Map::keys)
    {
        let before = &last_applied[key];
        let wanted = &wanted[key];
        let live = &live[key];
        if live.is_object() && (wanted.is_object() || wanted.is_null()) {
            // Key by key, even when the whole map left the file: others may have put entries in it.
            let inner = three_way(before, wanted, live);
            if !inner.is_empty() {
                patch.insert(key.clone(), inner.into());
            }
        } else if wanted != live && !(wanted.is_null() && before.is_null()) {
            patch.insert(key.clone(), wanted.clone());
        }
    }
    patch
}

#[cfg(test)]
mod tests;
