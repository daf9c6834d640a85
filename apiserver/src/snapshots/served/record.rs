//! The format of the file `served`.

use std::fmt;

use orch_api::{Uid, V0_2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-since" = V0_2))]
pub(super) struct Record {
    pub(super) format: u32,
    pub(super) last: Binding,
    /// Kept until the last cluster has a job or is restored, so that a move can be called off and a typo put right.
    pub(super) left: Option<Binding>,
}

/// One cluster in one store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Binding {
    pub(super) address: Address,
    pub(super) cluster_id: Uid,
    pub(super) epoch_base: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Address {
    /// Empty for the embedded store.
    pub(super) etcd: Vec<String>,
    pub(super) region: String,
}

impl Record {
    pub(super) fn after(earlier: Option<&Self>, last: Binding, has_jobs: bool) -> Self {
        let before = earlier.map(|earlier| earlier.left.as_ref().unwrap_or(&earlier.last));
        let left = match before {
            Some(before) if !has_jobs && before.cluster_id != last.cluster_id => Some(before.clone()),
            _ => None,
        };
        Self {
            format: FORMAT,
            last,
            left,
        }
    }
}

impl Address {
    pub(super) fn is_embedded(&self) -> bool {
        self.etcd.is_empty()
    }

    pub(super) fn is_same_place(&self, other: &Self) -> bool {
        let shares_a_member = self.etcd.iter().any(|endpoint| other.etcd.contains(endpoint));
        self.region == other.region && (shares_a_member || (self.is_embedded() && other.is_embedded()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.is_embedded() {
            write!(formatter, "the embedded store (region {})", self.region)
        } else {
            write!(formatter, "etcd at {} (region {})", self.etcd.join(","), self.region)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cluster_that_was_left_is_kept_until_the_next_is_used() {
        let binding = |id| Binding {
            address: Address {
                etcd: Vec::new(),
                region: "default".into(),
            },
            cluster_id: Uid::from_random_bits(id),
            epoch_base: 1,
        };
        let mut record = None;
        for (case, id, has_jobs, left) in [
            ("the first", 1, true, None),
            ("an empty one", 2, false, Some(1)),
            ("another empty one", 3, false, Some(1)),
            ("the first is restored", 1, false, None),
            ("an empty one again", 4, false, Some(1)),
            ("which gets a job", 4, true, None),
            ("and loses it", 4, false, None),
        ] {
            let next = Record::after(record.as_ref(), binding(id), has_jobs);
            assert_eq!(next.left, left.map(binding), "{case}");
            record = Some(next);
        }
    }

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Record>("record")
            .assert_compatible("served");
    }
}
