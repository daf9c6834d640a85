//! What is to be written to Vault.

use orch_api::{Kind, Vault};
use serde_json::{Value, json};

use crate::CliError;

/// In a body, it stands for the id that Vault has given the auth method.
pub(super) const ACCESSOR: &str = "@ACCESSOR@";
/// Marks an auth method as one that may be configured anew. Nomad's, say, would stop working.
pub(super) const DESCRIPTION: &str = "orch tasks";
const DEFAULT_ROLE: &str = "workloads";
/// A token's end takes its leases, so this is how long an outage of Vault or of the agent can be, with room to spare.
const TOKEN_PERIOD: &str = "8h";

pub(super) struct Plan {
    pub vault: Vault,
    /// The auth method, which is made if it is not there.
    pub mount: Option<Mount>,
    /// Those that must exist.
    pub policies: Vec<String>,
    pub writes: Vec<Write>,
}

pub(super) struct Write {
    pub path: String,
    pub body: Value,
}

pub(super) struct Mount {
    /// Where Vault gets the keys that sign identities, and whom it trusts for that.
    pub keys_url: String,
    pub authority: String,
    pub kv: String,
    /// The cluster uses it already. If not, and it trusts other keys, it is another cluster's.
    pub is_known: bool,
}

impl Plan {
    pub(super) fn setup(vault: Vault, mount: Mount) -> Result<Self, CliError> {
        require_plain("--kv", &mount.kv, "-_./")?;
        require_plain("--cluster-url", &mount.keys_url, "-_./:[]")?;
        let config = json!({
            "jwks_url": mount.keys_url,
            "jwks_ca_pem": mount.authority,
            "jwt_supported_algs": ["RS256"],
            "default_role": DEFAULT_ROLE,
        });
        let writes = vec![
            Write {
                path: format!("auth/{}/config", vault.spec.auth_path()),
                body: config,
            },
            Write {
                path: format!("sys/policies/acl/{}", policy_name(&vault)),
                body: json!({"policy": policy(&mount.kv)}),
            },
            role(&vault, DEFAULT_ROLE, json!({}), &[]),
        ];
        Ok(Self {
            vault,
            mount: Some(mount),
            policies: Vec::new(),
            writes,
        })
    }

    pub(super) fn role(
        vault: Vault,
        name: &str,
        namespace: &str,
        jobs: &[String],
        policies: &[String],
    ) -> Result<Self, CliError> {
        require_plain("a role's name", name, "-_.")?;
        if name.eq_ignore_ascii_case(DEFAULT_ROLE) {
            return Err(CliError::usage(format!(
                "{DEFAULT_ROLE} is the role of every job; choose another name"
            )));
        }
        if let Some(wrong) = jobs.iter().find(|job| !Kind::Job.info().allows_name(job)) {
            return Err(CliError::usage(format!("no job can have the name {wrong:?}")));
        }
        for policy in policies {
            require_plain("--policy", policy, "-_./")?;
        }
        let mut claims = json!({"orch_namespace": namespace});
        if !jobs.is_empty() {
            claims["orch_job"] = json!(jobs);
        }
        Ok(Self {
            writes: vec![role(&vault, name, claims, policies)],
            vault,
            mount: None,
            policies: policies.into(),
        })
    }
}

fn role(vault: &Vault, name: &str, bound_claims: Value, policies: &[String]) -> Write {
    let policies = [&[policy_name(vault)], policies].concat();
    Write {
        path: format!("auth/{}/role/{name}", vault.spec.auth_path()),
        body: json!({
            "role_type": "jwt",
            "bound_audiences": [vault.spec.audience()],
            "bound_claims": bound_claims,
            // With the job's name alone, jobs of two namespaces would be one entity, and read each other's secrets.
            "user_claim": "orch_workload",
            "claim_mappings": {"orch_namespace": "orch_namespace", "orch_job": "orch_job"},
            "token_type": "service",
            "token_period": TOKEN_PERIOD,
            "token_policies": policies,
        }),
    }
}

/// After the auth method, since each cluster that shares a Vault has its own.
fn policy_name(vault: &Vault) -> String {
    format!("{}-workloads", vault.spec.auth_path().replace('/', "-"))
}

fn policy(kv: &str) -> String {
    let [namespace, job] =
        ["namespace", "job"].map(|name| format!("{{{{identity.entity.aliases.{ACCESSOR}.metadata.orch_{name}}}}}"));
    // No name has a `_`, so no two jobs come to the same role.
    let rules = [
        (format!("{kv}/data/{namespace}/{job}"), "read"),
        (format!("{kv}/data/{namespace}/{job}/*"), "read"),
        (format!("database/creds/{namespace}_{job}"), "read"),
        (format!("database/static-creds/{namespace}_{job}"), "read"),
        (format!("pki/issue/{namespace}_{job}"), "update"),
    ];
    rules
        .map(|(path, right)| format!("path \"{path}\" {{ capabilities = [\"{right}\"] }}\n"))
        .concat()
}

fn require_plain(what: &str, text: &str, punctuation: &str) -> Result<(), CliError> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    if text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_plain) {
        return Ok(());
    }
    Err(CliError::usage(format!(
        "{what} may hold only letters, digits and {punctuation:?}, and not {text:?}"
    )))
}
