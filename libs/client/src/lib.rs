//! How every part of orch reaches the API: one HTTP/2 connection that moves to another server when its own fails.

mod client;
mod connection;
mod credential;
mod error;
mod feed;
mod following;
mod kubeconfig;
mod request;
mod servers;
mod tunnel;

pub use client::{Client, Config, List};
pub use error::ClientError;
pub use feed::{Change, Feed, Update};
pub use following::CurrentCredential;
pub use kubeconfig::{Kubeconfig, KubeconfigError};
pub use request::{Request, Response};
pub use servers::ServerUrl;
pub use tunnel::{Tunnel, TunnelError};
