mod names;
mod powers;
mod revocation;
mod upgrades;
mod volumes;

use std::time::Duration;

use orch_api::wire::{Action, Fence, Write};
use orch_api::*;
use orch_authorization::{Access, Audience, authorize, outdated_roles};
use orch_field_management::WriteOptions;
use orch_node_membership::{EnrolmentRequest, EnrolmentStep, HeartbeatTracker, enrolment_step};
use orch_restore::Restoration;
use orch_service_discovery::Services;
use orch_state::{Admitted, Filter, State, StoredChange};
use serde_json::{Value, json};

use crate::{Context, admit, admit_with, is_transient, missing_built_ins};

struct Server {
    state: State,
    uids: u128,
    heartbeats: HeartbeatTracker,
    now: Duration,
}

impl Server {
    fn new() -> Self {
        let heartbeats = HeartbeatTracker::new("apiserver.a", Duration::from_secs(8));
        let mut server = Self {
            state: State::default(),
            uids: 0,
            heartbeats,
            now: Duration::ZERO,
        };
        for write in missing_built_ins(&server.state) {
            server.send(&Identity::ApiServer, None, write).unwrap();
        }
        server
    }

    /// Returns how many keys changed.
    fn send(&mut self, caller: &Identity, fence: Option<&Fence>, write: Write) -> Result<usize, Reason> {
        let admitted = self.decide(caller, fence, &[write]).map_err(|status| status.reason)?;
        Ok(self.commit(&admitted))
    }

    fn decide(&mut self, caller: &Identity, fence: Option<&Fence>, writes: &[Write]) -> Result<Admitted, Status> {
        let mut new_uid = || {
            self.uids += 1 << 96;
            Uid::from_random_bits(self.uids)
        };
        let mut context = Context {
            caller,
            fence,
            now: Time::default(),
            new_uid: &mut new_uid,
        };
        admit(&self.state, &mut context, writes)
    }

    fn commit(&mut self, admitted: &Admitted) -> usize {
        for (key, value) in &admitted.operations {
            self.state.version.0 += 1;
            self.state
                .apply(StoredChange::decode(key, value.as_deref(), self.state.version).unwrap());
        }
        admitted.operations.len()
    }

    /// Makes a token with a role in `default`.
    fn user(&mut self, name: &str, role: &str) -> Identity {
        let hash = format!("sha256:{}", "0".repeat(64));
        let expiry = "2100-01-01T00:00:00Z";
        let token = json!({"hash": hash, "expiresAt": expiry, "role": role, "namespaces": ["default"]});
        self.admin(Action::Create, Kind::Token, name, token).unwrap();
        Identity::User {
            name: name.into(),
            uid: self.state.get(Kind::Token, &ObjectKey::global(name)).unwrap().uid,
        }
    }

    fn admin(&mut self, action: Action, kind: Kind, name: &str, body: Value) -> Result<usize, Reason> {
        self.send(&Identity::Admin, None, write(action, kind, name, body))
    }

    fn enrol(&mut self, name: &str, secret: &str) -> Result<Identity, Reason> {
        let enrolment = orch_api::wire::Enrolment {
            secret: secret.into(),
            ..Default::default()
        };
        let request = EnrolmentRequest {
            name,
            enrolment: &enrolment,
            credential_of: None,
            probe: None,
        };
        loop {
            match enrolment_step(&self.state, &mut self.heartbeats, &request, Time::default(), self.now)
                .map_err(|status| status.reason)?
            {
                EnrolmentStep::Enrolled(uid) => return Ok(Identity::Node { name: name.into(), uid }),
                EnrolmentStep::Write(write) => self.send(&Identity::ApiServer, None, write)?,
                EnrolmentStep::Call(_) => panic!("an agent without a location has nobody called"),
            };
        }
    }

    fn allocate(&mut self, name: &str, node: &Identity) {
        let Identity::Node { name: node, uid } = node else {
            panic!("not a node")
        };
        let spec = json!({"job": "j", "jobVersion": "v", "group": "g", "nodeName": node, "nodeUid": uid});
        self.admin(Action::Create, Kind::Allocation, name, json!({"spec": spec}))
            .unwrap();
    }

    fn set_liveness(&mut self, name: &str, liveness: Liveness) {
        let mut node: Node = self.state.object(&ObjectKey::global(name)).unwrap();
        node.set_liveness(liveness, "", Time::default());
        self.send(&Identity::Admin, None, Write::update_status(&node)).unwrap();
    }
}

fn key(kind: Kind, name: &str) -> ObjectKey {
    ObjectKey::new(if kind.info().namespaced { "default" } else { "" }, name)
}

fn write(action: Action, kind: Kind, name: &str, mut body: Value) -> Write {
    body["metadata"]["name"] = name.into();
    Write::new(action, kind, key(kind, name), &body)
}

fn report(name: &str, phase: &str) -> Write {
    write(
        Action::PatchStatus,
        Kind::Allocation,
        name,
        json!({"status": {"phase": phase}}),
    )
}

