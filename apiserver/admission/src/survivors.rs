//! To delete a Node is to say that its machine is off. An agent that goes on sending heartbeats shows that it is not.

use orch_api::wire::Write;
use orch_api::{Allocation, Identity, Kind, Phase};

use crate::{Filter, State, check_standing};

/// If the caller is the agent of a deleted Node, the writes that keep its allocations from being given up.
pub fn survivors(state: &State, caller: &Identity) -> Vec<Write> {
    if !matches!(caller, Identity::Node { .. }) || check_standing(state, caller).is_ok() {
        return Vec::new();
    }
    let own = Filter::all(Kind::Allocation).visible_to(caller);
    let open = state.select(&own).filter_map(|entry| entry.decoded::<Allocation>());
    let open = open.filter(|one| matches!(one.status.phase, Phase::Pending | Phase::Running | Phase::Unknown));
    let outlive = |mut one: Allocation| {
        (one.status.phase, one.status.given_up_at) = (Phase::Lost, None);
        one.status.message = "its node was deleted, and still runs".into();
        Write::update_status(&one)
    };
    open.map(outlive).collect()
}
