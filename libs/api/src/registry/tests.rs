use serde_json::{Value, json};

use crate::*;

fn job(group: Value) -> Value {
    json!({"metadata": {"name": "web"}, "spec": {"groups": [{"name": "plain"}, group]}})
}

fn decoded(kind: Kind, json: &Value) -> Object {
    kind.decode(json.to_string().as_bytes()).unwrap()
}

#[test]
fn releases_are_ordered_as_versions() {
    for (version, is_reached) in [
        ("0.1.9", false),
        ("0.2.0-rc.1", false),
        ("0.2.0+7", true),
        ("0.10.0", true),
    ] {
        assert_eq!(version.parse::<Release>().unwrap() >= V0_2, is_reached, "{version}");
    }
    assert_eq!(Release::claimed(""), V0_1);
}

#[test]
fn a_use_of_anything_later_is_found_and_can_be_withheld() {
    let role = |resource| json!({"rules": [{"resources": [resource]}]});
    for (kind, given, found) in [
        (Kind::Job, job(json!({"count": 2, "specimen": ""})), None),
        (
            Kind::Job,
            job(json!({"specimen": "x"})),
            Some("spec.groups[1].specimen"),
        ),
        (Kind::Job, job(json!({"update": {"healthCheck": "running"}})), None),
        (
            Kind::Job,
            job(json!({"update": {"healthCheck": "specimen"}})),
            Some("spec.groups[1].update.healthCheck: specimen"),
        ),
        (
            Kind::Job,
            job(json!({"tasks": [{"env": {"specimen": "specimen"}}]})),
            None,
        ),
        (Kind::Specimen, json!({}), Some("kind: Specimen")),
        (Kind::Role, role("jobs/scale"), None),
        (Kind::Role, role("specimens/*"), Some("rules[0].resources: Specimen")),
    ] {
        let object = decoded(kind, &given);
        let additions = object.additions_after(&V0_1);
        assert_eq!(
            Vec::from_iter(additions.iter().map(ToString::to_string)),
            Vec::from_iter(found),
            "{given}"
        );
        assert_eq!(object.additions_after(&V0_2), []);
        if kind == Kind::Job {
            let mut withheld = json!(object);
            kind.withhold(&mut withheld, &V0_1);
            assert_eq!(withheld == json!(object), found.is_none(), "{given}");
            assert_eq!(decoded(kind, &withheld).additions_after(&V0_1), []);
        }
    }
}

#[test]
fn an_agent_need_not_know_what_only_the_control_plane_reads() {
    for (group, need) in [
        (json!({"count": 3}), None),
        (json!({"specimenNote": "x"}), None),
        (json!({"specimen": "x", "specimenNote": "x"}), Some("specimen")),
        (
            json!({"update": {"healthCheck": "specimen"}}),
            Some("update.healthCheck: specimen"),
        ),
    ] {
        let found = serde_json::from_value::<Group>(group)
            .unwrap()
            .agent_need(JobType::Service);
        assert_eq!(found.map(|found| found.to_string()).as_deref(), need);
    }
}

#[test]
fn what_is_unknown_is_named_and_only_damage_fails() {
    let node = |condition| json!({"status": {"conditions": [condition]}});
    for (kind, stored, unknown) in [
        (Kind::Job, job(json!({"specimen": "x"})), Ok("")),
        (
            Kind::Job,
            job(json!({"colour": 1})),
            Ok("spec.groups[1].colour is unknown"),
        ),
        (
            Kind::Job,
            job(json!({"colour": 1, "tasks": [{"lifecycle": "later"}]})),
            Ok(r#"spec.groups[1].tasks[0].lifecycle has the unknown value "later""#),
        ),
        (
            Kind::Node,
            node(json!({"type": "Later", "status": "True"})),
            Ok("the condition Later is unknown"),
        ),
        (
            Kind::Node,
            node(json!({"type": "Ready", "status": "Maybe"})),
            Ok(r#"status.conditions[0].status has the unknown value "Maybe""#),
        ),
        (Kind::Job, job(json!({"count": "many"})), Err(())),
        (
            Kind::Job,
            job(json!({"count": "many", "tasks": [{"lifecycle": "later"}]})),
            Err(()),
        ),
    ] {
        let reading = kind.read(stored.to_string().as_bytes()).map_err(drop);
        let found = reading.map(|reading| reading.unknown.map(|unknown| unknown.to_string()).unwrap_or_default());
        assert_eq!(found.as_deref(), unknown.as_deref(), "{stored}");
    }
}
