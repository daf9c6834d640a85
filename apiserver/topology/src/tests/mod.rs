//! A server's state, changed by hand, and what follows from it.

mod changes;
mod subnets;
mod views;

use orch_api::wire::network::Claim;
use orch_api::{AgentInfo, Cidr, Cluster, Kind, ObjectKey, Subnet, Uid};
use orch_state::{State, StoredChange, store_key};
use serde_json::{Value, json};

use crate::Topology;

/// It differs from name to name in the bits from which the search for a subnet starts.
fn uid(name: &str) -> Uid {
    let number = name
        .bytes()
        .fold(0_u32, |sum, byte| sum.wrapping_mul(257).wrapping_add(byte.into()));
    Uid::from_random_bits(u128::from(number) << 96)
}

/// From `NAME` or `NAMESPACE/NAME`.
fn key(path: &str) -> ObjectKey {
    let (namespace, name) = path.split_once('/').unwrap_or(("", path));
    ObjectKey::new(namespace, name)
}

fn claim(held: Option<Cidr>) -> Claim {
    Claim {
        held,
        endpoint: ([192, 0, 2, 1], 51820).into(),
        public_key: format!("{:043}=", 0),
    }
}

struct Server {
    state: State,
    topology: Topology,
}

impl Server {
    fn new() -> Self {
        let mut server = Self {
            state: State::default(),
            topology: Topology::default(),
        };
        server.set_network(json!({}));
        server
    }

    fn store(&mut self, kind: Kind, key: &ObjectKey, object: Option<Value>) {
        self.state.version.0 += 1;
        let json = object.map(|object| object.to_string().into_bytes());
        let change = StoredChange::decode(&store_key(kind, key), json.as_deref(), self.state.version).unwrap();
        if let Some(transition) = self.state.apply(change) {
            self.topology.apply(&self.state, &transition);
        }
    }

    fn put(&mut self, kind: Kind, path: &str, mut object: Value) {
        let key = key(path);
        let uid = object["metadata"].get("uid").cloned().unwrap_or(json!(uid(path)));
        object["metadata"] = json!({"namespace": key.namespace, "name": key.name, "uid": uid});
        self.store(kind, &key, Some(object));
    }

    fn delete(&mut self, kind: Kind, path: &str) {
        self.store(kind, &key(path), None);
    }

    fn set_network(&mut self, network: Value) {
        let cluster = json!({"spec": {"network": network}, "status": {"version": "0.2.0"}});
        self.put(Kind::Cluster, Cluster::NAME, cluster);
    }

    fn put_node(&mut self, name: &str, mut status: Value) {
        status["agent"] = json!({"features": [AgentInfo::SERVICE_NETWORK]});
        self.put(Kind::Node, name, json!({"status": status}));
    }

    fn put_subnet(&mut self, node: &str, cidr: Cidr) {
        let Claim {
            endpoint, public_key, ..
        } = claim(None);
        let spec =
            json!({"cidr": cidr, "node": node, "nodeUid": uid(node), "endpoint": endpoint, "publicKey": public_key});
        self.put(Kind::Subnet, &Subnet::key_of(cidr).name, json!({"spec": spec}));
    }

    /// With its one version, which has its name.
    fn put_job(&mut self, path: &str, mut group: Value) {
        group["name"] = "main".into();
        let spec = json!({"groups": [group]});
        self.put(Kind::JobVersion, path, json!({"spec": {"template": spec}}));
        self.put(Kind::Job, path, json!({"spec": spec}));
    }
}

/// A group with one service on the port `http`.
fn serving(name: &str, allow: &[&str]) -> Value {
    let allow = Vec::from_iter(allow.iter().map(|namespace| json!({"namespace": namespace})));
    json!({"ports": [{"name": "http"}], "services": [{"name": name, "port": "http", "allow": allow}]})
}

/// One that runs, and offers the service of its job's name at the node's port 20000.
fn allocation(job: &str, node: &str, allow: &[&str]) -> Value {
    let port = json!({"name": "http", "port": 20000});
    let service = json!({"name": job, "address": "192.0.2.1", "port": 20000, "allow": allow});
    json!({
        "spec": {"job": job, "jobVersion": job, "group": "main", "nodeName": node, "ports": [port]},
        "status": {"phase": "Running", "services": [service]},
    })
}
