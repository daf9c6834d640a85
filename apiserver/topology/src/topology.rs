//! Works out, change by change, what each node must be told.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::wire::network::{Record, Subject, Update};
use orch_api::{Allowed, Kind, Node, NodeName, ObjectKey, Subnet, Text};
use orch_state::{Entry, Filter, State, Transition};

use crate::proxies::proxies_on;
use crate::records::{self, audiences};
use crate::relation::Relation;

/// A node is told of what its tasks may reach, and of its peers: the nodes that those are on, and the nodes whose tasks
/// may reach its own. An *audience* is a namespace, the one that stands for all, or the ingress.
#[derive(Default)]
pub struct Topology {
    records: BTreeMap<Subject, Record>,
    /// The jobs and allocations that each audience may reach.
    open_to: BTreeMap<Text, BTreeSet<Subject>>,
    /// The nodes that run work of an audience.
    clients: Relation,
    /// The nodes that run what an audience may reach.
    servers: Relation,
    strays: BTreeMap<NodeName, BTreeSet<Text>>,
    /// Of the nodes that have any.
    proxies: BTreeMap<NodeName, BTreeSet<Option<String>>>,
    /// The nodes that only a restored snapshot speaks for. While there are any, the nodes know better than the store.
    unconfirmed: BTreeSet<NodeName>,
    followers: BTreeMap<NodeName, Untold>,
    woken: BTreeSet<NodeName>,
}

enum Untold {
    Everything,
    These(BTreeSet<Subject>),
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Add,
    Remove,
}

impl Step {
    /// Returns whether the pair has come or gone.
    fn take(self, relation: &mut Relation, audience: &str, node: &NodeName) -> bool {
        match self {
            Self::Add => relation.add(audience, node),
            Self::Remove => relation.remove(audience, node),
        }
    }
}

impl Topology {
    pub fn of(state: &State) -> Self {
        let mut topology = Self::default();
        for kind in [Kind::Cluster, Kind::Node, Kind::Job, Kind::Allocation] {
            for entry in state.select(&Filter::all(kind)) {
                topology.change(state, entry, None, Some(entry));
            }
        }
        topology
    }

    /// `state` has the transition already.
    pub fn apply(&mut self, state: &State, Transition { before, after, deleted }: &Transition) {
        self.change(state, after, before.as_deref(), (!deleted).then_some(after));
    }

    /// Its next update is a reset.
    pub fn follow(&mut self, node: NodeName) {
        self.followers.insert(node, Untold::Everything);
    }

    pub fn unfollow(&mut self, node: &NodeName) {
        self.followers.remove(node);
    }

    /// The followers that may have an update.
    pub fn take_woken(&mut self) -> BTreeSet<NodeName> {
        std::mem::take(&mut self.woken)
    }

    /// What a follower has yet to be told.
    pub fn take_update(&mut self, node: &NodeName) -> Option<Update> {
        if !self.unconfirmed.is_empty() || !self.records.contains_key(&Subject::Settings) {
            return None;
        }
        let untold = std::mem::replace(self.followers.get_mut(node)?, Untold::These(BTreeSet::new()));
        let (reset, subjects) = match untold {
            Untold::Everything => (true, self.subjects_for(node)),
            Untold::These(subjects) if subjects.is_empty() => return None,
            Untold::These(subjects) => (false, subjects),
        };
        let changes = subjects.into_iter().map(|subject| {
            let record = self.record_for(node, &subject);
            (subject, record)
        });
        Some(Update {
            reset,
            changes: changes.collect(),
        })
    }

