//! The formats that a request's body may have.

use bytes::Bytes;
use orch_api::{Reason, Status};

use super::exchange::{Exchange, to_json};
use super::protobuf;

const JSON: &str = "application/json";

impl Exchange {
    /// Which of `accepted` the body says that it is. One that does not say is JSON.
    pub(super) fn media_type(&self, accepted: &[&'static str]) -> Result<&'static str, Status> {
        let given = self.header("content-type").split(';').next().unwrap_or_default().trim();
        let meant = if given.is_empty() { JSON } else { given };
        accepted.iter().copied().find(|one| one.eq_ignore_ascii_case(meant)).ok_or_else(|| {
            let message = format!("the Content-Type must be {}, not {given:?}", accepted.join(" or "));
            Status::new(Reason::UnsupportedMediaType, message)
        })
    }

    /// The body as JSON, also if it was sent as protobuf.
    pub(super) async fn json_body(&self, limit: usize) -> Result<Bytes, Status> {
        let media_type = self.media_type(&[JSON, protobuf::MEDIA_TYPE])?;
        let body = self.bytes(limit).await?;
        if media_type == JSON || body.is_empty() { Ok(body) } else { Ok(to_json(&protobuf::decode(&body)?).into()) }
    }
}
