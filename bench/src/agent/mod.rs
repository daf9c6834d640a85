//! A simulated agent. It makes a real agent's requests, on a connection of its own, and runs no task.

mod instance;
mod work;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use orch_api::wire::{Enrolment, HeartbeatReply, NodeCredential};
use orch_api::{JobName, Kind, ObjectKey, Uid, WithReceipt};
use orch_backoff::Backoff;
use orch_client::{Client, ClientError, Config, Feed, Request, Update};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::{Instant, sleep, sleep_until};

use crate::shapes::Machine;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MOST_UNREAD_UPDATES: usize = 1024;

/// A job, and the index of one of its instances.
pub(crate) type Slot = (JobName, u32);

/// What all the agents write to.
#[derive(Default)]
pub(crate) struct Tally {
    /// The first refusal that no retry would cure.
    pub(crate) fault: Option<String>,
    pub(crate) heartbeat_ttl: Duration,
    pub(crate) failed_heartbeats: usize,
    /// An agent that is given one of these removes it.
    pub(crate) awaited: HashSet<Slot>,
    /// When each was removed.
    pub(crate) given_at: HashMap<Slot, std::time::Instant>,
}

impl Tally {
    fn note_placed(&mut self, slot: Slot) {
        if self.awaited.remove(&slot) {
            self.given_at.insert(slot, std::time::Instant::now());
        }
    }
}

/// Which of an agent's duties have got through to the server.
#[derive(Default)]
pub(crate) struct Contact(AtomicU8);

impl Contact {
    const HEARTBEAT: u8 = 1;
    const FEED: u8 = 2;
    const CALLS: u8 = 4;

    fn made(&self, duty: u8) {
        self.0.fetch_or(duty, Ordering::Relaxed);
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.0.load(Ordering::Relaxed) == Self::HEARTBEAT | Self::FEED | Self::CALLS
    }

    pub(crate) fn forget(&self) {
        self.0.store(0, Ordering::Relaxed);
    }
}

pub(crate) struct Agent {
    machine: Machine,
    key: ObjectKey,
    client: Client,
    contact: Arc<Contact>,
    tally: Arc<Mutex<Tally>>,
}

impl Agent {
    pub(crate) fn new(
        machine: Machine,
        config: Config,
        join_bearer: &str,
        contact: Arc<Contact>,
        tally: Arc<Mutex<Tally>>,
    ) -> Result<Self, ClientError> {
        let key = ObjectKey::global(&machine.name());
        let client = Client::new(config, join_bearer)?;
        Ok(Self {
            machine,
            key,
            client,
            contact,
            tally,
        })
    }

    /// Never returns. `turn` is given back once the Node describes the machine.
    pub(crate) async fn run(mut self, turn: OwnedSemaphorePermit) {
        let enrolment = Enrolment {
            secret: format!("{}{}", Uid::random(), Uid::random()),
            ..Enrolment::default()
        };
        self.client = self.insist(|| self.enrol(&enrolment)).await;
        let (sender, updates) = mpsc::channel(MOST_UNREAD_UPDATES);
        let duties = async {
            let mut work = work::Work::new(&self, updates);
            work.introduce().await;
            drop(turn);
            tokio::join!(work.keep_up(), self.beat(), self.listen());
        };
        tokio::join!(self.follow(sender), duties);
    }

    async fn follow(&self, updates: mpsc::Sender<Update>) {
        let mut feed = Feed::new(self.client.clone(), &[Kind::Node, Kind::Allocation]);
        loop {
            match feed.next().await {
                Ok(update) => {
                    self.contact.made(Contact::FEED);
                    drop(updates.send(update).await);
                }
                Err(error) => self.note(&error),
            }
        }
    }

    async fn enrol(&self, enrolment: &Enrolment) -> Result<Client, ClientError> {
        let request = Request::post(self.path("enrol"))
            .json(enrolment)
            .repeatable()
            .timeout(REQUEST_TIMEOUT);
        self.client
            .with_token(&self.client.send(request).await?.json::<NodeCredential>().await?.token)
    }

    fn path(&self, subresource: &str) -> String {
        format!("{}/{subresource}", Kind::Node.path(&self.key))
    }

    async fn insist<T, F: Future<Output = Result<T, ClientError>>>(&self, attempt: impl Fn() -> F) -> T {
        let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(error) => self.note(&error),
            }
            backoff.wait().await;
        }
    }

    fn note(&self, error: &ClientError) {
        use orch_api::Reason::{AlreadyExists, Conflict, NotFound};
        if !error.is_transient() && !matches!(error.reason(), Some(AlreadyExists | Conflict | NotFound)) {
            self.tally
                .lock()
                .fault
                .get_or_insert_with(|| format!("{} was refused: {error}", self.key.name));
        }
    }

    async fn beat(&self) {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(1));
        let mut interval = Duration::from_secs(2);
        let mut heartbeat = WithReceipt::<()>::default();
        loop {
            let sent_at = Instant::now();
            let deadline = interval * 9 / 10;
            let request = Request::post(self.path("heartbeat"))
                .json(&heartbeat)
                .repeatable()
                .timeout(deadline);
            match async {
                self.client
                    .send(request)
                    .await?
                    .json::<WithReceipt<HeartbeatReply>>()
                    .await
            }
            .await
            {
                Ok(WithReceipt { message, receipt }) => {
                    interval = message.interval.0;
                    heartbeat.receipt = receipt;
                    self.tally.lock().heartbeat_ttl = message.ttl.0;
                    self.contact.made(Contact::HEARTBEAT);
                    backoff.reset();
                    sleep_until(sent_at + interval).await;
                }
                Err(error) => {
                    self.note(&error);
                    self.tally.lock().failed_heartbeats += 1;
                    sleep(backoff.next_delay().min(deadline)).await;
                }
            }
        }
    }

    /// Holds open the stream on which logs and commands would be asked for.
    async fn listen(&self) {
        let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
        loop {
            let opened_at = Instant::now();
            let listening = async {
                let mut calls = self.client.send(Request::get(self.path("calls"))).await?;
                self.contact.made(Contact::CALLS);
                while calls.line().await?.is_some() {}
                Ok(())
            };
            listening.await.unwrap_or_else(|error| self.note(&error));
            if opened_at.elapsed() > Duration::from_secs(1) {
                backoff.reset();
            }
            backoff.wait().await;
        }
    }
}
