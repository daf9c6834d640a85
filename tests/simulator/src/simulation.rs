//! One seed: a cluster, a storm of faults, and then a calm in which it must settle and fall quiet.

use std::collections::BTreeSet;
use std::hash::Hasher;
use std::ops::Range;
use std::time::Duration;

use orch_api::{Identity, Kind, Text};
use orch_client::Change;

use crate::agent::Agent;
use crate::controller::ControllerProcess;
use crate::environment::Scenario;
use crate::finished::Succeeded;
use crate::homes::{self, Data};
use crate::keyring::{self, KeyringChecks};
use crate::network::{Ticket, separately};
use crate::periodic::{self, Launched};
use crate::settled::check_settled;
use crate::violation::{Violation, require};
use crate::world::World;
use crate::{faults, invariants, operations, restore, upgrade, user, volumes};

const STEP: Duration = Duration::from_millis(50);
const STORM: Range<Duration> = Duration::from_secs(5)..Duration::from_secs(120);
/// Covers the last node fault, a hold, and the collection of dead servers' records.
const GIVE_UP_AT: Duration = Duration::from_secs(420);
const QUIET: Duration = Duration::from_secs(15);

pub(crate) struct Simulation {
    world: World,
    whole_services: BTreeSet<Text>,
    data: Data,
    presence: Vec<Option<Ticket>>,
    checked_commits: usize,
    keyring_checks: KeyringChecks,
    launched: Launched,
    succeeded: Succeeded,
    last_real_write: Duration,
}

impl Simulation {
    pub(crate) fn new(seed: u64, tracing: bool) -> Self {
        let world = World::new(seed, tracing);
        Self {
            presence: vec![None; world.servers.len()],
            world,
            whole_services: BTreeSet::new(),
            data: Data::default(),
            checked_commits: 0,
            keyring_checks: KeyringChecks::default(),
            launched: Launched::default(),
            succeeded: Succeeded::default(),
            last_real_write: Duration::ZERO,
        }
    }

    /// Returns a digest of everything that was written.
    pub(crate) fn run(mut self) -> Result<u64, Violation> {
        let world = &mut self.world;
        upgrade::plan_upgrade(world, STORM.end);
        world.administer();
        world.built_in_roles = world.store.state.objects();
        let mean_steps_between_faults = world.environment.random.u32(40..300);
        loop {
            let world = &mut self.world;
            world.environment.now += STEP;
            let now = world.environment.now;
            if world.scenario == Scenario::Chaos && now.subsec_nanos() == 0 {
                volumes::fence_dead_nodes(world);
                homes::copy_folders(world);
            }
            if world.has_volumes && now.subsec_nanos() == 0 {
                volumes::tend_volumes(world);
            }
            upgrade::upgrade(world, STORM.end);
            if now < STORM.end {
                disturb(world, mean_steps_between_faults);
            } else if now == STORM.end {
                world.plan(operations::release_rollouts(world));
                // A restore may have brought a hold back.
                world
                    .planned
                    .extend([(now, periodic::postpone()), (now, upgrade::hold(false))]);
            }
            // The scheduler may notice a changed input only now.
            if now > STORM.end && now.subsec_nanos() == 0 && now.as_secs().is_multiple_of(5) {
                world.plan(operations::release_rollouts(world));
            }
            self.step().map_err(|violation| format!("at {now:.2?}, {violation}"))?;
            let world = &self.world;
            if now > STORM.end + QUIET && now.subsec_nanos() == 0 {
                let settled = check_settled(&world.store.state, &world.agents, now)
                    .and_then(|()| keyring::check_settled(&world.store.state))
                    .and_then(|()| upgrade::check_settled(&world.store.state))
                    .and_then(|()| volumes::check_volumes_settled(world))
                    .and_then(|()| periodic::check_settled(&world.store.state));
                match settled {
                    Ok(()) if now >= self.last_real_write + QUIET => return Ok(world.store.digest.finish()),
                    // A backlog of launches on few nodes takes as long as it takes.
                    _ if now < GIVE_UP_AT.max(self.succeeded.latest() + QUIET * 4) => {}
                    Ok(()) => return Err("the cluster never stopped writing".into()),
                    Err(violation) => return Err(format!("the cluster never settled: {violation}")),
                }
            }
        }
    }

