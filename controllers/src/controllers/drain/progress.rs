//! Tells an operator what a drain still waits for.

use orch_api::{Allocation, FolderUse, Node, ObjectKey, Volume};

use super::order::Departure;
use crate::controller::Context;

/// How many allocations the progress message names.
const NAMED: usize = 5;

/// Nothing runs there any more, but the machine cannot be retired yet.
pub(super) fn remaining_data(node: &Node, context: &Context) -> String {
    let is_here = |one: &&Volume| !one.spec.released && one.folder().is_some_and(|(_, is)| is.node == node.name());
    let names = Vec::from_iter(
        context
            .cache
            .all::<Volume>()
            .filter(is_here)
            .map(|one| one.metadata.key().to_string()),
    );
    let named = names[..names.len().min(NAMED)].join(", ");
    let more = if names.len() > NAMED { ", and more" } else { "" };
    if names.is_empty() {
        named
    } else {
        format!("it still has the data of the volumes {named}{more}")
    }
}

pub(super) fn progress_message(left: &[(Departure, &Allocation)], context: &Context) -> String {
    let describe = |(departure, allocation): &(Departure, &Allocation)| {
        let data_advice = data_advice(allocation, context);
        let what = match departure {
            _ if !allocation.is_wanted() => "is stopping",
            Departure::Moves => data_advice.as_deref().unwrap_or("waits for its replacement"),
            Departure::Finishes => "may finish",
            Departure::GoesLast => "goes last",
            Departure::ServesVolumes => "stays until the volumes are detached",
        };
        format!("{} {what}", allocation.metadata.key())
    };
    let named: Vec<_> = left.iter().take(NAMED).map(describe).collect();
    format!(
        "{} left: {}{}",
        left.len(),
        named.join(", "),
        if left.len() > NAMED { ", and more" } else { "" }
    )
}

/// What an operator can do about an instance that its data keeps here.
fn data_advice(allocation: &Allocation, context: &Context) -> Option<String> {
    let (_, group) = context.group_of(allocation)?;
    let is_pinned = group.pinned_host_folders().next().is_some();
    let namespace = &allocation.metadata.namespace;
    let is_kept = |usage: &&FolderUse| {
        let volume = context.cache.get::<Volume>(&ObjectKey::new(namespace, &usage.name));
        volume.is_some_and(|volume| !volume.spec.released) && (is_pinned || !usage.volume.is_empty())
    };
    Some(
        match allocation
            .spec
            .folders
            .iter()
            .filter(is_kept)
            .min_by_key(|usage| &usage.volume)
        {
            Some(FolderUse { name, volume, .. }) if volume.is_empty() => {
                format!(
                    "stays with its data (`orchctl volume release {name} -n {namespace}` leaves that behind; add `--to NODE` to follow a copy of yours)"
                )
            }
            Some(FolderUse { name, .. }) => {
                format!("stays with its data (`orchctl volume move {name} --to NODE -n {namespace}` moves both)")
            }
            None if is_pinned && allocation.spec.folders.is_empty() => "stays with its data".into(),
            None => return None,
        },
    )
}
