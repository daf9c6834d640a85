//! `orchctl credentials`.

use std::path::PathBuf;

use orch_api::wire::credentials::{CREDENTIALS_PATH, Change, RENEWAL_PATH, Renewal, Report};
use orch_api::{Identity, KeyRotation, Reason, Time};
use orch_client::{ClientError, Config, Request};
use orch_files::write_private;

use crate::api::Api;
use crate::session::Globals;
use crate::text::{self, Columns};
use crate::{CliError, Out, context};

/// Revoke the kubeconfigs that servers write, and follow a rotation of the token key or the CA
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl credentials status
  orchctl credentials revoke admin --output-file admin.kubeconfig
  orchctl credentials revoke controllers
  orchctl credentials refresh")]
pub(crate) struct CredentialsCommand {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the token key and the CA in use, and the members and nodes that have yet to move to them
    Status,
    /// Refuse every such kubeconfig made so far, and end its streams. Each server writes new ones to its data folder
    Revoke {
        whose: Whose,
        /// For admin: also write the new kubeconfig here
        #[arg(long, value_name = "FILE")]
        output_file: Option<PathBuf>,
    },
    /// Bring your kubeconfig up to date after a rotation: its CA and, for the administrator, its token
    Refresh,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Whose {
    Admin,
    Controllers,
}

impl CredentialsCommand {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        globals.refuse_namespace("credentials")?;
        let api = globals.connect()?.api;
        match self.action {
            Action::Status => {
                let report = api.json(|| Request::get(CREDENTIALS_PATH)).await;
                Ok(show(&report.map_err(explain)?, out)?)
            }
            Action::Revoke { whose, output_file } => revoke(&api, whose, output_file, out).await,
            Action::Refresh => {
                let renewal = renewal(&api).await.map_err(explain)?;
                let authority_data = config_of(&api, &renewal).authority_data();
                // A token from the command line is not the kubeconfig's.
                let token = renewal.token.as_deref().filter(|_| globals.token.is_none());
                let is_changed = context::renew(globals, &authority_data, token)?;
                let verb = if is_changed { "is now" } else { "was already" };
                let path = globals.kubeconfig_path()?;
                Ok(writeln!(out, "{} {verb} up to date", path.display())?)
            }
        }
    }
}

fn explain(error: ClientError) -> CliError {
    match error.reason() {
        Some(Reason::NotFound) => CliError::Unmet("this needs version 0.2.0; see `orchctl cluster status`".into()),
        _ => error.into(),
    }
}

async fn renewal(api: &Api) -> Result<Renewal, ClientError> {
    api.json(|| Request::get(RENEWAL_PATH)).await
}

fn config_of(api: &Api, renewal: &Renewal) -> Config {
    Config {
        authority_der: renewal.authority.0.clone(),
        ..api.client.config().clone()
    }
}

/// For a new kubeconfig, which must not inherit an old CA from the one in use.
pub(crate) async fn current_config(api: &Api) -> Result<Config, ClientError> {
    match renewal(api).await {
        // The first release has only one CA.
        Err(error) if error.reason() == Some(Reason::NotFound) => Ok(api.client.config().clone()),
        outcome => Ok(config_of(api, &outcome?)),
    }
}

async fn revoke(api: &Api, whose: Whose, output_file: Option<PathBuf>, out: Out<'_>) -> Result<(), CliError> {
    let write = |path: &PathBuf, renewal: Renewal| {
        let refusal = || CliError::usage("only the administrator is given the new kubeconfig; leave out --output-file");
        let token = renewal.token.as_deref().ok_or_else(refusal)?;
        let text = config_of(api, &renewal).kubeconfig(&Identity::Admin.to_string(), token, "");
        write_private(path, text.as_bytes()).map_err(|cause| CliError::about(path.display(), cause))
    };
    if let Some(path) = &output_file {
        if whose != Whose::Admin {
            return Err(CliError::usage("--output-file is only for `revoke admin`"));
        }
        // A path that cannot be written must fail before the caller is locked out.
        write(path, renewal(api).await.map_err(explain)?)?;
    }
    let (change, outcome) = match whose {
        Whose::Admin => (
            Change::RevokeAdmin,
            "the administrator's kubeconfigs are revoked; each server has written a new admin.kubeconfig",
        ),
        Whose::Controllers => (
            Change::RevokeControllers,
            "the controllers' kubeconfigs are revoked; each server has written new ones, so replace any copies",
        ),
    };
    let attempts = api.attempt(|| Request::post(CREDENTIALS_PATH).json(&change)).await;
    let renewal = match attempts.outcome {
        Err(error) if attempts.in_doubt && error.reason() == Some(Reason::Unauthorized) => {
            return Err(CliError::Unmet(
                "the revocation took effect, but its answer was lost; take admin.kubeconfig from a server".into(),
            ));
        }
        outcome => outcome.map_err(explain)?,
    };
    writeln!(out, "{outcome}")?;
    output_file.map_or(Ok(()), |path| write(&path, renewal))
}

fn show(report: &Report, out: Out) -> std::io::Result<()> {
    let key = |rotation: &KeyRotation| match rotation.active.saturating_sub(rotation.oldest) {
        0 => rotation.active.to_string(),
        1 => format!("{}, and {} is not retired yet", rotation.active, rotation.oldest),
        older => format!("{}, and the {older} before it are not retired yet", rotation.active),
    };
    let time = |at: Option<Time>| at.map_or("never".into(), |at| at.whole_seconds().to_string());
    let status = &report.credentials;
    let facts = [
        ("Token key:", key(&status.token_key)),
        ("CA:", key(&status.authority)),
        ("Admin revoked:", time(status.admin_revoked_at)),
        ("Controllers revoked:", time(status.controllers_revoked_at)),
    ];
    Columns::default().write(out, "", &facts.map(|(name, value)| vec![name.into(), value]))?;
    for obstacle in &report.obstacles {
        writeln!(out, "Waiting: {obstacle}")?;
    }
    if report.behind.is_empty() {
        if report.obstacles.is_empty() {
            text::note(format_args!("Every member and node uses these keys."));
        }
        return Ok(());
    }
    let mut rows = vec![["NOT MOVED", "TOKEN KEY", "CA", "WHY"].map(String::from).to_vec()];
    for one in &report.behind {
        rows.push(vec![
            one.name.clone(),
            one.keys.token_key.to_string(),
            one.keys.authority.to_string(),
            one.advice.clone(),
        ]);
    }
    writeln!(out)?;
    Columns::default().write(out, "", &rows)
}
