//! What it means to leave something out of a merge, where that is particular to a kind.

use orch_api::{Job, Kind, LAST_APPLIED};
use serde_json::Value;

/// Completes `merged`, which `patch` or a manifest has made of `live`.
pub(crate) fn settle_omissions(kind: Kind, live: &Value, patch: &Value, merged: &mut Value) {
    match kind {
        Kind::Job => Job::keep_counts(merged, live),
        Kind::Secret => drop_plain_keys(live, patch, merged),
        _ => {}
    }
}

/// A patch says that a key has left `stringData`, but the key is stored in `data`.
fn drop_plain_keys(live: &Value, patch: &Value, merged: &mut Value) {
    let record = |secret: &Value| -> Value {
        let text = secret["metadata"]["annotations"][LAST_APPLIED].as_str();
        text.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    };
    let (Some(plain), Some(Value::Object(data))) = (patch.get("stringData"), merged.get_mut("data")) else {
        return;
    };
    let before = record(live);
    let after = record(patch);
    data.retain(|key, _| {
        let has_left = match plain {
            Value::Null => before["stringData"].get(key).is_some(),
            _ => plain.get(key).is_some_and(Value::is_null),
        };
        // If it has moved to `data` with its value, only the new record tells.
        !has_left || !patch["data"][key].is_null() || after["data"].get(key).is_some()
    });
}
