//! A task's inputs. The real tracker and agenda decide, and a model stands in for the template language.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use orch_agent_core::inputs::{
    Blocker, InputReader, InputTracker, Notice, ObjectsRead, SavedInputs, StartInputs, Values,
};
use orch_agent_core::{ChangeAgenda, Cues, Event, TaskId, Workload, with_token_file};
use orch_api::{Binary, ChangeAction, Input, Kind, ObjectKey, OnChange, Task, Template};

use super::services::{NO_SPACE, Services, Surroundings};
use super::sources::Reading;
use super::wallets;
use crate::clock::{NEVER, seconds};
use crate::host::{Host, TaskFolder};
use crate::workload::SETTING;

/// Each generated template reads one thing, whose name is its first quoted word.
struct Reader<'a> {
    services: &'a mut Services,
    workload: &'a Workload,
    index: usize,
    task: &'a Task,
    read: ObjectsRead,
}

impl Reader<'_> {
    fn read(&mut self, kind: Kind, name: &str) -> Reading {
        self.services
            .sources
            .read(kind, ObjectKey::new(&self.workload.assignment.key.namespace, name))
    }

    fn value(&mut self, kind: Kind, name: &str) -> Result<String, Blocker> {
        let (seen, value) = match self.read(kind, name) {
            Reading::Value(value, input) => (input, Ok(value)),
            Reading::Loading => (
                Input::absent(kind, name),
                Err(Blocker::Loading("waiting for the API".into())),
            ),
            _ => (
                Input::absent(kind, name),
                Err(Blocker::Missing(format!("waiting for {name}, which does not exist"))),
            ),
        };
        self.read.has_secrets |= kind == Kind::Secret && value.is_ok();
        if !self.read.seen.contains(&seen) {
            self.read.seen.push(seen);
        }
        value
    }
}

impl InputReader for Reader<'_> {
    fn inherit(&mut self) -> Result<BTreeMap<String, String>, Blocker> {
        let mut variables = BTreeMap::new();
        for source in &self.task.env_from {
            let value = if source.secret.is_empty() {
                self.value(Kind::ConfigMap, &source.config_map)
            } else {
                self.value(Kind::Secret, &source.secret)
            };
            variables.insert(SETTING.into(), value?);
        }
        Ok(variables)
    }

    fn render(
        &mut self,
        template: &Template,
        _: &BTreeMap<String, String>,
        kept: &Values,
    ) -> Result<(Binary, Values), Blocker> {
        if kind_read_by(template) == Kind::Vault {
            let query = (!template.data.contains("vaultToken")).then(wallets::query);
            let mut values = Values::new();
            self.read.has_secrets = true;
            let given = self
                .services
                .renewers
                .offer(self.workload, self.index)
                .give(query.as_ref(), kept, &mut values);
            let given = given.ok_or_else(|| Blocker::Loading("waiting for Vault".into()))?;
            return Ok((Binary(given.map_err(Blocker::Missing)?.handle.into()), values));
        }
        let name = template.data.split('"').nth(1).unwrap_or_default();
        let result = match kind_read_by(template) {
            Kind::Endpoint => match self.read(Kind::Endpoint, name) {
                Reading::Instances { steady, .. } if template.on_change.action() == ChangeAction::Restart => {
                    format!("{steady:?}")
                }
                Reading::Instances { healthy, .. } => format!("{healthy:?}"),
                _ => return Err(Blocker::Loading("waiting for the API".into())),
            },
            kind => self.value(kind, name)?,
        };
        Ok((Binary(result.into()), Values::new()))
    }

    fn finish(mut self, _: bool) -> ObjectsRead {
        self.read.seen.sort_by(|one, other| one.name.cmp(&other.name));
        self.read
    }
}

fn kind_read_by(template: &Template) -> Kind {
    if template.data.contains("vault") {
        Kind::Vault
    } else if template.data.contains("service") {
        Kind::Endpoint
    } else if template.data.contains("secret") {
        Kind::Secret
    } else {
        Kind::ConfigMap
    }
}

