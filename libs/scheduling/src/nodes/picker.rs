//! Chooses nodes for the instances of one group.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use orch_api::{Resources, Text};

use super::fit::Position;
use super::{Capacity, Demand, RoomId};

/// The lowest wins, and an earlier field outweighs all later ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    /// How many of the spread attributes the node lacks, and how many instances share its values of the others.
    crowding: (usize, u32),
    affinity: Reverse<i32>,
    replicas: u32,
    position: Position,
}

/// A walk through one class from its fullest node, made once and only as far as needed.
struct Walk {
    class: usize,
    affinity: i32,
    /// For each spread attribute, the class's entry in `Picker::crowds`.
    crowds: Vec<Option<usize>>,
    /// A reservation moves a node behind this point.
    reached: Option<Position>,
    is_over: bool,
    /// Nodes already walked over that may have room, by how many replicas they hold.
    passed: BTreeSet<(u32, Position)>,
}

pub(crate) struct Picker {
    partition: usize,
    walks: Vec<Walk>,
    /// A score that has got worse since it was entered is corrected when it comes to the top.
    best_first: BinaryHeap<Reverse<(Score, usize)>>,
    replicas: BTreeMap<RoomId, u32>,
    /// How many instances have each value of each spread attribute.
    crowds: Vec<u32>,
    crowd_by_value: BTreeMap<(usize, Text), usize>,
}

impl Picker {
    /// `occupied` has the node of each instance that will stay.
    pub(crate) fn new(demand: &Demand, capacity: &mut Capacity, occupied: &[RoomId]) -> Self {
        let (walks, best_first, replicas, crowds, crowd_by_value) = Default::default();
        let partition = capacity.partition(&demand.facets());
        let mut picker = Self { partition, walks, best_first, replicas, crowds, crowd_by_value };
        occupied.iter().for_each(|id| picker.occupy(demand, capacity, *id));
        let pinned: Vec<_> = demand.pins().iter().map(|(_, pin)| pin.only_match().map(Text::from)).collect();
        for (class, member) in capacity.partitions[partition].classes_with(&pinned) {
            let node = &capacity.room(member).node;
            if demand.unsuited(node).is_none() {
                let met =
                    demand.affinities.iter().filter(|(one, _)| one.matches(node.attribute(one.attribute()).as_deref()));
                let (affinity, crowds) =
                    (met.map(|(_, weight)| weight).sum(), picker.crowds_of(demand, capacity, member));
                picker.walks.push(Walk {
                    class,
                    affinity,
                    crowds,
                    reached: None,
                    is_over: false,
                    passed: BTreeSet::new(),
                });
                picker.enter(demand, capacity, picker.walks.len() - 1);
            }
        }
        picker
    }

    fn crowds_of(&mut self, demand: &Demand, capacity: &Capacity, id: RoomId) -> Vec<Option<usize>> {
        let crowd = |(index, attribute): (usize, &String)| {
            let value = capacity.room(id).node.attribute(attribute)?;
            Some(*self.crowd_by_value.entry((index, value.into())).or_insert_with(|| {
                self.crowds.push(0);
                self.crowds.len() - 1
            }))
        };
        demand.spread.iter().enumerate().map(crowd).collect()
    }

    /// Counts an instance on the node.
    pub(crate) fn occupy(&mut self, demand: &Demand, capacity: &Capacity, id: RoomId) {
        *self.replicas.entry(id).or_default() += 1;
        self.crowds_of(demand, capacity, id).into_iter().flatten().for_each(|crowd| self.crowds[crowd] += 1);
    }

    fn enter(&mut self, demand: &Demand, capacity: &Capacity, walk: usize) {
        let score = self.score(demand, capacity, walk);
        self.best_first.extend(score.map(|score| Reverse((score, walk))));
    }

    /// That of the best node of a class, as things are now.
    fn score(&mut self, demand: &Demand, capacity: &Capacity, walk: usize) -> Option<Score> {
        let walk = &mut self.walks[walk];
        let index = &capacity.partitions[self.partition].classes[walk.class].open;
        let current = |id: RoomId| -> Option<(u32, (Resources, RoomId))> {
            let room = capacity.room(id);
            let fits = demand.need.fits_in(room.free()) && demand.conflict(room, |_, _| true).is_none();
            fits.then(|| (self.replicas.get(&id).copied().unwrap_or(0), (room.free(), id)))
        };
        let (replicas, position) = loop {
            match walk.passed.first().copied() {
                Some(first @ (replicas, (_, id))) if replicas == 0 || walk.is_over => match current(id) {
                    Some(now) if now == first => break first,
                    now => {
                        walk.passed.pop_first();
                        walk.passed.extend(now);
                    }
                },
                None if walk.is_over => return None,
                _ => {
                    walk.reached = index.next_fitting(demand.need, walk.reached);
                    walk.is_over = walk.reached.is_none();
                    walk.passed.extend(walk.reached.and_then(|(_, id)| current(id)));
                }
            }
        };
        let lacking = walk.crowds.iter().filter(|crowd| crowd.is_none()).count();
        let crowding = (lacking, walk.crowds.iter().flatten().map(|crowd| self.crowds[*crowd]).sum());
        Some(Score { crowding, affinity: Reverse(walk.affinity), replicas, position })
    }

    fn top(&mut self, demand: &Demand, capacity: &Capacity) -> Option<(Score, usize)> {
        loop {
            let Reverse((entered, walk)) = *self.best_first.peek()?;
            let score = self.score(demand, capacity, walk);
            if score == Some(entered) {
                return Some((entered, walk));
            }
            self.best_first.pop();
            self.best_first.extend(score.map(|score| Reverse((score, walk))));
        }
    }

    /// The best node that has room. One of the `shunned` is chosen only if no other has, and then the first of them.
    pub(crate) fn best(&mut self, demand: &Demand, capacity: &Capacity, shunned: &[RoomId]) -> Option<RoomId> {
        let mut set_aside = Vec::new();
        let other = loop {
            let Some((score, walk)) = self.top(demand, capacity) else { break None };
            if !shunned.contains(&score.position.1) {
                break Some(score.position.1);
            }
            self.walks[walk].passed.remove(&(score.replicas, score.position));
            set_aside.push((score, walk));
        };
        for (score, walk) in &set_aside {
            self.walks[*walk].passed.insert((score.replicas, score.position));
            self.best_first.push(Reverse((*score, *walk)));
        }
        other.or_else(|| shunned.iter().copied().find(|id| set_aside.iter().any(|(score, _)| score.position.1 == *id)))
    }
}
