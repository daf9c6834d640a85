//! Endpoints seen by service, in the shapes that people, Prometheus and Traefik read.

mod prometheus;
mod traefik;
mod traefik_names;
mod traefik_rules;
mod traefik_tags;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use orch_api::{Endpoint, FieldSelector, Kind, ObjectKey, ServiceInstance};
use serde_json::{Value, json};

pub(crate) use self::traefik_names::names_in_tags;
pub(crate) use self::traefik_rules::pattern_matches;
pub(crate) use self::traefik_tags::Place;
use crate::{Entry, Filter, Holdings, State};

/// The healthy services of some allocations.
pub struct Services(Vec<Endpoint>);

#[derive(Clone, Copy)]
struct Instance<'a> {
    endpoint: &'a Endpoint,
    service: &'a ServiceInstance,
    address: SocketAddr,
}

impl Services {
    /// Decodes the Endpoints, so no lock should be held.
    pub fn new(endpoints: &[Arc<Entry>]) -> Self {
        Self(endpoints.iter().filter_map(|entry| entry.decoded()).collect())
    }

    fn instances(&self) -> impl Iterator<Item = Instance<'_>> {
        let pairs = self.0.iter().flat_map(|endpoint| endpoint.services.iter().map(move |one| (endpoint, one)));
        pairs.filter_map(|(endpoint, service)| {
            let address = SocketAddr::new(service.address.parse::<IpAddr>().ok()?, service.port);
            Some(Instance { endpoint, service, address })
        })
    }

    /// One object for each service, in order. An empty namespace or name stands for any.
    pub fn objects(&self, wanted: &ObjectKey, holdings: &Holdings) -> Vec<Value> {
        let mut by_service = BTreeMap::<_, Vec<_>>::new();
        for instance in self.instances().filter(|instance| instance.is_within(wanted)) {
            by_service.entry(instance.key()).or_default().push(instance);
        }
        let mut problems = traefik::merge(self, holdings).problems;
        let describe = |(key, instances): (ObjectKey, Vec<Instance>)| {
            let since = instances.iter().filter_map(|instance| instance.endpoint.metadata.creation_timestamp).min();
            let mut object = json!({
                "apiVersion": "orch.dev/v1", "kind": "Service",
                "metadata": {"name": key.name, "namespace": key.namespace, "creationTimestamp": since},
                "instances": instances.iter().map(Instance::describe).collect::<Value>(),
            });
            if let Some(problem) = problems.remove(&key) {
                object["traefikProblem"] = problem.into();
            }
            object
        };
        by_service.into_iter().map(describe).collect()
    }
}

impl State {
    /// Finds what a job asks for and does not get, in words. The search is left for when no lock is held.
    pub fn conflicts(&self, job: &ObjectKey) -> impl FnOnce() -> Vec<String> + Send + use<> {
        let (job, holdings, names) = (job.clone(), self.holdings(), Vec::from_iter(self.names.of(job).cloned()));
        let nearby = Filter::all(Kind::Endpoint).with(FieldSelector::NAMESPACE, &job.namespace);
        let is_routed = |entry: &&Arc<Entry>| memchr::memmem::find(&entry.json, b"traefik.").is_some();
        let endpoints = match names.is_empty() {
            true => Vec::new(),
            false => self.select(&nearby).filter(is_routed).cloned().collect(),
        };
        move || {
            let (mut found, services) = (holdings.conflicts(&job.namespace, names.iter()), Services::new(&endpoints));
            for (service, problem) in traefik::merge(&services, &holdings).problems {
                if services.instances().any(|it| it.endpoint.job.0 == job.name && it.key() == service) {
                    found.retain(|conflict| *conflict != problem);
                    found.push(format!("Traefik does not get the service {}: {problem}", service.name));
                }
            }
            found
        }
    }
}

impl Instance<'_> {
    fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.endpoint.metadata.namespace, &self.service.name)
    }

    fn is_within(&self, ObjectKey { namespace, name }: &ObjectKey) -> bool {
        (namespace.is_empty() || *namespace == self.endpoint.metadata.namespace)
            && (name.is_empty() || *name == self.service.name)
    }

    fn describe(&self) -> Value {
        let (Endpoint { metadata, job, node_name, .. }, ServiceInstance { address, port, tags, meta, .. }) =
            (self.endpoint, self.service);
        json!({
            "allocation": metadata.name, "job": job, "node": node_name,
            "address": address, "port": port, "tags": tags, "meta": meta,
        })
    }
}
