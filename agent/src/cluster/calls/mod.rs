//! Answers the API's calls, which arrive on a stream that the agent opened.

mod archive;
mod exec;
mod logs;
mod refusal;
mod reply;
mod server;
mod usage;

pub(crate) use self::server::CallServer;
