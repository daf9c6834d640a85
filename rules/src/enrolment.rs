//! Which Node an enrolling agent becomes.

use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{Kind, Liveness, Node, NodeSpec, ObjectKey, ObjectMeta, Reason, Status, Time, Uid};

use crate::{Hearing, State};

/// How long a node that has enrolled keeps its name before its first heartbeat.
const FIRST_HEARTBEAT_GRACE: Duration = Duration::from_secs(30);

pub enum EnrolmentStep {
    Enrolled(Uid),
    /// Make this write, then ask again.
    Write(Write),
}

pub fn enrolment_step(
    state: &State,
    hearing: &mut Hearing,
    name: &str,
    secret_hash: &str,
    now: Time,
    monotonic: Duration,
) -> Result<EnrolmentStep, Status> {
    let key = ObjectKey::global(name);
    let Some(mut node) = state.object::<Node>(&key) else {
        let spec = NodeSpec { enrolment: secret_hash.into(), ..NodeSpec::default() };
        return Ok(EnrolmentStep::Write(Write::create(&Node {
            metadata: ObjectMeta::named(key),
            spec,
            ..Node::default()
        })));
    };
    if node.spec.enrolment == secret_hash {
        return Ok(EnrolmentStep::Enrolled(node.metadata.uid));
    }
    let taken = Status::about(Reason::Conflict, Kind::Node, name, "is in use by another agent that is alive");
    match node.liveness() {
        // An administrator prepared it, perhaps with labels.
        Liveness::NeverHeard if node.spec.enrolment.is_empty() => {
            node.spec.enrolment = secret_hash.into();
            Ok(EnrolmentStep::Write(Write::update(&node)))
        }
        Liveness::NeverHeard
            if now.since(node.metadata.creation_timestamp.unwrap_or_default()) < FIRST_HEARTBEAT_GRACE =>
        {
            Err(taken)
        }
        Liveness::Heard => Err(taken),
        // Its silence may be the control plane's, and the newcomer merely the first to get through again.
        Liveness::Held if !hearing.claim(name.into(), state, monotonic) => Err(taken),
        // The newcomer gets a new uid, and so inherits nothing.
        _ => Ok(EnrolmentStep::Write(Write::delete(&node))),
    }
}
