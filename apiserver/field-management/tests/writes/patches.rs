use orch_field_management::UnknownFields;

use super::*;

#[test]
fn a_strategic_merge_follows_its_directives() {
    let finalizers = |metadata: Value| json!({"metadata": metadata});
    for (patch, pointer, expected) in [
        (
            finalizers(json!({"finalizers": ["c"]})),
            "/metadata/finalizers",
            json!(["a", "b", "c"]),
        ),
        (
            finalizers(json!({"$deleteFromPrimitiveList/finalizers": ["a"]})),
            "/metadata/finalizers",
            json!(["b"]),
        ),
        (
            finalizers(json!({"finalizers": ["c"], "$setElementOrder/finalizers": ["c", "b", "a"]})),
            "/metadata/finalizers",
            json!(["c", "b", "a"]),
        ),
        (
            json!({"data": {"a": null, "c": "3"}}),
            "/data",
            json!({"b": "2", "c": "3"}),
        ),
        (
            json!({"data": {"$patch": "replace", "c": "3"}}),
            "/data",
            json!({"c": "3"}),
        ),
        (json!({"data": {"$retainKeys": ["a"]}}), "/data", json!({"a": "1"})),
    ] {
        let mut server = Server::new();
        server.create(
            Kind::ConfigMap,
            json!({"metadata": {"finalizers": ["a", "b"]}, "data": {"a": "1", "b": "2"}}),
        );
        assert_eq!(
            server.patch(PatchFormat::Strategic, Kind::ConfigMap, patch.clone()),
            Ok(true),
            "{patch}"
        );
        assert_eq!(server.get(Kind::ConfigMap).pointer(pointer), Some(&expected), "{patch}");
    }
}

#[test]
fn a_strategic_merge_adds_and_deletes_named_entries() {
    let mut server = Server::new();
    server.create(Kind::Job, plain_job());
    let tasks = json!([{"name": "u", "command": ["other"]}, {"name": "t", "$patch": "delete"}]);
    server
        .patch(
            PatchFormat::Strategic,
            Kind::Job,
            json!({"spec": {"groups": [{"name": "g", "tasks": tasks}]}}),
        )
        .unwrap();
    assert_eq!(names(&server.get(Kind::Job)["spec"]["groups"][0]["tasks"]), ["u"]);
}

#[test]
fn a_json_patch_is_all_or_nothing_and_bounded() {
    let mut server = Server::new();
    server.create(Kind::ConfigMap, json!({"data": {"a": "1"}}));
    let set = json!({"op": "replace", "path": "/data/a", "value": "2"});
    let doubling = (0..40).map(|index| json!({"op": "copy", "from": "/data", "path": format!("/data/{index}")}));
    for (patch, outcome) in [
        (
            json!([set, {"op": "test", "path": "/data/a", "value": "1"}]),
            Err(Reason::Invalid),
        ),
        (json!([{"op": "remove", "path": "/data/missing"}]), Err(Reason::Invalid)),
        (
            json!([{"op": "replace", "path": "/metadata/name", "value": "y"}]),
            Err(Reason::BadRequest),
        ),
        (set.clone(), Err(Reason::BadRequest)),
        (doubling.collect(), Err(Reason::RequestEntityTooLarge)),
        (json!([{"op": "test", "path": "/data/a", "value": "1"}, set]), Ok(true)),
    ] {
        assert_eq!(
            server.patch(PatchFormat::Json, Kind::ConfigMap, patch.clone()),
            outcome,
            "{patch}"
        );
    }
}

#[test]
fn unknown_fields_are_dropped_only_when_that_is_asked_for() {
    let write = Write::new(
        Action::Create,
        Kind::Job,
        key(),
        &named(job(json!({"colour": "red"}), json!({}))),
    );
    let refusal = Server::new().send(write.clone(), &WriteOptions::default()).unwrap_err();
    assert!(
        refusal.message.ends_with("spec.groups[0].colour: unknown field"),
        "{refusal}"
    );
    let lenient = WriteOptions {
        unknown_fields: UnknownFields::Ignore,
        ..WriteOptions::default()
    };
    assert_eq!(Server::new().send(write, &lenient), Ok(true));
}

#[test]
fn no_refusal_quotes_a_secret() {
    let mut server = Server::new();
    server
        .apply("one", Kind::Secret, json!({"stringData": {"a": "hunter2"}}))
        .unwrap();
    for body in [
        json!({"data": "hunter2"}),
        json!({"stringData": "hunter2"}),
        json!({"data": {"a": "hunter2!"}}),
        json!({"stringData": {"a": ["hunter2"]}}),
        json!({"immutable": "hunter2"}),
        json!({"stringData": {"bad key": "hunter2"}}),
    ] {
        for format in [
            PatchFormat::Merge,
            PatchFormat::Strategic,
            PatchFormat::Apply { force: false },
        ] {
            let refusal = server
                .patch_as("two", format, Kind::Secret, &named(body.clone()))
                .unwrap_err();
            assert!(!json!(refusal).to_string().contains("hunter2"), "{refusal}");
        }
    }
}
