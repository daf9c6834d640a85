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
    let key = VersionKey { cluster_id: Uid::random(), listed_at: orch_api::ResourceVersion(5), object };
    let version = Version { key: key.clone(), spec: orch_api::JobSpec::default() };
    let records = [1, 2].map(|number| {
        let mut record = Record { version: Some(key.clone()), ..Record::default() };
        record.assignment.uid = Uid::from_random_bits(number);
        record
    });
    edit(&path, |state| records.iter().for_each(|record| _ = state.save(record, Some(&version)))).await;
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

/// Every later release must keep reading this, or an upgrade would strand running tasks.
#[test]
fn a_record_of_format_1_is_readable() {
    let json = r#"{
        "assignment": {
            "key": {"namespace": "default", "name": "web-1"}, "resourceVersion": "7", "stop": "scaled down",
            "uid": "00000000-0000-4000-8000-000000000001", "clusterId": "00000000-0000-4000-8000-000000000002",
            "spec": {"job": "web", "jobVersion": "web-v1", "group": "web", "nodeName": "a", "desired": "Stop"},
            "listedAt": "5"
        },
        "version": {"clusterId": "00000000-0000-4000-8000-000000000002", "listedAt": "5", "object": {"name": "web-v1"}},
        "tasks": [{
            "status": {"name": "web", "state": "Running", "pid": 12, "restarts": 1}, "attempt": 1, "due": null,
            "window": {"began": "2030-01-01T00:00:00Z", "restarts": 1}, "exhausted": false, "succeeded": false
        }],
        "boot": "b", "awaitingWord": false, "ending": ["Stopped", "scaled down"], "finished": false
    }"#;
    let record: Record = decode("record", json.as_bytes()).unwrap();
    assert_eq!(record.tasks[0].status.pid, Some(12));
}
