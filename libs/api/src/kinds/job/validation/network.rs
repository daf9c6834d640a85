//! Validates a group's network, ports and services.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::net::IpAddr;

use crate::{Allowed, DnsSettings, Group, Kind, Network, NetworkMode, Port, Problems, Protocol, Service};

const OWN_ADDRESS_RULE: &str = "needs a container on a bridge network, or network.mode: cluster";

pub(super) fn validate(group: &Group, path: &str, problems: &mut Problems) {
    let Network { mode, hostname, dns } = &group.network;
    let has_containers = group.tasks.iter().any(|task| task.driver().isolates_network());
    let is_plain = hostname.is_empty() && (*mode == NetworkMode::Cluster || *dns == DnsSettings::default());
    problems.require(
        has_containers || is_plain,
        format_args!("{path}.network"),
        "applies only to tasks with an image, though with mode: cluster its dns, but not its hostname, applies to all",
    );
    for server in dns
        .servers
        .iter()
        .filter(|server| server.parse::<IpAddr>().is_err() && !server.contains("${"))
    {
        problems.add(
            format_args!("{path}.network.dns.servers"),
            format_args!("{server:?} is not an IP address"),
        );
    }
    let has_own_address = group.has_own_address();
    let mut names = BTreeSet::new();
    let mut numbers = BTreeSet::new();
    for (path, port) in problems.each(path, "ports", &group.ports) {
        let is_word = port
            .name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
        let field = format_args!("{path}.name");
        problems.require(
            is_word && (1..=63).contains(&port.name.len()),
            field,
            "must be 1 to 63 letters, digits, - or _",
        );
        problems.require(names.insert(port.name.replace('-', "_")), field, "is used twice");
        problems.require(
            port.r#static != Some(0),
            format_args!("{path}.static"),
            "must be 1 to 65535",
        );
        let field = format_args!("{path}.containerPort");
        problems.require(port.container_port != Some(0), field, "must be 1 to 65535");
        problems.require(
            has_own_address || port.container_port.is_none(),
            field,
            OWN_ADDRESS_RULE,
        );
        if !port.is_published() {
            validate_unpublished(port, has_own_address, &path, problems);
        }
        if port.socket {
            validate_socket(group, port, &path, problems);
        }
        if let Some(number) = port.r#static {
            let is_new = port
                .protocols()
                .iter()
                .all(|protocol| numbers.insert((number, protocol, &port.host_network)));
            problems.require(is_new, format_args!("{path}.static"), "is used twice");
        }
    }
    let mut cluster_ports = BTreeSet::new();
    for (path, service) in problems.each(path, "services", &group.services) {
        validate_reach(service, &path, problems);
        let port = group.ports.iter().find(|port| port.name == service.port);
        if let (Some(number), Some(port)) = (service.cluster_port, port) {
            let mut protocols = port.protocols().iter();
            let is_new = protocols.all(|protocol| cluster_ports.insert((&service.name, number, protocol)));
            problems.require(is_new, format_args!("{path}.clusterPort"), "is used twice");
        }
        if !service.name.contains("${") {
            problems.name(format_args!("{path}.name"), &service.name, 63, "-");
        }
        problems.reference(
            format_args!("{path}.port"),
            &service.port,
            group.ports.iter().map(|port| &*port.name),
        );
    }
}

fn validate_unpublished(port: &Port, has_own_address: bool, path: &impl Display, problems: &mut Problems) {
    let field = format_args!("{path}.publish");
    problems.require(has_own_address, field, format_args!("false {OWN_ADDRESS_RULE}"));
    problems.require(
        !has_own_address || port.container_port.is_some(),
        field,
        "false needs a containerPort, as the port has no number on the node",
    );
    problems.require(
        port.r#static.is_none() && port.host_network.is_empty(),
        field,
        "cannot be false with static or hostNetwork, which are about the port on the node",
    );
}

fn validate_socket(group: &Group, port: &Port, path: &impl Display, problems: &mut Problems) {
    let field = format_args!("{path}.socket");
    problems.require(
        port.r#static.is_some() && port.is_published(),
        field,
        "needs a static number on the node, by which the next instance finds the socket",
    );
    problems.require(port.protocols() == [Protocol::Tcp], field, "is only for TCP");
    problems.require(
        matches!(Vec::from_iter(group.main_tasks())[..], [only] if !only.driver().isolates_network()),
        field,
        "needs a group with one main task, which has no image",
    );
    problems.require(
        !group.has_own_address(),
        field,
        "needs a group whose tasks all use the node's network",
    );
}

fn validate_reach(service: &Service, path: &impl Display, problems: &mut Problems) {
    problems.require(
        service.cluster_port != Some(0),
        format_args!("{path}.clusterPort"),
        "must be 1 to 65535",
    );
    problems.require(
        service.allow.len() <= Service::MOST_ALLOWED,
        format_args!("{path}.allow"),
        format_args!("may have at most {} entries", Service::MOST_ALLOWED),
    );
    for (index, Allowed { namespace }) in service.allow.iter().enumerate().take(Service::MOST_ALLOWED) {
        problems.require(
            namespace == Allowed::ALL || Kind::Namespace.info().allows_name(namespace),
            format_args!("{path}.allow[{index}].namespace"),
            format_args!("{namespace:?} must be the name of a namespace, or \"*\""),
        );
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_socket_is_refused_where_it_cannot_work() {
        let process = json!({"name": "a"});
        let sidecar = json!({"name": "b", "image": "b", "lifecycle": "sidecar"});
        let port = |protocols| json!([{"name": "web", "static": 80, "socket": true, "protocols": protocols}]);
        let host = json!({"mode": "host"});
        for (change, words) in [
            (json!({}), ""),
            (json!({"network": host, "tasks": [process, sidecar]}), ""),
            (json!({"checks": [{"name": "up", "port": "web", "http": {}}]}), ""),
            (
                json!({"checks": [{"name": "up", "port": "web", "tcp": {}}]}),
                "always pass",
            ),
            (json!({"ports": [{"name": "web", "socket": true}]}), "static number"),
            (json!({"ports": port(json!(["tcp", "udp"]))}), "only for TCP"),
            (json!({"tasks": [process, {"name": "b"}]}), "one main task"),
            (
                json!({"network": host, "tasks": [{"name": "a", "image": "a"}]}),
                "no image",
            ),
            (json!({"tasks": [process, sidecar]}), "the node's network"),
            (json!({"network": {"mode": "cluster"}}), "the node's network"),
        ] {
            let mut group = json!({"ports": port(json!(["tcp"])), "tasks": [process]});
            group
                .as_object_mut()
                .unwrap()
                .extend(change.as_object().unwrap().clone());
            let group = serde_json::from_value(group).unwrap();
            let mut problems = Problems::default();
            validate(&group, "group", &mut problems);
            super::super::checks::validate(&group, "group", &mut problems);
            let found = problems.0;
            assert_eq!(found.len(), usize::from(!words.is_empty()), "{change}: {found:?}");
            assert!(
                found.iter().all(|one| one.message.contains(words)),
                "{change}: {found:?}"
            );
        }
    }
}
