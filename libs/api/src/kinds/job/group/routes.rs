//! What proxies send to a group.

use crate::{Group, ObjectKey, Route, Service};

impl Group {
    pub fn has_routes(&self) -> bool {
        self.services.iter().any(|service| !service.routes.is_empty())
    }

    /// Whether the ingress or Traefik may send to it.
    pub fn is_behind_proxy(&self) -> bool {
        self.has_routes() || self.services.iter().any(Service::is_for_traefik)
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
