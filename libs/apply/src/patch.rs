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
pub struct Wish {
    kind: Kind,
    /// The fields that the file gives, spelled as the server spells them.
    fields: Value,
    /// The same with the record of them.
    object: Value,
}

impl Wish {
    pub fn new(manifest: &Manifest) -> Self {
        let kind = manifest.object.kind();
        let mut fields = respelled(&manifest.written, &json!(manifest.object));
        let namespace = &manifest.object.metadata().namespace;
        let namespace = (!namespace.is_empty()).then_some(namespace);
        json_patch::merge(&mut fields, &json!({"metadata": {"namespace": namespace}}));
        remove_record(&mut fields);
        // A count that is left out stays out, so that the server keeps the present one.
        let groups = fields.pointer_mut("/spec/groups").and_then(Value::as_array_mut).into_iter().flatten();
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
        let last_applied = record_of(live).as_str().and_then(|text| serde_json::from_str(text).ok());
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
    essence(before) != essence(after)
}

/// An object without what the server and `apply` keep for themselves.
pub fn essence(object: &Value) -> Value {
    let mut object = object.clone();
    let metadata = ["resourceVersion", "generation", "uid", "creationTimestamp", "managedFields"];
    let metadata: Value = metadata.into_iter().map(|field| (field, Value::Null)).collect();
    json_patch::merge(&mut object, &json!({"status": null, "metadata": metadata}));
    remove_record(&mut object);
    object
}

pub fn remove_record(object: &mut Value) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return };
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
        Value::Object(fields) => fields.iter().map(|(key, value)| (key, respelled(value, &canonical[key]))).collect(),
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
    for key in [wanted, last_applied].into_iter().filter_map(Value::as_object).flat_map(Map::keys) {
        let (before, wanted, live) = (&last_applied[key], &wanted[key], &live[key]);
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
mod tests {
    use super::*;

    fn wish_of(text: &str) -> Wish {
        Wish::new(&orch_manifest_parser::read("test", text.as_bytes()).unwrap()[0])
    }

    fn wish(metadata: &str, spec: &str, task: &str) -> Wish {
        let groups = format!("groups: [{{name: g, tasks: [{{name: t, command: [x], {task}}}]}}]");
        let head = "apiVersion: orch.dev/v1\nkind: Job";
        wish_of(&format!("{head}\nmetadata: {{name: a, namespace: default, {metadata}}}\nspec: {{{groups}, {spec}}}"))
    }

    /// What a server stores for a patch.
    fn patched(live: &Value, patch: &Value) -> Value {
        let mut merged = live.clone();
        json_patch::merge(&mut merged, patch);
        json!(Kind::Job.decode(merged.to_string().as_bytes()).unwrap())
    }

    fn created(wish: &Wish) -> Value {
        patched(wish.object(), &json!({"metadata": {"resourceVersion": "7"}, "status": {"running": 1}}))
    }

    #[test]
    fn the_same_job_written_differently_needs_no_write() {
        let live = created(&wish("", "", "resources: {cpu: 0.5}"));
        for (metadata, spec, task) in [
            ("", "", "resources: {cpu: 500m}"),
            ("labels: {}, annotations: null", "", "resources: {cpu: .50, memory: 128Mi}, args: [], env: ~"),
            ("", "type: service", "resources: {cpu: 0.5}, stop: {timeout: 10000ms}"),
        ] {
            assert_eq!(wish(metadata, spec, task).patch(&live), None, "{task}");
        }
        assert_eq!(wish_of(&orch_yaml::to_yaml(&live)).patch(&live), None);
    }

    #[test]
    fn what_left_the_file_goes_and_what_others_set_stays() {
        let live = created(&wish("labels: {mine: a}, annotations: {note: b}", "", "env: {A: b}"));
        let live = patched(&live, &json!({"metadata": {"labels": {"theirs": "c"}, "annotations": {"seen": "d"}}}));
        let bare = wish("", "", "");
        let after = patched(&live, &bare.patch(&live).unwrap());
        assert_eq!(after["metadata"]["labels"], json!({"theirs": "c"}));
        assert_eq!(after["metadata"]["annotations"], json!({"seen": "d", LAST_APPLIED: record_of(bare.object())}));
        assert_eq!(after["spec"]["groups"][0]["tasks"][0]["env"], Value::Null);
        assert!(differs(&live, &after));
        assert_eq!(bare.patch(&after), None);
    }

    #[test]
    fn taking_over_a_label_is_recorded_but_is_no_change() {
        let live = patched(&created(&wish("", "", "")), &json!({"metadata": {"labels": {"team": "web"}}}));
        let after = patched(&live, &wish("labels: {team: web}", "", "").patch(&live).unwrap());
        assert!(!differs(&live, &after));
        assert_eq!(wish("", "", "").patch(&after).unwrap()["metadata"]["labels"], json!({"team": null}));
    }

    #[test]
    fn a_change_behind_the_files_back_is_undone_whatever_the_record_holds() {
        let file = wish("", "", "");
        for record in [record_of(file.object()).clone(), json!("not JSON"), json!("[1]"), Value::Null] {
            let mut live = patched(&created(&file), &record_patch(&record));
            live["spec"]["groups"][0]["distinctNodes"] = true.into();
            assert_eq!(patched(&live, &file.patch(&live).unwrap()), created(&file));
        }
    }

    #[test]
    fn a_file_without_a_count_says_nothing_of_it() {
        let file = wish("", "", "");
        let mut live = created(&file);
        live["spec"]["groups"][0]["count"] = 5.into();
        assert_eq!(file.patch(&live), None);
        assert_eq!(wish("", "", "args: [a]").patch(&live).unwrap()["spec"]["groups"][0].get("count"), None);
        let counted = wish_of(&orch_yaml::to_yaml(&created(&file)));
        assert_eq!(counted.patch(&live).unwrap()["spec"]["groups"][0]["count"], 1);
    }

    #[test]
    fn a_secrets_values_are_compared_but_never_recorded() {
        let secret = |body: &str| wish_of(&format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\n{body}"));
        let file = secret("stringData: {a: hunter2}\ndata: {b: c3dvcmQ=}");
        let mut live = file.object().clone();
        assert_eq!(live["data"], json!({"a": "aHVudGVyMg==", "b": "c3dvcmQ="}));
        let record: Value = serde_json::from_str(record_of(&live).as_str().unwrap()).unwrap();
        assert_eq!((&record["stringData"], &record["data"]), (&json!({"a": ""}), &json!({"b": ""})));
        assert_eq!(file.patch(&live), None);

        live["data"]["theirs"] = "eA==".into();
        assert_eq!(secret("stringData: {b: x}").patch(&live).unwrap()["data"], json!({"a": null, "b": "eA=="}));
    }

    #[test]
    fn a_large_object_keeps_only_an_outline() {
        let task = format!("env: {{A: {}}}", "x".repeat(MAX_OBJECT_BYTES * 3 / 4));
        let large = wish("labels: {mine: a}", "", &task);
        let live = created(&large);
        assert!(live.to_string().len() < MAX_OBJECT_BYTES);
        assert_eq!(large.patch(&live), None);
        assert_eq!(wish("", "", &task).patch(&live).unwrap()["metadata"]["labels"], json!({"mine": null}));
    }
}
