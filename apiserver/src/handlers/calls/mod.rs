//! What callers ask of agents, through whichever server the agent is connected to.

mod archive;
mod dialer;
mod exec;
mod forward;
mod logs;
mod multiplexer;
mod orders;
mod subject;
mod websocket;

pub(crate) use self::archive::{get as archive, invite};
pub(crate) use self::dialer::Dialer;
pub(crate) use self::exec::{over_frames as exec_over_frames, over_websocket as exec_over_websocket};
pub(crate) use self::forward::{over_frames as forward_over_frames, over_websocket as forward_over_websocket};
pub(crate) use self::logs::get as log;
pub(crate) use self::orders::{allocation_usage, node_usage, restart, signal, tunnels};
