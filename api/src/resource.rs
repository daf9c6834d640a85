//! What all kinds have in common, and the one list of them.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::kinds::*;
use crate::{Cause, Column, ObjectKey, ObjectMeta, Problems, Text, Time};

/// The fixed facts about a kind.
#[derive(Debug)]
pub struct KindInfo {
    pub name: &'static str,
    pub plural: &'static str,
    pub short_names: &'static [&'static str],
    /// `orch.dev/v1`, or `v1` for the kinds that Kubernetes tools expect in the core group.
    pub api_version: &'static str,
    pub namespaced: bool,
    /// Whether `status` is written only through the status subresource.
    pub has_status: bool,
    /// What a field selector can match, besides name and namespace. The first is indexed.
    pub fields: &'static [&'static str],
    /// What `get` shows between the name and the age.
    pub columns: &'static [Column],
    pub(crate) longest_name: usize,
}

impl KindInfo {
    pub(crate) const fn new(name: &'static str, plural: &'static str) -> Self {
        Self {
            name,
            plural,
            short_names: &[],
            api_version: "orch.dev/v1",
            namespaced: false,
            has_status: false,
            fields: &[],
            columns: &[],
            longest_name: 253,
        }
    }
}

/// A kind of object. Implement this and add a line to `kinds!`, and the API serves it.
pub trait Resource:
    Clone + PartialEq + Serialize + DeserializeOwned + JsonSchema + Into<Object> + TryFrom<Object> + Send + Sync + 'static
{
    const INFO: KindInfo;
    const KIND: Kind;

    fn metadata(&self) -> &ObjectMeta;

    /// One cell for each of `INFO.columns`.
    fn cells(&self, now: Time) -> Vec<String>;

    /// One value for each of `INFO.fields`.
    fn field_values(&self) -> Vec<Text> {
        Vec::new()
    }

    fn validate(&self, _problems: &mut Problems) {}

    /// Checks what may not change from `old`.
    fn validate_change(&self, _old: &Self, _problems: &mut Problems) {}
}

/// Declares the struct of a kind: `apiVersion`, `kind` and `metadata`, then the given fields.
macro_rules! object {
    ($(#[$attribute:meta])* pub struct $type:ident { $($fields:tt)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        #[schemars(deny_unknown_fields)]
        pub struct $type {
            #[schemars(with = "String")]
            pub api_version: $crate::resource::ApiVersionOf<$type>,
            #[schemars(with = "String")]
            pub kind: $crate::resource::KindOf<$type>,
            pub metadata: $crate::ObjectMeta,
            $($fields)*
        }
    };
}
pub(crate) use object;

/// A field that takes no memory, is always written as one constant, and accepts no other.
macro_rules! constant_field {
    ($type:ident, $constant:ident) => {
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $type<R>(std::marker::PhantomData<R>);

        impl<R: Resource> Serialize for $type<R> {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(R::INFO.$constant)
            }
        }
        impl<'de, R: Resource> Deserialize<'de> for $type<R> {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match Text::deserialize(deserializer)? {
                    found if found == R::INFO.$constant => Ok(Self(std::marker::PhantomData)),
                    found => Err(serde::de::Error::custom(format!("expected {}, not {found:?}", R::INFO.$constant))),
                }
            }
        }
    };
}
constant_field!(ApiVersionOf, api_version);
constant_field!(KindOf, name);

/// JSON that is not an object of the expected kind.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{field}{}{message}", if field.is_empty() { "" } else { ": " })]
pub struct DecodeError {
    /// A path such as `spec.groups[0].count`; empty for the whole object.
    pub field: String,
    pub message: String,
}

fn decode<R: Resource>(json: &[u8]) -> Result<Object, DecodeError> {
    let mut unknown = None;
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    let decoded = serde_ignored::deserialize::<_, _, R>(&mut deserializer, |path| {
        unknown.get_or_insert_with(|| field_path(&path));
    });
    if let Some(field) = unknown {
        return Err(DecodeError { field, message: "unknown field".into() });
    }
    decoded.and_then(|object| deserializer.end().map(|()| object.into())).map_err(|error| {
        // Tracking the path is slow, so only a failure pays for it.
        let located = serde_path_to_error::deserialize::<_, R>(&mut serde_json::Deserializer::from_slice(json));
        let field = located.err().map(|located| located.path().to_string()).filter(|path| path != ".");
        let (message, position) = (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
        let without_position = message.strip_suffix(&position).filter(|_| error.is_data());
        DecodeError { field: field.unwrap_or_default(), message: without_position.unwrap_or(&message).into() }
    })
}

fn field_path(path: &serde_ignored::Path) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", field_path(parent)),
        Path::Map { parent: Path::Root, key } => key.clone(),
        Path::Map { parent, key } => format!("{}.{key}", field_path(parent)),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => field_path(parent),
    }
}

