//! Waits that would have no end, were it not for a rule of their own.

use orch_api::{Binary, ControllerName, Secret};

use super::*;

async fn create_login(cluster: &Cluster) {
    let data = [("KEY".into(), Binary("one".into()))].into();
    cluster
        .admin
        .create(&Secret {
            metadata: named("login"),
            data,
            ..Secret::default()
        })
        .await
        .unwrap();
}

#[tokio::test]
async fn a_periodic_job_runs_once_it_is_mended() {
    let cluster = Cluster::with_agents(1).await;
    create_login(&cluster).await;
    let mut tick = batch(amend(
        cluster.job("tick", 1, "true"),
        json!({}),
        json!({"envFrom": [{"secret": "lgoin"}]}),
    ));
    tick.spec.periodic = serde_json::from_value(json!({"schedules": ["* * * * * *"]})).unwrap();
    let sidecar = json!({"name": "proxy", "lifecycle": "sidecar", "command": ["sleep", "900"]});
    tick.spec.groups[0].tasks.push(serde_json::from_value(sidecar).unwrap());
    cluster.admin.create(&tick).await.unwrap();
    let is_up = |one: &Allocation| one.status.tasks.iter().any(|task| task.pid.is_some());
    until("the sidecar runs", async || {
        cluster
            .admin
            .list::<Allocation>("", "", "")
            .await
            .unwrap()
            .iter()
            .any(is_up)
    })
    .await;
    until("why names the way out", async || {
        cluster
            .orchctl(&["why", "tick"])
            .await
            .contains("if the job is changed")
    })
    .await;
    let mend = r#"[{"op": "replace", "path": "/spec/groups/0/tasks/0/envFrom/0/secret", "value": "login"}]"#;
    let request = orch_client::Request::new(http::Method::PATCH, orch_api::Kind::Job.path(&key("tick")));
    cluster
        .admin
        .send(
            request
                .header("content-type", "application/json-patch+json")
                .bytes(mend),
        )
        .await
        .unwrap();
    until("it runs", async || cluster.starts("tick") > 0).await;
}

#[tokio::test]
async fn a_poststop_task_whose_secret_is_gone_frees_the_port() {
    let cluster = Cluster::with_agents(1).await;
    let ports = json!({"ports": [{"name": "web", "static": Site::Loopback.listen_address(8080).port()}]});
    let mut old = amend(cluster.sleeper("old", 1), ports.clone(), json!({}));
    let tidy = json!({"name": "tidy", "lifecycle": "poststop", "command": ["true"], "envFrom": [{"secret": "gone"}]});
    old.spec.groups[0].tasks.push(serde_json::from_value(tidy).unwrap());
    cluster.launch(&old).await;
    cluster.orchctl(&["stop", "old"]).await;
    cluster
        .launch(&amend(cluster.sleeper("new", 1), ports, json!({})))
        .await;
    let message = &cluster.allocations("old").await[0].status.tasks[1].message;
    assert!(
        message.contains("gave up waiting") && message.contains("gone"),
        "{message}"
    );
}

#[tokio::test]
async fn with_no_rescheduler_a_service_is_restarted_in_place_and_with_one_it_is_replaced() {
    let mut cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let others = ControllerName::ALL
        .iter()
        .filter(|name| **name != ControllerName::Rescheduler);
    let _others = Vec::from_iter(others.map(|name| cluster.spawn_controller(*name, name.as_str(), &[])));
    cluster.add_agent().await;
    let policies = json!({"restart": {"attempts": 0}, "reschedule": {"delay": "1s"}});
    let first = cluster
        .launch(&amend(cluster.sleeper("web", 1), policies, json!({})))
        .await;
    for pid in &first {
        send_signal(*pid, Signal::KILL);
    }
    until("it is restarted", async || cluster.starts("web") == 2).await;
    assert_eq!(cluster.phases("web").await, [Phase::Running]);

    let _rescheduler = cluster.spawn_controller(ControllerName::Rescheduler, "rescheduler", &[]);
    until("it is replaced", async || {
        cluster
            .processes("web")
            .iter()
            .for_each(|pid| send_signal(*pid, Signal::KILL));
        cluster.allocations("web").await.len() > 1
    })
    .await;
}

#[tokio::test]
async fn batch_work_runs_once_though_its_supervisor_is_killed() {
    let mut cluster = Cluster::with_agents(1).await;
    let steady = cluster.launch(&cluster.sleeper("steady", 1)).await;
    let waiting = |name: &str| {
        batch(cluster.job(
            name,
            1,
            &format!("until [ -e {} ]; do sleep 0.1; done", cluster.sandbox.path(name)),
        ))
    };
    start(&cluster, &waiting("seen")).await;
    let unseen = start(&cluster, &waiting("unseen")).await.status.tasks[0].pid.unwrap();
    cluster.agents[0].kill();
    send_signal(parent_of(*steady.first().unwrap()), Signal::KILL);
    fs::write(cluster.sandbox.path("unseen"), "").unwrap();
    until("one ends with nothing to see it", async || !is_alive(unseen)).await;
    cluster.agents[0].start();
    cluster.job_turns("unseen", ConditionType::Failed).await;
    assert!(
        cluster
            .orchctl(&["why", "unseen"])
            .await
            .contains("may have done its work, and is not tried again")
    );

    fs::write(cluster.sandbox.path("seen"), "").unwrap();
    until("the other ends", async || {
        cluster.phases("seen").await.iter().all(|phase| phase.is_finished())
    })
    .await;
    assert_eq!((cluster.starts("seen"), cluster.starts("unseen")), (1, 1));
    // Others may be forbidden to trace it.
    assert!(!rustix::process::geteuid().is_root() || cluster.phases("seen").await == [Phase::Succeeded]);
}

#[tokio::test]
async fn why_says_when_no_scheduler_has_seen_an_instance_end() {
    let mut cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let mut all = Vec::from_iter(
        ControllerName::ALL
            .iter()
            .map(|name| (*name, cluster.spawn_controller(*name, name.as_str(), &[]))),
    );
    cluster.add_agent().await;
    cluster
        .launch(&batch(amend(
            cluster.sleeper("work", 1),
            json!({"restart": {"attempts": 0}}),
            json!({}),
        )))
        .await;
    until("it is counted", async || {
        cluster.orchctl(&["get", "jobs"]).await.contains("Running")
    })
    .await;
    assert!(!cluster.orchctl(&["why", "work"]).await.contains("out of date"));
    all.retain(|(name, _)| *name != ControllerName::Scheduler);
    until("why says so", async || {
        cluster
            .processes("work")
            .iter()
            .for_each(|pid| send_signal(*pid, Signal::KILL));
        cluster.orchctl(&["why", "work"]).await.contains("out of date")
    })
    .await;
}
