//! Takes the rollout of a group's secrets and config maps to its next state, and says whose turn it may be.

use orch_api::{Group, Input, InputRollout, Job, RolloutState};

use super::group_view::GroupView;
use super::probation::{has_gone_bad, is_within};
use crate::messages::{describe, describe_failure};
use crate::slots::instance::Instance;
use crate::versions::{good_version, group_version, is_same_but_for_count};
use crate::view::{JobView, PlanContext};

#[derive(Default)]
pub(crate) struct Inputs {
    /// None if the group reads nothing, is batch work, or the cluster's version cannot store this.
    pub(crate) rollout: Option<Box<InputRollout>>,
    /// A change, or a new try, begins with this plan.
    pub(crate) is_new: bool,
    /// One that was unproven or absent has changed, and may be what a failed version lacked.
    pub(crate) may_be_mended: bool,
    /// Acting on this state destroys the evidence for it, so it must be stored first.
    pub(crate) must_be_stored: bool,
    /// An instance wants a turn. Only that tells of a change from before the cluster's version recorded them.
    is_awaited: bool,
}

impl Inputs {
    /// Notices a change, and marks the instances that have not had their turn since.
    pub(crate) fn of(
        job: &Job,
        view: &JobView,
        group: &Group,
        instances: &mut [Instance],
        context: PlanContext,
    ) -> Self {
        let is_awaited = instances.iter().any(|one| one.is_live() && one.wants_turn());
        let stored = job.status.group(&group.name);
        let good = good_version(job, &view.versions, group);
        let mut names = group.inputs();
        names.extend(good.iter().flat_map(|good| good.group.inputs()));
        let old = stored.and_then(|stored| stored.inputs.clone());
        if job.spec.r#type.is_batch()
            || !context.may_record
            || context.is_unpaced
            || (names.is_empty() && old.is_none())
        {
            return Self {
                is_awaited,
                ..Self::default()
            };
        }
        let revisions = Vec::from_iter(view.inputs.iter().filter(|one| names.contains(&one.object())).cloned());
        // Whatever a new job finds, or one that ran before this was recorded, is no change.
        let is_first = old.is_none() && (stored.is_none() || job.is_observed());
        let mut rollout = old.unwrap_or_default();
        let changed = revisions
            .iter()
            .filter(|one| !is_first && !rollout.revisions.contains(one));
        let changed = Vec::from_iter(changed.map(|one| one.name.clone()));
        let is_tried_again = rollout.state == RolloutState::Failed
            && (rollout.failed_run < job.status.controls.run
                || group_version(job, &view.versions, group, rollout.failed_version)
                    .is_none_or(|failed| !is_same_but_for_count(failed.group, group)));
        let is_new = !changed.is_empty() || is_tried_again;
        let is_first_seen = |name: &String| rollout.revisions.iter().all(|known| known.name != *name);
        let may_be_mended = changed
            .iter()
            .any(|name| rollout.unproven.contains(name) || is_first_seen(name));
        if is_new {
            let changes = job
                .status
                .groups
                .iter()
                .flat_map(|group| &group.inputs)
                .map(|inputs| inputs.change);
            let mut unproven = [std::mem::take(&mut rollout.unproven), changed].concat();
            unproven.sort();
            unproven.dedup();
            *rollout = InputRollout {
                // One promotion covers all groups, and must not cover a later change to any.
                change: changes
                    .fold(job.status.controls.promoted_inputs, u32::max)
                    .saturating_add(1),
                unproven,
                state: RolloutState::Progressing,
                canaries: group.update.canaries.min(group.count),
                ..InputRollout::default()
            };
        }
        rollout.revisions = revisions;
        for one in instances.iter_mut() {
            one.has_old_inputs = one.allocation.spec.input_change < rollout.change;
        }
        Self {
            rollout: Some(rollout),
            is_new,
            may_be_mended,
            must_be_stored: is_new,
            is_awaited,
        }
    }

