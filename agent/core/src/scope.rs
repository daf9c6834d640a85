//! An allocation's variables and addresses on this node.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use orch_api::{Group, Node, ObjectKey, Service, ServiceInstance, Task, substitute};

use crate::assignment::Assignment;
use crate::machine::TaskFolders;

pub struct Scope {
    node: Arc<Node>,
    /// Where the group's ports are reached, by name. It lacks any that has no number or no network here.
    addresses: BTreeMap<String, SocketAddr>,
    /// All begin with `ORCH_`, or for a job from Nomad with `NOMAD_`.
    pub variables: BTreeMap<String, String>,
}

impl Scope {
    pub(crate) fn new(
        node: Arc<Node>,
        networks: &BTreeMap<String, IpAddr>,
        Assignment { key, spec, .. }: &Assignment,
        group: &Group,
        own_address: Option<Ipv4Addr>,
    ) -> Self {
        let own = node.attribute("node.address").and_then(|address| address.parse().ok());
        let addresses = group.ports.iter().filter_map(|port| {
            if !port.is_published() {
                return Some((
                    port.name.clone(),
                    SocketAddr::new(own_address?.into(), port.container_port?),
                ));
            }
            let number = spec.ports.iter().find(|assigned| assigned.name == port.name)?.port;
            let ip = match port.host_network.as_str() {
                "" => own.unwrap_or(Ipv4Addr::LOCALHOST.into()),
                network => *networks.get(network)?,
            };
            Some((port.name.clone(), SocketAddr::new(ip, number)))
        });
        let mut scope = Self {
            addresses: addresses.collect(),
            node,
            variables: BTreeMap::new(),
        };
        scope.set("NAMESPACE", &key.namespace);
        scope.set("JOB", &spec.job);
        scope.set("GROUP", &spec.group);
        scope.set("ALLOCATION", &key.name);
        scope.set("INDEX", spec.index);
        scope.set("NODE", &spec.node_name);
        for (name, address) in scope.addresses.clone() {
            scope.set(&format!("PORT_{name}"), address.port());
            scope.set(&format!("HOST_PORT_{name}"), address.port());
            scope.set(&format!("HOST_IP_{name}"), address.ip());
        }
        scope
    }

    /// Adds what is particular to one task.
    pub(crate) fn enter(&mut self, group: &Group, task: &Task, folders: &TaskFolders) {
        self.set("TASK", &task.name);
        let TaskFolders {
            local, secrets, shared, ..
        } = folders;
        for (name, outside, inside) in [
            ("LOCAL_DIR", local, "/local"),
            ("SECRETS_DIR", secrets, "/secrets"),
            ("ALLOC_DIR", shared, "/alloc"),
        ] {
            self.set(
                name,
                if task.driver().isolates_files() {
                    inside.into()
                } else {
                    outside.to_string_lossy()
                },
            );
        }
        if group.isolates_network_of(task) {
            for (name, number) in group
                .ports
                .iter()
                .filter_map(|port| Some((&port.name, port.container_port?)))
            {
                self.set(&format!("PORT_{name}"), number);
            }
        }
        if task.env.contains_key("NOMAD_JOB_NAME") {
            self.add_nomad_variables(task);
        }
    }

    /// For programs that were written for Nomad.
    fn add_nomad_variables(&mut self, task: &Task) {
        let mut added = Vec::new();
        for (theirs, ours) in [
            ("NAMESPACE", "${ORCH_NAMESPACE}"),
            ("JOB_ID", "${ORCH_JOB}"),
            ("GROUP_NAME", "${ORCH_GROUP}"),
            ("TASK_NAME", "${ORCH_TASK}"),
            ("ALLOC_ID", "${ORCH_ALLOCATION}"),
            ("SHORT_ALLOC_ID", "${ORCH_ALLOCATION}"),
            ("ALLOC_NAME", "${ORCH_JOB}.${ORCH_GROUP}[${ORCH_INDEX}]"),
            ("ALLOC_INDEX", "${ORCH_INDEX}"),
            ("TASK_DIR", "${ORCH_LOCAL_DIR}"),
            ("SECRETS_DIR", "${ORCH_SECRETS_DIR}"),
            ("ALLOC_DIR", "${ORCH_ALLOC_DIR}"),
            ("REGION", "global"),
            (
                "DC",
                self.node.attribute("labels.datacenter").as_deref().unwrap_or("dc1"),
            ),
            (
                "CPU_ARCH",
                &std::env::consts::ARCH
                    .replace("x86_64", "amd64")
                    .replace("aarch64", "arm64"),
            ),
            // In MHz, of which a converted job has 2000 to the core.
            ("CPU_LIMIT", &(task.resources.cpu.0 * 2).to_string()),
            ("MEMORY_LIMIT", &(task.resources.memory.0 >> 20).to_string()),
        ] {
            added.push((theirs.to_owned(), self.fill(ours)));
        }
        for (name, value) in &task.env {
            added.extend(
                name.strip_prefix("NOMAD_META_")
                    .map(|key| (format!("META_{}", key.to_uppercase()), self.fill(&value.0))),
            );
        }
        for (port, address) in &self.addresses {
            let inner = self.fill(&format!("${{ORCH_PORT_{port}}}"));
            added.extend(["PORT", "ALLOC_PORT"].map(|name| (format!("{name}_{port}"), inner.clone())));
            added.extend(["IP", "HOST_IP"].map(|name| (format!("{name}_{port}"), address.ip().to_string())));
            added.extend(["ADDR", "HOST_ADDR"].map(|name| (format!("{name}_{port}"), address.to_string())));
            added.push((format!("HOST_PORT_{port}"), address.port().to_string()));
        }
        self.variables.extend(
            added
                .into_iter()
                .map(|(name, value)| (format!("NOMAD_{name}").replace('-', "_"), value)),
        );
    }

