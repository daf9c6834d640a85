//! Start-up, shutdown, and what the parts of a running agent share.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use orch_api::Node;
use orch_backoff::Backoff;
use orch_supervisor::Lifetime;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::cluster::{self, Membership, Session};
use crate::discovery::Dns;
use crate::drivers::{Drivers, Setup, Wake};
use crate::error::chain;
use crate::folders::Folders;
use crate::ledger::Ledger;
use crate::machine::{Machine, Marks};
use crate::roll::Roll;
use crate::state::{State, StateError};
use crate::templates::{Sources, unmount_all_secrets};
use crate::tenancy::Tenancy;
use crate::versions::Versions;
use crate::vitals::Vitals;
use crate::volumes::Volumes;
use crate::{AgentError, Options, inspect, local, resumption, shutdown, sweep, vitals, volumes};

/// How long each task has to end when it must end with the agent.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

pub(crate) struct Agent {
    pub machine: Machine,
    pub folders: Folders,
    pub state: Arc<State>,
    pub drivers: Drivers,
    pub ledger: Ledger,
    pub versions: Versions,
    pub sources: Sources,
    pub volumes: Volumes,
    pub tenancy: Tenancy,
    pub roll: Roll,
    pub local: Arc<local::Store>,
    /// None until the node has a credential.
    pub session: watch::Sender<Option<Session>>,
    /// The Node's attributes as last seen, perhaps by an earlier run.
    pub node: Mutex<Arc<Node>>,
    /// All that flags may have put on the Node, in this run or earlier ones.
    pub marks: Mutex<Marks>,
    pub vitals: watch::Sender<Vitals>,
    tasks: TaskTracker,
    /// Cancelled by a panic, too.
    stopping: CancellationToken,
    /// Tells apart the log lines of several agents in one process.
    span: tracing::Span,
}

impl Agent {
    pub(crate) const NODE_SETTING: &str = "node";
    pub(crate) const MARKS_SETTING: &str = "marks";

    /// Runs `work` until it is done or the agent stops.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.bind(work));
    }

    /// Makes `work` end when the agent stops, and the agent wait for that. If it panics, the agent starts anew.
    pub(crate) fn bind<F: Future>(&self, work: F) -> impl Future<Output = Option<F::Output>> + use<F> {
        // Boxed, or each wrapper would hold a copy of the future.
        let (work, stopping) = (AssertUnwindSafe(Box::pin(work)).catch_unwind(), self.stopping.clone());
        let work = async move { stopping.run_until_cancelled(work).await?.map_err(|_panic| stopping.cancel()).ok() };
        self.tasks.track_future(work.instrument(self.span.clone()))
    }
}

/// Runs a node until `shutdown`. The present program must serve as the supervisor when run as `PROGRAM supervisor DIR`.
///
/// With [`Lifetime::Independent`] the tasks run on afterwards. With [`Lifetime::TiedToAgent`] they have ended when this
/// returns, and the next run starts them again.
pub async fn run(options: Options, lifetime: Lifetime, shutdown: CancellationToken) -> Result<(), AgentError> {
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
    loop {
        Box::pin(run_once(options.clone(), lifetime, &shutdown)).await?;
        if shutdown.is_cancelled() {
            return Ok(());
        }
        tracing::error!("the agent starts anew after a panic, and adopts its tasks");
        shutdown.run_until_cancelled(backoff.wait()).await;
    }
}

