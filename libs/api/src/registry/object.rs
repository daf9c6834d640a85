//! An object of any kind.

use serde::Serialize;

use crate::definition::{Definition, KindStruct};
use crate::kind::with_kinds;
use crate::{Cause, Kind, ObjectMeta, Problems, Text, Time};

macro_rules! declare_object {
    ($($(#[$cfg:meta])? $kind:ident = $scope:ident $plural:tt $facts:tt)*) => {
        /// An object of any kind.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Object { $($(#[$cfg])? $kind(Box<crate::$kind>)),* }

        impl Object {
            pub fn kind(&self) -> Kind {
                match self { $($(#[$cfg])? Self::$kind(_) => Kind::$kind),* }
            }

            pub fn metadata(&self) -> &ObjectMeta {
                match self { $($(#[$cfg])? Self::$kind(this) => &this.metadata),* }
            }

            pub fn metadata_mut(&mut self) -> &mut ObjectMeta {
                match self { $($(#[$cfg])? Self::$kind(this) => &mut this.metadata),* }
            }

            pub fn cells(&self, now: Time) -> Vec<String> {
                match self { $($(#[$cfg])? Self::$kind(this) => this.cells(now)),* }
            }

            pub fn field_values(&self) -> Vec<Text> {
                match self { $($(#[$cfg])? Self::$kind(this) => this.field_values()),* }
            }

            /// Takes the status of `other`, if both are of one kind that has one.
            pub fn copy_status_from(&mut self, other: &Object) {
                match (self, other) {
                    $($(#[$cfg])? (Self::$kind(this), Self::$kind(other)) => this.replace_status(Some(other)),)*
                    _ => {}
                }
            }

            pub fn clear_status(&mut self) {
                match self { $($(#[$cfg])? Self::$kind(this) => this.replace_status(None)),* }
            }

            /// Checks the object and, given the one it replaces, the change.
            pub fn validate(&self, old: Option<&Object>) -> Result<(), Vec<Cause>> {
                let mut problems = Problems::default();
                problems.metadata(self.metadata(), self.kind().info());
                match self {
                    $($(#[$cfg])? Self::$kind(this) => {
                        this.validate(&mut problems);
                        if let Some(Self::$kind(old)) = old {
                            this.validate_change(old, &mut problems);
                        }
                    })*
                }
                if problems.0.is_empty() { Ok(()) } else { Err(problems.0) }
            }
        }

        $($(#[$cfg])? conversions!($kind);)*
    };
}

macro_rules! conversions {
    ($kind:ident) => {
        impl From<crate::$kind> for Object {
            fn from(object: crate::$kind) -> Self {
                Self::$kind(Box::new(object))
            }
        }

        impl<'a> TryFrom<&'a Object> for &'a crate::$kind {
            type Error = &'a Object;

            fn try_from(object: &'a Object) -> Result<Self, &'a Object> {
                if let Object::$kind(this) = object {
                    Ok(this)
                } else {
                    Err(object)
                }
            }
        }

        impl TryFrom<Object> for crate::$kind {
            type Error = Object;

            fn try_from(object: Object) -> Result<Self, Object> {
                if let Object::$kind(this) = object {
                    Ok(*this)
                } else {
                    Err(object)
                }
            }
        }
    };
}

with_kinds!(declare_object);
