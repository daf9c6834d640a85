//! oidc-provider-mock, a provider built on Authlib that has a page to sign in on.

use std::path::PathBuf;

use orch_api::Secret;
use tokio::net::TcpStream;

use super::*;

/// Where `tests/run` installs it.
fn program() -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache"));
    cache.join("orch/test-tools/oidc-provider-mock/bin/oidc-provider-mock")
}

/// Starts it as the provider `corp`, with a client that it has registered for this redirect. It knows `ann`.
pub(super) async fn start(cluster: &Cluster, redirect_uri: &str) -> Process {
    let address = Site::Loopback.listen_address(0);
    let ann = json!({"sub": "ann", "email": "ann@example.com", "email_verified": true, "groups": ["shop"]});
    let mut command = cluster.sandbox.command(program().to_str().unwrap());
    command.args(["--port", &address.port().to_string(), "--user-claims", &ann.to_string()]);
    command.args(["--require-registration", "true", "--require-nonce", "true"]);
    let process = Process::spawn(&cluster.sandbox, Site::Loopback, "provider", command);
    until("the provider listens", async || {
        TcpStream::connect(address).await.is_ok()
    })
    .await;

    let issuer = format!("http://{address}");
    let mut register = cluster.sandbox.command("curl");
    let wanted = json!({"redirect_uris": [redirect_uri]}).to_string();
    register.args(["-qsSf", "--json", &wanted, &format!("{issuer}/oauth2/clients")]);
    let client: Value = serde_json::from_str(&run(register).await.unwrap()).unwrap();
    let place = json!({"namespace": "default", "name": "sign-on"});
    trust(
        cluster,
        &issuer,
        json!({"clientId": client["client_id"], "clientSecret": place}),
    )
    .await;
    status_says(cluster, Some("its client secret is missing")).await;
    let text = format!("{}\n", client["client_secret"].as_str().unwrap());
    let secret: Secret = object("default/sign-on", json!({"stringData": {"clientSecret": text}}));
    until("a secret can be stored", async || {
        cluster.admin.create(&secret).await.is_ok()
    })
    .await;
    process
}
