//! Removes what nothing needs any more.

mod cascade;
mod events;
mod jobs;
mod namespaces;
mod nodes;
mod policy;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::{Kind, Member, NodePhase, Object, ObjectKey, Text};

use self::cascade::Cascade;
use self::events::EventLimits;
use self::jobs::{VERSIONS_PER_JOB, collect_allocations, collect_versions};
use self::namespaces::empty_namespace;
use self::nodes::dead_node_goes_in;
use self::policy::{COLLECTION_DELAY, RETENTION, delete_after, retention_left};
use crate::controller::{Change, Context, Controller, Decision};
use crate::queue::{Queue, Subject};

const MEMBER_GONE_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct GarbageCollector {
    /// When each Member was last seen to change.
    renewed_at: BTreeMap<Text, Duration>,
    cascade: Cascade,
    events: EventLimits,
}

impl Controller for GarbageCollector {
    fn on_change(&mut self, change: &Change, queue: &mut Queue) {
        let now = change.now;
        let soon = change.now + COLLECTION_DELAY;
        self.cascade.on_change(change, queue);
        match change.object {
            // A rollout that ends lets go of the versions that it needed.
            Object::Job(job) if change.is_new_spec() || job.metadata.generation > VERSIONS_PER_JOB => {
                queue.add(change.subject(), soon)
            }
            Object::JobVersion(version) => queue.add((Kind::Job, version.job_key()), soon),
            Object::Allocation(allocation) if !allocation.is_wanted() => {
                queue.add((Kind::Job, allocation.job_key()), soon)
            }
            Object::Node(node) if node.status.phase == NodePhase::Down => queue.add(change.subject(), soon),
            Object::Event(_) => {
                self.events.on_change(change, queue);
                queue.add(change.subject(), soon);
            }
            Object::Namespace(_) => queue.add(change.subject(), now),
            Object::HeartbeatSummary(_) => queue.add(change.subject(), now + MEMBER_GONE_AFTER),
            Object::Member(member) => {
                self.renewed_at.insert(member.metadata.name.clone(), now);
                queue.add(change.subject(), now + counts_for(member));
            }
            _ => {}
        }
    }

    fn reconcile(&mut self, (kind, key): &Subject, context: &mut Context) -> Decision {
        let mut decision = Decision::default();
        let object = context.cache.object(*kind, key);

        match (kind, object) {
            (Kind::Job, _) => {
                collect_allocations(key, context, &mut decision);
                collect_versions(key, context.cache, &mut decision);
            }
            (_, Some(object @ Object::Event(event))) => {
                // A time far ahead is not believed, or the event would stay for ever.
                let repeated_at = event
                    .last_timestamp
                    .filter(|last| *last <= context.clock.wall + RETENTION);
                let left = retention_left(event.metadata.creation_timestamp.max(repeated_at), context);
                delete_after(left, object, &mut decision);
            }
            (_, Some(object @ Object::Member(member))) => {
                let since = self
                    .renewed_at
                    .get(&key.name)
                    .copied()
                    .unwrap_or_default()
                    .max(context.healthy_window.since);
                let left = (since + counts_for(member)).saturating_sub(context.healthy_window.until);
                let left = if left.is_zero() {
                    left
                } else {
                    left.max(COLLECTION_DELAY)
                };
                delete_after(left, object, &mut decision);
            }
            (_, Some(object @ Object::Node(node))) => {
                if let Some(left) = dead_node_goes_in(node, context) {
                    delete_after(left, object, &mut decision);
                }
            }
            (Kind::Member, None) => {
                self.renewed_at.remove(&key.name);
            }
            (_, Some(object @ Object::HeartbeatSummary(summary))) => {
                let is_orphan = context
                    .cache
                    .object(Kind::Member, &ObjectKey::global(&summary.spec.server))
                    .is_none();
                let left = if is_orphan { Duration::ZERO } else { MEMBER_GONE_AFTER };
                delete_after(left, object, &mut decision);
            }
            (Kind::Namespace, Some(object)) if object.metadata().deletion_timestamp.is_some() => {
                empty_namespace(object, context, &mut decision)
            }
            (Kind::Namespace, _) => self.events.trim(&key.name, context, &mut decision),
            _ => {}
        }
        if let Some(object) = object {
            self.cascade.reconcile(object, context.cache, &mut decision);
        }
        decision
    }
}

/// How long after its last sign of life a member still holds the cluster's version back.
fn counts_for(member: &Member) -> Duration {
    if member.spec.stopped {
        Member::SILENT_AFTER
    } else {
        MEMBER_GONE_AFTER
    }
}
