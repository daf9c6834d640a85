use bytes::Bytes;

use crate::{StoreError, Version};

/// The most operations in one transaction, and also the most conditions.
pub const MAX_OPERATIONS: usize = 64;

/// The most bytes of keys and values in one transaction, the keys of its conditions included.
pub const MAX_TRANSACTION_BYTES: usize = ETCD_REQUEST_BYTES - COMMIT_OVERHEAD - 2 * MAX_OPERATIONS * KEY_OVERHEAD;

const ETCD_REQUEST_BYTES: usize = 1536 * 1024;
/// Room for the pointer and the head, which every commit names.
const COMMIT_OVERHEAD: usize = 4096;
/// Room for the longest key prefix, the envelope and protobuf's framing.
const KEY_OVERHEAD: usize = 128;

/// Operations that are all applied if every condition holds, and otherwise not at all. No two may name the same key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transaction {
    pub conditions: Vec<Condition>,
    pub operations: Vec<Operation>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub key: String,
    /// The version that the store reported for this key, or `None` if the key must be absent.
    /// A version from another epoch never matches.
    pub version: Option<Version>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    Put { key: String, value: Bytes },
    Delete { key: String },
}

impl Operation {
    pub fn key(&self) -> &str {
        let (Self::Put { key, .. } | Self::Delete { key }) = self;
        key
    }
}

impl Transaction {
    pub(crate) fn check(&self) -> Result<(), StoreError> {
        for (size, limit, unit) in [
            (self.operations.len(), MAX_OPERATIONS, "operations"),
            (self.conditions.len(), MAX_OPERATIONS, "conditions"),
            (self.bytes(), MAX_TRANSACTION_BYTES, "bytes"),
        ] {
            if size > limit {
                return Err(StoreError::TooLarge { size, limit, unit });
            }
        }
        for (index, operation) in self.operations.iter().enumerate() {
            if self.operations[..index]
                .iter()
                .any(|earlier| earlier.key() == operation.key())
            {
                return Err(StoreError::Invalid(format!(
                    "a transaction writes {:?} twice",
                    operation.key()
                )));
            }
        }
        Ok(())
    }

    /// An upper bound on the bytes that this transaction adds to a commit.
    pub(crate) fn weight(&self) -> usize {
        self.bytes() + KEY_OVERHEAD * (self.conditions.len() + self.operations.len()).max(1)
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        let compared = self.conditions.iter().map(|condition| condition.key.as_str());
        compared.chain(self.operations.iter().map(Operation::key))
    }

    fn bytes(&self) -> usize {
        let values = self.operations.iter().map(|operation| match operation {
            Operation::Put { value, .. } => value.len(),
            Operation::Delete { .. } => 0,
        });
        self.keys().map(str::len).chain(values).sum()
    }
}
