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

#[tokio::test]
#[ignore = "needs vault"]
async fn tasks_log_in_through_a_rotation_of_the_authority_and_a_restore() {
    let cluster = Cluster::with_agents(1).await;
    let mut vault = cluster.add_vault().await;
    let reader = |job| {
        let job = cluster.vault_reader(job, 1, &kv(&format!("secret/default/{job}"), "key"));
        amend(job, json!({}), json!({"identity": {"ttl": "10s"}}))
    };
    for job in ["before", "after", "restored"] {
        vault.put(&format!("default/{job}"), json!({"key": job})).await;
    }
    let first = cluster.launch(&reader("before")).await;
    let kubeconfig = cluster.secret_file("before", "kubeconfig");
    let mut rotate = cluster.sandbox.command(ORCH);
    rotate.args(["root-key", "rotate", &cluster.servers[0].file("root.key"), "--all"]);
    run(rotate).await.unwrap();
    until("the task has the new authority", async || {
        cluster.secret_file("before", "kubeconfig") != kubeconfig
    })
    .await;

    // Vault must now fetch the keys again, and knows only the old authority.
    vault.crash_and_return().await;
    cluster.launch(&reader("after")).await;
    cluster.restore_snapshot(&cluster.save_snapshot("snapshot").await).await;
    until("the API is back", async || cluster.last_restore().await.is_some()).await;
    cluster.launch(&reader("restored")).await;
    let identity = cluster.secret_file("before", "identity.jwt");
    until("it is renewed", async || {
        cluster.secret_file("before", "identity.jwt") != identity
    })
    .await;
    assert_eq!((cluster.processes("before"), vault.tokens().await), (first, 3));
}
