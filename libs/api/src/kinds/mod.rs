//! One module for each kind.

mod allocation;
mod certificate;
mod certificate_issuer;
mod cluster;
mod config_map;
mod credentials;
mod endpoint;
mod event;
mod heartbeat_summary;
mod identity_provider;
mod job;
mod job_version;
mod keyring;
mod lease;
mod member;
mod namespace;
mod node;
mod power;
mod restore;
mod retained_disk;
mod role;
mod secret;
mod service_network;
mod signing_keys;
#[cfg(feature = "specimens")]
mod specimen;

mod subnet;
mod token;
mod vault;
mod volume;

pub use allocation::*;
pub use certificate::*;
pub use certificate_issuer::*;
pub use cluster::*;
pub use config_map::*;
pub use credentials::*;
pub use endpoint::*;
pub use event::*;
pub use heartbeat_summary::*;
pub use identity_provider::*;
pub use job::*;
pub use job_version::*;
pub use keyring::*;
pub use lease::*;
pub use member::*;
pub use namespace::*;
pub use node::*;
pub use power::*;
pub use restore::*;
pub use retained_disk::*;
pub use role::*;
pub use secret::*;
pub use service_network::*;
pub use signing_keys::*;
#[cfg(feature = "specimens")]
pub use specimen::*;
pub use subnet::*;
pub use token::*;
pub use vault::*;
pub use volume::*;

/// What the module of every kind needs of the layers below.
mod prelude {
    pub(super) use schemars::JsonSchema;
    pub(super) use serde::{Deserialize, Serialize};

    pub(super) use crate::definition::{Definition, object};
    pub(super) use crate::fields::fields;
    pub(super) use crate::{
        Conditions, Kind, ObjectKey, ObjectMeta, Problems, Span, Text, Time, Uid, V0_2, is_default,
    };
}
