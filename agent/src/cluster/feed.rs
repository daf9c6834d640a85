//! Brings the cluster's word into the ledger.

use std::sync::Arc;

use orch_api::{Kind, Object};
use orch_client::{Change, Feed};

use super::Session;
use crate::agent::Agent;
use crate::allocation::Runner;
use crate::error::Complaint;

pub(super) async fn follow(agent: Arc<Agent>, session: Session) {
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
            if let Change::Put(Object::Node(node)) = change {
                let mut labels = agent.labels.lock();
                if *labels != node.metadata.labels {
                    labels.clone_from(&node.metadata.labels);
                    agent.state.set(Agent::LABELS_SETTING, &*labels);
                }
            }
        }
        let arrivals = agent.ledger.book().hear(update, session.cluster_id);
        for arrival in arrivals {
            agent.spawn(Runner::admit(agent.clone(), arrival).run());
        }
    }
}
