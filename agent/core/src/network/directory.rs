//! What the cluster has told a node of the service network, and where a service's connections therefore go.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use orch_api::wire::network::{Declared, Member, Offer, Peer, Record, Subject, Update, gateway_of};
use orch_api::{Bug, Cidr, NodeName, ObjectKey, Protocol, ServiceNetwork, Text, Uid};
use serde::{Deserialize, Serialize};

/// What a change can concern.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Service(ObjectKey),
    /// By its name, with the namespace after it.
    Instance(String),
    Address(Ipv4Addr),
    Allocation(Uid),
    Node(NodeName),
    /// Who on this node is the ingress.
    Proxies,
}

/// One place to which a port of a service leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Backend {
    pub protocol: Protocol,
    pub cluster_port: u16,
    pub target: Target,
    pub allocation: Uid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// An allocation's own address, or the gateway of another node, which passes it on to its port there.
    Inside(SocketAddrV4),
    /// A port at this node's advertised address.
    OnThisNode(u16),
    /// A published port that no tunnel leads to.
    Outside(SocketAddr),
}

#[derive(Default)]
pub struct Directory {
    node: NodeName,
    cluster_id: Uid,
    records: BTreeMap<Subject, Record>,
    /// The records that concern each topic.
    index: BTreeMap<Topic, BTreeSet<Subject>>,
    former: Option<Former>,
    addresses: BTreeMap<ObjectKey, Ipv4Addr>,
    taken: BTreeSet<Ipv4Addr>,
}

/// What a cluster said whose work the node still runs, though it now belongs to another.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Former {
    cluster_id: Uid,
    settings: Option<ServiceNetwork>,
    subjects: BTreeSet<Subject>,
}

/// All of a directory, to be stored.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    cluster_id: Uid,
    records: Vec<(Subject, Record)>,
    former: Option<Former>,
    addresses: Vec<(ObjectKey, Ipv4Addr)>,
}

fn topics(subject: &Subject, record: &Record) -> Vec<Topic> {
    let of_service = |declared: &Declared| Topic::Service(declared.service.clone());
    match (subject, record) {
        (_, Record::Services(all)) => all.iter().map(of_service).collect(),
        (_, Record::Proxies(_)) => vec![Topic::Proxies],
        (Subject::Allocation(uid), Record::Member(member)) => {
            let own = [
                Topic::Allocation(*uid),
                Topic::Instance(format!("{}.{}", member.name, member.namespace)),
                Topic::Node(member.node.clone()),
            ];
            let services = member.offers.iter().map(|offer| of_service(&offer.declared));
            services.chain(own).chain(member.address.map(Topic::Address)).collect()
        }
        _ => Vec::new(),
    }
}

