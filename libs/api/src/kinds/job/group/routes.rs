//! What proxies send to a group.

use crate::{AssignedPort, Group, ObjectKey, Route, Service, ServiceInstance};

impl Group {
    pub fn has_routes(&self) -> bool {
        self.services.iter().any(|service| !service.routes.is_empty())
    }

    /// Whether the ingress or Traefik may send to it.
    pub fn is_behind_proxy(&self) -> bool {
        self.has_routes() || self.services.iter().any(Service::is_for_traefik)
    }

    /// Those of its routes that lead to what a node reports of an allocation with these ports.
    pub fn routes_to(&self, instance: &ServiceInstance, ports: &[AssignedPort]) -> Vec<&Route> {
        let mut services = Vec::from_iter(self.services.iter().filter(|service| service.name == instance.name));
        // While a service moves to another port, it is reported at the old one.
        if services.len() != 1 {
            if services.is_empty() {
                services.extend(self.services.iter().filter(|service| service.name.contains("${")));
            }
            let number_of = |name: &str| match ports.iter().find(|assigned| assigned.name == name) {
                Some(assigned) => Some(assigned.port),
                None => self.ports.iter().find(|port| port.name == name)?.container_port,
            };
            services.retain(|service| number_of(&service.port) == Some(instance.port));
        }
        services.into_iter().flat_map(|service| &service.routes).collect()
    }

    /// Each of them [filled](Route::filled), with its service.
    pub fn routes<'a>(&'a self, job: &'a ObjectKey) -> impl Iterator<Item = (&'a Service, Route)> {
        let of_service = move |service: &'a Service| {
            let routes = service.routes.iter();
            routes.map(move |route| (service, route.filled(job, &self.name)))
        };
        self.services.iter().flat_map(of_service)
    }
}
