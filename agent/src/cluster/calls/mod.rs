//! Answers the API's calls, which arrive on a stream that the agent opened.

mod archive;
mod destinations;
mod exec;
mod forward;
mod logs;
mod refusal;
mod reply;
mod server;
mod usage;

pub(crate) use self::destinations::Destinations;
pub(crate) use self::forward::Forwarder;
pub(crate) use self::server::CallServer;
