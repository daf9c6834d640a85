//! Trailing slashes make no difference to the route. Its layers and its handler see the path as it was sent.

use axum::extract::Request;
use http::Uri;

#[derive(Clone)]
struct AsSent(Uri);

pub(super) fn trim(request: &mut Request) {
    let path = request.uri().path();
    if path.ends_with('/')
        && let Ok(trimmed) = path.trim_end_matches('/').parse()
    {
        let as_sent = std::mem::replace(request.uri_mut(), trimmed);
        request.extensions_mut().insert(AsSent(as_sent));
    }
}

pub(super) fn restore(request: &mut Request) {
    if let Some(AsSent(uri)) = request.extensions_mut().remove() {
        *request.uri_mut() = uri;
    }
}
