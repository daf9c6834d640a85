//! Whether the proxies could answer a challenge. One that fails counts against the authority's limits.

use orch_api::Tls;
use orch_api::wire::ingress::Overview;

pub(super) const NO_PROXY: &str =
    "no proxy is running to answer the authority's check; an administrator can install the ingress";

pub(super) fn obstacle(overview: &Overview) -> Option<&'static str> {
    if overview.is_partial {
        Some("a proxy or an API server does not answer, and every proxy must be ready for the authority's check")
    } else if overview.proxies.is_empty() {
        Some(NO_PROXY)
    } else if overview.proxies.iter().all(|proxy| proxy.http.is_none()) {
        Some("no proxy has --http, where the authority checks the host")
    } else {
        None
    }
}

/// `overview` is of a job that asks for the host. It lacks the routes that another namespace holds.
pub(super) fn obstacle_to_order(overview: &Overview, host: &str) -> Option<&'static str> {
    let mut routes = overview.routes.iter().map(|status| &status.route);
    if routes.any(|route| route.host == host && route.tls == Tls::Auto) {
        obstacle(overview)
    } else {
        Some("its route is not in effect: it has yet to get its first instance, or another namespace holds the host")
    }
}
