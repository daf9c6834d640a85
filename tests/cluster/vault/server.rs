//! A real Vault with TLS, whose data outlasts its process.

use serde_json::{Value, json};

use crate::harness::*;

pub(crate) struct VaultServer {
    pub(crate) process: Process,
    pub(crate) address: String,
    /// The file with its certificate.
    pub(crate) authority: String,
    pub(crate) root_token: String,
    /// For what runs without a network.
    pub(crate) socket: String,
    unseal_key: String,
}

impl VaultServer {
    pub(crate) async fn start(sandbox: &Sandbox) -> Self {
        let listen = Site::Loopback.listen_address(8200);
        let [authority, key, socket, settings] =
            ["vault.crt", "vault.key", "vault.sock", "vault.json"].map(|name| sandbox.path(name));
        let pair = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        std::fs::write(&authority, pair.cert.pem()).unwrap();
        std::fs::write(&key, pair.signing_key.serialize_pem()).unwrap();
        let listeners = json!([
            {"tcp": {"address": listen, "tls_cert_file": authority, "tls_key_file": key}},
            {"unix": {"address": socket}},
        ]);
        let storage = json!({"file": {"path": sandbox.path("vault")}});
        let written =
            json!({"listener": listeners, "storage": storage, "disable_mlock": true, "disable_clustering": true});
        std::fs::write(&settings, written.to_string()).unwrap();
        let mut command = sandbox.command("vault");
        command.args(["server", "-config", &settings]);
        let mut vault = Self {
            process: Process::spawn(sandbox, Site::Loopback, "vault", command),
            address: format!("https://{listen}"),
            authority,
            root_token: String::new(),
            socket,
            unseal_key: String::new(),
        };
        vault.listens().await;
        let keys = vault
            .write("sys/init", json!({"secret_shares": 1, "secret_threshold": 1}))
            .await;
        vault.unseal_key = keys["keys"][0].as_str().unwrap().into();
        vault.root_token = keys["root_token"].as_str().unwrap().into();
        vault.unseal().await;
        vault
            .mount("secret", json!({"type": "kv", "options": {"version": "2"}}))
            .await;
        vault
    }

    async fn listens(&self) {
        until("Vault listens", async || {
            self.ask(&self.root_token, "GET", "sys/seal-status", None).await.is_ok()
        })
        .await;
    }

    pub(crate) async fn seal(&self) {
        self.write("sys/seal", json!({})).await;
    }

    pub(crate) async fn unseal(&self) {
        self.write("sys/unseal", json!({"key": self.unseal_key})).await;
    }

    pub(crate) async fn crash_and_return(&mut self) {
        self.process.kill();
        std::fs::remove_file(&self.socket).unwrap();
        self.process.start();
        self.listens().await;
        self.unseal().await;
    }

    pub(crate) async fn mount(&self, path: &str, engine: Value) {
        self.write(&format!("sys/mounts/{path}"), engine).await;
    }

    /// In the KV mount, which takes a moment to open.
    pub(crate) async fn put(&self, path: &str, data: Value) {
        let (path, body) = (format!("secret/data/{path}"), json!({"data": data}));
        until("the secret is stored", async || {
            self.ask(&self.root_token, "PUT", &path, Some(&body)).await.is_ok()
        })
        .await;
    }

    pub(crate) async fn write(&self, path: &str, body: Value) -> Value {
        let answer = self.ask(&self.root_token, "PUT", path, Some(&body)).await;
        answer.unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// The number of tokens, besides the root token.
    pub(crate) async fn tokens(&self) -> usize {
        let list = self
            .ask(&self.root_token, "LIST", "auth/token/accessors", None)
            .await
            .unwrap();
        list["data"]["keys"].as_array().unwrap().len() - 1
    }

    pub(crate) async fn ask(
        &self,
        token: &str,
        method: &str,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, String> {
        let mut command = std::process::Command::new("curl");
        command.args(["-qsS", "--noproxy", "*", "--cacert", &self.authority, "-X", method]);
        command.args([
            "-H",
            &format!("X-Vault-Token: {token}"),
            &format!("{}/v1/{path}", self.address),
        ]);
        command.args(body.iter().flat_map(|body| ["-d".into(), body.to_string()]));
        let answer: Value = serde_json::from_str(&run(command).await?).unwrap_or_default();
        match answer.get("errors") {
            Some(errors) => Err(errors.to_string()),
            None => Ok(answer),
        }
    }

    /// Makes a command one of Vault's administrator.
    pub(crate) fn administering(&self, mut command: std::process::Command) -> std::process::Command {
        command
            .env("VAULT_ADDR", &self.address)
            .env("VAULT_CACERT", &self.authority)
            .env("VAULT_TOKEN", &self.root_token);
        command
    }
}
