//! Takes back this agent's containers when its records of them are lost: from the machine's roll, and by their labels.

use std::collections::HashMap;
use std::sync::Arc;

use bollard::models::ContainerSummary;
use jiff::Timestamp;
use orch_api::{LogPolicy, Uid};
use orch_supervisor::{LogSpec, StopPolicy, Task};

use super::config::CLUSTER_LABEL;
use super::record::Record;
use super::{DockerDriver, Table};
use crate::drivers::task_id;
use crate::folders::Folders;
use crate::ledger::Assignment;
use crate::roll::{Attempt, ContainerFacts, Entry};

/// What the labels say of each allocation that had a container when the engine first answered.
pub(super) type Survey = HashMap<Uid, Assignment>;

/// One of this agent's containers, as the engine lists it.
pub(super) struct Listed {
    pub allocation: Uid,
    pub name: String,
    pub summary: ContainerSummary,
}

/// Those on the roll, which are thus known even while Docker is away. Watching each fills in the rest.
pub(super) fn on_the_roll(roll: &[Entry]) -> impl Iterator<Item = Record> {
    roll.iter().flat_map(|entry| {
        entry.attempts.iter().filter_map(|Attempt { task, stop, container, .. }| {
            let ContainerFacts { logs, shares_network } = container.as_ref()?;
            Some(record(entry.assignment.uid, task.clone(), *shares_network, logs.clone(), *stop))
        })
    })
}

fn record(allocation: Uid, task: Task, shares_network: bool, logs: LogSpec, stop: StopPolicy) -> Record {
    Record { allocation, task, container: None, shares_network, logs, stop, stopping: None }
}

impl DockerDriver {
    /// Call this with the engine's first list. No container starts before.
    pub(super) fn take_stock(self: &Arc<Self>, all: &[Listed]) {
        let mut survey = Survey::new();
        for listed @ Listed { allocation, summary, .. } in all {
            let label = |name: &str| summary.labels.as_ref().and_then(|all| all.get(name)).map_or("", String::as_str);
            let cluster_id = serde_json::from_value(label(CLUSTER_LABEL).into()).unwrap_or_default();
            let named = |what: &str| label(&format!("orch.dev/{what}")).into();
            survey.insert(*allocation, Assignment::guessed(*allocation, cluster_id, named));
            // Without a cluster nobody could order it to stop, and an agent with records knows that it is not wanted.
            let is_kept = !cluster_id.is_unset() || !self.has_records;
            let Some(record) = self.describe(listed).filter(|record| is_kept && !self.knows(&record.task.id)) else {
                continue;
            };
            let container = {
                let table: &mut Table = &mut self.table.lock();
                // If this fails, the next run finds it in the same way.
                let _ = table.records.write(&record);
                table.insert(record)
            };
            self.watch(container);
        }
        self.survey.send_replace(Some(survey));
    }

    /// None unless it is a task's, and runs.
    fn describe(&self, Listed { allocation, name, summary }: &Listed) -> Option<Record> {
        summary.state.filter(|state| matches!(state.as_ref(), "running" | "paused"))?;
        let (task, attempt) = name.split_once('.')?.1.split_once('.')?;
        let (attempt, LogPolicy { max_files, max_file_size }) = (attempt.parse().ok()?, LogPolicy::default());
        let directory = Folders::at(self.data_dir.clone()).logs(*allocation, task);
        let started_at = summary.created.and_then(|second| Timestamp::from_second(second).ok()).unwrap_or_default();
        let task = Task { id: task_id(*allocation, task, attempt), attempt, pid: 0, started_at, exit: None };
        let mode = summary.host_config.as_ref().and_then(|host| host.network_mode.as_deref());
        let (shares_network, logs) = (
            mode.is_some_and(|mode| mode.starts_with("container:")),
            LogSpec { directory, max_files, max_file_bytes: max_file_size.0 },
        );
        Some(record(*allocation, task, shares_network, logs, StopPolicy::default()))
    }

    pub(in crate::drivers) async fn surveyed(&self) {
        let _ = self.survey.subscribe().wait_for(Option::is_some).await;
    }

    pub(in crate::drivers) fn labelled(&self, allocation: Uid) -> Option<Assignment> {
        self.survey.borrow().as_ref()?.get(&allocation).cloned()
    }
}
