//! The tasks of a process that runs controllers.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use orch_api::wire::{BATCH_PATH, Batch, BatchReply};
use orch_api::{ControllerName, Process};
use orch_client::{Client, ClientError, Feed, Request};
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::health::Health;
use super::log::log_writes;
use super::shared::Shared;
use super::{errands, membership};
use crate::engine::{Engine, Next, RequestKind};

const LEASE_TIMEOUT: Duration = Duration::from_secs(3);
const WORK_TIMEOUT: Duration = Duration::from_secs(20);
const PANIC_PAUSE: Duration = Duration::from_secs(1);
const SIGN_OFF_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Credentials {
    /// Reads for all of them.
    pub cache: Client,
    /// Each writes under its own identity.
    pub controllers: Vec<(ControllerName, Client)>,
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
        let changed = watch::Sender::new(());
        let health = health.clone();
        let shared = Arc::new(Shared {
            engine,
            changed,
            started: Instant::now(),
            process: process.clone(),
            health,
        });
        let mut tasks = JoinSet::new();
        let feed = Feed::new(credentials.cache.clone(), &ControllerName::kinds_watched_by(&names));
        tasks.spawn(follow(
            shared.clone(),
            feed.also(&ControllerName::kinds_also_watched_by(&names)),
        ));
        for (name, client) in &credentials.controllers {
            tasks.spawn(serve(shared.clone(), *name, client.clone()));
        }
        let ended = shutdown.run_until_cancelled(tasks.join_next()).await.flatten();
        tasks.shutdown().await;
        match ended {
            Some(Ok(refusal)) => return Err(refusal),
            // The engine contains the panics of a controller, so this is one of the loop that they share.
            Some(Err(_)) => {
                for name in &names {
                    shared.health.set(*name, false, "it panicked", None);
                }
            }
            None => break shared,
        }
        tracing::error!("the controllers start anew after a panic");
        // As another run, or it would go on with a term in which writes may still be on their way.
        process.run = orch_api::Uid::random();
        shutdown.run_until_cancelled(tokio::time::sleep(PANIC_PAUSE)).await;
    };
    sign_off(&shared, credentials.controllers).await;
    Ok(())
}

/// Gives up each lease, and marks each Member as stopped.
async fn sign_off(shared: &Shared, controllers: Vec<(ControllerName, Client)>) {
    let mut tasks = JoinSet::new();
    for (name, client) in controllers {
        let batches = [
            shared.engine.lock().resignation(name),
            Some(membership::mark_stopped(shared, name)),
        ];
        tasks.spawn(async move {
            for batch in batches.iter().flatten() {
                // If this fails, the lease runs out and the record is collected.
                drop(send(&client, batch, SIGN_OFF_TIMEOUT).await);
            }
        });
    }
    tasks.join_all().await;
}

/// A controller does nothing until the cluster has accepted its version.
async fn serve(shared: Arc<Shared>, name: ControllerName, client: Client) -> ClientError {
    let joined = SetOnce::new();
    let work = async {
        joined.wait().await;
        tokio::join!(drive_lease(&shared, name, &client), drive_work(&shared, name, &client)).0
    };
    tokio::select! {
        refusal = membership::announce(&shared, name, &client, &joined) => refusal,
        never = work => match never {},
    }
}

async fn send(client: &Client, batch: &Batch, timeout: Duration) -> Result<BatchReply, ClientError> {
    client
        .send(Request::post(BATCH_PATH).json(batch).timeout(timeout))
        .await?
        .json()
        .await
}

async fn follow(shared: Arc<Shared>, mut feed: Feed) -> ClientError {
    loop {
        let update = feed.next().await;
        shared.engine.lock().observed(update, shared.started.elapsed());
        shared.changed.send_replace(());
    }
}

/// Keeps the controller's lease.
async fn drive_lease(shared: &Shared, name: ControllerName, client: &Client) -> Infallible {
    let mut changed = shared.changed.subscribe();
    loop {
        changed.mark_unchanged();
        let next = shared.engine.lock().next(name, RequestKind::Lease, shared.clock());
        match next {
            Next::Send(batch) => shared.answered(name, RequestKind::Lease, send(client, &batch, LEASE_TIMEOUT).await),
            Next::Wait(until) => shared.wait(until, &mut changed).await,
        }
    }
}

/// Sends what the controller decides.
async fn drive_work(shared: &Arc<Shared>, name: ControllerName, client: &Client) -> Infallible {
    let mut changed = shared.changed.subscribe();
    let mut errands = JoinSet::new();
    loop {
        changed.mark_unchanged();
        let (next, spans) = {
            let mut engine = shared.engine.lock();
            (
                engine.next(name, RequestKind::Work, shared.clock()),
                engine.take_spans(name),
            )
        };
        while let Some(ended) = errands.try_join_next() {
            // Its subject would wait for ever.
            if let Some(panic) = ended.err().and_then(|error| error.try_into_panic().ok()) {
                std::panic::resume_unwind(panic);
            }
        }
        while let Some((id, errand)) = { shared.engine.lock().next_errand(name) } {
            let (shared, client) = (shared.clone(), client.clone());
            errands.spawn(async move {
                let outcome = errands::run(&client, errand).await;
                shared
                    .engine
                    .lock()
                    .errand_ended(name, id, outcome, shared.started.elapsed());
                shared.changed.send_replace(());
            });
        }
        match next {
            Next::Send(batch) => {
                let answer = send(client, &batch, WORK_TIMEOUT).await;
                log_writes(name, &batch, &spans, &answer);
                shared.answered(name, RequestKind::Work, answer);
            }
            Next::Wait(until) => shared.wait(until, &mut changed).await,
        }
    }
}