    /// Only the failure of an instance that `counts` is blamed on the inputs.
    pub(crate) fn advance(&mut self, view: GroupView, is_version_through: bool, counts: impl Fn(&Instance) -> bool) {
        let GroupView {
            job,
            group,
            slots,
            context,
            ..
        } = view;
        if self.is_new {
            return;
        }
        let Some(mut rollout) = self.rollout.clone() else {
            return;
        };
        let has_it = |one: &Instance| {
            self.is_seen_by(one) && !one.wants_turn() && one.allocation.status.input_failure.is_empty()
        };
        let is_well = |one: Instance| has_it(&one) && one.is_available();
        let is_through = view
            .wanted()
            .filter(|one| one.is_live() || one.is_broken())
            .all(is_well);
        let failure = self.failure(view, &rollout, counts);
        let first = || slots.iter().take(rollout.canaries as usize);
        let are_canaries_well = first().all(|slot| slot.wanted().any(is_well));
        let is_promoted = group.update.auto_promote || job.status.controls.promoted_inputs >= rollout.change;
        match (failure, rollout.state) {
            (Some((culprit, message)), _) => {
                rollout.state = RolloutState::Failed;
                rollout.message = message;
                self.must_be_stored = true;
                rollout.failed_version = job.metadata.generation;
                rollout.failed_run = job.status.controls.run;
                // After a late crash, which ones changed is no longer known.
                if rollout.unproven.is_empty() {
                    rollout.unproven = rollout.revisions.iter().map(|one| one.name.clone()).collect();
                }
                rollout.failed_allocation = culprit.allocation.metadata.name.to_string();
            }
            (None, RolloutState::Complete) => {}
            _ if is_through => {
                let InputRollout {
                    change,
                    revisions,
                    unproven,
                    ..
                } = *rollout;
                let completed_at = Some(context.now);
                *rollout = InputRollout {
                    change,
                    revisions,
                    unproven,
                    completed_at,
                    ..InputRollout::default()
                };
            }
            (None, RolloutState::Failed) => {}
            _ if job.status.controls.paused => rollout.state = RolloutState::Paused,
            _ if rollout.canaries == 0 || !are_canaries_well => rollout.state = RolloutState::Progressing,
            _ if is_promoted || group.update.canaries == 0 => {
                rollout.state = RolloutState::Progressing;
                rollout.canaries = 0;
                self.must_be_stored = true;
            }
            _ => rollout.state = RolloutState::AwaitingPromotion,
        }
        if rollout.state == RolloutState::Complete && is_version_through {
            rollout.unproven.clear();
        }
        self.rollout = Some(rollout);
    }

    /// The instance that shows the inputs to be bad, and what happened to it.
    fn failure<'a>(
        &self,
        view: GroupView<'a, '_>,
        rollout: &InputRollout,
        counts: impl Fn(&Instance) -> bool,
    ) -> Option<(Instance<'a>, String)> {
        let mut instances = view.wanted().filter(counts);
        match rollout.state {
            RolloutState::Failed => None,
            RolloutState::Complete => {
                if !is_within(rollout.completed_at?, view.group, view.context) {
                    return None;
                }
                let culprit = instances.find(has_gone_bad)?;
                Some((culprit, describe_failure(culprit.allocation)))
            }
            _ => instances.find_map(|one| {
                let refusal = &one.allocation.status.input_failure;
                if one.is_live() && !refusal.is_empty() && self.is_seen_by(&one) {
                    Some((one, describe(one.allocation, "keeps what it has", refusal)))
                } else if one.is_broken() {
                    Some((one, describe_failure(one.allocation)))
                } else {
                    None
                }
            }),
        }
    }

    pub(crate) fn change(&self) -> u32 {
        self.rollout.as_ref().map_or(0, |rollout| rollout.change)
    }

    pub(crate) fn is_under_way(&self) -> bool {
        self.rollout
            .as_ref()
            .is_some_and(|it| !matches!(it.state, RolloutState::Complete | RolloutState::Failed))
    }

    pub(crate) fn may_be_bad(&self) -> bool {
        self.is_awaited
            || self
                .rollout
                .as_ref()
                .is_some_and(|rollout| !rollout.unproven.is_empty())
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.rollout
            .as_ref()
            .is_some_and(|rollout| rollout.state == RolloutState::Failed)
    }

    /// Whether an instance that serves may take them. One that is behind would take an earlier change, perhaps a bad
    /// one.
    pub(crate) fn admits(&self, index: u32, one: &Instance) -> bool {
        self.is_seen_by(one)
            && self
                .rollout
                .as_ref()
                .is_none_or(|it| it.canaries == 0 || index < it.canaries)
    }

    /// The first that the instance's node has yet to see as it now is.
    pub(crate) fn unseen_by(&self, one: &Instance) -> Option<&Input> {
        let seen = &one.allocation.status.inputs;
        let is_unseen = |input: &&Input| seen.iter().any(|own| own.name == input.name && own != *input);
        self.rollout.as_ref()?.revisions.iter().find(is_unseen)
    }

    fn is_seen_by(&self, one: &Instance) -> bool {
        self.unseen_by(one).is_none()
    }
}
