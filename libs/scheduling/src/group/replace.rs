//! Replaces an instance that is outdated or misplaced: beside it if the two may overlap, and otherwise after it.

use orch_api::{Allocation, StopReason};

use super::placers::{Placement, Preference, avoided_nodes};
use super::reconciler::Reconciler;
use crate::rollout::plan::Target;
use crate::slots::instance::{Drift, Instance};
use crate::slots::slot::Slot;

impl Reconciler<'_, '_> {
    /// Moves the instance on, if it has drifted and it is its turn. `failed` is an earlier successor. Returns whether
    /// it did.
    pub(super) fn replace(&mut self, slot: &Slot, old: Instance, failed: Option<Instance>) -> bool {
        let is_misplaced = old.drift == Drift::Misplaced;
        if old.drift == Drift::None || slot.is_in_doubt || (slot.is_frozen && !is_misplaced) {
            return false;
        }
        if self.rules.is_batch || slot.is_canary || slot.is_frozen {
            self.stop_drifted(old);
            return true;
        }
        if self.rollout.awaits_dependency(Some(&old)) {
            return false;
        }
        let update = self.update_target(slot, &old);
        if let Some(target) = update
            && !is_misplaced
            && self.can_update_in_place(target, slot, &old)
        {
            return self.update_in_place(target, slot, old);
        }
        // One that is misplaced and does not serve has nothing to lose.
        let has_turn = update.is_some() || (is_misplaced && !old.is_available());
        if !(has_turn || (is_misplaced && self.budget.may_move())) {
            return false;
        }

        let target = update.unwrap_or(self.rollout.fallback(Some(&old)));
        let own_node = self.builder.capacity.nodes.node_of(old.allocation);
        let leaving = if is_misplaced { own_node } else { None };
        let avoided = avoided_nodes(failed, leaving, self.builder.capacity);
        let found = self.placers.find(target, slot, &avoided, self.builder.capacity);
        let may_overlap = self.rules.may_overlap(&old) && !self.placer(target, slot).group.is_exclusive();
        if may_overlap && let Some(node) = found {
            self.budget.count_overlap(&old);
            let placement = Placement {
                target,
                node,
                previous: Some(old),
                troubled: failed,
                unchanged: Vec::new(),
            };
            self.placers.create(slot, placement, self.builder);
            return true;
        }

        // An instance is stopped first only if its successor will then have somewhere to go.
        let has_room =
            found.is_some() || own_node.is_some_and(|node| self.fits(target, slot, node, Some(old.allocation)));
        if may_overlap && !has_room {
            self.placer(target, slot).lacks_room(slot, Some(old.allocation));
            return false;
        }
        if !has_turn && !self.budget.may_interrupt_to_move() {
            return false;
        }
        // Only an update is held back, but an instance that moves is missed as well.
        if old.is_available() && !self.budget.has_spare() && !is_misplaced {
            self.summary
                .indispensable(old.allocation, self.group.update.min_available);
            if may_overlap {
                self.placer(target, slot).lacks_room(slot, Some(old.allocation));
            }
            return false;
        }
        if is_misplaced || self.prefetch_images(target, slot, old) {
            // Room is asked for last. What is preempted for one that must still wait comes back, and is preempted
            // again.
            if !has_room {
                self.placer(target, slot).lacks_room(slot, Some(old.allocation));
                return false;
            }
            self.stop_drifted(old);
            let preference = if is_misplaced {
                Preference::OtherNode
            } else {
                Preference::SameNode
            };
            self.placers.keep_room(target, slot, old, preference, self.builder);
        }
        self.budget.count_interruption(&old);
        true
    }

    fn stop_drifted(&mut self, old: Instance) {
        let reason = if old.drift == Drift::Misplaced {
            StopReason::Evicted
        } else {
            StopReason::Updated
        };
        self.builder.stop(old.allocation, reason);
    }

    /// Asks the node to pull what the successor needs. Returns true once there is nothing more to wait for.
    fn prefetch_images(&mut self, target: Target, slot: &Slot, old: Instance) -> bool {
        let Allocation { spec, status, .. } = old.allocation;
        // A client that only plays an agent reports no tasks, and pulls nothing.
        let may_pull = old.is_available() && !status.tasks.is_empty() && !self.builder.context.is_unpaced;
        let placer = self.placers.get(target, slot, self.builder.capacity);
        let has_images = placer.group.tasks.iter().any(|task| !task.image.is_empty());
        let is_asked = spec.next_version == placer.version_name && spec.next_images == placer.images;
        let pulled = status
            .prefetch
            .as_ref()
            .filter(|prefetch| prefetch.version == placer.version_name && spec.next_images == placer.images);
        if !may_pull || !has_images || pulled.is_some_and(|pulled| pulled.failure.is_empty()) {
            return true;
        }
        if !is_asked {
            let mut asked = old.allocation.clone();
            asked.spec.next_version = placer.version_name.clone();
            asked.spec.next_images = placer.images.into();
            self.builder.update(asked);
        }
        self.summary
            .pulling(old.allocation, pulled.map(|pulled| &*pulled.failure));
        false
    }
}
