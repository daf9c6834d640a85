//! What is asked of Vault, and what can come of it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::offer::Serial;

/// What a template asks for. With parameters, it is a write.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Query {
    pub path: String,
    /// Each is `NAME=value`, and they are sorted.
    pub parameters: Vec<String>,
}

/// In the order of their urgency.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Errand {
    RenewToken(Serial),
    RenewLease(Serial),
    LogIn,
    Read(Query),
    /// Revokes the token, and with it all its leases.
    Revoke(Serial),
}

pub enum Success {
    Granted(Grant),
    /// For this long from when it was asked.
    Renewed(Duration),
    Revoked,
}

/// The answer to a login or a read.
pub struct Grant {
    /// The token, or the id of the lease. Empty for an answer without a lease.
    pub handle: String,
    pub data: serde_json::Value,
    pub life: Life,
}

#[derive(Clone, Copy)]
pub enum Life {
    Renewable(Duration),
    Fixed(Duration),
    /// It may change at any time, and is read again after this.
    Changeable(Duration),
    Endless,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub fault: Fault,
    /// Has no secret, unless it repeats one from the query.
    pub cause: String,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Vault is unreachable, sealed or overloaded, or the task's identity cannot be had. This says nothing of what it holds.
    Away,
    Refused,
    TokenGone,
    LeaseGone,
}

impl Failure {
    pub fn new(fault: Fault, cause: impl Into<String>) -> Self {
        Self {
            fault,
            cause: cause.into(),
            retry_after: None,
        }
    }
}
