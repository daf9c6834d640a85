//! Makes a table of the API's records. Load, health and counts carry over from the table before.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use orch_api::wire::ingress::{Instance, Record, RoutedJob, Subject};
use orch_api::{ObjectKey, Route, Tls, Uid};

use super::backend::{Backend, Member};
use super::keyring::Keyring;
use super::place::{Place, address_of};
use super::{Records, Table};
use crate::reporting::meter::Meter;
use crate::upstream::Endpoint;

pub(crate) fn build(records: &Records, keyring: &Keyring, place: Option<&Place>, before: &Table) -> Table {
    let mut builder = Builder {
        records,
        keyring,
        place,
        before,
        table: Table::default(),
        backends: HashMap::new(),
        reachable: BTreeMap::new(),
        has_only_tls: HashMap::new(),
        secrets: HashMap::new(),
    };
    let in_use = before.endpoints.iter().filter(|(_, it)| it.strong_count() > 0);
    builder.table.endpoints = in_use.map(|(key, it)| (*key, it.clone())).collect();
    for (subject, record) in records {
        match (subject, record) {
            (Subject::Job(key), Record::Job(job)) => builder.add_job(key, job),
            (Subject::Allocation(uid), Record::Instance(instance)) => builder.add_instance(*uid, instance),
            (Subject::Challenge(host), Record::Challenge(answer)) => {
                builder.table.challenges.insert(host.clone(), answer.clone());
            }
            _ => {}
        }
    }
    builder.finish()
}

/// A host, a path and a port.
type Address<'a> = (&'a str, &'a str, Option<u16>);

struct Builder<'a> {
    records: &'a Records,
    keyring: &'a Keyring,
    place: Option<&'a Place>,
    before: &'a Table,
    table: Table,
    backends: HashMap<Address<'a>, Backend>,
    /// Whether all versions of a job that have an address have it with TLS.
    has_only_tls: HashMap<(Address<'a>, &'a ObjectKey), bool>,
    /// Those that the routes of each host name.
    secrets: HashMap<&'a str, BTreeSet<ObjectKey>>,
    /// Whether any instance of each route that has some is.
    reachable: BTreeMap<&'a Route, bool>,
}

impl<'a> Builder<'a> {
    fn add_job(&mut self, key: &'a ObjectKey, job: &'a RoutedJob) {
        for declared in job.routes.iter().filter(|it| it.is_standing) {
            self.add_route(key, &declared.route);
        }
        for trial in &job.trials {
            let id = (key.clone(), trial.group.clone(), trial.version, trial.run);
            let meter = self.before.trials.get(&id).cloned().unwrap_or_default();
            self.table.trials.insert(id, meter);
        }
    }

    fn add_route(&mut self, job: &'a ObjectKey, route: &'a Route) -> (&mut Backend, Arc<Meter>) {
        let meter = self.table.meters.entry((job.clone(), route.to_string()));
        let meter = meter.or_insert_with_key(|id| {
            let known = self.before.meters.get(id).cloned();
            known.unwrap_or_else(|| Arc::new(Meter::new(id.0.clone(), id.1.clone())))
        });
        (self.secrets.entry(&route.host).or_default()).extend(route.secret(&job.namespace));
        let address = (&*route.host, &*route.path, route.port);
        *self.has_only_tls.entry((address, job)).or_insert(true) &= route.tls != Tls::None;
        let backend = (self.backends.entry(address)).or_insert_with(|| Backend::new(meter.clone()));
        (backend, meter.clone())
    }

    fn add_instance(&mut self, uid: Uid, instance: &'a Instance) {
        let Some(Record::Job(job)) = self.records.get(&Subject::Job(instance.job.clone())) else {
            return;
        };
        let trial = job.trials.iter().find(|trial| trial.group == instance.group);
        let trial_meter = trial.and_then(|trial| {
            let id = (instance.job.clone(), trial.group.clone(), trial.version, trial.run);
            self.table.trials.get(&id).cloned()
        });
        let allowed = BTreeSet::from_iter(job.routes.iter().map(|declared| &declared.route));
        for offer in &instance.offers {
            let address = address_of(self.records, self.place, instance, offer);
            let endpoint = address.map(|address| self.endpoint(uid, &instance.name, address));
            for route in offer.routes.iter().filter(|route| allowed.contains(route)) {
                *self.reachable.entry(route).or_default() |= endpoint.is_some();
                let (backend, meter) = self.add_route(&instance.job, route);
                let Some(endpoint) = endpoint.clone() else { continue };
                let member = Member {
                    endpoint,
                    meter,
                    trial: trial_meter.clone(),
                    is_canary: trial.is_some_and(|trial| trial.has_canary(instance)),
                };
                backend.add(member, trial.and_then(|trial| trial.share));
            }
        }
    }

    fn endpoint(&mut self, uid: Uid, name: &str, address: SocketAddr) -> Arc<Endpoint> {
        let known = self.table.endpoints.get(&(uid, address)).and_then(Weak::upgrade);
        let endpoint = known.unwrap_or_else(|| Arc::new(Endpoint::new(name.into(), address)));
        self.table.endpoints.insert((uid, address), Arc::downgrade(&endpoint));
        endpoint
    }

    fn finish(mut self) -> Table {
        let mut table = self.table;
        for ((address, _), has_only_tls) in self.has_only_tls {
            (self.backends.entry(address)).and_modify(|backend| backend.needs_tls |= has_only_tls);
        }
        for ((host, path, port), backend) in self.backends {
            match port {
                Some(port) => drop(table.ports.insert(port, backend)),
                None => (table.sites.entry(host.into()).or_default().paths).push((path.into(), backend)),
            }
        }
        for (host, site) in &mut table.sites {
            site.certificate = (self.secrets.get(&**host)).and_then(|secrets| self.keyring.best_for(host, secrets));
            // A route that gains TLS goes on as it was, until there is something to redirect to.
            let before = self.before.sites.get(host).filter(|_| site.certificate.is_none());
            for (path, backend) in &mut site.paths {
                let mut earlier = before.into_iter().flat_map(|site| &site.paths);
                backend.needs_tls &= !earlier.any(|(other, earlier)| other == path && !earlier.needs_tls);
            }
            site.paths.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
        }
        let unreachable = self.reachable.into_iter().filter(|(_, is_reachable)| !is_reachable);
        table.unreachable = unreachable.map(|(route, _)| route.to_string()).collect();
        table
    }
}
