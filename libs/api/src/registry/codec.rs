//! What can be done with the JSON of a kind that is known only at run time.

use std::ops::Deref;
use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::decode::{LenientlyDecoded, decode, decode_leniently};
use crate::kind::with_kinds;
use crate::releases::{Outline, schema_of};
use crate::{DecodeError, Kind, Object, Release};

/// The functions of one kind's type. [`Kind`] lies below the types, and so cannot have these itself: it dereferences to
/// its codec, which gives `kind.decode(json)`.
pub struct Codec {
    decode: fn(&[u8]) -> Result<Object, DecodeError>,
    pub(super) decode_leniently: fn(&[u8]) -> serde_json::Result<LenientlyDecoded>,
    schema: fn() -> Value,
    outline: OnceLock<Outline>,
}

macro_rules! declare_codecs {
    ($($(#[$cfg:meta])? $kind:ident = $scope:ident $plural:tt $facts:tt)*) => {
        static CODECS: [Codec; Kind::ALL.len()] = [$($(#[$cfg])? Codec::of::<crate::$kind>()),*];
    };
}
with_kinds!(declare_codecs);

impl Deref for Kind {
    type Target = Codec;

    fn deref(&self) -> &Codec {
        &CODECS[*self as usize]
    }
}

impl Codec {
    const fn of<R: DeserializeOwned + JsonSchema + Into<Object>>() -> Self {
        Self {
            decode: decode::<R>,
            decode_leniently: decode_leniently::<R>,
            schema: schema_of::<R>,
            outline: OnceLock::new(),
        }
    }

    /// Reads an object strictly, and fills in its defaults.
    pub fn decode(&self, json: &[u8]) -> Result<Object, DecodeError> {
        (self.decode)(json)
    }

    /// The JSON Schema of the kind, with nothing behind a `$ref`.
    pub fn schema(&self) -> Value {
        (self.schema)()
    }

    pub(super) fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| Outline::new(&self.schema()))
    }

    /// Whether it has any field or value that came after `release`. It costs nothing for the present one.
    pub fn has_grown_since(&self, release: &Release) -> bool {
        *release < Release::current() && self.outline().newest > *release
    }

    /// Takes what came after `release` out of an object of this kind, or a merge patch for one.
    pub fn withhold(&self, json: &mut Value, release: &Release) {
        if self.has_grown_since(release) {
            self.outline()
                .sift(json, &mut |found| found.mark.is_none_or(|mark| mark.since <= *release));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Time;

    #[test]
    fn every_kind_round_trips_and_fills_its_columns_and_fields() {
        for kind in Kind::ALL {
            let object = kind.decode(br#"{"metadata": {"name": "x"}}"#).unwrap();
            let json = serde_json::to_vec(&object).unwrap();
            assert_eq!(kind.decode(&json).unwrap(), object);
            assert_eq!(
                object.cells(Time::default()).len(),
                kind.info().columns.len(),
                "{kind:?}"
            );
            assert_eq!(object.field_values().len(), kind.info().fields.len(), "{kind:?}");
            assert_eq!(
                kind.info().has_status,
                kind.schema()["properties"].get("status").is_some(),
                "{kind:?}"
            );
        }
    }

    #[test]
    fn the_kinds_are_compatible_with_every_release() {
        let mut format = orch_schemas::Format::default();
        for kind in Kind::ALL {
            let name = kind.info().name;
            let since = kind.info().since.to_string().parse().unwrap();
            format.add_schema(name, &kind.schema(), Some(&since));
            format.add(
                format!(
                    "{name} is served at {}",
                    kind.path(&crate::ObjectKey::new("NAMESPACE", ""))
                ),
                Some(&since),
            );
        }
        format.assert_compatible("kinds");
    }

    /// Adds the path of each field and value within `schema` that has no description.
    fn find_undescribed(schema: &Value, path: &str, found: &mut Vec<String>) {
        let alternatives = ["allOf", "anyOf", "oneOf"]
            .into_iter()
            .filter_map(|keyword| schema[keyword].as_array());
        for inner in alternatives.flatten().chain(schema.get("items")) {
            find_undescribed(inner, path, found);
        }
        let values = Vec::from_iter(
            schema["enum"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str),
        );
        if values.len() > 1 || (values.len() == 1 && schema["description"].is_null()) {
            found.push(format!("{path}: {values:?}"));
        }
        for (name, field) in schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| *name != "status")
        {
            let path = format!("{path}.{name}");
            find_undescribed(field, &path, found);
            if field["description"].is_null() {
                found.push(path);
            }
        }
    }

    #[test]
    fn all_that_people_write_is_described() {
        let mut found = Vec::new();
        for kind in Kind::ALL
            .iter()
            .filter(|kind| kind.info().in_manifests)
            .chain([&Kind::Token])
        {
            find_undescribed(&kind.schema(), kind.info().name, &mut found);
        }
        assert!(
            found.is_empty(),
            "give these a doc comment, for the field reference: {found:#?}"
        );
    }
}
