//! How every part of orch reaches the API: one HTTP/2 connection that moves to another server when its own fails.

mod backoff;
mod client;
mod connection;
mod credentials;
mod error;
mod feed;
mod files;
mod kubeconfig;
mod request;
mod servers;

pub use backoff::Backoff;
pub use client::{Client, Config, List};
pub use connection::cryptography;
pub use credentials::{hash_of, new_bearer};
pub use error::ClientError;
pub use feed::{Change, Feed, Update};
pub use files::write_private;
pub use kubeconfig::{Kubeconfig, KubeconfigError};
pub use request::{Request, Response};
pub use servers::ServerUrl;
