//! Carries out a plan, with the credentials that Vault's own command would use.

use std::path::PathBuf;
use std::time::Duration;

use http::Method;
use orch_api::VaultSpec;
use orch_outside::{read_whole, with_causes};
use serde_json::{Value, json};

use super::plan::{ACCESSOR, DESCRIPTION, Mount, Plan, Write};
use crate::{CliError, Out, text};

/// Vault fetches the cluster's keys before it answers.
const TIMEOUT: Duration = Duration::from_secs(60);
const LARGEST_ANSWER: usize = 4 << 20;

struct Administrator {
    client: reqwest::Client,
    address: String,
    token: String,
    namespace: String,
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(super) fn read(path: PathBuf) -> Result<String, CliError> {
    orch_files::read_text(&path).map_err(|cause| CliError::Read { path, cause })
}

pub(super) async fn run(plan: &Plan, out: Out<'_>) -> Result<(), CliError> {
    let vault = Administrator::of(&plan.vault.spec).await?;
    for policy in &plan.policies {
        if vault.find(&format!("sys/policies/acl/{policy}")).await?.is_null() {
            return Err(CliError::usage(format!("Vault has no policy {policy}")));
        }
    }
    let accessor = match &plan.mount {
        Some(mount) => enable(&vault, plan.vault.spec.auth_path(), mount, out).await?,
        None => String::new(),
    };
    for Write { path, body } in &plan.writes {
        let body = body.to_string().replace(ACCESSOR, &accessor);
        vault.send(Method::POST, path, body).await?;
        writeln!(out, "{path} written")?;
    }
    Ok(())
}

/// Returns the auth method's accessor.
async fn enable(vault: &Administrator, path: &str, mount: &Mount, out: Out<'_>) -> Result<String, CliError> {
    let key = format!("{path}/");
    let taken = |by: &str| {
        CliError::usage(format!(
            "auth/{path} {by}, which this would break; choose another with --auth-path"
        ))
    };
    let mut found = vault.find("sys/auth").await?[&key].clone();
    if found.is_null() {
        let body = json!({"type": "jwt", "description": DESCRIPTION});
        vault
            .send(Method::POST, &format!("sys/auth/{path}"), body.to_string())
            .await?;
        writeln!(out, "auth/{path} enabled")?;
        found = vault.find("sys/auth").await?[&key].clone();
    } else if found["description"] != DESCRIPTION {
        return Err(taken("was made by something else"));
    } else if let Some(trusted) = vault.find(&format!("auth/{path}/config")).await?["jwks_url"].as_str()
        && trusted != mount.keys_url
        && !mount.is_known
    {
        return Err(taken(&format!("trusts the cluster at {trusted}")));
    }
    let kv = &mount.kv;
    if let Ok(engines) = vault.find("sys/mounts").await
        && engines[format!("{kv}/")]["options"]["version"] != "2"
    {
        text::note(format_args!(
            "{kv}/ is not yet a KV mount of version 2; make one, or name yours with --kv"
        ));
    }
    Ok(found["accessor"].as_str().unwrap_or_default().into())
}

impl Administrator {
    async fn of(spec: &VaultSpec) -> Result<Self, CliError> {
        let saved = || read(std::env::home_dir()?.join(".vault-token")).ok();
        let missing = || CliError::usage("--apply needs a token of Vault's: set $VAULT_TOKEN, or run `vault login`");
        let token = variable("VAULT_TOKEN").or_else(saved).ok_or_else(missing)?;
        let address = variable("VAULT_ADDR").unwrap_or_else(|| spec.address.clone());
        let authority =
            variable("VAULT_CACERT").map_or_else(|| Ok(spec.ca_certificate.clone()), |file| read(file.into()))?;
        let builder = orch_outside::client_for(&address, &authority)
            .await
            .map_err(|error| unmet(&error))?;
        Ok(Self {
            client: builder.timeout(TIMEOUT).build().map_err(|error| unmet(&error))?,
            address: address.trim_end_matches('/').into(),
            token: token.trim().into(),
            namespace: spec.namespace.clone(),
        })
    }

    /// The data at a path, or null if there is none.
    async fn find(&self, path: &str) -> Result<Value, CliError> {
        Ok(self.send(Method::GET, path, String::new()).await?["data"].clone())
    }

    async fn send(&self, method: Method, path: &str, body: String) -> Result<Value, CliError> {
        let is_read = method == Method::GET;
        let request = self.client.request(method, format!("{}/v1/{path}", self.address));
        let request = request
            .header("X-Vault-Token", &self.token)
            .header("X-Vault-Namespace", &self.namespace);
        let response = request.body(body).send().await.map_err(|error| unmet(&error))?;
        let response = read_whole(response, LARGEST_ANSWER)
            .await
            .map_err(|error| unmet(&*error))?;
        let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        let status = response.status();
        if status.is_success() || (is_read && status == http::StatusCode::NOT_FOUND) {
            return Ok(answer);
        }
        let errors = answer["errors"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        let words = Vec::from_iter(errors.flat_map(str::split_whitespace)).join(" ");
        let hint = if path.ends_with("/config") && status == http::StatusCode::BAD_REQUEST {
            "\nVault must reach the cluster's API, and trust it; see --cluster-url and --cluster-ca-file"
        } else {
            ""
        };
        Err(CliError::Unmet(format!(
            "Vault answers {status} for {path}: {words}{hint}"
        )))
    }
}

fn unmet(error: &dyn std::error::Error) -> CliError {
    CliError::Unmet(format!("cannot reach Vault: {}", with_causes(error)))
}
