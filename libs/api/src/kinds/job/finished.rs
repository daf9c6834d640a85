//! What a batch job remembers of work whose allocations are gone.

use crate::NodeName;
use crate::kinds::prelude::*;

fields! {
    /// Slots that have ended alike. The server adds a slot in the write that removes its allocation.
    pub struct Finished {
        #[schemars(with = "String")]
        pub group: Text = Text::default(),
        /// The generation that they ran. Its JobVersion is kept.
        pub version: u64 = 0,
        /// The `controls.run` that they were part of.
        pub run: u32,
        pub outcome: Outcome = Outcome::Succeeded,
        /// The first and last index of each unbroken stretch, in order.
        pub indexes: Vec<[u32; 2]>,
        /// In place of indexes, for a job that runs on every node.
        pub nodes: Vec<NodeName>,
    }

}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    /// With no attempts left.
    Failed,
    Succeeded,
}

impl Finished {
    pub fn has_index(&self, index: u32) -> bool {
        self.indexes
            .get(self.indexes.partition_point(|[_, last]| *last < index))
            .is_some_and(|[first, _]| *first <= index)
    }

    pub(super) fn add_index(&mut self, index: u32) {
        self.indexes
            .insert(self.indexes.partition_point(|[first, _]| *first < index), [index; 2]);
        self.indexes.dedup_by(|[first, last], [_, end]| {
            let touches = *first <= end.saturating_add(1);
            *end = if touches { *end.max(last) } else { *end };
            touches
        });
    }

    pub(super) fn add_node(&mut self, node: &NodeName) {
        /// Of a job that runs once on every node, in a cluster whose nodes come and go.
        const MOST_NODES: usize = 20_000;
        if !self.nodes.contains(node) {
            self.nodes.drain(..self.nodes.len().saturating_sub(MOST_NODES - 1));
            self.nodes.push(node.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indexes_are_kept_as_stretches() {
        let mut finished = Finished::default();
        for index in [7, 2, 0, 7, 1, 9, 3, 1] {
            finished.add_index(index);
        }
        assert_eq!(finished.indexes, [[0, 3], [7, 7], [9, 9]]);
        assert_eq!(
            Vec::from_iter((0..11).filter(|index| finished.has_index(*index))),
            [0, 1, 2, 3, 7, 9]
        );
    }
}
