//! What the cluster has asked of this node for one allocation, and which of its updates count.

use orch_api::{Allocation, AllocationSpec, ObjectKey, ResourceVersion, Text, Uid};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::driver::AllocationLabels;
use crate::version::VersionKey;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub key: ObjectKey,
    pub uid: Uid,
    /// The only cluster whose orders count. Unset for tasks that were found with nothing to say which that is.
    pub cluster_id: Uid,
    /// Of the newest object seen.
    pub resource_version: ResourceVersion,
    pub spec: AllocationSpec,
    /// See [`VersionKey::listed_at`].
    pub listed_at: ResourceVersion,
    /// The order to stop, with its reason. It is never taken back.
    pub stop: Option<String>,
}

impl Assignment {
    pub fn new(object: &Allocation, cluster_id: Uid, listed_at: ResourceVersion) -> Self {
        Self {
            key: object.metadata.key(),
            uid: object.metadata.uid,
            cluster_id,
            resource_version: object.metadata.resource_version,
            spec: object.spec.clone(),
            listed_at,
            stop: order_to_stop(object),
        }
    }

    /// For tasks that were found with no record.
    pub(crate) fn guessed(uid: Uid, labels: &AllocationLabels) -> Self {
        // It goes into the Node's status, and a task can have put anything in its variables.
        let name = |label: &str| {
            if label.len() <= 253 {
                Text::from(label)
            } else {
                Text::default()
            }
        };
        let key = ObjectKey::new(&name(&labels.namespace), &name(&labels.allocation));
        let spec = AllocationSpec {
            job: name(&labels.job).as_str().into(),
            group: name(&labels.group),
            ..Default::default()
        };
        Self {
            key,
            uid,
            cluster_id: labels.cluster_id,
            spec,
            ..Self::default()
        }
    }

    /// Whether `cluster_id` placed it, for all that is known.
    pub fn may_be_from(&self, cluster_id: Uid) -> bool {
        self.cluster_id == cluster_id || self.cluster_id.is_unset()
    }

    pub(crate) fn update(&mut self, object: &Allocation, cluster_id: Uid, listed_at: ResourceVersion) {
        let counts = if self.may_be_from(cluster_id) {
            object.metadata.resource_version > self.resource_version
        } else {
            // Only a cluster restored from ours can list this uid as wanted, and by that it adopts the allocation.
            order_to_stop(object).is_none()
        };
        if counts && self.stop.is_none() {
            // A restore puts every allocation in doubt, and may have changed what an unchanged name stands for.
            let keeps_its_version =
                object.spec.job_version == self.spec.job_version && !object.status.phase.is_in_doubt();
            *self = Self::new(
                object,
                cluster_id,
                if keeps_its_version { self.listed_at } else { listed_at },
            );
        }
    }

    pub fn version_key(&self) -> VersionKey {
        self.key_of(&self.spec.job_version)
    }

    pub fn next_version_key(&self) -> Option<VersionKey> {
        (!self.spec.next_version.is_empty()).then(|| self.key_of(&self.spec.next_version))
    }

    fn key_of(&self, version: &str) -> VersionKey {
        let object = ObjectKey::new(&self.key.namespace, version);
        VersionKey {
            cluster_id: self.cluster_id,
            listed_at: self.listed_at,
            object,
        }
    }

    /// Whether this takes over from `other`, directly or after others that never got to start.
    pub fn succeeds(&self, other: &Self) -> bool {
        let is_named = self.key.namespace == other.key.namespace && self.spec.replaces == other.key.name;
        self.uid != other.uid
            && (is_named || (self.shares_slot_with(other) && self.spec.sequence > other.spec.sequence))
    }

    pub fn shares_slot_with(&self, other: &Self) -> bool {
        let ours = &self.spec;
        let theirs = &other.spec;
        let is_guessed = theirs.job_version.is_empty();
        self.key.namespace == other.key.namespace
            && (&ours.job, &ours.group) == (&theirs.job, &theirs.group)
            && (ours.index == theirs.index || is_guessed)
    }
}

fn order_to_stop(object: &Allocation) -> Option<String> {
    if object.is_wanted() {
        object
            .status
            .phase
            .is_finished()
            .then(|| format!("the cluster marked it {:?}", object.status.phase))
    } else {
        Some(object.spec.stop_reason.to_string())
    }
}
