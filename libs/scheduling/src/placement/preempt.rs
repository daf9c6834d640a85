//! Frees CPU and memory for an instance by stopping as little work of a lower priority as it can.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Bug, ObjectKey, Resources};

use super::demand::Demand;
use crate::nodes::capacity::Capacity;
use crate::nodes::state::{AllocationEntry, NodeId, NodeState, Origin};

/// How many more nodes than needed are compared. The search starts where the lowest priorities are.
const SPARE_CANDIDATES: usize = 64;

/// The lowest wins, and an earlier field outweighs all later ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    highest_priority: Option<u8>,
    victims: usize,
    resources: Resources,
}

/// Sorts by priority, and within one the largest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate<'a> {
    /// None for one that has failed, as it loses only its place.
    priority: Option<u8>,
    size: Reverse<Resources>,
    key: &'a ObjectKey,
}

impl Candidate<'_> {
    fn resources(&self) -> Resources {
        self.size.0
    }
}

#[derive(Default)]
pub(crate) struct Preemption {
    /// For how many instances there will be room once the victims, and what was stopping anyway, have ended.
    pub(crate) instances: usize,
    pub(crate) nodes: BTreeSet<NodeId>,
    pub(crate) victims: Vec<ObjectKey>,
}

/// What has been settled for one node so far.
#[derive(Default)]
struct Claim<'a> {
    taken: Resources,
    victims: BTreeSet<&'a ObjectKey>,
}

/// `only` names the nodes of a job that runs on each, which gets one instance there.
pub(crate) fn make_room(demand: &Demand, capacity: &Capacity, instances: usize, only: Option<&[NodeId]>) -> Preemption {
    let mut preemption = Preemption::default();
    if instances == 0 || capacity.jobs.nodes_below(demand.priority).next().is_none() {
        return preemption;
    }
    let mut seen = BTreeSet::new();
    let mut consider = |id: NodeId| {
        let state = capacity.nodes.state(id);
        if !seen.insert(id) || !demand.may_use(state, |_, entry| !entry.is_stopping) {
            return None;
        }
        let (cost, victims) = victims(demand, capacity, state, &Claim::default())?;
        Some(((cost, id), victims))
    };
    let mut cheapest: BTreeMap<_, _> = only
        .unwrap_or_default()
        .iter()
        .copied()
        .filter_map(&mut consider)
        .collect();
    if only.is_none() {
        // Room that is on its way costs nothing. It includes what an earlier plan preempted for these instances.
        cheapest.extend(capacity.emptying.keys().copied().filter_map(&mut consider));
        let others = capacity.jobs.nodes_below(demand.priority).filter_map(&mut consider);
        cheapest.extend(others.take(instances + SPARE_CANDIDATES));
    }
    let mut claims = BTreeMap::<NodeId, Claim>::new();
    while preemption.instances < instances
        && let Some(((_, id), chosen)) = cheapest.pop_first()
    {
        preemption.instances += 1;
        preemption.nodes.insert(id);
        preemption.victims.extend(chosen.iter().map(|key| (*key).clone()));
        let claim = claims.entry(id).or_default();
        claim.taken = claim.taken + demand.need;
        claim.victims.extend(chosen);
        if demand.may_share_node()
            && let Some((cost, victims)) = victims(demand, capacity, capacity.nodes.state(id), claim)
        {
            cheapest.insert((cost, id), victims);
        }
    }
    preemption
}

/// The allocation's priority, if `demand` may preempt it.
pub(crate) fn preemptible_priority(
    demand: &Demand,
    capacity: &Capacity,
    key: &ObjectKey,
    entry: &AllocationEntry,
) -> Option<u8> {
    // Without it the job would have to wait, which gives the room back, and so on for ever.
    let is_dependency = key.namespace == demand.job.namespace && demand.dependencies.contains(&entry.job);
    let is_plugin = entry.is_plugin && !Bug::PluginIsPreempted.is_planted();
    capacity
        .jobs
        .priority_of(&key.namespace, &entry.job)
        .filter(|priority| *priority < demand.priority && !is_dependency && !is_plugin)
}

/// What must stop for one more instance to fit. None of them could be spared.
fn victims<'a>(
    demand: &Demand,
    capacity: &Capacity,
    state: &'a NodeState,
    claim: &Claim,
) -> Option<(Cost, Vec<&'a ObjectKey>)> {
    let mut leaving = Resources::default();
    let mut candidates = Vec::new();
    for (key, entry) in &state.allocations {
        if entry.is_stopping || claim.victims.contains(key) {
            leaving = leaving + entry.resources;
        } else if let Some(priority) = preemptible_priority(demand, capacity, key, entry)
            && entry.origin != Origin::Planned
        {
            candidates.push(Candidate {
                priority: (entry.origin == Origin::Kept).then_some(priority),
                size: Reverse(entry.resources),
                key,
            });
        }
    }
    let suffices = |freed: Resources| (demand.need + claim.taken).fits_in(state.free_without(leaving + freed));

    // The lowest priorities that free enough.
    candidates.sort();
    let mut freed = Resources::default();
    let mut count = 0;
    while !suffices(freed) {
        freed = freed + candidates.get(count)?.resources();
        count += 1;
    }
    let highest_priority = candidates[..count].last().and_then(|candidate| candidate.priority);

    // One victim is better than several, if its priority is no higher.
    let enough_alone = candidates
        .iter()
        .filter(|one| one.priority <= highest_priority && suffices(one.resources()));
    if let Some(victim) = enough_alone.min_by_key(|one| one.resources()) {
        return Some((
            Cost {
                highest_priority,
                victims: 1,
                resources: victim.resources(),
            },
            vec![victim.key],
        ));
    }

    // Spare those that the later ones have made unnecessary.
    let mut chosen = Vec::new();
    for candidate in candidates[..count].iter().rev() {
        if suffices(freed - candidate.resources()) {
            freed = freed - candidate.resources();
        } else {
            chosen.push(candidate.key);
        }
    }
    Some((
        Cost {
            highest_priority,
            victims: chosen.len(),
            resources: freed,
        },
        chosen,
    ))
}
