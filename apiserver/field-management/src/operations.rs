//! JSON patch (RFC 6902), within limits: unchecked, a few `copy` operations grow a document past any memory.

use json_patch::PatchOperation;
use orch_api::{MAX_OBJECT_BYTES, Reason};
use serde_json::Value;

const MOST_OPERATIONS: usize = 1000;
const DEEPEST: usize = 64;

pub(crate) fn json_patch(target: &mut Value, patch: Value) -> Result<(), (Reason, String)> {
    let form = "a JSON patch must be a list of operations, each with op, path and what that op needs";
    let operations: Vec<PatchOperation> =
        serde_json::from_value(patch).map_err(|_| (Reason::BadRequest, form.into()))?;
    let too_large = |what: String| Err((Reason::RequestEntityTooLarge, what));
    if operations.len() > MOST_OPERATIONS {
        return too_large(format!("a JSON patch may have at most {MOST_OPERATIONS} operations"));
    }
    let mut carried_bytes = 0;
    for (index, operation) in operations.iter().enumerate() {
        let source = match operation {
            PatchOperation::Copy(copy) => target.pointer(copy.from.as_str()),
            PatchOperation::Move(moved) => target.pointer(moved.from.as_str()),
            _ => None,
        };
        carried_bytes += source.map_or(0, |value| value.to_string().len());
        if carried_bytes > MAX_OBJECT_BYTES {
            return too_large(format!(
                "a JSON patch may copy or move at most {}Ki",
                MAX_OBJECT_BYTES >> 10
            ));
        }
        if operation.path().as_str().matches('/').count() + source.map_or(0, depth) > DEEPEST {
            return too_large(format!("a JSON patch may reach at most {DEEPEST} levels deep"));
        }
        json_patch::patch_unsafe(target, std::slice::from_ref(operation)).map_err(|error| {
            (
                Reason::Invalid,
                format!("operation {index}, at {}, failed: {}", operation.path(), error.kind),
            )
        })?;
    }
    Ok(())
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(entries) => 1 + entries.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
