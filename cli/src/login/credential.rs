//! `orchctl credential`, which kubectl and orchctl itself run to get a login's token.

use std::path::{Path, PathBuf};
use std::time::Duration;

use orch_api::Time;
use orch_api::wire::sign_on::Step;
use orch_client::{Client, Config};
use serde_json::{Value, json};

use super::place::{EXEC_VERSION, config_of};
use super::saved::{LoginFile, Saved, take_step};
use crate::{CliError, Out};

const QUESTION: &str = "KUBERNETES_EXEC_INFO";
/// So that a command does not begin with a token that is about to expire.
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);

/// Print a login's token for kubectl, which runs this by itself
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl credential --login-file ~/.config/orch/kubeconfig.orch.login")]
pub(crate) struct Credential {
    /// The file that `orchctl login` wrote
    #[arg(long, value_name = "FILE")]
    login_file: PathBuf,
}

impl Credential {
    pub(crate) async fn run(self, out: Out<'_>) -> Result<(), CliError> {
        let login = LoginFile(self.login_file);
        let read = || login.read()?.ok_or_else(|| sign_in_again("you are not signed in"));
        let is_due = |saved: &Saved| saved.refresh_token.is_some() && saved.expires_at <= Time::now() + RENEWAL_MARGIN;
        let mut saved = read()?;
        let mut failure = String::new();
        if is_due(&saved) {
            let _lock = login.lock().await?;
            let seen = std::mem::replace(&mut saved, read()?);
            // Otherwise another command has just renewed it.
            if saved.id_token == seen.id_token {
                match renew(&saved).await {
                    Ok(renewed) => saved = login.write(&renewed).map(|()| renewed)?,
                    Err(error) => failure = format!(", and cannot be renewed: {error}"),
                }
            }
        }
        if saved.expires_at <= Time::now() {
            return Err(sign_in_again(&format!("your login has expired{failure}")));
        }
        let status = json!({"token": saved.id_token, "expirationTimestamp": saved.expires_at});
        let answer = json!({"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status});
        Ok(writeln!(out, "{answer}")?)
    }
}

fn sign_in_again(cause: &str) -> CliError {
    CliError::Unmet(format!("{cause}; run `orchctl login`"))
}

/// The caller says where the cluster is, so a change of its address or its CA in the kubeconfig counts here too.
async fn renew(saved: &Saved) -> Result<Saved, CliError> {
    let question: Value = serde_json::from_str(&std::env::var(QUESTION).unwrap_or_default()).unwrap_or_default();
    let cluster = &question["spec"]["cluster"];
    if cluster.is_null() {
        return Err(CliError::Usage(format!("${QUESTION} names no cluster")));
    }
    let config = Config {
        memory_file: saved.memory_file.clone(),
        ..config_of(cluster, Path::new(QUESTION))?
    };
    let refresh = Step::Refresh {
        provider: saved.provider.clone(),
        refresh_token: saved.refresh_token.clone().unwrap_or_default(),
    };
    let tokens = take_step(&Client::new(config, "")?, &refresh).await?;
    let mut renewed = Saved::new(&saved.provider, tokens, saved.memory_file.clone());
    renewed.refresh_token = renewed.refresh_token.or_else(|| saved.refresh_token.clone());
    Ok(renewed)
}