/// Until `shutdown`, or a panic in a part that all allocations share.
async fn run_once(options: Options, lifetime: Lifetime, shutdown: &CancellationToken) -> Result<(), AgentError> {
    if options.server.is_empty() {
        return Err(AgentError::Options("--server must name at least one API server".into()));
    }
    let (mut machine, is_named) = (Machine::describe(&options)?, options.name.is_some());
    let (folders, _lock) = Folders::open(&options.data_dir)?;
    let data_folder = options.data_dir.clone();
    let dns = Dns::bind(&options.dns, &data_folder).await?;
    let path = folders.state();
    let unusable = |source| AgentError::State { path: path.clone(), source };
    let opening = tokio::task::spawn_blocking({
        let path = path.clone();
        move || State::open(&path)
    });
    let opened = opening.await.unwrap_or_else(|error| Err(StateError::Database(std::io::Error::from(error).into())));
    let (state, writer, mut stored) = opened.map_err(unusable)?;
    resumption::disown_if_copied(&state, &mut stored, folders.root()).map_err(unusable)?;
    let node = stored.setting(Agent::NODE_SETTING).map_err(unusable)?.unwrap_or_default();
    let marks = stored.setting(Agent::MARKS_SETTING).map_err(unusable)?.unwrap_or_default();
    let mut served: BTreeSet<_> = stored.setting(Tenancy::SETTING).map_err(unusable)?.unwrap_or_default();
    let membership = Membership::new(options, &machine, lifetime, &stored).map_err(unusable)?;

    // Under another name its allocations would be strays, and be stopped.
    match membership.name().filter(|name| **name != machine.name) {
        Some(name) if !is_named => machine.name = name.clone(),
        Some(name) if stored.records.iter().any(|record| !record.finished) => {
            return Err(AgentError::Renamed(name.clone()));
        }
        _ => {}
    }

    let csi = folders.root().join("csi");
    let volumes =
        Volumes::open(csi.clone(), &machine.boot).map_err(|source| AgentError::Folder { path: csi, source })?;
    let path = folders.root().join("volumes");
    let local = local::Store::open(path.clone(), volumes.changes.clone());
    let local = Arc::new(local.map_err(|source| AgentError::Folder { path, source })?);
    if !local.is_empty() {
        volumes.watch();
    }
    let (roll, rolled) = Roll::open(&machine, folders.root());
    let handles: Vec<_> = rolled.iter().flat_map(|entry| &entry.attempts).cloned().collect();
    let setup = Setup {
        host: &machine.host,
        node: &machine.name,
        boot: &machine.boot,
        folders: &folders,
        lifetime,
        has_records: !stored.records.is_empty(),
        handles: &handles,
    };
    let connecting = Drivers::connect(&setup);
    let Some(connected) = shutdown.run_until_cancelled(connecting).await else { return Ok(()) };
    let (drivers, found) = connected?;
    let have_run = || stored.records.iter().filter(|record| record.first_start.is_some());
    served.extend(have_run().map(|record| record.assignment.key.namespace.to_string()));
    served.extend(rolled.iter().map(|entry| entry.assignment.key.namespace.to_string()));
    let tenancy = Tenancy::new(&machine.host, drivers.keep_tasks_apart(), served);
    tenancy.store(&state);
    drivers.inherit_images(have_run().flat_map(|record| {
        let version = stored.versions.iter().find(|version| Some(&version.key) == record.version.as_ref());
        let group = version.and_then(|version| version.spec.group(&record.assignment.spec.group));
        group.into_iter().flat_map(|group| &group.tasks).map(|task| (&*record.assignment.key.namespace, task))
    }));

    let agent = Arc::new(Agent {
        span: tracing::warn_span!("agent", node = %machine.name),
        machine,
        folders,
        state: Arc::new(state),
        drivers,
        ledger: Ledger::default(),
        versions: Versions::default(),
        sources: Sources::default(),
        volumes,
        tenancy,
        roll,
        local,
        session: watch::Sender::default(),
        node: Mutex::new(node),
        marks: Mutex::new(marks),
        vitals: watch::Sender::default(),
        tasks: TaskTracker::new(),
        stopping: CancellationToken::new(),
    });
    let closing = CancellationToken::new();
    let _even_if_dropped = (agent.stopping.clone().drop_guard(), closing.clone().drop_guard());
    let (writing, if_it_ends) = (writer.run(agent.state.clone(), closing.clone()), agent.stopping.clone().drop_guard());
    let writing = tokio::spawn(async move { (writing.await, if_it_ends).0 });
    resumption::resume(&agent, stored, found, rolled).await;
    agent.spawn({
        let agent = agent.clone();
        async move {
            let wake = |wake| match wake {
                Wake::Allocation(uid) => agent.ledger.book().wake(uid),
                Wake::All => agent.ledger.book().wake_all(),
            };
            agent.drivers.follow(&wake).await
        }
    });
    agent.spawn(dns.serve(agent.clone()));
    agent.spawn(inspect::serve(agent.clone()));
    agent.spawn(sweep::sweep(agent.clone()));
    agent.spawn(sweep::sweep_images(agent.clone()));
    agent.spawn(vitals::watch(agent.clone()));
    agent.spawn(vitals::guard_disks(agent.clone()));
    agent.spawn(local::follow(agent.clone()));
    agent.spawn(volumes::follow(agent.clone()));
    agent.spawn(cluster::take_part(agent.clone(), membership));

    tokio::select! {
        () = shutdown.cancelled() => {}
        () = agent.stopping.cancelled() => {}
        () = agent.drivers.closed.cancelled() => {}
    }
    let is_last = shutdown.is_cancelled() && lifetime == Lifetime::Independent && shutdown::is_under_way().await;
    if is_last {
        agent.stopping.run_until_cancelled(shutdown::stop_tasks(&agent)).await;
    }
    agent.stopping.cancel();
    // Nothing may be watching when tied tasks end, or their ends would be reported and they would be restarted.
    agent.tasks.close();
    agent.tasks.wait().await;
    closing.cancel();
    let _ = writing.await;
    match lifetime {
        // The grace of a stopped agent is for tasks that run on.
        Lifetime::Independent if is_last || !shutdown.is_cancelled() => {}
        Lifetime::Independent => cluster::take_leave(&agent).await,
        Lifetime::TiedToAgent => {
            if let Err(error) = agent.drivers.shut_down(SHUTDOWN_GRACE).await {
                tracing::warn!("cannot confirm that the tasks have ended: {}", chain(&error));
            }
            unmount_all_secrets(&data_folder);
        }
    }
    Ok(())
}
