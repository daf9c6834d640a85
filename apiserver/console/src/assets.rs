//! The files that are compiled in, and the headers that every answer gets.

use axum::response::{IntoResponse, Response};
use http::HeaderValue;

macro_rules! assets {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../assets/", $name)))),*] };
}

const ASSETS: &[(&str, &str)] = assets![
    "base.css",
    "parts.css",
    "pages.css",
    "icon.svg",
    "main.js",
    "charts.js",
    "keys.js",
    "live.js",
    "logs.js",
    "morph.js"
];

/// Nothing inline and nothing from elsewhere. With trusted types, no script can turn text into markup by accident.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// The file at this path, if there is one. Anyone may have it.
pub fn asset(path: &str) -> Option<Response> {
    let wanted = path.strip_prefix("/ui/assets/")?;
    let (name, content) = ASSETS.iter().find(|(name, _)| *name == wanted)?;
    let media_type = match name.rsplit_once('.')?.1 {
        "css" => "text/css; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        _ => "image/svg+xml",
    };
    // Short, as the files change with the server's release.
    Some(
        (
            [("content-type", media_type), ("cache-control", "max-age=60")],
            *content,
        )
            .into_response(),
    )
}

pub fn harden(response: &mut Response) {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
}
