//! What all kinds have in common.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Column, Kind, Object, ObjectMeta, Problems, Release, Text, Time, V0_1};

/// The fixed facts about a kind.
#[derive(Debug)]
pub struct KindInfo {
    pub name: &'static str,
    pub plural: &'static str,
    pub short_names: &'static [&'static str],
    /// `orch.dev/v1`, or `v1` for the kinds that Kubernetes tools expect in the core group.
    pub api_version: &'static str,
    /// The release that brought it.
    pub since: &'static Release,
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
            since: &V0_1,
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

    /// Without the fields and values that came after `release`.
    fn within(self, release: &Release) -> Self {
        if !Self::KIND.has_grown_since(release) {
            return self;
        }
        let mut json = serde_json::json!(self);
        Self::KIND.withhold(&mut json, release);
        serde_json::from_value(json).unwrap_or(self)
    }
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
