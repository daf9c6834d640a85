//! As much of the server's side of SPDY/3.1 as Kubernetes' port forwarding uses. It does no I/O.
//!
//! Kubernetes' clients neither send nor heed window updates, so there is no flow control.

mod dictionary;
mod error;
mod frames;
mod headers;
#[cfg(test)]
mod tests;

pub(crate) use self::frames::{Decoder, Encoder, Frame, StreamId, data, end, ping, refuse};
pub(crate) use self::headers::Headers;
