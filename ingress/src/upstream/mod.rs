//! The proxy's side towards instances.

mod endpoint;
mod pool;
mod upload;

pub(crate) use endpoint::{Endpoint, Load};
pub(crate) use pool::{Connection, Protocol, Reuse, connect};
pub(crate) use upload::{Progress, Upload, UploadError};
