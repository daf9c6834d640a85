//! Nodes in order of their free room, so that the fullest one that fits is found without trying the rest.

use orch_api::{Bytes, Resources};

use super::state::NodeId;

/// Sorts by free CPU first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(crate) free: Resources,
    pub(crate) id: NodeId,
}

const LONGEST_RUN: usize = 128;

/// A sorted list cut into runs. Each knows its most free memory, so a search skips the nodes that have only CPU left.
#[derive(Default)]
pub(crate) struct FitIndex {
    /// None is empty.
    runs: Vec<Run>,
}

struct Run {
    positions: Vec<Position>,
    most_memory: Bytes,
}

impl Run {
    fn new(positions: Vec<Position>) -> Self {
        Self {
            most_memory: positions
                .iter()
                .map(|position| position.free.memory)
                .max()
                .unwrap_or_default(),
            positions,
        }
    }
}

impl FitIndex {
    /// The first run that ends at `position` or later.
    fn run_of(&self, position: Position) -> usize {
        self.runs.partition_point(|run| run.positions.last() < Some(&position))
    }

    pub(crate) fn insert(&mut self, position: Position) {
        let index = self.run_of(position).min(self.runs.len().saturating_sub(1));
        let Some(run) = self.runs.get_mut(index) else {
            return self.runs.push(Run::new(vec![position]));
        };
        run.positions
            .insert(run.positions.partition_point(|other| *other < position), position);
        run.most_memory = run.most_memory.max(position.free.memory);
        if run.positions.len() > LONGEST_RUN {
            let upper = Run::new(run.positions.split_off(LONGEST_RUN / 2));
            *run = Run::new(std::mem::take(&mut run.positions));
            self.runs.insert(index + 1, upper);
        }
    }

    pub(crate) fn remove(&mut self, position: Position) {
        let index = self.run_of(position);
        let Some(run) = self.runs.get_mut(index) else { return };
        let Ok(offset) = run.positions.binary_search(&position) else {
            return;
        };
        run.positions.remove(offset);
        if run.positions.is_empty() {
            self.runs.remove(index);
        } else if position.free.memory == run.most_memory {
            *run = Run::new(std::mem::take(&mut run.positions));
        }
    }

    /// The fullest node past `after` on which `need` fits.
    pub(crate) fn next_fitting(&self, need: Resources, after: Option<Position>) -> Option<Position> {
        let from = match after {
            Some(Position { free, id }) => Position {
                free,
                id: NodeId(id.0 + 1),
            },
            None => Position {
                free: need,
                id: NodeId(0),
            },
        };
        self.runs[self.run_of(from)..]
            .iter()
            .filter(|run| run.most_memory >= need.memory)
            .find_map(|run| {
                let rest = &run.positions[run.positions.partition_point(|other| *other < from)..];
                rest.iter()
                    .copied()
                    .find(|position| position.free.memory >= need.memory)
            })
    }

    /// How many nodes lack memory for `need`, with the most that one of them has.
    pub(crate) fn short_of_memory(&self, need: Resources) -> (usize, Bytes) {
        let mut count = 0;
        let mut most = Bytes(0);
        for run in &self.runs {
            if run.most_memory < need.memory {
                count += run.positions.len();
                most = most.max(run.most_memory);
                continue;
            }
            for Position { free, .. } in run
                .positions
                .iter()
                .filter(|position| position.free.memory < need.memory)
            {
                count += 1;
                most = most.max(free.memory);
            }
        }
        (count, most)
    }

    pub(crate) fn with_memory_for(&self, need: Resources) -> impl Iterator<Item = Position> {
        let runs = self.runs.iter().filter(move |run| run.most_memory >= need.memory);
        runs.flat_map(|run| &run.positions)
            .copied()
            .filter(move |position| position.free.memory >= need.memory)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use orch_api::Cpu;

    use super::*;

    #[test]
    fn it_finds_what_a_scan_would() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut amount = || Resources {
            cpu: Cpu(random.u64(..20)),
            memory: Bytes(random.u64(..200)),
        };
        let mut index = FitIndex::default();
        let mut all = BTreeSet::<Position>::new();
        for id in 0..3000 {
            let position = Position {
                free: amount(),
                id: NodeId(id),
            };
            let need = amount();
            index.insert(position);
            all.insert(position);
            let mut fitting = all.iter().copied().filter(|position| need.fits_in(position.free));
            let first = index.next_fitting(need, None);
            assert_eq!(
                (first, index.next_fitting(need, first)),
                (fitting.next(), fitting.next())
            );
            if let Some(first) = first
                && id % 2 == 0
            {
                index.remove(first);
                all.remove(&first);
            }
        }
    }
}
