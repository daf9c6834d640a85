//! Declares the structs that objects are made of.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::ids::{ScalarText, string_schema};

/// Declares a struct whose fields are all optional on the wire. A field with `= DEFAULT` is always written out; one
/// without is left out while it is empty, so that an absent list or map equals an empty one. `where` holds a `cfg`.
macro_rules! fields {
    ($($(#[$attribute:meta])* pub struct $type:ident { $($body:tt)* })+) => {
        $(fields!(@next [$(#[$attribute])* pub struct $type] [] [] $($body)*);)+
    };
    (@next $head:tt [$($done:tt)*] [$($defaults:tt)*]
        $(#[$attribute:meta])* pub $name:ident: $type:ty = $default:expr, $($rest:tt)*
    ) => {
        fields!(@next $head [$($done)* $(#[$attribute])* pub $name: $type,] [$($defaults)* $name: $default,] $($rest)*);
    };
    (@next $head:tt [$($done:tt)*] [$($defaults:tt)*]
        $(#[$attribute:meta])* pub $name:ident: $type:ty $(where $condition:meta)?, $($rest:tt)*
    ) => {
        fields!(
            @next $head
            [
                $($done)* $(#[cfg($condition)])? $(#[$attribute])*
                #[serde(skip_serializing_if = "crate::is_default")] pub $name: $type,
            ]
            [$($defaults)* $(#[cfg($condition)])? $name: Default::default(),]
            $($rest)*
        );
    };
    (@next [$(#[$attribute:meta])* pub struct $type:ident] [$($done:tt)*] [$($defaults:tt)*]) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        #[schemars(deny_unknown_fields)]
        pub struct $type { $($done)* }

        impl Default for $type {
            fn default() -> Self {
                Self { $($defaults)* }
            }
        }
    };
}
pub(crate) use fields;

/// Text that may also be written as a number or a boolean.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Scalar(pub String);
string_schema!(Scalar, {"type": "string"});

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarText).map(|text| Self(text.into()))
    }
}

impl Deref for Scalar {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Scalar {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