/// FNV-1a, which must never change: it gives a service the same address on every node and in every release.
fn hash(service: &ObjectKey) -> u32 {
    let bytes = service.namespace.bytes().chain([b'/']).chain(service.name.bytes());
    let hash = bytes.fold(0x811c_9dc5_u32, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    hash ^ (hash >> 16)
}

impl Directory {
    pub fn new(node: NodeName) -> Self {
        Self {
            node,
            ..Self::default()
        }
    }

    pub fn restore(node: NodeName, snapshot: Snapshot) -> Self {
        let mut directory = Self {
            cluster_id: snapshot.cluster_id,
            former: snapshot.former,
            taken: snapshot.addresses.iter().map(|(_, address)| *address).collect(),
            addresses: snapshot.addresses.into_iter().collect(),
            ..Self::new(node)
        };
        for (subject, record) in snapshot.records {
            directory.set(subject, Some(record), &mut BTreeSet::new());
        }
        directory
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            cluster_id: self.cluster_id,
            records: self.records.clone().into_iter().collect(),
            former: self.former.clone(),
            addresses: self.addresses.clone().into_iter().collect(),
        }
    }

    /// Returns what it may have changed. A cluster that was rebuilt empty knows nothing of what runs, so the records of
    /// one for which `still_runs` holds stay, until [`Self::forget_former`].
    pub fn apply(&mut self, update: Update, cluster_id: Uid, still_runs: impl Fn(Uid) -> bool) -> BTreeSet<Topic> {
        let earlier = std::mem::replace(&mut self.cluster_id, cluster_id);
        self.former.take_if(|former| former.cluster_id == cluster_id);
        if earlier != cluster_id && self.former.is_none() && still_runs(earlier) {
            self.former = Some(Former {
                cluster_id: earlier,
                settings: self.settings().cloned(),
                subjects: self.records.keys().cloned().collect(),
            });
        }
        let mut changes = BTreeMap::new();
        if update.reset {
            changes.extend(self.records.keys().map(|subject| (subject.clone(), None)));
        }
        changes.extend(update.changes);
        if let Some(former) = &mut self.former {
            changes.retain(|subject, record| record.is_some() || !former.subjects.contains(subject));
            for subject in changes.keys() {
                former.subjects.remove(subject);
            }
        }
        self.change(changes)
    }

    pub fn former_cluster(&self) -> Option<Uid> {
        Some(self.former.as_ref()?.cluster_id)
    }

    pub fn forget_former(&mut self) -> BTreeSet<Topic> {
        let subjects = self.former.take().map(|former| former.subjects).unwrap_or_default();
        self.change(subjects.into_iter().map(|subject| (subject, None)).collect())
    }

    fn change(&mut self, changes: BTreeMap<Subject, Option<Record>>) -> BTreeSet<Topic> {
        let mut touched = BTreeSet::new();
        for (subject, record) in changes {
            self.set(subject, record, &mut touched);
        }
        let Some(block) = self.settings().map(ServiceNetwork::service_block) else {
            return touched;
        };
        if self.taken.first().is_some_and(|address| !block.contains(*address)) {
            self.addresses.clear();
            self.taken.clear();
            touched.extend(self.topics());
        }
        for topic in &touched {
            if let Topic::Service(service) = topic {
                self.settle_address(service, block, self.index.contains_key(topic));
            }
        }
        touched
    }

    fn set(&mut self, subject: Subject, record: Option<Record>, touched: &mut BTreeSet<Topic>) {
        if self.records.get(&subject) == record.as_ref() {
            return;
        }
        for topic in self
            .records
            .remove(&subject)
            .iter()
            .flat_map(|old| topics(&subject, old))
        {
            if self
                .index
                .get_mut(&topic)
                .is_some_and(|all| all.remove(&subject) && all.is_empty())
            {
                self.index.remove(&topic);
            }
            touched.insert(topic);
        }
        for topic in record.iter().flat_map(|new| topics(&subject, new)) {
            self.index.entry(topic.clone()).or_default().insert(subject.clone());
            touched.insert(topic);
        }
        if let Subject::Node(node) = &subject {
            let topic = Topic::Node(node.clone());
            touched.extend(self.about(&topic).flat_map(|(subject, record)| topics(subject, record)));
            touched.insert(topic);
        }
        self.records.extend(record.map(|record| (subject, record)));
    }

    /// An address means something only on the node where a connection begins. So two names with one hash need no
    /// agreement among the nodes: the later takes the next that is free here, and keeps it.
    fn settle_address(&mut self, service: &ObjectKey, block: Cidr, exists: bool) {
        if !exists && let Some(address) = self.addresses.remove(service) {
            self.taken.remove(&address);
        }
        if exists && !self.addresses.contains_key(service) {
            let mut candidates = (0..block.size()).map(|step| block.nth(hash(service).wrapping_add(step)));
            let is_usable =
                |address: &Ipv4Addr| !matches!(address.octets()[3], 0 | 255) && !self.taken.contains(address);
            if let Some(address) = candidates.find(is_usable) {
                self.taken.insert(address);
                self.addresses.insert(service.clone(), address);
            }
        }
    }

    fn about(&self, topic: &Topic) -> impl Iterator<Item = (&Subject, &Record)> + use<'_> {
        let subjects = self.index.get(topic).into_iter().flatten();
        subjects.filter_map(|subject| self.records.get_key_value(subject))
    }

    /// Those of the present cluster, or if it has none, those of the former.
    fn members(&self, topic: &Topic) -> Vec<(Uid, &Member)> {
        let all = self.about(topic).filter_map(|found| match found {
            (Subject::Allocation(uid), Record::Member(member)) => Some((*uid, member)),
            _ => None,
        });
        let is_former = |uid: Uid| {
            self.former
                .as_ref()
                .is_some_and(|it| it.subjects.contains(&Subject::Allocation(uid)))
        };
        let (former, present): (Vec<_>, Vec<_>) = all.partition(|(uid, _)| is_former(*uid));
        if present.is_empty() { former } else { present }
    }

    pub fn topics(&self) -> impl Iterator<Item = Topic> {
        self.index.keys().cloned()
    }

    /// None until the cluster has said.
    pub fn settings(&self) -> Option<&ServiceNetwork> {
        match (&self.former, self.records.get(&Subject::Settings)) {
            (Some(former), _) if former.settings.is_some() => former.settings.as_ref(),
            (_, Some(Record::Settings(settings))) => Some(settings),
            _ => None,
        }
    }

    /// Whether the node has been told all that this namespace may reach.
    pub fn covers(&self, namespace: &str) -> bool {
        matches!(self.records.get(&Subject::Namespaces), Some(Record::Namespaces(all)) if all.contains(namespace))
    }

    /// The namespaces whose tasks here may reach routed services, and None if the node's own processes may.
    pub fn proxies(&self) -> impl Iterator<Item = Option<&str>> {
        let proxies = match self.records.get(&Subject::Proxies) {
            Some(Record::Proxies(proxies)) => Some(proxies),
            _ => None,
        };
        proxies.into_iter().flatten().map(Option::as_deref)
    }

    pub fn has_services(&self) -> bool {
        !self.addresses.is_empty()
    }

    pub fn member(&self, allocation: Uid) -> Option<&Member> {
        match self.records.get(&Subject::Allocation(allocation))? {
            Record::Member(member) => Some(member),
            _ => None,
        }
    }

    pub fn peer(&self, node: &NodeName) -> Option<&Peer> {
        match self.records.get(&Subject::Node(node.clone()))? {
            Record::Peer(peer) => Some(peer),
            _ => None,
        }
    }

    /// Without this node.
    pub fn peers(&self) -> impl Iterator<Item = (&NodeName, &Peer)> {
        let nodes = self.records.range(Subject::Node(NodeName::default())..);
        nodes.filter_map(|found| match found {
            (Subject::Node(node), Record::Peer(peer)) if *node != self.node => Some((node, peer)),
            _ => None,
        })
    }

    /// No node is believed about an address outside its own subnet.
    fn address_of(&self, member: &Member) -> Option<Ipv4Addr> {
        let is_routed = |address: &Ipv4Addr| {
            member.node == self.node
                || self
                    .peer(&member.node)
                    .is_some_and(|peer| peer.subnet.contains(*address))
        };
        member.address.filter(is_routed)
    }

    pub fn service_address(&self, service: &ObjectKey) -> Option<Ipv4Addr> {
        self.addresses.get(service).copied()
    }

    /// Its address, with each of its ports.
    pub fn service_ports(&self, service: &ObjectKey) -> BTreeSet<SocketAddrV4> {
        let declared = self
            .about(&Topic::Service(service.clone()))
            .flat_map(|(_, record)| match record {
                Record::Services(all) => all.iter().collect(),
                Record::Member(member) => member.offers.iter().map(|offer| &offer.declared).collect(),
                _ => Vec::new(),
            });
        let ports = declared.filter(|declared| declared.service == *service);
        ports
            .filter_map(|it| Some(SocketAddrV4::new(self.service_address(service)?, it.cluster_port)))
            .collect()
    }

    /// Where the tasks of these namespaces are sent, in order.
    pub fn backends(&self, service: &ObjectKey, namespaces: &BTreeSet<Text>) -> BTreeSet<Backend> {
        let is_open = |declared: &Declared| {
            Bug::AllowIsIgnored.is_planted() || namespaces.iter().any(|namespace| declared.is_open_to(namespace))
        };
        let mut backends = BTreeSet::new();
        for (allocation, member) in self.members(&Topic::Service(service.clone())) {
            for offer in member
                .offers
                .iter()
                .filter(|it| it.declared.service == *service && is_open(&it.declared))
            {
                let Some(target) = self.target(member, offer) else {
                    continue;
                };
                backends.extend(offer.protocols.iter().map(|&protocol| Backend {
                    protocol,
                    cluster_port: offer.declared.cluster_port,
                    target,
                    allocation,
                }));
            }
        }
        backends
    }

    fn target(&self, member: &Member, offer: &Offer) -> Option<Target> {
        if let Some(address) = self.address_of(member) {
            return Some(Target::Inside(SocketAddrV4::new(address, offer.own_port)));
        }
        let published = offer.published?;
        Some(match self.peer(&member.node) {
            _ if offer.is_on_host_network => Target::Outside(published),
            _ if member.node == self.node => Target::OnThisNode(published.port()),
            Some(peer) => Target::Inside(SocketAddrV4::new(gateway_of(peer.subnet), published.port())),
            None => Target::Outside(published),
        })
    }

    /// The namespace whose tasks may reach all ports of an address. None if that is in doubt.
    pub fn namespace_at(&self, address: Ipv4Addr) -> Option<&Text> {
        let members = self.members(&Topic::Address(address));
        let mut holders = members
            .into_iter()
            .filter(|(_, member)| self.address_of(member).is_some());
        let (_, first) = holders.next()?;
        holders
            .all(|(_, other)| other.namespace == first.namespace)
            .then_some(&first.namespace)
    }

    /// An instance on its node's network has the node's address, while it offers a service.
    pub fn instance_addresses(&self, name: &str) -> Vec<std::net::IpAddr> {
        let members = self.members(&Topic::Instance(name.into()));
        let addresses = |is_leaving: bool| {
            let such = members.iter().filter(|(_, member)| member.is_leaving == is_leaving);
            let address = |member: &Member| match self.address_of(member) {
                Some(address) => Some(address.into()),
                None => member.offers.iter().find_map(|offer| Some(offer.published?.ip())),
            };
            Vec::from_iter(such.filter_map(|(_, member)| address(member)))
        };
        let staying = addresses(false);
        if staying.is_empty() { addresses(true) } else { staying }
    }
}
