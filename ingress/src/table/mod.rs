//! Where each request goes. A table is built whole from the API's records, and never changed.

mod backend;
mod build;
mod keyring;
mod place;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use orch_api::wire::ingress::{Record, Subject};
use orch_api::{ObjectKey, Uid};
use rustls::sign::CertifiedKey;

pub(crate) use self::backend::{Backend, Lease};
pub(crate) use self::build::build;
pub(crate) use self::keyring::Keyring;
pub(crate) use self::place::{Locator, Place};
use crate::reporting::meter::{Meter, TrialMeter};
use crate::upstream::Endpoint;

pub(crate) type Records = BTreeMap<Subject, Record>;

#[derive(Default)]
pub(crate) struct Table {
    /// By host or wildcard.
    sites: HashMap<String, Site>,
    ports: HashMap<u16, Backend>,
    /// By host.
    challenges: HashMap<String, String>,
    /// By job, and the route as it is displayed.
    pub(crate) meters: BTreeMap<(ObjectKey, String), Arc<Meter>>,
    /// By job, group, version and run.
    pub(crate) trials: BTreeMap<(ObjectKey, String, u64, u32), Arc<TrialMeter>>,
    /// Also those of earlier tables, for as long as a request uses them.
    pub(crate) endpoints: HashMap<(Uid, SocketAddr), Weak<Endpoint>>,
    pub(crate) unreachable: BTreeSet<String>,
}

#[derive(Default)]
struct Site {
    /// The longest first.
    paths: Vec<(String, Backend)>,
    certificate: Option<Arc<CertifiedKey>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    /// The host is in lower case, with no port or final dot.
    Http {
        host: &'a str,
        path: &'a str,
    },
    Port(u16),
}

impl Table {
    pub(crate) fn backend(&self, target: Target) -> Option<&Backend> {
        match target {
            Target::Port(port) => self.ports.get(&port),
            Target::Http { host, path } => {
                let takes = |prefix: &str| {
                    let rest = path.strip_prefix(prefix);
                    prefix == "/" || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
                };
                let (_, backend) = self.site(host)?.paths.iter().find(|(prefix, _)| takes(prefix))?;
                Some(backend)
            }
        }
    }

    pub(crate) fn has_host(&self, host: &str) -> bool {
        self.site(host).is_some()
    }

    pub(crate) fn live_endpoints(&self) -> Vec<Arc<Endpoint>> {
        self.endpoints.values().filter_map(Weak::upgrade).collect()
    }

    pub(crate) fn certificate(&self, host: &str) -> Option<Arc<CertifiedKey>> {
        self.site(host)?.certificate.clone()
    }

    /// The answer to the ACME challenge with this token.
    pub(crate) fn challenge(&self, host: &str, token: &str) -> Option<&str> {
        let answer = self.challenges.get(host)?;
        (answer.split_once('.')?.0 == token).then_some(answer)
    }

    /// A host with routes of its own leaves no path to a wildcard, which may be another namespace's.
    fn site(&self, host: &str) -> Option<&Site> {
        let mut wildcards = host.match_indices('.').map(|(dot, _)| format!("*{}", &host[dot..]));
        (self.sites.get(host)).or_else(|| wildcards.find_map(|wildcard| self.sites.get(&wildcard)))
    }
}
