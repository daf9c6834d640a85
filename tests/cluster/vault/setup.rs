//! `orchctl vault`.

use super::*;

#[tokio::test]
#[ignore = "needs vault"]
async fn the_printed_script_does_what_apply_does_and_neither_takes_over_another_auth_method() {
    let cluster = Cluster::with_agents(1).await;
    let vault = VaultServer::start(&cluster.sandbox).await;
    let orchctl = async |arguments: &[&str]| run(vault.administering(cluster.orchctl_command(arguments))).await;
    let shell = async |script: &str| {
        let mut command = cluster.sandbox.command("sh");
        command.args(["-c", script]);
        run(vault.administering(command)).await
    };
    vault.write("sys/auth/theirs", json!({"type": "jwt"})).await;
    let error = orchctl(&["vault", "setup", "--auth-path", "theirs", "--apply"])
        .await
        .unwrap_err();
    assert!(error.contains("made by something else"), "{error}");
    let script = orchctl(&["vault", "setup", "--auth-path", "theirs"]).await.unwrap();
    assert!(shell(&script).await.unwrap_err().contains("already in use"));

    let url = format!("https://localhost:{}", cluster.servers[0].address.port());
    let printed = shell(&orchctl(&["vault", "setup", "--cluster-url", &url]).await.unwrap())
        .await
        .unwrap();
    let manifest = cluster.sandbox.path("object.json");
    std::fs::write(&manifest, &printed[printed.find('{').unwrap()..]).unwrap();
    cluster.orchctl(&["apply", "-f", &manifest]).await;
    vault.put("default/shop", json!({"key": "value"})).await;
    cluster
        .launch(&cluster.vault_reader("shop", 1, &kv("secret/default/shop", "key")))
        .await;

    let settings = async || {
        let mut all = Vec::new();
        for path in [
            "auth/jwt-orch/config",
            "auth/jwt-orch/role/workloads",
            "sys/policies/acl/jwt-orch-workloads",
        ] {
            all.push(vault.ask(&vault.root_token, "GET", path, None).await.unwrap()["data"].take());
        }
        all
    };
    let before = settings().await;
    orchctl(&["vault", "setup", "--apply"]).await.unwrap();
    assert_eq!(settings().await, before);

    for (flags, words) in [(["-n", "typo"], "not found"), (["--policy", "typo"], "no policy typo")] {
        let arguments = [&["vault", "role", "more", "--policy", "default", "--apply"], &flags[..]].concat();
        assert!(orchctl(&arguments).await.unwrap_err().contains(words), "{flags:?}");
    }
    // To a cluster with no Vault object and another address, the auth method is a stranger's.
    cluster.orchctl(&["delete", "vault", "default"]).await;
    let error = orchctl(&["vault", "setup", "--apply"]).await.unwrap_err();
    assert!(error.contains("trusts the cluster at https://localhost"), "{error}");
    let script = orchctl(&["vault", "setup"]).await.unwrap();
    assert!(shell(&script).await.unwrap_err().contains("trusts another cluster"));
}
