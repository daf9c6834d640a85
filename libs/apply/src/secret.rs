//! Keeps a Secret's values out of what `apply` records and `diff` prints.

use orch_api::Binary;
use serde_json::{Value, json};

/// Keeps the keys, which are all that a later merge needs.
pub(crate) fn blank_values(secret: &mut Value) {
    for field in ["data", "stringData"] {
        let values = secret
            .get_mut(field)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten();
        for (_, value) in values {
            *value = "".into();
        }
    }
}

/// Moves `stringData` into `data` as the server does, so that it can be compared with what is stored.
pub(crate) fn encode_plain_values(secret: &mut Value) {
    let Some(Value::Object(plain)) = secret.as_object_mut().and_then(|fields| fields.remove("stringData")) else {
        return;
    };
    for (key, value) in plain {
        let encoded = Binary(
            value
                .as_str()
                .map_or_else(|| value.to_string(), String::from)
                .into_bytes(),
        );
        json_patch::merge(secret, &json!({"data": {key: encoded}}));
    }
}

/// Replaces each value with a mark that says only whether it changes.
pub(crate) fn mask(before: &mut Value, after: &mut Value) {
    let old = before["data"].clone();
    let new = after["data"].clone();
    for (secret, other, mark) in [(before, new, "*** (before)"), (after, old, "*** (after)")] {
        for (key, value) in secret
            .get_mut("data")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
        {
            *value = if other.get(key).is_some_and(|other| other != value) {
                mark
            } else {
                "***"
            }
            .into();
        }
    }
}
