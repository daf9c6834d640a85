//! Refuses a request that the proxy and an instance might read in different ways.

use std::borrow::Cow;

use http::Method;
use http::header::{HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::uri::Authority;

use super::refusal::Refusal;
use crate::downstream::framing::Head;

const LONGEST_HOST: usize = 254;

/// Returns the host that it is for.
pub(super) fn screen(request: &Parts, head: Head) -> Result<Authority, Refusal> {
    let mut codings = request.headers.get_all(TRANSFER_ENCODING).into_iter();
    if let Some(coding) = codings.next() {
        let is_just_chunked = coding.as_bytes().eq_ignore_ascii_case(b"chunked") && codings.next().is_none();
        if !is_just_chunked || head != Head::WithoutLength {
            return Err(Refusal::AmbiguousFraming);
        }
    }
    if request.method == Method::CONNECT {
        return Err(Refusal::Connect);
    }
    let path = request.uri.path();
    let is_for_whole_server = path == "*" && request.method == Method::OPTIONS;
    if !(path.starts_with('/') || is_for_whole_server) || climbs(path) {
        return Err(Refusal::BadPath);
    }
    authority(request).ok_or(Refusal::BadHost)
}

fn authority(request: &Parts) -> Option<Authority> {
    let mut lines = request.headers.get_all(HOST).into_iter();
    let authority = match (request.uri.authority(), lines.next(), lines.next()) {
        (Some(authority), _, None) => authority.clone(),
        (None, Some(line), None) => line.as_bytes().try_into().ok()?,
        _ => return None,
    };
    let (text, host) = (authority.as_str(), authority.host());
    let is_name = host
        .bytes()
        .all(|it| it.is_ascii_alphanumeric() || b"-._[]:".contains(&it));
    let port = text.strip_prefix(host)?.trim_start_matches(':');
    let is_valid = is_name && (1..=LONGEST_HOST).contains(&host.len()) && port.bytes().all(|it| it.is_ascii_digit());
    is_valid.then_some(authority)
}

/// As the table has it.
pub(super) fn host_of(authority: &Authority) -> Cow<'_, str> {
    let host = authority.host();
    let host = host.strip_suffix('.').unwrap_or(host);
    if host.bytes().any(|it| it.is_ascii_uppercase()) {
        host.to_ascii_lowercase().into()
    } else {
        host.into()
    }
}

/// Whether an instance might resolve it to a path that its route does not have.
fn climbs(path: &str) -> bool {
    if !path.contains("..") && !path.contains('%') {
        return false;
    }
    let plain = path
        .to_ascii_lowercase()
        .replace("%2e", ".")
        .replace("%2f", "/")
        .replace("%5c", "/");
    // Some servers drop what follows a semicolon.
    plain
        .split(['/', '\\'])
        .any(|segment| segment == ".." || segment.starts_with("..;"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_request_with_one_reading_passes() {
        let host = ("host", "Shop.Example.:80");
        let chunked = ("transfer-encoding", "Chunked");
        for (uri, headers, head, expected) in [
            ("/a..b/%2e", vec![host], Head::Unseen, Ok("shop.example")),
            (
                "/?up=/../",
                vec![host, chunked],
                Head::WithoutLength,
                Ok("shop.example"),
            ),
            ("http://other.example/", vec![host], Head::Unseen, Ok("other.example")),
            (
                "/",
                vec![host, chunked],
                Head::WithLength,
                Err(Refusal::AmbiguousFraming),
            ),
            ("/", vec![host, chunked], Head::Unseen, Err(Refusal::AmbiguousFraming)),
            (
                "/",
                vec![host, chunked, chunked],
                Head::WithoutLength,
                Err(Refusal::AmbiguousFraming),
            ),
            ("/a/../b", vec![host], Head::Unseen, Err(Refusal::BadPath)),
            ("/a/.%2E%2fb", vec![host], Head::Unseen, Err(Refusal::BadPath)),
            ("/a/..;/b", vec![host], Head::Unseen, Err(Refusal::BadPath)),
            ("/", vec![], Head::Unseen, Err(Refusal::BadHost)),
            ("/", vec![host, host], Head::Unseen, Err(Refusal::BadHost)),
            (
                "/",
                vec![("host", "a@shop.example")],
                Head::Unseen,
                Err(Refusal::BadHost),
            ),
            (
                "/",
                vec![("host", "shop.example:x")],
                Head::Unseen,
                Err(Refusal::BadHost),
            ),
            (
                "/",
                vec![("host", "*.shop.example")],
                Head::Unseen,
                Err(Refusal::BadHost),
            ),
        ] {
            let request = headers
                .iter()
                .fold(http::Request::post(uri), |it, (name, value)| it.header(*name, *value));
            let screened = screen(&request.body(()).unwrap().into_parts().0, head);
            let host = screened.map(|authority| host_of(&authority).into_owned());
            assert_eq!(host, expected.map(String::from), "{uri} {headers:?}");
        }
    }
}
