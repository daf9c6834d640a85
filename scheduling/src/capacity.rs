//! The room left on each node, indexed so that a placement need not look at them all.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use orch_api::{Bytes, ConditionType, Liveness, Node, NodeName, Resources, Uid};

/// Why a node cannot take an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    Cpu,
    Memory,
    NotReady,
    AgentStopped,
    AwaitingReport,
    Tainted,
    NoDriver,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Room {
    uid: Uid,
    free: Resources,
    closed: Option<Obstacle>,
}

/// A node's place in the index: the fullest sort first.
pub(crate) type Position = (Resources, NodeName);

#[derive(Clone, Debug, Default)]
pub struct Capacity {
    rooms: BTreeMap<NodeName, Room>,
    open: BTreeSet<Position>,
}

fn obstacle(node: &Node) -> Option<Obstacle> {
    let status = &node.status;
    let obstacles = [
        (!status.conditions.is_true(ConditionType::Ready) || node.liveness() != Liveness::Heard, Obstacle::NotReady),
        (status.agent_stopped, Obstacle::AgentStopped),
        (status.awaiting_report, Obstacle::AwaitingReport),
        (!node.spec.taints.is_empty(), Obstacle::Tainted),
        (!status.drivers.iter().any(|driver| driver == "process"), Obstacle::NoDriver),
    ];
    obstacles.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle))
}

impl Capacity {
    /// `used` covers every unfinished allocation on the node, those told to stop included.
    /// Returns whether the node is new, or takes work for another reason than before.
    pub fn update(&mut self, node: &Node, used: Resources) -> bool {
        let strays = node.status.strays.iter().map(|stray| stray.resources).sum();
        let room = Room { uid: node.metadata.uid, free: node.allocatable() - used - strays, closed: obstacle(node) };
        self.set(&node.name(), Some(room)).is_none_or(|old| old.closed != room.closed)
    }

    pub fn remove(&mut self, node: &NodeName) {
        self.set(node, None);
    }

    fn set(&mut self, node: &NodeName, room: Option<Room>) -> Option<Room> {
        let old = match room {
            Some(room) => self.rooms.insert(node.clone(), room),
            None => self.rooms.remove(node),
        };
        if old != room {
            if let Some(old) = old {
                self.open.remove(&(old.free, node.clone()));
            }
            self.open.extend(room.filter(|room| room.closed.is_none()).map(|room| (room.free, node.clone())));
        }
        old
    }

    /// None for a node that takes no work.
    pub fn free(&self, node: &NodeName) -> Option<Resources> {
        self.rooms.get(node).filter(|room| room.closed.is_none()).map(|room| room.free)
    }

    /// Sets room aside, and returns the node's uid.
    pub(crate) fn reserve(&mut self, node: &NodeName, need: Resources) -> Option<Uid> {
        let room = *self.rooms.get(node)?;
        self.set(node, Some(Room { free: room.free - need, ..room }));
        Some(room.uid)
    }

    /// The fullest node past `after` on which `need` fits.
    pub(crate) fn next_fitting(&self, need: Resources, after: Option<&Position>) -> Option<&Position> {
        let first = (Resources { cpu: need.cpu, memory: Bytes(0) }, NodeName::default());
        let from = after.map_or(Bound::Included(&first), Bound::Excluded);
        self.open.range((from, Bound::Unbounded)).find(|(free, _)| need.fits_in(*free))
    }

    /// Why `need` fits nowhere, in words.
    pub(crate) fn explain(&self, need: Resources) -> String {
        let mut counts = BTreeMap::<Obstacle, usize>::new();
        for room in self.rooms.values() {
            let lack = if need.memory > room.free.memory { Obstacle::Memory } else { Obstacle::Cpu };
            *counts.entry(room.closed.unwrap_or(lack)).or_default() += 1;
        }
        let phrase = |(obstacle, count)| {
            let what = match obstacle {
                Obstacle::Cpu => format!("short of CPU (need {})", need.cpu),
                Obstacle::Memory => format!("short of memory (need {})", need.memory.approximate()),
                Obstacle::NotReady => "not ready".into(),
                Obstacle::AgentStopped => "without a running agent".into(),
                Obstacle::AwaitingReport => "yet to report".into(),
                Obstacle::Tainted => "tainted".into(),
                Obstacle::NoDriver => "without the process driver".into(),
            };
            format!("{count} {} {what}", if count == 1 { "node is" } else { "nodes are" })
        };
        if counts.is_empty() {
            "there are no nodes".into()
        } else {
            counts.into_iter().map(phrase).collect::<Vec<_>>().join(", ")
        }
    }
}
