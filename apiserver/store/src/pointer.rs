//! The one record that says what a region's store is, and which of its generations is live.

use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{StoreError, Version};

const FORMAT: u32 = 1;

/// The clock outruns the versions unless a store makes 256 commits a millisecond.
const CLOCK_SHIFT: u32 = 20;

/// Leaves room for 2^48 commits below 2^63. The clock gets here in the year 2213.
const MAX_EPOCH_BASE: u64 = (1 << 63) - (1 << 60);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pointer {
    pub(crate) format: u32,
    pub(crate) generation: u64,
    pub(crate) epoch_base: u64,
    pub(crate) root_key_fingerprint: String,
    /// The contents went back in time, and serve only to make another generation from.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) rewound: bool,
}

impl Pointer {
    pub(crate) fn first(fingerprint: &str) -> Self {
        let root_key_fingerprint = fingerprint.to_owned();
        Self {
            format: FORMAT,
            generation: 1,
            epoch_base: 0,
            root_key_fingerprint,
            rewound: false,
        }
        .raised_above(Version(0))
    }

    /// The same contents in a new epoch, which starts above both the clock and `seen`.
    pub(crate) fn raised_above(self, seen: Version) -> Self {
        let milliseconds = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_millis();
        let clock = (milliseconds << CLOCK_SHIFT).min(MAX_EPOCH_BASE.into()) as u64;
        Self {
            epoch_base: clock.max(seen.0.saturating_add(1)).min(MAX_EPOCH_BASE),
            ..self
        }
    }

    pub(crate) fn rewound_from(&self, seen: Version) -> Self {
        Self {
            rewound: true,
            ..self.clone()
        }
        .raised_above(seen)
    }

    pub(crate) fn check_not_rewound(&self) -> Result<(), StoreError> {
        let cause = "it went back in time, as after a restore of etcd, and is being made fit for use";
        if self.rewound {
            Err(StoreError::Unavailable(cause.to_owned()))
        } else {
            Ok(())
        }
    }

    pub(crate) fn encode(&self) -> Bytes {
        serde_json::to_vec(self)
            .expect("numbers and strings always serialize")
            .into()
    }

    pub(crate) fn decode(stored: &[u8]) -> Result<Self, StoreError> {
        // A newer format may have changed every other field.
        #[derive(Deserialize)]
        struct Format {
            format: u32,
        }
        let corrupt = |error| StoreError::Corrupt(format!("its pointer cannot be read: {error}"));
        let Format { format } = serde_json::from_slice(stored).map_err(corrupt)?;
        if format > FORMAT {
            return Err(StoreError::NewerFormat {
                found: format,
                supported: FORMAT,
            });
        }
        let pointer: Self = serde_json::from_slice(stored).map_err(corrupt)?;
        if pointer.epoch_base > MAX_EPOCH_BASE {
            return Err(StoreError::Corrupt(format!(
                "its epoch base {} is out of range",
                pointer.epoch_base
            )));
        }
        Ok(pointer)
    }

    pub(crate) fn decode_pinned_to(stored: &[u8], fingerprint: &str) -> Result<Self, StoreError> {
        let pointer = Self::decode(stored)?;
        if pointer.root_key_fingerprint != fingerprint {
            let pinned = pointer.root_key_fingerprint;
            let offered = fingerprint.to_owned();
            return Err(StoreError::WrongRootKey { pinned, offered });
        }
        Ok(pointer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Pointer>("pointer")
            .assert_compatible("store-pointer");
    }
}
