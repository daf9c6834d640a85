//! What has finished stays finished.

use orch_api::{ConditionType, ControllerName, Phase};

use super::*;

#[tokio::test]
async fn finished_work_outlasts_scaling_and_the_deletion_of_its_allocations_with_no_scheduler() {
    let mut cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let spawn = |name: &ControllerName| cluster.spawn_controller(*name, name.as_str(), &[]);
    let mut controllers = Vec::from_iter(ControllerName::ALL.iter().map(spawn));
    cluster.add_agent().await;
    until("the cluster has its version", async || {
        say(&cluster, "cluster status").await.contains(orch_api::VERSION)
    })
    .await;
    let once = json!({"restart": {"attempts": 0}, "reschedule": {"attempts": 0}});
    let job = with(batch(cluster.job("report", 3, "[ $ORCH_INDEX != 1 ]")), once, json!({}));
    apply(&cluster, "", &[&job]).await.unwrap();
    let ends_with = async |succeeded, starts| {
        until("the job has ended", async || {
            let job: Job = cluster.admin.get(&key("report")).await.unwrap();
            job.is_observed()
                && job.status.conditions.is_true(ConditionType::Failed)
                && job.status.succeeded == succeeded
        })
        .await;
        assert_eq!(cluster.starts("report"), starts);
    };
    ends_with(2, 3).await;
    say(&cluster, "scale report 2").await;
    ends_with(1, 3).await;

    controllers[0].kill();
    say(&cluster, "delete allocations --all").await;
    say(&cluster, "scale report 4").await;
    controllers[0].start();
    ends_with(3, 4).await;
    say(&cluster, "run report").await;
    ends_with(3, 8).await;
}

#[tokio::test]
async fn work_that_is_evicted_during_its_poststop_task_is_not_done_again() {
    let cluster = Cluster::with_agents(2).await;
    let mut job = with(batch(cluster.job("report", 1, "true")), json!({}), json!({}));
    let cue = cluster.sandbox.path("cue");
    let script = format!("for n in $(seq 900); do [ -e {cue} ] && exit; sleep 0.1; done");
    let mut tidy = job["spec"]["groups"][0]["tasks"][0].clone();
    merge(
        &mut tidy,
        json!({"name": "tidy", "lifecycle": "poststop", "command": ["/bin/sh", "-c", script]}),
    );
    job["spec"]["groups"][0]["tasks"].as_array_mut().unwrap().push(tidy);
    apply(&cluster, "", &[&job]).await.unwrap();
    let tidying = eventually("it tidies", async || {
        cluster
            .allocations("report")
            .await
            .pop()
            .filter(|one| one.status.message.contains("poststop"))
    })
    .await;
    say(&cluster, &format!("evict {}", tidying.metadata.name)).await;
    why_says(&cluster, "report", "must stop before its successor starts").await;
    std::fs::write(cue, "").unwrap();
    cluster.job_turns("report", ConditionType::Complete).await;
    assert_eq!(cluster.phases("report").await, [Phase::Succeeded]);
}

#[tokio::test]
async fn work_that_was_placed_and_done_after_a_snapshot_is_not_done_again_after_its_restore() {
    let cluster = Cluster::with_agents(2).await;
    let cue = cluster.sandbox.path("cue");
    let job = batch(cluster.job(
        "report",
        4,
        &format!("for n in $(seq 900); do [ -e {cue} ] && exit; sleep 0.1; done"),
    ));
    apply(&cluster, "", &[&with(job, json!({"parallelism": 1}), json!({}))])
        .await
        .unwrap();
    until("the first has started", async || cluster.starts("report") == 1).await;
    let snapshot = cluster.save_snapshot("backup").await;
    std::fs::write(cue, "").unwrap();
    cluster.job_turns("report", ConditionType::Complete).await;

    cluster.restore_snapshot(&snapshot).await;
    let job = cluster.job_turns("report", ConditionType::Complete).await;
    assert_eq!(
        (
            job.status.succeeded,
            cluster.starts("report"),
            cluster.phases("report").await.len()
        ),
        (4, 4, 1)
    );
}
