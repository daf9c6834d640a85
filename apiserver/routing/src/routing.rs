//! Works out, change by change, what the proxies must be told.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::wire::ingress::{Instance, Record, RoutedJob, Subject, Update};
use orch_api::{Bug, Kind, Node, NodeName, ObjectKey, Subnet, Uid};
use orch_state::{Entry, Filter, State, Transition};

use crate::records;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FollowerId(u64);

/// Every proxy is told the same.
#[derive(Default)]
pub struct Routing {
    records: BTreeMap<Subject, Record>,
    /// The jobs whose routes name each Secret.
    secrets: BTreeMap<ObjectKey, BTreeSet<ObjectKey>>,
    /// The allocations of each job that have a record.
    instances: BTreeMap<ObjectKey, BTreeSet<Uid>>,
    /// The jobs that ask for a route which another namespace owns.
    contested: BTreeSet<ObjectKey>,
    /// The nodes that only a restored snapshot speaks for. While there are any, the proxies know better than the store.
    unconfirmed: BTreeSet<NodeName>,
    /// What each has yet to be told. None is everything.
    followers: BTreeMap<FollowerId, Option<BTreeSet<Subject>>>,
    next_follower: u64,
    has_news: bool,
}

fn unlink<V: Ord>(index: &mut BTreeMap<ObjectKey, BTreeSet<V>>, key: &ObjectKey, value: &V) {
    if index
        .get_mut(key)
        .is_some_and(|all| all.remove(value) && all.is_empty())
    {
        index.remove(key);
    }
}

impl Routing {
    pub fn of(state: &State) -> Self {
        let mut routing = Self::default();
        for kind in [Kind::Node, Kind::Job, Kind::Allocation, Kind::Certificate] {
            for entry in state.select(&Filter::all(kind)) {
                routing.change(state, entry, None, Some(entry));
            }
        }
        routing
    }

    /// `state` has the transition already.
    pub fn apply(&mut self, state: &State, Transition { before, after, deleted }: &Transition) {
        self.change(state, after, before.as_deref(), (!deleted).then_some(after));
    }

    /// Its first update is a reset.
    pub fn follow(&mut self) -> FollowerId {
        self.next_follower += 1;
        let id = FollowerId(self.next_follower);
        self.followers.insert(id, None);
        id
    }

    pub fn unfollow(&mut self, id: FollowerId) {
        self.followers.remove(&id);
    }

    /// Whether the followers may have an update, since this was last asked.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// Whether updates wait for the nodes to confirm a restore.
    pub fn is_held(&self) -> bool {
        !self.unconfirmed.is_empty() && !Bug::RestoreEmptiesProxies.is_planted()
    }

    /// What a follower has yet to be told.
    pub fn take_update(&mut self, id: FollowerId) -> Option<Update> {
        if self.is_held() {
            return None;
        }
        let untold = self.followers.get_mut(&id)?.replace(BTreeSet::new());
        let reset = untold.is_none();
        let subjects = untold.unwrap_or_else(|| self.records.keys().cloned().collect());
        let changes = Vec::from_iter(subjects.into_iter().map(|subject| {
            let record = self.records.get(&subject).cloned();
            (subject, record)
        }));
        (reset || !changes.is_empty()).then_some(Update { reset, changes })
    }

    pub fn has_routes(&self) -> bool {
        // Jobs come first among the subjects.
        matches!(self.records.keys().next(), Some(Subject::Job(_)))
    }

    /// All of them, or just one.
    pub(crate) fn jobs(&self, only: Option<&ObjectKey>) -> Vec<(&ObjectKey, &RoutedJob)> {
        let from_here = self.records.range(Subject::Job(only.cloned().unwrap_or_default())..);
        let jobs = from_here.map_while(|found| match found {
            (Subject::Job(key), Record::Job(job)) if only.is_none_or(|only| only == key) => Some((key, job)),
            _ => None,
        });
        jobs.collect()
    }

