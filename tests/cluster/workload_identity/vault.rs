//! A real Vault as the verifier.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use orch_api::wire::{IdentityPurpose, JWKS_PATH};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::stage::*;
use crate::harness::*;
use crate::security::callers::{authority, object};

struct Vault {
    _process: Process,
    address: SocketAddr,
}

impl Vault {
    async fn start(sandbox: &Sandbox) -> Self {
        let address = Site::Loopback.listen_address(8200);
        let mut command = sandbox.command("vault");
        command.args(["server", "-dev", "-dev-no-store-token", "-dev-root-token-id=root"]);
        command.arg(format!("-dev-listen-address={address}"));
        let process = Process::spawn(sandbox, Site::Loopback, "vault", command);
        process.prints("Root Token").await;
        Self {
            _process: process,
            address,
        }
    }

    /// The answer's body, as an error unless it succeeds.
    async fn post(&self, path: &str, body: Value) -> Result<String, String> {
        let body = body.to_string();
        let length = body.len();
        let request =
            format!("POST /v1/{path} HTTP/1.0\r\nx-vault-token: root\r\ncontent-length: {length}\r\n\r\n{body}");
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        tokio::time::timeout(PATIENCE, stream.read_to_string(&mut answer))
            .await
            .unwrap()
            .unwrap();
        let body = answer.split_once("\r\n\r\n").unwrap().1.into();
        if answer.starts_with("HTTP/1.0 2") {
            Ok(body)
        } else {
            Err(body)
        }
    }

    /// With the algorithms and the audience that a Vault has for Nomad.
    async fn trust(&self, mount: &str, mut config: Value) {
        config["jwt_supported_algs"] = json!(["RS256", "EdDSA"]);
        let role = json!({
            "role_type": "jwt", "bound_audiences": ["vault.io"], "user_claim": "orch_workload",
            "bound_claims": {"nomad_namespace": "default", "nomad_job_id": "web"},
        });
        self.post(&format!("sys/auth/{mount}"), json!({"type": "jwt"}))
            .await
            .unwrap();
        self.post(&format!("auth/{mount}/config"), config).await.unwrap();
        self.post(&format!("auth/{mount}/role/web"), role).await.unwrap();
    }

    async fn log_in(&self, mount: &str, token: &str) -> Result<String, String> {
        self.post(&format!("auth/{mount}/login"), json!({"role": "web", "jwt": token}))
            .await
    }
}

#[tokio::test]
#[ignore = "needs vault"]
async fn vault_trusts_the_cluster_with_nothing_set_and_no_login_fails_in_a_rotation() {
    let stage = Stage::embedded().await;
    let cluster = &stage.cluster;
    let vault = Vault::start(&cluster.sandbox).await;
    let url = cluster.servers[0].url().to_string();
    let der = BASE64_STANDARD.encode(authority(&cluster.servers[0]));
    let pem = format!("-----BEGIN CERTIFICATE-----\n{der}\n-----END CERTIFICATE-----\n");
    vault
        .trust(
            "keys",
            json!({"jwks_url": format!("{url}{JWKS_PATH}"), "jwks_ca_pem": pem}),
        )
        .await;
    vault
        .trust(
            "discovery",
            json!({"oidc_discovery_url": url, "oidc_discovery_ca_pem": pem}),
        )
        .await;
    let spec = json!({"spec": {"address": format!("http://{}", vault.address)}});
    cluster
        .admin
        .create(&object::<orch_api::Vault>("default", spec))
        .await
        .unwrap();
    let web = stage.run("default/web", json!({"vault": {}, "identity": {}})).await;
    let token = async || ask(&stage.node, &web, IdentityPurpose::Vault).await.unwrap();
    let logs_in = async |token: &str| {
        for mount in ["keys", "discovery"] {
            vault
                .log_in(mount, token)
                .await
                .unwrap_or_else(|error| panic!("{mount}: {error}"));
        }
    };
    let old = token().await;
    logs_in(&old).await;
    assert!(
        vault
            .log_in("keys", &stage.token(&web).await)
            .await
            .unwrap_err()
            .contains("aud")
    );

    let rotating = cluster.orchctl(&["keyring", "rotate", "--signing", "--signs-after", "3s", "--wait"]);
    let logging_in = eventually("the new key signs", async || {
        let known = published(&cluster.servers[0]).await.keys;
        let fresh = token().await;
        assert!(
            known.iter().any(|key| key.kid == key_id(&fresh)),
            "it signed before it was published"
        );
        logs_in(&fresh).await;
        logs_in(&old).await;
        (key_id(&fresh) != key_id(&old)).then_some(fresh)
    });
    let (printed, new) = tokio::join!(rotating, logging_in);
    assert!(
        printed.contains(&format!("the key {} now signs", key_id(&new))),
        "{printed}"
    );
    let listed = cluster.orchctl(&["keyring", "list"]).await;
    for (token, state) in [(&old, "Retiring, published until"), (&new, "Active")] {
        assert!(
            listed
                .lines()
                .any(|line| line.starts_with(&key_id(token)) && line.contains(state)),
            "{listed}"
        );
    }

    // Vault forgets a key when it meets a new one.
    cluster.orchctl(&["keyring", "withdraw", &key_id(&new)]).await;
    cluster.orchctl(&["cluster", "issuer", &format!("{url}/prod")]).await;
    let last = token().await;
    logs_in(&last).await;
    logs_in(&old).await;
    assert!(vault.log_in("keys", &new).await.unwrap_err().contains("signature"));
    let address = format!("{url}/prod");
    let config = json!({"oidc_discovery_url": address, "oidc_discovery_ca_pem": pem, "bound_issuer": address});
    vault.trust("named", config).await;
    vault.log_in("named", &last).await.unwrap();
    assert!(vault.log_in("named", &old).await.unwrap_err().contains("iss"));
}
