//! The real controllers, admission and authorization, around a model store and network.

mod controller;
mod followers;
mod network;
mod plane;
mod server;
mod store;

pub(crate) use self::controller::RunningErrand;
pub(crate) use self::followers::Stream;
pub(crate) use self::network::{LONGEST_DELAY, Ticket};
pub(crate) use self::plane::{ControlPlane, Layout};
pub(crate) use self::server::{Link, TTL};
pub(crate) use self::store::{ENCRYPTOR, ObjectChange, Store};
