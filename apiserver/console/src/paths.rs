//! Where the pages are.

use orch_api::ObjectKey;

use crate::Fields;

pub const ROOT: &str = "/ui";
pub const SIGN_IN: &str = "/ui/sign-in";
pub const SIGN_ON: &str = "/ui/sign-on";
/// Where an identity provider sends the browser back to.
pub const CALLBACK: &str = "/ui/callback";
pub const SIGN_OUT: &str = "/ui/sign-out";
pub(crate) const JOBS: &str = "/ui/jobs";
pub(crate) const SUBMIT: &str = "/ui/submit";
pub(crate) const ROUTES: &str = "/ui/routes";
pub(crate) const NODES: &str = "/ui/nodes";
pub(crate) const VOLUMES: &str = "/ui/volumes";
pub(crate) const CONTROL_PLANE: &str = "/ui/control-plane";

pub(crate) fn job(key: &ObjectKey) -> String {
    format!("{JOBS}/{}/{}", segment(&key.namespace), segment(&key.name))
}

/// The job's page, with the log of one of its allocations open.
pub(crate) fn job_with_log(job_key: &ObjectKey, allocation: &str) -> String {
    Fields::default().with("log", allocation).at(&job(job_key))
}

pub(crate) fn log(allocation: &ObjectKey, task: &str) -> String {
    let path = format!(
        "{ROOT}/logs/{}/{}",
        segment(&allocation.namespace),
        segment(&allocation.name)
    );
    Fields::default().with("task", task).at(&path)
}

pub(crate) fn node(name: &str) -> String {
    format!("{NODES}/{}", segment(name))
}

pub(crate) fn filtered(path: &str, words: &str) -> String {
    Fields::default().with("filter", words).at(path)
}

/// Statuses hold names that nobody has validated.
fn segment(name: &str) -> String {
    form_urlencoded::byte_serialize(name.as_bytes()).collect()
}
