//! Runs a task as a container, through the API of a Docker engine on this machine.

mod config;
mod engine;
mod exec;
mod holder;
mod interruption;
mod network;
mod privacy;
mod pull;
mod pulled;
mod record;
mod start;
mod survey;
mod upkeep;
mod watch;

use std::collections::{HashMap, HashSet};
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bollard::query_parameters::StatsOptions;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use orch_api::{Bytes, Uid};
use orch_supervisor::{Exit, Signal, StopPolicy, StoppedBy, Task, TaskId};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub(crate) use self::config::shares_network;
use self::engine::Engine;
use self::privacy::Claims;
use self::pulled::Pulled;
use self::record::{Record, Records, Stopping, name_of};
use self::start::Pins;
use self::survey::Survey;
use super::launch::allocation_of;
use super::{Call, Driver, DriverError, Earlier, Exec, ExecOptions, Launch, Usage};
use crate::addresses::subnets_of;
use crate::host::{Host, Subnet};
use crate::machine::Machine;

/// How long the agent's start waits to learn whether there is an engine.
const FIRST_PROBE_PATIENCE: Duration = Duration::from_secs(1);
/// And then, if there is one, to learn which containers it has.
const SURVEY_PATIENCE: Duration = Duration::from_secs(10);
/// Beyond their grace, for containers to be gone when they end with the agent.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(30);
const USAGE_DEADLINE: Duration = Duration::from_secs(10);

pub(super) struct DockerDriver {
    engine: Engine,
    host: Host,
    /// The labels that tell this agent's containers from all others.
    owner: config::Labels,
    data_dir: PathBuf,
    table: Mutex<Table>,
    /// Whether the agent started with any stored allocation.
    has_records: bool,
    survey: tokio::sync::watch::Sender<Option<Survey>>,
    /// Of each container that ends, the allocation. Bounded by the number of containers.
    ended: mpsc::UnboundedSender<Uid>,
    importing: tokio::sync::Mutex<()>,
    claims: Claims,
    pulled: Pulled,
    /// Where containers have their addresses.
    bridge: Mutex<Vec<Subnet>>,
    needs_sweep: AtomicBool,
    closed: CancellationToken,
}

struct Table {
    records: Records,
    containers: HashMap<Uid, Vec<Arc<Container>>>,
    /// The allocations that may have a network holder, each with the turn to make or remove it.
    holders: HashMap<Uid, Arc<tokio::sync::Mutex<()>>>,
}

struct Container {
    name: String,
    record: tokio::sync::watch::Sender<Record>,
    /// It has been sent its stop signal on request, so an end that follows is its own.
    was_signalled: AtomicBool,
    /// Nothing has followed it all the way, as it was started by an earlier agent or the engine was away.
    has_gap: AtomicBool,
}

impl Container {
    fn record(&self) -> Record {
        self.record.borrow().clone()
    }

    fn has_ended(&self) -> bool {
        self.record.borrow().task.exit.is_some()
    }
}

impl Table {
    fn insert(&mut self, record: Record) -> Arc<Container> {
        if record.shares_network {
            self.holders.entry(record.allocation).or_default();
        }
        let siblings = self.containers.entry(record.allocation).or_default();
        let (name, was_signalled, has_gap) =
            (name_of(&record.task.id), false.into(), record.container.is_some().into());
        let container =
            Arc::new(Container { name, record: tokio::sync::watch::Sender::new(record), was_signalled, has_gap });
        siblings.push(container.clone());
        container
    }
}

