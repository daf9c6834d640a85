use super::*;

fn with(variable: &str, count: u32) -> Value {
    job(json!({"count": count}), json!({"env": {"A": variable}}))
}

#[test]
fn a_mistake_is_refused_unless_a_version_of_the_job_has_it() {
    let mut server = Server::new();
    let refusal = server.apply("one", Kind::Job, with("${ORCH_OLD}", 1)).unwrap_err();
    assert!(
        refusal
            .message
            .contains("spec.groups[0].tasks[0].env.A: ${ORCH_OLD} is not"),
        "{refusal}"
    );

    // As an earlier release would have stored it.
    server.create(Kind::Job, with("PLACE", 1));
    for kind in [Kind::Job, Kind::JobVersion] {
        let entry = server
            .state
            .select(&orch_state::Filter::all(kind))
            .next()
            .unwrap()
            .clone();
        let json = str::from_utf8(&entry.json).unwrap().replace("PLACE", "${ORCH_OLD}");
        server.state.version.0 += 1;
        let key = orch_state::store_key(kind, &entry.key);
        server
            .state
            .apply(StoredChange::decode(&key, Some(json.as_bytes()), server.state.version).unwrap());
    }
    for (case, patch, outcome) in [
        ("scaled", with("${ORCH_OLD}", 2), Ok(true)),
        ("stopped", json!({"spec": {"stopped": true}}), Ok(true)),
        ("another mistake", with("${ORCH_NEW}", 2), Err(Reason::Invalid)),
        ("mended", with("${ORCH_JOB}", 2), Ok(true)),
        ("undone", with("${ORCH_OLD}", 1), Ok(true)),
    ] {
        assert_eq!(server.patch(PatchFormat::Merge, Kind::Job, patch), outcome, "{case}");
    }
}

#[test]
fn a_template_may_read_only_what_could_exist() {
    for (data, words) in [
        (
            r#"{{ range service "My_DB" }}{{ end }}"#,
            Some("line 1: no service can have the name \"My_DB\""),
        ),
        (
            "{{ if true }}{{ else }}\n{{ upper (secret `A` `b`) }}{{ end }}",
            Some("line 2: no secret can"),
        ),
        (
            r#"{{ define "x" }}{{ configMapOrDefault "a/b" "k" 1 }}{{ end }}"#,
            Some("no config map can"),
        ),
        (
            r#"{{ secret "db.eu" "A_Key" }}{{ service "db" "A Tag" }}{{ env "A_B" }}"#,
            None,
        ),
    ] {
        let task = json!({"templates": [{"destination": "local/a", "data": data}]});
        let refusal = Server::new().apply("one", Kind::Job, job(json!({}), task)).err();
        assert_eq!(
            refusal.as_ref().map(|it| it.message.contains(words.unwrap())),
            words.map(|_| true),
            "{refusal:?}"
        );
    }
}
