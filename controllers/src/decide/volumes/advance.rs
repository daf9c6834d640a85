//! Takes a volume's status one move on: the last call's outcome, the claims as they are now, and the next call.

use std::time::Duration;

use orch_api::{
    Allocation, AttachmentState, CallOutcome, Claim, ClaimState, Liveness, Node, NodeReference, ObjectKey, Phase,
    Scalar, StepFailure, Volume, VolumeCall, VolumePhase, VolumeStatus, VolumeStep,
};

use super::callers::Route;
use super::twins::Twin;
use crate::decide::Pass;

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);

pub(super) struct Advance<'a, 'b, 'c> {
    pub(super) volume: &'a Volume,
    /// The nodes that report the volume's plugin.
    pub(super) hosts: &'c [&'a Node],
    /// Whether a controller of that plugin has been placed, healthy or not.
    pub(super) has_controller: bool,
    pub(super) twins: Vec<Twin<'a>>,
    pub(super) pass: &'b mut Pass<'a>,
    pub(super) status: VolumeStatus,
    /// Why steps or claims wait.
    pub(super) waits: Vec<String>,
    pub(super) again_in: Option<Duration>,
    /// The status may be stored only once these are told to stop.
    pub(super) evicted: Vec<&'a Allocation>,
}

impl<'a, 'b, 'c> Advance<'a, 'b, 'c> {
    pub(super) fn new(
        volume: &'a Volume,
        hosts: &'c [&'a Node],
        has_controller: bool,
        twins: Vec<Twin<'a>>,
        pass: &'b mut Pass<'a>,
    ) -> Self {
        let status = volume.status.clone();
        Self {
            volume,
            hosts,
            has_controller,
            twins,
            pass,
            status,
            waits: Vec::new(),
            again_in: None,
            evicted: Vec::new(),
        }
    }

    /// `patience` is how much longer a begun call may be under way.
    pub(super) fn run(mut self, users: &[&Allocation], patience: Duration) -> Self {
        self.adopt();
        self.add_claims(users);
        self.follow_enrolments();
        if self.volume.spec.released && self.volume.metadata.deletion_timestamp.is_some() {
            return self.give_up();
        }
        match self.status.call.clone() {
            Some(VolumeCall { outcome: Some(outcome), .. }) => self.conclude(outcome),
            Some(call) if call.begun && (patience.is_zero() || self.is_off(&call.caller)) => {
                let error = format!("{} did not report how the call ended", call.caller.name);
                self.conclude(CallOutcome { error, ..CallOutcome::default() });
            }
            Some(call) if call.begun => {
                self.again_within(patience);
                self.status.message = self.silence_of(&call.caller).unwrap_or_else(|| self.progress(&call.step));
                return self;
            }
            _ => {}
        }
        let due = self.status.call.take();
        self.attach_after_all();
        // A step that the plugin does not advertise is done as soon as it is chosen.
        while {
            self.waits.clear();
            self.release_claims();
            self.choose(due.as_ref())
        } {}
        self.status.message = match &self.status.call {
            Some(call) => self.progress(&call.step),
            None => self.waits.first().cloned().unwrap_or_default(),
        };
        self
    }

    pub(super) fn again_within(&mut self, delay: Duration) {
        self.again_in = Some(self.again_in.map_or(delay, |earlier| earlier.min(delay)));
    }

    fn adopt(&mut self) {
        let (spec, status) = (&self.volume.spec, &mut self.status);
        if status.phase == VolumePhase::Pending && !spec.external_id.is_empty() {
            let plain = |(key, value): (&String, &Scalar)| (key.clone(), value.0.clone());
            (status.phase, status.external_id) = (VolumePhase::Ready, spec.external_id.clone());
            status.context = spec.parameters.iter().map(plain).collect();
            status.topology.extend((!spec.topology.is_empty()).then(|| spec.topology.iter().map(plain).collect()));
        }
    }

    fn add_claims(&mut self, users: &[&Allocation]) {
        for Allocation { metadata, spec, .. } in users.iter().filter(|one| one.is_wanted()) {
            if self.volume.metadata.deletion_timestamp.is_none() && self.status.claim(metadata.uid).is_none() {
                self.status.claims.push(Claim {
                    allocation: metadata.name.to_string(),
                    allocation_uid: metadata.uid,
                    node: NodeReference { name: spec.node_name.clone(), uid: spec.node_uid },
                    read_only: spec.volumes.iter().any(|one| one.name == self.volume.metadata.name && one.read_only),
                    state: ClaimState::Waiting,
                });
            }
        }
    }

    /// An agent whose Node was deleted comes back as another, with its tasks and their mounts.
    fn follow_enrolments(&mut self) {
        for index in 0..self.status.claims.len() {
            let Some(Allocation { spec, .. }) = self.claimant(&self.status.claims[index]) else { continue };
            let old = std::mem::replace(&mut self.status.claims[index].node.uid, spec.node_uid);
            if old == spec.node_uid {
                continue;
            }
            if self.status.attachment(spec.node_uid).is_some() {
                self.status.attachments.retain(|one| one.node.uid != old);
            }
            self.status
                .attachments
                .iter_mut()
                .filter(|one| one.node.uid == old)
                .for_each(|one| one.node.uid = spec.node_uid);
        }
    }

    /// Makes no further call, and waits only for the tasks that have it.
    fn give_up(mut self) -> Self {
        let mut claims = std::mem::take(&mut self.status.claims);
        claims.retain(|claim| {
            let may_write =
                |one: &Allocation| one.status.phase != Phase::Pending || claim.state == ClaimState::Published;
            claim.state != ClaimState::Waiting
                && self.claimant(claim).is_some_and(may_write)
                && !self.is_off(&claim.node)
        });
        let status = &mut self.status;
        status.attachments.retain(|one| claims.iter().any(|claim| claim.node == one.node));
        status.message = claims
            .first()
            .map(|claim| format!("it is deleted once {} has ended", claim.allocation))
            .unwrap_or_default();
        (status.claims, status.call, status.failures) = (claims, None, Vec::new());
        self
    }

    /// An allocation that has the volume on a deleted node, and has not been given up.
    pub(super) fn survivor_on(&self, node: &NodeReference) -> Option<&'a Allocation> {
        let runs_on = |one: &&Allocation| {
            one.spec.node_uid == node.uid
                && one.status.given_up_at.is_none()
                && !one.is_written_off()
                && one.volume_keys().any(|key| key == self.volume.metadata.key())
        };
        self.node(node).is_none().then(|| self.pass.world.unfinished_on(&node.name).find(runs_on)).flatten()
    }

    /// None once it has finished or gone.
    pub(super) fn claimant(&self, claim: &Claim) -> Option<&'a Allocation> {
        let found =
            self.pass.world.get::<Allocation>(&ObjectKey::new(&self.volume.metadata.namespace, &claim.allocation));
        found.filter(|one| one.metadata.uid == claim.allocation_uid && !one.status.phase.is_finished())
    }

    pub(super) fn node(&self, node: &NodeReference) -> Option<&'a Node> {
        self.pass.world.node(&node.name).filter(|found| found.metadata.uid == node.uid)
    }

    /// Whether the volume may be taken from the node without its help.
    pub(super) fn is_off(&mut self, node: &NodeReference) -> bool {
        let Some(node) = self.node(node).filter(|node| !node.is_fenced()) else {
            return self.survivor_on(node).is_none();
        };
        // A silence that may be the control plane's own fault does not count.
        let since = node.silent_since().filter(|_| node.liveness() == Liveness::Expired);
        let Some((since, limit)) = since.zip(self.volume.spec.detach_after) else { return false };
        let left = self.pass.timeline.left(since, limit.0);
        if !left.is_zero() {
            self.again_within(left);
        }
        left.is_zero()
    }

    /// Drops the claims that need no call, and what a node that is off or has rebooted can no longer have.
    fn release_claims(&mut self) {
        for claim in std::mem::take(&mut self.status.claims) {
            let (claimant, is_waiting) = (self.claimant(&claim), claim.state == ClaimState::Waiting);
            let is_refused = self.volume.metadata.deletion_timestamp.is_some();
            if self.is_off(&claim.node) {
                self.evicted.extend(claimant.filter(|one| !one.is_written_off() && !is_waiting));
            } else if !is_waiting || (claimant.is_some_and(Allocation::is_wanted) && !is_refused) {
                self.status.claims.push(claim);
            }
        }
        for index in 0..self.status.attachments.len() {
            let attachment = self.status.attachments[index].clone();
            let boot = self.node(&attachment.node).map_or("", |node| &node.status.storage.boot);
            if self.is_off(&attachment.node) {
                self.status.attachments[index].state = AttachmentState::Detaching;
            } else if !boot.is_empty() && boot != attachment.boot {
                self.status.doubt_mounts(attachment.node.uid);
            }
        }
    }

    fn conclude(&mut self, outcome: CallOutcome) {
        let Some(VolumeCall { step, cause, .. }) = self.status.call.clone() else { return };
        let earlier = self.status.failures.extract_if(.., |failure| failure.step == step).last();
        if !outcome.error.is_empty() {
            let before = earlier.map_or(0, |failure| failure.attempts);
            let longest = FIRST_RETRY_DELAY.saturating_mul(2_u32.saturating_pow(before));
            let delay = longest.min(self.volume.spec.max_retry_delay.0).mul_f64(1.0 - self.pass.random.f64() / 2.0);
            let next_try = (!outcome.is_final).then(|| self.pass.clock.wall + delay);
            let (attempts, last_error) = (before.saturating_add(1), outcome.error.clone());
            self.status.failures.push(StepFailure { step, attempts, last_error, next_try, cause });
        }
        self.status.conclude_call(outcome);
    }

    /// Stores the first step that can be taken now. One that waits holds up none that is independent of it.
    /// Returns whether a step was done without a call.
    fn choose(&mut self, due: Option<&VolumeCall>) -> bool {
        let (mut steps, reasons) = self.steps();
        self.status.failures.retain(|failure| steps.contains(&failure.step));
        // The failures are in the order in which they happened, so the steps that fail take turns.
        steps.sort_by_key(|step| self.status.failures.iter().position(|failure| failure.step == *step));
        for step in steps {
            let failure = self.status.failures.iter().find(|failure| failure.step == step).cloned();
            match self.route(&step, failure.as_ref().map_or(0, |failure| failure.attempts)) {
                Route::Skip => {
                    self.status.call = Some(VolumeCall { step, ..VolumeCall::default() });
                    self.status.conclude_call(CallOutcome::default());
                    return true;
                }
                Route::Wait(reason) => self.waits.push(format!("{step} waits: {reason}{}", history(failure.as_ref()))),
                Route::Call(call) => {
                    // The same call keeps its id, so that deciding again changes nothing.
                    let same =
                        due.filter(|due| VolumeCall { id: due.id, ..(*call).clone() } == **due).map(|due| due.id);
                    if same.is_some() || failure.is_none_or(|failure| self.may_retry(&failure, &call.cause)) {
                        self.status.call =
                            Some(VolumeCall { id: same.unwrap_or_else(|| self.pass.new_uid()), ..*call });
                        return false;
                    }
                }
            }
        }
        self.waits.extend(reasons);
        false
    }

    fn may_retry(&mut self, failure: &StepFailure, cause: &str) -> bool {
        let left = failure.next_try.map(|at| at.since(self.pass.clock.wall));
        // A longer wait than the limit comes from a clock that has been set back.
        if failure.cause != cause
            || left.is_some_and(|left| left.is_zero() || left > self.volume.spec.max_retry_delay.0)
        {
            return true;
        }
        left.into_iter().for_each(|left| self.again_within(left));
        let when = failure.next_try.map_or_else(
            || "is tried again when the volume, its secret or its plugin changes".into(),
            |at| format!("is tried again at {}", at.whole_seconds()),
        );
        self.waits.push(format!("{} {when}{}", failure.step, history(Some(failure))));
        false
    }

    fn progress(&self, step: &VolumeStep) -> String {
        format!("{step} is under way{}", history(self.status.failures.iter().find(|failure| failure.step == *step)))
    }
}

fn history(failure: Option<&StepFailure>) -> String {
    failure.map(|one| format!("; attempt {} failed: {}", one.attempts, one.last_error)).unwrap_or_default()
}
