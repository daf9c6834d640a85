//! What a server writes by itself: its Member, which says that it is alive, and its heartbeat summaries.

use std::sync::Arc;
use std::time::Duration;

use orch_api::wire::{Action, Write};
use orch_api::{Kind, Member, MemberSpec, Reason, Resource, Span, Status, Time};
use tokio::time::{sleep, timeout};

use crate::compaction::CompactionStatus;
use crate::heartbeats::Heartbeats;
use crate::keyring::Keys;
use crate::peers::Peers;
use crate::reader::Reader;
use crate::trust::Trust;
use crate::writer::Writer;

const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
const SUMMARY_INTERVAL: Duration = Duration::from_millis(125);
const LEAVING_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Membership {
    pub(crate) member: Member,
    pub(crate) reader: Arc<Reader>,
    pub(crate) writer: Arc<Writer>,
    pub(crate) heartbeats: Arc<Heartbeats>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) keys: Arc<Keys>,
    pub(crate) trust: Arc<Trust>,
    pub(crate) compaction: Arc<CompactionStatus>,
}

impl Membership {
    pub(crate) async fn renew(&self) -> Result<(), Status> {
        let write = self.renewal();
        self.writer.as_server().one(write).await?;
        self.heartbeats.note_renewal();
        Ok(())
    }

    fn renewal(&self) -> Write {
        let state = self.reader.state();
        self.peers.refresh_header(&state);
        let stored = state.object::<Member>(&self.member.metadata.key());
        let (_, unknown) = state.unknown();
        let spec = MemberSpec {
            url: self.peers.own_url.to_string(),
            heartbeat_ttl: Some(Span(self.heartbeats.ttl(&state))),
            wrapping_keys: self.keys.wrapping_key_ids(),
            held_keys: self.trust.held_keys(),
            root_key_problem: self.keys.file_problem(),
            keys: self.trust.in_use(),
            unknown,
            failure: self.compaction.failure().unwrap_or_default(),
            renewed_at: Some(Time::now()),
            renewals: stored.as_ref().map_or(0, |stored| stored.spec.renewals.wrapping_add(1)),
            ..self.member.spec.clone()
        };
        match stored {
            Some(stored) => Write::update(&Member { spec, ..stored }.within(state.cluster_version())),
            None => Write::create(
                &Member {
                    spec,
                    ..self.member.clone()
                }
                .within(state.cluster_version()),
            ),
        }
    }

    /// A server that cannot store its summaries stops renewing too, or `heartbeat-expiry` would trust old ones.
    /// Returns only if the cluster has moved on while this server was away.
    pub(crate) async fn keep_renewing(&self) -> Status {
        let mut renewed = self.heartbeats.uptime();
        let mut is_failing = false;
        let mut logged = Vec::new();
        loop {
            let now = self.heartbeats.uptime();
            let mut outcome = self.reader.readiness.check();
            if outcome.is_ok() {
                outcome = self.store_summaries(now).await;
            }
            if outcome.is_ok() && now >= renewed + RENEWAL_INTERVAL {
                outcome = self.renew().await;
                renewed = now;
                self.log_unknown_records(&mut logged);
                is_failing &= outcome.is_err();
            }
            if let Err(status) = outcome {
                if status.reason == Reason::Outdated {
                    return status;
                }
                if !is_failing && status.reason != Reason::ServiceUnavailable {
                    tracing::warn!(%status, "cannot store which nodes this server hears");
                }
                is_failing = true;
                // A full store is full for every server, so sending agents elsewhere would help nobody.
                if status.reason == Reason::StoreFull {
                    self.heartbeats.note_renewal();
                }
            }
            // A new node is announced at once, but a crowd of them in a few writes.
            sleep(SUMMARY_INTERVAL / 8).await;
            drop(timeout(SUMMARY_INTERVAL, self.heartbeats.summary_due()).await);
        }
    }

    fn log_unknown_records(&self, logged: &mut Vec<String>) {
        let (count, first) = self.reader.state().unknown();
        for record in first.iter().filter(|record| !logged.contains(record)) {
            tracing::warn!(
                record,
                count,
                "the store holds something that this release does not know; it is left as it is"
            );
        }
        *logged = first;
    }

    async fn store_summaries(&self, now: Duration) -> Result<(), Status> {
        let writes = self.heartbeats.summarize(&self.reader.state(), now);
        if writes.is_empty() {
            return Ok(());
        }
        let transactions: Vec<_> = writes.into_iter().map(|write| vec![write]).collect();
        for result in self.writer.as_server().all(&transactions).await {
            result?;
        }
        // Rewriting thousands of names for each arrival would fill the store's history.
        if transactions.len() > 2 {
            sleep(SUMMARY_INTERVAL).await;
        }
        self.reader.catch_up().await
    }

    /// Marks the Member as stopped. If that fails, the record merely counts for longer.
    pub(crate) async fn leave(&self) {
        let stopped = serde_json::json!({"spec": {"stopped": true}});
        let write = Write::new(Action::Patch, Kind::Member, self.member.metadata.key(), &stopped);
        drop(timeout(LEAVING_TIMEOUT, self.writer.as_server().one(write)).await);
    }
}
