//! `csi-attach` and `csi-detach`. Both work out a volume's next status in the same way, and each stores it only when
//! the move is in its own direction. The calls themselves are made by agents.

mod callers;
mod claims;
mod duplicates;
mod index;
mod reconciler;
mod restore;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{ObjectKey, StopReason, Uid, Volume, VolumeCall, VolumeStatus};

use self::duplicates::Duplicate;
use self::index::VolumeIndex;
use self::reconciler::VolumeReconciler;
use crate::controller::{Change, Context, Controller, Decision};
use crate::queue::{Queue, Subject};

/// Allows for a caller whose clock runs slow.
const CALL_MARGIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Attach,
    Detach,
}

struct BegunCall {
    id: Uid,
    seen_at: Duration,
}

pub(super) struct CsiController {
    direction: Direction,
    index: VolumeIndex,
    /// By volume.
    begun: BTreeMap<ObjectKey, BegunCall>,
}

impl Controller for CsiController {
    fn on_change(&mut self, change: &Change, queue: &mut Queue) {
        self.index.on_change(change, queue);
    }

    fn reconcile(&mut self, (_, key): &Subject, context: &mut Context) -> Decision {
        let cache = context.cache;
        let mut decision = Decision::default();
        let volume = cache.get::<Volume>(key);
        let call_time_left = self.call_time_left(
            key,
            volume.and_then(|one| one.status.call.as_ref()),
            context.clock.monotonic,
        );
        let Some(volume) = volume.filter(|volume| volume.spec.folder.is_none()) else {
            return decision;
        };
        let plugin_nodes = self.index.nodes_of(&volume.spec.plugin, cache);
        let users = self.index.users_of(key, cache);
        let duplicate = |key: &ObjectKey| {
            let is_wanted = self.index.users_of(key, cache).iter().any(|user| user.is_wanted());
            Some(Duplicate {
                volume: cache.get(key)?,
                is_wanted,
            })
        };
        let duplicates = self.index.duplicates_of(volume).filter_map(duplicate).collect();
        let reconciler = VolumeReconciler::new(
            volume,
            &plugin_nodes,
            self.index.has_controller(&volume.spec.plugin),
            duplicates,
            context,
        );
        let VolumeReconciler {
            status,
            requeue_after,
            evicted,
            ..
        } = reconciler.run(&users, call_time_left);
        decision.requeue_after = requeue_after;
        if !evicted.is_empty() {
            // If their node returned, it would otherwise keep them running on a volume that has gone elsewhere.
            if self.direction == Direction::Detach {
                for mut allocation in evicted.into_iter().cloned() {
                    allocation.stop(StopReason::VolumeDetached);
                    decision.write(Write::update(&allocation));
                }
            }
        } else if status != volume.status && direction_of(&volume.status, &status) == self.direction {
            decision.write(Write::update_status(&Volume {
                status,
                ..volume.clone()
            }));
        }
        decision
    }
}

impl CsiController {
    pub(super) fn new(direction: Direction) -> Self {
        Self {
            direction,
            index: VolumeIndex::default(),
            begun: BTreeMap::new(),
        }
    }

    /// How much longer a begun call may be under way.
    fn call_time_left(&mut self, key: &ObjectKey, call: Option<&VolumeCall>, now: Duration) -> Duration {
        let Some(call) = call.filter(|call| call.begun) else {
            self.begun.remove(key);
            return Duration::ZERO;
        };
        let seen = self.begun.entry(key.clone()).or_insert(BegunCall {
            id: call.id,
            seen_at: now,
        });
        if seen.id != call.id {
            *seen = BegunCall {
                id: call.id,
                seen_at: now,
            };
        }
        (seen.seen_at + VolumeCall::TIMEOUT + CALL_MARGIN).saturating_sub(now)
    }
}

fn direction_of(old: &VolumeStatus, new: &VolumeStatus) -> Direction {
    let call = new.call.as_ref().or(old.call.as_ref()).map(|call| &call.step);
    let step = call.or(new.failures.first().map(|failure| &failure.step));
    let is_teardown = match step {
        Some(step) => step.operation.is_teardown(),
        None => new.claims.len() < old.claims.len() || new.attachments.len() < old.attachments.len(),
    };
    if is_teardown {
        Direction::Detach
    } else {
        Direction::Attach
    }
}
