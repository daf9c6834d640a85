//! Brings what the cluster says into the allocation table.

use std::sync::Arc;

use orch_agent_core::{self as core, Arrival};
use orch_api::{Kind, Object, Time};
use orch_client::{Change, Feed, Update};

use crate::attributes::NodeAttributes;
use crate::causes::RetryLog;
use crate::session::Session;
use crate::table::SharedTable;
use crate::watching::log_if_unreadable;

pub(crate) struct FeedReader {
    pub table: SharedTable,
    pub attributes: Arc<NodeAttributes>,
    /// Begins to run an allocation that is new to the node.
    pub admit: Box<dyn Fn(Arrival) + Send + Sync>,
}

impl FeedReader {
    pub(super) async fn follow(self: Arc<Self>, session: Session) {
        self.table
            .lock()
            .inherit(&session.replaced_clusters, session.cluster_id);
        let mut feed = Feed::new(session.client.clone(), &[Kind::Node, Kind::Allocation]);
        let mut retry_log = RetryLog::default();
        loop {
            let update = match feed.next().await {
                Ok(update) => update,
                Err(error) => {
                    session.note(&error);
                    // The heartbeat already speaks of an API that is away.
                    if !error.is_transient() {
                        retry_log.failed("watch the node's allocations", &error);
                    }
                    continue;
                }
            };
            retry_log.succeeded();
            for change in &update.changes {
                log_if_unreadable(change);
                if let Change::Put(Object::Node(node)) = change {
                    // Work that is placed from now on is for whichever agent the Node names.
                    if node
                        .status
                        .agent_location
                        .as_ref()
                        .zip(session.location_id.as_ref())
                        .is_some_and(|(named, own)| named.id != *own)
                    {
                        return session.displaced.cancel();
                    }
                    self.attributes.update(node);
                }
            }

            let arrivals = self
                .table
                .lock()
                .apply(for_table(update), session.cluster_id, Time::now());
            for arrival in arrivals {
                orch_api::trip("agent", &arrival.assignment.spec.job);
                (self.admit)(arrival);
            }
        }
    }
}

fn for_table(
    Update {
        reset,
        changes,
        version,
        cluster_version,
    }: Update,
) -> core::Update {
    let changes = changes.into_iter().filter_map(|change| match change {
        // What the agent reads of its Node is text and numbers.
        Change::Put(Object::Node(node)) | Change::Unreadable(Object::Node(node), _) => Some(core::Change::Node(node)),
        Change::Deleted(Object::Node(_)) => Some(core::Change::NodeDeleted),
        Change::Put(Object::Allocation(object)) => Some(core::Change::Allocation(object)),
        Change::Unreadable(Object::Allocation(object), unknown) => {
            Some(core::Change::UnreadableAllocation(object, unknown))
        }
        Change::Deleted(Object::Allocation(object)) => Some(core::Change::AllocationDeleted(object.metadata.uid)),
        _ => None,
    });
    core::Update {
        reset,
        changes: changes.collect(),
        version,
        cluster_version,
    }
}
