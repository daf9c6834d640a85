//! The proxies in front of services, as this server knows them: orch's own, and Traefik.

mod inquirer;
pub(crate) mod metrics;
mod pollers;
mod survey;

pub(crate) use inquirer::Inquirer;
pub(crate) use pollers::Pollers;
pub(crate) use survey::Survey;
