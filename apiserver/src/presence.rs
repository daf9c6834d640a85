//! What a server writes by itself: that it is alive, and which nodes it hears.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use orch_api::wire::Write;
use orch_api::{Member, MemberSpec, Reason, Resource, Span, Status, Time};
use orch_store::{Compaction, Compactor};
use tokio::time::{sleep, timeout};

use crate::server::Server;
use crate::writer::Writer;

const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
const SUMMARY_INTERVAL: Duration = Duration::from_millis(125);
/// The store keeps between one and two of these of history, which only other API servers follow.
const COMPACTION_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) async fn create_built_ins(server: &Server) -> Result<(), Status> {
    let outdated = orch_admission::outdated_roles(&server.cache.read());
    for write in outdated {
        match Writer::internal(server).one(write).await {
            Err(status) if may_pass(&status) => return Err(status),
            // Another server or an administrator may get there first.
            Err(status) => tracing::warn!(%status, "cannot update a built-in role"),
            Ok(_) => {}
        }
    }
    let writes: Vec<_> =
        orch_admission::missing_built_ins(&server.cache.read()).into_iter().map(|write| vec![write]).collect();
    let mut failures = Writer::internal(server).all(&writes).await.into_iter().filter_map(Result::err);
    failures.find(|status| status.reason != Reason::AlreadyExists).map_or(Ok(()), Err)
}

/// For a server that has started on a full store.
pub(crate) async fn create_built_ins_once_there_is_room(server: &Server) {
    while let Err(status) = create_built_ins(server).await {
        if !may_pass(&status) {
            return tracing::error!(%status, "cannot write the built-in objects");
        }
        sleep(RENEWAL_INTERVAL).await;
    }
}

fn may_pass(status: &Status) -> bool {
    matches!(status.reason, Reason::ServiceUnavailable | Reason::Timeout | Reason::StoreFull)
}

pub(crate) async fn renew(server: &Server, member: &Member) -> Result<(), Status> {
    let write = {
        let state = server.cache.read();
        let stored = state.object::<Member>(&member.metadata.key());
        let spec = MemberSpec {
            url: server.url.to_string(),
            heartbeat_ttl: Some(Span(server.hearing.lock().ttl(&state))),
            wrapping_keys: server.keys.wrapping_key_ids(),
            unknown: state.unknown().1,
            failure: server.compaction_failure.lock().clone().unwrap_or_default(),
            renewed_at: Some(Time::now()),
            renewals: stored.as_ref().map_or(0, |stored| stored.spec.renewals.wrapping_add(1)),
            ..member.spec.clone()
        };
        let urls: BTreeSet<_> = server.other_servers(&state).chain([spec.url.clone()]).collect();
        *server.peers.lock() = Vec::from_iter(urls).join(",").try_into().ok();
        match stored {
            Some(stored) => Write::update(&Member { spec, ..stored }.within(state.cluster_version())),
            None => Write::create(&Member { spec, ..member.clone() }.within(state.cluster_version())),
        }
    };
    Writer::internal(server).one(write).await?;
    *server.renewed_at.lock() = Instant::now();
    Ok(())
}

impl Server {
    pub(crate) fn other_servers(&self, state: &orch_admission::State) -> impl Iterator<Item = String> + use<> {
        let own = self.url.to_string();
        let members = state.objects::<Member>().into_iter().filter(Member::is_api_server);
        members.map(|member| member.spec.url).filter(move |url| *url != own)
    }
}

/// A server that cannot store its summaries stops renewing too, or `heartbeat-expiry` would trust old ones.
/// Returns only if the cluster has moved on while this server was away.
pub(crate) async fn announce(server: &Server, member: &Member) -> Status {
    let mut renewed = server.started.elapsed();
    let (mut failing, mut logged) = (false, Vec::new());
    loop {
        let now = server.started.elapsed();
        let mut outcome = server.readiness.check();
        if outcome.is_ok() {
            outcome = summarize(server, now).await;
        }
        if outcome.is_ok() && now >= renewed + RENEWAL_INTERVAL {
            outcome = renew(server, member).await;
            renewed = now;
            log_unknown(server, &mut logged);
            failing &= outcome.is_err();
        }
        if let Err(status @ Status { reason: Reason::Outdated, .. }) = outcome {
            return status;
        }
        if let Err(status) = &outcome
            && !failing
            && status.reason != Reason::ServiceUnavailable
        {
            tracing::warn!(%status, "cannot store which nodes this server hears");
        }
        failing |= outcome.is_err();
        // A full store is full for every server, so sending agents elsewhere would help nobody.
        if outcome.is_err_and(|status| status.reason == Reason::StoreFull) {
            *server.renewed_at.lock() = Instant::now();
        }
        // A new node is announced at once, but a crowd of them in a few writes.
        sleep(SUMMARY_INTERVAL / 8).await;
        drop(timeout(SUMMARY_INTERVAL, server.summary_due.notified()).await);
    }
}

fn log_unknown(server: &Server, logged: &mut Vec<String>) {
    let (count, first) = server.cache.read().unknown();
    for record in first.iter().filter(|record| !logged.contains(record)) {
        tracing::warn!(record, count, "the store holds something that this release does not know; it is left as it is");
    }
    *logged = first;
}

async fn summarize(server: &Server, now: Duration) -> Result<(), Status> {
    let writes = {
        let state = server.cache.read();
        server.hearing.lock().summarize(&state, now)
    };
    if writes.is_empty() {
        return Ok(());
    }
    let transactions: Vec<_> = writes.into_iter().map(|write| vec![write]).collect();
    Writer::internal(server).all(&transactions).await.into_iter().try_for_each(|result| result.map(drop))?;
    // Rewriting thousands of names for each arrival would fill the store's history.
    sleep(SUMMARY_INTERVAL * u32::from(transactions.len() > 2)).await;
    server.catch_up().await
}

pub(crate) async fn compact(server: &Server, policy: Compaction) {
    let mut compactor = Compactor::new(server.store.clone(), policy);
    loop {
        match compactor.round().await {
            Ok(failure) => {
                let before = std::mem::replace(&mut *server.compaction_failure.lock(), failure.clone());
                if let Some(failure) = failure.filter(|failure| before.as_ref() != Some(failure)) {
                    tracing::error!("{failure}");
                }
            }
            Err(error) => tracing::warn!(%error, "cannot compact the store"),
        }
        sleep(COMPACTION_INTERVAL).await;
    }
}
