//! To delete a Node is to say that its machine is off. An agent that goes on sending heartbeats shows that it is not.

use orch_api::wire::Write;
use orch_api::{Allocation, Identity, Kind, Phase};
use orch_authorization::check_credential;
use orch_state::{Filter, State};

/// If the caller is the agent of a deleted Node, the writes that keep its allocations from being given up.
pub fn keep_allocations_of_deleted_node(state: &State, caller: &Identity) -> Vec<Write> {
    if !matches!(caller, Identity::Node { .. }) || check_credential(state, caller).is_ok() {
        return Vec::new();
    }
    let own = Filter::all(Kind::Allocation).visible_to(caller);
    let open = state.select(&own).filter_map(|entry| entry.decoded::<Allocation>());
    let open = open.filter(|one| matches!(one.status.phase, Phase::Pending | Phase::Running | Phase::Unknown));
    let outlive = |mut one: Allocation| {
        one.status.phase = Phase::Lost;
        one.status.given_up_at = None;
        one.status.message = "its node was deleted, and still runs".into();
        Write::update_status(&one)
    };
    open.map(outlive).collect()
}