    fn step(&mut self) -> Result<(), Violation> {
        let world = &mut self.world;
        world.administer();
        let World {
            environment,
            store,
            network,
            servers,
            ..
        } = world;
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
        world
            .processes
            .iter_mut()
            .for_each(|process| process.step(servers, store, network, environment));
        require(!world.processes.iter().any(ControllerProcess::has_panicked), || {
            "a controller panicked".into()
        })?;
        world
            .agents
            .iter_mut()
            .for_each(|agent| agent.step(servers, network, environment));

        if servers
            .iter()
            .any(|server| server.is_running(now) && server.is_ready(now))
        {
            for Agent { silence, .. } in &mut world.agents {
                silence.present += STEP;
                silence.longest = silence.longest.max(silence.present);
            }
        }
        for commit in &store.log[std::mem::replace(&mut self.checked_commits, store.log.len())..] {
            invariants::check_commit(&store.state, commit, world.scenario)?;
            upgrade::check_commit(&store.state, commit, &world.agents)?;
            self.keyring_checks.check(store, commit)?;
            self.launched.check(store, commit)?;
            self.succeeded.check(store, commit, now)?;
            invariants::check_silence(commit, &mut world.agents)?;
            // A renewal changes one key; a new term changes the lease's fence as well.
            let is_renewal = |change: &Change| matches!(change.object().kind(), Kind::Lease | Kind::Member);
            if commit.stored.len() > 1 || !commit.changes.iter().all(is_renewal) {
                self.last_real_write = now;
            }
        }
        invariants::excuse(&store.state, &mut world.agents, false);
        invariants::check_agents(&world.agents, now, world.scenario)?;
        homes::check_data(world, &mut self.data)?;
        volumes::check_writers(world)?;
        // Parsing every job is slow, and what is down stays so for longer than this.
        if world.scenario == Scenario::Operations && now.subsec_millis().is_multiple_of(250) {
            operations::check_availability(world, &mut self.whole_services)?;
        }
        // After the checks, which need each commit beside the state that it led to.
        match world.environment.random.u32(..3000) {
            _ if !STORM.contains(&now) => {}
            0 => restore::restore(world, STORM.end)?,
            1..=3 if world.scenario == Scenario::Chaos => restore::take_snapshot(world),
            _ => {}
        }
        Ok(())
    }
}

fn disturb(world: &mut World, mean_steps_between_faults: u32) {
    let now = world.environment.now;
    if world.environment.random.u32(..250) == 0 && !world.has_volumes {
        let write = upgrade::use_something_new(world);
        world.plan(write);
    }
    // Old launches are deleted, which stops their allocations.
    if now == STORM.start && world.scenario != Scenario::Undisturbed {
        world
            .planned
            .push((now, periodic::create(&mut world.environment.random)));
    }
    // In bursts, so that edits meet rotations.
    if now.as_secs().is_multiple_of(10) && world.environment.random.u8(..3) == 0 {
        keyring::use_secrets(world);
    }
    if world.has_volumes {
        match world.environment.random.u32(..200) {
            0 if now >= STORM.start => faults::harm_a_node(world, STORM.end),
            1 | 2 => volumes::stir_volumes(world, STORM.end),
            _ => {}
        }
        if now >= STORM.start && world.environment.random.u32(..mean_steps_between_faults) == 0 {
            faults::harm_the_control_plane(world, STORM.end);
        }
        return;
    }
    if world.environment.random.u32(..if now < STORM.start { 30 } else { 300 }) == 0 {
        let write = user::grow(&world.store.state, world.scenario, &mut world.environment.random);
        world.plan(write);
    }
    if now >= STORM.start && world.scenario != Scenario::Undisturbed && world.environment.random.u32(..70) == 0 {
        let write = operations::operate(world);
        world.plan(write);
    }
    if now >= STORM.start && world.environment.random.u32(..mean_steps_between_faults) == 0 {
        faults::harm_the_control_plane(world, STORM.end);
    }
    if now >= STORM.start && world.scenario == Scenario::Chaos {
        match world.environment.random.u32(..200) {
            0 => faults::harm_a_node(world, STORM.end),
            1 => world
                .planned
                .extend(user::meddle(&world.store.state, &mut world.environment.random).map(|write| (now, write))),
            2 | 3 => {
                let write = homes::move_a_volume(world);
                world.plan(write)
            }
            _ => {}
        }
    }
}
