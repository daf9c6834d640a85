use super::*;

fn config_of(text: &str) -> AppliedConfig {
    AppliedConfig::new(&orch_manifest_parser::read("test", text.as_bytes()).unwrap()[0])
}

fn config(metadata: &str, spec: &str, task: &str) -> AppliedConfig {
    let groups = format!("groups: [{{name: g, tasks: [{{name: t, command: [x], {task}}}]}}]");
    let head = "apiVersion: orch.dev/v1\nkind: Job";
    config_of(&format!(
        "{head}\nmetadata: {{name: a, namespace: default, {metadata}}}\nspec: {{{groups}, {spec}}}"
    ))
}

/// What a server stores for a patch.
fn patched(live: &Value, patch: &Value) -> Value {
    let mut merged = live.clone();
    json_patch::merge(&mut merged, patch);
    json!(Kind::Job.decode(merged.to_string().as_bytes()).unwrap())
}

fn created(config: &AppliedConfig) -> Value {
    patched(
        config.object(),
        &json!({"metadata": {"resourceVersion": "7"}, "status": {"running": 1}}),
    )
}

#[test]
fn the_same_job_written_differently_needs_no_write() {
    let live = created(&config("", "", "resources: {cpu: 0.5}"));
    for (metadata, spec, task) in [
        ("", "", "resources: {cpu: 500m}"),
        (
            "labels: {}, annotations: null",
            "",
            "resources: {cpu: .50, memory: 128Mi}, args: [], env: ~",
        ),
        ("", "type: service", "resources: {cpu: 0.5}, stop: {timeout: 10000ms}"),
    ] {
        assert_eq!(config(metadata, spec, task).patch(&live), None, "{task}");
    }
    assert_eq!(config_of(&orch_yaml::to_yaml(&live)).patch(&live), None);
}

#[test]
fn what_left_the_file_goes_and_what_others_set_stays() {
    let live = created(&config("labels: {mine: a}, annotations: {note: b}", "", "env: {A: b}"));
    let live = patched(
        &live,
        &json!({"metadata": {"labels": {"theirs": "c"}, "annotations": {"seen": "d"}}}),
    );
    let bare = config("", "", "");
    let after = patched(&live, &bare.patch(&live).unwrap());
    assert_eq!(after["metadata"]["labels"], json!({"theirs": "c"}));
    assert_eq!(
        after["metadata"]["annotations"],
        json!({"seen": "d", LAST_APPLIED: record_of(bare.object())})
    );
    assert_eq!(after["spec"]["groups"][0]["tasks"][0]["env"], Value::Null);
    assert!(differs(&live, &after));
    assert_eq!(bare.patch(&after), None);
}

#[test]
fn taking_over_a_label_is_recorded_but_is_no_change() {
    let live = patched(
        &created(&config("", "", "")),
        &json!({"metadata": {"labels": {"team": "web"}}}),
    );
    let after = patched(&live, &config("labels: {team: web}", "", "").patch(&live).unwrap());
    assert!(!differs(&live, &after));
    assert_eq!(
        config("", "", "").patch(&after).unwrap()["metadata"]["labels"],
        json!({"team": null})
    );
}

#[test]
fn a_change_behind_the_files_back_is_undone_whatever_the_record_holds() {
    let file = config("", "", "");
    for record in [
        record_of(file.object()).clone(),
        json!("not JSON"),
        json!("[1]"),
        Value::Null,
    ] {
        let mut live = patched(&created(&file), &record_patch(&record));
        live["spec"]["groups"][0]["distinctNodes"] = true.into();
        assert_eq!(patched(&live, &file.patch(&live).unwrap()), created(&file));
    }
}

#[test]
fn a_file_without_a_count_says_nothing_of_it() {
    let file = config("", "", "");
    let mut live = created(&file);
    live["spec"]["groups"][0]["count"] = 5.into();
    assert_eq!(file.patch(&live), None);
    assert_eq!(
        config("", "", "args: [a]").patch(&live).unwrap()["spec"]["groups"][0].get("count"),
        None
    );
    let counted = config_of(&orch_yaml::to_yaml(&created(&file)));
    assert_eq!(counted.patch(&live).unwrap()["spec"]["groups"][0]["count"], 1);
}

#[test]
fn a_secrets_values_are_compared_but_never_recorded() {
    let secret = |body: &str| config_of(&format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\n{body}"));
    let file = secret("stringData: {a: hunter2}\ndata: {b: c3dvcmQ=}");
    let mut live = file.object().clone();
    assert_eq!(live["data"], json!({"a": "aHVudGVyMg==", "b": "c3dvcmQ="}));
    let record: Value = serde_json::from_str(record_of(&live).as_str().unwrap()).unwrap();
    assert_eq!(
        (&record["stringData"], &record["data"]),
        (&json!({"a": ""}), &json!({"b": ""}))
    );
    assert_eq!(file.patch(&live), None);

    live["data"]["theirs"] = "eA==".into();
    assert_eq!(
        secret("stringData: {b: x}").patch(&live).unwrap()["data"],
        json!({"a": null, "b": "eA=="})
    );
}

#[test]
fn a_large_object_keeps_only_an_outline() {
    let task = format!("env: {{A: {}}}", "x".repeat(MAX_OBJECT_BYTES * 3 / 4));
    let large = config("labels: {mine: a}", "", &task);
    let live = created(&large);
    assert!(live.to_string().len() < MAX_OBJECT_BYTES);
    assert_eq!(large.patch(&live), None);
    assert_eq!(
        config("", "", &task).patch(&live).unwrap()["metadata"]["labels"],
        json!({"mine": null})
    );
}
