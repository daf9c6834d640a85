use crate::kind::field;
use crate::kinds::prelude::*;

object! {
    /// Says which process leads a controller. It is taken and renewed by compare-and-swap.
    pub struct Lease {
        pub spec: LeaseSpec,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct LeaseSpec {
    /// The name of the leader's Member; empty once it has stepped down.
    #[schemars(with = "String")]
    pub holder: Text,
    /// Rises whenever the lease is taken. Writes that carry an older term are refused.
    pub term: u64,
    /// For people. Standbys go by their own clocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renewed_at: Option<Time>,
    /// Counts renewals, so that each is a change whatever the holder's clock does.
    pub renewals: u64,
}

impl Lease {
    pub const HOLDER_FIELD: &str = field::LEASE_HOLDER;
    pub const TERM_FIELD: &str = field::LEASE_TERM;
}

impl Definition for Lease {
    fn cells(&self, now: Time) -> Vec<String> {
        vec![
            self.spec.holder.to_string(),
            self.spec.term.to_string(),
            crate::age(self.spec.renewed_at, now),
        ]
    }

    fn field_values(&self) -> Vec<Text> {
        vec![self.spec.holder.clone(), self.spec.term.to_string().into()]
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        let taken = self.spec.holder != old.spec.holder && !self.spec.holder.is_empty();
        problems.require(self.spec.term >= old.spec.term, "spec.term", "cannot fall");
        problems.require(
            !taken || self.spec.term > old.spec.term,
            "spec.term",
            "must rise when the holder changes",
        );
    }
}
