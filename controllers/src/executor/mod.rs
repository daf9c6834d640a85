//! Connects the engine to the API and to real clocks. It chooses nothing.

mod health;
mod membership;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use orch_api::wire::{BATCH_PATH, Batch, BatchReply};
use orch_api::{ControllerName, Process, Time};
use orch_client::{Client, ClientError, Feed, Request};
use parking_lot::Mutex;
use tokio::sync::{SetOnce, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

pub use self::health::Health;
use crate::{Clock, Engine, Lane, Next};

const LEASE_TIMEOUT: Duration = Duration::from_secs(3);
const WORK_TIMEOUT: Duration = Duration::from_secs(20);
const PANIC_PAUSE: Duration = Duration::from_secs(1);
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Credentials {
    /// Reads for all of them.
    pub cache: Client,
    /// Each writes under its own identity.
    pub controllers: Vec<(ControllerName, Client)>,
}

struct Shared {
    engine: Mutex<Engine>,
    /// Signals that the engine has taken an update or an answer.
    changed: watch::Sender<()>,
    started: Instant,
    process: Process,
    health: Health,
}

/// Runs until `shutdown`, then hands its leases over. It gives up only if it is older than the cluster's version.
pub async fn run(
    credentials: Credentials,
    mut process: Process,
    health: Health,
    is_scheduler_on_trial: bool,
    shutdown: CancellationToken,
) -> Result<(), ClientError> {
    let names: Vec<_> = credentials.controllers.iter().map(|(name, _)| *name).collect();
    let shared = loop {
        let engine = Mutex::new(Engine::new(&names, &process, fastrand::u64(..)));
        if is_scheduler_on_trial {
            engine.lock().put_scheduler_on_trial();
        }
        let (changed, health) = (watch::Sender::new(()), health.clone());
        let shared = Arc::new(Shared { engine, changed, started: Instant::now(), process: process.clone(), health });
        let mut tasks = JoinSet::new();
        let feed = Feed::new(credentials.cache.clone(), &ControllerName::kinds_watched_by(&names));
        tasks.spawn(follow(shared.clone(), feed.also(&ControllerName::kinds_also_watched_by(&names))));
        for (name, client) in &credentials.controllers {
            tasks.spawn(serve(shared.clone(), *name, client.clone()));
        }
        let ended = shutdown.run_until_cancelled(tasks.join_next()).await.flatten();
        tasks.shutdown().await;
        match ended {
            Some(Ok(refusal)) => return Err(refusal),
            // The engine contains the panics of a controller, so this is one of the loop that they share.
            Some(Err(_)) => names.iter().for_each(|name| shared.health.set(*name, false, "it panicked", None)),
            None => break shared,
        }
        tracing::error!("the controllers start anew after a panic");
        // As another run, or it would go on with a term in which writes may still be on their way.
        process.run = orch_api::Uid::random();
        shutdown.run_until_cancelled(tokio::time::sleep(PANIC_PAUSE)).await;
    };
    let mut tasks = JoinSet::new();
    for (name, client) in credentials.controllers {
        let farewells = [shared.engine.lock().resignation(name), Some(membership::farewell(&shared, name))];
        tasks.spawn(async move {
            for batch in farewells.iter().flatten() {
                // If this fails, the lease runs out and the record is collected.
                drop(send(&client, batch, FAREWELL_TIMEOUT).await);
            }
        });
    }
    tasks.join_all().await;
    Ok(())
}

/// A controller does nothing until the cluster has accepted its version.
async fn serve(shared: Arc<Shared>, name: ControllerName, client: Client) -> ClientError {
    let joined = SetOnce::new();
    let work = async {
        joined.wait().await;
        tokio::join!(drive(&shared, name, Lane::Lease, &client), drive(&shared, name, Lane::Work, &client)).0
    };
    tokio::select! {
        refusal = membership::announce(&shared, name, &client, &joined) => refusal,
        never = work => match never {},
    }
}

async fn send(client: &Client, batch: &Batch, timeout: Duration) -> Result<BatchReply, ClientError> {
    client.send(Request::post(BATCH_PATH).json(batch).timeout(timeout)).await?.json().await
}

async fn follow(shared: Arc<Shared>, mut feed: Feed) -> ClientError {
    loop {
        let update = feed.next().await;
        shared.engine.lock().observed(update, shared.started.elapsed());
        shared.changed.send_replace(());
    }
}

async fn drive(shared: &Shared, name: ControllerName, lane: Lane, client: &Client) -> Infallible {
    let mut changed = shared.changed.subscribe();
    loop {
        changed.mark_unchanged();
        let next =
            shared.engine.lock().next(name, lane, Clock { wall: Time::now(), monotonic: shared.started.elapsed() });
        match next {
            Next::Send(batch) => {
                let answer = send(client, &batch, if lane == Lane::Lease { LEASE_TIMEOUT } else { WORK_TIMEOUT }).await;
                if lane == Lane::Work {
                    log(name, &batch, &answer);
                }
                shared.engine.lock().answered(name, lane, answer, shared.started.elapsed());
                shared.changed.send_replace(());
            }
            Next::Wait(Some(until)) => drop(timeout_at(shared.started + until, changed.changed()).await),
            Next::Wait(None) => drop(changed.changed().await),
        }
    }
}

fn log(controller: ControllerName, batch: &Batch, answer: &Result<BatchReply, ClientError>) {
    let reply = match answer {
        Ok(reply) => reply,
        Err(error) => return tracing::debug!(%controller, %error, "a batch failed"),
    };
    for (writes, failure) in batch.transactions.iter().zip(&reply.failures) {
        for write in writes {
            tracing::debug!(%controller, action = ?write.action, kind = ?write.resource, key = %write.key, ?failure, "wrote");
            if let (orch_api::wire::Action::Create, orch_api::Kind::Event, Some(body), None) =
                (write.action, write.resource, &write.body, failure)
                && let Ok(event) = serde_json::from_str::<orch_api::Event>(body.get())
            {
                tracing::warn!(%controller, object = event.involved_object.name, reason = event.reason, "{}", event.message);
            }
        }
    }
}