impl DockerDriver {
    /// Also returns the containers that earlier runs left. It works until `closed`.
    pub(super) async fn open(
        socket: &Path,
        machine: &Machine,
        data_dir: &Path,
        earlier: Earlier<'_>,
        ended: mpsc::UnboundedSender<Uid>,
        closed: CancellationToken,
    ) -> io::Result<(Arc<Self>, Vec<Task>)> {
        let (records, mut found) = Records::open(&data_dir.join(record::FOLDER), &machine.boot)?;
        let recorded: HashSet<_> = found.iter().map(|record| record.task.id.clone()).collect();
        found.extend(survey::on_the_roll(earlier.roll).filter(|record| !recorded.contains(&record.task.id)));
        let mut table = Table { records, containers: HashMap::new(), holders: HashMap::new() };
        let adopted: Vec<_> = found.into_iter().map(|record| table.insert(record)).collect();
        let owner =
            [("orch.dev/node", machine.name.to_string()), ("orch.dev/data-dir", data_dir.display().to_string())];
        let driver = Arc::new(Self {
            engine: Engine::new(socket.into()),
            host: machine.host.clone(),
            owner: owner.map(|(key, value)| (key.into(), value)).into(),
            data_dir: data_dir.into(),
            table: Mutex::new(table),
            has_records: earlier.has_records,
            survey: Default::default(),
            ended,
            importing: tokio::sync::Mutex::default(),
            claims: Claims::open(data_dir.join("images.json"))?,
            pulled: Pulled::open(data_dir.join("pulled.json")),
            bridge: Mutex::new(subnets_of(network::USUAL_BRIDGE)),
            needs_sweep: AtomicBool::new(true),
            closed,
        });
        let (first_probe, probed) = oneshot::channel();
        driver.spawn(driver.clone().keep_up(first_probe));
        let _ = tokio::time::timeout(FIRST_PROBE_PATIENCE, probed).await;
        if *driver.presence().borrow() == Some(true) {
            let _ = tokio::time::timeout(SURVEY_PATIENCE, driver.surveyed()).await;
        }
        let tasks = driver.tasks();
        for container in adopted.into_iter().filter(|container| !container.has_ended()) {
            drop(Pins::of(&container.name));
            driver.watch(container);
        }
        Ok((driver, tasks))
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let (closed, work) = (self.closed.clone(), AssertUnwindSafe(Box::pin(work)).catch_unwind());
        let work = work.map(move |outcome| outcome.unwrap_or_else(|_panic| closed.cancel()));
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(work).in_current_span());
    }

    /// Whether an engine that the node relies on does not answer. One that was never there is no fault.
    pub(super) fn is_silent(&self) -> bool {
        self.engine.silence.is_too_long() && (self.engine.client().is_ok() || !self.table.lock().containers.is_empty())
    }

    pub(super) fn folder(&self) -> Option<PathBuf> {
        self.engine.traits.lock().folder.clone()
    }

    /// Whether the node has Docker. None while that is not known.
    pub(super) fn presence(&self) -> tokio::sync::watch::Receiver<Option<bool>> {
        self.engine.presence.subscribe()
    }

    pub(super) fn inherit_images<'a>(&self, tasks: impl Iterator<Item = (&'a str, &'a orch_api::Task)>) {
        self.claims.inherit(tasks);
        self.needs_sweep.store(true, Ordering::Relaxed);
    }

    pub(super) fn tasks(&self) -> Vec<Task> {
        self.table.lock().containers.values().flatten().map(|container| container.record().task).collect()
    }

    pub(super) fn task(&self, id: &TaskId) -> Option<(Task, StopPolicy)> {
        self.find(id).map(|container| container.record()).map(|record| (record.task, record.stop))
    }

    fn containers_of(&self, allocation: Uid) -> Vec<Arc<Container>> {
        self.table.lock().containers.get(&allocation).cloned().unwrap_or_default()
    }

    fn find(&self, id: &TaskId) -> Option<Arc<Container>> {
        self.containers_of(allocation_of(id)?).into_iter().find(|container| container.record.borrow().task.id == *id)
    }

    fn running(&self, id: &TaskId) -> Result<Arc<Container>, DriverError> {
        self.find(id).filter(|container| !container.has_ended()).ok_or(DriverError::NotRunning)
    }

    pub(super) fn knows(&self, id: &TaskId) -> bool {
        self.find(id).is_some()
    }

    pub(super) fn container_of(&self, id: &TaskId) -> Option<String> {
        self.find(id)?.record().container
    }

    /// A change that cannot be stored is made all the same: the next run learns most of it from Docker.
    fn change(&self, container: &Container, change: impl FnOnce(&mut Record)) {
        let mut table = self.table.lock();
        container.record.send_modify(change);
        let record = container.record();
        let siblings = table.containers.get(&record.allocation);
        if siblings.is_some_and(|siblings| siblings.iter().any(|sibling| sibling.name == container.name)) {
            let _ = table.records.write(&record);
        }
    }

    fn begin_stop(&self, container: &Container, policy: StopPolicy, by: StoppedBy) {
        let kill_at = Timestamp::now().saturating_add(policy.timeout).unwrap_or(Timestamp::MAX);
        let earlier = container.record().stopping;
        if !container.has_ended() && earlier.is_none_or(|earlier| kill_at < earlier.kill_at) {
            self.change(container, |record| {
                record.stopping.get_or_insert(Stopping { by, signal: Some(policy.signal), kill_at }).kill_at = kill_at;
            });
        }
    }

    /// Forgets the container, and removes it now or with a later sweep.
    async fn discard(&self, container: &Container) -> Result<(), DriverError> {
        let Record { allocation, task, .. } = container.record();
        {
            let mut table = self.table.lock();
            table.records.remove(&task.id);
            let mut siblings = table.containers.remove(&allocation).unwrap_or_default();
            siblings.retain(|sibling| sibling.name != container.name);
            table.containers.extend((!siblings.is_empty()).then_some((allocation, siblings)));
        }
        self.engine.remove(&container.name).await.inspect_err(|_| self.needs_sweep.store(true, Ordering::Relaxed))
    }

    /// For one that may run: it stays known until it is certain to be gone.
    async fn destroy(&self, container: &Container) -> Result<(), DriverError> {
        self.engine.remove(&container.name).await?;
        self.discard(container).await
    }

    pub(super) async fn undo_start(&self, id: &TaskId) -> Result<(), DriverError> {
        let Some(container) = self.find(id) else { return Ok(()) };
        self.destroy(&container).await
    }

    /// Removes the allocation's network, and any container whose start was given up halfway.
    pub(super) async fn release(&self, allocation: Uid) -> Result<(), DriverError> {
        let releasing = async {
            for container in self.containers_of(allocation).iter().filter(|container| !container.has_ended()) {
                self.destroy(container).await?;
            }
            let has_holder = self.table.lock().holders.contains_key(&allocation);
            if has_holder { self.drop_network(allocation).await } else { Ok(()) }
        };
        let outcome = releasing.await;
        if outcome.is_ok() || !self.engine.is_gone() {
            return outcome;
        }
        for container in self.containers_of(allocation) {
            let _ = self.discard(&container).await;
        }
        self.table.lock().holders.remove(&allocation);
        self.needs_sweep.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn measure(&self, id: &TaskId) -> Result<Usage, DriverError> {
        let options = StatsOptions { stream: false, one_shot: true };
        let mut readings = std::pin::pin!(self.engine.client()?.stats(&self.running(id)?.name, Some(options)));
        let reading = tokio::time::timeout(USAGE_DEADLINE, readings.next()).await.ok().flatten();
        let reading = reading.ok_or(DriverError::Unavailable("Docker gave no figures".into()))??;
        let nanoseconds = reading.cpu_stats.and_then(|cpu| cpu.cpu_usage?.total_usage).unwrap_or(0);
        let memory = reading.memory_stats.unwrap_or_default();
        let details = memory.stats.unwrap_or_default();
        let cached = details.get("total_inactive_file").or(details.get("inactive_file")).unwrap_or(&0);
        let memory = Bytes(memory.usage.unwrap_or(0).saturating_sub(*cached));
        Ok(Usage { cpu_time: Duration::from_nanos(nanoseconds), memory })
    }

    /// Leaves no container. The next run starts the tasks again.
    async fn end_all(&self, grace: Duration) -> Result<(), DriverError> {
        let all: Vec<_> = self.table.lock().containers.values().flatten().cloned().collect();
        let ends = all.iter().map(async |container| {
            let Record { stop, container: started, .. } = container.record();
            if started.is_none() {
                return self.discard(container).await;
            }
            self.begin_stop(container, StopPolicy { timeout: stop.timeout.min(grace), ..stop }, StoppedBy::Supervisor);
            let _ = container.record.subscribe().wait_for(|record| record.task.exit.is_some()).await;
            // The record stays, so that the next run learns how it ended.
            self.engine.remove(&container.name).await
        });
        futures::future::join_all(ends).await.into_iter().collect::<Result<(), _>>()?;
        let held: Vec<_> = self.table.lock().holders.keys().copied().collect();
        let removals = held.into_iter().map(|allocation| self.drop_network(allocation));
        futures::future::join_all(removals).await.into_iter().collect()
    }
}

