//! The parts of one simulated cluster, which faults and operators act on and checks look at.

use std::time::Duration;

use orch_admission::{Context, admit, missing_built_ins};
use orch_api::wire::Write;
use orch_api::{ControllerName, Identity, Role};

use crate::agent::Agent;
use crate::controller::ControllerProcess;
use crate::environment::{Cloud, Environment, Scenario};
use crate::network::Network;
use crate::server::{Link, Server};
use crate::store::{Records, Store};

pub(crate) struct World {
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
    pub(crate) has_volumes: bool,
}

impl World {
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
        let agent = |index| {
            Agent::new(
                &format!("node{index}"),
                Link::new(index % server_count, false),
                has_volumes,
            )
        };
        let store = Store::default();
        Self {
            servers: (0..server_count).map(|_| Server::new(&mut environment)).collect(),
            processes,
            agents: (0..environment.random.usize(1..=6)).map(agent).collect(),
            planned: missing_built_ins(&store.state)
                .into_iter()
                .map(|write| (Duration::ZERO, write))
                .collect(),
            built_in_roles: Vec::new(),
            snapshot: None,
            scenario: [Scenario::Undisturbed, Scenario::Chaos, Scenario::Operations][(seed % 3) as usize],
            has_volumes,
            network: Network::default(),
            store,
            environment,
        }
    }

    /// An administrator makes these writes at the next step.
    pub(crate) fn plan(&mut self, writes: impl IntoIterator<Item = Write>) {
        let now = self.environment.now;
        self.planned.extend(writes.into_iter().map(|write| (now, write)));
    }

    /// An administrator's writes go straight to the store: how they fare is not what is being tested.
    pub(crate) fn administer(&mut self) {
        let Self {
            environment,
            store,
            planned,
            ..
        } = self;
        let now = environment.now;
        for (_, write) in planned.extract_if(.., |(at, _)| *at <= now) {
            let caller = &Identity::Admin;
            let wall = environment.wall(Duration::ZERO);
            let admitted = admit(
                &store.state,
                &mut Context {
                    caller,
                    fence: None,
                    now: wall,
                    new_uid: &mut || environment.new_uid(),
                },
                &[write],
            );
            if let Some(commit) = admitted.ok().and_then(|admitted| store.commit(&admitted, now)) {
                environment.trace_commit(caller, commit);
            }
        }
    }
}
