//! Brings the cluster's word into the ledger.

use std::sync::Arc;

use orch_api::{Kind, Node, NodeStatus, Object};
use orch_client::{Change, Feed};

use super::Session;
use crate::agent::Agent;
use crate::allocation::Runner;
use crate::error::Complaint;
use crate::watching::log_if_unreadable;

pub(super) async fn follow(agent: Arc<Agent>, session: Session) {
    agent.ledger.book().inherit(&session.replaced_clusters, session.cluster_id);
    let mut feed = Feed::new(session.client.clone(), &[Kind::Node, Kind::Allocation]);
    let mut complaint = Complaint::default();
    loop {
        let update = match feed.next().await {
            Ok(update) => update,
            Err(error) => {
                session.note(&error);
                // The heartbeat already speaks of an API that is away.
                if !error.is_transient() {
                    complaint.raise("watch the node's allocations", &error);
                }
                continue;
            }
        };
        complaint.withdraw();
        for change in &update.changes {
            log_if_unreadable(change);
            if let Change::Put(Object::Node(node)) = change {
                // Work that is placed from now on is for whoever has the seat.
                if node.status.seat.as_ref().zip(session.seat_id.as_ref()).is_some_and(|(held, own)| held.id != *own) {
                    return session.displaced.cancel();
                }
                remember(&agent, node);
            }
        }
        let arrivals = agent.ledger.book().hear(update, session.cluster_id);
        for arrival in arrivals {
            orch_api::trip("agent", &arrival.assignment.spec.job);
            agent.spawn(Runner::admit(agent.clone(), arrival).run());
        }
    }
}

/// Keeps what `${node.ATTRIBUTE}` reads, for starts while the API is away.
fn remember(agent: &Agent, Node { metadata, status, .. }: &Node) {
    let NodeStatus { capacity, reserved, .. } = *status;
    let status = NodeStatus { capacity, reserved, agent: status.agent.clone(), ..NodeStatus::default() };
    let mut node = Node { status, ..Node::default() };
    (node.metadata.name, node.metadata.labels) = (metadata.name.clone(), metadata.labels.clone());
    if **agent.node.lock() != node {
        agent.state.set(Agent::NODE_SETTING, &node);
        *agent.node.lock() = Arc::new(node);
        // Their services may have a new address.
        agent.ledger.book().wake_all();
    }
}
