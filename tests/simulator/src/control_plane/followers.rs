//! The agents that follow the service network through one server, and the proxies that follow the routes.

use std::collections::BTreeMap;

use orch_api::NodeName;
use orch_api::wire::network::Update;
use orch_routing::Routing;
use orch_state::{State, Transition};
use orch_topology::Topology;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stream(u64);

#[derive(Default)]
pub(crate) struct Followers {
    /// None until an agent first asks.
    topology: Option<Topology>,
    /// A node's new stream ends its old one.
    streams: BTreeMap<NodeName, Stream>,
    opened: u64,
    /// None until somebody first asks.
    routing: Option<Routing>,
    /// How often every stream has been ended.
    pub(crate) endings: u64,
}

impl Followers {
    pub(super) fn apply(&mut self, state: &State, transition: &Transition) {
        if let Some(topology) = &mut self.topology {
            topology.apply(state, transition);
        }
        if let Some(routing) = &mut self.routing {
            routing.apply(state, transition);
        }
    }

    pub(super) fn end_all(&mut self) {
        self.topology = None;
        self.streams.clear();
        self.routing = None;
        self.endings += 1;
    }

    pub(crate) fn routing(&mut self, state: &State) -> &mut Routing {
        self.routing.get_or_insert_with(|| Routing::of(state))
    }

    pub(crate) fn open(&mut self, state: &State, node: &NodeName) -> Stream {
        let topology = self.topology.get_or_insert_with(|| Topology::of(state));
        topology.follow(node.clone());
        self.opened += 1;
        self.streams.insert(node.clone(), Stream(self.opened));
        Stream(self.opened)
    }

    pub(crate) fn is_open(&self, node: &NodeName, stream: Stream) -> bool {
        self.streams.get(node) == Some(&stream)
    }

    pub(crate) fn take_update(&mut self, node: &NodeName) -> Option<Update> {
        self.topology.as_mut()?.take_update(node)
    }
}
