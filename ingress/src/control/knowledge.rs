//! What the proxy knows of the cluster, and its answers to the cluster's questions.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use orch_api::wire::ingress::{self, Answer, Question, Record, Subject, TrialResult, Update, Validity};
use orch_api::{ObjectKey, Time, Uid};
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::data_folder::DataFolder;
use crate::proxy::Proxy;
use crate::table::{self, Keyring, Locator, Place, Records};

pub(crate) struct Control {
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) identity: Mutex<ingress::Proxy>,
    /// Until then, connections wait in the kernel's queue, and are not told that there is no such host.
    pub(crate) has_routes: SetOnce<()>,
    pub(super) is_connected: AtomicBool,
    /// What the API said against its token, until it is let in again.
    pub(crate) refusal: Mutex<Option<String>>,
    knowledge: Mutex<Knowledge>,
    unsaved: Notify,
}

struct Knowledge {
    records: Records,
    keyring: Keyring,
    locator: Locator,
    place: Option<Place>,
}

impl Control {
    pub(crate) fn new(proxy: Arc<Proxy>, folder: &DataFolder) -> Self {
        let machine = || rustix::system::uname().nodename().to_string_lossy().into();
        let control = Self {
            identity: Mutex::new(ingress::Proxy {
                name: std::env::var("ORCH_ALLOCATION").unwrap_or_else(|_| machine()),
                version: env!("CARGO_PKG_VERSION").into(),
                is_local: proxy.settings.is_local,
                ..ingress::Proxy::default()
            }),
            proxy,
            has_routes: SetOnce::new(),
            is_connected: AtomicBool::new(false),
            refusal: Mutex::default(),
            knowledge: Mutex::new(Knowledge {
                records: Records::new(),
                keyring: Keyring::default(),
                locator: Locator::new(),
                place: None,
            }),
            unsaved: Notify::new(),
        };
        if let Some(saved) = folder.load() {
            let changes = saved.into_iter().map(|(subject, it)| (subject, Some(it))).collect();
            control.apply(Update { reset: true, changes });
        }
        control
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.is_connected.load(Relaxed)
    }

    pub(crate) fn validities(&self) -> Vec<(ObjectKey, Validity)> {
        self.knowledge.lock().keyring.validities().collect()
    }

    /// Every request that begins afterwards goes by it.
    pub(super) fn apply(&self, update: Update) {
        let known = &mut *self.knowledge.lock();
        if update.reset {
            known.records.clear();
            known.locator = Locator::new();
        }
        for (subject, record) in update.changes {
            match record {
                Some(record) => known.records.insert(subject, record),
                None => known.records.remove(&subject),
            };
        }
        known.keyring.update(&known.records, Time::now());
        known.place = known.locator.locate(&known.records);
        let shared = &self.proxy.table;
        let table = table::build(&known.records, &known.keyring, known.place.as_ref(), &shared.read());
        // Freed only once the lock is.
        let _before = std::mem::replace(&mut *shared.write(), table);
        let _ = self.has_routes.set(());
        self.unsaved.notify_one();
    }

    /// Where it runs, if that node has yet to let it through.
    pub(super) fn unenlisted_place(&self) -> Option<Place> {
        let known = self.knowledge.lock();
        known.place.clone().filter(|place| !place.is_enlisted(&known.records))
    }

    pub(super) async fn answer(&self, question: Question) -> Answer {
        let mut answer = Answer {
            proxy: self.identity.lock().clone(),
            ..Answer::default()
        };
        answer.proxy.node = self.knowledge.lock().place.as_ref().map(|place| place.node.clone());
        match question {
            Question::Presence => {}
            Question::Traffic(job) => self.add_traffic(&mut answer, job.as_ref()),
            Question::Release(allocation, milliseconds) => {
                let _ = timeout(Duration::from_millis(milliseconds.into()), self.release(allocation)).await;
            }
        }
        answer
    }

    fn add_traffic(&self, answer: &mut Answer, only: Option<&ObjectKey>) {
        answer.certificates = self.validities();
        let is_asked = |job: &ObjectKey| only.is_none_or(|only| only == job);
        let table = self.proxy.table.read();
        answer.unreachable = table.unreachable.clone();
        let meters = table.meters.values().filter(|meter| is_asked(&meter.job));
        answer.traffic = meters
            .map(|it| (it.job.clone(), it.route.clone(), it.last_minute()))
            .collect();
        for (id, meter) in table.trials.iter().filter(|((job, ..), _)| is_asked(job)) {
            let (job, group, version, run) = id.clone();
            let counts = meter.counts();
            answer.trials.push(TrialResult {
                job,
                group,
                version,
                run,
                canaries: counts.canaries,
                others: counts.others,
                sent: counts.sent,
            });
        }
    }

    async fn release(&self, allocation: Uid) {
        let own: Vec<Weak<_>> = (self.proxy.table.read().endpoints.iter())
            .filter(|((uid, _), _)| *uid == allocation)
            .map(|(_, endpoint)| endpoint.clone())
            .collect();
        while own.iter().filter_map(Weak::upgrade).any(|endpoint| endpoint.is_held()) {
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Until `stop`, and then once more if there is anything new.
    pub(crate) async fn keep_saved(self: Arc<Self>, folder: DataFolder, stop: CancellationToken) {
        let folder = Arc::new(folder);
        loop {
            tokio::select! {
                biased;
                () = self.unsaved.notified() => {}
                () = stop.cancelled() => return,
            }
            let (control, folder) = (self.clone(), folder.clone());
            let saved = tokio::task::spawn_blocking(move || folder.save(control.records_in_use())).await;
            let mut pause = Duration::from_millis(50);
            if let Ok(Err(error)) = saved
                && !stop.is_cancelled()
            {
                tracing::warn!(%error, "cannot save the routes, which a restart with no API would need");
                self.unsaved.notify_one();
                pause = Duration::from_secs(5);
            }
            stop.run_until_cancelled(sleep(pause)).await;
        }
    }

    /// With the key pairs that are served, whatever their Secrets hold by now.
    fn records_in_use(&self) -> Vec<(Subject, Record)> {
        let known = self.knowledge.lock();
        let others = known.records.iter().filter(|(it, _)| !matches!(it, Subject::Secret(_)));
        let pairs = known.keyring.pairs();
        (others.map(|(subject, record)| (subject.clone(), record.clone())))
            .chain(pairs.map(|(secret, pair)| (Subject::Secret(secret.clone()), Record::KeyPair(pair.clone()))))
            .collect()
    }
}