    fn set(&mut self, name: &str, value: impl ToString) {
        // A shell cannot read a variable with a hyphen.
        self.variables
            .insert(format!("ORCH_{name}").replace('-', "_"), value.to_string());
    }

    pub fn address(&self, port: &str) -> Option<SocketAddr> {
        self.addresses.get(port).copied()
    }

    /// Fails if a text of the group cannot be filled in on this node.
    pub fn check(&self, Assignment { key, spec, .. }: &Assignment, group: &Group) -> Result<(), String> {
        group.check_on(&self.node, &ObjectKey::new(&key.namespace, &spec.job), |text| {
            self.fill(text)
        })
    }

    pub fn fill(&self, text: &str) -> String {
        substitute(text, |name| match Node::attribute_named(name) {
            Some(attribute) => self.node.attribute(attribute).map(Into::into),
            None => self.variables.get(&name.replace('-', "_")).cloned(),
        })
    }

    /// For a path that starts from the task's own folder.
    pub fn fill_own_path(&self, path: &str) -> String {
        let folders = [
            ("${ORCH_LOCAL_DIR}", "local"),
            ("${ORCH_SECRETS_DIR}", "secrets"),
            ("${ORCH_ALLOC_DIR}", "alloc"),
        ];
        let within = folders
            .iter()
            .find_map(|(variable, name)| Some(format!("{name}{}", path.strip_prefix(variable)?)));
        self.fill(within.as_deref().unwrap_or(path))
    }

    pub fn fill_all(&self, texts: &[String]) -> Vec<String> {
        texts.iter().map(|text| self.fill(text)).collect()
    }

    pub fn instance(&self, service: &Service) -> Option<ServiceInstance> {
        let address = self.address(&service.port)?;
        Some(ServiceInstance {
            name: self.fill(&service.name),
            address: address.ip().to_string(),
            port: address.port(),
            tags: self.fill_all(&service.tags),
            meta: service
                .meta
                .iter()
                .map(|(name, value)| (name.clone(), self.fill(&value.0)))
                .collect(),
            cluster_port: service.cluster_port,
            allow: service.allowed_namespaces(),
            starting: false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_and_a_process_each_see_their_own_ports_and_folders() {
        let node = serde_json::json!({
            "metadata": {"name": "n1", "labels": {"zone": "b"}}, "status": {"agent": {"address": "10.0.0.5"}},
        });
        let group: Group = serde_json::from_value(serde_json::json!({
            "ports": [{"name": "web-ui", "containerPort": 80}, {"name": "dns", "hostNetwork": "lan"}],
            "tasks": [{"name": "boxed", "image": "shop"}, {"name": "bare"}],
        }))
        .unwrap();
        let mut assignment = Assignment::default();
        let ports = serde_json::json!([{"name": "web-ui", "port": 20001}, {"name": "dns", "port": 53}]);
        assignment.spec.ports = serde_json::from_value(ports).unwrap();
        let networks = BTreeMap::from([("lan".into(), [192, 168, 0, 5].into())]);
        let node: Arc<Node> = serde_json::from_value(node).unwrap();
        let folders = TaskFolders {
            own: "/t".into(),
            local: "/t/local".into(),
            secrets: "/t/s".into(),
            shared: "/a".into(),
        };
        for (written, filled) in [
            ("${ORCH_PORT_web_ui} ${ORCH_PORT_web-ui}", ["80 80", "20001 20001"]),
            ("${ORCH_HOST_IP_web_ui}:${ORCH_HOST_PORT_web_ui}", ["10.0.0.5:20001"; 2]),
            ("${ORCH_HOST_IP_dns}:${ORCH_PORT_dns}", ["192.168.0.5:53"; 2]),
            ("${ORCH_TASK} ${ORCH_LOCAL_DIR}", ["boxed /local", "bare /t/local"]),
            (
                "${node.name} ${node.labels.zone} ${node.labels.rack:-none}",
                ["n1 b none"; 2],
            ),
        ] {
            for (task, filled) in group.tasks.iter().zip(filled) {
                let mut scope = Scope::new(node.clone(), &networks, &assignment, &group, None);
                scope.enter(&group, task, &folders);
                assert_eq!(scope.fill(written), filled);
                assert_eq!(scope.fill_own_path("${ORCH_LOCAL_DIR}/${ORCH_INDEX}"), "local/0");
                // Admission keeps its own list of these names.
                let args = scope.variables.keys().map(|name| format!("${{{name}}}")).collect();
                let tasks = vec![Task {
                    args,
                    ..Task::default()
                }];
                let spec = orch_api::JobSpec {
                    groups: vec![Group { tasks, ..group.clone() }],
                    ..Default::default()
                };
                assert!(spec.mistakes(&assignment.key).is_empty());
            }
        }
    }
}
