//! What the generated operator does, and what goes wrong. A move that finds nothing to act on does nothing.

mod applying;
mod calm;
mod certificates;
mod cluster;
mod control_plane_faults;
mod dispatch;
mod ingress;
mod instances;
mod jobs;
mod machine_faults;
mod nodes;
mod vault;

pub(crate) use self::applying::set_up;
pub(crate) use self::calm::Caretaker;
pub(crate) use self::dispatch::play;
