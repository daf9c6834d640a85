#![cfg(test)]

use std::time::Duration;

use orch_admission::{Context, admit};
use orch_api::wire::{Action, FormerEnrolment};
use orch_api::wire::{Enrolment, Provenance, Write};
use orch_api::{AgentLocation, Liveness, Node, ObjectKey, Reason, Time, Uid};
use orch_api::{Identity, ResourceVersion};
use orch_node_membership::{EnrolmentRequest, EnrolmentStep, HeartbeatTracker, enrolment_step};
use orch_state::{State, StoredChange};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    SameNode,
    NewNode,
    Refused(Reason),
}
use Outcome::{NewNode, SameNode};
const DEPOSED: Outcome = Outcome::Refused(Reason::Deposed);
const WAITS: Outcome = Outcome::Refused(Reason::Conflict);

fn uid(number: u128) -> Uid {
    Uid::from_random_bits(number << 96)
}

/// The Node `a` has the uid 2 in the cluster 1, and the agent of `first()`.
struct Bench {
    state: State,
    heartbeats: HeartbeatTracker,
    holder_answers: bool,
    credential_of: Option<Uid>,
    second: u64,
}

fn first() -> Enrolment {
    let [id, host, data_dir, machine, boot] = ["location-1", "host", "/data", "machine", "boot"].map(String::from);
    let agent_location = AgentLocation {
        id,
        host,
        data_dir,
        machine,
        boot,
    };
    let former = FormerEnrolment {
        cluster_id: uid(1),
        node_uid: uid(2),
    };
    Enrolment {
        secret: "one".into(),
        agent_location: Some(agent_location),
        provenance: Provenance::Returning,
        former: Some(former),
        stay: false,
    }
}

fn moved(enrolment: Enrolment, change: impl FnOnce(&mut AgentLocation)) -> Enrolment {
    let mut agent_location = AgentLocation {
        id: "location-2".into(),
        ..enrolment.agent_location.clone().unwrap()
    };
    change(&mut agent_location);
    Enrolment {
        agent_location: Some(agent_location),
        ..enrolment
    }
}

fn rebooted() -> Enrolment {
    moved(first(), |agent_location| agent_location.boot = "later".into())
}

fn wiped() -> Enrolment {
    Enrolment {
        secret: "two".into(),
        provenance: Provenance::Unproven,
        former: None,
        ..moved(first(), |_| {})
    }
}

fn twin() -> Enrolment {
    moved(wiped(), |agent_location| {
        agent_location.machine = "other".into();
        agent_location.boot = "other".into();
    })
}

impl Bench {
    fn new(liveness: Liveness, group: Value) -> Self {
        let heartbeats = HeartbeatTracker::new("apiserver.a", Duration::from_secs(8));
        let mut bench = Self {
            state: State::default(),
            heartbeats,
            holder_answers: false,
            credential_of: None,
            second: 0,
        };
        bench.set_version("0.2.0");
        bench.put(
            "nodes/a",
            json!({"metadata": {"name": "a", "uid": uid(2)}, "spec": {"enrolment": "one"}}),
        );
        bench.edit(|node| {
            node.status.agent_location = first().agent_location.map(Box::new);
            node.set_liveness(liveness, "", Time::default());
        });
        let metadata = json!({"name": "db", "namespace": "default"});
        bench.put(
            "jobs/default/db",
            json!({"metadata": metadata, "spec": {"groups": [group]}}),
        );
        let spec = json!({"job": "db", "group": "main", "nodeName": "a", "nodeUid": uid(2)});
        bench.put("allocations/default/db", json!({"metadata": metadata, "spec": spec}));
        bench
    }

    fn exclusive(liveness: Liveness) -> Self {
        Self::new(liveness, json!({"name": "main", "exclusive": true}))
    }

    fn store(&mut self, key: &str, value: Option<&[u8]>) {
        self.state.version = ResourceVersion(self.state.version.0 + 1);
        self.state
            .apply(StoredChange::decode(key, value, self.state.version).unwrap());
    }

    fn put(&mut self, key: &str, object: Value) {
        self.store(key, Some(object.to_string().as_bytes()));
    }

    fn set_version(&mut self, version: &str) {
        let metadata = json!({"name": "cluster", "uid": uid(1)});
        self.put(
            "clusters/cluster",
            json!({"metadata": metadata, "status": {"version": version}}),
        );
    }

    fn edit(&mut self, change: impl FnOnce(&mut Node)) {
        let mut node: Node = self.state.object(&ObjectKey::global("a")).unwrap();
        change(&mut node);
        node.metadata.resource_version = ResourceVersion::default();
        self.put("nodes/a", json!(node));
    }

