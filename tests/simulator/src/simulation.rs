//! One seed: a cluster, a storm of faults, and then a calm in which it must settle and fall quiet.

use std::collections::BTreeSet;
use std::fmt::Arguments;
use std::hash::Hasher;
use std::time::Duration;

use orch_admission::{Context, admit, missing_built_ins};
use orch_api::wire::Write;
use orch_api::{ControllerName, Identity, Kind, Object, Process, Role, Text, Time, Uid};
use orch_client::Change;

use crate::agent::Agent;
use crate::controller::ControllerProcess;
use crate::finished::Succeeded;
use crate::homes::Data;
use crate::invariants::{self, Violation};
use crate::keyring::{self, KeyringChecks};
use crate::network::{Network, Ticket, separately};
use crate::periodic::{self, Launched};
use crate::server::{Link, Server};
use crate::settled::check_settled;
use crate::storage::Cloud;
use crate::store::{Commit, Records, Store};
use crate::{upgrade, user};

const STEP: Duration = Duration::from_millis(50);
const STORM: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(120));
/// Covers the last node fault, a hold, and the collection of dead servers' records.
const GIVE_UP_AT: Duration = Duration::from_secs(420);
const QUIET: Duration = Duration::from_secs(15);

/// What happens besides the faults of the control plane.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scenario {
    /// Nothing, so no task may stop.
    Undisturbed,
    /// Rollouts, drains and preemption on healthy nodes, so every policy must hold.
    Operations,
    /// Those, along with failing nodes and tasks, and deletions.
    Chaos,
}

/// Time and chance.
pub(crate) struct Environment {
    pub(crate) now: Duration,
    pub(crate) random: fastrand::Rng,
    pub(crate) cloud: Cloud,
    tracing: bool,
}

impl Environment {
    pub(crate) fn wall(&self, skew: Duration) -> Time {
        Time::default() + self.now + skew
    }

    pub(crate) fn new_skew(&mut self) -> Duration {
        Duration::from_millis(self.random.u64(..60_000))
    }

    /// A moment from now to `span` later.
    pub(crate) fn within(&mut self, span: Duration) -> Duration {
        self.now + span.mul_f64(self.random.f64())
    }

    pub(crate) fn new_uid(&mut self) -> Uid {
        Uid::from_random_bits(self.random.u128(..))
    }

    pub(crate) fn new_process(&mut self) -> Process {
        Process { host: "host".into(), pid: 0, version: orch_api::Release::current(), run: self.new_uid() }
    }

    pub(crate) fn trace(&self, line: Arguments) {
        if self.tracing {
            println!("{:7.2} {line}", self.now.as_secs_f64());
        }
    }

    pub(crate) fn trace_commit(&self, caller: &Identity, commit: &Commit) {
        for change in commit.changes.iter().filter(|_| self.tracing) {
            let verb = if matches!(change, Change::Put(_)) { "puts" } else { "deletes" };
            let (object, name) = (change.object(), &change.object().metadata().name);
            let details = match object {
                Object::HeartbeatSummary(summary) => format!("{:?}", summary.spec.nodes),
                Object::Node(node) => {
                    format!("{:?} {:?} awaiting={}", node.liveness(), node.status.phase, node.status.awaiting_report)
                }
                Object::Allocation(one) => {
                    format!("{} {:?}", object.cells(Time::default()).join(" "), one.replacement_state())
                }
                _ => object.cells(Time::default()).join(" "),
            };
            self.trace(format_args!("{caller} {verb} {:?} {name}: {details}", object.kind()));
        }
    }
}

pub(crate) struct Simulation {
    pub(crate) environment: Environment,
    pub(crate) store: Store,
    pub(crate) network: Network,
    pub(crate) servers: Vec<Server>,
    pub(crate) processes: Vec<ControllerProcess>,
    pub(crate) agents: Vec<Agent>,
    pub(crate) built_in_roles: Vec<Role>,
    /// An administrator's writes, and when they happen.
    pub(crate) planned: Vec<(Duration, Write)>,
    pub(crate) snapshot: Option<Records>,
    pub(crate) scenario: Scenario,
    pub(crate) whole_services: BTreeSet<Text>,
    pub(crate) data: Data,
    has_volumes: bool,
    presence: Vec<Option<Ticket>>,
    checked_commits: usize,
    keyring_checks: KeyringChecks,
    launched: Launched,
    succeeded: Succeeded,
    last_real_write: Duration,
}

