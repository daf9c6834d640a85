use std::collections::BTreeMap;

use crate::kinds::prelude::*;
use crate::{Binary, Scalar};

object! {
    /// Settings that tasks read through `envFrom` and templates.
    pub struct ConfigMap {
        /// Values as text. A key has up to 253 letters, digits, `-`, `_` and `.`.
        #[serde(skip_serializing_if = "is_default")]
        pub data: BTreeMap<String, Scalar>,
        /// Other values, in base64. A key cannot also be in `data`.
        #[serde(skip_serializing_if = "is_default")]
        pub binary_data: BTreeMap<String, Binary>,
        /// Forbids changes to the values. It cannot be taken back. Default false.
        #[serde(skip_serializing_if = "is_default")]
        pub immutable: bool,
    }
}

impl Definition for ConfigMap {
    fn cells(&self, _: Time) -> Vec<String> {
        vec![(self.data.len() + self.binary_data.len()).to_string()]
    }

    fn validate(&self, problems: &mut Problems) {
        problems.data_keys("data", self.data.keys());
        problems.data_keys("binaryData", self.binary_data.keys());
        for key in self.binary_data.keys().filter(|key| self.data.contains_key(*key)) {
            problems.add("binaryData", format_args!("the key {key:?} is also in data"));
        }
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        let is_same = self.immutable && (&self.data, &self.binary_data) == (&old.data, &old.binary_data);
        problems.require(
            is_same || !old.immutable,
            "data",
            "cannot change, as the config map is immutable",
        );
    }
}
