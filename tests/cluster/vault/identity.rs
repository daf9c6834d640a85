//! The agent's side of a task's `identity`.

use super::*;

#[tokio::test]
async fn an_identity_is_renewed_in_place_and_kept_while_the_api_is_away() {
    let mut cluster = Cluster::with_agents(1).await;
    let identity = json!({"identity": {"audience": ["sts.example"], "ttl": "10s"}});
    let job = amend(
        cluster.sleeper("shop", 1),
        json!({"restart": {"delay": "100ms"}}),
        identity,
    );
    let first = cluster.launch(&job).await;
    assert_eq!(cluster.variable_of("shop", "KUBECONFIG"), "");
    let is_renewed = async |cluster: &Cluster| {
        let old = cluster.secret_file("shop", "identity.jwt");
        until("it is renewed", async || {
            cluster.secret_file("shop", "identity.jwt") != old
        })
        .await;
    };
    is_renewed(&cluster).await;
    cluster.agents[0].kill();
    cluster.agents[0].start();
    is_renewed(&cluster).await;
    assert_eq!(cluster.processes("shop"), first);

    cluster.servers[0].process.kill();
    send_signal(*first.first().unwrap(), Signal::KILL);
    until("it runs again", async || {
        cluster.starts("shop") == 2 && cluster.processes("shop").len() == 1
    })
    .await;
    let kept = cluster.secret_file("shop", "identity.jwt");
    cluster.start_servers().await;
    until("it is renewed", async || {
        cluster.secret_file("shop", "identity.jwt") != kept
    })
    .await;
    cluster.assert_nowhere(&[kept.rsplit('.').next().unwrap()]).await;
}

#[tokio::test]
async fn a_task_runs_orchctl_with_the_rights_of_its_binding() {
    let cluster = Cluster::with_agents(1).await;
    // Tasks may not see where the programs were built.
    let orchctl = cluster.sandbox.path("orchctl");
    let mut copy = cluster.sandbox.command("cp");
    copy.args([ORCHCTL, &orchctl]);
    run(copy).await.unwrap();
    let said = cluster.sandbox.path("said");
    let script = format!("until {orchctl} get jobs >> {said} 2>&1; do sleep 0.2; done; exec sleep 900");
    let task = json!({"identity": {}, "resources": {"memory": "512Mi"}});
    cluster
        .admin
        .create(&amend(cluster.job("bot", 1, &script), json!({}), task))
        .await
        .unwrap();
    let says = |words| std::fs::read_to_string(&said).is_ok_and(|text| text.contains(words));
    until("it is refused", async || says("job:default:bot")).await;

    let binding = json!({"metadata": named("bot"), "role": "viewer", "users": ["job:default:bot"]});
    cluster
        .admin
        .create::<orch_api::RoleBinding>(&serde_json::from_value(binding).unwrap())
        .await
        .unwrap();
    until("it lists the jobs", async || says("NAME")).await;
}
