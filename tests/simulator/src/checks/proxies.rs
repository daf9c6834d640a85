//! What the proxies are told: all that they need and no more, and of a stop before it happens.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::wire::ingress::Subject;
use orch_api::{Allocation, Certificate, Job, Liveness, Namespace, Node, NodeName, Object, ObjectKey, Tls, Uid};
use orch_routing::Routing;

use super::certificates::check_settled_certificates;
use super::facts::{Check, Scene};
use super::traffic::is_calm_for_stops;
use crate::control_plane::ObjectChange;
use crate::host::Instance;
use crate::ingress::Proxy;
use crate::situation::{Coverage, Situation};
use crate::violation::{Invariant, Verdict};
use crate::workload::{Happening, SHARED_HOSTS, SOUGHT_HOST};

#[derive(Default)]
pub(super) struct Proxies {
    pub(super) coverage: Coverage,
    /// The allocations that have been offered with routes, and their nodes.
    offered: BTreeMap<Uid, NodeName>,
    /// Those of them that a write has withdrawn since, or a restore that the nodes have confirmed.
    withdrawn: BTreeSet<Uid>,
    /// A proxy, and an allocation that it has been told of.
    told: BTreeSet<(usize, Uid)>,
}

fn is_offered(one: &Allocation, scene: &Scene) -> bool {
    let has_routes = scene.facts.group_of(one).is_some_and(|group| group.has_routes());
    has_routes && one.offered_services().iter().any(|service| !service.starting)
}

fn on_offer(scene: &Scene) -> BTreeSet<Uid> {
    let all = scene.world.plane.store.all::<Allocation>();
    BTreeSet::from_iter(all.filter(|one| is_offered(one, scene)).map(|one| one.metadata.uid))
}

fn allocations(proxy: &Proxy) -> impl Iterator<Item = Uid> {
    proxy.records.keys().filter_map(|subject| match subject {
        Subject::Allocation(uid) => Some(*uid),
        _ => None,
    })
}

impl Check for Proxies {
    fn written(&mut self, change: &ObjectChange, scene: &Scene) -> Verdict {
        if let Object::Allocation(one) = &*change.object {
            let uid = one.metadata.uid;
            if is_offered(one, scene) && !change.is_deleted {
                self.offered.insert(uid, one.spec.node_name.clone());
            } else if self.offered.contains_key(&uid) {
                self.withdrawn.insert(uid);
            }
        } else if let Object::Node(_) = &*change.object {
            self.excuse_what_was_lost(scene);
        }
        Ok(())
    }

    fn restored(&mut self, scene: &Scene) {
        if self.told.iter().any(|(_, uid)| !self.withdrawn.contains(uid)) {
            self.coverage.reach(Situation::ProxyOutlastsRestore);
        }
        self.excuse_what_was_lost(scene);
    }

    fn happened(&mut self, happening: &Happening, scene: &Scene) -> Verdict {
        let Happening::AskedToStop(run) = happening else {
            return Ok(());
        };
        if !run.is_main() || !run.group().has_routes() || !is_calm_for_stops(scene) {
            return Ok(());
        }
        for (index, proxy) in scene.world.ingress.proxies.iter().enumerate() {
            let is_sending = proxy.server().is_some() && proxy.instances().any(|(uid, _)| uid == run.allocation());
            Invariant::InstancesLeaveBeforeTheyStop.require(!is_sending, || {
                format!("{run} is signalled, and proxy {index} sends to it")
            })?;
            if self.told.contains(&(index, run.allocation())) {
                self.coverage.reach(Situation::ProxiesLetGoOfInstance);
            }
        }
        Ok(())
    }

    fn look(&mut self, _: &[Instance], scene: &Scene) -> Verdict {
        let world = scene.world;
        for (index, proxy) in world.ingress.proxies.iter().enumerate() {
            // A proxy may hear late that the sharing has ended, so that host is judged once all has settled.
            check_hosts(proxy, world.causes.has_shared_host)?;
            if world.causes.has_shared_host && is_contested(scene) {
                self.coverage.reach(Situation::SharedHostGoesBackToOne);
            }
            check_secrets(proxy)?;
            self.told.extend(allocations(proxy).map(|uid| (index, uid)));
        }
        for (index, uid) in &self.told {
            let is_kept = world.ingress.proxies[*index]
                .records
                .contains_key(&Subject::Allocation(*uid));
            let has_cause = self.withdrawn.contains(uid)
                || self
                    .offered
                    .get(uid)
                    .is_some_and(|node| world.causes.harmed.contains(node));
            Invariant::RoutesOutlastOutages.require(is_kept || has_cause, || {
                format!("proxy {index} drops the allocation {uid}, which nobody has withdrawn")
            })?;
        }
        Ok(())
    }
}

