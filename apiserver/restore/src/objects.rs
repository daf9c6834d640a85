//! Puts in doubt what a snapshot says of the world.

use orch_api::{
    Allocation, CallOutcome, ConditionType, Job, Kind, Liveness, Node, NodePhase, Object, Phase, Restore, Volume,
    VolumePhase,
};

/// The kinds that say what was seen of the world.
pub(crate) const KINDS_IN_DOUBT: [Kind; 4] = [Kind::Node, Kind::Allocation, Kind::Job, Kind::Volume];

pub(crate) fn put_in_doubt(object: &mut Object, restore: &Restore) {
    match object {
        Object::Node(it) => node(it, restore),
        Object::Allocation(it) => allocation(it),
        Object::Job(it) => job(it, restore),
        Object::Volume(it) => volume(it),
        _ => {}
    }
}

fn node(node: &mut Node, restore: &Restore) {
    // A drain gets the time that it had left, or all that is on the node would be stopped at once.
    let deadline = node.spec.drain.as_mut().and_then(|drain| drain.deadline.as_mut());
    if let Some((deadline, taken_at)) = deadline.zip(restore.snapshot_taken_at) {
        *deadline = restore.at + deadline.since(taken_at);
    }
    node.status.strays.clear();
    node.status.strays_to_stop.clear();
    node.spec.fenced_silence = None;
    node.status.forgotten_work.clear();
    if matches!(node.liveness(), Liveness::Heard | Liveness::Held) {
        let message = "not heard since the restore";
        node.set_unconfirmed(message, restore.at);
        let status = &mut node.status;
        status.phase = NodePhase::Disconnected;
        status.agent_stopped = false;
        status
            .conditions
            .set(ConditionType::Ready, false, "Disconnected", message, restore.at);
    }
    // Also one that had yet to be heard, and so may have done anything since.
    node.status.awaiting_report = !node.spec.enrolment.is_empty();
    if node.status.awaiting_report {
        node.metadata
            .annotations
            .insert(Node::RESTORED_ANNOTATION, &restore.at.to_string());
    }
}

fn allocation(allocation: &mut Allocation) {
    let status = &mut allocation.status;
    if matches!(status.phase, Phase::Pending | Phase::Running) {
        status.phase = Phase::Unknown;
        status.message = "its node has not confirmed it since the restore".into();
        status.ready = false;
        status.tasks.clear();
        status.replacement = None;
    }
}

fn volume(Volume { status, .. }: &mut Volume) {
    // The nodes say which folders they have, and the scheduler follows them.
    if status.folder.is_some() {
        return;
    }
    status.conclude_call(CallOutcome {
        error: "unknown".into(),
        ..CallOutcome::default()
    });
    for node in status
        .attachments
        .iter()
        .map(|attachment| attachment.node.uid)
        .collect::<Vec<_>>()
    {
        status.doubt_mounts(node);
    }
    status.unconfirmed = status.phase != VolumePhase::Deleted;
}

/// The scheduler would soon say the same, but nobody may be told otherwise meanwhile.
fn job(job: &mut Job, restore: &Restore) {
    if std::mem::take(&mut job.status.running) > 0 {
        let message = "no node has confirmed its allocations since the restore";
        job.status
            .conditions
            .set(ConditionType::Ready, false, "Disconnected", message, restore.at);
    }
}
