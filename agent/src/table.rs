//! The allocation table, shared by the agent's parts, each of which is woken by the changes that concern it.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use orch_agent_core::AllocationTable;
use orch_api::{EventType, Time, Uid};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::mailbox::Mailbox;

#[derive(Clone, Default)]
pub(crate) struct SharedTable(Arc<Shared>);

#[derive(Default)]
struct Shared {
    locked: Mutex<Locked>,
    news: watch::Sender<()>,
    events: Notify,
}

#[derive(Default)]
struct Locked {
    table: AllocationTable,
    /// Each is made when it is first asked for.
    signals: HashMap<Uid, Signals>,
}

#[derive(Default)]
struct Signals {
    mailbox: Arc<Mailbox>,
    finished: CancellationToken,
}

/// Passes on the effects of any changes when it is dropped.
pub(crate) struct TableGuard<'a> {
    locked: MutexGuard<'a, Locked>,
    shared: &'a Shared,
}

impl SharedTable {
    pub(crate) fn lock(&self) -> TableGuard<'_> {
        TableGuard {
            locked: self.0.locked.lock(),
            shared: &self.0,
        }
    }

    /// Signals whenever there may be something to report.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.0.news.subscribe()
    }

    pub(crate) async fn event_queued(&self) {
        self.0.events.notified().await;
    }

    pub(crate) fn record_event(&self, allocation: Uid, r#type: EventType, reason: &'static str, message: &str) {
        self.lock()
            .record_event(allocation, r#type, reason, message, Time::now());
    }

    pub(crate) fn wake(&self, allocation: Uid) {
        self.0.locked.lock().wake(allocation);
    }

    /// None if the allocation is not on this node.
    pub(crate) fn mailbox(&self, allocation: Uid) -> Option<Arc<Mailbox>> {
        Some(self.0.locked.lock().signals(allocation)?.mailbox.clone())
    }

    /// Cancelled once the allocation has finished. None if it is not on this node.
    pub(crate) fn finished(&self, allocation: Uid) -> Option<CancellationToken> {
        Some(self.0.locked.lock().signals(allocation)?.finished.clone())
    }
}

impl Locked {
    fn signals(&mut self, allocation: Uid) -> Option<&Signals> {
        if !self.table.contains(allocation) {
            return None;
        }
        let signals = self.signals.entry(allocation).or_default();
        if self.table.has_finished(allocation) {
            signals.finished.cancel();
        }
        Some(signals)
    }

    fn wake(&self, allocation: Uid) {
        if let Some(signals) = self.signals.get(&allocation) {
            signals.mailbox.wake();
        }
    }
}

impl Deref for TableGuard<'_> {
    type Target = AllocationTable;

    fn deref(&self) -> &AllocationTable {
        &self.locked.table
    }
}

impl DerefMut for TableGuard<'_> {
    fn deref_mut(&mut self) -> &mut AllocationTable {
        &mut self.locked.table
    }
}

impl Drop for TableGuard<'_> {
    fn drop(&mut self) {
        let effects = self.locked.table.take_effects();
        for allocation in effects.finished {
            if let Some(signals) = self.locked.signals.get(&allocation) {
                signals.finished.cancel();
            }
            if !self.locked.table.contains(allocation) {
                self.locked.signals.remove(&allocation);
            }
        }
        for allocation in effects.woken {
            self.locked.wake(allocation);
        }
        if effects.has_news {
            self.shared.news.send_replace(());
        }
        if effects.has_events {
            self.shared.events.notify_one();
        }
    }
}
