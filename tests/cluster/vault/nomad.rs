//! A Vault that was prepared for Nomad.

use super::*;

#[tokio::test]
#[ignore = "needs root, vault and nomad"]
async fn a_vault_that_nomad_has_set_up_serves_a_task_under_its_role_and_policy() {
    let cluster = Cluster::with_agents(1).await;
    let vault = VaultServer::start(&cluster.sandbox).await;
    let authority = cluster.sandbox.path("cluster.crt");
    std::fs::write(&authority, cluster.admin.config().authority_pem()).unwrap();
    let keys = format!("{}/.well-known/jwks.json", cluster.servers[0].url());
    let mut nomad = cluster.sandbox.command("unshare");
    nomad.args([
        "--net",
        "nomad",
        "setup",
        "vault",
        "-y",
        "-jwks-url",
        &keys,
        "-jwks-ca-file",
        &authority,
    ]);
    nomad
        .env("VAULT_ADDR", format!("unix://{}", vault.socket))
        .env("VAULT_TOKEN", &vault.root_token);
    run(nomad).await.unwrap();

    let trusted = std::fs::read_to_string(&vault.authority).unwrap();
    let spec = json!({"address": vault.address, "caCertificate": trusted, "authPath": "jwt-nomad"});
    let object: Vault = serde_json::from_value(json!({"metadata": {"name": "default"}, "spec": spec})).unwrap();
    cluster.admin.create(&object).await.unwrap();
    vault.put("default/shop/config", json!({"key": "as in Nomad"})).await;
    cluster
        .launch(&cluster.vault_reader("shop", 1, &kv("secret/data/default/shop/config", "key")))
        .await;
    assert_eq!(cluster.values_given("default", "shop"), ["as in Nomad"]);
    let token = cluster.variable_of("shop", "VAULT_TOKEN");
    let about = vault.ask(&token, "GET", "auth/token/lookup-self", None).await.unwrap();
    assert_eq!(about["data"]["policies"], json!(["default", "nomad-workloads"]));

    // A launch reads what its parent may.
    vault.put("default/nightly", json!({"key": "the parent's"})).await;
    let mut nightly = cluster.vault_reader("nightly", 1, &kv("secret/data/default/nightly", "key"));
    make_batch(&mut nightly);
    nightly.spec.periodic = serde_json::from_value(json!({"schedules": ["0 0 1 1 *"]})).unwrap();
    cluster.admin.create(&nightly).await.unwrap();
    cluster.orchctl(&["run", "nightly"]).await;
    until("the launch runs", async || cluster.processes("nightly").len() == 1).await;
    assert_eq!(cluster.variable_of("nightly", "VALUE"), "the parent's");
}
