//! The thread that makes, changes, mends and removes the router. What is asked of it together shares one commit.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use orch_api::{Cidr, ServiceNetwork, Uid};
use orch_network::keeper::{Keeper, Request};
use orch_network::{Namespace, NetworkError, Plan, Router, Slot, Step, Uplink};
use orch_supervisor::Lifetime;
use tokio::sync::watch;

use super::knowledge::Knowledge;
use super::projection::Projection;
use super::resolver_files::Resolvers;
use super::setup::Setup;
use super::status::{RouterStatus, Status, Summary};
use crate::causes::RetryLog;

const TICK: Duration = Duration::from_millis(200);
const IDLE_TICK: Duration = Duration::from_secs(1);
/// For what gives no sign when it is lost: routes, settings, and the rules of the older iptables.
const REPAIR_INTERVAL: Duration = Duration::from_secs(5);
/// So that one short batch task after another does not make a router each.
const LINGER: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(500);
/// A machine on which a router has failed this often, and never worked, counts as unable to have one.
const MOST_FAILURES: u32 = 4;
const RETRY_WHILE_UNABLE: Duration = Duration::from_secs(60);
/// Docker may answer late, with containers that the agent has no record of.
const ORPHAN_GRACE: Duration = Duration::from_secs(300);

/// It is given the worker, and returns what to do once the router is true to the change.
pub(super) type Command = Box<dyn FnOnce(&mut Worker) -> Answer + Send>;
type Answer = Box<dyn FnOnce(&Worker)>;

pub(super) struct Worker {
    pub known: Knowledge,
    pub projection: Option<Projection>,
    /// Why the router is not as it should be.
    pub failure: Option<NetworkError>,
    /// Why the API has not answered the last claim.
    pub claim_refusal: Option<String>,
    pub is_closed: bool,
    setup: Setup,
    folder: PathBuf,
    status: watch::Sender<Status>,
    runtime: tokio::runtime::Handle,
    /// It outlasts a keeper that dies.
    link: Option<(Slot, Arc<Namespace>)>,
    /// The allocations whose tasks may be running in a namespace that the keeper does not hold.
    unheld: BTreeSet<Uid>,
    resolvers: Resolvers,
    /// The range that was last checked against the machine's routes, when, and the route that is in its way.
    range_check: Option<(Cidr, Instant, Option<String>)>,
    /// In a row. None once a router has worked.
    failures: Option<u32>,
    wanted_at: Instant,
    retry_at: Instant,
    repair_at: Instant,
    sweep_at: Instant,
    retry_log: RetryLog,
}

impl Worker {
    /// `folder` is the router's.
    pub(super) fn new(setup: Setup, folder: PathBuf, status: watch::Sender<Status>) -> Self {
        let now = Instant::now();
        let lasting = setup.data_folder.join("network");
        let mut worker = Self {
            known: Knowledge::open(setup.node.clone(), lasting, folder.with_extension("guests")),
            projection: None,
            failure: None,
            claim_refusal: None,
            is_closed: false,
            failures: (!folder.exists()).then_some(0),
            resolvers: Resolvers::new(Uplink::slot_in(&folder)),
            setup,
            folder,
            status,
            runtime: tokio::runtime::Handle::current(),
            link: None,
            unheld: BTreeSet::new(),
            range_check: None,
            wanted_at: now,
            retry_at: now,
            repair_at: now,
            sweep_at: now + ORPHAN_GRACE,
            retry_log: RetryLog::default(),
        };
        worker.check_range();
        worker.show(&worker.known.touched_guests);
        worker
    }

