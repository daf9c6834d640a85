//! The state of a job, and the outcome of a write, in the words that orchctl and the console both use. No I/O.

pub mod conflicts;
pub mod controls;
pub mod job_state;
pub mod plan;
pub mod refusal;
pub mod routes;
pub mod vault;
pub mod why;

use orch_api::{Job, Namespace};

/// A command about this job, to suggest.
pub fn command(verb: &str, job: &Job) -> String {
    match job.metadata.namespace.as_str() {
        Namespace::DEFAULT => format!("`orchctl {verb} {}`", job.metadata.name),
        namespace => format!("`orchctl {verb} {} -n {namespace}`", job.metadata.name),
    }
}
