//! Brings one task's files up to date, and works out what has changed. All but `news` blocks.

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{Binary, ChangeAction, Input, OnChange, Template, file_mode};
use tokio::sync::watch;

use super::erasure::list_destinations;
use super::functions::Pass;
use super::memory::{Memory, Values};
use super::secrets_folder::{SECRETS, is_among_secrets, move_to_memory};
use super::sources::{Reading, Source};
use super::{Change, InputError, Notice, Standing, Subject, Variables, environment};
use crate::agent::Agent;
use crate::error::chain;

const ENV_FROM: &str = "envFrom";
/// Of all of a task's templates, which the agent holds in memory.
const LARGEST_RESULTS: usize = 4 << 20;

/// Why there is no new result, in words for the user.
pub(super) enum Obstacle {
    /// The API has not answered yet.
    Loading(String),
    Missing(String),
    MissingKey(String),
    Broken(String),
}

/// What one pass came to. In both, each part that met an obstacle is as it was.
struct Rendered {
    /// From all that the cluster now has.
    latest: Memory,
    /// From the secrets and config maps that the task has, and the present services.
    kept: Memory,
    obstacles: Vec<Obstacle>,
    seen: Vec<Input>,
}

pub(super) struct Rendering {
    agent: Arc<Agent>,
    subject: Subject,
    held: HashMap<Source, watch::Receiver<Reading>>,
    memory: Option<Memory>,
    /// The pending changes that the runner has not heard of.
    untold: BTreeSet<String>,
    complaint: Option<String>,
    is_complaint_told: bool,
    /// With the splay before it is acted on, until it is told.
    standing: Option<(Standing, Duration)>,
    /// The next pass that has heard from the API gives the task all that is new.
    pub is_taking: bool,
    pub is_due: bool,
    pub has_failed_to_write: bool,
}

impl Rendering {
    pub(super) fn new(agent: Arc<Agent>, subject: Subject) -> Self {
        Self {
            agent,
            subject,
            held: HashMap::new(),
            memory: None,
            untold: BTreeSet::new(),
            complaint: None,
            is_complaint_told: false,
            standing: None,
            is_taking: false,
            is_due: true,
            has_failed_to_write: false,
        }
    }

    /// Waits until something that the last pass read has changed. Cancel-safe.
    pub(super) async fn news(&mut self) {
        let changes: Vec<_> = self.held.values_mut().map(|readings| Box::pin(readings.changed())).collect();
        if changes.is_empty() || futures::future::select_all(changes).await.0.is_err() {
            std::future::pending().await
        }
    }

    /// Writes all that a start needs. While `is_patient`, an answer that is on its way is not passed over.
    pub(super) fn start(&mut self, is_patient: bool, keeps: bool) -> Result<Result<Variables, Obstacle>, InputError> {
        self.is_due = true;
        self.recall();
        let Rendered { latest, kept, mut obstacles, seen } = self.render(&BTreeSet::new());
        let mut new = if keeps { kept } else { latest };
        let loading = obstacles.iter().position(|obstacle| matches!(obstacle, Obstacle::Loading(_)));
        if !obstacles.is_empty() && (self.memory.is_none() || (is_patient && loading.is_some())) {
            let broken = obstacles.iter().position(|obstacle| matches!(obstacle, Obstacle::Broken(_)));
            return Ok(Err(obstacles.swap_remove(broken.filter(|_| self.memory.is_none()).or(loading).unwrap_or(0))));
        }
        new.pending.clear();
        let Subject { task, folder, .. } = &self.subject;
        if new.holds_secrets || task.templates.iter().any(|template| is_among_secrets(&template.destination)) {
            let failed = |source| InputError::Write { path: SECRETS.into(), source };
            move_to_memory(folder, task).map_err(failed)?;
        }
        let seen = (!keeps && !self.subject.is_batch).then_some(seen);
        let mut variables = Variables { inherited: new.inherited.clone(), seen, ..Variables::default() };
        for (template, result) in task.templates.iter().zip(&new.results) {
            self.write(template, result, new.holds_secrets)?;
            if template.env {
                variables.rendered.extend(environment::parse(&result.0).map_err(InputError::Unusable)?);
            }
        }
        self.remember(new)?;
        self.untold.clear();
        Ok(Ok(variables))
    }

