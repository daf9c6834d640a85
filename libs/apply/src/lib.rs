//! The client's side of `apply`, for orchctl and the console: the patches, their order and their diffs. No I/O.

pub mod diff;
pub mod history;
pub mod patch;
mod secret;
pub mod sequence;

/// A manifest to start from, with comments.
pub fn starter_job(name: &str, namespace: Option<&str>) -> String {
    let mut metadata = serde_json::json!({"name": name});
    if let Some(namespace) = namespace {
        metadata["namespace"] = namespace.into();
    }
    let metadata = orch_yaml::to_yaml(&serde_json::json!({"metadata": metadata}));
    include_str!("starter.yaml").replace("metadata:\n", &metadata)
}
