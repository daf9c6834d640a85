//! A host and its agent, which is started whenever no fault keeps it down.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use orch_agent_core::{Event, Order, Request, RequestId};
use orch_api::Uid;

use super::local_volumes;
use super::running::Agent;
use super::services::Surroundings;
use crate::clock::seconds;
use crate::control_plane::{ControlPlane, Link};
use crate::environment::Environment;
use crate::host::Host;
use crate::ingress::Ingress;
use crate::situation::Situation;
use crate::workload::Contents;

pub(crate) struct Machine {
    pub(crate) host: Host,
    /// When a server last took a heartbeat of it.
    pub(crate) heard_at: Duration,
    agent: Option<Agent>,
    /// It is shutting down: when its patience with its tasks ends, and how long it then stays off.
    shutdown: Option<(Duration, Duration)>,
}

impl Machine {
    pub(crate) fn new(host: Host) -> Self {
        Self {
            host,
            heard_at: Duration::ZERO,
            agent: None,
            shutdown: None,
        }
    }

    pub(crate) fn step(&mut self, plane: &mut ControlPlane, environment: &mut Environment) {
        let now = environment.now;
        if let Some((deadline, outage)) = self.shutdown
            && (now >= deadline || self.host.kernel.living().next().is_none())
        {
            self.lose_power(now + outage);
        }
        let host = &mut self.host;
        let ended = host.kernel.step(host.clock, environment);
        if now < host.faults.off.max(host.faults.agent_down) {
            return plane.set_listener(host.number, None);
        }
        let agent = self.agent.get_or_insert_with(|| {
            Agent::start(Link::new(host.number % plane.servers.len(), false), host, environment)
        });
        for allocation in ended {
            agent.wake(allocation);
        }
        agent.step(plane, host, environment);
        self.heard_at = self.heard_at.max(agent.connection.heard_at);
    }

    /// Whether its agent runs, and no fault is between that and the servers.
    pub(crate) fn is_connected(&self, now: Duration) -> bool {
        let faults = &self.host.faults;
        self.agent.is_some() && now >= faults.mute.max(faults.deaf).max(faults.no_heartbeats)
    }

    /// Whether its agent has followed the service network for this long, on a server that was current.
    pub(crate) fn has_followed_for(&self, span: Duration, now: Duration) -> bool {
        let followed = self.agent.as_ref().map(|agent| &agent.connection.follower.followed);
        followed.is_some_and(|followed| followed.end == now && followed.start + span <= now)
    }

    /// Whether its agent would answer another's question through their tunnel.
    fn answers(&self, now: Duration) -> bool {
        self.agent.is_some() && now >= self.host.faults.mute.max(self.host.faults.deaf)
    }

    pub(crate) fn kill_agent(&mut self, until: Duration) {
        self.agent = None;
        self.host.faults.agent_down = self.host.faults.agent_down.max(until);
    }

    /// As with SIGTERM.
    pub(crate) fn stop_agent(&mut self, until: Duration, plane: &mut ControlPlane, environment: &mut Environment) {
        if let Some(Agent {
            connection, services, ..
        }) = &mut self.agent
        {
            services.writer.due_at = Some(environment.now);
            services.writer.flush(&mut self.host, environment.now);
            connection.take_leave(
                plane,
                &mut Surroundings {
                    services,
                    host: &mut self.host,
                    environment,
                },
            );
        }
        self.kill_agent(until);
    }

    pub(crate) fn lose_power(&mut self, until: Duration) {
        self.agent = None;
        self.shutdown = None;
        self.host.lose_power(self.host.faults.off.max(until));
    }

    /// Stops the tasks by their policy, and then stays off for `outage`. Returns by when it is on again.
    pub(crate) fn shut_down(&mut self, outage: Duration, now: Duration) -> Duration {
        if let Some(agent) = &mut self.agent {
            agent.services.health.is_shutting_down = true;
            agent.wake_all();
            agent.connection.note_news(now);
        }
        let deadline = now + seconds(8);
        self.shutdown = Some((deadline, outage));
        deadline + outage
    }

    /// As `orchctl restart` does.
    pub(crate) fn restart_tasks(&mut self, allocation: Uid) {
        if let Some(agent) = &mut self.agent {
            agent.post(
                allocation,
                Event::Requested(Request {
                    id: RequestId(0),
                    task: None,
                    order: Order::Restart,
                }),
            );
        }
    }

    /// The files of a local volume, if the core lets them be sent for the move of that generation.
    fn offer(&self, id: Uid, generation: u64, now: Duration) -> Option<Contents> {
        let agent = self.agent.as_ref()?;
        let folder = local_volumes::folder(id, &agent.services, &self.host);
        let is_source = folder.volume?.folder()?.1.node == self.host.plan.node;
        let contents = self.host.folder.local_volumes.get(&id)?.contents.borrow().clone();
        (is_source && self.is_connected(now) && folder.obstacle_to_sending(generation).is_none())
            .then(|| Rc::new(RefCell::new(contents)))
    }
}

/// Lets each drain ask the API whether the proxies have let go of its allocation.
pub(crate) fn answer_releases(machines: &mut [Machine], ingress: &Ingress, plane: &ControlPlane, now: Duration) {
    for machine in machines.iter_mut().filter(|machine| machine.answers(now)) {
        for release in machine
            .agent
            .iter_mut()
            .flat_map(|agent| agent.services.releases.values_mut())
        {
            release.ask(ingress, plane, now);
        }
    }
}

/// Lets each drain ask the nodes whether they still send to its allocation.
pub(crate) fn answer_drains(machines: &mut [Machine], now: Duration) {
    for index in 0..machines.len() {
        let Some(agent) = machines[index]
            .agent
            .as_mut()
            .filter(|it| !it.services.inquiries.is_empty())
        else {
            continue;
        };
        let mut inquiries = std::mem::take(&mut agent.services.inquiries);
        let own = &machines[index];
        let reached = machines.iter().filter(|other| own.answers(now) && other.answers(now));
        let answering = Vec::from_iter(reached.map(|machine| &machine.host));
        for (allocation, inquiry) in &mut inquiries {
            inquiry.ask(*allocation, &own.host, &answering);
        }
        if let Some(agent) = &mut machines[index].agent {
            agent.services.inquiries = inquiries;
        }
    }
}

/// Fills and proves each copy of a local volume whose source has let go of it.
pub(crate) fn copy_local_volumes(machines: &mut [Machine], environment: &mut Environment) {
    let now = environment.now;
    for index in 0..machines.len() {
        let held = machines[index].host.folder.local_volumes.iter();
        let wanted = Vec::from_iter(
            held.filter_map(|(id, volume)| Some((*id, volume.record.copy.filter(|copy| !copy.is_proven)?))),
        );
        for (id, mut copy) in wanted {
            let offered = machines
                .iter()
                .find_map(|source| source.offer(id, copy.generation, now));
            let machine = &mut machines[index];
            if let Some(contents) = offered
                && machine.is_connected(now)
                && let Some(volume) = machine.host.folder.local_volumes.get_mut(&id)
            {
                copy.is_proven = true;
                volume.record.copy = Some(copy);
                volume.contents = contents;
                environment.reach(Situation::LocalVolumeMoves);
            }
        }
    }
}
