//! A periodic job, which must never launch twice for one instant.

use std::collections::BTreeMap;

use orch_api::wire::{Action, Write};
use orch_api::{Job, Kind, Object, ObjectKey, Text, Uid};
use orch_client::Change;
use orch_state::State;
use serde_json::json;

use crate::store::{Commit, Store};
use crate::violation::{Violation, require};

fn key() -> ObjectKey {
    ObjectKey::new("default", "periodic")
}

pub(crate) fn create(random: &mut fastrand::Rng) -> Write {
    let periodic = json!({
        "schedules": ["*/10 * * * * *"],
        "overlap": (["forbid", "allow", "replace"][random.usize(..3)]),
        "missed": (["runOnce", "skip"][random.usize(..2)]),
    });
    let group = json!({
        "name": "main",
        "reschedule": {"attempts": 1000, "delay": "1s", "maxDelay": "8s"},
        "tasks": [{"name": "main", "command": ["run"], "resources": {"cpu": "250m"}}],
    });
    let spec = json!({"type": "batch", "priority": 10, "periodic": periodic, "groups": [group]});
    Write::new(
        Action::Create,
        Kind::Job,
        key(),
        &json!({"metadata": key(), "spec": spec}),
    )
}

/// Puts its next launch years away, so that the cluster can fall quiet.
pub(crate) fn postpone() -> Write {
    Write::new(
        Action::Patch,
        Kind::Job,
        key(),
        &json!({"spec": {"periodic": {"schedules": ["0 0 29 2 *"]}}}),
    )
}

/// The uid of each launch that there has been, by its name, which says what it was for. It outlasts their collection.
#[derive(Default)]
pub(crate) struct Launched(BTreeMap<Text, Uid>);

impl Launched {
    pub(crate) fn check(&mut self, store: &Store, commit: &Commit) -> Result<(), Violation> {
        for change in &commit.changes {
            let Change::Put(Object::Job(job)) = change else {
                continue;
            };
            let metadata = &job.metadata;
            if !metadata.owner_references.is_empty() {
                let first = *self.0.entry(metadata.name.clone()).or_insert(metadata.uid);
                // An old snapshot does not know what was launched after it.
                require(first == metadata.uid || store.has_lost_writes, || {
                    format!("{} was launched twice", metadata.name)
                })?;
            }
        }
        Ok(())
    }
}

pub(crate) fn check_settled(state: &State) -> Result<(), Violation> {
    let Some(Job { metadata, status, .. }) = state.object(&key()) else {
        let is_orphan = |job: &Job| !job.metadata.owner_references.is_empty();
        return require(!state.objects().iter().any(is_orphan), || {
            "a launch outlives its periodic job".into()
        });
    };
    let launches = status.launches.unwrap_or_default();
    let is_current = (launches.generation, launches.run) == (metadata.generation, status.controls.run);
    require(is_current && launches.next.is_some(), || {
        format!("the periodic job is stuck at {launches:?}")
    })
}
