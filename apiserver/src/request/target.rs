//! Which objects a path names.

use axum::extract::FromRequestParts;
use http::request::Parts;
use orch_api::{Kind, ObjectKey, Verb};
use orch_authorization::Access;

use super::extensions::required;
use crate::response::ApiError;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub(crate) kind: Kind,
    /// The name is empty for a collection, and the namespace too for one that spans them all.
    pub(crate) key: ObjectKey,
    /// Empty for the object itself.
    pub(crate) subresource: &'static str,
    /// The path says `pods`, which are allocations in another shape.
    pub(crate) as_pod: bool,
}

impl Target {
    pub(crate) fn access(&self, verb: Verb) -> Access<'_> {
        Access {
            verb,
            kind: self.kind,
            subresource: self.subresource,
            key: &self.key,
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Target {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Ok(required::<Self>(&parts.extensions)?.clone())
    }
}
