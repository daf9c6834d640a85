//! One place where a service can be reached.

use std::net::SocketAddr;

use orch_api::{Endpoint, ObjectKey, ServiceInstance};
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub(crate) struct Instance<'a> {
    pub(crate) endpoint: &'a Endpoint,
    pub(crate) service: &'a ServiceInstance,
    pub(crate) address: SocketAddr,
}

impl Instance<'_> {
    pub(crate) fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.endpoint.metadata.namespace, &self.service.name)
    }

    pub(crate) fn is_within(&self, ObjectKey { namespace, name }: &ObjectKey) -> bool {
        (namespace.is_empty() || *namespace == self.endpoint.metadata.namespace)
            && (name.is_empty() || *name == self.service.name)
    }

    pub(crate) fn describe(&self) -> Value {
        let Endpoint {
            metadata,
            job,
            node_name,
            ..
        } = self.endpoint;
        let ServiceInstance {
            address,
            port,
            tags,
            meta,
            ..
        } = self.service;
        json!({
            "allocation": metadata.name, "job": job, "node": node_name,
            "address": address, "port": port, "tags": tags, "meta": meta,
        })
    }
}
