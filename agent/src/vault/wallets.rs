//! The renewers of all the node's tasks.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use orch_api::{Text, Uid};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::renewer::{Access, Demand, Holder, Renewer, Shared};
use super::settings::{self, Settings};
use super::store::{Entry, Store};
use crate::identity::Claimant;
use crate::inventory::Owner;
use crate::session::Sessions;
use crate::spawner::Spawner;
use crate::table::SharedTable;

pub(crate) struct Wallets {
    shared: Arc<Shared>,
    /// By allocation and task.
    open: Arc<Mutex<HashMap<(Uid, Text), Channels>>>,
    /// Followed from the first use on.
    settings: OnceLock<watch::Receiver<Settings>>,
    spawner: Spawner,
}

#[derive(Clone)]
struct Channels {
    demand: watch::Sender<Demand>,
    access: watch::Sender<Arc<Access>>,
}

impl Wallets {
    pub(crate) fn new(folder: PathBuf, owner: Owner, sessions: Sessions, table: SharedTable, spawner: Spawner) -> Self {
        Self {
            shared: Arc::new(Shared::new(Store { folder, owner }, sessions, table)),
            open: Arc::default(),
            settings: OnceLock::new(),
            spawner,
        }
    }

    /// Takes up what an earlier run left. Call it before any task is prepared or followed.
    pub(crate) fn resume(&self) {
        for entry in self.shared.store.load() {
            let (key, is_closed) = (key_of(&entry.claimant), entry.wallet.is_closed());
            let channels = self.spawn(entry);
            if !is_closed {
                self.open.lock().insert(key, channels);
            }
        }
    }

    pub(crate) fn hold(&self, claimant: &Claimant, role: &str) -> Holder {
        let new = || self.spawn(self.shared.store.new_entry(claimant.clone(), role.into()));
        let Channels { demand, access } = self.open.lock().entry(key_of(claimant)).or_insert_with(new).clone();
        let access = access.subscribe();
        demand.send_modify(|demand| demand.claimant = claimant.clone());
        Holder { demand, access }
    }

    fn spawn(&self, entry: Entry) -> Channels {
        let settings = self.settings.get_or_init(|| {
            let (sender, receiver) = watch::channel(Settings::Loading);
            self.spawner
                .spawn(settings::follow(self.shared.sessions.clone(), sender));
            receiver
        });
        let channels = Channels {
            demand: watch::Sender::new(Demand {
                claimant: entry.claimant.clone(),
                queries: BTreeSet::new(),
                unprintable: BTreeSet::new(),
                is_whole: false,
            }),
            access: watch::Sender::default(),
        };
        let (open, key, own) = (self.open.clone(), key_of(&entry.claimant), channels.access.clone());
        let renewer = Renewer {
            shared: self.shared.clone(),
            entry,
            settings: settings.clone(),
            demand: channels.demand.subscribe(),
            access: channels.access.clone(),
        };
        self.spawner.spawn(async move {
            renewer.run().await;
            let mut open = open.lock();
            if open
                .get(&key)
                .is_some_and(|channels| channels.access.same_channel(&own))
            {
                open.remove(&key);
            }
        });
        channels
    }
}

fn key_of(claimant: &Claimant) -> (Uid, Text) {
    (claimant.allocation, claimant.task.clone())
}
