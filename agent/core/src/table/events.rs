//! Events that are yet to be sent. No task ever waits for one, so what does not fit is dropped.

use std::collections::VecDeque;
use std::time::Duration;

use orch_api::{
    Allocation, Event, EventSource, EventType, ObjectKey, ObjectMeta, ObjectReference, Resource, Time, Uid,
};

const MOST_WAITING: usize = 2048;
/// An allocation may cause this many events at once, and then one in each `EARNING_TIME`.
const BURST: u32 = 100;
const EARNING_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct EventQueue {
    waiting: VecDeque<QueuedEvent>,
    /// Rises with each event, so that their names sort in their order: their times have only seconds.
    serial: u64,
}

pub(crate) struct QueuedEvent {
    pub key: ObjectKey,
    pub uid: Uid,
    pub r#type: EventType,
    pub reason: &'static str,
    pub message: String,
    pub at: Time,
}

/// Keeps a task in a crash loop from filling the store. It is the time at which all its events are paid for.
#[derive(Default)]
pub(crate) struct Budget(Time);

impl Budget {
    pub(crate) fn spend(&mut self, now: Time) -> bool {
        // The clock may have been set back.
        let paid_at = self.0.clamp(now, now + EARNING_TIME * BURST) + EARNING_TIME;
        self.0 = paid_at - EARNING_TIME;
        let is_allowed = paid_at <= now + EARNING_TIME * BURST;
        if is_allowed {
            self.0 = paid_at;
        }
        is_allowed
    }
}

impl EventQueue {
    pub(crate) fn add(&mut self, event: QueuedEvent) {
        if self.waiting.len() == MOST_WAITING {
            self.waiting.pop_front();
        }
        self.waiting.push_back(event);
    }

    /// The oldest, up to `limit`.
    pub(crate) fn take(&mut self, limit: usize, node: &str) -> Vec<Event> {
        let taken = self.waiting.drain(..limit.min(self.waiting.len()));
        let events = taken.map(
            |QueuedEvent {
                 key,
                 uid,
                 r#type,
                 reason,
                 message,
                 at,
             }| {
                self.serial = (self.serial + 1).max(at.since(Time::default()).as_micros() as u64);
                let stem = key.name.get(..200).unwrap_or(&key.name);
                Event {
                    metadata: ObjectMeta::named(ObjectKey::new(&key.namespace, &format!("{stem}.{:x}", self.serial))),
                    involved_object: ObjectReference {
                        api_version: Allocation::INFO.api_version.into(),
                        kind: Allocation::INFO.name.into(),
                        namespace: key.namespace.to_string(),
                        name: key.name.to_string(),
                        uid,
                    },
                    r#type,
                    reason: reason.into(),
                    message,
                    source: EventSource {
                        component: format!("agent/{node}"),
                    },
                    count: 1,
                    first_timestamp: Some(at.whole_seconds()),
                    last_timestamp: Some(at.whole_seconds()),
                    ..Event::default()
                }
            },
        );
        let events = events.collect();
        self.waiting.shrink_to(16);
        events
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_are_kept_and_their_names_keep_their_order() {
        let mut queue = EventQueue::default();
        for number in 0..MOST_WAITING + 5 {
            let key = ObjectKey::new("default", "web");
            let message = number.to_string();
            let at = Time::default() + Duration::from_secs(1_000_000);
            queue.add(QueuedEvent {
                key,
                uid: Uid::default(),
                r#type: EventType::Normal,
                reason: "Test",
                message,
                at,
            });
        }
        let events = queue.take(usize::MAX, "n1");
        assert_eq!((events.len(), events[0].message.as_str()), (MOST_WAITING, "5"));
        assert!(events.is_sorted_by(|earlier, later| earlier.metadata.name < later.metadata.name));
    }

    #[test]
    fn after_a_burst_an_allocation_earns_its_events_slowly() {
        let mut budget = Budget::default();
        let start = Time::default() + Duration::from_secs(1_000_000);
        let mut allowed = |after| {
            (0..1000)
                .map(|_| u32::from(budget.spend(start + Duration::from_secs(after))))
                .sum::<u32>()
        };
        assert_eq!([0, 9, 10, 40, 99_999].map(&mut allowed), [100, 0, 1, 3, 100]);
    }
}
