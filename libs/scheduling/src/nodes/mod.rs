//! Where an instance can go.

mod capacity;
mod demand;
mod fit;
mod folders;
mod hold;
mod obstacle;
mod partition;
mod picker;
mod preempt;
mod rivals;
mod room;
mod volumes;
mod want;

pub use capacity::{Capacity, Changes};
pub(crate) use demand::Demand;
pub(crate) use hold::Hold;
pub(crate) use obstacle::{Obstacle, Tally};
pub(crate) use picker::Picker;
pub(crate) use preempt::make_room;
pub(crate) use room::{Room, RoomId};
pub use want::{Opening, Want};
