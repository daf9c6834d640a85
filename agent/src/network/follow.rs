//! Hears from the API what the node's tasks may reach, and keeps the node's Subnet true.

use std::sync::Arc;
use std::time::Duration;

use orch_api::wire::network::Update;
use orch_api::{Subnet, V0_2};
use orch_backoff::Backoff;
use orch_client::{ClientError, Request};
use tokio::time::{sleep, timeout};

use super::handle::Network;
use super::journal::Entry;
use super::probes::all_peers_answer;
use crate::causes::RetryLog;
use crate::session::{REQUEST_TIMEOUT, Session, Sessions};

/// The server sends a line at least every 20 s, so a longer silence is a dead stream.
const LONGEST_SILENCE: Duration = Duration::from_secs(45);
const ROTATION_RETRY: Duration = Duration::from_secs(600);

/// Ends at once on a node that cannot have the network.
pub(crate) async fn follow(network: Arc<Network>, mut sessions: Sessions) {
    while network.has_worker() {
        let session = sessions.borrow_and_update().clone();
        let working = async {
            let Some(session) = session else { return };
            let mut changes = network.table.changes();
            while *network.table.lock().cluster_version() < V0_2 {
                let _ = changes.changed().await;
            }
            tokio::join!(
                keep_trying("follow the service network", &session, || listen(&network, &session)),
                keep_trying("claim a subnet", &session, || claim(&network, &session)),
                rotate_keys(&network),
            );
        };
        tokio::select! {
            () = async { working.await; std::future::pending().await } => {}
            changed = sessions.changed() => if changed.is_err() { return },
        }
    }
}

async fn keep_trying<F: Future<Output = Result<(), ClientError>>>(
    action: &str,
    session: &Session,
    work: impl Fn() -> F,
) {
    let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
    let mut retry_log = RetryLog::default();
    loop {
        let began = tokio::time::Instant::now();
        if let Err(error) = work().await {
            session.note(&error);
            // The heartbeat already speaks of an API that is away.
            if !error.is_transient() {
                retry_log.failed(action, &error);
            }
        }
        if began.elapsed() > REQUEST_TIMEOUT {
            backoff.reset();
        }
        backoff.wait().await;
    }
}

fn path(session: &Session) -> String {
    format!("{}/network", session.node_path)
}

async fn listen(network: &Network, session: &Session) -> Result<(), ClientError> {
    let mut stream = session
        .client
        .send(Request::get(path(session)).timeout(REQUEST_TIMEOUT))
        .await?;
    while let Some(line) = timeout(LONGEST_SILENCE, stream.line()).await.unwrap_or(Ok(None))? {
        if line.trim_ascii().is_empty() {
            continue;
        }
        let update: Update =
            serde_json::from_slice(&line).map_err(|error| ClientError::Malformed(error.to_string()))?;
        let cluster_id = session.cluster_id;
        let is_of_other = |own: orch_api::Uid| own != cluster_id && !session.replaced_clusters.contains(&own);
        let keeps_former = update.reset
            && network
                .table
                .lock()
                .rows()
                .any(|row| is_of_other(row.assignment.cluster_id));
        let entry = Entry {
            cluster_id,
            keeps_former,
            update,
        };
        network.change(|worker| worker.known.learn(entry)).await;
    }
    Ok(())
}

/// It claims again whenever what it wants or what the cluster shows has changed, and the two differ.
async fn claim(network: &Network, session: &Session) -> Result<(), ClientError> {
    let mut status = network.status.clone();
    let mut answered = None;
    loop {
        let (claim, shown) = {
            let status = status.borrow_and_update();
            (status.summary.claim.clone(), status.summary.shown.clone())
        };
        let state = Some((claim.clone(), shown.clone()));
        if let Some(claim) = claim
            && answered != state
            && !shown.is_some_and(|it| {
                (Some(it.subnet), it.endpoint, &it.public_key) == (claim.held, claim.endpoint, &claim.public_key)
            })
        {
            let request = Request::post(path(session))
                .json(&claim)
                .repeatable()
                .timeout(REQUEST_TIMEOUT);
            let outcome = session.ask::<Subnet>(request).await;
            let refusal = outcome.as_ref().err().map(ToString::to_string);
            network.change(|worker| worker.claim_refusal = refusal).await;
            let Subnet { spec, .. } = outcome?;
            network
                .change(move |worker| drop(worker.known.confirm(spec.cidr, &spec.public_key)))
                .await;
        }
        answered = state;
        if status.changed().await.is_err() {
            return Ok(());
        }
    }
}

/// A peer whose agent is away would keep the old key, and so lose its tunnel.
async fn rotate_keys(network: &Network) {
    let mut status = network.status.clone();
    while status
        .wait_for(|status| status.summary.key_is_old && status.summary.router.is_some())
        .await
        .is_ok()
    {
        if all_peers_answer(network).await {
            network.change(|worker| drop(worker.known.begin_rotation())).await;
        }
        sleep(ROTATION_RETRY).await;
    }
}