impl Simulation {
    pub(crate) fn new(seed: u64, tracing: bool) -> Self {
        let mut environment = Environment {
            now: Duration::ZERO,
            random: fastrand::Rng::with_seed(seed),
            cloud: Cloud::default(),
            tracing,
        };
        let server_count = environment.random.usize(1..=3);
        let layout: Vec<&[ControllerName]> = match environment.random.u8(..3) {
            0 => ControllerName::ALL.chunks(1).chain([ControllerName::ALL]).collect(),
            _ => vec![ControllerName::ALL; server_count],
        };
        let process =
            |(index, names)| ControllerProcess::new(names, Link::new(index % server_count, true), &mut environment);
        let processes = layout.into_iter().enumerate().map(process).collect();
        // Half of the chaotic seeds.
        let has_volumes = seed % 6 == 4;
        let agent = |index| Agent::new(&format!("node{index}"), Link::new(index % server_count, false), has_volumes);
        let store = Store::default();
        Self {
            servers: (0..server_count).map(|_| Server::new(&mut environment)).collect(),
            processes,
            agents: (0..environment.random.usize(1..=6)).map(agent).collect(),
            planned: missing_built_ins(&store.state).into_iter().map(|write| (Duration::ZERO, write)).collect(),
            built_in_roles: Vec::new(),
            snapshot: None,
            scenario: [Scenario::Undisturbed, Scenario::Chaos, Scenario::Operations][(seed % 3) as usize],
            whole_services: BTreeSet::new(),
            data: Data::default(),
            has_volumes,
            presence: vec![None; server_count],
            network: Network::default(),
            checked_commits: 0,
            keyring_checks: KeyringChecks::default(),
            launched: Launched::default(),
            succeeded: Succeeded::default(),
            last_real_write: Duration::ZERO,
            store,
            environment,
        }
    }

    /// Returns a digest of everything that was written.
    pub(crate) fn run(mut self) -> Result<u64, Violation> {
        self.plan_upgrade(STORM.1);
        self.administer();
        self.built_in_roles = self.store.state.objects();
        let mean_steps_between_faults = self.environment.random.u32(40..300);
        loop {
            self.environment.now += STEP;
            let now = self.environment.now;
            if self.scenario == Scenario::Chaos && now.subsec_nanos() == 0 {
                self.fence_dead_nodes();
                self.copy_folders();
            }
            if self.has_volumes && now.subsec_nanos() == 0 {
                self.tend_volumes();
            }
            self.upgrade(STORM.1);
            if now < STORM.1 {
                self.disturb(mean_steps_between_faults);
            } else if now == STORM.1 {
                self.planned.extend(self.release_rollouts().into_iter().map(|write| (now, write)));
                // A restore may have brought a hold back.
                self.planned.extend([(now, periodic::postpone()), (now, upgrade::hold(false))]);
            }
            // The scheduler may notice a changed input only now.
            if now > STORM.1 && now.subsec_nanos() == 0 && now.as_secs().is_multiple_of(5) {
                self.planned.extend(self.release_rollouts().into_iter().map(|write| (now, write)));
            }
            self.step().map_err(|violation| format!("at {now:.2?}, {violation}"))?;
            if now > STORM.1 + QUIET && now.subsec_nanos() == 0 {
                let settled = check_settled(&self.store.state, &self.agents, now)
                    .and_then(|()| keyring::check_settled(&self.store.state))
                    .and_then(|()| upgrade::check_settled(&self.store.state))
                    .and_then(|()| self.check_volumes_settled())
                    .and_then(|()| periodic::check_settled(&self.store.state));
                match settled {
                    Ok(()) if now >= self.last_real_write + QUIET => return Ok(self.store.digest.finish()),
                    // A backlog of launches on few nodes takes as long as it takes.
                    _ if now < GIVE_UP_AT.max(self.succeeded.latest() + QUIET * 4) => {}
                    Ok(()) => return Err("the cluster never stopped writing".into()),
                    Err(violation) => return Err(format!("the cluster never settled: {violation}")),
                }
            }
        }
    }

