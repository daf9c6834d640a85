//! Finding services from a node. With `--dns-listen`, the agent follows every Endpoint and answers DNS queries.

mod catalog;
mod directory;
mod dns;

mod options;
mod saved;
mod zone;

pub(crate) use self::catalog::{Catalog, Instance};
pub(crate) use self::dns::Dns;
pub use self::options::DnsOptions;
