//! The formats that a request's body may have.

use bytes::Bytes;
use orch_admission::PatchFormat;
use orch_api::{Kind, Reason, Status};
use orch_manifest_parser::Problem;
use serde::de::IgnoredAny;

use super::exchange::{Exchange, to_json};
use super::protobuf;

const JSON: &str = "application/json";
pub(super) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(super) const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";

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

    pub(super) fn patch_format(&self, is_of_status: bool) -> Result<PatchFormat, Status> {
        let accepted = [MERGE_PATCH, STRATEGIC_PATCH, JSON_PATCH, APPLY_PATCH];
        let force = self.query.flag("force")?;
        let refuse = |message: &str| Err(Status::new(Reason::BadRequest, message));
        match self.media_type(if is_of_status { &accepted[..3] } else { &accepted })? {
            APPLY_PATCH if self.query.text("fieldManager").is_empty() => {
                refuse("an apply needs the parameter fieldManager")
            }
            APPLY_PATCH => Ok(PatchFormat::Apply { force }),
            _ if force => refuse("the parameter force is only for an apply"),
            JSON_PATCH => Ok(PatchFormat::Json),
            STRATEGIC_PATCH => Ok(PatchFormat::Strategic),
            _ => Ok(PatchFormat::Merge),
        }
    }

    /// The body as JSON, also if it was sent as YAML.
    pub(super) async fn manifest_body(&self, kind: Kind, limit: usize) -> Result<Bytes, Status> {
        let body = self.bytes(limit).await?;
        if serde_json::from_slice::<IgnoredAny>(&body).is_ok() {
            return Ok(body);
        }
        orch_manifest_parser::read_partial(kind, &body).map(|manifest| to_json(&manifest).into()).map_err(|problems| {
            let describe = |problem: Problem| match kind {
                // The reader quotes what it cannot place.
                Kind::Secret => format!("the body:{}: is not part of a well-formed Secret", problem.line),
                _ => Problem { file: "the body".into(), ..problem }.to_string(),
            };
            Status::new(Reason::BadRequest, problems.into_iter().map(describe).collect::<Vec<_>>().join("; "))
        })
    }

    /// The body as JSON, also if it was sent as protobuf.
    pub(super) async fn json_body(&self, limit: usize) -> Result<Bytes, Status> {
        let media_type = self.media_type(&[JSON, protobuf::MEDIA_TYPE])?;
        let body = self.bytes(limit).await?;
        if media_type == JSON || body.is_empty() { Ok(body) } else { Ok(to_json(&protobuf::decode(&body)?).into()) }
    }
}
