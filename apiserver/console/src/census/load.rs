//! What each node holds.

use std::collections::HashMap;
use std::sync::Arc;

use orch_api::{Kind, Resources, Uid};

use super::AllocationBrief;
use crate::Visit;

#[derive(Default)]
pub(crate) struct Load {
    pub(crate) held: Resources,
    /// Those that have not finished.
    pub(crate) allocations: Vec<Arc<AllocationBrief>>,
}

pub(crate) struct Loads {
    by_node: HashMap<Uid, Load>,
    none: Load,
}

impl Loads {
    /// None unless the visitor sees every allocation, as a sum of some would mislead.
    pub(crate) fn of(visit: &Visit) -> Option<Self> {
        let mut by_node = HashMap::<Uid, Load>::new();
        for brief in visit.sees_all(Kind::Allocation).then(|| visit.briefs::<AllocationBrief>().ok())?? {
            if let Some(holds) = brief.holds {
                let load = by_node.entry(brief.node_uid).or_default();
                load.held = load.held + holds;
                load.allocations.push(brief);
            }
        }
        Some(Self { by_node, none: Load::default() })
    }

    pub(crate) fn on(&self, node: Uid) -> &Load {
        self.by_node.get(&node).unwrap_or(&self.none)
    }
}
