//! Rewrites heads for the next hop.

use http::header::{self, CONNECTION, CONTENT_TYPE, COOKIE, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::uri::{Authority, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue, Uri, Version};

use super::client::Origin;
use crate::upstream::Protocol;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
const REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");

fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii))
}

fn has_token(headers: &HeaderMap, name: HeaderName, token: &str) -> bool {
    tokens(headers, name).any(|it| it.eq_ignore_ascii_case(token.as_bytes()))
}

/// gRPC needs HTTP/2 all the way. For all else, every server speaks HTTP/1.1.
pub(super) fn protocol_for(request: &Parts) -> Protocol {
    let content_type = || {
        request
            .headers
            .get(CONTENT_TYPE)?
            .as_bytes()
            .strip_prefix(b"application/grpc")
    };
    if request.version == Version::HTTP_2 && matches!(content_type(), Some([] | [b'+' | b';', ..])) {
        Protocol::Http2
    } else {
        Protocol::Http1
    }
}

/// What the client would switch to. Not HTTP/2, whose requests would then pass unrouted and unscreened.
pub(super) fn wanted_upgrade(request: &Parts) -> Option<HeaderValue> {
    let headers = &request.headers;
    let wanted = headers.get(UPGRADE)?;
    let is_http2 = ["h2c", "h2", "HTTP/2.0"]
        .iter()
        .any(|name| has_token(headers, UPGRADE, name));
    (request.version == Version::HTTP_11 && has_token(headers, CONNECTION, "upgrade") && !is_http2)
        .then(|| wanted.clone())
}

pub(super) fn set_upgrade(headers: &mut HeaderMap, protocol: HeaderValue) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, protocol);
}

/// Removes those that are for one hop, and those that are `also` unwanted.
pub(super) fn remove_own(headers: &mut HeaderMap, also: impl Fn(&str) -> bool) {
    let is_own = |name: &str| {
        matches!(
            name,
            "connection" | "keep-alive" | "proxy-connection" | "te" | "transfer-encoding" | "upgrade"
        )
    };
    let mut unwanted = Vec::from_iter(
        headers
            .keys()
            .filter(|it| is_own(it.as_str()) || also(it.as_str()))
            .cloned(),
    );
    if unwanted.contains(&CONNECTION) {
        let named = tokens(headers, CONNECTION).filter(|name| !name.eq_ignore_ascii_case(b"keep-alive"));
        unwanted.extend(named.filter_map(|name| HeaderName::from_bytes(name).ok()));
    }
    for name in unwanted {
        headers.remove(name);
    }
}

/// Whether a program might take it for the proxy's word. To CGI and its heirs, `_` is the same as `-`.
fn could_deceive(name: &str) -> bool {
    let begins = |start: &str| {
        let dashed = name.bytes().map(|it| if it == b'_' { b'-' } else { it });
        dashed.take(start.len()).eq(start.bytes())
    };
    matches!(name, "forwarded" | "proxy") || begins("x-forwarded") || begins("x-real-ip")
}

/// `length` is that of the body, if it is known.
pub(super) fn for_instance(
    request: &mut Parts,
    to: &Authority,
    from: &Origin,
    protocol: Protocol,
    length: Option<u64>,
) {
    let headers = &mut request.headers;
    let takes_trailers = has_token(headers, TE, "trailers");
    // The proxy itself tells the client to go on, as soon as an instance is there to take the body.
    remove_own(headers, |name| name == header::EXPECT || could_deceive(name));
    if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    let host = match headers.get(HOST) {
        Some(sent) if sent == to.as_str() => sent.clone(),
        _ => HeaderValue::from_str(to.as_str()).unwrap_or(HeaderValue::from_static("")),
    };
    let scheme = if from.is_encrypted { "https" } else { "http" };
    headers.insert(FORWARDED_FOR, from.address_text.clone());
    headers.insert(REAL_IP, from.address_text.clone());
    headers.insert(FORWARDED_PROTO, HeaderValue::from_static(scheme));
    headers.insert(FORWARDED_HOST, host.clone());

    let mut uri = std::mem::take(&mut request.uri).into_parts();
    (uri.scheme, uri.authority) = (None, None);
    if protocol == Protocol::Http2 {
        (uri.scheme, uri.authority) = (Some(Scheme::HTTP), Some(to.clone()));
        headers.remove(HOST);
    } else {
        headers.insert(HOST, host);
        if request.version == Version::HTTP_2 {
            join_cookies(headers);
        }
        // hyper would take a GET of unknown length to have no body.
        if length.is_none() {
            headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        request.version = Version::HTTP_11;
    }
    request.uri = Uri::from_parts(uri).unwrap_or_default();
}

/// HTTP/2 may send each by itself, and HTTP/1.1 allows one line.
fn join_cookies(headers: &mut HeaderMap) {
    let cookies = Vec::from_iter(headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes));
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&cookies.join(&b"; "[..]))
    {
        headers.insert(COOKIE, joined);
    }
}