fn job(cpu: Value) -> Value {
    json!({"spec": {"groups": [{"name": "g", "tasks": [{"name": "t", "command": ["x"], "resources": {"cpu": cpu}}]}]}})
}

#[test]
fn only_a_real_change_to_a_spec_makes_a_version() {
    let mut server = Server::new();
    assert_eq!(server.admin(Action::Create, Kind::Job, "j", job(json!(0.5))), Ok(2));
    for (case, action, body, changed) in [
        (
            "the same, written differently",
            Action::Patch,
            job(json!("500m")),
            Ok(0),
        ),
        (
            "a label",
            Action::Patch,
            json!({"metadata": {"labels": {"a": "b"}}}),
            Ok(1),
        ),
        (
            "a status on the main resource",
            Action::Patch,
            json!({"status": {"placed": 1}}),
            Ok(0),
        ),
        (
            "a spec on the status resource",
            Action::PatchStatus,
            job(json!(2)),
            Ok(0),
        ),
        ("another spec", Action::Patch, job(json!(1)), Ok(2)),
        ("a Nomad habit", Action::Patch, job(json!(500)), Err(Reason::Invalid)),
        (
            "an unknown field",
            Action::Patch,
            json!({"spec": {"colour": 1}}),
            Err(Reason::BadRequest),
        ),
        (
            "an old version",
            Action::Patch,
            json!({"metadata": {"resourceVersion": "1"}}),
            Err(Reason::Conflict),
        ),
        (
            "an update with no version",
            Action::Update,
            job(json!(1)),
            Err(Reason::Invalid),
        ),
        (
            "too much",
            Action::Patch,
            json!({"metadata": {"annotations": {"a": "x".repeat(MAX_OBJECT_BYTES)}}}),
            Err(Reason::RequestEntityTooLarge),
        ),
    ] {
        assert_eq!(server.admin(action, Kind::Job, "j", body), changed, "{case}");
    }
    let versions = server.state.objects::<JobVersion>();
    assert_eq!(versions.len(), 2);
    assert_eq!(
        server.send(&Identity::Admin, None, Write::delete(&versions[1])),
        Err(Reason::Forbidden)
    );
}

#[test]
fn a_controller_writes_only_in_the_present_term_of_its_own_lease() {
    let mut server = Server::new();
    server.admin(Action::Create, Kind::Job, "j", job(json!(1))).unwrap();
    for lease in ["scheduler", "rescheduler"] {
        server
            .admin(
                Action::Create,
                Kind::Lease,
                lease,
                json!({"spec": {"holder": "a", "term": 2}}),
            )
            .unwrap();
    }
    let fence = |lease: &str, holder: &str, term| {
        Some(Fence {
            lease: lease.into(),
            holder: holder.into(),
            term,
        })
    };
    let mut job: Job = server.state.object(&key(Kind::Job, "j")).unwrap();
    job.status.placed = 1;
    for (fence, outcome) in [
        (None, Err(Reason::Forbidden)),
        (fence("rescheduler", "a", 2), Err(Reason::Forbidden)),
        (fence("scheduler", "a", 1), Err(Reason::Deposed)),
        (fence("scheduler", "b", 2), Err(Reason::Deposed)),
        (fence("scheduler", "a", 2), Ok(1)),
    ] {
        let scheduler = Identity::Controller(ControllerName::Scheduler);
        assert_eq!(
            server.send(&scheduler, fence.as_ref(), Write::update_status(&job)),
            outcome,
            "{fence:?}"
        );
    }
}

#[test]
fn a_node_reports_only_on_its_own_and_only_while_it_is_heard() {
    let mut server = Server::new();
    let node = server.enrol("a", "one").unwrap();
    let other = server.enrol("b", "two").unwrap();
    server.allocate("x", &node);
    assert_eq!(
        server.send(&other, None, report("x", "Running")),
        Err(Reason::Forbidden)
    );
    assert_eq!(server.send(&node, None, report("x", "Lost")), Err(Reason::Forbidden));
    assert_eq!(
        server
            .state
            .select(&Filter::all(Kind::Allocation).visible_to(&other))
            .count(),
        0
    );
    assert_eq!(
        server
            .state
            .select(&Filter::all(Kind::Allocation).visible_to(&node))
            .count(),
        1
    );

    server.set_liveness("a", Liveness::Expired);
    server.send(&Identity::Admin, None, report("x", "Lost")).unwrap();
    assert_eq!(server.send(&node, None, report("x", "Running")), Err(Reason::Conflict));
    server.set_liveness("a", Liveness::Heard);
    assert_eq!(server.send(&node, None, report("x", "Failed")), Ok(1));
    assert_eq!(server.send(&node, None, report("x", "Running")), Err(Reason::Invalid));
}

#[test]
fn a_report_that_was_held_up_does_not_undo_a_later_one() {
    let mut server = Server::at("0.2.0");
    let node = server.enrol("a", "one").unwrap();
    server.allocate("x", &node);
    for (status, outcome) in [
        (json!({"ready": true, "reportNumber": 2}), Ok(1)),
        (json!({"ready": false, "reportNumber": 1}), Err(Reason::Conflict)),
        (json!({"ready": true, "reportNumber": 2}), Ok(0)),
        // As an agent that was taken back to the first release reports.
        (json!({"ready": false}), Ok(1)),
    ] {
        let report = write(Action::PatchStatus, Kind::Allocation, "x", json!({"status": status}));
        assert_eq!(server.send(&node, None, report), outcome, "{status}");
    }
}

