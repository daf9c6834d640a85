//! What all of a proxy's connections share.

use std::sync::OnceLock;

use parking_lot::RwLock;

use crate::options::Settings;
use crate::reporting::access_log::AccessLog;
use crate::reporting::meter::Meter;
use crate::table::Table;

#[derive(Default)]
pub(crate) struct Proxy {
    pub(crate) settings: Settings,
    /// An instance is chosen under this lock, so none is chosen once a table without it has been put here.
    pub(crate) table: RwLock<Table>,
    /// For the requests that match no route.
    pub(crate) unrouted: Meter,
    pub(crate) access_log: Option<AccessLog>,
    pub(crate) https_port: OnceLock<u16>,
}
