//! Nodes in order of their free room, so that the fullest one that fits is found without trying the rest.

use orch_api::{Bytes, Resources};

use super::RoomId;

/// Sorts by free CPU first.
pub(super) type Position = (Resources, RoomId);

const LONGEST_RUN: usize = 128;

/// A sorted list cut into runs. Each knows its most free memory, so a search skips the nodes that have only CPU left.
#[derive(Default)]
pub(super) struct FitIndex {
    /// None is empty.
    runs: Vec<Run>,
}

struct Run {
    positions: Vec<Position>,
    most_memory: Bytes,
}

impl Run {
    fn new(positions: Vec<Position>) -> Self {
        Self { most_memory: positions.iter().map(|(free, _)| free.memory).max().unwrap_or_default(), positions }
    }
}

impl FitIndex {
    /// The first run that ends at `position` or later.
    fn run_of(&self, position: Position) -> usize {
        self.runs.partition_point(|run| run.positions.last() < Some(&position))
    }

    pub(super) fn insert(&mut self, position: Position) {
        let index = self.run_of(position).min(self.runs.len().saturating_sub(1));
        let Some(run) = self.runs.get_mut(index) else { return self.runs.push(Run::new(vec![position])) };
        run.positions.insert(run.positions.partition_point(|other| *other < position), position);
        run.most_memory = run.most_memory.max(position.0.memory);
        if run.positions.len() > LONGEST_RUN {
            let upper = Run::new(run.positions.split_off(LONGEST_RUN / 2));
            *run = Run::new(std::mem::take(&mut run.positions));
            self.runs.insert(index + 1, upper);
        }
    }

    pub(super) fn remove(&mut self, position: Position) {
        let index = self.run_of(position);
        let Some(run) = self.runs.get_mut(index) else { return };
        let Ok(offset) = run.positions.binary_search(&position) else { return };
        run.positions.remove(offset);
        if run.positions.is_empty() {
            self.runs.remove(index);
        } else if position.0.memory == run.most_memory {
            *run = Run::new(std::mem::take(&mut run.positions));
        }
    }

    /// The fullest node past `after` on which `need` fits.
    pub(super) fn next_fitting(&self, need: Resources, after: Option<Position>) -> Option<Position> {
        let from = after.map_or((need, RoomId(0)), |(free, RoomId(id))| (free, RoomId(id + 1)));
        self.runs[self.run_of(from)..].iter().filter(|run| run.most_memory >= need.memory).find_map(|run| {
            let rest = &run.positions[run.positions.partition_point(|other| *other < from)..];
            rest.iter().copied().find(|(free, _)| free.memory >= need.memory)
        })
    }

    /// How many nodes lack memory for `need`, with the most that one of them has, and then the other nodes.
    pub(super) fn short_of_memory(&self, need: Resources) -> (usize, Bytes, impl Iterator<Item = Position>) {
        let (mut count, mut most) = (0, Bytes(0));
        for run in &self.runs {
            if run.most_memory < need.memory {
                (count, most) = (count + run.positions.len(), most.max(run.most_memory));
                continue;
            }
            for (free, _) in run.positions.iter().filter(|(free, _)| free.memory < need.memory) {
                (count, most) = (count + 1, most.max(free.memory));
            }
        }
        let roomy = self.runs.iter().filter(move |run| run.most_memory >= need.memory);
        (count, most, roomy.flat_map(|run| &run.positions).copied().filter(move |(free, _)| free.memory >= need.memory))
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
        let mut amount = || Resources { cpu: Cpu(random.u64(..20)), memory: Bytes(random.u64(..200)) };
        let (mut index, mut all) = (FitIndex::default(), BTreeSet::<Position>::new());
        for id in 0..3000 {
            let (position, need) = ((amount(), RoomId(id)), amount());
            index.insert(position);
            all.insert(position);
            let mut fitting = all.iter().copied().filter(|(free, _)| need.fits_in(*free));
            let first = index.next_fitting(need, None);
            assert_eq!((first, index.next_fitting(need, first)), (fitting.next(), fitting.next()));
            if let Some(first) = first.filter(|_| id % 2 == 0) {
                index.remove(first);
                all.remove(&first);
            }
        }
    }
}
