use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::{Schema, SchemaGenerator};

use crate::ids::string_schema;
use crate::kinds::prelude::*;
use crate::{LAST_APPLIED, Scalar};

object! {
    /// Values that are encrypted at rest, and reach only the tasks that name them.
    pub struct Secret {
        /// What sort of values it holds. Default `Opaque`. It cannot change.
        pub r#type: String,
        /// The values, in base64. A key has up to 253 letters, digits, `-`, `_` and `.`.
        #[serde(skip_serializing_if = "is_default")]
        pub data: BTreeMap<String, Binary>,
        /// Values as plain text. The server moves them into `data`.
        #[serde(skip_serializing_if = "is_default")]
        pub string_data: BTreeMap<String, Scalar>,
        /// Forbids changes to the values. It cannot be taken back. Default false.
        #[serde(skip_serializing_if = "is_default")]
        pub immutable: bool,
    }
}

/// Any bytes, written as base64. Neither an error nor `Debug` shows them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Binary(pub Vec<u8>);
string_schema!(Binary, {"type": "string", "format": "byte"});

impl fmt::Debug for Binary {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} bytes", self.0.len())
    }
}

impl Serialize for Binary {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Binary {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The base64 program wraps its lines.
        let text: String = Scalar::deserialize(deserializer)?.split_whitespace().collect();
        let refusal = "is not base64; plain text belongs in stringData";
        STANDARD
            .decode(text)
            .map(Self)
            .map_err(|_| serde::de::Error::custom(refusal))
    }
}

impl Secret {
    /// Moves `stringData` into `data`, fills in the type, and blanks the values in the last-applied annotation.
    pub fn normalize(&mut self) {
        let plain = std::mem::take(&mut self.string_data);
        self.data.extend(
            plain
                .into_iter()
                .map(|(key, value)| (key, Binary(value.0.into_bytes()))),
        );
        if self.r#type.is_empty() {
            self.r#type = "Opaque".into();
        }
        if let Some(applied) = self.metadata.annotations.get(LAST_APPLIED).map(without_values) {
            let annotations = self
                .metadata
                .annotations
                .iter()
                .chain([(LAST_APPLIED, applied.as_str())]);
            self.metadata.annotations = annotations.collect();
        }
    }
}

/// A later apply needs only the keys, to know which of them the user has dropped.
fn without_values(applied: &str) -> String {
    let Ok(mut secret) = serde_json::from_str::<serde_json::Value>(applied) else {
        return "{}".into();
    };
    let mut is_blank = true;
    for field in ["data", "stringData"] {
        for value in secret
            .get_mut(field)
            .and_then(|map| map.as_object_mut())
            .into_iter()
            .flat_map(|map| map.values_mut())
        {
            is_blank &= std::mem::replace(value, "".into()) == "";
        }
    }
    if is_blank {
        applied.into()
    } else {
        format!("{secret}\n")
    }
}

impl Definition for Secret {
    fn cells(&self, _: Time) -> Vec<String> {
        vec![self.r#type.clone(), self.data.len().to_string()]
    }

    fn field_values(&self) -> Vec<Text> {
        vec![self.r#type.as_str().into()]
    }

    fn validate(&self, problems: &mut Problems) {
        problems.data_keys("data", self.data.keys());
        problems.data_keys("stringData", self.string_data.keys());
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        problems.require(self.r#type == old.r#type, "type", "cannot change");
        let is_frozen = old.immutable && !(self.immutable && self.data == old.data);
        problems.require(!is_frozen, "data", "cannot change, as the secret is immutable");
    }
}
