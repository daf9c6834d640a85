//! Keeps two namespaces from taking one name at the same moment.

use orch_state::{Admitted, State};

/// A fence that names the namespace which last took names. The jobs of one namespace need not wait for each other, so
/// it moves only when another namespace takes one.
const LAST_TAKER: &str = "_names-turn";

/// A fence that moves with each name that is taken, so that the next namespace has seen them all.
const TAKEN: &str = "_names";

pub(crate) fn fence_names(admitted: &mut Admitted, state: &State, namespace: &str) {
    admitted.depend_on_fence(state, LAST_TAKER);
    if state.fence_note(LAST_TAKER) != Some(namespace) {
        admitted.depend_on_fence(state, TAKEN);
        admitted.move_fence(LAST_TAKER, namespace);
    }
    admitted.move_fence(TAKEN, namespace);
}
