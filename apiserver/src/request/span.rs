//! A request's tracing span. It names no path, query or header, as those may hold secrets.

use http::Method;
use orch_api::Identity;
use tracing::Span;

/// A span that is enabled is formatted even if nothing is logged within it. orch's own parts send nearly all requests,
/// so theirs are only for the debug level.
pub(crate) fn request_span(method: &Method, route: &'static str, user: &Identity) -> Span {
    match user {
        Identity::Admin | Identity::User { .. } | Identity::Person(_) | Identity::Workload(_) => {
            tracing::info_span!("request", %method, %route, %user)
        }
        _ => tracing::debug_span!("request", %method, %route, %user),
    }
}
