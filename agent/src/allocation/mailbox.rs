//! How news reaches an allocation's runner.

use orch_supervisor::Task;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::orders::Request;
use super::prepare::Prepared;
use crate::state::Ticket;
use crate::templates::Standing;

#[derive(Default)]
pub(crate) struct Mailbox {
    notices: Mutex<Vec<Notice>>,
    wake: Notify,
}

/// A task is named by its place in the group.
pub(super) enum Notice {
    /// What a task's preparation is doing or waiting for.
    Progress(usize, String),
    Prepared(usize, Result<Box<Prepared>, String>),
    /// The driver's answer to a start. None if it was called off, and nothing of it runs.
    Launched(usize, Option<Result<Task, String>>),
    /// Its files fill the node's disk, as this says.
    Overgrown(String),
    /// A chore has panicked.
    Panicked,
    /// How a running task stands to its inputs.
    Inputs(usize, Standing),
    /// The task must restart for files that it has been given. The reply tells when that is stored.
    Stale(usize, oneshot::Sender<Ticket>),
    /// All that was to be done for the task in its turn is, or this is why it failed.
    TurnTaken(usize, Option<String>),
    /// The task's stop command has ended.
    Drained(usize),
    /// A check, by name, has a new result.
    Checked(String, Result<(), String>),
    /// A check, by name, has failed often enough for a restart.
    Unwell(String, String),
    /// A service, by name, may be found at its new port.
    PortProven(String),
    Prefetched(orch_api::Prefetch),
    Request(Request),
}

impl Notice {
    fn is_outdated_by(&self, newer: &Self) -> bool {
        match (self, newer) {
            (Self::Progress(task, _), Self::Progress(other, _)) | (Self::Inputs(task, _), Self::Inputs(other, _)) => {
                task == other
            }
            (Self::Checked(check, _), Self::Checked(other, _)) | (Self::Unwell(check, _), Self::Unwell(other, _)) => {
                check == other
            }
            (Self::Prefetched(_), Self::Prefetched(_)) | (Self::Overgrown(_), Self::Overgrown(_)) => true,
            (Self::Request(request), _) => request.is_abandoned(),
            _ => false,
        }
    }
}

impl Mailbox {
    /// Makes the runner look at everything again.
    pub(crate) fn wake(&self) {
        self.wake.notify_one();
    }

    /// Has the allocation fail, and its files removed.
    pub(crate) fn evict(&self, cause: String) {
        self.post(Notice::Overgrown(cause));
    }

    pub(super) async fn woken(&self) {
        self.wake.notified().await;
    }

    /// It holds only the latest word on each subject, so it stays small however long the runner is busy.
    pub(super) fn post(&self, notice: Notice) {
        let mut notices = self.notices.lock();
        notices.retain(|older| !older.is_outdated_by(&notice));
        notices.push(notice);
        self.wake();
    }

    pub(super) fn take(&self) -> Vec<Notice> {
        std::mem::take(&mut self.notices.lock())
    }
}
