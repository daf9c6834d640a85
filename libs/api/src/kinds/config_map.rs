use std::collections::BTreeMap;

use super::prelude::*;
use crate::{Binary, Scalar};

object! {
    /// Settings that tasks read through `envFrom` and templates.
    pub struct ConfigMap {
        /// Values as text.
        #[serde(skip_serializing_if = "is_default")]
        pub data: BTreeMap<String, Scalar>,
        /// Other values, in base64.
        #[serde(skip_serializing_if = "is_default")]
        pub binary_data: BTreeMap<String, Binary>,
        /// Forbids changes to the values.
        #[serde(skip_serializing_if = "is_default")]
        pub immutable: bool,
    }
}

impl Resource for ConfigMap {
    const KIND: Kind = Kind::ConfigMap;
    const INFO: KindInfo = KindInfo {
        short_names: &["cm"],
        api_version: "v1",
        namespaced: true,
        columns: &[column("Data")],
        ..KindInfo::new("ConfigMap", "configmaps")
    };

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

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
        problems.require(is_same || !old.immutable, "data", "cannot change, as the config map is immutable");
    }
}
