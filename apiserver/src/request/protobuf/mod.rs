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
    let envelope = body
        .strip_prefix(MAGIC)
        .ok_or_else(|| unreadable("it does not start with k8s"))?;
    let Envelope { type_meta, raw } = Envelope::decode(envelope).map_err(unreadable)?;
    let type_meta = type_meta.unwrap_or_default();
    let mut object = match type_meta.kind.as_str() {
        "Secret" => as_json::<Secret>(&raw),
        "ConfigMap" => as_json::<ConfigMap>(&raw),
        "Namespace" | "SelfSubjectReview" => as_json::<OnlyMetadata>(&raw),
        "SelfSubjectAccessReview" => as_json::<AccessReview>(&raw),
        "SelfSubjectRulesReview" => as_json::<RulesReview>(&raw),
        "DeleteOptions" => as_json::<DeleteOptions>(&raw),
        other => Err(Status::new(
            Reason::UnsupportedMediaType,
            format!("the kind {other:?} must be sent as JSON"),
        )),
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

#[cfg(test)]
mod tests {
    use orch_api::Kind;

    use super::messages::{Metadata, TypeMeta};
    use super::*;

    fn wrapped(kind: &str, raw: Vec<u8>) -> Vec<u8> {
        let type_meta = Some(TypeMeta {
            api_version: "v1".into(),
            kind: kind.into(),
        });
        [MAGIC, &Envelope { type_meta, raw }.encode_to_vec()].concat()
    }

    fn secret(data: Vec<u8>) -> Vec<u8> {
        let metadata = Some(Metadata {
            name: "x".into(),
            labels: [("a".into(), "b".into())].into(),
            ..Metadata::default()
        });
        Secret {
            metadata,
            data: [("key".into(), data)].into(),
            ..Secret::default()
        }
        .encode_to_vec()
    }

    #[test]
    fn any_bytes_in_a_secret_arrive_and_any_damage_is_survived() {
        let kinds = [
            "Secret",
            "ConfigMap",
            "Namespace",
            "SelfSubjectAccessReview",
            "SelfSubjectRulesReview",
            "DeleteOptions",
        ];
        for seed in 0..5000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let data: Vec<u8> = (0..random.usize(..40)).map(|_| random.u8(..)).collect();
            let json = decode(&wrapped("Secret", secret(data.clone()))).unwrap().to_string();
            let decoded = orch_api::Secret::try_from(Kind::Secret.decode(json.as_bytes()).unwrap()).unwrap();
            assert_eq!(decoded.data["key"].0, data, "seed {seed}");

            let mut body = wrapped(
                kinds[random.usize(..kinds.len())],
                if random.bool() { secret(data) } else { data },
            );
            for _ in 0..random.usize(..3) {
                let index = random.usize(..body.len());
                body[index] = random.u8(..);
            }
            body.truncate(random.usize(..body.len() * 3));
            match decode(&body) {
                Ok(object) => assert!(object["kind"].is_string(), "seed {seed}"),
                Err(status) => assert!(matches!(status.http_code(), 400 | 415), "seed {seed}"),
            }
        }
    }
}
