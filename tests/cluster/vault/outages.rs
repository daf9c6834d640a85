//! What becomes of tasks while Vault will not serve them.

use orch_api::ConditionType;

use super::*;

#[tokio::test]
#[ignore = "needs vault"]
async fn while_vault_is_sealed_tasks_keep_what_they_have_and_new_ones_wait() {
    let mut cluster = Cluster::with_agents(1).await;
    let vault = cluster.add_vault().await;
    for job in ["old", "new", "stopped"] {
        vault.put(&format!("default/{job}"), json!({"key": job})).await;
    }
    let reader = |cluster: &Cluster, job| cluster.vault_reader(job, 1, &kv(&format!("secret/default/{job}"), "key"));
    cluster.launch(&reader(&cluster, "old")).await;
    cluster.launch(&reader(&cluster, "stopped")).await;
    let token = cluster.variable_of("old", "VAULT_TOKEN");

    vault.seal().await;
    cluster.admin.create(&reader(&cluster, "new")).await.unwrap();
    cluster.orchctl(&["delete", "job", "stopped"]).await;
    cluster
        .why_says("default", "new", "waiting for Vault: Vault says: Vault is sealed")
        .await;
    cluster.event_says("VaultFailing", "task main keeps what it has").await;
    cluster
        .why_says("default", "old", "old runs, but has trouble with Vault")
        .await;
    assert!(run(cluster.orchctl_command(&["doctor"])).await.is_err());
    cluster.agents[0].kill();
    cluster.agents[0].start();
    cluster.kill_tasks("spec.job=old").await;
    until("it has started again", async || cluster.starts("old") == 2).await;
    let restarted = cluster.running("old", 1).await;
    assert_eq!(cluster.values_given("default", "old"), ["old"; 2]);
    assert_eq!(cluster.variable_of("old", "VAULT_TOKEN"), token);

    vault.unseal().await;
    cluster.job_turns("new", ConditionType::Ready).await;
    until("the deleted job's token is revoked", async || vault.tokens().await == 2).await;
    cluster.why_says("default", "old", "old is ready").await;
    vault.put("default/old", json!({"renamed": "old"})).await;
    cluster.why_says("default", "old", "cannot render the template").await;
    assert_eq!(cluster.processes("old"), restarted);
}

#[tokio::test]
#[ignore = "needs vault"]
async fn a_rate_limit_delays_a_start_and_disturbs_nothing_that_runs() {
    let cluster = Cluster::with_agents(1).await;
    let vault = cluster.add_vault().await;
    vault.put("default/shop", json!({"key": "value"})).await;
    let first = cluster
        .launch(&cluster.vault_reader("shop", 1, &kv("secret/default/shop", "key")))
        .await;
    vault
        .write("sys/quotas/config", json!({"enable_rate_limit_response_headers": true}))
        .await;
    vault
        .write(
            "sys/quotas/rate-limit/few",
            json!({"path": "secret/", "rate": 1, "interval": "2s"}),
        )
        .await;
    cluster.orchctl(&["scale", "shop", "3"]).await;
    cluster.event_says("Waiting", "rate limit quota exceeded").await;
    vault
        .ask(&vault.root_token, "DELETE", "sys/quotas/rate-limit/few", None)
        .await
        .unwrap();
    assert!(cluster.running("shop", 3).await.is_superset(&first));
}

#[tokio::test]
#[ignore = "needs vault"]
async fn dead_tokens_are_replaced_in_their_files_at_once_and_restart_tasks_in_turn() {
    let cluster = Cluster::with_agents(1).await;
    let vault = cluster.add_vault().await;
    vault.put("default/shop", json!({"key": "value"})).await;
    let first = cluster
        .launch(&cluster.vault_reader("shop", 3, &kv("secret/default/shop", "key")))
        .await;
    cluster.job_turns("shop", ConditionType::Ready).await;
    cluster.orchctl(&["rollout", "pause", "shop"]).await;
    let works = async |token: String| vault.ask(&token, "GET", "auth/token/lookup-self", None).await.is_ok();
    vault.write("sys/leases/revoke-prefix/auth/jwt-orch", json!({})).await;
    until("the old token is dead", async || {
        !works(cluster.variable_of("shop", "VAULT_TOKEN")).await
    })
    .await;
    until("the file has a new one", async || {
        works(cluster.secret_file("shop", "vault-token")).await
    })
    .await;
    throughout(seconds(1), async || assert_eq!(cluster.processes("shop"), first)).await;

    cluster.orchctl(&["rollout", "resume", "shop"]).await;
    until("each has restarted", async || {
        assert!(cluster.processes("shop").len() >= 2);
        cluster.starts("shop") == 6
    })
    .await;
    cluster.running("shop", 3).await;
    assert!(works(cluster.variable_of("shop", "VAULT_TOKEN")).await);
}
