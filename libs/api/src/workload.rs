//! A task as a caller of the API.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::syntax::is_name;
use crate::{ObjectKey, Uid};

/// What a task's token proves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    /// For a launch, the periodic job.
    pub job: ObjectKey,
    pub allocation: ObjectKey,
    pub allocation_uid: Uid,
    /// The id of the key that signed the token.
    pub signing_key: String,
}

impl Workload {
    pub const USER_PREFIX: &str = "job:";

    /// The user name of a job's tasks.
    pub fn user(job: &ObjectKey) -> String {
        Self::users_in(&job.namespace) + &job.name
    }

    /// What the user names of a namespace's jobs start with.
    pub fn users_in(namespace: &str) -> String {
        format!("{}{namespace}:", Self::USER_PREFIX)
    }

    /// None unless it is a well-formed user name of a job.
    pub fn job_of(user: &str) -> Option<ObjectKey> {
        let (namespace, name) = user.strip_prefix(Self::USER_PREFIX)?.split_once(':')?;
        (is_name(namespace, 63, "-.") && is_name(name, 63, "-.")).then(|| ObjectKey::new(namespace, name))
    }
}
