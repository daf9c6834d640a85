//! Chooses nodes for the instances of one group.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use orch_api::Text;

use super::demand::Demand;
use crate::nodes::capacity::Capacity;
use crate::nodes::fit::Position;
use crate::nodes::state::NodeId;

/// The lowest wins, and an earlier field outweighs all later ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    /// How many of the spread attributes the node lacks.
    missing_attributes: usize,
    /// How many instances share its values of the others.
    spread_count: u32,
    affinity: Reverse<i32>,
    replicas: u32,
    position: Position,
}

/// A scan of one class from its fullest node, made once and only as far as needed.
struct ClassScan {
    class: usize,
    affinity: i32,
    /// For each spread attribute, the class's entry in `Picker::spread_counters`.
    spread_counters: Vec<Option<usize>>,
    /// A reservation moves a node behind this point.
    reached: Option<Position>,
    is_over: bool,
    /// Nodes already scanned that may have room, by how many replicas they have.
    candidates: BTreeSet<(u32, Position)>,
}

#[derive(Default)]
pub(crate) struct Picker {
    partition: usize,
    scans: Vec<ClassScan>,
    /// A score that has got worse since it was entered is corrected when it comes to the top.
    best_first: BinaryHeap<Reverse<(Score, usize)>>,
    replicas: BTreeMap<NodeId, u32>,
    /// How many instances have each value of each spread attribute.
    spread_counters: Vec<u32>,
    counter_by_value: BTreeMap<(usize, Text), usize>,
}

impl Picker {
    /// `occupied` has the node of each instance that will stay.
    pub(crate) fn new(demand: &Demand, capacity: &mut Capacity, occupied: &[NodeId]) -> Self {
        let partition = capacity.nodes.partition(&demand.facets());
        let mut picker = Self {
            partition,
            ..Self::default()
        };
        for id in occupied {
            picker.occupy(demand, capacity, *id);
        }
        let pinned: Vec<_> = demand
            .pins()
            .iter()
            .map(|(_, pin)| pin.only_match().map(Text::from))
            .collect();
        for (class, member) in capacity.nodes.partitions[partition].classes_with(&pinned) {
            let node = &capacity.nodes.state(member).node;
            if demand.unsuited(node).is_none() {
                let met = demand
                    .affinities
                    .iter()
                    .filter(|(one, _)| one.matches(node.attribute(one.attribute()).as_deref()));
                let affinity = met.map(|(_, weight)| weight).sum();
                let spread_counters = picker.spread_counters_of(demand, capacity, member);
                picker.scans.push(ClassScan {
                    class,
                    affinity,
                    spread_counters,
                    reached: None,
                    is_over: false,
                    candidates: BTreeSet::new(),
                });
                picker.enter(demand, capacity, picker.scans.len() - 1);
            }
        }
        picker
    }

    fn spread_counters_of(&mut self, demand: &Demand, capacity: &Capacity, id: NodeId) -> Vec<Option<usize>> {
        let counter = |(index, attribute): (usize, &String)| {
            let value = capacity.nodes.state(id).node.attribute(attribute)?;
            Some(*self.counter_by_value.entry((index, value.into())).or_insert_with(|| {
                self.spread_counters.push(0);
                self.spread_counters.len() - 1
            }))
        };
        demand.spread.iter().enumerate().map(counter).collect()
    }

    /// Counts an instance on the node.
    pub(crate) fn occupy(&mut self, demand: &Demand, capacity: &Capacity, id: NodeId) {
        *self.replicas.entry(id).or_default() += 1;
        for counter in self.spread_counters_of(demand, capacity, id).into_iter().flatten() {
            self.spread_counters[counter] += 1;
        }
    }

    fn enter(&mut self, demand: &Demand, capacity: &Capacity, scan: usize) {
        let score = self.score(demand, capacity, scan);
        self.best_first.extend(score.map(|score| Reverse((score, scan))));
    }

    /// That of the best node of a class, as things are now.
    fn score(&mut self, demand: &Demand, capacity: &Capacity, scan: usize) -> Option<Score> {
        let scan = &mut self.scans[scan];
        let index = &capacity.nodes.partitions[self.partition].classes[scan.class].open;
        let current = |id: NodeId| -> Option<(u32, Position)> {
            let state = capacity.nodes.state(id);
            let fits = demand.need.fits_in(state.free()) && demand.conflict(state, |_, _| true).is_none();
            fits.then(|| {
                (
                    self.replicas.get(&id).copied().unwrap_or(0),
                    Position { free: state.free(), id },
                )
            })
        };
        let (replicas, position) = loop {
            match scan.candidates.first().copied() {
                Some(first @ (replicas, Position { id, .. })) if replicas == 0 || scan.is_over => match current(id) {
                    Some(now) if now == first => break first,
                    now => {
                        scan.candidates.pop_first();
                        scan.candidates.extend(now);
                    }
                },
                None if scan.is_over => return None,
                _ => {
                    scan.reached = index.next_fitting(demand.need, scan.reached);
                    scan.is_over = scan.reached.is_none();
                    scan.candidates
                        .extend(scan.reached.and_then(|position| current(position.id)));
                }
            }
        };
        let missing_attributes = scan.spread_counters.iter().filter(|counter| counter.is_none()).count();
        let spread_count = scan
            .spread_counters
            .iter()
            .flatten()
            .map(|counter| self.spread_counters[*counter])
            .sum();
        Some(Score {
            missing_attributes,
            spread_count,
            affinity: Reverse(scan.affinity),
            replicas,
            position,
        })
    }

    fn top(&mut self, demand: &Demand, capacity: &Capacity) -> Option<(Score, usize)> {
        loop {
            let Reverse((entered, scan)) = *self.best_first.peek()?;
            let score = self.score(demand, capacity, scan);
            if score == Some(entered) {
                return Some((entered, scan));
            }
            self.best_first.pop();
            self.best_first.extend(score.map(|score| Reverse((score, scan))));
        }
    }

    /// The best node that has room. One of the `avoided` is chosen only if no other has, and then the first of them.
    pub(crate) fn best(&mut self, demand: &Demand, capacity: &Capacity, avoided: &[NodeId]) -> Option<NodeId> {
        let mut set_aside = Vec::new();
        let other = loop {
            let Some((score, scan)) = self.top(demand, capacity) else {
                break None;
            };
            if !avoided.contains(&score.position.id) {
                break Some(score.position.id);
            }
            self.scans[scan].candidates.remove(&(score.replicas, score.position));
            set_aside.push((score, scan));
        };
        for (score, scan) in &set_aside {
            self.scans[*scan].candidates.insert((score.replicas, score.position));
            self.best_first.push(Reverse((*score, *scan)));
        }
        other.or_else(|| {
            avoided
                .iter()
                .copied()
                .find(|id| set_aside.iter().any(|(score, _)| score.position.id == *id))
        })
    }
}
