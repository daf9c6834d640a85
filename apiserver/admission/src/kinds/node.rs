//! What is particular to a write of a Node.

use orch_api::{Identity, Kind, Liveness, Node, Reason, Status};

use crate::context::Context;

pub(crate) fn settle(context: &Context, old: &Node, new: &mut Node) -> Result<(), Status> {
    if let Identity::Node { .. } = context.caller {
        let was = &old.status;
        let is = &new.status;
        if (was.phase, &was.conditions, &was.strays_to_stop) != (is.phase, &is.conditions, &is.strays_to_stop)
            || was.failing_starts != is.failing_starts
            || (&old.spec.enrolment, &old.metadata.annotations) != (&new.spec.enrolment, &new.metadata.annotations)
        {
            return Err(beyond_report(Kind::Node, &new.metadata.name));
        }
        if was.awaiting_report && !is.awaiting_report {
            require_heard(old)?;
        }
        // At any other time, it would be a way to keep any job from running.
        if !old.is_unaccounted_for() {
            new.status
                .forgotten_work
                .retain(|work| old.status.forgotten_work.contains(work));
        }
    }
    // An administrator who replaces the spec to change a taint does not mean to disown the agent.
    if new.spec.enrolment.is_empty() {
        new.spec.enrolment.clone_from(&old.spec.enrolment);
    }
    // Nor to bring back credentials that were revoked.
    if let Some(at) = old.metadata.annotations.get(Node::REVOKED_ANNOTATION) {
        new.metadata.annotations.insert(Node::REVOKED_ANNOTATION, at);
    }
    new.status.awaiting_report |= new.spec.enrolment != old.spec.enrolment;
    if !new.status.awaiting_report {
        new.metadata.annotations.remove(Node::RESTORED_ANNOTATION);
    }
    Ok(())
}

/// Otherwise the agent and `node-lifecycle` would undo each other's writes for as long as the node counts as silent.
pub(crate) fn require_heard(node: &Node) -> Result<(), Status> {
    if matches!(node.liveness(), Liveness::Held | Liveness::Expired) {
        return Err(Status::about(
            Reason::Conflict,
            Kind::Node,
            &node.metadata.name,
            "counts as silent; report once it is heard",
        ));
    }
    Ok(())
}

pub(crate) fn beyond_report(kind: Kind, name: &str) -> Status {
    Status::about(Reason::Forbidden, kind, name, "has fields that a node may not set")
}
