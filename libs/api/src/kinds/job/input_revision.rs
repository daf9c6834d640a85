//! A Secret or a ConfigMap that a task reads.

use crate::kinds::prelude::*;

fields! {
    /// A Secret or a ConfigMap, at one state of its values.
    pub struct Input {
        /// `secret/NAME` or `configmap/NAME`.
        pub name: String = String::new(),
        /// Differs whenever the values do. Empty if there is no such object.
        pub revision: String = String::new(),
    }
}

impl Input {
    pub fn absent(kind: Kind, name: &str) -> Self {
        Self {
            name: format!("{}/{name}", kind.info().name.to_lowercase()),
            revision: String::new(),
        }
    }

    pub fn of(
        kind: Kind,
        ObjectMeta {
            name, uid, generation, ..
        }: &ObjectMeta,
    ) -> Self {
        Self {
            revision: format!("{}-{generation}", uid.short()),
            ..Self::absent(kind, name)
        }
    }

    pub fn object(&self) -> (Kind, &str) {
        match self.name.split_once('/').unwrap_or_default() {
            ("secret", name) => (Kind::Secret, name),
            (_, name) => (Kind::ConfigMap, name),
        }
    }
}
