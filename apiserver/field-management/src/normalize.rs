//! Gives an object the one form in which it is stored.

use orch_api::{Binary, Kind, Object, Scalar};
use serde_json::{Value, json};

pub(crate) fn normalize(object: &mut Object) {
    if let Object::Secret(secret) = object {
        secret.normalize();
    }
}

/// Whoever gives a key of `stringData` owns that key of `data`, so dropping it from a manifest removes it.
pub(crate) fn normalize_json(kind: Kind, given: &mut Value) {
    if kind == Kind::Secret
        && let Some(Value::Object(plain)) = given.get("stringData")
        && given.get("data").is_none_or(|data| data.is_object() || data.is_null())
    {
        for (key, value) in plain.clone() {
            if let Ok(Scalar(text)) = serde_json::from_value(value) {
                given["stringData"].as_object_mut().map(|plain| plain.remove(&key));
                given["data"][key] = json!(Binary(text.into_bytes()));
            }
        }
    }
}