    pub(super) fn run(mut self, commands: &Receiver<Command>) {
        let mut answers = Vec::<Answer>::new();
        while !self.is_closed {
            self.settle();
            for answer in answers.drain(..) {
                answer(&self);
            }
            let is_busy = self.projection.is_some() || self.is_wanted();
            match commands.recv_timeout(if is_busy { TICK } else { IDLE_TICK }) {
                Ok(first) => answers.extend([first].into_iter().chain(commands.try_iter()).map(|run| run(&mut self))),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// What keeps the node off the network.
    pub(super) fn obstacle(&self) -> Option<String> {
        match (&self.range_check, &self.failure) {
            _ if self.setup.is_switched_off => Some(Status::SWITCHED_OFF.into()),
            (Some((range, _, Some(route))), _) => Some(format!(
                "the range {range} overlaps its route {route}; choose another with `orchctl cluster network --range`"
            )),
            (_, Some(error)) if self.failures >= Some(MOST_FAILURES) => Some(format!("its agent {error}")),
            _ => None,
        }
    }

    pub(super) fn is_wanted(&self) -> bool {
        let is_barred = self.setup.is_switched_off || matches!(self.range_check, Some((.., Some(_))));
        self.known.guests.values().any(|guest| guest.wants_address)
            || (!is_barred && self.known.directory.has_services())
    }

    fn settle(&mut self) {
        self.forget_the_gone();
        self.check_range();
        let mut guests = self.known.touched_guests.clone();
        if Instant::now() >= self.retry_at {
            let outcome = self.converge(&mut guests);
            self.note(outcome);
        }
        if self.projection.is_none() {
            // A new router is told everything.
            self.known.touched.clear();
            self.known.touched_guests.clear();
        }
        self.resolvers.write(&self.setup, &self.known, &guests);
        self.show(&guests);
    }

    fn note(&mut self, outcome: Result<(), NetworkError>) {
        self.failure = outcome.err();
        let Some(error) = &self.failure else {
            self.retry_log.succeeded();
            return;
        };
        self.retry_log.failed("keep the service network", error);
        self.projection = None;
        self.retry_at = Instant::now() + RETRY;
        self.failures = self.failures.map(|failures| failures + 1);
        if self.failures >= Some(MOST_FAILURES) {
            self.retry_at = Instant::now() + RETRY_WHILE_UNABLE;
            let _ = self.tear_down();
        }
    }

    /// A route that comes once there is a router takes nothing from it.
    fn check_range(&mut self) {
        let range = self.known.directory.settings().cloned().unwrap_or_default().range();
        let is_due = self.range_check.as_ref().is_none_or(|(checked, at, route)| {
            *checked != range || (at.elapsed() > REPAIR_INTERVAL && (route.is_some() || self.is_wanted()))
        });
        if is_due && !self.folder.exists() {
            self.range_check = Some((range, Instant::now(), orch_network::route_in_the_way(range)));
        }
    }

    fn forget_the_gone(&mut self) {
        let table = self.setup.table.clone();
        let is_gone = |cluster_id| {
            let table = table.lock();
            table.node().is_some() && table.rows().all(|row| row.assignment.cluster_id != cluster_id)
        };
        if self.known.directory.former_cluster().is_some_and(is_gone) {
            self.known.forget_former_cluster();
        }
        if Instant::now() >= self.sweep_at {
            self.sweep_at = Instant::now() + ORPHAN_GRACE;
            for allocation in self.known.allocations() {
                let is_active = table.lock().is_active(allocation);
                if !is_active {
                    self.release(allocation);
                }
            }
        }
    }

    /// Adds to `guests` those that it touches.
    fn converge(&mut self, guests: &mut BTreeSet<Uid>) -> Result<(), NetworkError> {
        // Until the cluster has spoken, what an earlier run has left stays as it is.
        let (Some(settings), Some(node_address)) =
            (self.known.directory.settings().cloned(), self.setup.node_address())
        else {
            return Ok(());
        };
        if self.is_wanted() {
            self.wanted_at = Instant::now();
        } else if self.projection.is_none() || self.wanted_at.elapsed() > LINGER {
            self.failures = self.failures.map(|_| 0);
            return self.tear_down();
        }
        self.renew_key(&settings).step("make a key")?;
        let subnet = self.known.subnet();
        if let Some(Projection { router, .. }) = &self.projection {
            let plan = &router.plan;
            if Some(plan.subnet) != subnet || plan.settings.range() != settings.range() {
                return self.tear_down();
            }
            let has_other_plan = (plan.node_address, plan.settings.unencrypted) != (node_address, settings.unencrypted);
            if has_other_plan || router.keeper.has_ended() {
                self.projection = None;
            }
        }
        if self.projection.is_none() && (self.link.is_none() || subnet.is_some()) {
            self.open(settings, node_address, subnet)?;
            guests.extend(self.known.guests.keys());
        }
        let Some(projection) = &mut self.projection else {
            return Ok(());
        };
        for allocation in &*guests {
            self.known.take_address(*allocation);
        }
        projection.update(&mut self.known)?;
        if projection.router.is_disturbed() || Instant::now() >= self.repair_at {
            self.repair_at = Instant::now() + REPAIR_INTERVAL;
            projection.router.repair()?;
        }
        self.failures = None;
        self.resolvers.slot = Some(projection.router.uplink.slot);
        self.unheld
            .clone()
            .into_iter()
            .try_for_each(|allocation| self.recover(allocation))
    }

    /// The answer to the claim of a new key may have been lost.
    fn renew_key(&mut self, settings: &ServiceNetwork) -> std::io::Result<()> {
        let known = &mut self.known;
        if !known.lease.has_key_of(settings.key_generation) {
            known.begin_rotation()?;
        }
        let own = known
            .directory
            .peer(&self.setup.node)
            .filter(|own| Some(own.subnet) == known.subnet());
        own.cloned()
            .map_or(Ok(()), |own| known.confirm(own.subnet, &own.public_key))
    }

    /// Without a subnet it goes only as far as the uplink, whose slot the claim needs.
    fn open(
        &mut self,
        settings: ServiceNetwork,
        node_address: IpAddr,
        subnet: Option<Cidr>,
    ) -> Result<(), NetworkError> {
        let mut keeper = self.reach_keeper().step("start the network's keeper")?;
        let uplink = Uplink::open(&self.folder, &mut keeper, self.link.clone().map(|(_, router)| router))?;
        self.link = Some((uplink.slot, uplink.router.clone()));
        let Some(subnet) = subnet else {
            self.resolvers.slot = None;
            return Ok(());
        };
        if self.setup.lifetime == Lifetime::TiedToAgent {
            keeper.ask(&Request::Tie).step("tie the keeper to the agent")?;
        }
        let plan = Plan {
            settings,
            subnet,
            node_address,
            mtu: self.setup.mtu.unwrap_or_else(|| orch_network::tunnel_mtu(node_address)),
            task_users: self.setup.task_users.clone(),
        };
        let router = Router::open(uplink, keeper, plan)?;
        if self.failure.is_none() {
            tracing::info!(
                "the node has {subnet} on the service network, over {}",
                router.describe_tunnel()
            );
        }
        self.projection = Some(Projection::new(router, self.setup.publish_on, self.setup.other_dns));
        let attached = self.known.guests.iter().filter(|(_, guest)| guest.attachments > 0);
        self.unheld = attached.map(|(allocation, _)| *allocation).collect();
        self.repair_at = Instant::now() + REPAIR_INTERVAL;
        Ok(())
    }

    fn reach_keeper(&self) -> std::io::Result<Keeper> {
        if let Ok(keeper) = Keeper::connect(&self.folder) {
            return Ok(keeper);
        }
        let complaint = self.runtime.block_on(self.setup.launcher.launch(&self.folder))?;
        Keeper::connect(&self.folder).map_err(|error| std::io::Error::other(format!("{error}; {complaint}")))
    }

    /// Finds the namespace of an allocation that was attached before this router was opened, and links it if need be.
    pub(super) fn recover(&mut self, allocation: Uid) -> Result<(), NetworkError> {
        let (Some(Projection { router, .. }), Some(address)) =
            (&mut self.projection, self.known.address_of(allocation))
        else {
            return Ok(());
        };
        let of_tasks = || {
            let mut pids = self.setup.running_tasks(allocation).into_iter().map(|(_, pid)| pid);
            pids.find_map(|pid| Namespace::of_process(pid).ok())
        };
        if self.unheld.contains(&allocation)
            && let Some(namespace) = router.namespace_of(allocation).or_else(of_tasks)
        {
            router.adopt(allocation, address, &namespace)?;
            self.unheld.remove(&allocation);
        }
        Ok(())
    }

    pub(super) fn release(&mut self, allocation: Uid) {
        if let (Some(projection), Some(address)) = (&mut self.projection, self.known.address_of(allocation)) {
            let outcome = projection.publish(allocation, &Default::default());
            if let Err(error) = outcome.and_then(|()| projection.router.detach(allocation, address)) {
                tracing::warn!("{error}");
            }
        }
        self.unheld.remove(&allocation);
        self.known.remove_guest(allocation);
        if self.known.guests.is_empty() && self.link.is_none() {
            self.known.clear_volatile();
        }
    }

    pub(super) fn tear_down(&mut self) -> Result<(), NetworkError> {
        if self.folder.exists() {
            let keeper = self.projection.take().map(|projection| projection.router.keeper);
            let keeper = keeper.or_else(|| Keeper::connect(&self.folder).ok());
            // First, so that no task is left with a resolver that is gone.
            self.resolvers.slot = None;
            self.resolvers.write(&self.setup, &self.known, &BTreeSet::new());
            self.link = None;
            Uplink::remove(&self.folder)?;
            if let Some(keeper) = keeper {
                keeper.dismiss();
            }
        } else if !self.is_closed {
            return Ok(());
        }
        if self.known.guests.is_empty() || self.is_closed {
            self.known.clear_volatile();
        }
        Ok(())
    }

    fn show(&self, guests: &BTreeSet<Uid>) {
        let endpoint = self.link.as_ref().zip(self.setup.advertised());
        let endpoint = endpoint.map(|((slot, _), address)| SocketAddr::new(address, slot.tunnel_port()));
        let summary = Summary {
            obstacle: self.obstacle(),
            keeps_addresses: self.setup.is_switched_off && self.known.guests.values().any(|guest| guest.wants_address),
            router: self
                .projection
                .as_ref()
                .map(|projection| RouterStatus::of(&projection.router)),
            claim: endpoint.and_then(|endpoint| self.known.lease.claim(self.known.subnet(), endpoint)),
            shown: self.known.directory.peer(&self.setup.node).cloned(),
            key_is_old: self.known.lease.has_old_key(),
        };
        let mut woken = Vec::new();
        self.status.send_if_modified(|status| {
            woken.extend(
                guests
                    .iter()
                    .filter(|it| status.set_attachment(**it, self.known.attachment(**it))),
            );
            std::mem::replace(&mut status.summary, summary) != status.summary
        });
        for allocation in woken {
            self.setup.table.wake(allocation);
        }
    }
}
