//! The life of a job, from apply to delete.

use orch_api::{ConditionType, Job, JobType, Phase, Reason};

use crate::harness::*;

async fn apply(cluster: &Cluster, job: &Job) -> String {
    let file = cluster.sandbox.path("job.json");
    let manifest = serde_json::json!({"apiVersion": job.api_version, "kind": job.kind, "metadata": job.metadata, "spec": job.spec});
    std::fs::write(&file, manifest.to_string()).unwrap();
    cluster.orchctl(&["apply", "-f", &file]).await
}

#[tokio::test]
async fn applying_again_changes_nothing_and_scaling_restarts_nothing() {
    let cluster = Cluster::with_agents(2).await;
    assert!(
        apply(&cluster, &cluster.sleeper("web", 2))
            .await
            .ends_with("web created\n")
    );
    let first_two = cluster.running("web", 2).await;
    assert!(
        apply(&cluster, &cluster.sleeper("web", 2))
            .await
            .ends_with("web unchanged\n")
    );
    assert_eq!(
        cluster.admin.get::<Job>(&key("web")).await.unwrap().metadata.generation,
        1
    );

    assert!(
        apply(&cluster, &cluster.sleeper("web", 5))
            .await
            .ends_with("web configured\n")
    );
    assert!(cluster.running("web", 5).await.is_superset(&first_two));
    apply(&cluster, &cluster.sleeper("web", 1)).await;
    assert!(cluster.running("web", 1).await.is_subset(&first_two));
    assert_eq!(cluster.starts("web"), 5);
}

#[tokio::test]
async fn a_changed_command_replaces_every_task() {
    let cluster = Cluster::with_agents(1).await;
    apply(&cluster, &cluster.sleeper("web", 2)).await;
    let old = cluster.running("web", 2).await;
    apply(&cluster, &cluster.job("web", 2, "exec sleep 901")).await;
    until("the old tasks end", async || cluster.processes("web").is_disjoint(&old)).await;
    for pid in cluster.running("web", 2).await {
        assert_eq!(
            std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap(),
            "sleep\x00901\0"
        );
    }
    assert_eq!(cluster.starts("web"), 4);
}

#[tokio::test]
async fn deleting_a_job_stops_its_tasks_and_no_others() {
    let cluster = Cluster::with_agents(1).await;
    cluster.launch(&cluster.sleeper("doomed", 2)).await;
    let spared = cluster.launch(&cluster.sleeper("spared", 1)).await;
    assert!(cluster.orchctl(&["delete", "job", "doomed"]).await.contains("deleted"));
    until("its tasks end", async || cluster.processes("doomed").is_empty()).await;
    until("it is gone", async || {
        cluster.admin.get::<Job>(&key("doomed")).await.is_err()
    })
    .await;
    assert_eq!(cluster.processes("spared"), spared);
}

#[tokio::test]
async fn a_batch_job_completes_or_fails_with_its_exit_code() {
    let cluster = Cluster::with_agents(1).await;
    for (name, code, condition, phase) in [
        ("good", 0, ConditionType::Complete, Phase::Succeeded),
        ("bad", 7, ConditionType::Failed, Phase::Failed),
    ] {
        let mut job = cluster.job(name, 2, &format!("exit {code}"));
        job.spec.r#type = JobType::Batch;
        job.spec.groups[0].restart.attempts = 0;
        job.spec.groups[0].reschedule.attempts = Some(0);
        apply(&cluster, &job).await;
        cluster
            .orchctl(&[
                "wait",
                &format!("job/{name}"),
                &format!("--for=condition={condition:?}"),
            ])
            .await;
        let allocations = cluster.allocations(name).await;
        let ends: Vec<_> = allocations
            .iter()
            .map(|one| (one.status.phase, one.status.tasks[0].exit_code))
            .collect();
        assert_eq!(ends, [(phase, Some(code)); 2]);
        assert_eq!(cluster.starts(name), 2);
    }
}

#[tokio::test]
async fn a_job_that_does_not_fit_says_why_and_is_placed_when_a_node_joins() {
    let mut cluster = Cluster::with_agents(1).await;
    let mut job = cluster.sleeper("large", 1);
    job.spec.groups[0].tasks[0].resources.cpu = "6".parse().unwrap();
    apply(&cluster, &job).await;
    let why = eventually("the job says why it waits", async || {
        let job: Job = cluster.admin.get(&key("large")).await.unwrap();
        Some(job.status.conditions.get(ConditionType::Ready)?.message.clone())
    })
    .await;
    assert!(why.to_lowercase().contains("cpu"), "{why}");
    assert!(cluster.orchctl(&["describe", "job", "large"]).await.contains(&why));
    assert_eq!(cluster.phases("large").await, []);

    cluster.add_agent_on(Site::Loopback, "8").await;
    cluster.running("large", 1).await;
    assert_eq!(&*cluster.allocations("large").await[0].spec.node_name, "node-1");
}

#[tokio::test]
async fn a_bad_file_applies_none_of_its_documents() {
    let cluster = Cluster::with_agents(0).await;
    let document = |name: &str, field: &str| {
        let groups = format!("[{{name: main, {field}, tasks: [{{name: main, command: [/bin/true]}}]}}]");
        format!("---\napiVersion: orch.dev/v1\nkind: Job\nmetadata: {{name: {name}}}\nspec: {{groups: {groups}}}\n")
    };
    let file = cluster.sandbox.path("two-jobs.yaml");
    for mistake in ["cuont: 1", "count: 1000000", "count: 1, count: 2"] {
        std::fs::write(&file, document("good", "count: 1") + &document("bad", mistake)).unwrap();
        let complaint = run(cluster.orchctl_command(&["apply", "-f", &file])).await.unwrap_err();
        assert!(
            complaint.contains("two-jobs.yaml") && complaint.contains("count"),
            "{complaint}"
        );
        assert_eq!(refusal(cluster.admin.get::<Job>(&key("good")).await), Reason::NotFound);
    }
}
