//! Validates a group's network, ports and services.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::{DnsSettings, Group, Network, NetworkMode, Problems};

pub(super) fn validate(group: &Group, path: &str, problems: &mut Problems) {
    let Network { mode, hostname, dns } = &group.network;
    let is_applied = group.tasks.iter().any(|task| task.driver().isolates_network());
    let is_bridged = is_applied && *mode == NetworkMode::Bridge;
    let is_plain = hostname.is_empty() && *dns == DnsSettings::default();
    problems.require(
        is_applied || is_plain,
        format_args!("{path}.network"),
        "applies only to tasks with an image",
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
            is_bridged || port.container_port.is_none(),
            field,
            "needs a container on a bridge network",
        );
        if let Some(number) = port.r#static {
            let is_new = port
                .protocols()
                .iter()
                .all(|protocol| numbers.insert((number, protocol, &port.host_network)));
            problems.require(is_new, format_args!("{path}.static"), "is used twice");
        }
    }
    for (path, service) in problems.each(path, "services", &group.services) {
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
