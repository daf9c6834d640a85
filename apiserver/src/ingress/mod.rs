//! The proxies in front of services, as this server knows them: orch's own, and Traefik.

mod inquirer;
mod pollers;

pub(crate) use inquirer::Inquirer;
pub(crate) use pollers::Pollers;
