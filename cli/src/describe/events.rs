//! The events at the end of a description, oldest first.

use std::collections::HashSet;

use orch_api::{Allocation, Event};

use super::page::Page;
use crate::events::{age, in_time_order, subject};

/// A job may have thousands. Its own events are not counted, so that these cannot crowd them out.
const MOST_OF_ALLOCATIONS: usize = 50;

pub(super) fn describe(page: &mut Page, mut events: Vec<Event>) {
    events.sort_by_key(in_time_order);
    let rows = events.into_iter().map(|event| {
        let age = age(&event, page.now);
        [
            format!("{:?}", event.r#type),
            event.reason,
            age,
            event.source.component,
            event.message,
        ]
    });
    page.table("Events", ["TYPE", "REASON", "AGE", "FROM", "MESSAGE"], rows.collect());
}

/// The job's `own` events, and the latest of those `nearby` that are about its allocations.
pub(super) fn describe_job(page: &mut Page, own: &[Event], allocations: &[Allocation], nearby: &[Event]) {
    let uids: HashSet<_> = allocations.iter().map(|allocation| allocation.metadata.uid).collect();
    let mut events: Vec<_> = nearby
        .iter()
        .filter(|event| uids.contains(&event.involved_object.uid))
        .collect();
    events.sort_by_key(|event| in_time_order(event));
    let left_out = events.len().saturating_sub(MOST_OF_ALLOCATIONS);
    events.drain(..left_out);
    events.extend(own);
    events.sort_by_key(|event| in_time_order(event));

    let rows = events.into_iter().map(|event| {
        let Event {
            r#type,
            reason,
            source,
            message,
            ..
        } = event.clone();
        [
            format!("{type:?}"),
            reason,
            age(event, page.now),
            subject(event),
            source.component,
            message,
        ]
    });
    let title = match left_out {
        0 => "Events".into(),
        _ => format!("Events (without {left_out} older ones of its allocations; `orchctl events` lists all)"),
    };
    page.table(
        &title,
        ["TYPE", "REASON", "AGE", "OBJECT", "FROM", "MESSAGE"],
        rows.collect(),
    );
}
