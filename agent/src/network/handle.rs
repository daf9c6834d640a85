//! The service network as the rest of the agent uses it.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use orch_agent_core::network::Attachment;
use orch_api::{Uid, V0_1};
use orch_network::{Namespace, Router};
use orch_supervisor::Lifetime;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep};

use super::admission::{Refusal, attach, enter, judge, stopping};
use super::guest::{Guest, PublishedPort};
use super::resolver_files::ResolverFiles;
use super::setup::Setup;
use super::status::{RouterStatus, Status, Summary};
use super::worker::{Command, Worker};
use crate::hash::short_hash;
use crate::spawner::Spawner;
use crate::table::SharedTable;

const ROUTERS: &str = "/run/orch/network";
/// How long a start waits to be told of its services, before it goes on with what the node knows.
const NEWS_PATIENCE: Duration = Duration::from_secs(3);
const NEWS_INTERVAL: Duration = Duration::from_millis(4);

pub(crate) struct Network {
    /// Should it be off the network. Only under `orch dev` does one engine have every instance.
    pub leaves_names_to_docker: bool,
    /// None on a node that cannot have it.
    commands: Option<mpsc::Sender<Command>>,
    pub(super) status: watch::Receiver<Status>,
    pub(super) table: SharedTable,
    folder: PathBuf,
    allocations: PathBuf,
}

/// Agents of one machine differ in their data folder, or in their network.
fn folder_of(data_folder: &Path) -> PathBuf {
    let network = std::fs::metadata("/proc/self/ns/net").map_or(0, |namespace| namespace.ino());
    Path::new(ROUTERS).join(short_hash(&format!("{network} {}", data_folder.display())))
}

impl Network {
    pub(crate) fn open(setup: Setup, spawner: &Spawner) -> Self {
        let folder = folder_of(&setup.data_folder);
        let obstacle = if setup.is_switched_off {
            Some(Status::SWITCHED_OFF.into())
        } else {
            orch_network::missing_right().map(|right| format!("it needs {right}"))
        };
        // Tasks that have addresses keep them.
        let has_work = obstacle.is_none() || (setup.is_switched_off && folder.exists());
        let status = watch::Sender::new(Status {
            summary: Summary {
                obstacle,
                ..Summary::default()
            },
            ..Status::default()
        });
        let mut network = Self {
            leaves_names_to_docker: setup.lifetime == Lifetime::TiedToAgent && !setup.is_switched_off,
            commands: None,
            status: status.subscribe(),
            table: setup.table.clone(),
            allocations: setup.allocations.clone(),
            folder: folder.clone(),
        };
        if has_work {
            let (commands, received) = mpsc::channel();
            let worker = Worker::new(setup, folder, status.clone());
            let span = spawner.span();
            let if_it_panics = spawner.stopping.clone().drop_guard();
            let working = std::thread::Builder::new().name("network".into()).spawn(move || {
                span.in_scope(|| worker.run(&received));
                if_it_panics.disarm();
            });
            network.commands = working.is_ok().then_some(commands);
        }
        network
    }

