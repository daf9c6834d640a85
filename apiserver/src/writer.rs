//! Carries writes to the store, deciding them again whenever the cache turns out to have been behind.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesOrdered;
use orch_admission::{Context, admit_with, is_transient};
use orch_api::wire::{Fence, Write};
use orch_api::{Identity, Reason, ResourceVersion, Status, Time, Uid};
use orch_field_management::WriteOptions;
use orch_state::{Admitted, Outcome};
use orch_store::{Condition, Operation, Store, StoreError, Transaction, Version};

use crate::keyring::Keys;
use crate::metrics::CommitMetrics;
use crate::reader::Reader;

/// Only a write that many others keep overtaking uses these up.
const ATTEMPTS: u64 = 40;
/// A batch goes to the store in parts of this many transactions, each about one commit of etcd.
const PART: usize = 96;
const NEW_CLUSTER_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Writer {
    pub(crate) store: Store,
    pub(crate) reader: Arc<Reader>,
    pub(crate) keys: Arc<Keys>,
    pub(crate) metrics: CommitMetrics,
}

/// Writes in one caller's name, which admission then authorizes.
#[derive(Clone, Copy)]
pub(crate) struct ScopedWriter<'a> {
    writer: &'a Writer,
    caller: &'a Identity,
    fence: Option<&'a Fence>,
    dry_run: bool,
}

pub(crate) struct Written {
    outcomes: Vec<Outcome>,
    pub(crate) versions: Vec<ResourceVersion>,
    unfinished: Vec<Write>,
}

impl Written {
    fn of(
        Admitted {
            outcomes, unfinished, ..
        }: &mut Admitted,
    ) -> Self {
        Self {
            outcomes: std::mem::take(outcomes),
            versions: Vec::new(),
            unfinished: std::mem::take(unfinished),
        }
    }

    /// That of the first write.
    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        self.outcomes.first()
    }

    /// The first object, as written.
    pub(crate) fn json(&self) -> Bytes {
        self.outcome()
            .map(|outcome| outcome.json(&self.versions))
            .unwrap_or_default()
    }
}

impl Writer {
    /// For the server's own records.
    pub(crate) fn as_server(&self) -> ScopedWriter<'_> {
        self.as_caller(&Identity::ApiServer)
    }

    pub(crate) fn as_caller<'a>(&'a self, caller: &'a Identity) -> ScopedWriter<'a> {
        ScopedWriter {
            writer: self,
            caller,
            fence: None,
            dry_run: false,
        }
    }

    async fn commit(&self, transactions: Vec<Transaction>) -> Vec<Result<Vec<Version>, StoreError>> {
        let count = transactions.len();
        let began = std::time::Instant::now();
        let results = tokio::select! {
            biased;
            results = self.store.commit(transactions) => results,
            unready = self.reader.readiness.lost() => vec![Err(StoreError::OutcomeUnknown(unready.message)); count],
        };
        if count > 0 {
            let took = began.elapsed();
            self.metrics.record(&results, took);
            tracing::debug!(
                transactions = count,
                stored = results.iter().flatten().count(),
                ?took,
                "committed"
            );
        }
        results
    }
}

impl<'a> ScopedWriter<'a> {
    pub(crate) fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    pub(crate) fn fenced(self, fence: Option<&'a Fence>) -> Self {
        Self { fence, ..self }
    }

    /// Returns the object as written.
    pub(crate) async fn one(self, write: Write) -> Result<Bytes, Status> {
        Ok(self.one_with(write, &WriteOptions::default()).await?.json())
    }

    pub(crate) async fn one_with(self, write: Write, options: &WriteOptions) -> Result<Written, Status> {
        self.all_with(&[vec![write]], options)
            .await
            .pop()
            .unwrap_or_else(|| Err(overtaken()))
    }

    /// One result for each transaction.
    pub(crate) async fn all(self, transactions: &[Vec<Write>]) -> Vec<Result<Written, Status>> {
        self.all_with(transactions, &WriteOptions::default()).await
    }

    pub(crate) async fn all_with(
        self,
        transactions: &[Vec<Write>],
        options: &WriteOptions,
    ) -> Vec<Result<Written, Status>> {
        let mut results = self.each(transactions, options).await;
        let mut unfinished: Vec<_> = results
            .iter_mut()
            .flatten()
            .flat_map(|one| one.unfinished.drain(..))
            .collect();
        // The deletion has taken effect. Should the rest fail, its object stays in sight until it is deleted again.
        while let Some(write) = unfinished.pop() {
            let rounds = self
                .writer
                .as_server()
                .each(&[vec![write]], &WriteOptions::default())
                .await;
            unfinished.extend(rounds.into_iter().flatten().flat_map(|round| round.unfinished));
        }
        results
    }

