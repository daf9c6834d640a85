//! Runs the duties of one session after another.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{CallServer, Enroller, FeedReader, NodeReporter, events, heartbeat, reports};
use crate::health::SharedHealth;
use crate::session::{Session, Sessions};
use crate::spawner::Spawner;
use crate::table::SharedTable;

/// A stopping agent does not wait long for an API that is away.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Connection {
    pub enroller: Enroller,
    /// For the parts that use the API.
    pub sessions: watch::Sender<Option<Session>>,
    pub table: SharedTable,
    pub health: SharedHealth,
    pub feed: Arc<FeedReader>,
    pub node_reporter: Arc<NodeReporter>,
    pub calls: Arc<CallServer>,
    pub spawner: Spawner,
}

impl Connection {
    /// Never returns.
    pub(crate) async fn run(mut self) {
        let mut session = self.enroller.first_session().await;
        let mut labelled = None;
        loop {
            self.table.lock().await_list();
            self.sessions.send_replace(Some(session.clone()));
            let introduced = CancellationToken::new();
            // Flags are applied once to each Node, so that a renewal does not undo what an administrator changed since.
            let needs_labels = labelled != Some(session.node_uid);
            let mut duties = self.begin_duties(&session, needs_labels, &introduced);
            let next = self.enroller.next_session(&session).await;
            duties.shutdown().await;
            if introduced.is_cancelled() {
                labelled = Some(session.node_uid);
            }
            session = match next {
                Some(next) => next,
                None => {
                    self.sessions.send_replace(None);
                    self.table.lock().await_list();
                    self.enroller.new_session().await
                }
            };
        }
    }

    fn begin_duties(
        &self,
        session: &Session,
        needs_labels: bool,
        introduced: &CancellationToken,
    ) -> JoinSet<Option<()>> {
        let Self { spawner, table, .. } = self;
        let mut duties = JoinSet::new();
        duties.spawn(spawner.bind(self.feed.clone().follow(session.clone())));
        duties.spawn(
            spawner.bind(
                self.node_reporter
                    .clone()
                    .report(session.clone(), needs_labels, introduced.clone()),
            ),
        );
        duties.spawn(spawner.bind(heartbeat::beat(
            self.health.clone(),
            session.clone(),
            introduced.clone(),
        )));
        duties.spawn(spawner.bind(reports::report(table.clone(), session.clone())));
        duties.spawn(spawner.bind(events::send(
            table.clone(),
            self.enroller.node().clone(),
            session.clone(),
        )));
        duties.spawn(spawner.bind(self.calls.clone().answer(session.clone())));
        duties
    }
}

/// Tells the cluster that the agent stops while its tasks run on.
pub(crate) async fn take_leave(sessions: &Sessions) {
    let Some(session) = sessions.borrow().clone() else {
        return;
    };
    if let Err(error) = session
        .patch_node("/status", &json!({"status": {"agentStopped": true}}), FAREWELL_TIMEOUT)
        .await
    {
        tracing::warn!("cannot tell the cluster that the agent is stopping: {error}");
    }
}