/// The values of secrets and config maps that a task finds in its environment and its files.
fn values_in(inputs: &SavedInputs, task: &Task) -> Vec<String> {
    let results = task
        .templates
        .iter()
        .zip(&inputs.results)
        .filter(|(template, _)| kind_read_by(template) != Kind::Endpoint);
    let files = results.map(|(_, result)| String::from_utf8_lossy(&result.0).into());
    inputs.inherited.values().cloned().chain(files).collect()
}

fn task_of(workload: &Workload, index: usize) -> Cow<'_, Task> {
    with_token_file(workload.task(index), workload.job_type().is_batch())
}

fn folder_of<'a>(host: &'a mut Host, workload: &Workload, task: usize) -> &'a mut TaskFolder {
    host.folder
        .allocations
        .entry(workload.uid())
        .or_default()
        .entry(task)
        .or_default()
}

fn store(inputs: &SavedInputs, workload: &Workload, task: usize, host: &mut Host, now: Duration) -> Result<(), String> {
    if now < host.faults.full_disk {
        return Err(NO_SPACE.into());
    }
    let is_on_disk = |one: &Template| kind_read_by(one) == Kind::Secret && !one.destination.starts_with("secrets/");
    let folder = folder_of(host, workload, task);
    folder.has_secrets_on_disk |= workload.task(task).templates.iter().any(is_on_disk);
    folder.inputs = Some(inputs.clone());
    Ok(())
}

/// What a task starts with.
#[derive(Default)]
pub(super) struct Given {
    pub(super) values: Vec<String>,
    pub(super) seen: Option<Vec<Input>>,
}

/// Writes what a start needs. The inner error is a reason to wait.
pub(super) fn prepare(
    tracker: &mut InputTracker,
    workload: &Workload,
    index: usize,
    is_patient: bool,
    keeps: bool,
    around: &mut Surroundings,
) -> Result<Result<Given, String>, String> {
    let task = &task_of(workload, index);
    tracker.recall(task, || folder_of(around.host, workload, index).inputs.clone());
    let reader = Reader {
        services: around.services,
        index,
        workload,
        task,
        read: ObjectsRead::default(),
    };
    let StartInputs { inputs, seen } = match tracker.for_start(reader, task, is_patient, keeps) {
        Ok(start) => start,
        Err(Blocker::Broken(cause)) => return Err(cause),
        Err(Blocker::Loading(reason) | Blocker::Missing(reason) | Blocker::MissingKey(reason)) => {
            return Ok(Err(reason));
        }
    };
    store(&inputs, workload, index, around.host, around.environment.now)?;
    let values = values_in(&inputs, task);
    tracker.started(inputs);
    Ok(Ok(Given { values, seen }))
}

/// Follows the inputs of a running task.
pub(super) struct Following {
    pub(super) cues: Cues,
    task: usize,
    attempt: TaskId,
    tracker: InputTracker,
    agenda: ChangeAgenda,
    /// The count of the sources' changes at the last evaluation. None if another is due.
    evaluated: Option<u64>,
    /// After a write has failed.
    retries_at: Duration,
    /// Begun, and not yet done.
    actions: Vec<OnChange>,
}

impl Following {
    pub(super) fn new(task: usize, attempt: TaskId, tracker: InputTracker) -> Self {
        Self {
            cues: Cues::default(),
            task,
            attempt,
            tracker,
            agenda: ChangeAgenda::new(task),
            evaluated: None,
            retries_at: NEVER,
            actions: Vec::new(),
        }
    }

