use std::net::SocketAddr;

use crate::kinds::prelude::*;
use crate::{Cidr, NodeName};

object! {
    /// A node's share of the service network. It outlasts the Node, whose machine may only be silent.
    pub struct Subnet {
        pub spec: SubnetSpec,
    }
}

fields! {
    pub struct SubnetSpec {
        pub cidr: Cidr = Cidr::default(),
        pub node: NodeName,
        pub node_uid: Uid,
        /// Where the node takes the other nodes' traffic, over UDP.
        pub endpoint: Option<SocketAddr>,
        /// Its WireGuard key, in Base64. The private one never leaves the node.
        pub public_key: String,
    }
}

impl Subnet {
    pub const NODE_FIELD: &str = crate::kind::field::SUBNET_NODE;

    /// As it follows from the addresses, no two nodes can have the same.
    pub fn key_of(cidr: Cidr) -> ObjectKey {
        ObjectKey::global(&cidr.to_string().replace('/', "-"))
    }
}

impl Definition for Subnet {
    fn cells(&self, _: Time) -> Vec<String> {
        let spec = &self.spec;
        let endpoint = spec.endpoint.map(|endpoint| endpoint.to_string()).unwrap_or_default();
        vec![spec.node.to_string(), endpoint, spec.public_key.clone()]
    }

    fn field_values(&self) -> Vec<Text> {
        vec![self.spec.node.0.clone()]
    }

    fn validate(&self, problems: &mut Problems) {
        let name = Self::key_of(self.spec.cidr).name;
        problems.require(
            self.metadata.name == name,
            "metadata.name",
            format_args!("must be {name}"),
        );
        let key = &self.spec.public_key;
        problems.require(
            key.len() == 44 && key.ends_with('='),
            "spec.publicKey",
            "must be 32 bytes in Base64",
        );
    }
}
