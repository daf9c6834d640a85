//! Picks the driver for a task or an attempt, and gathers what all drivers say.

mod drivers;
mod images;
mod opened;
mod registrations;

pub(crate) use self::drivers::Drivers;
pub(crate) use self::registrations::{capabilities, sees_agent_mounts, task_handle};
