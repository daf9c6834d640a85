//! Finding services from a node. With `--dns-listen`, the agent follows every Endpoint and answers DNS queries.

mod answers;
mod catalog;
mod directory;
mod dns;
mod listeners;
mod options;
mod saved;

pub(crate) use self::catalog::{Catalog, Instance};
pub(crate) use self::dns::Dns;
pub use self::options::DnsOptions;
