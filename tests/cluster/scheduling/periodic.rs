//! Periodic jobs, and dependencies between jobs.

use orch_api::{ControllerName, JobType, Overlap, Periodic, Time};

use super::*;

fn periodic(cluster: &Cluster, schedule: &str, overlap: Overlap, script: &str) -> Job {
    let mut job = cluster.job("report", 1, script);
    job.spec.r#type = JobType::Batch;
    job.spec.periodic = Some(Periodic {
        schedules: vec![schedule.into()],
        overlap,
        ..Periodic::default()
    });
    job
}

#[tokio::test]
async fn each_instant_is_launched_once_though_the_controller_is_killed() {
    let mut cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let _others = [
        ControllerName::Scheduler,
        ControllerName::HeartbeatExpiry,
        ControllerName::NodeLifecycle,
    ]
    .map(|controller| cluster.spawn_controller(controller, controller.as_str(), &[]));
    let mut launcher = cluster.spawn_controller(ControllerName::Periodic, "periodic", &[]);
    cluster.add_agent().await;
    let journal = cluster.sandbox.path("launches");
    let job = periodic(
        &cluster,
        "* * * * * *",
        Overlap::Allow,
        &format!("echo $ORCH_JOB >> {journal}"),
    );
    cluster.admin.create(&job).await.unwrap();
    let instants = || {
        let text = std::fs::read_to_string(&journal).unwrap_or_default();
        let mut instants: Vec<u64> = text
            .lines()
            .map(|line| line["report-".len()..].parse().unwrap())
            .collect();
        instants.sort_unstable();
        instants
    };
    until("it has launched twice", async || instants().len() >= 2).await;

    launcher.kill();
    until("the user is told", async || {
        say(&cluster, "why report")
            .await
            .contains("periodic controller is behind")
    })
    .await;
    launcher.start();
    let first = instants()[0];
    let last = Time::now().since(Time::default()).as_secs() + 1;
    until("every instant has run", async || {
        (first..=last).all(|instant| instants().contains(&instant))
    })
    .await;
    say(&cluster, "stop report").await;
    let all = instants();
    assert!(
        all.is_sorted_by(|one, next| one < next),
        "an instant ran twice: {all:?}"
    );
    assert!(!say(&cluster, "events").await.contains("LaunchSkipped"));
}

#[tokio::test]
async fn a_periodic_job_runs_on_demand_and_a_dependent_job_waits_and_a_cycle_is_refused() {
    let cluster = Cluster::with_agents(1).await;
    let job = periodic(&cluster, "0 0 29 2 *", Overlap::Forbid, "echo counted; exec sleep 900");
    assert_has(
        &say(&cluster, &format!("plan -f {}", file(&cluster, &job))).await,
        &["launched now", "1 would start"],
    );
    cluster.admin.create(&job).await.unwrap();
    assert_has(
        &say(&cluster, "why report").await,
        &["on its schedule", "-02-29T00:00:00Z (in ", "not launched yet"],
    );
    assert_has(&complaint(&cluster, "logs report").await, &["has not launched yet"]);
    assert_has(&say(&cluster, "run report").await, &["/report-run1 launched"]);
    until("its log is there", async || {
        attempt(&cluster, "logs report")
            .await
            .is_ok_and(|log| log == "counted\n")
    })
    .await;
    assert_has(&complaint(&cluster, "run report").await, &["skipped the launch"]);
    assert_has(
        &say(&cluster, "why report").await,
        &["Last launch: report-run1", "`overlap` is `forbid`"],
    );
    assert_has(
        &say(&cluster, "describe job report").await,
        &["0 0 29 2 * (UTC)", "report-run1"],
    );

    let depending = |name, on: &str| {
        let mut job = cluster.sleeper(name, 1);
        job.spec.depends_on = serde_json::from_value(json!([{"job": on}])).unwrap();
        job
    };
    cluster.admin.create(&depending("web", "api")).await.unwrap();
    cluster.admin.create(&depending("api", "migrate")).await.unwrap();
    let cycle = complaint(
        &cluster,
        &format!("apply -f {}", file(&cluster, &depending("migrate", "web"))),
    )
    .await;
    assert_has(
        &cycle,
        &["makes a cycle: migrate -> web -> api -> migrate", "Nothing was changed"],
    );
    until("the whole chain is explained", async || {
        say(&cluster, "why web")
            .await
            .contains("api, which is waiting: waiting for the job migrate, which does not")
    })
    .await;
    let mut migrate = cluster.job("migrate", 1, "true");
    migrate.spec.r#type = JobType::Batch;
    assert_has(
        &say(&cluster, &format!("apply --wait -f {}", file(&cluster, &migrate))).await,
        &["is complete"],
    );
    assert_has(&say(&cluster, "rollout status web").await, &["/web is ready"]);
    say(&cluster, "run migrate").await;
    say(&cluster, "rollout status migrate").await;
    assert_eq!(cluster.starts("migrate"), 2);
}