    /// Updates what a running task has.
    pub(super) fn refresh(&mut self) {
        self.is_due = false;
        self.recall();
        let required = self.memory.as_ref().map(|memory| memory.found.clone()).unwrap_or_default();
        let Rendered { mut latest, mut kept, obstacles, seen } = self.render(&required);
        let is_loading = obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::Loading(_)));
        let splay = self.hold_back(&mut latest, &mut kept);
        let takes = self.is_taking && !is_loading;
        let new = if takes || splay.is_none() { latest } else { kept };
        // With nothing to fall back on, only a whole result will do.
        let outcome = if self.memory.is_some() || obstacles.is_empty() { self.update(new) } else { Ok(()) };
        self.has_failed_to_write = outcome.is_err();
        self.is_taking &= !takes || outcome.is_err();
        if !is_loading {
            // One that was deleted is no change, and fails no rollout.
            let failure = obstacles.iter().find_map(|obstacle| match obstacle {
                Obstacle::MissingKey(cause) | Obstacle::Broken(cause) => Some(cause.clone()),
                _ => None,
            });
            let splay = splay.filter(|_| !takes || outcome.is_err());
            let (seen, failure) = if self.subject.is_batch { Default::default() } else { (seen, failure) };
            let standing = Standing { seen, is_outdated: splay.is_some(), failure: failure.unwrap_or_default() };
            self.standing = Some((standing, splay.unwrap_or_default()));
        }
        let obstacle = obstacles.into_iter().find_map(|obstacle| match obstacle {
            Obstacle::Loading(_) => None,
            Obstacle::Missing(reason) | Obstacle::MissingKey(reason) | Obstacle::Broken(reason) => Some(reason),
        });
        let complaint = outcome.err().map(|error| chain(&error)).or(obstacle);
        if complaint != self.complaint {
            (self.complaint, self.is_complaint_told) = (complaint, false);
        }
    }

    /// Leaves in `latest` what a running task is given in its turn, and in `kept` what it is given before. If they then
    /// differ, it returns the shortest splay among the parts that do.
    fn hold_back(&self, latest: &mut Memory, kept: &mut Memory) -> Option<Duration> {
        let (Subject { task, is_batch, .. }, old) = (&self.subject, self.memory.as_ref()?);
        // Half-done batch work would be done again, so a restart is only for a template that asks for one.
        if *is_batch {
            latest.inherited.clone_from(&old.inherited);
        }
        let mut splay = (latest.inherited != kept.inherited).then_some(Duration::ZERO);
        for (index, Template { on_change, .. }) in task.templates.iter().enumerate() {
            match on_change {
                OnChange { action: None, .. } if *is_batch => {
                    latest.copy_result(index, old);
                    kept.copy_result(index, old);
                }
                _ if on_change.action() == ChangeAction::Restart => kept.copy_result(index, old),
                _ if on_change.at_once || *is_batch => kept.copy_result(index, latest),
                _ => {}
            }
            if latest.results[index] != kept.results[index] {
                splay = splay.into_iter().chain([on_change.splay.0]).min();
            }
        }
        splay
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.is_taking && self.untold.is_empty() && self.standing.is_none()
    }

    fn update(&mut self, mut new: Memory) -> Result<(), InputError> {
        let mut changed = BTreeSet::new();
        for (index, (template, result)) in self.subject.task.templates.iter().zip(&new.results).enumerate() {
            let old = self.memory.as_ref().and_then(|old| old.results.get(index));
            if old != Some(result) {
                self.write(template, result, new.holds_secrets)?;
                changed.extend(old.map(|_| template.destination.clone()));
            }
        }
        if self.memory.as_ref().is_some_and(|old| old.inherited != new.inherited) {
            changed.insert(ENV_FROM.into());
        }
        new.pending.extend(changed.iter().cloned());
        self.remember(new)?;
        self.untold.append(&mut changed);
        Ok(())
    }

    pub(super) fn take_notice(&mut self) -> Option<Notice> {
        if self.untold.is_empty() {
            if let Some((standing, splay)) = self.standing.take() {
                return Some(Notice::Standing(standing, splay));
            }
            let is_told = std::mem::replace(&mut self.is_complaint_told, true);
            return self.complaint.as_ref().filter(|_| !is_told).cloned().map(Notice::Stale);
        }
        let describe = |what: String| {
            let template = self.subject.task.templates.iter().find(|template| template.destination == what);
            Change { on_change: template.map(|template| template.on_change.clone()).unwrap_or_default(), what }
        };
        Some(Notice::Changed(std::mem::take(&mut self.untold).into_iter().map(describe).collect()))
    }

    pub(super) fn acted(&mut self) {
        if let Some(mut memory) = self.memory.clone() {
            memory.pending.clone_from(&self.untold);
            // At worst, a restarted agent repeats an action.
            let _ = self.remember(memory);
        }
    }

    fn render(&mut self, required: &BTreeSet<String>) -> Rendered {
        let Self { agent, subject, held, memory, .. } = self;
        let (mut latest, mut obstacles) = (memory.clone().unwrap_or_default(), Vec::new());
        let (read, found) = Default::default();
        let mut pass = Pass { agent, subject, held, read, required, found, holds_secrets: latest.holds_secrets };
        match pass.inherit() {
            Ok(variables) => latest.inherited = variables,
            // A template that reads these through `env` must not fail for want of them.
            Err(obstacle) if memory.is_none() => {
                return Rendered { kept: latest.clone(), latest, obstacles: vec![obstacle], seen: pass.seen() };
            }
            Err(obstacle) => obstacles.push(obstacle),
        }
        latest.results.resize(subject.task.templates.len(), Binary::default());
        let (mut kept, none) = (memory.clone(), Values::new());
        for (index, template) in subject.task.templates.iter().enumerate() {
            let reads_services = template.data.contains("service");
            let mut render = |into: &mut Memory, values: &Values| {
                let (result, values) = pass.render(template, &into.inherited, values)?;
                let others: usize = into.results[..index].iter().map(|result| result.0.len()).sum();
                if others + result.0.len() > LARGEST_RESULTS {
                    return Err(Obstacle::Broken("the templates' results are larger than 4Mi in all".into()));
                }
                into.results[index] = result;
                into.values.remove(&index);
                into.values.extend((reads_services && !values.is_empty()).then_some((index, values)));
                Ok(())
            };
            obstacles.extend(render(&mut latest, &none).err());
            if let Some(kept) = kept.as_mut().filter(|_| reads_services) {
                let values = kept.values.get(&index).cloned().unwrap_or_default();
                // What keeps this from rendering is told of the other, or is mended in the task's turn.
                let _ = render(kept, &values);
            }
        }
        if obstacles.is_empty() {
            pass.release_the_rest();
            latest.found.clear();
        }
        latest.found.append(&mut pass.found);
        latest.holds_secrets = pass.holds_secrets;
        let mut kept = kept.unwrap_or_else(|| latest.clone());
        kept.holds_secrets = pass.holds_secrets;
        Rendered { latest, kept, obstacles, seen: pass.seen() }
    }

    fn write(&self, template: &Template, result: &Binary, may_be_secret: bool) -> Result<(), InputError> {
        let (Subject { task, folder, .. }, Template { destination, mode, .. }) = (&self.subject, template);
        let (path, mode) = (Path::new(destination), file_mode(mode).unwrap_or(0o600));
        let failed = |source| InputError::Write { path: destination.clone(), source };
        if may_be_secret {
            list_destinations(folder, task).map_err(failed)?;
        }
        let outcome = if task.mounts.iter().any(|mount| Path::new(&mount.file) == path) {
            folder.overwrite(path, mode, &result.0)
        } else {
            folder.write(path, mode, &result.0[..])
        };
        // The allocation has ended meanwhile, and its secrets were erased.
        if may_be_secret && folder.folder(SECRETS.as_ref()).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            folder.erase(path).map_err(failed)?;
        }
        outcome.map_err(failed)
    }

    fn recall(&mut self) {
        if self.memory.is_none() {
            self.memory = Memory::load(&self.subject.folder, self.subject.task.templates.len());
            // The task could have written anything there.
            let known = self.subject.task.templates.iter().map(|template| &*template.destination).chain([ENV_FROM]);
            let is_pending = |what: &&str| self.memory.as_ref().is_some_and(|memory| memory.pending.contains(*what));
            self.untold = known.filter(is_pending).map(String::from).collect();
        }
    }

    fn remember(&mut self, new: Memory) -> Result<(), InputError> {
        if self.memory.as_ref() != Some(&new) {
            let failed = |source| InputError::Write { path: "the record of the task's inputs".into(), source };
            new.store(&self.subject.folder).map_err(failed)?;
            self.memory = Some(new);
        }
        Ok(())
    }
}
