//! Vault as the provider. It has TLS, and insists on PKCE for a client without a secret.

use super::*;
use crate::vault::server::VaultServer;

/// Returns the client's id, and a Vault token of `ann`, who is in the group `shop`.
async fn prepare(vault: &VaultServer) -> (Value, String) {
    vault.write("sys/auth/userpass", json!({"type": "userpass"})).await;
    let password = json!({"password": "of-this-test"});
    vault.write("auth/userpass/users/ann", password.clone()).await;
    let ann = vault
        .ask("", "PUT", "auth/userpass/login/ann", Some(&password))
        .await
        .unwrap()["auth"]
        .take();
    let entity = ann["entity_id"].as_str().unwrap();
    let email = json!({"metadata": {"email": "ann@example.com"}});
    vault.write(&format!("identity/entity/id/{entity}"), email).await;
    vault
        .write("identity/group", json!({"name": "shop", "member_entity_ids": [entity]}))
        .await;
    for (scope, source) in [("email", "metadata.email"), ("groups", "groups.names")] {
        let template = format!(r#"{{"{scope}": {{{{identity.entity.{source}}}}}}}"#);
        vault
            .write(&format!("identity/oidc/scope/{scope}"), json!({"template": template}))
            .await;
    }
    let provider =
        json!({"issuer": vault.address, "allowed_client_ids": ["*"], "scopes_supported": ["email", "groups"]});
    vault.write("identity/oidc/provider/default", provider).await;
    let client =
        json!({"client_type": "public", "assignments": ["allow_all"], "redirect_uris": ["http://127.0.0.1/callback"]});
    vault.write("identity/oidc/client/orch", client).await;
    let mut client = vault
        .ask(&vault.root_token, "GET", "identity/oidc/client/orch", None)
        .await
        .unwrap();
    (
        client["data"]["client_id"].take(),
        ann["client_token"].as_str().unwrap().into(),
    )
}

#[tokio::test]
#[ignore = "needs vault and curl"]
async fn orchctl_signs_in_through_vault_once_its_authority_is_trusted() {
    let cluster = Cluster::with_agents(0).await;
    let vault = VaultServer::start(&cluster.sandbox).await;
    let (client_id, ann) = prepare(&vault).await;
    let issuer = format!("{}/v1/identity/oidc/provider/default", vault.address);
    trust(&cluster, &issuer, json!({"clientId": client_id})).await;
    status_says(&cluster, Some("certificate")).await;
    let authority = json!({"spec": {"caCertificate": std::fs::read_to_string(&vault.authority).unwrap()}});
    cluster
        .admin
        .patch::<IdentityProvider>(&ObjectKey::global("corp"), &authority)
        .await
        .unwrap();

    hand_out_kubeconfig(&cluster).await;
    let command = as_person(&cluster, ORCHCTL, "login --no-browser");
    let mut login = Process::spawn(&cluster.sandbox, Site::Loopback, "login", command);
    login.prints("Open this link").await;
    // This build has no pages, so the test does what Vault's would.
    let output = login.output();
    let (_, query) = output.lines().next().unwrap().split_once('?').unwrap();
    let granted = vault
        .ask(
            &ann,
            "GET",
            &format!("identity/oidc/provider/default/authorize?{query}"),
            None,
        )
        .await
        .unwrap();
    let (_, back) = form_urlencoded::parse(query.as_bytes())
        .find(|(name, _)| name == "redirect_uri")
        .unwrap();
    let [code, state] = ["code", "state"].map(|name| granted[name].as_str().unwrap());
    let page = run(as_person(
        &cluster,
        "curl",
        &format!("-qs {back}?code={code}&state={state}"),
    ))
    .await;
    has(&page.unwrap(), "signed in to orch as corp:ann@example.com");
    assert!(login.exit().await.success());

    vault.seal().await;
    orchctl(&cluster, "create configmap a --from-literal a=b")
        .await
        .unwrap();
}
