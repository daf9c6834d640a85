//! Frees CPU and memory for an instance by stopping as little work of a lower priority as it can.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use orch_api::{ObjectKey, Resources};

use super::room::Resident;
use super::{Capacity, Demand, Room, RoomId};

/// How many more nodes than needed are compared. The search starts where the lowest priorities are.
const SPARE_CANDIDATES: usize = 64;

/// The highest priority among the victims, how many they are, and what they hold.
type Cost = (u8, usize, Resources);

#[derive(Default)]
pub(crate) struct RoomMade {
    /// For how many instances there will be room once the victims, and what was stopping anyway, have ended.
    pub(crate) instances: usize,
    pub(crate) rooms: BTreeSet<RoomId>,
    pub(crate) victims: Vec<ObjectKey>,
}

/// What has been settled for one node so far.
#[derive(Default)]
struct Claim<'a> {
    promised: Resources,
    victims: BTreeSet<&'a ObjectKey>,
}

/// `only` names the nodes of a job that runs on each, which gets one instance there.
pub(crate) fn make_room(demand: &Demand, capacity: &Capacity, instances: usize, only: Option<&[RoomId]>) -> RoomMade {
    let mut made = RoomMade::default();
    if instances == 0 || capacity.rooms_below(demand.priority).next().is_none() {
        return made;
    }
    let mut seen = BTreeSet::new();
    let mut consider = |id: RoomId| {
        let room = capacity.room(id);
        let is_usable = seen.insert(id) && demand.may_use(room, |_, resident| !resident.is_stopping);
        let (cost, victims) = is_usable.then(|| victims(demand, capacity, room, &Claim::default()))??;
        Some(((cost, id), victims))
    };
    let mut cheapest: BTreeMap<_, _> = only.unwrap_or_default().iter().copied().filter_map(&mut consider).collect();
    if only.is_none() {
        // Room that is on its way costs nothing. It includes what an earlier pass preempted for these instances.
        cheapest.extend(capacity.emptying.keys().copied().filter_map(&mut consider));
        let others = capacity.rooms_below(demand.priority).filter_map(&mut consider);
        cheapest.extend(others.take(instances + SPARE_CANDIDATES));
    }
    let mut claims = BTreeMap::<RoomId, Claim>::new();
    while made.instances < instances
        && let Some(((_, id), chosen)) = cheapest.pop_first()
    {
        made.instances += 1;
        made.rooms.insert(id);
        made.victims.extend(chosen.iter().map(|key| (*key).clone()));
        let claim = claims.entry(id).or_default();
        claim.promised = claim.promised + demand.need;
        claim.victims.extend(chosen);
        let next = demand.may_share_node().then(|| victims(demand, capacity, capacity.room(id), claim)).flatten();
        cheapest.extend(next.map(|(cost, victims)| ((cost, id), victims)));
    }
    made
}

pub(super) fn lower_priority(demand: &Demand, capacity: &Capacity, key: &ObjectKey, resident: &Resident) -> Option<u8> {
    capacity
        .priority_of(&key.namespace, &resident.job)
        .filter(|priority| *priority < demand.priority && !resident.is_plugin)
}

/// What must stop for one more instance to fit. None of them could be spared.
fn victims<'a>(
    demand: &Demand,
    capacity: &Capacity,
    room: &'a Room,
    claim: &Claim,
) -> Option<(Cost, Vec<&'a ObjectKey>)> {
    let (mut leaving, mut candidates) = (Resources::default(), Vec::new());
    for (key, resident) in &room.residents {
        if resident.is_stopping || claim.victims.contains(key) {
            leaving = leaving + resident.resources;
        } else if let Some(priority) = lower_priority(demand, capacity, key, resident).filter(|_| !resident.is_reserved)
        {
            candidates.push((priority, Reverse(resident.resources), key));
        }
    }
    let suffices = |freed: Resources| (demand.need + claim.promised).fits_in(room.free_without(leaving + freed));
    candidates.sort();
    let (mut freed, mut taken) = (Resources::default(), 0);
    while !suffices(freed) {
        let (_, Reverse(resources), _) = candidates.get(taken)?;
        (freed, taken) = (freed + *resources, taken + 1);
    }
    let highest = candidates[..taken].last().map_or(0, |(priority, ..)| *priority);
    let alone = candidates.iter().filter(|(priority, Reverse(held), _)| *priority <= highest && suffices(*held));
    if let Some((_, Reverse(held), key)) = alone.min_by_key(|(_, Reverse(held), _)| *held) {
        return Some(((highest, 1, *held), vec![key]));
    }
    let mut chosen = Vec::new();
    for (_, Reverse(held), key) in candidates[..taken].iter().rev() {
        if suffices(freed - *held) { freed = freed - *held } else { chosen.push(*key) }
    }
    Some(((highest, chosen.len(), freed), chosen))
}
