//! Carries out the errands of one task's wallet, one at a time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use orch_agent_core::vault::{Errand, Failure, Fault, Offer, Query, Step, Success};
use orch_api::EventType::{Normal, Warning};
use orch_api::VaultSpec;
use orch_api::wire::IdentityPurpose;
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::errands;
use super::settings::Settings;
use super::store::{Entry, Store};
use super::transport::Transport;
use crate::causes::RetryLog;
use crate::clock::since_boot;
use crate::identity::Claimant;
use crate::session::Sessions;
use crate::table::SharedTable;

/// For the API's first word on the settings.
const PATIENCE: Duration = Duration::from_secs(1);
/// tokio's timers stand still while the machine is suspended, and Vault's do not.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
const CALLS_AT_ONCE: usize = 8;

/// What all renewers of an agent use.
pub(super) struct Shared {
    pub store: Store,
    pub sessions: Sessions,
    pub table: SharedTable,
    transport: Mutex<Option<Transport>>,
    /// Apart from the other calls, so that a slow secrets engine costs no task what it has.
    renewals: Semaphore,
    other_calls: Semaphore,
}

/// The way to a renewer. While one of these lives, the renewer fetches what it is asked for.
pub(crate) struct Holder {
    pub(super) demand: watch::Sender<Demand>,
    pub(super) access: watch::Receiver<Arc<Access>>,
}

pub(super) struct Demand {
    pub claimant: Claimant,
    pub queries: BTreeSet<Query>,
    /// Those that a template may have made from a secret.
    pub unprintable: BTreeSet<Query>,
    /// The task reads nothing else.
    pub is_whole: bool,
}

#[derive(Default, PartialEq)]
pub(crate) struct Access {
    pub offer: Offer,
    pub spec: Option<VaultSpec>,
    /// What keeps failing for something that the task has.
    pub trouble: Option<String>,
}

pub(super) struct Renewer {
    pub shared: Arc<Shared>,
    pub entry: Entry,
    pub settings: watch::Receiver<Settings>,
    pub demand: watch::Receiver<Demand>,
    pub access: watch::Sender<Arc<Access>>,
}

impl Shared {
    pub(super) fn new(store: Store, sessions: Sessions, table: SharedTable) -> Self {
        Self {
            store,
            sessions,
            table,
            transport: Mutex::default(),
            renewals: Semaphore::new(CALLS_AT_ONCE),
            other_calls: Semaphore::new(CALLS_AT_ONCE),
        }
    }

    async fn transport(&self, spec: &VaultSpec) -> Result<Transport, String> {
        let mut last = self.transport.lock().await;
        match &*last {
            Some(transport) if transport.spec == *spec => Ok(transport.clone()),
            _ => Ok(last.insert(Transport::to(spec.clone()).await?).clone()),
        }
    }
}

impl Holder {
    /// Makes [`Self::changed`] wait for a later one.
    pub(crate) fn access(&mut self) -> Arc<Access> {
        self.access.borrow_and_update().clone()
    }

    pub(crate) fn spec(&self) -> Option<VaultSpec> {
        self.access.borrow().spec.clone()
    }

    /// Cancel-safe.
    pub(crate) async fn changed(&mut self) -> Result<(), watch::error::RecvError> {
        self.access.changed().await
    }

    pub(crate) fn want(&self, mut queries: BTreeSet<Query>, unprintable: BTreeSet<Query>, is_whole: bool) {
        self.demand.send_if_modified(|demand| {
            demand.unprintable.retain(|_| !is_whole);
            demand.unprintable.extend(unprintable);
            if !is_whole {
                queries.extend(demand.queries.iter().cloned());
            }
            let is_new = (&demand.queries, demand.is_whole) != (&queries, is_whole);
            (demand.queries, demand.is_whole) = (queries, is_whole);
            is_new
        });
    }
}

impl Renewer {
    /// Returns once the allocation has ended, and all is revoked or has run out.
    pub(super) async fn run(mut self) {
        if let Some(finished) = self.await_allocation().await {
            self.keep(finished).await;
        }
        self.shared.store.remove(&self.entry);
    }

    /// An agent that has lost its data folder may learn late of a task that runs, so its token is left to run out.
    async fn await_allocation(&self) -> Option<CancellationToken> {
        loop {
            match self.shared.table.finished(self.entry.claimant.allocation) {
                None if self.entry.wallet.is_closed() => return Some(CancellationToken::new()),
                None if since_boot() < self.entry.wallet.ends() => sleep(Duration::from_secs(1)).await,
                found => return found,
            }
        }
    }

    async fn keep(&mut self, finished: CancellationToken) {
        let mut save_log = RetryLog::default();
        let mut is_unsaved = false;
        loop {
            is_unsaved |= self.take_news();
            if finished.is_cancelled() && !self.entry.wallet.is_closed() {
                self.entry.wallet.close();
                is_unsaved = true;
            }
            let step = self.entry.wallet.next(since_boot());
            if is_unsaved {
                let (shared, entry) = (self.shared.clone(), self.entry.clone());
                match tokio::task::spawn_blocking(move || shared.store.save(&entry)).await {
                    Ok(Err(error)) => save_log.failed("store what a task holds from Vault", &error),
                    _ => is_unsaved = false,
                }
            }
            self.publish();
            match step {
                Step::Done => return,
                Step::Wait(until) => self.wait(until, &finished).await,
                Step::Do(errand) => {
                    let began = since_boot();
                    let outcome = Box::pin(self.carry_out(&errand)).await;
                    self.entry
                        .wallet
                        .done(errand, outcome, began, since_boot(), fastrand::u64(..));
                    is_unsaved = true;
                }
            }
        }
    }

