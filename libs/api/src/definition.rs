//! What the module of a kind says of it: its struct with `object!`, and the rest with [`Definition`].

use serde::{Deserialize, Serialize};

use crate::{Kind, ObjectMeta, Problems, Text, Time};

/// How the objects of a kind are shown and checked.
pub(crate) trait Definition {
    /// One cell for each of the kind's `columns`.
    fn cells(&self, now: Time) -> Vec<String>;

    /// One value for each of the kind's `fields`.
    fn field_values(&self) -> Vec<Text> {
        Vec::new()
    }

    fn validate(&self, _problems: &mut Problems) {}

    /// Checks what may not change from `old`.
    fn validate_change(&self, _old: &Self, _problems: &mut Problems) {}
}

/// What `object!` implements. Other crates use `Resource`, which follows from it.
pub trait KindStruct: Sized {
    const OF_KIND: Kind;

    fn object_meta(&self) -> &ObjectMeta;

    fn read_json(json: &[u8]) -> serde_json::Result<Self>;

    fn write_json(&self) -> serde_json::Result<Box<serde_json::value::RawValue>>;

    /// Takes the status of `other` or, with None, an empty one. Does nothing for a kind that has none.
    fn replace_status(&mut self, _other: Option<&Self>) {}
}

/// Declares the struct of a kind: `apiVersion`, `kind` and `metadata`, then the given fields.
macro_rules! object {
    ($(#[$attribute:meta])* pub struct $type:ident { $($fields:tt)* }) => {
        object!(@declare $(#[$attribute])* $type { $($fields)* } { object!(@status $($fields)*); });
    };
    (@status pub status: $($rest:tt)*) => {
        fn replace_status(&mut self, other: Option<&Self>) {
            self.status = other.map(|other| other.status.clone()).unwrap_or_default();
        }
    };
    (@status $(#[$attribute:meta])+ pub $($rest:tt)*) => { object!(@status pub $($rest)*); };
    (@status pub $other:ident: $type:ty, $($rest:tt)*) => { object!(@status $($rest)*); };
    (@status) => {};
    (@declare $(#[$attribute:meta])* $type:ident { $($fields:tt)* } { $($methods:tt)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        #[schemars(deny_unknown_fields)]
        pub struct $type {
            /// `orch.dev/v1`, or `v1` for a Namespace, a Secret, a ConfigMap or an Event.
            #[schemars(with = "String")]
            pub api_version: $crate::definition::ApiVersionOf<$type>,
            /// The name of the object's kind.
            #[schemars(with = "String")]
            pub kind: $crate::definition::KindOf<$type>,
            pub metadata: $crate::ObjectMeta,
            $($fields)*
        }

        impl $crate::definition::KindStruct for $type {
            const OF_KIND: $crate::Kind = $crate::Kind::$type;

            fn object_meta(&self) -> &$crate::ObjectMeta {
                &self.metadata
            }

            #[inline(never)]
            fn read_json(json: &[u8]) -> serde_json::Result<Self> {
                serde_json::from_slice(json)
            }

            #[inline(never)]
            fn write_json(&self) -> serde_json::Result<Box<serde_json::value::RawValue>> {
                serde_json::value::to_raw_value(self)
            }

            $($methods)*
        }
    };
}
pub(crate) use object;

/// A field that takes no memory, is always written as one constant, and accepts no other.
macro_rules! constant_field {
    ($type:ident, $constant:ident) => {
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $type<R>(std::marker::PhantomData<R>);

        impl<R: KindStruct> Serialize for $type<R> {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(R::OF_KIND.info().$constant)
            }
        }
        impl<'de, R: KindStruct> Deserialize<'de> for $type<R> {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let constant = R::OF_KIND.info().$constant;
                match Text::deserialize(deserializer)? {
                    found if found == constant => Ok(Self(std::marker::PhantomData)),
                    found => Err(serde::de::Error::custom(format!(
                        "expected {constant}, not {found:?}"
                    ))),
                }
            }
        }
    };
}
constant_field!(ApiVersionOf, api_version);
constant_field!(KindOf, name);
