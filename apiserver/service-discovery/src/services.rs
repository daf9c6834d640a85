//! Endpoints seen by service, in the shapes that people, Prometheus and Traefik read.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use orch_api::{Endpoint, ObjectKey};
use serde_json::{Value, json};

use crate::instance::Instance;
use crate::names::name::Name;
use crate::names::shared::SharedNames;
use crate::prometheus;
use crate::traefik::configuration::merge;

/// The healthy services of some allocations.
pub struct Services(pub(crate) Vec<Endpoint>);

impl Services {
    /// Decodes Endpoints from their JSON, so no lock should be held.
    pub fn new<Json: AsRef<[u8]>>(endpoints: &[Arc<Json>]) -> Self {
        Self(
            endpoints
                .iter()
                .filter_map(|json| serde_json::from_slice(Json::as_ref(json)).ok())
                .collect(),
        )
    }

    fn instances(&self) -> impl Iterator<Item = Instance<'_>> {
        let pairs = self
            .0
            .iter()
            .flat_map(|endpoint| endpoint.services.iter().map(move |one| (endpoint, one)));
        pairs.filter_map(|(endpoint, service)| {
            let address = SocketAddr::new(service.address.parse::<IpAddr>().ok()?, service.port);
            Some(Instance {
                endpoint,
                service,
                address,
            })
        })
    }

    /// One object for each service, in order. An empty namespace or name stands for any.
    pub fn objects(&self, wanted: &ObjectKey, shared: &SharedNames) -> Vec<Value> {
        let mut by_service = BTreeMap::<_, Vec<_>>::new();
        for instance in self.instances().filter(|instance| instance.is_within(wanted)) {
            by_service.entry(instance.key()).or_default().push(instance);
        }
        let mut problems = merge(self.instances(), shared).problems;
        let describe = |(key, instances): (ObjectKey, Vec<Instance>)| {
            let since = instances
                .iter()
                .filter_map(|instance| instance.endpoint.metadata.creation_timestamp)
                .min();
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

    /// One target for each instance. An empty namespace, name or tag stands for any.
    pub fn prometheus_targets(&self, wanted: &ObjectKey, tag: &str) -> Value {
        let is_tagged = |instance: &Instance| tag.is_empty() || instance.service.tags.iter().any(|own| own == tag);
        self.instances()
            .filter(|instance| instance.is_within(wanted) && is_tagged(instance))
            .map(prometheus::target)
            .collect()
    }

    /// For Traefik's HTTP provider.
    pub fn traefik_configuration(&self, shared: &SharedNames) -> Value {
        // One that does not listen yet is better than none only because it keeps its routes in place.
        let listening = BTreeSet::from_iter(self.instances().filter(|it| !it.service.starting).map(|it| it.key()));
        let instances = self
            .instances()
            .filter(|it| !it.service.starting || !listening.contains(&it.key()));
        merge(instances, shared).into_configuration()
    }
}

/// What a job asks for and does not get, in words. `names` are its own, and `services` those of its namespace.
pub fn conflicts(job: &ObjectKey, names: &[Name], services: &Services, shared: &SharedNames) -> Vec<String> {
    let mut found = shared.conflicts(&job.namespace, names.iter());
    for (service, problem) in merge(services.instances(), shared).problems {
        if services
            .instances()
            .any(|it| it.endpoint.job.0 == job.name && it.key() == service)
        {
            found.retain(|conflict| *conflict != problem);
            found.push(format!("Traefik does not get the service {}: {problem}", service.name));
        }
    }
    found
}
