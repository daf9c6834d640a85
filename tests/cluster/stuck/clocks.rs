//! Wall clocks that are set, by faketime.

use super::*;

/// What has a process read its clock's offset from the file `clock`.
fn faked(sandbox: &Sandbox) -> String {
    set_clock(sandbox, "+0");
    // faketime leaves files in /dev/shm when it is killed.
    format!(
        "mount -t tmpfs tmpfs /dev/shm
        export LD_PRELOAD=$(faketime -m -f +0 printenv LD_PRELOAD) FAKETIME_TIMESTAMP_FILE={}
        export FAKETIME_CACHE_DURATION=1 FAKETIME_DONT_FAKE_MONOTONIC=1 NO_FAKE_STAT=1",
        sandbox.path("clock")
    )
}

fn set_clock(sandbox: &Sandbox, offset: &str) {
    fs::write(sandbox.path("clock.new"), format!("{offset}\n")).unwrap();
    fs::rename(sandbox.path("clock.new"), sandbox.path("clock")).unwrap();
}

async fn is_seen_off_by(cluster: &Cluster, offset: i64) {
    until("the offset shows", async || {
        (node(cluster, "node-0").await.status.clock_ahead_seconds - offset).abs() < 5
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root and faketime"]
async fn a_server_whose_clock_is_set_passes_no_deadline_and_goes_on_launching() {
    let mut sandbox = Sandbox::new();
    sandbox.wrap_orch("faked", &faked(&sandbox));
    let mut cluster = Cluster::start_in(sandbox, Plan::embedded(&["server"])).await;
    cluster.sandbox.orch = ORCH.into();
    cluster.add_agent().await;
    let pin = json!({"constraints": [{"attribute": "node.name", "value": "node-0"}]});
    let pinned = cluster
        .launch(&amend(cluster.sleeper("pinned", 1), pin, json!({})))
        .await;
    cluster.add_agent().await;
    let mut cron = batch(cluster.job("cron", 1, "true"));
    cron.spec.periodic = serde_json::from_value(json!({"schedules": ["* * * * * *"]})).unwrap();
    cluster.admin.create(&cron).await.unwrap();
    cluster
        .orchctl(&["drain", "node-0", "--deadline", "30m", "--wait=false"])
        .await;
    until("the drain has begun", async || {
        cluster.allocations("pinned").await[0].spec.eviction.is_some()
    })
    .await;

    for (offset, seconds) in [("+1d", -86_400), ("-1d", 86_400)] {
        set_clock(&cluster.sandbox, offset);
        is_seen_off_by(&cluster, seconds).await;
        cluster
            .orchctl(&["label", "node/node-0", &format!("touched{seconds}=yes")])
            .await;
        let launches = cluster.starts("cron");
        until("it launches again", async || cluster.starts("cron") > launches + 1).await;
        assert_eq!(cluster.processes("pinned"), pinned);
    }
    cluster.orchctl(&["drain", "node-0", "--deadline", "2s"]).await;
    assert!(cluster.processes("pinned").is_empty());
}

#[tokio::test]
#[ignore = "needs root and faketime"]
async fn a_node_whose_clock_is_set_keeps_its_timeouts_and_doctor_names_it() {
    let mut cluster = Cluster::with_agents(0).await;
    let setup = faked(&cluster.sandbox);
    add_wrapped_agent(&mut cluster, &setup, &[]).await;
    let limited = |name, timeout| {
        batch(amend(
            cluster.sleeper(name, 1),
            json!({"timeout": timeout, "reschedule": {"attempts": 0}}),
            json!({}),
        ))
    };
    let long = cluster.launch(&limited("long", "30m")).await;
    set_clock(&cluster.sandbox, "+1h");
    is_seen_off_by(&cluster, 3600).await;
    let mut doctor = cluster.orchctl_command(&["doctor"]);
    let said = String::from_utf8(doctor.output().unwrap().stdout).unwrap();
    assert!(
        said.contains("the node node-0 is 3") && said.contains("s ahead"),
        "{said}"
    );

    cluster.launch(&limited("short", "5s")).await;
    set_clock(&cluster.sandbox, "-1h");
    cluster.job_turns("short", ConditionType::Failed).await;
    assert_eq!(cluster.processes("long"), long);
}
