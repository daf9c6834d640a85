//! Services and their checks, whether Consul or Nomad kept them.

use std::collections::BTreeMap;

use super::names::{self, Names};
use super::network::Network;
use super::scope::{Scope, port_name};
use super::settings::span;
use crate::block::Block;
use crate::fields::{Yaml, map};

#[derive(Default)]
pub(super) struct Services {
    /// Of the group's tasks: Nomad's, and orch's.
    pub names: BTreeMap<String, String>,
    /// The tasks that no check can be about.
    pub hooks: Vec<String>,
    services: Vec<Yaml>,
    checks: Vec<Yaml>,
    check_names: Names,
}

/// What a check takes from its service.
struct Owner<'a> {
    service: Option<String>,
    port: Option<String>,
    task: Option<&'a str>,
}

impl Services {
    pub(super) fn read(&mut self, parent: &mut Block, task: Option<&str>, scope: &Scope, network: &mut Network) {
        for mut block in parent.blocks("service") {
            let report = block.report;
            let line = block.node.line;
            let name = scope.fill(&block.text("name").unwrap_or("${BASE}".into()), line);
            let name = names::of_service(&name, line, report);
            let port = block
                .text("port")
                .and_then(|label| network.find(&label))
                .map(|port| port.label.clone());
            let tags_line = block.line_of("tags");
            let tags = scope.fill_all(block.texts("tags"), tags_line);
            let meta = block
                .pairs("meta")
                .into_iter()
                .map(|entry| (entry.name, scope.fill(&entry.value, entry.line)));
            let meta = Yaml::of(meta);
            match &port {
                Some(port) => self
                    .services
                    .push(map! {"name": &*name, "port": port_name(port), "tags": tags, "meta": meta}),
                None => block.differs(format!(
                    "the service {name} is left out: give it one of the group's ports"
                )),
            }
            // orch is the one provider.
            block.discard("provider");
            let own_task = block.text("task").and_then(|task| self.names.get(&task).cloned());
            let owner = Owner {
                service: port.is_some().then_some(name),
                port,
                task: own_task.as_deref().or(task),
            };
            let mut checks = block.blocks("check");
            block.hand_down(&["check_restart"], &mut checks);
            drop_default_address_mode(&mut block);
            for check in checks {
                let check = self.check(check, &owner, scope, network);
                self.checks.extend(check);
            }
        }
    }

    fn check(&mut self, mut block: Block, owner: &Owner, scope: &Scope, network: &mut Network) -> Option<Yaml> {
        let line = block.node.line;
        let r#type = block.text("type").unwrap_or_default().to_lowercase();
        let task = block
            .text("task")
            .and_then(|task| self.names.get(&task).cloned())
            .or(owner.task.map(Into::into));
        if task.as_ref().is_some_and(|task| self.hooks.contains(task)) {
            block.differs("this check is left out: its task ends, so it could not go on passing");
            block.abandon();
            return None;
        }
        let port = block
            .text("port")
            .or(owner.port.clone())
            .and_then(|label| network.find(&label));
        let probe = match (r#type.as_str(), port) {
            ("script", _) => {
                map! {"command": scope.fill_command([block.texts("command"), block.texts("args")].concat(), line)}
            }
            ("http", Some(port)) => {
                port.speaks_http = true;
                map! {"port": port_name(&port.label), "http": http(&mut block, scope)}
            }
            ("tcp" | "grpc", Some(port)) => {
                if r#type == "grpc" {
                    block.differs("a grpc check becomes a tcp check; for more, use a command");
                }
                // Nomad ignores these too.
                for unused in ["path", "protocol", "method"] {
                    block.discard(unused);
                }
                map! {"port": port_name(&port.label), "tcp": Yaml::Bare("{}".into())}
            }
            _ => {
                block.differs("this check is left out: it must be a script, or http or tcp on a port of the group");
                block.abandon();
                return None;
            }
        };
        drop_default_address_mode(&mut block);
        let name = block
            .text("name")
            .map(|name| scope.fill(&name, line))
            .or(owner.service.clone())
            .unwrap_or(r#type);
        let mut restart = block.block("check_restart");
        // No check of orch gives a warning.
        restart.discard("ignore_warnings");
        let failures = restart.number("limit").filter(|limit| *limit > 0);
        let grace = restart.duration("grace");
        let grace = grace.unwrap_or(orch_api::Span::seconds(1));
        let head = map! {
            "name": self.check_names.fresh(&name),
            "service": owner.service.clone(),
            "task": if self.names.len() > 1 { task } else { None },
        };
        Some(head.and(probe).and(map! {
            "interval": span(&mut block, "interval", 5),
            "timeout": span(&mut block, "timeout", 2),
            "restart": failures.map(|failures| map! {"failures": failures, "grace": grace}),
        }))
    }

    pub(super) fn write(self) -> Yaml {
        map! {"services": self.services, "checks": self.checks}
    }
}

fn drop_default_address_mode(block: &mut Block) {
    block.discard_default("address_mode", "host");
    block.discard_default("address_mode", "auto");
}

fn http(block: &mut Block, scope: &Scope) -> Yaml {
    let line = block.node.line;
    let path = scope
        .fill(&block.text("path").unwrap_or_default(), line)
        .replace(' ', "%20");
    let path = path.replace('<', "%3C").replace('>', "%3E");
    let mut header = block.block("header");
    let headers = std::mem::take(&mut header.node.values).into_iter().map(|value| {
        let name = value.name.clone();
        header.node.values = vec![value];
        let text = scope.fill(&header.texts(&name).join(", "), line);
        (name, text)
    });
    let headers = Yaml::of(headers);
    // orch never verifies a check's certificate.
    block.discard("tls_skip_verify");
    map! {
        "path": if path.starts_with('/') { path } else { format!("/{path}") },
        "scheme": block.text("protocol").map(|scheme| scheme.to_lowercase()).filter(|scheme| scheme != "http"),
        "method": block.text("method").filter(|method| method != "GET"),
        "headers": headers,
    }
}
