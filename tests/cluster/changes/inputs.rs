//! Changed inputs respect the state of a task, and take turns whatever their action.

use orch_api::ControllerName;

use super::*;

fn reading(name: &str, on_change: Value) -> Value {
    json!({"destination": format!("local/{name}"), "data": format!("{{{{ configMap \"{name}\" \"MODE\" }}}}"), "onChange": on_change})
}

#[tokio::test]
async fn a_reload_is_tried_on_a_canary_and_halts_when_it_fails_while_services_are_still_followed() {
    // By itself, the scheduler has no other controller's view of config maps.
    let mut cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let spawn = |name: &ControllerName| cluster.spawn_controller(*name, name.as_str(), &[]);
    let _controllers = Vec::from_iter(ControllerName::ALL.iter().map(spawn));
    cluster.add_agent().await;
    let reload = format!(
        "umask 0; echo $ORCH_INDEX $(cat local/conf) >> {}; ! grep -q bad local/conf",
        cluster.sandbox.path("reloads")
    );
    let data = "{{ configMap \"settings\" \"MODE\" }} {{ len (service \"db\") }}";
    let template = json!({"destination": "local/conf", "data": data, "onChange": {"action": "command", "command": ["/bin/sh", "-c", reload]}});
    let group = json!({"update": {"canaries": 1, "minHealthyTime": "100ms"}});
    let web = with(cluster.sleeper("web", 3), group, json!({"templates": [template]}));
    apply(&cluster, "--wait", &[&web, &config_map("settings", "first")])
        .await
        .unwrap();
    let processes = cluster.processes("web");

    let error = apply(&cluster, "--wait", &[&config_map("settings", "bad")])
        .await
        .unwrap_err();
    assert_has(
        &error,
        &[
            "the change to configmap/settings is halted",
            "task main failed to reload",
        ],
    );
    let offer = json!({"ports": [{"name": "sql"}], "services": [{"name": "db", "port": "sql"}]});
    apply(&cluster, "", &[&with(cluster.sleeper("db", 1), offer, json!({}))])
        .await
        .unwrap();
    until("all have heard of the service", async || {
        lines(&cluster, "reloads").len() == 4
    })
    .await;
    let mut reloads = lines(&cluster, "reloads");
    reloads.sort();
    assert_eq!(reloads, ["0 bad 0", "0 bad 1", "1 first 1", "2 first 1"]);

    apply(&cluster, "", &[&config_map("settings", "second")]).await.unwrap();
    why_says(
        &cluster,
        "web",
        "the canaries are healthy with the change to configmap/settings",
    )
    .await;
    assert_eq!(lines(&cluster, "reloads")[4..], ["0 second 1"]);
    say(&cluster, "rollout promote web").await;
    say(&cluster, "rollout status web").await;
    assert_eq!(
        lines(&cluster, "reloads")[4..],
        ["0 second 1", "1 second 1", "2 second 1"]
    );

    let mut keyless = config_map("settings", "");
    keyless["data"] = json!({"OTHER": "x"});
    assert_has(
        &apply(&cluster, "--wait", &[&keyless]).await.unwrap_err(),
        &["keeps what it has", "key \"MODE\""],
    );
    assert_eq!(cluster.processes("web"), processes);
}

#[tokio::test]
async fn a_slow_reload_that_breaks_a_check_reaches_one_instance() {
    let cluster = Cluster::with_agents(1).await;
    let script = "cp local/settings local/loaded; trap 'sleep 0.5; cp local/settings local/loaded' HUP; \
        sleep 900 & while kill -0 $!; do wait $!; done";
    let checks = [json!({"name": "loaded", "command": ["grep", "-q", "good", "local/loaded"], "interval": "3s"})];
    let group = json!({"checks": checks, "update": {"minHealthyTime": "100ms", "healthyDeadline": "8s"}});
    let templates = [reading("settings", json!({"action": "signal", "signal": "SIGHUP"}))];
    let web = with(cluster.job("web", 3, script), group, json!({"templates": templates}));
    apply(&cluster, "--wait", &[&web, &config_map("settings", "good")])
        .await
        .unwrap();
    let error = apply(&cluster, "--wait", &[&config_map("settings", "bad")])
        .await
        .unwrap_err();
    assert_has(&error, &["is halted", "check loaded fails"]);
    assert_eq!(
        wanted(&cluster, "web")
            .await
            .iter()
            .filter(|one| one.is_available())
            .count(),
        2
    );
}