impl Proxies {
    /// What an earlier snapshot lacks may go, but only once every node has been heard or given up.
    fn excuse_what_was_lost(&mut self, scene: &Scene) {
        let store = &scene.world.plane.store;
        if store.has_lost_writes && !store.all::<Node>().any(Node::is_unconfirmed) {
            let offered = on_offer(scene);
            let lost = self.offered.keys().filter(|uid| !offered.contains(uid));
            self.withdrawn.extend(lost);
        }
    }
}

fn is_host_shared(scene: &Scene) -> bool {
    let mut namespaces = scene.world.plane.store.all::<Namespace>();
    namespaces.any(|one| one.metadata.annotations.get(SHARED_HOSTS).is_some())
}

/// Whether two namespaces ask for the sought host, and may not share it.
fn is_contested(scene: &Scene) -> bool {
    let asks = |job: &&Job| {
        let mut services = job.spec.groups.iter().flat_map(|group| &group.services);
        services.any(|service| service.routes.iter().any(|route| route.host == SOUGHT_HOST))
    };
    let jobs = scene.world.plane.store.all::<Job>().filter(asks);
    BTreeSet::from_iter(jobs.map(|job| &job.metadata.namespace)).len() > 1 && !is_host_shared(scene)
}

fn check_hosts(proxy: &Proxy, may_be_shared: bool) -> Verdict {
    let mut holders = BTreeMap::new();
    for (key, job) in proxy.jobs() {
        let routes = job.routes.iter().map(|declared| &declared.route);
        for route in routes.filter(|route| !may_be_shared || route.host != SOUGHT_HOST) {
            let holder = holders.entry((&route.host, route.port)).or_insert(key);
            Invariant::HostsHaveOneNamespace.require(holder.namespace == key.namespace, || {
                format!("{route} leads to both {holder} and {key}")
            })?;
        }
    }
    Ok(())
}

fn check_secrets(proxy: &Proxy) -> Verdict {
    let is_named = |secret: &ObjectKey| {
        proxy.jobs().any(|(key, job)| {
            job.routes.iter().any(|declared| match &declared.route.tls {
                Tls::None => false,
                Tls::Auto => *secret == Certificate::secret_of(&declared.route.host),
                Tls::Secret(name) => *secret == ObjectKey::new(&key.namespace, name),
            })
        })
    };
    for subject in proxy.records.keys() {
        if let Subject::Secret(secret) = subject {
            Invariant::ProxiesGetOnlyTheirSecrets.require(is_named(secret), || {
                format!("a proxy has {secret}, which no route names")
            })?;
        }
    }
    Ok(())
}

/// Call this only once the last write has had time to reach the proxies.
pub(super) fn check_settled_proxies(scene: &Scene) -> Verdict {
    let proxies = &scene.world.ingress.proxies;
    if proxies.is_empty() {
        return Ok(());
    }
    let store = &scene.world.plane.store;
    let mut fresh = Routing::of(&store.state);
    let follower = fresh.follow();
    let Some(update) = fresh.take_update(follower) else {
        // With every node silent, none is given up.
        let is_any_heard = store.all::<Node>().any(|node| node.liveness() == Liveness::Heard);
        return Invariant::ProxiesFollowTheCluster.require(!is_any_heard, || {
            "the proxies are still told nothing since a restore".into()
        });
    };
    let records = BTreeMap::from_iter(
        update
            .changes
            .into_iter()
            .filter_map(|(subject, record)| Some((subject, record?))),
    );
    let offered = on_offer(scene);
    for (index, proxy) in proxies.iter().enumerate() {
        check_hosts(proxy, is_host_shared(scene))?;
        for subject in proxy.records.keys().chain(records.keys()) {
            let (held, due) = (proxy.records.get(subject), records.get(subject));
            Invariant::ProxiesFollowTheCluster.require(held == due, || {
                format!("of {subject:?}, proxy {index} has {held:?}, and a new one would get {due:?}")
            })?;
        }
        let routed = BTreeSet::from_iter(proxy.instances().map(|(uid, _)| uid));
        Invariant::ProxiesFollowTheCluster.require(routed == offered, || {
            format!("proxy {index} sends to {routed:?}, and those on offer are {offered:?}")
        })?;
    }
    check_settled_certificates(scene)
}
