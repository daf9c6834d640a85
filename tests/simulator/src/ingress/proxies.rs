//! All the proxies of a cluster, the requests that they get, and what the servers say of them.

use std::time::Duration;

use fastrand::Rng;
use orch_api::wire::ingress::{Answers, Overview};
use orch_api::{ObjectKey, Uid};

use super::authority::Authority;
use super::proxy::Proxy;
use crate::clock::milliseconds;
use crate::control_plane::{ControlPlane, Link};
use crate::environment::Environment;
use crate::feature::pick;
use crate::host::Host;
use crate::workload::Program;

/// By proxy, how long news may take. The first is slower than any node, or a wait for the nodes would do for it too.
const LAGS: [Duration; 2] = [milliseconds(900), milliseconds(100)];
const SERVING_MILLISECONDS: u32 = 250;

#[derive(Default)]
pub(crate) struct Ingress {
    pub(crate) proxies: Vec<Proxy>,
    pub(crate) authority: Authority,
    /// A second, to each group through each proxy.
    pub(crate) requests: u64,
    /// The percentage of them that fail with any version.
    usual_errors: u64,
}

impl Ingress {
    pub(crate) fn new(servers: usize, random: &mut Rng) -> Self {
        let proxy = |index: usize| Proxy::new(Link::new((index + 1) % servers, false), LAGS[index]);
        Self {
            proxies: (0..random.usize(1..=LAGS.len())).map(proxy).collect(),
            authority: Authority::default(),
            requests: pick(random, &[0, 20, 20, 2000]),
            usual_errors: pick(random, &[0, 0, 3]),
        }
    }

    pub(crate) fn step<'a>(
        &mut self,
        plane: &mut ControlPlane,
        hosts: impl Iterator<Item = &'a Host> + Clone,
        environment: &mut Environment,
    ) {
        let now = environment.now;
        let errors_of = |allocation: Uid| {
            let processes = hosts.clone().flat_map(|host| host.kernel.living());
            let mut own = processes.filter(|one| one.run.allocation() == allocation && one.run.task == 0);
            let errs = Program::of(own.find(|one| one.listens(now))?.run.spec()) == Program::Errs;
            Some(self.usual_errors + if errs { 20 } else { 0 })
        };
        for proxy in &mut self.proxies {
            proxy.follow(plane, environment);
            if now.subsec_millis().is_multiple_of(SERVING_MILLISECONDS) {
                proxy.serve(self.requests * u64::from(SERVING_MILLISECONDS), errors_of, now);
            }
        }
    }

    /// Whether every proxy that follows a server has been told of this many commits.
    pub(crate) fn has_heard(&self, commits: usize) -> bool {
        let mut connected = self.proxies.iter().filter(|proxy| proxy.server().is_some());
        connected.all(|proxy| proxy.cursor >= commits)
    }

    /// What a server says of a job's routes, or else of all.
    pub(super) fn overview(
        &self,
        job: Option<&ObjectKey>,
        server: usize,
        plane: &mut ControlPlane,
        now: Duration,
    ) -> Overview {
        let is_current = |server: usize| plane.servers[server].is_current(&plane.store, now);
        let mut answers = Answers::default();
        for proxy in &self.proxies {
            match proxy.server() {
                Some(followed) if is_current(followed) => answers.answers.push(proxy.answer(job)),
                followed => answers.is_partial |= followed.is_some(),
            }
        }
        let server = &mut plane.servers[server];
        let routing = server.followers.routing(&server.state);
        answers.is_partial |= routing.is_held();
        let wall = server.clock.at(now);
        orch_routing::overview(routing, &server.state, job, answers, wall)
    }
}