    fn change(&mut self, state: &State, entry: &Entry, before: Option<&Entry>, after: Option<&Entry>) {
        match entry.kind {
            Kind::Cluster => self.set(Subject::Settings, records::of_cluster(state)),
            Kind::Job => self.set(Subject::Job(entry.key.clone()), after.and_then(records::of_job)),
            Kind::Node => self.refresh_node(state, entry.key.name.as_str().into()),
            Kind::Namespace => {
                for node in Vec::from_iter(self.proxies.keys().cloned()) {
                    self.refresh_node(state, node);
                }
            }
            Kind::Subnet => {
                for subnet in before.into_iter().chain(after) {
                    self.refresh_node(state, subnet.field(Subnet::NODE_FIELD).into());
                }
            }
            Kind::Allocation => {
                let was = before.and_then(records::place_of);
                let is = after.and_then(records::place_of);
                if was != is {
                    for (step, node) in [(Step::Add, is), (Step::Remove, was)] {
                        if let Some(node) = node {
                            self.count_client(step, &entry.key.namespace, &node);
                        }
                    }
                }
                if let Some(replaced) = before.filter(|before| before.uid != entry.uid) {
                    self.set(Subject::Allocation(replaced.uid), None);
                }
                let record = after.and_then(|entry| records::of_allocation(state, entry));
                self.set(Subject::Allocation(entry.uid), record);
            }
            _ => {}
        }
    }

    fn refresh_node(&mut self, state: &State, name: NodeName) {
        let node: Option<Node> = state.object(&ObjectKey::global(&name));
        let strays = node.as_ref().map(records::stray_namespaces).unwrap_or_default();
        for namespace in &strays {
            self.count_client(Step::Add, namespace, &name);
        }
        for namespace in self.strays.remove(&name).unwrap_or_default() {
            self.count_client(Step::Remove, &namespace, &name);
        }
        if !strays.is_empty() {
            self.strays.insert(name.clone(), strays);
        }
        self.set_proxies(
            &name,
            node.as_ref().map(|node| proxies_on(state, node)).unwrap_or_default(),
        );
        if node.as_ref().is_some_and(Node::is_unconfirmed) {
            self.unconfirmed.insert(name.clone());
        } else if self.unconfirmed.remove(&name) && self.unconfirmed.is_empty() {
            self.woken.extend(self.followers.keys().cloned());
        }
        self.set(
            Subject::Node(name),
            node.and_then(|node| records::peer(state, &node)).map(Record::Peer),
        );
    }

    fn set_proxies(&mut self, node: &NodeName, proxies: BTreeSet<Option<String>>) {
        let old = self.proxies.remove(node).unwrap_or_default();
        for (step, proxies) in [(Step::Add, &proxies), (Step::Remove, &old)] {
            if !proxies.is_empty() {
                self.count_audience(step, Allowed::INGRESS, node);
            }
        }
        if proxies != old {
            self.tell(node, [Subject::Proxies]);
        }
        if !proxies.is_empty() {
            self.proxies.insert(node.clone(), proxies);
        }
    }

    fn set(&mut self, subject: Subject, record: Option<Record>) {
        if self.records.get(&subject) == record.as_ref() {
            return;
        }
        let old = self.records.remove(&subject);
        // The new one first, so that what both have is never gone.
        for (step, record) in [(Step::Add, &record), (Step::Remove, &old)] {
            if let Some(whole @ Record::Member(member)) = record {
                for audience in audiences(whole) {
                    self.count_server(step, audience, &member.node);
                }
            }
        }
        let mut concerned = match &subject {
            Subject::Node(node) => self.peers_of(node),
            Subject::Settings => self.followers.keys().cloned().collect(),
            _ => BTreeSet::new(),
        };
        for audience in old.iter().flat_map(audiences) {
            concerned.extend(self.clients.nodes(audience).cloned());
            if let Some(open) = self.open_to.get_mut(audience)
                && open.remove(&subject)
                && open.is_empty()
            {
                self.open_to.remove(audience);
            }
        }
        for audience in record.iter().flat_map(audiences) {
            concerned.extend(self.clients.nodes(audience).cloned());
            self.open_to.entry(audience.into()).or_default().insert(subject.clone());
        }
        for node in concerned {
            self.tell(&node, [subject.clone()]);
        }
        self.records.extend(record.map(|record| (subject, record)));
    }

