//! Makes a controller's state visible: in its Member, in events, in the log and in its process's health.

use std::convert::Infallible;
use std::time::Duration;

use orch_api::wire::{Action, Batch, Write};
use orch_api::{ControllerName, Event, Kind, Member, Reason, Release, Resource, Time, Uid};
use orch_client::{Client, ClientError};
use serde_json::json;
use tokio::sync::SetOnce;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::shared::Shared;

const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A failure that comes and goes must not flood the store.
const EVENT_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Default, PartialEq)]
struct MemberState {
    is_leader: bool,
    failure: String,
    unknown: Vec<String>,
}

/// Sets `joined` once the cluster has accepted the member. Returns only if that is refused for its version.
pub(super) async fn announce(
    shared: &Shared,
    name: ControllerName,
    client: &Client,
    joined: &SetOnce<()>,
) -> ClientError {
    let (sender, receiver) = watch::channel(MemberState::default());
    // Apart, since the probes must tell of a failure while the API cannot be told.
    tokio::select! {
        never = track(shared, name, sender, joined) => match never {},
        refusal = publish(shared, name, client, receiver, joined) => refusal,
    }
}

async fn track(
    shared: &Shared,
    controller: ControllerName,
    state: watch::Sender<MemberState>,
    joined: &SetOnce<()>,
) -> Infallible {
    let mut changed = shared.changed.subscribe();
    let mut shown = None;
    loop {
        let (now, unreadiness) = {
            let engine = shared.engine.lock();
            let failure = engine
                .failure(controller, shared.started.elapsed())
                .map(ToString::to_string);
            let is_leader = engine.is_leader(controller);
            let unknown = engine.unknown();
            let now = MemberState {
                is_leader,
                failure: failure.unwrap_or_default(),
                unknown,
            };
            (
                now,
                if joined.initialized() {
                    engine.unreadiness(controller)
                } else {
                    Some("it has yet to join")
                },
            )
        };
        let before = state.borrow().clone();
        if shown.replace(unreadiness) != Some(unreadiness) || now != before {
            shared.health.set(controller, now.is_leader, &now.failure, unreadiness);
        }
        if now != before {
            match (before.failure.is_empty(), now.failure.is_empty()) {
                (true, false) => tracing::error!(%controller, cause = now.failure, "failing, and will keep trying"),
                (false, true) => tracing::info!(%controller, "working again"),
                _ => {}
            }
            if now.is_leader != before.is_leader {
                tracing::info!(%controller, "{}", if now.is_leader { "leading" } else { "no longer leading" });
            }
            for object in now
                .unknown
                .iter()
                .filter(|object| now.is_leader && !before.unknown.contains(object))
            {
                tracing::warn!(%controller, object, "this release cannot read an object, and leaves it as it is");
            }
            state.send_replace(now);
        }
        drop(timeout(Duration::from_secs(1), changed.changed()).await);
    }
}

async fn publish(
    shared: &Shared,
    name: ControllerName,
    client: &Client,
    mut state: watch::Receiver<MemberState>,
    joined: &SetOnce<()>,
) -> ClientError {
    let mut member = Member::new(name.as_str(), &shared.process);
    let mut next_event = Instant::now();
    loop {
        let MemberState {
            is_leader,
            failure,
            unknown,
        } = state.borrow_and_update().clone();
        member.spec.leader = is_leader;
        member.spec.failure = failure;
        member.spec.unknown = unknown;
        let version = shared.engine.lock().cluster_version().clone();
        member.spec.renewed_at = Some(Time::now());
        member.spec.keys = client.keys();
        member.spec.renewals += 1;
        let stored = match store(client, &member, &version).await {
            Ok(stored) => stored,
            Err(refusal) if refusal.reason() == Some(Reason::Outdated) => return refusal,
            Err(_) => {
                sleep(RETRY_INTERVAL).await;
                continue;
            }
        };
        joined.set(()).ok();
        if !member.spec.failure.is_empty() && Instant::now() >= next_event {
            let message = format!("{name} cannot do its job: {}", member.spec.failure);
            let event = Event::warning(
                &stored,
                "ControllerFailing",
                message,
                name.as_str(),
                Time::now(),
                Uid::random(),
            );
            if client.create(&event).await.is_ok() {
                next_event = Instant::now() + EVENT_INTERVAL;
            }
        }
        drop(timeout(RENEWAL_INTERVAL, state.changed()).await);
    }
}

/// Does not rely on the feed, which may be the very thing that is refused.
async fn store(client: &Client, member: &Member, version: &Release) -> Result<Member, ClientError> {
    let spec = &member.spec;
    let mut patch = json!({"spec": {
        "leader": spec.leader, "failure": spec.failure, "unknown": spec.unknown,
        "renewedAt": spec.renewed_at, "renewals": spec.renewals,
        "keys": {"tokenKey": spec.keys.token_key, "authority": spec.keys.authority},
    }});
    Kind::Member.withhold(&mut patch, version);
    match client.patch(&member.metadata.key(), &patch).await {
        Err(error) if error.reason() == Some(Reason::NotFound) => client.create(&member.clone().within(version)).await,
        outcome => outcome,
    }
}

pub(super) fn mark_stopped(shared: &Shared, name: ControllerName) -> Batch {
    let key = Member::new(name.as_str(), &shared.process).metadata.key();
    let stopped = json!({"spec": {"stopped": true, "leader": false}});
    Batch {
        fence: None,
        transactions: vec![vec![Write::new(Action::Patch, Kind::Member, key, &stopped)]],
    }
}
