//! What a later build stored and this one does not know comes through every write as it was.

use bytes::Bytes;
use orch_api::{JobVersion, Object, Reason, Status, Unknown};
use serde_json::{Map, Value, json};

use crate::entry::{Entry, encode, without_version};

/// Refuses a write to an object that is understood too little to be changed.
pub fn check(entry: &Entry) -> Result<(), Status> {
    let Some(unknown @ Unknown::Value { .. }) = entry.unknown() else {
        return Ok(());
    };
    let predicate = format!(
        "is left as it is by this orch {}, since {unknown}; use a later one",
        orch_api::VERSION
    );
    // A controller takes this for a lost race, and goes on with its other work.
    Err(Status::about(Reason::Conflict, entry.kind, &entry.key.name, &predicate))
}

/// The JSON to store for `new`, which replaces `stored`.
pub fn encode_over(new: &Object, stored: Option<&Entry>) -> Result<Bytes, Status> {
    with_unknown(new, stored).map_or_else(|| encode(new), |json| Ok(json.to_string().into()))
}

/// The JSON to store for a version of `job`, which replaces `stored`.
pub fn encode_version(version: JobVersion, job: &Object, stored: Option<&Entry>) -> Result<Bytes, Status> {
    let Some(mut job) = with_unknown(job, stored) else {
        return encode(&version.into());
    };
    let mut version = json!(version);
    version["spec"]["template"] = job["spec"].take();
    Ok(version.to_string().into())
}

/// A client writes back what it read. This takes out of its `body` what merely repeats the unknown, so that the rest
/// can be read strictly. None if nothing is unknown.
pub fn without_repeats(body: &str, stored: &Entry) -> Option<String> {
    let (stored, known) = both_forms(stored)?;
    let mut body = serde_json::from_str(body).ok()?;
    visit(&stored, &known, &mut body, &|fields, name, value| {
        fields.retain(|other, given| other != name || given != value);
    });
    Some(body.to_string())
}

/// None if nothing is unknown. What lay within something that `new` drops goes with it.
fn with_unknown(new: &Object, stored: Option<&Entry>) -> Option<Value> {
    let (stored, known) = both_forms(stored?)?;
    let mut new = json!(new);
    visit(&stored, &known, &mut new, &|fields, name, value| {
        _ = fields.entry(name).or_insert(value.clone())
    });
    Some(new)
}

/// As it is stored and as it is known, if those differ.
fn both_forms(entry: &Entry) -> Option<(Value, Value)> {
    entry.unknown()?;
    without_version(&entry.json).zip(without_version(entry.known()))
}

/// Calls `found` for each field that `stored` has and `known` lacks, with the fields at the same place in `new`.
fn visit(stored: &Value, known: &Value, new: &mut Value, found: &impl Fn(&mut Map<String, Value>, &str, &Value)) {
    match (stored, new) {
        (Value::Object(stored), Value::Object(new)) => {
            for (name, value) in stored {
                if known.get(name).is_none() {
                    found(new, name, value);
                }
                if let Some(new) = new.get_mut(name) {
                    visit(value, &known[name], new, found);
                }
            }
        }
        (Value::Array(stored), Value::Array(new)) => {
            let mut unmatched: Vec<_> = stored.iter().zip(known.as_array().into_iter().flatten()).collect();
            for new in new {
                let is_same = |(stored, known): &(&Value, &Value)| {
                    let key = ["name", "type"].into_iter().find(|key| known.get(key).is_some());
                    key.map_or(*known == new || *stored == new, |key| known[key] == new[key])
                };
                if let Some(position) = unmatched.iter().position(is_same) {
                    let (stored, known) = unmatched.remove(position);
                    visit(stored, known, new, found);
                }
            }
        }
        _ => {}
    }
}
