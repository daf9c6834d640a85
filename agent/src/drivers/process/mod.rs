//! Runs a task as a process of the node, through the supervisor.

mod abandoned;
mod accounts;
mod driver;
mod exec;
mod link;
mod scratch;
mod spec;

pub(super) use self::driver::REGISTRATION;