    pub(crate) fn instances_of(&self, job: &ObjectKey) -> impl Iterator<Item = &Instance> + use<'_> {
        let allocations = self.instances.get(job).into_iter().flatten();
        allocations.filter_map(|uid| match self.records.get(&Subject::Allocation(*uid))? {
            Record::Instance(instance) => Some(instance),
            _ => None,
        })
    }

    pub(crate) fn has_key_pair(&self, secret: &ObjectKey) -> bool {
        self.records.contains_key(&Subject::Secret(secret.clone()))
    }

    fn change(&mut self, state: &State, entry: &Entry, before: Option<&Entry>, after: Option<&Entry>) {
        match entry.kind {
            Kind::Job => self.refresh_jobs(state, [entry.key.clone()]),
            Kind::JobVersion => {
                self.refresh_jobs(state, [ObjectKey::new(&entry.key.namespace, entry.field("spec.job"))]);
            }
            // It says which hosts are shared, and its uid who has enlisted.
            Kind::Namespace => {
                let jobs = self.jobs(None).into_iter().map(|(key, _)| key.clone());
                self.refresh_jobs(state, Vec::from_iter(jobs));
                let enlisted = self.records.iter().filter_map(|found| match found {
                    (Subject::Node(name), Record::Node(host)) if !host.proxies.is_empty() => Some(name.clone()),
                    _ => None,
                });
                for node in Vec::from_iter(enlisted) {
                    self.refresh_node(state, node);
                }
            }
            Kind::Allocation => {
                if let Some(replaced) = before.filter(|before| before.uid != entry.uid) {
                    self.set_instance(replaced.uid, None);
                }
                self.set_instance(entry.uid, after.and_then(|entry| records::of_allocation(state, entry)));
            }
            Kind::Node => self.refresh_node(state, entry.key.name.as_str().into()),
            Kind::Subnet => {
                for subnet in before.into_iter().chain(after) {
                    self.refresh_node(state, subnet.field(Subnet::NODE_FIELD).into());
                }
            }
            Kind::Secret if self.secrets.contains_key(&entry.key) => self.refresh_secret(state, entry.key.clone()),
            Kind::Certificate => {
                let answer = after.and_then(records::of_certificate).map(Record::Challenge);
                self.set(Subject::Challenge(entry.key.name.to_string()), answer);
            }
            _ => {}
        }
    }

    /// With the contested ones, to which these may have left a host.
    fn refresh_jobs(&mut self, state: &State, keys: impl IntoIterator<Item = ObjectKey>) {
        let mut jobs = std::mem::take(&mut self.contested);
        jobs.extend(keys);
        for key in jobs {
            let mut job = records::of_job(state, &key);
            if let Some(RoutedJob { routes, .. }) = &mut job {
                let (asked, names) = (routes.len(), state.shared_names());
                routes.retain(|declared| {
                    names.may_route(&key.namespace, &declared.route) || Bug::ProxiesGetContestedHosts.is_planted()
                });
                self.contested.extend((routes.len() < asked).then(|| key.clone()));
            }
            self.set_job(state, key, job);
        }
    }

    fn set_job(&mut self, state: &State, key: ObjectKey, job: Option<RoutedJob>) {
        let secrets_of = |job: Option<&RoutedJob>| -> BTreeSet<_> {
            let routes = job.into_iter().flat_map(|job| &job.routes);
            routes
                .filter_map(|declared| declared.route.secret(&key.namespace))
                .collect()
        };
        let old = secrets_of(self.jobs(Some(&key)).pop().map(|(_, job)| job));
        let new = secrets_of(job.as_ref());
        for secret in old.symmetric_difference(&new) {
            if new.contains(secret) {
                self.secrets.entry(secret.clone()).or_default().insert(key.clone());
            } else {
                unlink(&mut self.secrets, secret, &key);
            }
            self.refresh_secret(state, secret.clone());
        }
        self.set(Subject::Job(key), job.map(Record::Job));
    }

    fn refresh_secret(&mut self, state: &State, key: ObjectKey) {
        let pair = self.secrets.get(&key).and_then(|_| records::of_secret(state, &key));
        self.set(Subject::Secret(key), pair.map(Record::KeyPair));
    }

    fn set_instance(&mut self, uid: Uid, instance: Option<Instance>) {
        let subject = Subject::Allocation(uid);
        if let Some(Record::Instance(old)) = self.records.get(&subject) {
            unlink(&mut self.instances, &old.job, &uid);
        }
        if let Some(instance) = &instance {
            self.instances.entry(instance.job.clone()).or_default().insert(uid);
        }
        self.set(subject, instance.map(Record::Instance));
    }

    fn refresh_node(&mut self, state: &State, name: NodeName) {
        let node: Option<Node> = state.object(&ObjectKey::global(&name));
        if node.as_ref().is_some_and(Node::is_unconfirmed) {
            self.unconfirmed.insert(name.clone());
        } else {
            self.has_news |= self.unconfirmed.remove(&name);
        }
        let host = node.and_then(|node| records::of_node(state, &node));
        self.set(Subject::Node(name), host.map(Record::Node));
    }

    fn set(&mut self, subject: Subject, record: Option<Record>) {
        if self.records.get(&subject) == record.as_ref() {
            return;
        }
        for untold in self.followers.values_mut().flatten() {
            untold.insert(subject.clone());
        }
        self.has_news = true;
        match record {
            Some(record) => self.records.insert(subject, record),
            None => self.records.remove(&subject),
        };
    }
}
