use orch_api::{Event, Job, ObjectMeta, Propagation};

use super::*;

impl Server {
    fn delete(&mut self, kind: Kind, propagation: Propagation) -> Result<bool, Reason> {
        let write = Write {
            body: None,
            ..Write::new(Action::Delete, kind, key(), &())
        };
        self.send(
            write,
            &WriteOptions {
                propagation,
                ..WriteOptions::default()
            },
        )
        .map_err(|status| status.reason)
    }

    fn set_metadata(&mut self, kind: Kind, metadata: Value) -> Result<bool, Reason> {
        self.patch(PatchFormat::Merge, kind, json!({"metadata": metadata}))
    }
}

#[test]
fn finalizers_keep_a_deleted_job_but_not_its_work() {
    let mut server = Server::new();
    server.create(Kind::Job, plain_job());
    server
        .set_metadata(Kind::Job, json!({"finalizers": ["example.com/a"]}))
        .unwrap();
    assert_eq!(server.delete(Kind::Job, Propagation::Orphan), Err(Reason::BadRequest));
    assert_eq!(server.delete(Kind::Job, Propagation::Foreground), Ok(true));
    let held = server.get(Kind::Job);
    assert_eq!(
        held["metadata"]["finalizers"],
        json!(["example.com/a", "foregroundDeletion"])
    );
    assert_eq!(
        (&held["spec"]["stopped"], &held["metadata"]["generation"]),
        (&json!(true), &json!(2))
    );

    assert_eq!(server.delete(Kind::Job, Propagation::Background), Ok(false));
    assert_eq!(
        server.patch(PatchFormat::Merge, Kind::Job, json!({"spec": {"stopped": false}})),
        Ok(false)
    );
    assert_eq!(
        server.set_metadata(Kind::Job, json!({"finalizers": ["example.com/b"]})),
        Err(Reason::Invalid)
    );
    assert_eq!(server.set_metadata(Kind::Job, json!({"finalizers": null})), Ok(true));
    assert_eq!(server.get(Kind::Job), Value::Null);
}

#[test]
fn an_owner_must_be_one_that_the_collector_can_see() {
    let mut server = Server::new();
    server.create(Kind::ConfigMap, json!({}));
    let uid = Uid::from_random_bits(1);
    for (owner, outcome) in [
        (
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "a", "uid": uid}),
            Err(Reason::Invalid),
        ),
        (
            json!({"apiVersion": "orch.dev/v1", "kind": "Lease", "name": "a", "uid": uid}),
            Err(Reason::Invalid),
        ),
        (
            json!({"apiVersion": "orch.dev/v1", "kind": "Job", "name": "a"}),
            Err(Reason::Invalid),
        ),
        (
            json!({"apiVersion": "orch.dev/v1", "kind": "Job", "name": "a", "uid": uid}),
            Ok(true),
        ),
    ] {
        assert_eq!(
            server.set_metadata(Kind::ConfigMap, json!({"ownerReferences": [owner]})),
            outcome,
            "{owner}"
        );
    }
}

#[test]
fn a_repeated_event_raises_the_count_of_the_first() {
    let mut server = Server {
        caller: Identity::ApiServer,
        ..Server::new()
    };
    let job = Job {
        metadata: ObjectMeta::named(key()),
        ..Job::default()
    };
    for (index, message) in ["no room", "no room", "no driver", "no room"].into_iter().enumerate() {
        let id = Uid::from_random_bits((index as u128) << 96);
        let event = Event::warning(&job, "Unplaced", message.into(), "scheduler", server.now, id);
        server.send(Write::create(&event), &WriteOptions::default()).unwrap();
    }
    let events = server.state.objects::<Event>();
    assert_eq!(
        Vec::from_iter(events.iter().map(|it| (it.message.as_str(), it.count))),
        [("no room", 3), ("no driver", 1)]
    );
    assert!(events[0].last_timestamp > events[0].first_timestamp);
}
