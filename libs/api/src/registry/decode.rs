//! Strict reading of JSON, with errors that name the field.

use serde::de::{DeserializeOwned, Error};

use crate::Object;

/// JSON that is not an object of the expected kind.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{field}{}{message}", if field.is_empty() { "" } else { ": " })]
pub struct DecodeError {
    /// A path such as `spec.groups[0].count`; empty for the whole object.
    pub field: String,
    pub message: String,
}

pub(super) struct LenientlyDecoded {
    pub(super) object: Object,
    /// The first of the fields that were skipped.
    pub(super) unknown_field: Option<String>,
}

pub(super) fn decode_leniently<R: DeserializeOwned + Into<Object>>(
    json: &[u8],
) -> serde_json::Result<LenientlyDecoded> {
    let mut unknown_field = None;
    let object = noting_unknown::<R>(json, &mut unknown_field)?;
    Ok(LenientlyDecoded { object, unknown_field })
}

fn noting_unknown<R: DeserializeOwned + Into<Object>>(
    json: &[u8],
    unknown: &mut Option<String>,
) -> serde_json::Result<Object> {
    // Checking it all at once is faster than serde_json's check of each string.
    let mut deserializer = serde_json::Deserializer::from_str(str::from_utf8(json).map_err(Error::custom)?);
    let object = serde_ignored::deserialize::<_, _, R>(&mut deserializer, |path| {
        unknown.get_or_insert_with(|| field_path(&path));
    })?;
    deserializer.end().map(|()| object.into())
}

pub(super) fn decode<R: DeserializeOwned + Into<Object>>(json: &[u8]) -> Result<Object, DecodeError> {
    let mut unknown = None;
    let decoded = noting_unknown::<R>(json, &mut unknown);
    if let Some(field) = unknown {
        return Err(DecodeError {
            field,
            message: "unknown field".into(),
        });
    }
    decoded.map_err(|error| {
        let json = str::from_utf8(json).unwrap_or_default();
        // Tracking the path is slow, so only a failure pays for it.
        let located = serde_path_to_error::deserialize::<_, R>(&mut serde_json::Deserializer::from_str(json));
        let field = located
            .err()
            .map(|located| located.path().to_string())
            .filter(|path| path != ".");
        let message = error.to_string();
        let position = format!(" at line {} column {}", error.line(), error.column());
        let without_position = if error.is_data() {
            message.strip_suffix(&position)
        } else {
            None
        };
        DecodeError {
            field: field.unwrap_or_default(),
            message: without_position.unwrap_or(&message).into(),
        }
    })
}

fn field_path(path: &serde_ignored::Path) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", field_path(parent)),
        Path::Map {
            parent: Path::Root,
            key,
        } => key.clone(),
        Path::Map { parent, key } => format!("{}.{key}", field_path(parent)),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => field_path(parent),
    }
}

#[cfg(test)]
mod tests {
    use crate::Kind;

    #[test]
    fn a_decoding_error_names_the_field() {
        let error = Kind::Job
            .decode(br#"{"spec": {"groups": [{"count": -1}]}}"#)
            .unwrap_err();
        assert_eq!(error.field, "spec.groups[0].count");
        let from_a_later_release = br#"{"spec": {"groups": [{"colour": 1}]}}"#;
        assert_eq!(
            Kind::Job.decode(from_a_later_release).unwrap_err().field,
            "spec.groups[0].colour"
        );
    }
}