    fn enrol(&mut self, enrolment: &Enrolment) -> Outcome {
        let mut probe = None;
        let now = Duration::from_secs(self.second);
        for _ in 0..5 {
            let request = EnrolmentRequest {
                name: "a",
                enrolment,
                credential_of: self.credential_of,
                probe: probe.as_ref(),
            };
            match enrolment_step(&self.state, &mut self.heartbeats, &request, Time::default(), now) {
                Err(status) => return Outcome::Refused(status.reason),
                Ok(EnrolmentStep::Enrolled(node)) => return if node == uid(2) { SameNode } else { NewNode },
                Ok(EnrolmentStep::Call(mut call)) => {
                    call.is_answered = self.holder_answers;
                    probe = Some(call);
                }
                Ok(EnrolmentStep::Write(Write {
                    action: Action::Delete, ..
                })) => self.store("nodes/a", None),
                Ok(EnrolmentStep::Write(write)) => {
                    let caller = &Identity::ApiServer;
                    let new_uid = &mut || uid(3);
                    let mut context = Context {
                        caller,
                        fence: None,
                        now: Time::default(),
                        new_uid,
                    };
                    for (key, value) in admit(&self.state, &mut context, &[write]).unwrap().operations {
                        self.store(&key, value.as_deref());
                    }
                }
            }
        }
        panic!("the enrolment does not end");
    }

    fn check(&self, agent_location: &str) -> Result<bool, Reason> {
        self.state
            .check_agent_location(&ObjectKey::global("a"), agent_location)
            .map_err(|status| status.reason)
    }
}

#[test]
fn only_the_same_machine_gets_a_node_with_exclusive_work() {
    let elsewhere = |agent_location: &mut AgentLocation| agent_location.data_dir = "/copy".into();
    let old_copy = Enrolment {
        provenance: Provenance::Unproven,
        ..moved(first(), elsewhere)
    };
    let of_other_cluster = Enrolment {
        former: Some(FormerEnrolment {
            cluster_id: uid(9),
            node_uid: uid(8),
        }),
        ..twin()
    };
    let predecessor = Enrolment {
        former: Some(FormerEnrolment {
            cluster_id: uid(1),
            node_uid: uid(8),
        }),
        ..rebooted()
    };
    #[rustfmt::skip]
    let cases = [
        // Against a holder that answers, one that has just died, and one that is down.
        ("a restart",                first(),                                               [SameNode; 3]),
        ("the first release",        Enrolment { agent_location: None, ..first() },                   [SameNode; 3]),
        ("a reboot, or an image",    rebooted(),                                            [DEPOSED, SameNode, SameNode]),
        ("one that would answer",    Enrolment { provenance: Provenance::Speaking, ..rebooted() }, [WAITS, WAITS, SameNode]),
        ("a wiped folder",           wiped(),                                               [WAITS, SameNode, SameNode]),
        ("wiped and rebooted",       moved(wiped(), |agent_location| agent_location.boot = "later".into()),     [DEPOSED, SameNode, SameNode]),
        ("another folder",           moved(wiped(), elsewhere),                             [DEPOSED, DEPOSED, WAITS]),
        ("a copy made under 0.1.0",  old_copy,                                              [DEPOSED, DEPOSED, WAITS]),
        ("another machine",          twin(),                                                [DEPOSED, DEPOSED, WAITS]),
        ("one of the first release", Enrolment { agent_location: None, ..twin() },                    [WAITS; 3]),
        ("with work from elsewhere", of_other_cluster,                                      [WAITS; 3]),
        ("a proven look-alike",      Enrolment { provenance: Provenance::Second, secret: "two".into(), ..rebooted() },
                                                                                            [DEPOSED, DEPOSED, WAITS]),
        ("one that lost the name",   Enrolment { secret: "two".into(), ..predecessor },     [DEPOSED; 3]),
    ];
    for (case, enrolment, outcomes) in cases {
        let holders = [
            (Liveness::Heard, true),
            (Liveness::Heard, false),
            (Liveness::Expired, false),
        ];
        let outcome = |(liveness, holder_answers)| {
            Bench {
                holder_answers,
                ..Bench::exclusive(liveness)
            }
            .enrol(&enrolment)
        };
        assert_eq!(holders.map(outcome), outcomes, "{case}");
    }
}

