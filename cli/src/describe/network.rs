//! How jobs and allocations are reached.

use std::collections::BTreeSet;

use orch_api::{Allocation, Group, Protocol, Time};
use serde_json::Value;

use super::common;
use super::page::Page;
use crate::text::of_value;

pub(super) fn of_job(page: &mut Page, groups: &[Group]) {
    let mut rows = Vec::new();
    for group in groups {
        rows.extend(group.ports.iter().map(|port| {
            let services = group.services.iter().filter(|service| service.port == port.name);
            [
                group.name.to_string(),
                port.name.clone(),
                match port.r#static {
                    Some(number) => number.to_string(),
                    None if port.is_published() => "dynamic".into(),
                    None => "-".into(),
                },
                port.container_port.map_or("-".into(), |number| number.to_string()),
                protocols(port.protocols()),
                services
                    .map(|service| {
                        format!(
                            "{}:{}",
                            service.name,
                            service.cluster_port.unwrap_or(port.default_cluster_port())
                        )
                    })
                    .collect::<Vec<_>>()
                    .join(","),
            ]
        }));
    }
    if !rows.is_empty() {
        page.table(
            "Ports",
            ["GROUP", "NAME", "ON NODE", "IN CONTAINER", "PROTOCOLS", "SERVICES"],
            rows,
        );
    }
}

pub(super) fn of_allocation(page: &mut Page, allocation: &Allocation, group: Option<&Group>) {
    page.fields("Address", allocation.status.address.map(|address| address.to_string()));
    let ports = allocation.spec.ports.iter().map(|port| {
        let declared = group.and_then(|group| group.ports.iter().find(|declared| declared.name == port.name));
        let inner = declared
            .and_then(|declared| declared.container_port)
            .map(|number| format!(" -> {number}"));
        let network = if port.host_network.is_empty() {
            String::new()
        } else {
            format!(" on {}", port.host_network)
        };
        format!(
            "{}={}/{}{}{network}",
            port.name,
            port.port,
            protocols(&port.protocols),
            inner.unwrap_or_default()
        )
    });
    page.fields("Ports", ports);
    let services = allocation.status.services.iter();
    page.fields(
        "Services",
        services.map(|one| format!("{} at {}:{}", one.name, one.address, one.port)),
    );
}

pub(super) fn service(service: &Value) -> Page {
    let mut page = Page::new(Time::now());
    common::metadata(&mut page, "Service", service);
    page.field(
        "Left out of Traefik",
        service["traefikProblem"].as_str().unwrap_or_default(),
    );
    let instances = service["instances"].as_array().map_or(&[][..], Vec::as_slice);
    let row = |instance: &Value| ["allocation", "job", "node", "address", "port"].map(|name| of_value(&instance[name]));
    page.table(
        "Instances",
        ["ALLOCATION", "JOB", "NODE", "ADDRESS", "PORT"],
        instances.iter().map(row).collect(),
    );
    let tags = instances
        .iter()
        .filter_map(|instance| instance["tags"].as_array())
        .flatten();
    page.fields("Tags", BTreeSet::from_iter(tags.map(of_value)));
    let meta = instances
        .iter()
        .filter_map(|instance| instance["meta"].as_object())
        .flatten();
    page.fields(
        "Meta",
        BTreeSet::from_iter(meta.map(|(key, value)| format!("{key}={}", of_value(value)))),
    );
    page
}

fn protocols(protocols: &[Protocol]) -> String {
    protocols
        .iter()
        .map(|protocol| format!("{protocol:?}").to_lowercase())
        .collect::<Vec<_>>()
        .join(",")
}
