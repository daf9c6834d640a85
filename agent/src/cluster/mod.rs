//! Everything that talks to the API. Each credential gets one session, whose duties run as separate tasks.

mod calls;
mod events;
mod feed;
mod heartbeat;
mod marks;
mod membership;
mod node_status;
mod reports;
mod session;

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub(crate) use self::membership::Membership;
pub(crate) use self::session::{REQUEST_TIMEOUT, Session};
use crate::agent::Agent;

/// A stopping agent does not wait long for an API that is away.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

/// Never returns.
pub(crate) async fn take_part(agent: Arc<Agent>, mut membership: Membership) {
    let mut session = membership.first_session(&agent).await;
    let mut marked = None;
    loop {
        agent.ledger.book().await_list();
        agent.session.send_replace(Some(session.clone()));
        let introduced = CancellationToken::new();
        // Flags are applied once to each Node, so that a renewal does not undo what an administrator changed since.
        let needs_marks = marked != Some(session.node_uid);
        let mut duties = JoinSet::new();
        duties.spawn(agent.bind(feed::follow(agent.clone(), session.clone())));
        duties.spawn(agent.bind(node_status::report(agent.clone(), session.clone(), needs_marks, introduced.clone())));
        duties.spawn(agent.bind(heartbeat::beat(agent.clone(), session.clone(), introduced.clone())));
        duties.spawn(agent.bind(reports::report(agent.clone(), session.clone())));
        duties.spawn(agent.bind(events::send(agent.clone(), session.clone())));
        duties.spawn(agent.bind(calls::answer(agent.clone(), session.clone())));
        let next = membership.next_session(&agent, &session).await;
        duties.shutdown().await;
        if introduced.is_cancelled() {
            marked = Some(session.node_uid);
        }
        session = match next {
            Some(next) => next,
            None => {
                agent.session.send_replace(None);
                agent.ledger.book().await_list();
                membership.new_session(&agent).await
            }
        };
    }
}

/// Tells the cluster that the agent stops while its tasks run on.
pub(crate) async fn take_leave(agent: &Agent) {
    let Some(session) = agent.session.borrow().clone() else { return };
    if let Err(error) =
        session.patch_node("/status", &json!({"status": {"agentStopped": true}}), FAREWELL_TIMEOUT).await
    {
        tracing::warn!("cannot tell the cluster that the agent is stopping: {error}");
    }
}
