//! Who writes, and when.

use orch_api::wire::Fence;
use orch_api::{Identity, ObjectMeta, Time, Uid};

/// Everything but the state that a decision depends on.
pub struct Context<'a> {
    pub caller: &'a Identity,
    pub fence: Option<&'a Fence>,
    pub now: Time,
    pub new_uid: &'a mut dyn FnMut() -> Uid,
}

/// Fills in the metadata that only the server sets.
pub(crate) fn stamp(metadata: &mut ObjectMeta, context: &mut Context) {
    metadata.uid = (context.new_uid)();
    metadata.generation = 1;
    metadata.creation_timestamp = Some(context.now.whole_seconds());
    metadata.deletion_timestamp = None;
}
