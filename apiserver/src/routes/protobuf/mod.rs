//! Turns protobuf bodies into JSON. Kubernetes clients send some kinds in no other way, but accept JSON answers.

mod messages;

use orch_api::{Reason, Status};
use prost::Message;
use serde::Serialize;
use serde_json::{Value, json};

use self::messages::{AccessReview, ConfigMap, DeleteOptions, Envelope, OnlyMetadata, RulesReview, Secret};

pub(super) const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

pub(super) fn decode(body: &[u8]) -> Result<Value, Status> {
    let envelope = body.strip_prefix(MAGIC).ok_or_else(|| unreadable("it does not start with k8s"))?;
    let Envelope { type_meta, raw } = Envelope::decode(envelope).map_err(unreadable)?;
    let type_meta = type_meta.unwrap_or_default();
    let mut object = match type_meta.kind.as_str() {
        "Secret" => as_json::<Secret>(&raw),
        "ConfigMap" => as_json::<ConfigMap>(&raw),
        "Namespace" | "SelfSubjectReview" => as_json::<OnlyMetadata>(&raw),
        "SelfSubjectAccessReview" => as_json::<AccessReview>(&raw),
        "SelfSubjectRulesReview" => as_json::<RulesReview>(&raw),
        "DeleteOptions" => as_json::<DeleteOptions>(&raw),
        other => Err(Status::new(Reason::UnsupportedMediaType, format!("the kind {other:?} must be sent as JSON"))),
    }?;
    object["apiVersion"] = type_meta.api_version.into();
    object["kind"] = type_meta.kind.into();
    Ok(object)
}

fn as_json<M: Message + Default + Serialize>(raw: &[u8]) -> Result<Value, Status> {
    M::decode(raw).map(|message| json!(message)).map_err(unreadable)
}

fn unreadable(cause: impl std::fmt::Display) -> Status {
    Status::new(Reason::BadRequest, format!("the protobuf body cannot be read: {cause}"))
}