    /// Makes a change, and once the router is true to that, looks at the outcome. None if there is no worker.
    pub(super) async fn ask<C: 'static, T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Worker) -> C + Send + 'static,
        look: impl FnOnce(&Worker, C) -> T + Send + 'static,
    ) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        let command: Command = Box::new(|worker| {
            let changed = change(worker);
            Box::new(|worker| drop(answer.send(look(worker, changed))))
        });
        self.commands.as_ref()?.send(command).ok()?;
        answered.await.ok()
    }

    pub(super) async fn look<T: Send + 'static>(&self, look: impl FnOnce(&Worker) -> T + Send + 'static) -> Option<T> {
        self.ask(|_| (), |worker, ()| look(worker)).await
    }

    pub(super) async fn change(&self, change: impl FnOnce(&mut Worker) + Send + 'static) {
        self.ask(change, |_, ()| ()).await;
    }

    pub(super) fn has_worker(&self) -> bool {
        self.commands.is_some()
    }

    pub(super) fn router(&self) -> Option<RouterStatus> {
        self.status.borrow().summary.router.clone()
    }

    /// What keeps the node off the network.
    pub(crate) fn obstacle(&self) -> Option<String> {
        self.status.borrow().summary.obstacle.clone()
    }

    /// Whether, in spite of that, it has tasks with addresses.
    pub(crate) fn keeps_addresses(&self) -> bool {
        self.status.borrow().summary.keeps_addresses
    }

    /// It is ready once [`Self::obstacle`] or [`Self::keeps_addresses`] differs from what it is now.
    pub(crate) fn standing_changes(&self) -> impl Future<Output = ()> + use<> {
        let standing = |Status { summary, .. }: &Status| (summary.obstacle.clone(), summary.keeps_addresses);
        let mut status = self.status.clone();
        let known = standing(&status.borrow());
        async move {
            if status.wait_for(|status| standing(status) != known).await.is_err() {
                std::future::pending().await
            }
        }
    }

    /// None while the node has no router, and the allocation no address.
    pub(crate) fn attachment(&self, allocation: Uid) -> Option<Attachment> {
        let status = self.status.borrow();
        let own = status.attachments.get(&allocation).copied();
        own.or(status.summary.router.is_some().then(Attachment::default))
    }

    pub(crate) fn address_of(&self, allocation: Uid) -> Option<std::net::Ipv4Addr> {
        self.attachment(allocation)?.address
    }

    /// Where the node sees the tasks on the service network come from.
    pub(crate) fn is_task_address(&self, address: IpAddr) -> bool {
        self.router().is_some_and(|router| router.slot.router() == address)
    }

    /// None if its tasks keep the machine's.
    pub(crate) fn resolver_files(&self, allocation: Uid) -> Option<ResolverFiles> {
        let files = ResolverFiles::of(&self.allocations, allocation);
        (self.has_worker() && files.resolv_conf(false).exists()).then_some(files)
    }

    /// Call this before each start of a task. It returns once the task would find its services, with why the allocation
    /// has no address if it wants one. Whether it gets one is settled the first time.
    pub(crate) async fn admit(&self, allocation: Uid, wanted: Guest) -> Result<Option<String>, Refusal> {
        if !self.has_worker() {
            return Ok(self.obstacle());
        }
        let gives_up_at = Instant::now() + NEWS_PATIENCE;
        loop {
            let is_too_old = *self.table.lock().cluster_version() == V0_1;
            let is_patient = Instant::now() < gives_up_at;
            let wanted = wanted.clone();
            let admitting = self.ask(
                move |worker| enter(worker, allocation, wanted, is_too_old),
                move |worker, ()| judge(worker, allocation, is_too_old, is_patient),
            );
            match admitting.await.ok_or_else(stopping)? {
                Err(Refusal::NotYet(_)) if is_patient => sleep(NEWS_INTERVAL).await,
                outcome => return outcome,
            }
        }
    }

    /// Gives an allocation its address in `namespace`, or in one of its own, and publishes its ports. Returns where the
    /// namespace can be opened.
    pub(crate) async fn attach(
        &self,
        allocation: Uid,
        namespace: Option<Namespace>,
        ports: Vec<PublishedPort>,
    ) -> Result<PathBuf, Refusal> {
        let attaching = self.ask(
            move |worker| attach(worker, allocation, namespace, ports),
            |worker, outcome| {
                worker
                    .failure
                    .as_ref()
                    .map_or(outcome, |error| Err(Refusal::NotYet(error.to_string())))
            },
        );
        attaching.await.ok_or_else(stopping)??;
        Ok(Router::path_of(&self.folder, allocation))
    }

    pub(crate) async fn release(&self, allocation: Uid) {
        self.change(move |worker| worker.release(allocation)).await;
    }

    pub(super) fn namespace_of(&self, allocation: Uid) -> io::Result<Namespace> {
        Namespace::open(&Router::path_of(&self.folder, allocation))
    }

    /// Connects to an allocation's own address, as its node. Nothing on the machine is in the way.
    pub(crate) async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let router = self.router().ok_or(io::ErrorKind::NetworkDown)?;
        router.namespace.run(TcpSocket::new_v4)?.connect(address).await
    }

    /// Connects from where its tasks are, so that a port on its loopback is reached too.
    pub(crate) async fn connect_within(&self, allocation: Uid, address: SocketAddr) -> io::Result<TcpStream> {
        self.namespace_of(allocation)?
            .run(TcpSocket::new_v4)?
            .connect(address)
            .await
    }

    /// Ends the worker. With `for_good` the tasks have ended, and the router goes too.
    pub(crate) async fn close(&self, for_good: bool) {
        self.change(move |worker| {
            worker.is_closed = true;
            if for_good && let Err(error) = worker.tear_down() {
                tracing::warn!("{error}");
            }
        })
        .await;
    }
}
