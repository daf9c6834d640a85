//! What orchctl and the console both tell an operator, and the writes that both make. No I/O.

pub mod conflicts;
pub mod diff;
pub mod history;
pub mod orders;
pub mod patch;
pub mod plan;
pub mod refusal;
mod secret;
pub mod sequence;
pub mod sign_in;
pub mod standing;
pub mod why;

use orch_api::{Job, Namespace};

/// A command about this job, to suggest.
pub fn command(verb: &str, job: &Job) -> String {
    match job.metadata.namespace.as_str() {
        Namespace::DEFAULT => format!("`orchctl {verb} {}`", job.metadata.name),
        namespace => format!("`orchctl {verb} {} -n {namespace}`", job.metadata.name),
    }
}

/// A manifest to start from, with comments.
pub fn starter_job(name: &str, namespace: Option<&str>) -> String {
    let mut metadata = serde_json::json!({"name": name});
    if let Some(namespace) = namespace {
        metadata["namespace"] = namespace.into();
    }
    let metadata = orch_manifest::to_yaml(&serde_json::json!({"metadata": metadata}));
    include_str!("starter.yaml").replace("metadata:\n", &metadata)
}
