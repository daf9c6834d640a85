//! The messages of one forwarded TCP connection, in the frames of [`exec`](super::exec).
//!
//! Both ends send the same ones, and the servers between them only pass the bytes on.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The content type of a body of these frames.
pub const CONTENT_TYPE: &str = "application/vnd.orch.portforward.v1";
/// How many of [`DATA`] and [`END`] an end may have sent that the other has not yet acknowledged. So each can always
/// read on: one direction never holds up the other, and a hang-up is seen at once.
pub const WINDOW: usize = 16;

pub const DATA: u8 = 0;
/// No more data follows. The other direction stays open.
pub const END: u8 = 1;
/// One [`DATA`] or [`END`] has been dealt with.
pub const ACKNOWLEDGE: u8 = 2;
/// The last message of an end whose socket has failed. Holds the cause as text.
pub const FAILURE: u8 = 3;

/// Which port of an allocation to connect to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Destination {
    /// That of the service of this name.
    Service(String),
    /// Its `containerPort`, or its number on the node.
    Port(u16),
}

impl Destination {
    /// Its name and value in the query of `POST allocations/NAME/portforward`.
    pub fn parameter(&self) -> (&'static str, String) {
        match self {
            Self::Service(name) => ("service", name.clone()),
            Self::Port(number) => ("port", number.to_string()),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Service(name) => write!(formatter, "service {name:?}"),
            Self::Port(number) => write!(formatter, "port {number}"),
        }
    }
}
