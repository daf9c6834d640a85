//! `orchctl vault`: Vault's side of the set-up, as a script or done at once.

mod apply;
mod plan;
mod script;

use std::path::PathBuf;

use orch_api::wire::JWKS_PATH;
use orch_api::{Namespace, Object, ObjectKey, ObjectMeta, Vault};

use self::plan::{Mount, Plan};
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
    /// The KV mount, of version 2, in which each job gets NAMESPACE/JOB [default: as last time, then secret]
    #[arg(long, value_name = "MOUNT")]
    kv: Option<String>,
    /// The API's URL as Vault reaches it, best a load balancer's [default: as last time, then the kubeconfig's server]
    #[arg(long, value_name = "URL")]
    cluster_url: Option<String>,
    /// Whom Vault trusts for that [default: as last time, then the cluster's own authority]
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
                session
                    .api
                    .client
                    .get::<Namespace>(&ObjectKey::global(&session.namespace))
                    .await?;
                Plan::role(vault.clone(), &name, &session.namespace, &jobs, &policies)?
            }
        };
        let is_stored = stored == Some(&plan.vault);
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
        } else if !is_secure {
            spec.ca_certificate.clear();
        }
        spec.namespace.extend(at_first("VAULT_NAMESPACE"));
        spec.auth_path = self.auth_path.unwrap_or_else(|| spec.auth_path().into());
        Object::from(vault.clone()).validate(None).map_err(|causes| {
            let lines = causes
                .iter()
                .map(|cause| format!("the Vault object's {} {}", cause.field, cause.message));
            CliError::Usage(Vec::from_iter(lines).join("\n"))
        })?;

        let is_known = stored.is_some_and(|stored| stored.spec.auth_path() == vault.spec.auth_path());
        let config = crate::credentials::current_config(api).await?;
        // The command is run again after each rotation of the CA, and must not undo these then.
        let mut remembered = |flag: &str, given: Option<String>| {
            let (notes, key) = (&mut vault.metadata.annotations, format!("orch.dev/setup-{flag}"));
            if let Some(given) = given {
                notes.insert(&key, &given);
            }
            notes.get(&key).filter(|value| !value.is_empty()).map(String::from)
        };
        let url = remembered("cluster-url", self.cluster_url).or_else(|| Some(config.servers.first()?.to_string()));
        let authority = remembered("cluster-ca", self.cluster_ca_file.map(apply::read).transpose()?);
        let kv = remembered("kv", self.kv);
        let mount = Mount {
            keys_url: format!("{}{JWKS_PATH}", url.unwrap_or_default().trim_end_matches('/')),
            authority: authority.unwrap_or_else(|| config.authority_pem()),
            kv: kv.as_deref().unwrap_or("secret").trim_matches('/').into(),
            is_known,
        };
        Plan::setup(vault, mount)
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