#[tokio::test]
async fn a_signal_waits_until_its_task_is_ready_and_for_no_other_templates_splay() {
    let cluster = Cluster::with_agents(1).await;
    let cue = cluster.sandbox.path("cue");
    let notes = cluster.sandbox.path("notes");
    let script = format!(
        "until [ -e {cue} ]; do sleep 0.1; done; trap 'cat local/prompt >> {notes}; echo >> {notes}' HUP; touch local/up; \
        sleep 900 & while kill -0 $!; do wait $!; done"
    );
    let templates = [
        reading(
            "lazy",
            json!({"action": "command", "command": ["true"], "splay": "3000d", "atOnce": true}),
        ),
        reading(
            "prompt",
            json!({"action": "signal", "signal": "SIGHUP", "atOnce": true}),
        ),
    ];
    let checks = json!({"checks": [{"name": "up", "command": ["test", "-e", "local/up"], "interval": "100ms"}]});
    let web = with(cluster.job("web", 1, &script), checks, json!({"templates": templates}));
    apply(
        &cluster,
        "",
        &[&web, &config_map("lazy", "1"), &config_map("prompt", "1")],
    )
    .await
    .unwrap();
    until("it has started", async || cluster.starts("web") == 1).await;

    apply(&cluster, "", &[&config_map("lazy", "2"), &config_map("prompt", "2")])
        .await
        .unwrap();
    until("it has the files", async || {
        say(&cluster, "exec web -- cat local/lazy local/prompt").await == "22"
    })
    .await;
    std::fs::write(cue, "").unwrap();
    until("it is signalled", async || lines(&cluster, "notes") == ["2"]).await;
    apply(&cluster, "--wait", &[&config_map("prompt", "3")]).await.unwrap();
    until("it is signalled again", async || lines(&cluster, "notes") == ["2", "3"]).await;
    assert_eq!(cluster.starts("web"), 1);
}

#[tokio::test]
async fn jobs_that_restart_for_their_own_and_each_others_services_come_to_rest() {
    let cluster = Cluster::with_agents(1).await;
    let data = "{{ len (service \"left\") }}{{ len (service \"right\") }}";
    let job = |name: &str| {
        let group = json!({"ports": [{"name": "peer"}], "services": [{"name": name, "port": "peer"}], "update": {"maxParallel": 2}});
        let script = format!(
            "cat local/peers > {}$ORCH_INDEX; exec sleep 900",
            cluster.sandbox.path(name)
        );
        with(
            cluster.job(name, 2, &script),
            group,
            json!({"templates": [{"destination": "local/peers", "data": data}]}),
        )
    };
    apply(&cluster, "", &[&job("left"), &job("right")]).await.unwrap();
    until("all have started with all, and ask for no more", async || {
        let all = [wanted(&cluster, "left").await, wanted(&cluster, "right").await].concat();
        all.iter()
            .all(|one| one.is_available() && one.status.restart_request == one.status.restart_done)
            && ["left0", "left1", "right0", "right1"]
                .iter()
                .all(|file| lines(&cluster, file) == ["22"])
    })
    .await;
    let starts = cluster.starts("left") + cluster.starts("right");
    throughout(seconds(3), async || {
        assert_eq!(cluster.starts("left") + cluster.starts("right"), starts)
    })
    .await;
}

#[tokio::test]
async fn a_running_batch_task_restarts_for_a_changed_input_only_if_it_asks() {
    let cluster = Cluster::with_agents(1).await;
    let inputs = json!({"envFrom": [{"configMap": "settings"}], "templates": [reading("settings", json!({}))]});
    let quiet = with(batch(cluster.sleeper("quiet", 1)), json!({}), inputs);
    let inputs = json!({"templates": [reading("settings", json!({"action": "restart"}))]});
    let asking = with(batch(cluster.sleeper("asking", 1)), json!({}), inputs);
    apply(&cluster, "", &[&quiet, &asking, &config_map("settings", "1")])
        .await
        .unwrap();
    until("both have started", async || {
        cluster.starts("quiet") + cluster.starts("asking") == 2
    })
    .await;
    for (starts, mode) in [(2, "2"), (3, "3")] {
        apply(&cluster, "", &[&config_map("settings", mode)]).await.unwrap();
        until("one has restarted", async || cluster.starts("asking") == starts).await;
    }
    assert_eq!(
        (
            cluster.starts("quiet"),
            &*say(&cluster, "exec quiet -- cat local/settings").await
        ),
        (1, "1")
    );
}

#[tokio::test]
async fn a_crash_loop_shows_while_its_task_is_up_and_a_mended_input_ends_its_wait() {
    let cluster = Cluster::with_agents(1).await;
    let script = "[ $MODE = good ] && exec sleep 900; sleep 2; exit 3";
    let mut web = with(
        cluster.job("web", 1, script),
        json!({"restart": {"onExhausted": "wait"}}),
        json!({"envFrom": [{"configMap": "settings"}]}),
    );
    let prestart = json!({"name": "before", "lifecycle": "prestart", "command": ["true"]});
    web["spec"]["groups"][0]["tasks"]
        .as_array_mut()
        .unwrap()
        .insert(0, prestart);
    apply(&cluster, "", &[&web, &config_map("settings", "bad")])
        .await
        .unwrap();
    until("it has started a third time", async || cluster.starts("web") == 3).await;
    why_says(&cluster, "web", "keeps crashing: task main exited with code 3").await;
    assert_has(&say(&cluster, "get jobs").await, &["CrashLoop"]);
    assert!(!say(&cluster, "why web").await.contains("code 0"));
    until("it waits out the interval", async || {
        wanted(&cluster, "web").await[0]
            .status
            .message
            .contains("restarting after 29m")
    })
    .await;
    apply(&cluster, "--wait", &[&config_map("settings", "good")])
        .await
        .unwrap();
}