#[test]
fn a_node_cannot_fill_an_allocation_until_the_store_refuses_to_stop_it() {
    let mut server = Server::new();
    let node = server.enrol("a", "one").unwrap();
    server.allocate("x", &node);
    for (bytes, outcome) in [(1 << 20, Err(Reason::RequestEntityTooLarge)), (100 << 10, Ok(1))] {
        let status = json!({"status": {"tasks": [{"name": "t".repeat(bytes)}]}});
        assert_eq!(
            server.send(&node, None, write(Action::PatchStatus, Kind::Allocation, "x", status)),
            outcome
        );
    }
}

#[test]
fn a_deleted_allocation_stays_until_its_node_has_stopped_it() {
    let mut server = Server::new();
    let node = server.enrol("a", "one").unwrap();
    server.allocate("x", &node);
    server.admin(Action::Delete, Kind::Allocation, "x", json!({})).unwrap();
    assert!(
        !server
            .state
            .object::<Allocation>(&key(Kind::Allocation, "x"))
            .unwrap()
            .is_wanted()
    );
    server.send(&node, None, report("x", "Stopped")).unwrap();
    assert_eq!(server.state.count(Kind::Allocation), 0);
}

#[test]
fn silence_does_not_complete_an_earlier_delete() {
    let mut server = Server::new();
    let node = server.enrol("a", "one").unwrap();
    server.allocate("x", &node);
    server.admin(Action::Delete, Kind::Allocation, "x", json!({})).unwrap();
    server.send(&Identity::Admin, None, report("x", "Unknown")).unwrap();
    assert_eq!(server.state.count(Kind::Allocation), 1);
    server.admin(Action::Delete, Kind::Allocation, "x", json!({})).unwrap();
    assert_eq!(server.state.count(Kind::Allocation), 0);
}

#[test]
fn a_held_node_keeps_its_name_until_a_newcomer_has_got_through_for_a_whole_ttl() {
    let mut server = Server::new();
    server.enrol("a", "one").unwrap();
    server.set_liveness("a", Liveness::Held);
    for (second, enrols) in [(0, false), (60, false), (64, false), (67, false), (68, true)] {
        server.now = Duration::from_secs(second);
        assert_eq!(server.enrol("a", "two").is_ok(), enrols, "at {second}");
    }
}

#[test]
fn a_long_ttl_does_not_slow_heartbeats() {
    let reply = HeartbeatTracker::new("apiserver.a", Duration::from_secs(3600)).reply(&State::default());
    assert_eq!((reply.ttl, reply.interval), (Span::seconds(3600), Span::seconds(2)));
}

#[test]
fn a_name_passes_to_another_agent_only_once_it_is_silent() {
    let mut server = Server::new();
    let first = server.enrol("a", "one").unwrap();
    server.allocate("x", &first);
    assert_eq!(server.enrol("a", "two"), Err(Reason::Conflict));
    server.set_liveness("a", Liveness::Heard);
    assert_eq!(server.enrol("a", "two"), Err(Reason::Conflict));
    assert_eq!(server.enrol("a", "one").as_ref(), Ok(&first));

    server.set_liveness("a", Liveness::Expired);
    let second = server.enrol("a", "two").unwrap();
    assert_eq!(
        server.send(&first, None, report("x", "Running")),
        Err(Reason::Unauthorized)
    );
    assert_eq!(
        server.send(&second, None, report("x", "Running")),
        Err(Reason::Forbidden)
    );
}

#[test]
fn steady_heartbeats_store_nothing() {
    let mut server = Server::new();
    let mut heartbeats = HeartbeatTracker::new("apiserver.a", Duration::from_secs(8));
    let mut written_at = Vec::new();
    for second in 0..30 {
        let now = Duration::from_secs(second);
        if second % 2 == 0 && second <= 20 {
            heartbeats.hear("n".into(), now);
        }
        for write in heartbeats.summarize(&server.state, now) {
            server.send(&Identity::ApiServer, None, write).unwrap();
            written_at.push(second);
        }
    }
    assert_eq!(written_at, [0, 25]);
}

#[test]
fn the_ttl_grows_with_the_cluster() {
    let mut server = Server::new();
    let heartbeats = HeartbeatTracker::new("apiserver.a", Duration::from_secs(8));
    for (nodes, seconds) in [(1000, 8), (5500, 14), (10_000, 20), (10_100, 20)] {
        for index in server.state.count(Kind::Node)..nodes {
            server
                .admin(Action::Create, Kind::Node, &format!("n{index}"), json!({}))
                .unwrap();
        }
        assert_eq!(
            heartbeats.ttl(&server.state),
            Duration::from_secs(seconds),
            "{nodes} nodes"
        );
    }
}
