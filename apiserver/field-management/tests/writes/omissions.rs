use orch_api::LAST_APPLIED;

use super::*;

#[test]
fn a_group_without_a_count_keeps_its_own() {
    let groups = |groups: &[Value]| {
        let groups = groups
            .iter()
            .map(|group| job(group.clone(), json!({}))["spec"]["groups"][0].take());
        named(json!({"spec": {"groups": Vec::from_iter(groups)}}))
    };
    for format in [
        PatchFormat::Merge,
        PatchFormat::Strategic,
        PatchFormat::Apply { force: false },
    ] {
        let mut server = Server::new();
        let first = groups(&[json!({"name": "a", "count": 5}), json!({"name": "b", "count": 0})]);
        server.apply("patcher", Kind::Job, first).unwrap();
        let mut second = groups(&[json!({"name": "b"}), json!({"name": "new"}), json!({"name": "a"})]);
        second["spec"]["groups"][0]["count"] = Value::Null;
        assert_eq!(server.patch(format, Kind::Job, second), Ok(true));
        let spec: orch_api::JobSpec = serde_json::from_value(server.get(Kind::Job)["spec"].take()).unwrap();
        assert_eq!(
            ["a", "b", "new"].map(|name| spec.group(name).unwrap().count),
            [5, 0, 1],
            "{format:?}"
        );
    }
}

#[test]
fn a_key_that_a_patch_takes_from_string_data_leaves_the_secret() {
    let recording = |record: Value| json!({"annotations": {LAST_APPLIED: record.to_string()}});
    for (patch, left) in [
        (json!({"stringData": {"a": null}}), "b theirs"),
        (json!({"stringData": null}), "theirs"),
        (json!({"stringData": {"a": null}, "data": {"a": "Mg=="}}), "a b theirs"),
        (
            json!({"stringData": null, "metadata": recording(json!({"data": {"a": "MQ=="}}))}),
            "a theirs",
        ),
        (json!({"stringData": {"a": "1"}, "data": {"a": null}}), "a b theirs"),
    ] {
        for format in [PatchFormat::Merge, PatchFormat::Strategic] {
            let mut server = Server::new();
            let plain = json!({"a": "1", "b": "1"});
            let metadata = recording(json!({"stringData": plain}));
            server.create(
                Kind::Secret,
                json!({"metadata": metadata, "stringData": plain, "data": {"theirs": ""}}),
            );
            server.patch(format, Kind::Secret, patch.clone()).unwrap();
            let keys: Vec<_> = server.get(Kind::Secret)["data"]
                .as_object()
                .unwrap()
                .keys()
                .cloned()
                .collect();
            assert_eq!(keys.join(" "), left, "{patch}");
        }
    }
}
