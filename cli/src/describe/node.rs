//! The description of a node.

use orch_api::{Allocation, Node, Resources};

use super::common::{conditions, most_telling};
use super::page::Page;

pub(super) fn describe(page: &mut Page, node: &Node, allocations: &[Allocation]) {
    let status = &node.status;
    page.field(
        "Phase",
        format_args!(
            "{:?}{}",
            status.phase,
            if status.agent_stopped { " (agent stopped)" } else { "" }
        ),
    );
    if let Some(agent) = &status.agent {
        page.field("Address", &agent.address);
        page.field(
            "Agent",
            format_args!("{} on {}/{}", agent.version, agent.os, agent.architecture),
        );
        page.field("Isolation", &agent.isolation);
        page.field("Features", agent.features.join(", "));
        page.field("Network obstacle", &agent.network_obstacle);
        page.fields("Host paths", agent.host_paths.clone());
        page.fields("Host volumes", agent.host_volumes.clone());
        page.fields(
            "Host networks",
            agent
                .host_networks
                .iter()
                .map(|one| format!("{}={}", one.name, one.address)),
        );
        page.field(
            "Dynamic ports",
            format_args!("{}-{}", agent.dynamic_ports.first, agent.dynamic_ports.last),
        );
    }
    page.fields(
        "Problems",
        node.problems()
            .map(|problem| format!("{}: {}", problem.reason, problem.message)),
    );
    page.field("Cordoned", if node.spec.unschedulable { "yes" } else { "" });
    if let Some(drain) = &node.spec.drain {
        page.field(
            "Draining",
            drain
                .deadline
                .map_or("yes".into(), |time| format!("until {}", time.whole_seconds())),
        );
    }
    page.field("Drivers", status.drivers.join(", "));
    page.fields("Taints", node.spec.taints.iter().map(|taint| taint.key.clone()));
    page.fields(
        "Strays",
        status
            .strays
            .iter()
            .map(|stray| format!("{}/{}", stray.namespace, stray.name)),
    );
    conditions(page, &status.conditions);

    let present = allocations
        .iter()
        .filter(|one| one.spec.node_uid == node.metadata.uid && !one.status.phase.is_finished());
    let taken = present
        .map(|allocation| allocation.spec.resources)
        .chain(status.strays.iter().map(|stray| stray.resources));
    let used: Resources = taken.sum();
    let amounts = [
        ("Capacity", status.capacity),
        ("Reserved", status.reserved),
        ("Allocated", used),
    ];
    let amounts = amounts.into_iter().chain([("Free", node.allocatable() - used)]);
    let rows = amounts.map(|(label, amount)| [label.into(), amount.cpu.to_string(), amount.memory.approximate()]);
    page.table("Resources", ["", "CPU", "MEMORY"], rows.collect());

    let (title, shown) = most_telling(allocations);
    let rows = shown.into_iter().map(
        |Allocation {
             metadata, spec, status, ..
         }| {
            [
                metadata.namespace.to_string(),
                metadata.name.to_string(),
                format!("{:?}", spec.desired),
                format!("{:?}", status.phase),
                spec.resources.cpu.to_string(),
                spec.resources.memory.approximate(),
                page.age(metadata.creation_timestamp),
            ]
        },
    );
    page.table(
        &title,
        ["NAMESPACE", "NAME", "DESIRED", "PHASE", "CPU", "MEMORY", "AGE"],
        rows.collect(),
    );
}
