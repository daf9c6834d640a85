//! The one list of kinds, and the types that stand for any of them.

use serde::{Deserialize, Serialize};

use crate::decode::{decode, decode_leniently};
use crate::kinds::*;
use crate::{Cause, DecodeError, KindInfo, ObjectMeta, Problems, Resource, Text, Time};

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

            /// Skips unknown fields, and names the first.
            pub(crate) fn decode_leniently(self, json: &[u8]) -> serde_json::Result<(Object, Option<String>)> {
                match self { $(Self::$type => decode_leniently::<$type>(json)),* }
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

macro_rules! kinds_and {
    ($($more:ident)?) => {
        kinds! {
            with_status: Job, Allocation, Node, Namespace, Cluster, Keyring, Volume;
            without: JobVersion, Event, Lease, Member, HeartbeatSummary, Role, RoleBinding, ClusterRoleBinding, Secret,
                ConfigMap, Endpoint, Token, RetainedDisk $(, $more)?;
        }
    };
}
#[cfg(not(feature = "specimens"))]
kinds_and!();
#[cfg(feature = "specimens")]
kinds_and!(Specimen);

impl Kind {
    pub fn from_plural(plural: &str) -> Option<Kind> {
        Self::ALL.iter().copied().find(|kind| kind.info().plural == plural)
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
    fn the_kinds_are_compatible_with_every_release() {
        let mut format = orch_schemas::Format::default();
        for kind in Kind::ALL {
            let (name, since) = (kind.info().name, kind.info().since.to_string().parse().unwrap());
            format.add_schema(name, &kind.schema(), Some(&since));
            format.add(
                format!("{name} is served at {}", kind.path(&crate::ObjectKey::new("NAMESPACE", ""))),
                Some(&since),
            );
        }
        format.assert_compatible("kinds");
    }
}
