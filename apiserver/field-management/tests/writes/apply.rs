use super::*;

const FORCE: PatchFormat = PatchFormat::Apply { force: true };

fn contested(outcome: Result<bool, Status>) -> Vec<String> {
    let status = outcome.unwrap_err();
    assert_eq!(status.reason, Reason::Conflict, "{status}");
    status
        .details
        .unwrap()
        .causes
        .iter()
        .map(|cause| format!("{} {}", cause.message, cause.field))
        .collect()
}

#[test]
fn a_dropped_field_goes_unless_another_manager_gives_it() {
    let mut server = Server::new();
    let task = json!({"env": {"A": 1, "B": 2}, "lifecycle": null, "stop": {"timeout": "1m"}});
    server.apply("one", Kind::Job, job(json!({"count": 3}), task)).unwrap();
    server
        .apply(
            "two",
            Kind::Job,
            job(json!({}), json!({"command": null, "env": {"B": "2"}})),
        )
        .unwrap();
    server.apply("one", Kind::Job, plain_job()).unwrap();
    let group = &server.get(Kind::Job)["spec"]["groups"][0];
    assert_eq!(
        (&group["count"], &group["tasks"][0]["env"]),
        (&json!(3), &json!({"B": "2"}))
    );
    assert_eq!(group["tasks"][0].get("stop"), None);
}

#[test]
fn only_a_different_value_is_a_conflict() {
    let cpu = |cpu: Value| job(json!({}), json!({"resources": {"cpu": cpu}}));
    let stop = |stop: Value| job(json!({}), json!({"stop": stop}));
    for (case, first, second, conflicts) in [
        ("another spelling", cpu(json!(0.5)), cpu(json!("500m")), false),
        ("another amount", cpu(json!(0.5)), cpu(json!(1)), true),
        ("a default that nobody gave", plain_job(), cpu(json!(1)), false),
        (
            "a default that was spelled out",
            cpu(json!("100m")),
            cpu(json!(1)),
            true,
        ),
        (
            "a default that is not stored",
            stop(json!({"timeout": "10s"})),
            stop(json!({"timeout": "9s"})),
            true,
        ),
        (
            "a neighbour makes it stored",
            stop(json!({"timeout": "10s"})),
            stop(json!({"timeout": "10s", "signal": "SIGINT"})),
            false,
        ),
    ] {
        let mut server = Server::new();
        server.apply("one", Kind::Job, first).unwrap();
        assert_eq!(server.apply("two", Kind::Job, second).is_err(), conflicts, "{case}");
    }
}

