//! Chooses the member to talk to, and decides when a call on it is lost.
//!
//! The only proof that a member works is that it answers a linearizable read. The member in use changes only when
//! another gives that proof first, so we never fall back onto a bad one.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use etcd_client::KvClient;
use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::failure::Failure;
use super::member::{Member, Reading};
use crate::StoreError;
use crate::layout::Layout;

/// How long the member in use is asked alone. Another must be faster by this much to take its place.
const HEAD_START: Duration = Duration::from_millis(400);
/// Outlasts an election, which takes up to 2.6 s on etcd's default timings.
const PROBE_DEADLINE: Duration = Duration::from_secs(4);
/// Once an outage has outlasted that, calls still look for a member, but only briefly.
const OUTAGE_PROBE_DEADLINE: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// How often an unanswered call checks on the cluster, and its grace after an election.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// How long a member that was passed over gets to show that it is only slow.
const LAST_CHANCE: Duration = Duration::from_secs(1);
/// A little more than the 7 s after which etcd gives up on a request by itself.
const CALL_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repeat {
    Freely,
    /// Only while it is certain that no attempt can be applied.
    IfNotAccepted,
}

pub(super) struct Cluster {
    pub(super) layout: Layout,
    /// Whether a commit has been refused for lack of space, and none has succeeded since.
    pub(super) was_full: AtomicBool,
    members: Vec<Member>,
    in_use: watch::Sender<usize>,
    /// Set while the member in use has failed to answer and none has answered since. Calls hold back meanwhile.
    doubted_since: Mutex<Option<Instant>>,
    /// The highest Raft term seen. It grows with each election.
    term: AtomicU64,
}

impl Cluster {
    pub(super) fn new(members: Vec<Member>, layout: Layout) -> Self {
        let (was_full, doubted_since, term) = Default::default();
        Self {
            layout,
            was_full,
            members,
            in_use: watch::Sender::new(0),
            doubted_since,
            term,
        }
    }

    pub(super) fn index_in_use(&self) -> usize {
        *self.in_use.borrow()
    }

    pub(super) fn member(&self, index: usize) -> &Member {
        &self.members[index]
    }

    pub(super) async fn moved_away_from(&self, index: usize) {
        let _ = self.in_use.subscribe().wait_for(|&in_use| in_use != index).await;
    }

    pub(super) fn observe_term(&self, term: u64) {
        self.term.fetch_max(term, Ordering::Relaxed);
    }

    /// Reads the region's state from whichever member can, and moves to that member.
    pub(super) async fn probe(&self) -> Result<Reading, StoreError> {
        self.probe_until(Instant::now() + PROBE_DEADLINE)
            .await
            .map_err(StoreError::Unavailable)
    }

    async fn probe_until(&self, deadline: Instant) -> Result<Reading, String> {
        let ask = |index: usize, pause: Duration| async move {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            (index, self.members[index].read_state(&self.layout).await)
        };
        let first = self.index_in_use();
        let mut asked = FuturesUnordered::from_iter([ask(first, Duration::ZERO)]);
        let mut failures: Vec<Option<Failure>> = self.members.iter().map(|_| None).collect();
        let mut alone = true;
        loop {
            let until = if alone {
                deadline.min(Instant::now() + HEAD_START)
            } else {
                deadline
            };
            match timeout_at(until, asked.next()).await {
                Ok(Some((index, Ok(reading)))) => {
                    self.accept(first, index, &reading);
                    return Ok(reading);
                }
                Ok(Some((index, Err(failure)))) => {
                    failures[index] = Some(failure);
                    asked.push(ask(index, RETRY_PAUSE));
                }
                Ok(None) | Err(_) => {}
            }
            if Instant::now() >= deadline && !alone {
                return Err(self.explain(failures));
            }
            if std::mem::take(&mut alone) {
                self.doubt(first);
                asked.extend(
                    (0..self.members.len())
                        .filter(|&i| i != first)
                        .map(|index| ask(index, Duration::ZERO)),
                );
            }
        }
    }

    fn accept(&self, first: usize, answered: usize, reading: &Reading) {
        self.observe_term(reading.term);
        *self.doubted_since.lock() = None;
        // If a concurrent probe has moved on already, its choice is as good as ours.
        let moved = self.in_use.send_if_modified(|in_use| {
            let moves = *in_use == first && answered != first;
            if moves {
                *in_use = answered;
            }
            moves
        });
        if moved {
            let from = &self.members[first].address;
            let to = &self.members[answered].address;
            tracing::warn!(from, to, "moving to another etcd member");
        }
    }

    fn doubt(&self, index: usize) {
        if self.index_in_use() == index {
            self.doubted_since.lock().get_or_insert_with(Instant::now);
        }
    }

    fn explain(&self, failures: Vec<Option<Failure>>) -> String {
        let reasons = self
            .members
            .iter()
            .zip(failures)
            .map(|(member, failure)| match failure {
                Some(failure) => format!("{}: {failure}", member.address),
                None => format!("{}: no answer", member.address),
            });
        format!("no etcd member can serve ({})", reasons.collect::<Vec<_>>().join("; "))
    }

    /// Makes a request on a member that is believed to work.
    pub(super) async fn call<T, F>(&self, repeat: Repeat, request: impl Fn(KvClient) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let last_start = Instant::now() + CALL_DEADLINE;
        loop {
            let doubted_since = *self.doubted_since.lock();
            if let Some(since) = doubted_since {
                let deadline = (since + PROBE_DEADLINE).max(Instant::now() + OUTAGE_PROBE_DEADLINE);
                self.probe_until(deadline).await.map_err(Failure::NotAccepted)?;
            }
            let index = self.index_in_use();
            let member = &self.members[index];
            let term = self.term.load(Ordering::Relaxed);
            let lost = |reason| Failure::Unknown(format!("{}: {reason}", member.address));
            let failure = tokio::select! {
                biased;
                reply = timeout(CALL_DEADLINE, request(member.calls.clone())) => match reply {
                    Ok(Ok(reply)) => return Ok(reply),
                    Ok(Err(error)) => Failure::from(error),
                    Err(_) => lost("no answer in time"),
                },
                reason = self.until_lost(index, term) => lost(reason),
            };
            let again = match failure {
                Failure::NotAccepted(_) => true,
                Failure::Unknown(_) => repeat == Repeat::Freely,
                _ => return Err(failure),
            };
            self.doubt(index);
            if !again || Instant::now() >= last_start {
                return Err(failure);
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Returns once there is evidence that a call sent in `term` will get no answer. Slowness alone is none.
    async fn until_lost(&self, index: usize, term: u64) -> &'static str {
        loop {
            sleep(CHECK_INTERVAL).await;
            if self.probe().await.is_err() {
                continue;
            }
            // A request that was forwarded to the old leader is dropped without a word.
            if self.term.load(Ordering::Relaxed) > term {
                sleep(CHECK_INTERVAL).await;
                return "etcd elected another leader";
            }
            let last_chance = || timeout(LAST_CHANCE, self.members[index].read_state(&self.layout));
            if self.index_in_use() != index && !matches!(last_chance().await, Ok(Ok(_))) {
                return "the member has stopped answering";
            }
        }
    }
}