    /// Returns whether there is something to store.
    fn take_news(&mut self) -> bool {
        let Entry {
            claimant, spec, wallet, ..
        } = &mut self.entry;
        let demand = self.demand.borrow_and_update();
        if self.access.is_closed() {
            wallet.want_nothing();
        } else {
            wallet.want(demand.queries.clone(), demand.is_whole);
        }
        // A restore gives the cluster another id.
        let mut is_new = std::mem::replace(claimant, demand.claimant.clone()) != *claimant;
        if let Settings::Known {
            cluster_id,
            spec: Some(latest),
        } = &*self.settings.borrow_and_update()
            && *cluster_id == claimant.cluster_id
        {
            is_new |= spec.replace(latest.clone()).as_ref() != Some(latest);
        }
        if is_new {
            wallet.try_again();
        }
        is_new
    }

    fn publish(&self) {
        let Some(offer) = self.entry.wallet.offer(since_boot()) else {
            return;
        };
        let new = Arc::new(Access {
            offer,
            spec: self.entry.spec.clone(),
            trouble: self.trouble(),
        });
        if *self.access.borrow() == new {
            return;
        }
        let old = self.access.send_replace(new.clone());
        let Claimant { allocation, task, .. } = &self.entry.claimant;
        let record =
            |r#type, reason, message: String| self.shared.table.record_event(*allocation, r#type, reason, &message);
        match (&old.trouble, &new.trouble) {
            (None, Some(trouble)) => record(
                Warning,
                "VaultFailing",
                format!("task {task} keeps what it has, and {trouble}"),
            ),
            (Some(_), None) => record(Normal, "VaultRecovered", format!("task {task}: Vault serves it again")),
            _ => {}
        }
    }

    fn trouble(&self) -> Option<String> {
        let (errand, Failure { cause, .. }) = self.entry.wallet.trouble()?;
        Some(match errand {
            Errand::RenewToken(_) => format!("cannot renew its token: {cause}"),
            Errand::RenewLease(_) => format!("cannot renew a lease: {cause}"),
            Errand::LogIn => format!("cannot get a new token: {cause}"),
            Errand::Revoke(_) => format!("cannot revoke its token: {cause}"),
            // The cause may repeat the query.
            Errand::Read(query) if self.demand.borrow().unprintable.contains(query) => {
                "cannot read a computed path again, which may hold a secret".into()
            }
            Errand::Read(query) => format!("cannot read {:?} again: {cause}", query.path),
        })
    }

    async fn wait(&mut self, until: Option<Duration>, finished: &CancellationToken) {
        let left = until.map(|until| until.saturating_sub(since_boot()).min(LONGEST_SLEEP));
        tokio::select! {
            Some(()) = OptionFuture::from(left.map(sleep)) => {}
            () = finished.cancelled(), if !self.entry.wallet.is_closed() => {}
            Ok(()) = self.demand.changed() => {}
            Ok(()) = self.settings.changed() => {}
            else => std::future::pending().await,
        }
    }

    async fn carry_out(&mut self, errand: &Errand) -> Result<Success, Failure> {
        let away = |cause| Failure::new(Fault::Away, cause);
        let spec = self.await_spec().await.map_err(away)?;
        let shared = &self.shared;
        let vault = &shared.transport(&spec).await.map_err(away)?;
        let Entry {
            wallet, claimant, role, ..
        } = &self.entry;
        let is_renewal = matches!(errand, Errand::RenewToken(_) | Errand::RenewLease(_));
        let _permit = if is_renewal {
            &shared.renewals
        } else {
            &shared.other_calls
        }
        .acquire()
        .await;
        let token = wallet.token_for(errand);
        match errand {
            Errand::LogIn => {
                let identity = claimant.ask(&shared.sessions, IdentityPurpose::Vault).await;
                let identity = identity.map_err(|error| away(format!("the API gives it no identity: {error}")))?;
                errands::log_in(vault, role, &identity.token).await
            }
            Errand::RenewToken(serial) => {
                let (_, ttl) = wallet.renewal_of(*serial).unwrap_or_default();
                errands::renew_token(vault, token, ttl).await
            }
            Errand::RenewLease(serial) => {
                let (lease, ttl) = wallet.renewal_of(*serial).unwrap_or_default();
                errands::renew_lease(vault, token, lease, ttl).await
            }
            Errand::Read(query) => errands::read(vault, token, query).await,
            Errand::Revoke(_) => errands::revoke(vault, token).await,
        }
    }

    async fn await_spec(&mut self) -> Result<VaultSpec, String> {
        if self.entry.spec.is_none() {
            let _ = timeout(
                PATIENCE,
                self.settings.wait_for(|settings| *settings != Settings::Loading),
            )
            .await;
            self.take_news();
        }
        self.entry.spec.clone().ok_or_else(|| match &*self.settings.borrow() {
            Settings::Known { spec: None, .. } => "the cluster has no Vault object; see `orchctl vault setup`".into(),
            Settings::Failed(cause) => cause.clone(),
            _ => "the API has not answered yet".into(),
        })
    }
}
