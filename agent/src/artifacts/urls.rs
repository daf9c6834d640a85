//! Reads an artifact's URL and those that it is redirected to. No I/O.

use http::Uri;
use url::{Host, Url};

use super::error::Failure;

pub(super) const MALFORMED: Failure = Failure::Refused("the address is not a valid HTTP or HTTPS URL");

pub(super) fn parse(url: &str) -> Result<Uri, Failure> {
    let is_http = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
    url.parse().ok().filter(is_http).ok_or(MALFORMED)
}

pub(super) fn redirect(from: &Uri, location: &str) -> Result<Uri, Failure> {
    let to = Url::parse(&from.to_string())
        .and_then(|from| from.join(location))
        .ok()
        .and_then(|to| parse(to.as_str()).ok());
    let to = to.ok_or(Failure::Refused(
        "it is redirected to an address that is not a valid HTTP or HTTPS URL",
    ))?;
    if from.scheme_str() == Some("https") && to.scheme_str() != Some("https") {
        return Err(Failure::Refused("it is redirected from HTTPS to HTTP"));
    }
    Ok(to)
}

/// Whether the host means this machine, and to a proxy would mean the proxy's.
pub(super) fn is_local(url: &Url) -> bool {
    let address: std::net::IpAddr = match url.host() {
        Some(Host::Ipv4(address)) => address.into(),
        Some(Host::Ipv6(address)) => address.to_canonical(),
        Some(Host::Domain(name)) => return name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        None => return false,
    };
    address.is_loopback() || address.is_unspecified()
}

/// Without its login and query.
pub(super) fn shown(url: &str) -> String {
    let (scheme, rest) = url
        .split(['?', '#'])
        .next()
        .and_then(|url| url.split_once("://"))
        .unwrap_or_default();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
}