    fn disturb(&mut self, mean_steps_between_faults: u32) {
        let now = self.environment.now;
        if self.environment.random.u32(..250) == 0 && !self.has_volumes {
            let write = self.use_something_new();
            self.planned.extend(write.map(|write| (now, write)));
        }
        // Old launches are deleted, which stops their allocations.
        if now == STORM.0 && self.scenario != Scenario::Undisturbed {
            self.planned.push((now, periodic::create(&mut self.environment.random)));
        }
        // In bursts, so that edits meet rotations.
        if now.as_secs().is_multiple_of(10) && self.environment.random.u8(..3) == 0 {
            self.use_secrets();
        }
        if self.has_volumes {
            match self.environment.random.u32(..200) {
                0 if now >= STORM.0 => self.harm_a_node(STORM.1),
                1 | 2 => self.stir_volumes(STORM.1),
                _ => {}
            }
            if now >= STORM.0 && self.environment.random.u32(..mean_steps_between_faults) == 0 {
                self.harm_the_control_plane(STORM.1);
            }
            return;
        }
        if self.environment.random.u32(..if now < STORM.0 { 30 } else { 300 }) == 0 {
            let write = user::grow(&self.store.state, self.scenario, &mut self.environment.random);
            self.planned.extend(write.map(|write| (now, write)));
        }
        if now >= STORM.0 && self.scenario != Scenario::Undisturbed && self.environment.random.u32(..70) == 0 {
            let write = self.operate();
            self.planned.extend(write.map(|write| (now, write)));
        }
        if now >= STORM.0 && self.environment.random.u32(..mean_steps_between_faults) == 0 {
            self.harm_the_control_plane(STORM.1);
        }
        if now >= STORM.0 && self.scenario == Scenario::Chaos {
            match self.environment.random.u32(..200) {
                0 => self.harm_a_node(STORM.1),
                1 => self
                    .planned
                    .extend(user::meddle(&self.store.state, &mut self.environment.random).map(|write| (now, write))),
                2 | 3 => {
                    let write = self.move_a_volume();
                    self.planned.extend(write.map(|write| (now, write)))
                }
                _ => {}
            }
        }
    }

    /// An administrator's writes go straight to the store: how they fare is not what is being tested.
    fn administer(&mut self) {
        let Self { environment, store, planned, .. } = self;
        let now = environment.now;
        for (_, write) in planned.extract_if(.., |(at, _)| *at <= now) {
            let (caller, wall) = (&Identity::Admin, environment.wall(Duration::ZERO));
            let admitted = admit(
                &store.state,
                &mut Context { caller, fence: None, now: wall, new_uid: &mut || environment.new_uid() },
                &[write],
            );
            if let Some(commit) = admitted.ok().and_then(|admitted| store.commit(&admitted, now)) {
                environment.trace_commit(caller, commit);
            }
        }
    }

    fn step(&mut self) -> Result<(), Violation> {
        self.administer();
        let Self { environment, store, network, servers, .. } = self;
        let now = environment.now;
        // Twice, so that a write which meets no delay takes a single step.
        network.step(servers, store, environment)?;
        network.step(servers, store, environment)?;
        for (index, awaited) in self.presence.iter_mut().enumerate() {
            servers[index].follow(store, now);
            network.answer(awaited, now);
            if awaited.is_none() && servers[index].is_running(now) && servers[index].is_ready(now) {
                let writes = servers[index].presence(now);
                *awaited = (!writes.is_empty())
                    .then(|| network.send(servers, index, Identity::ApiServer, separately(writes), now));
            }
        }
        self.processes.iter_mut().for_each(|process| process.step(servers, store, network, environment));
        invariants::require(!self.processes.iter().any(ControllerProcess::has_panicked), || {
            "a controller panicked".into()
        })?;
        self.agents.iter_mut().for_each(|agent| agent.step(servers, network, environment));

        if servers.iter().any(|server| server.is_running(now) && server.is_ready(now)) {
            for Agent { silence, .. } in &mut self.agents {
                silence.present += STEP;
                silence.longest = silence.longest.max(silence.present);
            }
        }
        for commit in &store.log[std::mem::replace(&mut self.checked_commits, store.log.len())..] {
            invariants::check_commit(&store.state, commit, self.scenario)?;
            upgrade::check_commit(&store.state, commit, &self.agents)?;
            self.keyring_checks.check(store, commit)?;
            self.launched.check(store, commit)?;
            self.succeeded.check(store, commit, now)?;
            invariants::check_silence(commit, &mut self.agents)?;
            // A renewal changes one key; a new term changes the lease's fence as well.
            let is_renewal = |change: &Change| matches!(change.object().kind(), Kind::Lease | Kind::Member);
            if commit.stored.len() > 1 || !commit.changes.iter().all(is_renewal) {
                self.last_real_write = now;
            }
        }
        invariants::excuse(&store.state, &mut self.agents, false);
        invariants::check_agents(&self.agents, now, self.scenario)?;
        self.check_data()?;
        self.check_writers()?;
        // Parsing every job is slow, and what is down stays so for longer than this.
        if self.scenario == Scenario::Operations && now.subsec_millis().is_multiple_of(250) {
            self.check_availability()?;
        }
        // After the checks, which need each commit beside the state that it led to.
        match self.environment.random.u32(..3000) {
            _ if !(STORM.0..STORM.1).contains(&now) => {}
            0 => self.restore(STORM.1)?,
            1..=3 if self.scenario == Scenario::Chaos => self.take_snapshot(),
            _ => {}
        }
        Ok(())
    }
}
