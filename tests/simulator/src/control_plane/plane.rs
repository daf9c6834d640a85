//! The store, the servers and the controllers of one cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_admission::{Context, admit, missing_built_ins};
use orch_api::wire::Write;
use orch_api::{Allocation, ControllerName, Identity, Liveness, Node, NodePhase, Phase, Release, Status, Uid};
use orch_restore::Restoration;
use orch_state::Admitted;

use super::controller::ControllerProcess;
use super::network::{Network, Ticket, separately, tell_commit};
use super::server::{Link, Server};
use super::store::{ENCRYPTOR, Records, Store};
use crate::clock::WallClock;
use crate::environment::Environment;
use crate::story::Detail;
use crate::violation::{Invariant, Verdict};

pub(crate) struct Layout {
    pub(crate) servers: usize,
    pub(crate) version: Release,
    pub(crate) controllers: Vec<ControllerName>,
    /// Besides the process that has them all, each has one of its own.
    pub(crate) is_split: bool,
}

pub(crate) struct ControlPlane {
    pub(crate) store: Store,
    pub(crate) network: Network,
    pub(crate) servers: Vec<Server>,
    pub(crate) processes: Vec<ControllerProcess>,
    /// By machine, the Node for which its agent would take a call just now.
    pub(crate) listeners: Vec<Option<Uid>>,
    /// For each server, its own write that is on its way.
    presence: Vec<Option<Ticket>>,
}

thread_local! {
    /// With the built-in objects, which are the same in every history.
    static NEW_STORE: Store = {
        let mut store = Store::default();
        let mut environment = Environment::new(0, Detail::Nothing);
        for write in missing_built_ins(&store.state) {
            write_at_once(&mut store, &Identity::Admin, write, &mut environment).expect("a built-in object is valid");
        }
        store.log.clear();
        store
    };
}

fn write_at_once(
    store: &mut Store,
    caller: &Identity,
    write: Write,
    environment: &mut Environment,
) -> Result<(), Status> {
    let now = WallClock::default().at(environment.now);
    let mut context = Context {
        caller,
        fence: None,
        now,
        new_uid: &mut || environment.new_uid(),
    };
    let mut admitted = admit(&store.state, &mut context, &[write])?;
    ENCRYPTOR.seal(&store.state, &mut admitted, now)?;
    if !admitted.operations.is_empty()
        && let Some(commit) = store.commit(&admitted, environment.now)
    {
        tell_commit(caller, commit, environment);
    }
    Ok(())
}

impl ControlPlane {
    pub(crate) fn new(layout: Layout, environment: &mut Environment) -> Self {
        let store = NEW_STORE.with(Store::clone);
        let all = &layout.controllers[..];
        let names = if layout.is_split {
            all.chunks(1).chain([all]).collect()
        } else {
            vec![all; layout.servers]
        };
        let process =
            |(index, names)| ControllerProcess::new(names, Link::new(index % layout.servers, true), environment);
        Self {
            processes: names.into_iter().enumerate().map(process).collect(),
            servers: (0..layout.servers)
                .map(|_| Server::new(&store, layout.version.clone(), environment))
                .collect(),
            network: Network::default(),
            listeners: Vec::new(),
            presence: vec![None; layout.servers],
            store,
        }
    }

    /// A person's writes go straight to the store: how they travel is not what is being tested.
    pub(crate) fn write(
        &mut self,
        caller: &Identity,
        write: Write,
        environment: &mut Environment,
    ) -> Result<(), Status> {
        write_at_once(&mut self.store, caller, write, environment)
    }

    pub(crate) fn send(&mut self, server: usize, caller: Identity, writes: Vec<Write>, now: Duration) -> Ticket {
        self.network
            .send(&self.servers, server, caller, separately(writes), now)
    }

    pub(crate) fn set_listener(&mut self, machine: usize, node: Option<Uid>) {
        self.listeners.resize(self.listeners.len().max(machine + 1), None);
        self.listeners[machine] = node;
    }

    /// Whether some server could take a heartbeat.
    pub(crate) fn is_listening(&self, now: Duration) -> bool {
        self.servers
            .iter()
            .any(|server| server.is_running(now) && server.is_ready(now))
    }

    pub(crate) fn step(&mut self, environment: &mut Environment) -> Verdict {
        let Self {
            store,
            network,
            servers,
            processes,
            presence,
            ..
        } = self;
        let now = environment.now;
        // Twice, so that a write which meets no delay takes a single step.
        network.step(servers, store, environment)?;
        network.step(servers, store, environment)?;
        for (index, awaited) in presence.iter_mut().enumerate() {
            servers[index].follow(store, now);
            network.answer(awaited, now);
            if awaited.is_none() && servers[index].is_running(now) && servers[index].is_ready(now) {
                let writes = servers[index].presence(now);
                *awaited = (!writes.is_empty())
                    .then(|| network.send(servers, index, Identity::ApiServer, separately(writes), now));
            }
        }
        for process in processes {
            process.step(servers, store, network, environment);
            Invariant::NothingPanics.require(!process.has_panicked(), || "a controller panics".into())?;
        }
        Ok(())
    }

    /// By the real rules. Without a snapshot it restores the store as it is, which loses nothing.
    pub(crate) fn restore(&mut self, snapshot: Option<&Records>, environment: &mut Environment) -> Verdict {
        let store = &mut self.store;
        let wall = WallClock::default().at(environment.now);
        let restoration = Restoration::new(&store.state, environment.new_uid(), wall, None);
        let mut restored = BTreeMap::new();
        for (key, value) in snapshot.unwrap_or(&store.records) {
            let rewritten = restoration.rewrite(key, value.clone()).expect("a snapshot is readable");
            restored.extend(rewritten.map(|value| (key.clone(), value)));
        }
        restored.extend(restoration.carried_over().expect("the live objects are readable"));
        // One commit that rewrites every key stands for the flip: each old condition fails.
        let gone = store.records.keys().filter(|key| !restored.contains_key(*key));
        let mut flip = Admitted {
            operations: gone.map(|key| (key.clone(), None)).collect(),
            ..Admitted::default()
        };
        flip.operations
            .extend(restored.into_iter().map(|(key, value)| (key, Some(value))));
        store.commit(&flip, environment.now);
        store.restores.push(store.log.len() - 1);
        store.has_lost_writes |= snapshot.is_some();

        let runs = store.all::<Allocation>().any(|one| one.status.phase == Phase::Running);
        let is_ready = store
            .all::<Node>()
            .any(|node| node.liveness() == Liveness::Heard && node.status.phase == NodePhase::Ready);
        Invariant::RestoresVouchForNothing.require(!runs && !is_ready, || {
            "a restore vouches for what no node has confirmed".into()
        })
    }
}
