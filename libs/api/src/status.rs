//! The error that the API answers with.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Kind;

/// Why a request failed. Programs branch on this, never on the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Reason {
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    AlreadyExists,
    Conflict,
    /// The write carried the term of a leader that has been replaced.
    Deposed,
    /// The history since that resourceVersion is gone: list again.
    Expired,
    /// The member is older than the cluster's version, and must not run.
    Outdated,
    /// The cluster has no key to seal Secrets with yet.
    NoKey,
    RequestEntityTooLarge,
    UnsupportedMediaType,
    Invalid,
    TooManyRequests,
    /// This server cannot serve now, and changed nothing. Another may.
    ServiceUnavailable,
    /// A node's agent could not be reached.
    NodeUnreachable,
    /// The write may or may not have been applied.
    Timeout,
    StoreFull,
    #[serde(other)]
    InternalError,
}

impl Reason {
    fn http_code(self) -> u16 {
        match self {
            Self::BadRequest => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::AlreadyExists | Self::Conflict | Self::Deposed => 409,
            Self::Expired => 410,
            Self::Outdated | Self::NoKey => 412,
            Self::RequestEntityTooLarge => 413,
            Self::UnsupportedMediaType => 415,
            Self::Invalid => 422,
            Self::TooManyRequests => 429,
            Self::InternalError => 500,
            Self::NodeUnreachable => 502,
            Self::ServiceUnavailable => 503,
            Self::Timeout => 504,
            Self::StoreFull => 507,
        }
    }
}

/// A failure in the shape of a Kubernetes `Status`.
#[derive(Clone, Debug, PartialEq, Deserialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
pub struct Status {
    pub reason: Reason,
    pub message: String,
    #[serde(default)]
    pub details: Option<Box<StatusDetails>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StatusDetails {
    pub name: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
}

/// What is wrong with one field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    /// A path such as `spec.groups[0].count`.
    pub field: String,
    pub message: String,
}

impl Status {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            details: None,
        }
    }

    /// A failure that reads `jobs "web" <predicate>`.
    pub fn about(reason: Reason, kind: Kind, name: &str, predicate: &str) -> Self {
        let plural = kind.info().plural;
        let details = StatusDetails {
            name: name.into(),
            kind: plural.into(),
            causes: Vec::new(),
        };
        Self {
            reason,
            message: format!("{plural} {name:?} {predicate}"),
            details: Some(Box::new(details)),
        }
    }

    pub fn not_found(kind: Kind, name: &str) -> Self {
        Self::about(Reason::NotFound, kind, name, "not found")
    }

    pub fn invalid(kind: Kind, name: &str, causes: Vec<Cause>) -> Self {
        let listed: Vec<_> = causes
            .iter()
            .map(|cause| format!("{}: {}", cause.field, cause.message))
            .collect();
        let kind = kind.info().name;
        Self {
            reason: Reason::Invalid,
            message: format!("{kind} {name:?} is invalid: {}", listed.join("; ")),
            details: Some(Box::new(StatusDetails {
                name: name.into(),
                kind: kind.into(),
                causes,
            })),
        }
    }

    pub fn http_code(&self) -> u16 {
        self.reason.http_code()
    }
}

impl Serialize for Status {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut value = serde_json::json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "reason": self.reason, "code": self.http_code(), "message": self.message,
        });
        if let Some(details) = &self.details {
            value["details"] = serde_json::json!(details);
        }
        value.serialize(serializer)
    }
}