    async fn each(self, transactions: &[Vec<Write>], options: &WriteOptions) -> Vec<Result<Written, Status>> {
        let mut results: Vec<Option<_>> = transactions.iter().map(|_| None).collect();
        let mut pause = Duration::ZERO;
        for attempt in 0..ATTEMPTS {
            // The store checks the first attempt, which saves a read. But only a cache that has caught up
            // can justify a refusal, or the answer that nothing changed.
            let is_current = attempt > 0;
            if attempt > 2 {
                tokio::time::sleep(pause + Duration::from_millis(fastrand::u64(0..attempt))).await;
            }
            if is_current && let Err(status) = self.writer.reader.catch_up().await {
                return results
                    .into_iter()
                    .map(|result| result.unwrap_or_else(|| Err(status.clone())))
                    .collect();
            }
            let mut waiting = Vec::new();
            let mut for_store = Vec::new();
            let mut commits = FuturesOrdered::new();
            let mut answers = Vec::new();
            for (result, writes) in results
                .iter_mut()
                .zip(transactions)
                .filter(|(result, _)| result.is_none())
            {
                match self.admit(writes, options) {
                    Ok(mut admitted) if !admitted.operations.is_empty() && !self.dry_run => {
                        waiting.push((result, Written::of(&mut admitted)));
                        for_store.push(transaction(admitted));
                    }
                    Err(refusal) if attempt + 1 < ATTEMPTS && is_transient(&self.writer.reader.state(), &refusal) => {
                        pause = NEW_CLUSTER_PAUSE
                    }
                    decided if is_current => {
                        *result = Some(decided.map(|mut admitted| {
                            if self.dry_run {
                                admitted.unfinished.clear();
                            }
                            Written::of(&mut admitted)
                        }));
                    }
                    _ => {}
                }
                if for_store.len() == PART {
                    commits.push_back(self.writer.commit(std::mem::take(&mut for_store)));
                    // Polling it hands it to the store, which then works while the next part is decided.
                    tokio::select! {
                        biased;
                        Some(part) = commits.next() => answers.extend(part),
                        () = tokio::task::yield_now() => {}
                    }
                }
                // A large batch must not keep heartbeats waiting.
                tokio::task::consume_budget().await;
            }
            commits.push_back(self.writer.commit(for_store));
            answers.extend(commits.concat().await);
            for ((result, written), committed) in waiting.into_iter().zip(answers) {
                *result = match committed {
                    Ok(versions) => Some(Ok(Written {
                        versions: versions.iter().map(|one| ResourceVersion(one.0)).collect(),
                        ..written
                    })),
                    Err(StoreError::Conflict | StoreError::Replaced) => None,
                    Err(error) => Some(Err(status_of(&error))),
                };
            }
            if results.iter().all(Option::is_some) {
                break;
            }
            tracing::debug!(attempt, "deciding a write again, on a cache that has caught up");
        }
        results
            .into_iter()
            .map(|result| result.unwrap_or_else(|| Err(overtaken())))
            .collect()
    }

    fn admit(&self, writes: &[Write], options: &WriteOptions) -> Result<Admitted, Status> {
        let mut context = Context {
            caller: self.caller,
            fence: self.fence,
            now: Time::now(),
            new_uid: &mut Uid::random,
        };
        let state = self.writer.reader.state();
        let mut admitted = admit_with(&state, &mut context, writes, options)?;
        self.writer.keys.vault().seal(&state, &mut admitted, context.now)?;
        Ok(admitted)
    }
}

fn overtaken() -> Status {
    Status::new(
        Reason::Conflict,
        "other writes to the object kept getting there first; try again",
    )
}

fn transaction(admitted: Admitted) -> Transaction {
    let condition = |(key, version): (String, Option<ResourceVersion>)| Condition {
        key,
        version: version.map(|one| Version(one.0)),
    };
    let operation = |(key, value)| match value {
        Some(value) => Operation::Put { key, value },
        None => Operation::Delete { key },
    };
    Transaction {
        conditions: admitted.conditions.into_iter().map(condition).collect(),
        operations: admitted.operations.into_iter().map(operation).collect(),
    }
}

fn status_of(error: &StoreError) -> Status {
    let reason = match error {
        StoreError::Unavailable(_) => Reason::ServiceUnavailable,
        StoreError::OutcomeUnknown(_) => Reason::Timeout,
        StoreError::Full => Reason::StoreFull,
        StoreError::TooLarge { .. } => Reason::RequestEntityTooLarge,
        _ => Reason::InternalError,
    };
    Status::new(reason, error.to_string())
}
