use std::collections::BTreeMap;

use crate::kinds::prelude::*;
use crate::syntax::is_name;
use crate::{JobName, NodeName};

object! {
    /// The healthy services of the allocation of the same name. The server keeps it, for discovery.
    pub struct Endpoint {
        pub job: JobName,
        pub node_name: NodeName,
        pub services: Vec<ServiceInstance>,
    }
}

fields! {
    /// One place where a service can be reached.
    pub struct ServiceInstance {
        pub name: String,
        /// An IP address.
        pub address: String,
        pub port: u16,
        pub tags: Vec<String>,
        pub meta: BTreeMap<String, String>,
        /// The service's, if it names one.
        #[schemars(extend("x-since" = V0_2))]
        pub cluster_port: Option<u16>,
        /// The namespaces that the service allows besides its own.
        #[schemars(extend("x-since" = V0_2))]
        pub allow: Vec<String>,
        /// It has no check and does not listen yet, so the service network sends it nothing.
        #[schemars(extend("x-since" = V0_2))]
        pub starting: bool,
    }
}

impl Endpoint {
    /// The key of the label that an Endpoint has for each of its services, so that one service can be watched.
    pub fn service_label(service: &str) -> String {
        format!("service.orch.dev/{service}")
    }

    pub fn is_service_name(name: &str) -> bool {
        is_name(name, 63, "-")
    }
}

impl Definition for Endpoint {
    fn cells(&self, _: Time) -> Vec<String> {
        let describe = |one: &ServiceInstance| format!("{}={}:{}", one.name, one.address, one.port);
        let services: Vec<_> = self.services.iter().map(describe).collect();
        vec![self.job.to_string(), self.node_name.to_string(), services.join(",")]
    }

    fn field_values(&self) -> Vec<Text> {
        vec![self.job.0.clone()]
    }
}
