//! A request's body: its limit, its deadline and its formats.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequest, Request};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body as _;
use orch_api::{Kind, Reason, Status};
use orch_manifest_parser::Problem;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::context::{JSON, RequestContext};
use super::protobuf;
use crate::response::to_json;

const TIMEOUT: Duration = Duration::from_secs(30);

/// A body of at most `LIMIT` bytes. None of it is read until the handler asks, which it may do after authorizing.
pub(crate) struct LimitedBody<const LIMIT: usize>(pub(crate) Body);

impl<S: Sync, const LIMIT: usize> FromRequest<S> for LimitedBody<LIMIT> {
    type Rejection = Infallible;

    async fn from_request(request: Request, _: &S) -> Result<Self, Infallible> {
        Ok(Self(request.into_body()))
    }
}

impl<const LIMIT: usize> LimitedBody<LIMIT> {
    pub(crate) async fn bytes(self) -> Result<Bytes, Status> {
        let too_large = || {
            Status::new(
                Reason::RequestEntityTooLarge,
                format!("the body is larger than the limit of {}Ki", LIMIT >> 10),
            )
        };
        if self.0.size_hint().lower() > LIMIT as u64 {
            return Err(too_large());
        }
        match tokio::time::timeout(TIMEOUT, Limited::new(self.0, LIMIT).collect()).await {
            Ok(Ok(collected)) => Ok(collected.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
            _ => Err(Status::new(Reason::BadRequest, "the body did not arrive whole")),
        }
    }

    /// The body as JSON, also if it was sent as protobuf.
    pub(crate) async fn json(self, context: &RequestContext) -> Result<Bytes, Status> {
        let media_type = context.media_type(&[JSON, protobuf::MEDIA_TYPE])?;
        let body = self.bytes().await?;
        if media_type == JSON || body.is_empty() {
            Ok(body)
        } else {
            Ok(to_json(&protobuf::decode(&body)?).into())
        }
    }

    /// The body as JSON, also if it was sent as YAML.
    pub(crate) async fn manifest(self, kind: Kind) -> Result<Bytes, Status> {
        let body = self.bytes().await?;
        if serde_json::from_slice::<IgnoredAny>(&body).is_ok() {
            return Ok(body);
        }
        orch_manifest_parser::read_partial(kind, &body)
            .map(|manifest| to_json(&manifest).into())
            .map_err(|problems| {
                let describe = |problem: Problem| match kind {
                    // The reader quotes what it cannot place.
                    Kind::Secret => format!("the body:{}: is not part of a well-formed Secret", problem.line),
                    _ => Problem {
                        file: "the body".into(),
                        ..problem
                    }
                    .to_string(),
                };
                Status::new(
                    Reason::BadRequest,
                    problems.into_iter().map(describe).collect::<Vec<_>>().join("; "),
                )
            })
    }
}

/// Plain JSON is read in one go. Only what that fails on, such as a file with a byte-order mark, is decoded first.
pub(crate) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Status> {
    if let Ok(value) = serde_json::from_slice(body) {
        return Ok(value);
    }
    let unreadable = |cause: String| Status::new(Reason::BadRequest, format!("the body cannot be read: {cause}"));
    let text = orch_text::decode(body).map_err(|not_text| unreadable(format!("it {not_text}")))?;
    serde_json::from_str(&text).map_err(|error| unreadable(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_read_as_editors_save_it() {
        let marked = "\u{feff}[1]";
        let wide = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        for body in [b"[1]", marked.as_bytes(), &wide(marked)] {
            assert_eq!(parse::<Vec<u8>>(body), Ok(vec![1]));
        }
        assert!(
            parse::<Vec<u8>>(&wide("[1]"))
                .unwrap_err()
                .message
                .contains("save it as UTF-8")
        );
    }
}
