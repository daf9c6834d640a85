//! What is reserved on each node.

use std::collections::HashMap;
use std::sync::Arc;

use orch_api::{Kind, Resources, Uid};

use crate::PageContext;
use crate::summaries::AllocationSummary;

#[derive(Default)]
pub(crate) struct Load {
    pub(crate) reserved: Resources,
    /// Those that have not finished.
    pub(crate) allocations: Vec<Arc<AllocationSummary>>,
}

pub(crate) struct Loads {
    by_node: HashMap<Uid, Load>,
    none: Load,
}

impl Loads {
    /// None unless the user sees every allocation, as a sum of some would mislead.
    pub(crate) fn of(context: &PageContext) -> Option<Self> {
        if !context.sees_all(Kind::Allocation) {
            return None;
        }
        let mut by_node = HashMap::<Uid, Load>::new();
        for summary in context.summaries::<AllocationSummary>().ok()? {
            if let Some(reserved) = summary.reserved {
                let load = by_node.entry(summary.node_uid).or_default();
                load.reserved = load.reserved + reserved;
                load.allocations.push(summary);
            }
        }
        Some(Self {
            by_node,
            none: Load::default(),
        })
    }

    pub(crate) fn on(&self, node: Uid) -> &Load {
        self.by_node.get(&node).unwrap_or(&self.none)
    }
}