macro_rules! kinds {
    (with_status: $($with:ident),*; without: $($without:ident),*;) => {
        kinds!(@all $($with,)* $($without),*);

        impl Object {
            /// Takes the status of `other`, if both are of one kind that has one.
            pub fn copy_status_from(&mut self, other: &Object) {
                match (self, other) {
                    $((Self::$with(this), Self::$with(other)) => this.status.clone_from(&other.status),)*
                    _ => {}
                }
            }

            pub fn clear_status(&mut self) {
                match self {
                    $(Self::$with(this) => this.status = Default::default(),)*
                    _ => {}
                }
            }
        }
    };
    (@all $($type:ident),*) => {
        /// On the wire, a kind is its plural.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($type),* }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Self::$type),*];

            pub fn info(self) -> &'static KindInfo {
                match self { $(Self::$type => &$type::INFO),* }
            }

            /// Reads an object strictly, and fills in its defaults.
            pub fn decode(self, json: &[u8]) -> Result<Object, DecodeError> {
                match self { $(Self::$type => decode::<$type>(json)),* }
            }

            /// Reads an object that the server has accepted. Fields that a later release added are skipped.
            pub fn decode_stored(self, json: &[u8]) -> serde_json::Result<Object> {
                match self { $(Self::$type => serde_json::from_slice::<$type>(json).map(Into::into)),* }
            }

            /// The JSON Schema of the kind, with nothing behind a `$ref`.
            pub fn schema(self) -> serde_json::Value {
                let settings = schemars::generate::SchemaSettings::openapi3();
                let generator = settings.with(|settings| settings.inline_subschemas = true).into_generator();
                match self { $(Self::$type => generator.into_root_schema_for::<$type>().to_value()),* }
            }
        }

        /// An object of any kind.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Object { $($type(Box<$type>)),* }

        impl Object {
            pub fn kind(&self) -> Kind {
                match self { $(Self::$type(_) => Kind::$type),* }
            }

            pub fn metadata(&self) -> &ObjectMeta {
                match self { $(Self::$type(this) => &this.metadata),* }
            }

            pub fn metadata_mut(&mut self) -> &mut ObjectMeta {
                match self { $(Self::$type(this) => &mut this.metadata),* }
            }

            pub fn cells(&self, now: Time) -> Vec<String> {
                match self { $(Self::$type(this) => this.cells(now)),* }
            }

            pub fn field_values(&self) -> Vec<Text> {
                match self { $(Self::$type(this) => this.field_values()),* }
            }

            /// Checks the object and, given the one it replaces, the change.
            pub fn validate(&self, old: Option<&Object>) -> Result<(), Vec<Cause>> {
                let mut problems = Problems::default();
                problems.metadata(self.metadata(), self.kind().info());
                match self {
                    $(Self::$type(this) => {
                        this.validate(&mut problems);
                        if let Some(Self::$type(old)) = old {
                            this.validate_change(old, &mut problems);
                        }
                    })*
                }
                if problems.0.is_empty() { Ok(()) } else { Err(problems.0) }
            }
        }

        $(
            impl From<$type> for Object {
                fn from(object: $type) -> Self {
                    Self::$type(Box::new(object))
                }
            }
            impl<'a> TryFrom<&'a Object> for &'a $type {
                type Error = &'a Object;
                fn try_from(object: &'a Object) -> Result<Self, &'a Object> {
                    if let Object::$type(this) = object { Ok(this) } else { Err(object) }
                }
            }
            impl TryFrom<Object> for $type {
                type Error = Object;
                fn try_from(object: Object) -> Result<Self, Object> {
                    if let Object::$type(this) = object { Ok(*this) } else { Err(object) }
                }
            }
        )*
    };
}

kinds! {
    with_status: Job, Allocation, Node, Namespace;
    without: JobVersion, Event, Lease, Member, HeartbeatSummary, Cluster, Role, RoleBinding;
}

impl Kind {
    pub fn from_plural(plural: &str) -> Option<Kind> {
        Self::ALL.iter().copied().find(|kind| kind.info().plural == plural)
    }

    /// The URL path of an object, or of its collection when the name is empty.
    pub fn path(self, key: &ObjectKey) -> String {
        let info = self.info();
        let root = if info.api_version == "v1" { "api" } else { "apis" };
        let mut path = format!("/{root}/{}", info.api_version);
        if info.namespaced && !key.namespace.is_empty() {
            path += "/namespaces";
            push_segment(&mut path, &key.namespace);
        }
        push_segment(&mut path, info.plural);
        if !key.name.is_empty() {
            push_segment(&mut path, &key.name);
        }
        path
    }
}

/// Escapes a segment, so that a name someone typed stays one name.
fn push_segment(path: &mut String, segment: &str) {
    path.push('/');
    for byte in segment.bytes() {
        match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' => path.push(byte.into()),
            _ => *path += &format!("%{byte:02X}"),
        }
    }
}

impl Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.info().plural)
    }
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let plural = Text::deserialize(deserializer)?;
        Self::from_plural(&plural).ok_or_else(|| serde::de::Error::custom(format!("unknown resource {plural:?}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_round_trips_and_fills_its_columns_and_fields() {
        for kind in Kind::ALL {
            let object = kind.decode(br#"{"metadata": {"name": "x"}}"#).unwrap();
            let json = serde_json::to_vec(&object).unwrap();
            assert_eq!(kind.decode(&json).unwrap(), object);
            assert_eq!(object.cells(Time::default()).len(), kind.info().columns.len(), "{kind:?}");
            assert_eq!(object.field_values().len(), kind.info().fields.len(), "{kind:?}");
            assert_eq!(kind.info().has_status, kind.schema()["properties"].get("status").is_some(), "{kind:?}");
        }
    }

    #[test]
    fn a_decoding_error_names_the_field() {
        let error = Kind::Job.decode(br#"{"spec": {"groups": [{"count": -1}]}}"#).unwrap_err();
        assert_eq!(error.field, "spec.groups[0].count");
        let from_a_later_release = br#"{"spec": {"groups": [{"colour": 1}]}}"#;
        assert_eq!(Kind::Job.decode(from_a_later_release).unwrap_err().field, "spec.groups[0].colour");
        assert!(Kind::Job.decode_stored(from_a_later_release).is_ok());
    }

    #[test]
    fn a_name_cannot_leave_its_path_segment() {
        let path = Kind::Job.path(&ObjectKey::new("default", "a/b?c"));
        assert_eq!(path, "/apis/orch.dev/v1/namespaces/default/jobs/a%2Fb%3Fc");
    }
}
