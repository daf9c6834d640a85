//! An event that says what another already says raises that one's count.

use std::sync::Arc;

use orch_api::{Event, FieldSelector, Identity, Kind, Object, Resource};
use orch_state::{Entry, Filter, State};

use crate::context::Context;

/// The stored event that `new` repeats, and what it becomes.
pub(crate) fn repeated<'a>(state: &'a State, context: &Context, new: &Event) -> Option<(&'a Arc<Entry>, Object)> {
    let about = &new.involved_object;
    let now = context.now;
    // A user who chose the name expects to find the event under it.
    let is_own_part = matches!(
        context.caller,
        Identity::Controller(_) | Identity::Node { .. } | Identity::ApiServer
    );
    if about.name.is_empty() || !(is_own_part || new.metadata.generate_name.is_some()) {
        return None;
    }
    let similar = Filter::all(Kind::Event)
        .with("involvedObject.name", &about.name)
        .with("involvedObject.uid", &about.uid.to_string())
        .with("reason", &new.reason)
        .with(FieldSelector::NAMESPACE, &new.metadata.namespace);
    // An object may have many events, and only those that hold the message are worth decoding.
    let message = serde_json::to_vec(&new.message).ok()?;
    let candidates = state
        .select(&similar)
        .filter(|entry| memchr::memmem::find(&entry.json, &message).is_some());
    let mut event = candidates
        .filter_map(|entry| Event::from_json(&entry.json).ok())
        .find(|old| {
            (&old.involved_object, old.r#type, &old.message, &old.source)
                == (about, new.r#type, &new.message, &new.source)
                && old.metadata.deletion_timestamp.is_none()
        })?;
    event.count = event.count.max(1).saturating_add(new.count.max(1));
    event.last_timestamp = event
        .last_timestamp
        .max(new.last_timestamp.or(Some(now.whole_seconds())));
    Some((state.get(Kind::Event, &event.metadata.key())?, event.into()))
}