impl Driver for Arc<DockerDriver> {
    fn start<'a>(&'a self, launch: &'a Launch<'a>) -> Call<'a, Task> {
        Box::pin(self.start_container(launch))
    }

    fn exit_of(&self, id: &TaskId) -> Option<Exit> {
        self.find(id)?.record.borrow().task.exit
    }

    fn stop<'a>(&'a self, id: &'a TaskId, policy: StopPolicy) -> Call<'a, ()> {
        let found = self.find(id).ok_or(DriverError::NotRunning);
        Box::pin(std::future::ready(found.map(|container| self.begin_stop(&container, policy, StoppedBy::Agent))))
    }

    fn signal<'a>(&'a self, id: &'a TaskId, signal: Signal) -> Call<'a, ()> {
        Box::pin(async move {
            let container = self.running(id)?;
            container.was_signalled.fetch_or(signal == container.record().stop.signal, Ordering::Relaxed);
            self.engine.signal(&container.name, signal).await
        })
    }

    fn exec<'a>(&'a self, id: &'a TaskId, options: ExecOptions) -> Call<'a, Exec> {
        Box::pin(async { exec::start(self.engine.client()?, &self.running(id)?.name, options).await })
    }

    fn usage<'a>(&'a self, id: &'a TaskId) -> Call<'a, Usage> {
        Box::pin(self.measure(id))
    }

    fn forget<'a>(&'a self, id: &'a TaskId) -> Call<'a, ()> {
        Box::pin(async {
            let Some(container) = self.find(id).filter(|container| container.has_ended()) else { return Ok(()) };
            self.discard(&container).await
        })
    }

    fn shut_down(&self, grace: Duration) -> Call<'_, ()> {
        Box::pin(async move {
            let ending = tokio::time::timeout(grace + SHUTDOWN_PATIENCE, self.end_all(grace));
            ending.await.unwrap_or(Err(DriverError::Unavailable("Docker does not end the containers".into())))
        })
    }
}
