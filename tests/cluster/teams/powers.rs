//! A job with a power, and a developer who lacks the right to it.

use orch_api::{ConditionType, Node, ObjectKey};

use super::*;

#[tokio::test]
#[ignore = "needs kubectl"]
async fn every_way_to_such_a_job_is_shut_until_the_role_in_the_refusal_is_applied() {
    let cluster = Cluster::with_agents(1).await;
    let boss = Person::new(&cluster, "boss", "admin", "default").await;
    let dev = Person::new(&cluster, "dev", "developer", "default").await;
    let mut job = sleeper(&cluster, "web", json!({"tolerations": [{"key": "gpu"}]}));
    job["spec"]["priority"] = 60.into();
    job["spec"]["groups"][0]["tasks"][0]["envFrom"] = json!([{"configMap": "env"}]);
    boss.orchctl("create configmap env --from-literal A=1").await.unwrap();
    boss.apply(&job).await.unwrap();
    cluster.running("web", 1).await;
    let instance = cluster.allocations("web").await.remove(0).metadata.name;

    job["spec"]["groups"][0]["count"] = 2.into();
    let file = dev.manifest(&job);
    let kubectl = async |words: &str| {
        let mut command = cluster.sandbox.command("kubectl");
        command.args(["--kubeconfig", &dev.kubeconfig]).args(words.split(' '));
        run(command).await
    };
    let mut refusals = Vec::new();
    for words in [
        &format!("apply -f {file}"),
        &format!("plan -f {file}"),
        "scale web 2",
        "rollout restart web",
        "exec web -- true",
        &format!("evict {instance}"),
    ] {
        refusals.push(dev.orchctl(words).await.expect_err(words));
    }
    for words in [
        &format!("exec {instance} -- true"),
        &format!("apply --server-side --force-conflicts -f {file}"),
        "scale job web --replicas 2",
        r#"patch configmap env -p {"data":{"A":"2"}}"#,
    ] {
        refusals.push(kubectl(words).await.expect_err(words));
    }
    assert!(
        refusals.iter().all(|refusal| refusal.contains("\nkind: Role\n")),
        "{refusals:#?}"
    );
    assert!(kubectl("auth can-i use taints/gpu").await.is_err());
    dev.orchctl("logs web").await.unwrap();

    let printed = cluster.sandbox.path("printed.yaml");
    for refusal in [&refusals[0], refusals.last().unwrap()] {
        std::fs::write(&printed, &refusal[refusal.find("\n---\n").unwrap()..]).unwrap();
        assert!(dev.orchctl(&format!("apply -f {printed}")).await.is_err());
        cluster.orchctl(&["apply", "-f", &printed]).await;
    }
    dev.apply(&job).await.unwrap();
    dev.orchctl(&format!("exec {instance} -- true")).await.unwrap();
    assert_eq!(kubectl("auth can-i use taints/gpu").await.unwrap(), "yes\n");
    job["spec"]["priority"] = 61.into();
    assert!(dev.apply(&job).await.unwrap_err().contains("the priority 61"));
}

#[tokio::test]
async fn a_job_that_rests_on_allow_user_waits_for_that_agent() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.add_agent_with(&["--allow-privileged"]).await;
    cluster.add_agent_with(&["--allow-user", "default/nobody"]).await;
    let cordon = json!({"spec": {"unschedulable": true}});
    cluster
        .admin
        .patch::<Node>(&ObjectKey::global("node-1"), &cordon)
        .await
        .unwrap();
    let dev = Person::new(&cluster, "dev", "developer", "default").await;
    let mut job = sleeper(&cluster, "web", json!({}));
    job["spec"]["groups"][0]["tasks"][0]["user"] = "nobody".into();
    dev.apply(&job).await.unwrap();
    let why = dev.orchctl("why web").await.unwrap();
    assert!(
        why.contains("--allow-user default/nobody") && cluster.allocations("web").await.is_empty(),
        "{why}"
    );
    cluster.orchctl(&["uncordon", "node-1"]).await;
    until("it is placed", async || {
        cluster
            .allocations("web")
            .await
            .iter()
            .any(|it| &*it.spec.node_name == "node-1")
    })
    .await;
}

#[tokio::test]
async fn a_periodic_job_launches_whoever_lacks_its_rights() {
    let cluster = Cluster::with_agents(1).await;
    let dev = Person::new(&cluster, "dev", "developer", "default").await;
    let mut job = cluster.job("report", 1, "true");
    job.spec.r#type = orch_api::JobType::Batch;
    job.spec.priority = 70;
    job.spec.periodic = serde_json::from_value(json!({"schedules": ["@yearly"]})).unwrap();
    cluster.admin.create(&job).await.unwrap();
    assert!(dev.orchctl("run report").await.unwrap_err().contains("the priority 70"));
    cluster.orchctl(&["run", "report"]).await;
    cluster.job_turns("report-run1", ConditionType::Complete).await;
    assert!(
        dev.orchctl("run report-run1")
            .await
            .unwrap_err()
            .contains("the priority 70")
    );
    dev.orchctl("stop report").await.unwrap();
    dev.orchctl("delete job report").await.unwrap();
}
