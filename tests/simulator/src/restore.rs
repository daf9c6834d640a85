//! Snapshots, and restores by the real rules.

use orch_api::{Allocation, ControllerName, Liveness, Node, NodePhase, ObjectKey, Phase};
use orch_restore::Restoration;
use orch_state::Admitted;

use crate::server::TTL;
use crate::user;
use crate::violation::Violation;
use crate::world::World;

pub(crate) fn take_snapshot(world: &mut World) {
    world.environment.trace(format_args!("a snapshot is taken"));
    world.snapshot = Some(world.store.records.clone());
}

/// Restores the last snapshot or, if there is none, the store as it is. The second loses nothing, so it must
/// cost no task.
pub(crate) fn restore(world: &mut World, calm_at: std::time::Duration) -> Result<(), Violation> {
    let World {
        store,
        environment,
        snapshot,
        ..
    } = world;
    let now = environment.now;
    let wall = environment.wall(Default::default());
    environment.trace(format_args!("FAULT a restore, from a snapshot: {}", snapshot.is_some()));
    let restoration = Restoration::new(&store.state, environment.new_uid(), wall, None);
    let mut restored = Vec::new();
    for (key, value) in snapshot.as_ref().unwrap_or(&store.records) {
        let rewritten = restoration
            .rewrite(key, value.clone().into())
            .map_err(|status| status.message)?;
        restored.extend(rewritten.map(|value| (key.clone(), value)));
    }
    restored.extend(restoration.carried_over().map_err(|status| status.message)?);
    // One commit that rewrites every key stands for the flip: each old condition fails.
    let gone = store
        .records
        .keys()
        .filter(|key| restored.iter().all(|(kept, _)| kept != *key));
    let mut flip = Admitted::default();
    flip.operations.extend(gone.map(|key| (key.clone(), None)));
    flip.operations
        .extend(restored.into_iter().map(|(key, value)| (key, Some(value))));
    store.commit(&flip, now);
    store.epoch_start = store.log.len();

    if snapshot.is_some() {
        store.has_lost_writes = true;
        crate::invariants::excuse(&store.state, &mut world.agents, true);
        // The snapshot may show a controller without its role, or a node that was silent then.
        let grants = ControllerName::ALL
            .iter()
            .filter_map(|name| user::revocation(&world.built_in_roles, *name));
        world.planned.extend(grants.map(|(_, grant)| (calm_at, grant)));
        for agent in &mut world.agents {
            let node = store.state.object::<Node>(&ObjectKey::global(&agent.name));
            if node.is_some_and(|node| node.liveness() == Liveness::Expired) {
                agent.silence.longest = agent.silence.longest.max(TTL);
            }
        }
    }
    let runs = store
        .state
        .objects::<Allocation>()
        .iter()
        .any(|one| one.status.phase == Phase::Running);
    let is_ready = store
        .state
        .objects::<Node>()
        .iter()
        .any(|node| node.liveness() == Liveness::Heard && node.status.phase == NodePhase::Ready);
    if runs || is_ready {
        Err("a restore vouched for what no node has confirmed".into())
    } else {
        Ok(())
    }
}
