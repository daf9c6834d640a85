//! The field numbers of the Kubernetes messages that are read. Each serializes to its JSON form.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Serialize, Serializer};

/// Senders write an unset field as its zero value, so those are left out.
macro_rules! messages {
    ($(struct $type:ident { $($(#[$attribute:meta])+ $name:ident: $field:ty,)* })*) => {$(
        #[derive(Clone, PartialEq, prost::Message, Serialize)]
        #[serde(rename_all = "camelCase")]
        pub(super) struct $type {
            $($(#[$attribute])+ #[serde(skip_serializing_if = "is_zero")] pub(super) $name: $field,)*
        }
    )*};
}

messages! {
    struct Envelope {
        #[prost(message, tag = "1")] type_meta: Option<TypeMeta>,
        #[prost(bytes, tag = "2")] raw: Vec<u8>,
    }
    struct TypeMeta {
        #[prost(string, tag = "1")] api_version: String,
        #[prost(string, tag = "2")] kind: String,
    }
    struct Metadata {
        #[prost(string, tag = "1")] name: String,
        #[prost(string, tag = "2")] generate_name: String,
        #[prost(string, tag = "3")] namespace: String,
        #[prost(string, tag = "5")] uid: String,
        #[prost(string, tag = "6")] resource_version: String,
        #[prost(btree_map = "string, string", tag = "11")] labels: BTreeMap<String, String>,
        #[prost(btree_map = "string, string", tag = "12")] annotations: BTreeMap<String, String>,
        #[prost(message, repeated, tag = "13")] owner_references: Vec<OwnerReference>,
        #[prost(string, repeated, tag = "14")] finalizers: Vec<String>,
    }
    struct OwnerReference {
        #[prost(string, tag = "1")] kind: String,
        #[prost(string, tag = "3")] name: String,
        #[prost(string, tag = "4")] uid: String,
        #[prost(string, tag = "5")] api_version: String,
        #[prost(bool, tag = "6")] controller: bool,
        #[prost(bool, tag = "7")] block_owner_deletion: bool,
    }
    struct OnlyMetadata {
        #[prost(message, tag = "1")] metadata: Option<Metadata>,
    }
    struct Secret {
        #[prost(message, tag = "1")] metadata: Option<Metadata>,
        #[prost(btree_map = "string, bytes", tag = "2")] #[serde(serialize_with = "in_base64")] data: Binary,
        #[prost(string, tag = "3")] r#type: String,
        #[prost(btree_map = "string, string", tag = "4")] string_data: BTreeMap<String, String>,
        #[prost(bool, tag = "5")] immutable: bool,
    }
    struct ConfigMap {
        #[prost(message, tag = "1")] metadata: Option<Metadata>,
        #[prost(btree_map = "string, string", tag = "2")] data: BTreeMap<String, String>,
        #[prost(btree_map = "string, bytes", tag = "3")] #[serde(serialize_with = "in_base64")] binary_data: Binary,
        #[prost(bool, tag = "4")] immutable: bool,
    }
    struct DeleteOptions {
        #[prost(message, tag = "2")] preconditions: Option<Preconditions>,
        #[prost(bool, tag = "3")] orphan_dependents: bool,
        #[prost(string, tag = "4")] propagation_policy: String,
        #[prost(string, repeated, tag = "5")] dry_run: Vec<String>,
    }
    struct Preconditions {
        #[prost(string, tag = "1")] uid: String,
        #[prost(string, tag = "2")] resource_version: String,
    }
    struct AccessReview {
        #[prost(message, tag = "2")] spec: Option<AccessQuestion>,
    }
    struct AccessQuestion {
        #[prost(message, tag = "1")] resource_attributes: Option<ResourceAttributes>,
        #[prost(message, tag = "2")] non_resource_attributes: Option<NonResourceAttributes>,
    }
    struct ResourceAttributes {
        #[prost(string, tag = "1")] namespace: String,
        #[prost(string, tag = "2")] verb: String,
        #[prost(string, tag = "3")] group: String,
        #[prost(string, tag = "4")] version: String,
        #[prost(string, tag = "5")] resource: String,
        #[prost(string, tag = "6")] subresource: String,
        #[prost(string, tag = "7")] name: String,
    }
    struct NonResourceAttributes {
        #[prost(string, tag = "1")] path: String,
        #[prost(string, tag = "2")] verb: String,
    }
    struct RulesReview {
        #[prost(message, tag = "2")] spec: Option<RulesQuestion>,
    }
    struct RulesQuestion {
        #[prost(string, tag = "1")] namespace: String,
    }
}

type Binary = BTreeMap<String, Vec<u8>>;

fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn in_base64<S: Serializer>(map: &Binary, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(map.iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value))))
}
