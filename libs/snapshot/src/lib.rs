//! The snapshot file, written and read a piece at a time. No I/O.
//!
//! ```text
//! file   = "orch-snapshot\n" format:u32 header record* end
//! header = 'H' length:u32 JSON
//! record = 'R' length:u32 key-length:u16 key value          in rising order of keys
//! end    = 'E' length:u32 checksum signature
//! ```
//!
//! Numbers are big-endian. The checksum is the SHA-256 of all that comes before `end`, so anyone can tell a damaged
//! file. The signature is made from the checksum and the root key, so a server can tell a file that was edited.

mod decoder;
mod encoder;
#[cfg(test)]
mod tests;

pub use decoder::{Decoder, Record, SnapshotError, Summary};
pub use encoder::Encoder;
use orch_api::{Release, ResourceVersion, Time, Uid};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// GET a snapshot here, and PUT one to restore it.
pub const SNAPSHOT_PATH: &str = "/apis/orch.dev/v1/snapshot";
/// POST here to say that the store itself was restored.
pub const RECONCILE_PATH: &str = "/apis/orch.dev/v1/snapshot/reconcile";
/// The largest file that is restored. It is what etcd advises as its own limit.
pub const MAX_FILE_BYTES: u64 = 8 << 30;

const MAGIC: &[u8] = b"orch-snapshot\n";
const FORMAT: u32 = 1;
const HEADER: u8 = b'H';
const RECORD: u8 = b'R';
const END: u8 = b'E';
/// Above the largest value that a store takes.
const MAX_FRAME_BYTES: usize = 2 << 20;

pub type Checksum = [u8; 32];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub taken_at: Time,
    pub region: String,
    pub cluster_id: Uid,
    /// No record needs a later release. None if the cluster had no version yet.
    pub cluster_version: Option<Release>,
    /// The moment of the store that it shows.
    pub resource_version: ResourceVersion,
    pub root_key_fingerprint: String,
}

fn checksum_of(digest: &ring::digest::Context) -> Checksum {
    let mut checksum = Checksum::default();
    checksum.copy_from_slice(digest.clone().finish().as_ref());
    checksum
}