    /// `is_stored` says that all which the runner has been told is durable. Returns when to call this again.
    pub(super) fn poll(
        &mut self,
        workload: &Workload,
        is_stored: bool,
        events: &mut Vec<Event>,
        around: &mut Surroundings,
    ) -> Duration {
        let now = around.environment.now;
        if self.agenda.cue(self.cues) {
            self.tracker.take_all();
            self.evaluated = None;
        }
        if self.evaluated != Some(around.services.sources.changes) || now >= self.retries_at {
            self.evaluate(workload, around);
        }
        for action in std::mem::take(&mut self.actions) {
            if action.action() == ChangeAction::Restart && is_stored {
                self.agenda.acted(&action, Ok(()));
            } else if action.action() == ChangeAction::Restart {
                self.actions.push(action);
            } else {
                self.reload(action, workload, around);
            }
        }
        while let Some(action) = self.agenda.take_due_action(now) {
            if action.action() == ChangeAction::Restart {
                events.push(Event::RestartRequired {
                    task: self.task,
                    at_once: action.at_once,
                });
                self.actions.push(action);
            } else {
                self.reload(action, workload, around);
            }
        }
        events.extend(self.agenda.take_due_report(now));
        if self.agenda.is_idle() && self.tracker.is_idle() {
            if self.agenda.take_acted_changes()
                && let Some(inputs) = self.tracker.acted(&task_of(workload, self.task))
            {
                let _ = store(inputs, workload, self.task, around.host, now);
            }
            events.extend(self.agenda.finish_update());
        }
        self.agenda.wakes_at().unwrap_or(NEVER).min(self.retries_at)
    }

    fn evaluate(&mut self, workload: &Workload, around: &mut Surroundings) {
        let Surroundings {
            services,
            host,
            environment,
        } = around;
        let now = environment.now;
        let task = &task_of(workload, self.task);
        self.tracker
            .recall(task, || folder_of(host, workload, self.task).inputs.clone());
        let reader = Reader {
            services,
            index: self.task,
            workload,
            task,
            read: ObjectsRead::default(),
        };
        let is_written = self.tracker.refresh(reader, task, |update| {
            store(update.inputs, workload, self.task, host, now)
        });
        self.evaluated = Some(services.sources.changes);
        self.retries_at = if is_written { NEVER } else { now + seconds(5) };
        while let Some(notice) = self.tracker.take_notice(task) {
            match notice {
                Notice::Changed(changes) => {
                    for change in changes {
                        self.agenda.changed(change.on_change, now, environment.random.f64());
                    }
                }
                Notice::Compared(compared) => {
                    self.agenda
                        .compared(compared.status, compared.splay, now, environment.random.f64())
                }
                Notice::Stale(_) => {}
            }
        }
    }

    fn reload(&mut self, action: OnChange, workload: &Workload, around: &mut Surroundings) {
        let task = &task_of(workload, self.task);
        if around.host.is_driver_away(task, around.environment.now) {
            return self.actions.push(action);
        }
        let kernel = &mut around.host.kernel;
        let mut values = kernel
            .processes
            .get(&self.attempt)
            .map(|process| process.values.clone())
            .unwrap_or_default();
        // Its environment stays as it is, and so does what it has from a file whose change calls for no reload.
        let reloads = |template: &Template| {
            !template.env
                && matches!(
                    template.on_change.action(),
                    ChangeAction::Signal | ChangeAction::Command
                )
        };
        let files = task
            .templates
            .iter()
            .filter(|template| kind_read_by(template) != Kind::Endpoint);
        let places = std::iter::repeat_n(false, task.env_from.len()).chain(files.map(reloads));
        let latest = self
            .tracker
            .saved()
            .map(|saved| values_in(saved, task))
            .unwrap_or_default();
        for ((value, latest), is_read_again) in values.iter_mut().zip(latest).zip(places) {
            if is_read_again {
                *value = latest;
            }
        }
        let runs = kernel.reload(&self.attempt, values, around.environment);
        self.agenda.acted(
            &action,
            if runs {
                Ok(())
            } else {
                Err("the task is not running".into())
            },
        );
    }
}
