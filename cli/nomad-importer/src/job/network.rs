//! A group's network and ports. Nomad has a mode for the group and one for each container; orch has one for all.

use std::collections::BTreeSet;

use super::scope::{Scope, port_name};
use crate::block::Block;
use crate::fields::{Yaml, map};
use crate::report::{ConvertError, Report};

const MOST_PORTS: usize = 1000;

#[derive(Default)]
pub(super) struct Network {
    line: usize,
    /// Whether Nomad gave the tasks one network of their own.
    is_shared: bool,
    pub ports: Vec<Port>,
    pub hostname: Option<String>,
    pub servers: Vec<String>,
    pub searches: Vec<String>,
    /// How many tasks are of each sort.
    pub processes: usize,
    pub host_containers: usize,
    pub bridged_containers: usize,
}

#[derive(Default)]
pub(super) struct Port {
    pub label: String,
    line: usize,
    number: Option<i64>,
    pub inner: Option<i64>,
    host_network: Option<String>,
    pub is_published: bool,
    pub speaks_http: bool,
}

impl Network {
    pub(super) fn read<'r>(group: &mut Block<'r>, tasks: &mut [Block<'r>], scope: &mut Scope) -> Self {
        let mut network = Self {
            line: group.line_of("network"),
            ..Self::default()
        };
        let mut blocks = group.blocks("network");
        // Before Nomad 0.12, ports were among a task's resources.
        for task in tasks {
            let mut resources = task.block("resources");
            for port in resources
                .node
                .peek_all("network")
                .flat_map(|network| network.peek_all("port"))
            {
                scope.learn_task_port(&task.node.label, port);
            }
            blocks.extend(resources.blocks("network"));
            task.node.nest("resources", std::mem::take(&mut resources.node));
        }
        for mut block in blocks {
            let line = block.node.line;
            match block.text("mode").as_deref() {
                None | Some("host") => {}
                Some("bridge") => network.is_shared = true,
                Some(mode) => block.differs(format!("the network mode {mode} is left out: orch has bridge and host")),
            }
            network.hostname = block.text("hostname").map(|name| scope.fill(&name, line));
            let mut dns = block.block("dns");
            network.servers.extend(scope.fill_all(dns.texts("servers"), line));
            network.searches.extend(scope.fill_all(dns.texts("searches"), line));
            for port in block.blocks("port") {
                network.add(port);
            }
        }
        network
    }

    fn add(&mut self, mut block: Block) {
        let label = block.node.label.clone();
        let line = block.node.line;
        if self.ports.len() >= MOST_PORTS {
            return block.report.fail(ConvertError::at(
                line,
                format!("a group may have at most {MOST_PORTS} ports"),
            ));
        } else if self.ports.iter().any(|port| port.label == label) {
            block.differs(format!(
                "a second port {label} is left out: the tasks of a group share its ports; rename it"
            ));
            return block.abandon();
        } else if port_name(&label) != label {
            block
                .report
                .note(line, format!("the port {label:?} is named {}", port_name(&label)));
        }
        let host_network = block.text("host_network").filter(|name| name != "default");
        if let Some(name) = &host_network {
            block
                .report
                .needs(self.line, format!("an agent with --host-network {name}=CIDR"));
        }
        let [number, inner] = ["static", "to"].map(|name| block.number(name).filter(|number| *number > 0));
        self.ports.push(Port {
            label,
            line,
            number,
            inner,
            host_network,
            ..Port::default()
        });
    }

    /// By its label, or by its number.
    pub(super) fn find(&mut self, label: &str) -> Option<&mut Port> {
        let number = label.parse().ok();
        let by_number = || {
            self.ports
                .iter()
                .position(|it| number.is_some() && (it.inner == number || it.number == number))
        };
        let index = self
            .ports
            .iter()
            .position(|port| port.label == label)
            .or_else(by_number)?;
        self.ports.get_mut(index)
    }

    pub(super) fn write(self, report: &Report) -> Yaml {
        let is_bridged = self.bridged_containers > 0 && self.host_containers == 0;
        if self.bridged_containers > 0 && self.host_containers > 0 {
            report.differs(
                self.line,
                "all the group's containers use the node's network, as one does; or split the group",
            );
        }
        if self.is_shared && self.processes > 0 {
            report.differs(
                self.line,
                "a task without an image uses the node's network, not the group's bridge",
            );
        }
        let mut inner_numbers = BTreeSet::new();
        let mut ports = Vec::new();
        for Port {
            label,
            line,
            number,
            inner,
            host_network,
            is_published,
            speaks_http,
        } in self.ports
        {
            if !is_bridged && inner.is_some() && inner != number {
                report.differs(
                    line,
                    format!("`to` of {label} is left out: on the node's network, listen on its own number"),
                );
            } else if is_bridged && !self.is_shared {
                if !is_published && self.processes == 0 {
                    report.differs(
                        line,
                        format!("{label} is published, though no container lists it; remove it if unused"),
                    );
                }
                if self.bridged_containers > 1 && inner.is_some_and(|inner| !inner_numbers.insert(inner)) {
                    report.differs(
                        line,
                        "a group's containers share one network, so two cannot listen on one number",
                    );
                }
            }
            ports.push(map! {
                "name": port_name(&label),
                "static": number,
                "containerPort": if is_bridged && inner != number { inner } else { None },
                // Nomad publishes both.
                "protocols": (is_bridged && !speaks_http).then(|| vec!["tcp", "udp"]),
                "hostNetwork": host_network,
            });
        }
        let mut settings =
            map! {"hostname": self.hostname, "dns": map! {"servers": self.servers, "searches": self.searches}};
        if self.bridged_containers + self.host_containers == 0 && std::mem::take(&mut settings) != Yaml::Absent {
            report.differs(
                self.line,
                "hostname and dns are left out: a task without an image has the node's",
            );
        }
        map! {"network": map! {"mode": (self.host_containers > 0).then_some("host")}.and(settings), "ports": ports}
    }
}