#[test]
fn an_update_takes_a_field_and_force_takes_it_back() {
    let mut server = Server::new();
    let three = named(job(json!({"count": 3}), json!({})));
    server.apply("helm", Kind::Job, three.clone()).unwrap();
    server
        .patch(
            PatchFormat::Strategic,
            Kind::Job,
            json!({"spec": {"groups": [{"name": "g", "count": 5}]}}),
        )
        .unwrap();
    let conflicts = contested(server.apply("helm", Kind::Job, three.clone()));
    assert_eq!(conflicts, [r#"conflict with "patcher" .spec.groups[name="g"].count"#]);

    let mut without_count = server.clone();
    without_count.apply("helm", Kind::Job, plain_job()).unwrap();
    assert_eq!(without_count.get(Kind::Job)["spec"]["groups"][0]["count"], 5);
    without_count
        .apply("helm", Kind::Job, job(json!({"name": "renamed"}), json!({})))
        .unwrap();
    assert_eq!(names(&without_count.get(Kind::Job)["spec"]["groups"]), ["renamed"]);

    server.patch_as("helm", FORCE, Kind::Job, &three).unwrap();
    let stored = server.get(Kind::Job);
    assert_eq!(stored["spec"]["groups"][0]["count"], 3);
    assert_eq!(stored["metadata"]["managedFields"].as_array().unwrap().len(), 1);
}

#[test]
fn managers_share_a_list_without_reordering_it() {
    let mut server = Server::new();
    let other = job(json!({"name": "a"}), json!({}));
    server.apply("one", Kind::Job, plain_job()).unwrap();
    server.apply("two", Kind::Job, other.clone()).unwrap();
    assert_eq!(server.apply("one", Kind::Job, plain_job()), Ok(false));
    assert_eq!(server.apply("two", Kind::Job, other), Ok(false));
    assert_eq!(names(&server.get(Kind::Job)["spec"]["groups"]), ["g", "a"]);
    server.apply("one", Kind::Job, json!({})).unwrap();
    assert_eq!(names(&server.get(Kind::Job)["spec"]["groups"]), ["a"]);
}

#[test]
fn an_object_has_no_record_of_owners_until_it_is_applied() {
    let mut server = Server::new();
    server.create(Kind::Job, job(json!({"count": 2}), json!({})));
    server
        .patch(
            PatchFormat::Merge,
            Kind::Job,
            json!({"metadata": {"labels": {"a": "b"}}}),
        )
        .unwrap();
    assert_eq!(server.get(Kind::Job)["metadata"].get("managedFields"), None);
    let conflicts = contested(server.apply(
        "one",
        Kind::Job,
        job(json!({"count": 3}), json!({"resources": {"cpu": 1}})),
    ));
    assert_eq!(
        conflicts,
        [r#"conflict with "before-first-apply" .spec.groups[name="g"].count"#]
    );
}

#[test]
fn kubectl_carries_on_from_client_side_apply() {
    let mut server = Server::new();
    let mut applied = named(job(json!({"count": 2}), json!({"resources": {"cpu": 0.5}})));
    applied["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": applied.to_string()});
    server.create(Kind::Job, applied);
    server
        .patch(
            PatchFormat::Strategic,
            Kind::Job,
            json!({"spec": {"groups": [{"name": "g", "count": 5}]}}),
        )
        .unwrap();
    let next = job(json!({"count": 3}), json!({"resources": {"cpu": 1}}));
    assert_eq!(contested(server.apply("other", Kind::Job, next.clone())).len(), 2);
    let conflicts = contested(server.apply("kubectl", Kind::Job, next));
    assert_eq!(
        conflicts,
        [r#"conflict with "before-first-apply" .spec.groups[name="g"].count"#]
    );
}

#[test]
fn a_key_dropped_from_string_data_leaves_the_secret() {
    let mut server = Server::new();
    server
        .apply("one", Kind::Secret, json!({"stringData": {"a": "1", "b": 2}}))
        .unwrap();
    server
        .apply("one", Kind::Secret, json!({"stringData": {"a": "1"}}))
        .unwrap();
    let secret = server.get(Kind::Secret);
    assert_eq!(
        (&secret["data"], &secret["type"]),
        (&json!({"a": "MQ=="}), &json!("Opaque"))
    );
}

fn server_with_client_side_secret() -> Server {
    let mut server = Server::new();
    let mut applied = named(json!({"stringData": {"a": "old", "b": "old"}}));
    applied["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": applied.to_string()});
    server.create(Kind::Secret, applied);
    server
}

#[test]
fn an_apply_leaves_no_value_in_the_metadata_of_a_secret() {
    let mut server = server_with_client_side_secret();
    let manifest = json!({"stringData": {"c": "hunter2"}});
    assert_eq!(server.apply("kubectl", Kind::Secret, manifest.clone()), Ok(true));
    let metadata = server.get(Kind::Secret)["metadata"].to_string();
    assert!(!metadata.contains("hunter2"), "{metadata}");
    assert_eq!(server.apply("kubectl", Kind::Secret, manifest), Ok(false));
}

#[test]
fn kubectl_carries_on_from_client_side_apply_of_a_secret() {
    let mut server = server_with_client_side_secret();
    assert_eq!(
        server.apply("kubectl", Kind::Secret, json!({"stringData": {"a": "new"}})),
        Ok(true)
    );
    server
        .patch(PatchFormat::Merge, Kind::Secret, json!({"stringData": {"a": "edited"}}))
        .unwrap();
    let conflicts = contested(server.apply("kubectl", Kind::Secret, json!({"stringData": {"a": "newer"}})));
    assert_eq!(conflicts, [r#"conflict with "patcher" .data.a"#]);
}