#[test]
fn a_silent_name_passes_on_only_if_nothing_depends_on_that_machine() {
    let volume = json!({
        "metadata": {"name": "data", "namespace": "default"},
        "status": {"attachments": [{"node": {"name": "a", "uid": uid(2)}}]},
    });
    for (case, group, has_volume, is_fenced, outcome) in [
        ("plain work", json!({"name": "main"}), false, false, NewNode),
        ("a volume", json!({"name": "main"}), true, false, WAITS),
        (
            "no replacement",
            json!({"name": "main", "disconnect": {"replace": false}}),
            false,
            false,
            WAITS,
        ),
        (
            "fenced",
            json!({"name": "main", "exclusive": true}),
            true,
            true,
            NewNode,
        ),
    ] {
        let mut bench = Bench::new(Liveness::Expired, group);
        if has_volume {
            bench.put("volumes/default/data", volume.clone());
        }
        bench.edit(|node| node.spec.fenced_silence = if is_fenced { node.silent_since() } else { None });
        assert_eq!(bench.enrol(&twin()), outcome, "{case}");
    }
}

#[test]
fn the_agent_of_a_deleted_node_comes_before_one_that_was_waiting() {
    let mut bench = Bench::exclusive(Liveness::Heard);
    bench.store("nodes/a", None);
    for (second, outcome) in [(0, WAITS), (4, WAITS), (8, NewNode)] {
        bench.second = second;
        assert_eq!(
            bench.enrol(&Enrolment {
                provenance: Provenance::Second,
                ..twin()
            }),
            outcome,
            "at {second}"
        );
    }
    bench.store("nodes/a", None);
    assert_eq!(bench.enrol(&first()), NewNode);
}

#[test]
fn only_the_recorded_agent_is_heard_and_its_restart_writes_nothing() {
    let mut bench = Bench::exclusive(Liveness::Heard);
    let version = bench.state.version;
    assert_eq!((bench.enrol(&first()), bench.state.version), (SameNode, version));
    assert_eq!(
        ["location-1", "location-2", ""].map(|agent_location| bench.check(agent_location)),
        [Ok(false), Err(Reason::Deposed), Ok(false)]
    );
    bench.enrol(&rebooted());
    assert_eq!(
        ["location-1", "location-2"].map(|agent_location| bench.check(agent_location)),
        [Err(Reason::Deposed), Ok(false)]
    );
}

#[test]
fn an_agents_location_is_recorded_once_the_cluster_has_the_version() {
    let mut bench = Bench {
        holder_answers: true,
        ..Bench::exclusive(Liveness::Heard)
    };
    let speaking = Enrolment {
        provenance: Provenance::Speaking,
        ..first()
    };
    bench.edit(|node| node.status.agent_location = None);
    bench.set_version("0.1.0");
    assert_eq!((bench.enrol(&speaking), bench.enrol(&rebooted())), (SameNode, DEPOSED));
    assert_eq!(bench.check("location-1"), Ok(false));
    bench.set_version("0.2.0");
    assert_eq!(bench.check("location-1"), Ok(true));
    assert_eq!(
        (bench.enrol(&speaking), bench.check("location-1")),
        (SameNode, Ok(false))
    );
}

#[test]
fn an_agent_that_would_stay_is_not_taken_by_another_cluster() {
    let mut bench = Bench::exclusive(Liveness::Heard);
    let foreign = Some(FormerEnrolment {
        cluster_id: uid(9),
        node_uid: uid(8),
    });
    assert_eq!(bench.enrol(&Enrolment { stay: true, ..first() }), SameNode);
    assert_eq!(
        bench.enrol(&Enrolment {
            stay: true,
            former: foreign,
            ..first()
        }),
        Outcome::Refused(Reason::NotFound)
    );
}

#[test]
fn a_snapshot_without_a_place_and_with_a_lost_secret_knows_the_agent_by_its_credential() {
    for (credential_of, provenance, outcome) in [
        (Some(uid(2)), Provenance::Speaking, SameNode),
        (Some(uid(2)), Provenance::Returning, SameNode),
        (Some(uid(2)), Provenance::Second, DEPOSED),
        (Some(uid(7)), Provenance::Speaking, WAITS),
        (None, Provenance::Speaking, WAITS),
    ] {
        let mut bench = Bench::exclusive(Liveness::Heard);
        bench.edit(|node| node.status.agent_location = None);
        bench.credential_of = credential_of;
        let enrolment = Enrolment {
            secret: "two".into(),
            provenance,
            ..first()
        };
        assert_eq!(bench.enrol(&enrolment), outcome, "{credential_of:?} {provenance:?}");
    }
}
