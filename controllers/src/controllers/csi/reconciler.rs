//! Takes a volume's status one move on: the last call's outcome, the claims as they are now, and the next call.

use std::time::Duration;

use orch_api::{
    Allocation, CallOutcome, Node, NodeReference, Scalar, StepFailure, Volume, VolumeCall, VolumePhase, VolumeStatus,
    VolumeStep,
};

use super::callers::Route;
use super::duplicates::Duplicate;
use super::steps::NextSteps;
use crate::controller::Context;

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);

pub(super) struct VolumeReconciler<'a, 'b, 'c> {
    pub(super) volume: &'a Volume,
    /// The nodes that report the volume's plugin.
    pub(super) plugin_nodes: &'c [&'a Node],
    /// Whether a controller of that plugin has been placed, healthy or not.
    pub(super) has_controller: bool,
    pub(super) duplicates: Vec<Duplicate<'a>>,
    pub(super) context: &'b mut Context<'a>,
    pub(super) status: VolumeStatus,
    /// Why steps or claims wait.
    pub(super) waits: Vec<String>,
    pub(super) requeue_after: Option<Duration>,
    /// The status may be stored only once these are told to stop.
    pub(super) evicted: Vec<&'a Allocation>,
}

impl<'a, 'b, 'c> VolumeReconciler<'a, 'b, 'c> {
    pub(super) fn new(
        volume: &'a Volume,
        plugin_nodes: &'c [&'a Node],
        has_controller: bool,
        duplicates: Vec<Duplicate<'a>>,
        context: &'b mut Context<'a>,
    ) -> Self {
        let status = volume.status.clone();
        Self {
            volume,
            plugin_nodes,
            has_controller,
            duplicates,
            context,
            status,
            waits: Vec::new(),
            requeue_after: None,
            evicted: Vec::new(),
        }
    }

    /// `call_time_left` is how much longer a begun call may be under way.
    pub(super) fn run(mut self, users: &[&Allocation], call_time_left: Duration) -> Self {
        self.adopt();
        self.add_claims(users);
        self.follow_enrolments();
        if self.volume.spec.released && self.volume.metadata.deletion_timestamp.is_some() {
            return self.give_up();
        }
        match self.status.call.clone() {
            Some(VolumeCall {
                outcome: Some(outcome), ..
            }) => self.conclude(outcome),
            Some(call) if call.begun && (call_time_left.is_zero() || self.is_off(&call.caller)) => {
                let error = format!("{} did not report how the call ended", call.caller.name);
                self.conclude(CallOutcome {
                    error,
                    ..CallOutcome::default()
                });
            }
            Some(call) if call.begun => {
                self.requeue_within(call_time_left);
                self.status.message = self
                    .silence_of(&call.caller)
                    .unwrap_or_else(|| self.progress(&call.step));
                return self;
            }
            _ => {}
        }
        let due = self.status.call.take();
        self.attach_after_all();
        // A step that the plugin does not advertise is done as soon as it is chosen.
        loop {
            self.waits.clear();
            self.release_claims();
            let was_skipped = self.choose(due.as_ref());
            if !was_skipped {
                break;
            }
        }
        self.status.message = match &self.status.call {
            Some(call) => self.progress(&call.step),
            None => self.waits.first().cloned().unwrap_or_default(),
        };
        self
    }

    pub(super) fn requeue_within(&mut self, delay: Duration) {
        self.requeue_after = Some(self.requeue_after.map_or(delay, |earlier| earlier.min(delay)));
    }

    fn adopt(&mut self) {
        let spec = &self.volume.spec;
        let status = &mut self.status;
        if status.phase == VolumePhase::Pending && !spec.external_id.is_empty() {
            let plain = |(key, value): (&String, &Scalar)| (key.clone(), value.0.clone());
            status.phase = VolumePhase::Ready;
            status.external_id = spec.external_id.clone();
            status.context = spec.parameters.iter().map(plain).collect();
            if !spec.topology.is_empty() {
                status.topology.push(spec.topology.iter().map(plain).collect());
            }
        }
    }

    pub(super) fn node(&self, node: &NodeReference) -> Option<&'a Node> {
        self.context
            .cache
            .node(&node.name)
            .filter(|found| found.metadata.uid == node.uid)
    }

    fn conclude(&mut self, outcome: CallOutcome) {
        let Some(VolumeCall { step, cause, .. }) = self.status.call.clone() else {
            return;
        };
        let earlier = self
            .status
            .failures
            .extract_if(.., |failure| failure.step == step)
            .last();
        if !outcome.error.is_empty() {
            let before = earlier.map_or(0, |failure| failure.attempts);
            let longest = FIRST_RETRY_DELAY.saturating_mul(2_u32.saturating_pow(before));
            let delay = longest
                .min(self.volume.spec.max_retry_delay.0)
                .mul_f64(1.0 - self.context.random.f64() / 2.0);
            let next_try = (!outcome.is_final).then(|| self.context.clock.wall + delay);
            let attempts = before.saturating_add(1);
            let last_error = outcome.error.clone();
            self.status.failures.push(StepFailure {
                step,
                attempts,
                last_error,
                next_try,
                cause,
            });
        }
        self.status.conclude_call(outcome);
    }

    /// Stores the first step that can be taken now. One that waits holds up none that is independent of it.
    /// Returns whether a step was done without a call.
    fn choose(&mut self, due: Option<&VolumeCall>) -> bool {
        let NextSteps { mut steps, reasons } = self.steps();
        self.status.failures.retain(|failure| steps.contains(&failure.step));
        // The failures are in the order in which they happened, so the steps that fail take turns.
        steps.sort_by_key(|step| self.status.failures.iter().position(|failure| failure.step == *step));
        for step in steps {
            let failure = self
                .status
                .failures
                .iter()
                .find(|failure| failure.step == step)
                .cloned();
            match self.route(&step, failure.as_ref().map_or(0, |failure| failure.attempts)) {
                Route::Skip => {
                    self.status.call = Some(VolumeCall {
                        step,
                        ..VolumeCall::default()
                    });
                    self.status.conclude_call(CallOutcome::default());
                    return true;
                }
                Route::Wait(reason) => self
                    .waits
                    .push(format!("{step} waits: {reason}{}", history(failure.as_ref()))),
                Route::Call(call) => {
                    // The same call keeps its id, so that deciding again changes nothing.
                    let same = due
                        .filter(|due| {
                            VolumeCall {
                                id: due.id,
                                ..(*call).clone()
                            } == **due
                        })
                        .map(|due| due.id);
                    if same.is_some() || failure.is_none_or(|failure| self.may_retry(&failure, &call.cause)) {
                        self.status.call = Some(VolumeCall {
                            id: same.unwrap_or_else(|| self.context.new_uid()),
                            ..*call
                        });
                        return false;
                    }
                }
            }
        }
        self.waits.extend(reasons);
        false
    }

    fn may_retry(&mut self, failure: &StepFailure, cause: &str) -> bool {
        let left = failure.next_try.map(|at| at.since(self.context.clock.wall));
        // A longer wait than the limit comes from a clock that has been set back.
        if failure.cause != cause
            || left.is_some_and(|left| left.is_zero() || left > self.volume.spec.max_retry_delay.0)
        {
            return true;
        }
        if let Some(left) = left {
            self.requeue_within(left);
        }
        let when = failure.next_try.map_or_else(
            || "is tried again when the volume, its secret or its plugin changes".into(),
            |at| format!("is tried again at {}", at.whole_seconds()),
        );
        self.waits
            .push(format!("{} {when}{}", failure.step, history(Some(failure))));
        false
    }

    fn progress(&self, step: &VolumeStep) -> String {
        format!(
            "{step} is under way{}",
            history(self.status.failures.iter().find(|failure| failure.step == *step))
        )
    }
}

fn history(failure: Option<&StepFailure>) -> String {
    failure
        .map(|one| format!("; attempt {} failed: {}", one.attempts, one.last_error))
        .unwrap_or_default()
}
