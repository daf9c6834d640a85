//! Writes, alone and in batches.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Kind, ObjectKey, Resource, ResourceVersion, Status, Text, Uid};

/// Many writes in one request.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fence: Option<Fence>,
    /// Each is atomic. They succeed or fail separately, in no given order.
    pub transactions: Vec<Vec<Write>>,
}

impl Batch {
    pub const MAX_WRITES: usize = 4096;
    /// A write may take two of the 64 operations that the store allows, and a fence takes one.
    pub const MAX_WRITES_PER_TRANSACTION: usize = 30;
}

/// Proves leadership. The store refuses the writes once the lease has moved on to another term.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fence {
    #[schemars(with = "String")]
    pub lease: Text,
    #[schemars(with = "String")]
    pub holder: Text,
    pub term: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BatchReply {
    /// A feed that has reached this version shows every write, and whatever made one fail.
    pub resource_version: ResourceVersion,
    /// For each transaction, why it failed.
    pub failures: Vec<Option<Status>>,
}

/// One change to one object.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Write {
    pub action: Action,
    #[schemars(with = "String")]
    pub resource: Kind,
    pub key: ObjectKey,
    /// The object or the merge patch; absent for a delete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<serde_json::Value>")]
    pub body: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub preconditions: Preconditions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Update,
    UpdateStatus,
    Patch,
    PatchStatus,
    Delete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Preconditions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<Uid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_version: Option<ResourceVersion>,
}

impl Write {
    /// A write with no preconditions.
    pub fn new(action: Action, resource: Kind, key: ObjectKey, body: &impl Serialize) -> Self {
        // The API's types always serialize; were one not to, the server would refuse the missing body.
        let body = serde_json::value::to_raw_value(body).ok();
        Self {
            action,
            resource,
            key,
            body,
            preconditions: Preconditions::default(),
        }
    }

    fn of_object<R: Resource>(action: Action, object: &R) -> Self {
        Self {
            action,
            resource: R::KIND,
            key: object.metadata().key(),
            body: object.write_json().ok(),
            preconditions: Preconditions::default(),
        }
    }

    pub fn create<R: Resource>(object: &R) -> Self {
        Self::of_object(Action::Create, object)
    }

    /// Replaces all but the status, unless the object has changed since it was read.
    pub fn update<R: Resource>(object: &R) -> Self {
        Self::of_object(Action::Update, object)
    }

    /// Replaces the status, unless the object has changed since it was read.
    pub fn update_status<R: Resource>(object: &R) -> Self {
        Self::of_object(Action::UpdateStatus, object)
    }

    /// Deletes the object, unless it has changed since it was read.
    pub fn delete<R: Resource>(object: &R) -> Self {
        let metadata = object.metadata();
        let preconditions = Preconditions {
            uid: None,
            resource_version: Some(metadata.resource_version),
        };
        Self {
            action: Action::Delete,
            resource: R::KIND,
            key: metadata.key(),
            body: None,
            preconditions,
        }
    }

    /// Applies only to the object with this uid, not to a later one of the same name.
    pub fn if_uid(mut self, uid: Uid) -> Self {
        self.preconditions.uid = Some(uid);
        self
    }
}
