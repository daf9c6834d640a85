//! What users run: generated jobs, how their tasks behave, and the processes that come of them.

mod generate;
mod group;
mod network;
mod process;
mod program;
mod routes;
#[cfg(test)]
mod tests;

pub(crate) use self::generate::{JobPlan, csi_plugin};
pub(crate) use self::group::{GPU, HOST_NETWORK, HOST_PATH, HOST_VOLUME, PLUGIN, ZONE};
pub(crate) use self::network::{add_network_field, has_network_fields};
pub(crate) use self::process::{Contents, DataKey, DataKind, DataUse, Happening, Run, Slot, as_written};
pub(crate) use self::program::{
    BROKEN_NODE, COUNTER, NEW, Program, SETTING, Setting, WRONG_CHECK, is_sound, kinds_read, restarts_for_peers,
};
pub(crate) use self::routes::{SHARED_HOSTS, SOUGHT_HOST, add_routes, add_socket, certificate_secret, sought_route};
