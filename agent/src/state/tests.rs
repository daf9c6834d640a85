use std::path::Path;
use std::sync::Arc;

use orch_agent_core::node::LabelsAndTaints;
use orch_agent_core::{Record, Version, VersionKey};
use orch_api::Uid;
use tokio_util::sync::CancellationToken;

use super::stored::{FORMAT, FORMAT_KEY};
use super::*;

/// Opens the state, makes changes, and closes it. Returns what it held before.
async fn edit(path: &Path, change: impl FnOnce(&State)) -> Stored {
    let (state, writer, stored) = State::open(path).unwrap();
    change(&state);
    let closing = CancellationToken::new();
    closing.cancel();
    writer.run(Arc::new(state), closing).await;
    stored
}

#[tokio::test]
async fn a_version_is_stored_once_and_goes_with_its_last_allocation() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    let object = orch_api::ObjectKey::new("default", "web-1");
    let key = VersionKey {
        cluster_id: Uid::random(),
        listed_at: orch_api::ResourceVersion(5),
        object,
    };
    let version = Version {
        key: key.clone(),
        spec: orch_api::JobSpec::default(),
    };
    let records = [1, 2].map(|number| {
        let mut record = Record {
            version: Some(key.clone()),
            ..Record::default()
        };
        record.assignment.uid = Uid::from_random_bits(number);
        record
    });
    edit(&path, |state| {
        for record in &records {
            state.save(record, Some(&version));
        }
    })
    .await;
    let both = edit(&path, |state| _ = state.remove(records[0].assignment.uid)).await;
    assert_eq!((&both.records[..], &both.versions[..]), (&records[..], &[version][..]));
    let one = edit(&path, |state| _ = state.remove(records[1].assignment.uid)).await;
    assert_eq!((one.records.len(), one.versions.len()), (1, 1));
    let none = edit(&path, |_| {}).await;
    assert_eq!((none.records.len(), none.versions.len()), (0, 0));
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    edit(&path, |state| _ = state.set(FORMAT_KEY, &(FORMAT + 1))).await;
    assert!(matches!(State::open(&path), Err(StateError::NewerFormat(_))));
}

#[test]
fn the_format_is_compatible_with_every_release() {
    let format = orch_schemas::Format::default()
        .with::<Record>("allocation")
        .with::<Version>("version");
    format.with::<LabelsAndTaints>("marks").assert_compatible("agent-state");
}
