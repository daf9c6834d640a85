//! Removes nodes that have long been dead.

use std::time::Duration;

use orch_api::{Node, NodePhase, Volume};

use super::policy::{RETENTION, is_over};
use crate::controller::Context;

/// Outlasts a weekend, since a node that comes back later has lost the labels that administrators gave it.
pub(super) const NODE_GONE_AFTER: Duration = Duration::from_secs(72 * 3600);

/// Zero if it can go now, and otherwise when to look again. None for a node that is not dead.
pub(super) fn dead_node_goes_in(node: &Node, context: &Context) -> Option<Duration> {
    let is_dead = node.status.phase == NodePhase::Down && node.metadata.deletion_timestamp.is_none();
    // One that is restricted must not come back open.
    if !is_dead || node.is_restricted() {
        return None;
    }
    let since = node.silent_since()?;
    let left = context.timeline.left(since, NODE_GONE_AFTER);
    // Deleting a node says that it is off, which would detach its volumes. Only an operator may say that.
    let has_volume = || {
        context
            .cache
            .all::<Volume>()
            .any(|volume| volume.nodes().contains(&node.name()))
    };
    let is_remembered = || {
        has_volume()
            || context
                .cache
                .unfinished_on(&node.metadata.name)
                .any(|one| !is_over(one, context.cache))
    };
    Some(if left.is_zero() && is_remembered() {
        RETENTION
    } else {
        left.min(RETENTION)
    })
}