    fn count_client(&mut self, step: Step, namespace: &str, node: &NodeName) {
        for audience in [namespace, Allowed::ALL] {
            self.count_audience(step, audience, node);
        }
    }

    fn count_audience(&mut self, step: Step, audience: &str, node: &NodeName) {
        if step.take(&mut self.clients, audience, node) {
            let open = self.open_to.get(audience).cloned().unwrap_or_default();
            self.tell(node, open.into_iter().chain([Subject::Namespaces]));
            self.introduce(node, self.servers.nodes(audience).cloned().collect());
        }
    }

    fn count_server(&mut self, step: Step, audience: &str, node: &NodeName) {
        if step.take(&mut self.servers, audience, node) {
            self.introduce(node, self.clients.nodes(audience).cloned().collect());
        }
    }

    /// They may have become peers, or ceased to be.
    fn introduce(&mut self, node: &NodeName, others: Vec<NodeName>) {
        for other in &others {
            self.tell(other, [Subject::Node(node.clone())]);
        }
        self.tell(node, others.into_iter().map(Subject::Node));
    }

    fn tell(&mut self, node: &NodeName, subjects: impl IntoIterator<Item = Subject>) {
        match self.followers.get_mut(node) {
            None => return,
            Some(Untold::These(untold)) => untold.extend(subjects),
            Some(Untold::Everything) => {}
        }
        self.woken.insert(node.clone());
    }

    /// With the node itself.
    fn peers_of(&self, node: &NodeName) -> BTreeSet<NodeName> {
        let reached = self.clients.namespaces(node).flat_map(|it| self.servers.nodes(it));
        let reaching = self.servers.namespaces(node).flat_map(|it| self.clients.nodes(it));
        reached.chain(reaching).chain([node]).cloned().collect()
    }

    fn reaches(&self, client: &NodeName, server: &NodeName) -> bool {
        self.clients
            .namespaces(client)
            .any(|audience| self.servers.has(audience, server))
    }

    fn subjects_for(&self, node: &NodeName) -> BTreeSet<Subject> {
        let open = self.clients.namespaces(node).filter_map(|it| self.open_to.get(it));
        let peers = self.peers_of(node).into_iter().map(Subject::Node);
        let general = [Subject::Settings, Subject::Namespaces];
        let proxies = self.proxies.contains_key(node).then_some(Subject::Proxies);
        open.flatten()
            .cloned()
            .chain(peers)
            .chain(general)
            .chain(proxies)
            .collect()
    }

    /// As much of it as the node's tasks may reach.
    fn record_for(&self, node: &NodeName, subject: &Subject) -> Option<Record> {
        let is_client = |audience: &str| self.clients.has(audience, node);
        match subject {
            Subject::Namespaces => {
                let is_namespace = |name: &&Text| ![Allowed::ALL, Allowed::INGRESS].contains(&name.as_str());
                let namespaces = self.clients.namespaces(node).filter(is_namespace);
                Some(Record::Namespaces(namespaces.cloned().collect()))
            }
            Subject::Proxies => self.proxies.get(node).cloned().map(Record::Proxies),
            Subject::Settings => self.records.get(subject).cloned(),
            Subject::Node(other) => {
                let is_peer = other == node || self.reaches(node, other) || self.reaches(other, node);
                is_peer.then(|| self.records.get(subject).cloned())?
            }
            Subject::Job(_) | Subject::Allocation(_) => {
                let record = self.records.get(subject);
                let mut record = record.filter(|it| audiences(it).into_iter().any(is_client))?.clone();
                match &mut record {
                    Record::Services(all) => all.retain(|declared| declared.audiences().any(is_client)),
                    Record::Member(member) => member.offers.retain(|it| it.declared.audiences().any(is_client)),
                    _ => {}
                }
                Some(record)
            }
        }
    }
}
