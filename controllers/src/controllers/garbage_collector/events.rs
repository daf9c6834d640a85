//! Bounds events by their number, as an hour of a busy cluster's events would outweigh all else that it stores.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::wire::Write;
use orch_api::{Event, EventType, Kind, Namespace, Object, ObjectKey, ResourceVersion, Text};

use super::policy::COLLECTION_DELAY;
use crate::controller::{Change, Context, Decision};
use crate::queue::Queue;

const MOST_PER_BUCKET: usize = 10_000;

/// Neither a neighbour nor routine news pushes out a warning.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Bucket {
    namespace: Text,
    is_warnings: bool,
}

/// The names in each bucket, in the order in which they were last written.
#[derive(Default)]
pub(super) struct EventLimits(BTreeMap<Bucket, BTreeSet<(ResourceVersion, Text)>>);

fn position(event: &Event) -> (Bucket, (ResourceVersion, Text)) {
    let metadata = &event.metadata;
    let bucket = Bucket {
        namespace: metadata.namespace.clone(),
        is_warnings: event.r#type == EventType::Warning,
    };
    (bucket, (metadata.resource_version, metadata.name.clone()))
}

impl EventLimits {
    pub(super) fn on_change(&mut self, change: &Change, queue: &mut Queue) {
        if let Some(Object::Event(old)) = change.old
            && let (bucket, entry) = position(old)
            && let Some(entries) = self.0.get_mut(&bucket)
            && entries.remove(&entry)
            && entries.is_empty()
        {
            self.0.remove(&bucket);
        }
        let present = change.cache.get::<Event>(&change.object.metadata().key());
        // One that only a finalizer keeps cannot make room.
        let Some(event) = present.filter(|event| event.metadata.deletion_timestamp.is_none()) else {
            return;
        };
        // The event of a sign-in link is what stops the link from working twice. API servers limit their number.
        if event.involved_object.kind == Kind::Cluster.info().name && event.metadata.namespace == Namespace::DEFAULT {
            return;
        }
        let (bucket, entry) = position(event);
        let entries = self.0.entry(bucket).or_default();
        entries.insert(entry);
        if entries.len() > MOST_PER_BUCKET {
            queue.add(
                (Kind::Namespace, ObjectKey::global(&event.metadata.namespace)),
                change.now + COLLECTION_DELAY,
            );
        }
    }

    pub(super) fn trim(&self, namespace: &Text, context: &Context, decision: &mut Decision) {
        let buckets = [false, true].into_iter().filter_map(|is_warnings| {
            self.0.get(&Bucket {
                namespace: namespace.clone(),
                is_warnings,
            })
        });
        let excess = buckets.flat_map(|entries| entries.iter().take(entries.len().saturating_sub(MOST_PER_BUCKET)));
        let events = excess.filter_map(|(_, name)| context.cache.get::<Event>(&ObjectKey::new(namespace, name)));
        // One more than the batch takes has the namespace reconciled again at once.
        for event in events.take(context.writes_left + 1) {
            decision.write(Write::delete(event));
        }
    }
}

#[cfg(test)]
mod tests {
    use orch_api::{ControllerName, ObjectMeta, ObjectReference, Time};

    use super::*;
    use crate::testing::Harness;

    #[test]
    fn the_longest_unrepeated_events_make_room_within_their_own_namespace_and_type() {
        let mut harness = Harness::new(ControllerName::GarbageCollector);
        let mut version = 0;
        let mut put = |harness: &mut Harness, namespace, name: &str, r#type| {
            version += 1;
            let mut metadata = ObjectMeta::named(ObjectKey::new(namespace, name));
            metadata.resource_version = ResourceVersion(version);
            metadata.creation_timestamp = Some(Time::default());
            let kind = if name == "sign-in" { "Cluster" } else { "Job" }.into();
            let involved_object = ObjectReference {
                kind,
                ..ObjectReference::default()
            };
            harness.put(Event {
                metadata,
                r#type,
                involved_object,
                ..Event::default()
            });
        };
        let is_kept =
            |harness: &Harness, namespace, name| harness.cache.get::<Event>(&ObjectKey::new(namespace, name)).is_some();
        put(&mut harness, "quiet", "old", EventType::Normal);
        put(&mut harness, "default", "sign-in", EventType::Normal);
        put(&mut harness, "default", "warning", EventType::Warning);
        for number in 0..MOST_PER_BUCKET {
            put(&mut harness, "default", &number.to_string(), EventType::Normal);
        }
        harness.run_at(1);
        assert_eq!(
            harness.cache.within(Kind::Event, "default").count(),
            MOST_PER_BUCKET + 2
        );

        for (second, name) in [(2, "0"), (3, "new"), (4, "newer")] {
            put(&mut harness, "default", name, EventType::Normal);
            harness.run_at(second);
        }
        let kept = ["warning", "0", "1", "2", "3", "new", "newer"].map(|name| is_kept(&harness, "default", name));
        assert_eq!(kept, [true, true, false, false, true, true, true]);
        assert!(is_kept(&harness, "quiet", "old") && is_kept(&harness, "default", "sign-in"));
    }

    #[test]
    fn naming_the_cluster_does_not_lift_another_namespaces_bound() {
        let mut harness = Harness::new(ControllerName::GarbageCollector);
        for number in 0..=MOST_PER_BUCKET {
            let mut metadata = ObjectMeta::named(ObjectKey::new("busy", &number.to_string()));
            metadata.creation_timestamp = Some(Time::default());
            let involved_object = ObjectReference {
                kind: "Cluster".into(),
                ..ObjectReference::default()
            };
            harness.put(Event {
                metadata,
                involved_object,
                ..Event::default()
            });
        }
        harness.run_at(1);
        assert_eq!(harness.cache.within(Kind::Event, "busy").count(), MOST_PER_BUCKET);
    }
}
