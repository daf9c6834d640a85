//! The request context: the caller, and what it says beside the path and the body.

use axum::extract::FromRequestParts;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use http::request::Parts;
use orch_api::wire::VERSION_HEADER;
use orch_api::{Reason, Release, Status};
use orch_authorization::Audience;
use orch_state::Filter;

use super::audit_notes::AuditNotes;
use super::caller::Caller;
use super::query::Query;
use super::target::Target;
use crate::response::ApiError;

pub(crate) const JSON: &str = "application/json";

/// It takes the headers, to spare a copy, so extractors that come after it find none.
pub(crate) struct RequestContext {
    pub(crate) caller: Caller,
    pub(crate) query: Query,
    pub(crate) headers: HeaderMap,
    pub(crate) audit: AuditNotes,
}

impl<S: Sync> FromRequestParts<S> for RequestContext {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let caller = Caller::from_request_parts(parts, state).await?;
        let Ok(query) = Query::from_request_parts(parts, state).await;
        let audit = parts.extensions.remove().unwrap_or_default();
        Ok(Self {
            caller,
            query,
            headers: std::mem::take(&mut parts.headers),
            audit,
        })
    }
}

impl RequestContext {
    /// Empty if absent.
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }

    pub(crate) fn token(&self) -> &str {
        bearer_token(&self.headers).unwrap_or_default()
    }

    /// Meaningful only for an agent or a controller.
    pub(crate) fn caller_version(&self) -> Release {
        Release::claimed(self.header(VERSION_HEADER))
    }

    pub(crate) fn audience(&self) -> Audience {
        Audience::new(self.caller.identity(), self.caller_version())
    }

    pub(crate) fn filter(&self, target: &Target) -> Result<Filter, Status> {
        self.query.filter(target, self.caller.identity())
    }

    /// Which of `accepted` the body says that it is. One that does not say is JSON.
    pub(crate) fn media_type(&self, accepted: &[&'static str]) -> Result<&'static str, Status> {
        let given = self.header("content-type").split(';').next().unwrap_or_default().trim();
        let meant = if given.is_empty() { JSON } else { given };
        accepted
            .iter()
            .copied()
            .find(|one| one.eq_ignore_ascii_case(meant))
            .ok_or_else(|| {
                let message = format!("the Content-Type must be {}, not {given:?}", accepted.join(" or "));
                Status::new(Reason::UnsupportedMediaType, message)
            })
    }
}

pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}
