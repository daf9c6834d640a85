//! `orchctl vault`: Vault's side of the set-up, as a script or done at once.

mod apply;
mod plan;
mod script;

use std::path::PathBuf;

use orch_api::wire::JWKS_PATH;
use orch_api::{Object, ObjectKey, ObjectMeta, Vault};

use self::plan::{Keys, Plan};
use crate::api::Api;
use crate::session::Globals;
use crate::{CliError, Out};

/// Prepare a Vault or OpenBao server for the cluster's tasks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl vault setup --address https://vault.example:8200 > setup.sh
  VAULT_ADDR=https://vault.example:8200 VAULT_TOKEN=... orchctl vault setup --apply
  orchctl vault role shop -n shop --job shop --policy shop-database --apply")]
pub(crate) struct VaultCommand {
    #[command(subcommand)]
    action: Action,
    /// Do it, in place of printing a script. It reads $VAULT_ADDR, $VAULT_TOKEN and $VAULT_CACERT as `vault` does
    #[arg(long, global = true)]
    apply: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make an auth method that trusts the cluster, and a role and policy that give each job only its own secrets
    Setup(Setup),
    /// Make a role that only the given jobs of one namespace can log in with
    Role {
        name: String,
        /// A job that may use it; repeat for more [default: every job of the namespace]
        #[arg(long = "job", value_name = "NAME")]
        jobs: Vec<String>,
        /// One of Vault's policies to give, besides that of every job; repeat for more
        #[arg(long = "policy", value_name = "NAME", required = true)]
        policies: Vec<String>,
    },
}

#[derive(clap::Args)]
struct Setup {
    /// Vault's URL as the nodes reach it [default: that of the cluster's Vault object, then $VAULT_ADDR]
    #[arg(long, value_name = "URL")]
    address: Option<String>,
    /// Whom the nodes trust for that [default: as the Vault object says, then $VAULT_CACERT, then their roots]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Where to mount the auth method [default: as the Vault object says, then jwt-orch]
    #[arg(long, value_name = "PATH")]
    auth_path: Option<String>,
    /// The KV mount, of version 2, in which each job gets NAMESPACE/JOB
    #[arg(long, value_name = "MOUNT", default_value = "secret")]
    kv: String,
    /// The API's URL as Vault reaches it, best a load balancer's [default: the kubeconfig's server]
    #[arg(long, value_name = "URL")]
    cluster_url: Option<String>,
    /// Whom Vault trusts for that [default: the cluster's own authority]
    #[arg(long, value_name = "FILE")]
    cluster_ca_file: Option<PathBuf>,
}

impl VaultCommand {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let session = globals.connect()?;
        let vaults: Vec<Vault> = session.api.client.list("", "", "").await?;
        let stored = Vault::in_use(&vaults);
        let plan = match self.action {
            Action::Setup(setup) => {
                globals.refuse_namespace("vault setup")?;
                setup.plan(&session.api, stored).await?
            }
            Action::Role { name, jobs, policies } => {
                let missing = || CliError::usage("the cluster has no Vault object; run `orchctl vault setup` first");
                let vault = stored.ok_or_else(missing)?;
                Plan::role(vault.clone(), &name, &session.namespace, &jobs, &policies)?
            }
        };
        let is_stored = stored.is_some_and(|stored| stored.spec == plan.vault.spec);
        if !self.apply {
            return Ok(script::write(&plan, is_stored, out)?);
        }
        apply::run(&plan, out).await?;
        if !is_stored {
            store(&session.api, &plan.vault).await?;
            writeln!(out, "vault/{} configured", plan.vault.metadata.name)?;
        }
        Ok(())
    }
}

impl Setup {
    async fn plan(self, api: &Api, stored: Option<&Vault>) -> Result<Plan, CliError> {
        let mut vault = stored.cloned().unwrap_or_else(|| Vault {
            metadata: ObjectMeta::named(ObjectKey::global("default")),
            ..Vault::default()
        });
        let spec = &mut vault.spec;
        let at_first = |name| apply::variable(name).filter(|_| stored.is_none());
        if let Some(address) = self.address.or_else(|| at_first("VAULT_ADDR")) {
            spec.address = address;
        } else if stored.is_none() {
            return Err(CliError::usage("give Vault's URL in --address or $VAULT_ADDR"));
        }
        let is_secure = spec.address.starts_with("https://");
        if let Some(file) = self
            .ca_file
            .or_else(|| Some(at_first("VAULT_CACERT").filter(|_| is_secure)?.into()))
        {
            spec.ca_certificate = apply::read(file)?;
        }
        spec.namespace.extend(at_first("VAULT_NAMESPACE"));
        spec.auth_path = self.auth_path.unwrap_or_else(|| spec.auth_path().into());
        Object::from(vault.clone()).validate(None).map_err(|causes| {
            let lines = causes
                .iter()
                .map(|cause| format!("the Vault object's {} {}", cause.field, cause.message));
            CliError::Usage(Vec::from_iter(lines).join("\n"))
        })?;

        let config = crate::credentials::current_config(api).await?;
        let own_url = || config.servers.first().map(ToString::to_string).unwrap_or_default();
        let keys = Keys {
            url: format!(
                "{}{JWKS_PATH}",
                self.cluster_url.unwrap_or_else(own_url).trim_end_matches('/')
            ),
            authority: self
                .cluster_ca_file
                .map_or_else(|| Ok(config.authority_pem()), apply::read)?,
        };
        Plan::setup(vault, &keys, &self.kv)
    }
}

async fn store(api: &Api, vault: &Vault) -> Result<(), CliError> {
    if vault.metadata.resource_version.is_unset() {
        api.client.create(vault).await?;
    } else {
        api.client.update(vault).await?;
    }
    Ok(())
}
