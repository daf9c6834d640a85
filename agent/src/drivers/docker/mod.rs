//! Runs a task as a container, through the API of a Docker engine on this machine.
//!
//! Each layer uses only those before it: `engine`; `containers` and `images`; `network`; `watch`; `start` and
//! `inventory`; `maintenance`; `driver`.

mod config;
mod containers;
mod driver;
mod engine;
mod exec;
mod images;
mod inventory;
mod maintenance;
mod network;
mod open;
mod pins;
mod record;
mod start;
mod usage;
mod watch;

pub(super) use self::open::REGISTRATION;
