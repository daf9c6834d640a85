//! Which nodes are on the service network, and whether their tunnels work.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use orch_api::wire::network::FailingTunnel;
use orch_api::{AgentInfo, Kind, Node, NodePhase, Subnet, V0_2};
use orch_client::{Client, Request};

use super::checks::listed;
use super::observe::Observed;
use super::report::Level::{Ok, Problem, Skipped, Warning};
use super::report::Report;

const CHECK: &str = "network";
const NODES_AT_ONCE: usize = 64;

pub(super) async fn check(client: &Client, observed: &Observed, report: &mut Report) {
    if observed
        .cluster
        .status
        .version
        .as_ref()
        .is_none_or(|version| *version < V0_2)
    {
        return report.add(
            Skipped,
            CHECK,
            "the service network needs a cluster of version 0.2.0",
            "",
        );
    }
    let ready = observed
        .nodes
        .iter()
        .filter(|node| node.status.phase == NodePhase::Ready && !node.status.agent_stopped);
    let takes_part = |node: &&Node| {
        node.status
            .agent
            .as_ref()
            .is_some_and(|it| it.has(AgentInfo::SERVICE_NETWORK))
    };
    let members = Vec::from_iter(ready.clone().filter(takes_part));
    let mut obstacles = BTreeMap::<_, Vec<_>>::new();
    for node in ready {
        if let Some(agent) = node
            .status
            .agent
            .as_ref()
            .filter(|agent| !agent.network_obstacle.is_empty())
        {
            obstacles
                .entry(&agent.network_obstacle)
                .or_default()
                .push(&node.metadata.name);
        }
    }
    for (obstacle, nodes) in obstacles {
        let advice = "Tasks there may lack the names of services, and their containers share Docker's bridge.";
        report.add(
            Warning,
            CHECK,
            format!("{}: {obstacle}", listed(nodes).unwrap_or_default()),
            advice,
        );
    }

    // Only a node that has a subnet can have tunnels.
    let subnets: Vec<Subnet> = client.list("", "", "").await.unwrap_or_default();
    let holders = BTreeSet::from_iter(subnets.iter().map(|subnet| subnet.spec.node_uid));
    let asked = members
        .iter()
        .filter(|node| holders.contains(&node.metadata.uid))
        .map(async |node| {
            let path = format!("{}/tunnels", Kind::Node.path(&node.metadata.key()));
            let answer = async {
                client
                    .send(Request::get(path))
                    .await?
                    .json::<Vec<FailingTunnel>>()
                    .await
            };
            (&node.metadata.name, answer.await)
        });
    let mut blocked = BTreeSet::new();
    let mut narrow = BTreeSet::new();
    let mut unasked = BTreeSet::new();
    let mut answers = stream::iter(Vec::from_iter(asked)).buffer_unordered(NODES_AT_ONCE);
    while let Some((node, answer)) = answers.next().await {
        unasked.extend(answer.as_ref().err().map(|_| node));
        for tunnel in answer.unwrap_or_default() {
            if tunnel.passes_small {
                narrow.insert(format!("{node} to {} at {} bytes", tunnel.node, tunnel.mtu));
            } else {
                blocked.insert(format!("{node} to {} at {}", tunnel.node, tunnel.endpoint));
            }
        }
    }
    if let Some(ways) = listed(blocked) {
        let advice = "Let the nodes reach each other at that UDP port, and check their --advertise.";
        report.add(Problem, CHECK, format!("nothing gets through from {ways}"), advice);
    }
    if let Some(ways) = listed(narrow) {
        let advice = "The MTU is too large for the way between them. Give their agents a smaller --network-mtu.";
        report.add(
            Problem,
            CHECK,
            format!("small packets get through, and large ones do not: {ways}"),
            advice,
        );
    }
    if let Some(nodes) = listed(unasked) {
        report.add(
            Warning,
            CHECK,
            format!("cannot ask about the tunnels of {nodes}"),
            "Run this again.",
        );
    }
    if !report.has(CHECK) {
        report.add(
            Ok,
            CHECK,
            format!("{} nodes take part, and the tunnels in use work", members.len()),
            "",
        );
    }
}
