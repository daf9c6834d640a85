//! `orchctl keyring`.

use std::time::Duration;

use orch_api::{DataKey, Keyring, Kind, Member, Span, Time, age};
use orch_client::Request;
use serde_json::json;

use crate::api::{Api, typed};
use crate::session::Globals;
use crate::text::{self, Columns};
use crate::{CliError, Out, signing_keys};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// List or rotate the keys that encrypt secrets, and those that sign workload identities
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl keyring list
  orchctl keyring rotate --wait
  orchctl keyring rotate --signing --wait
  orchctl keyring withdraw 5f2a9c0e7b1d4e63")]
pub(crate) struct KeyringCommand {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the keys, and the key of the root key file that wraps them
    List,
    /// Make a new key; secrets move to it in the background, and the old one is then retired
    Rotate {
        /// Rotate the key that signs workload identities; the old one stays published until its tokens have expired
        #[arg(long)]
        signing: bool,
        /// How long the new signing key is published before it signs
        #[arg(long, default_value = "1m", value_name = "DURATION", requires = "signing")]
        signs_after: Span,
        /// Return only when the old key is retired or, with --signing, when the new one signs
        #[arg(long)]
        wait: bool,
        /// How long to wait
        #[arg(long, default_value = "10m", value_name = "DURATION", requires = "wait")]
        timeout: Span,
    },
    /// Stop trusting a signing key that has leaked, and all its tokens, at once
    Withdraw {
        /// As `orchctl keyring list` shows it
        #[arg(value_name = "SIGNING_KEY")]
        id: String,
    },
}

impl KeyringCommand {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let api = globals.connect()?.api;
        let keyring = read(&api).await?;
        let (wait, timeout) = match self.action {
            Action::List => {
                list(&keyring, &crate::cluster::members(&api).await?, out)?;
                let (keys, now) = signing_keys::read(&api).await?;
                return Ok(signing_keys::list(&keys, now, out)?);
            }
            Action::Withdraw { id } => return signing_keys::withdraw(&api, &id, out).await,
            Action::Rotate {
                signing: true,
                signs_after,
                wait,
                timeout,
            } => {
                let wait = wait.then_some(timeout);
                return signing_keys::rotate(&api, &keyring.status.signing, signs_after, wait, out).await;
            }
            Action::Rotate { wait, timeout, .. } => (wait, timeout),
        };
        // Naming the key makes a repeated request ask for no second one.
        let wanted = keyring.status.active_key + 1;
        let patch = json!({"spec": {"wantedKey": wanted}});
        let path = Kind::Keyring.path(&Keyring::key());
        api.json::<Keyring>(|| Request::new(http::Method::PATCH, &path).merge_patch(&patch))
            .await?;
        if !wait {
            return Ok(writeln!(
                out,
                "rotating to key {wanted}; follow it with `orchctl keyring list`"
            )?);
        }
        let late = || {
            CliError::Unmet(format!(
                "the rotation goes on after {timeout}; see `orchctl get members`"
            ))
        };
        tokio::time::timeout(timeout.0, finished(&api))
            .await
            .map_err(|_| late())??;
        Ok(writeln!(out, "every secret now uses key {wanted}")?)
    }
}

async fn read(api: &Api) -> Result<Keyring, CliError> {
    let found = api.find(Kind::Keyring, &Keyring::key()).await?;
    Ok(typed(&found.ok_or_else(|| {
        CliError::Unmet("there is no key yet; `orchctl cluster status` says why".into())
    })?)?)
}

async fn finished(api: &Api) -> Result<(), CliError> {
    let mut shown = 0;
    loop {
        let keyring = read(api).await?;
        if !keyring.is_rotating() {
            return Ok(());
        }
        let remaining: u64 = keyring.status.keys.iter().map(|key| key.remaining).sum();
        if std::mem::replace(&mut shown, remaining) != remaining {
            text::note(format_args!("{remaining} secrets to go"));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn list(keyring: &Keyring, members: &[Member], out: Out) -> std::io::Result<()> {
    let status = &keyring.status;
    let row = |key: &DataKey| {
        let state = if key.id == status.active_key {
            "Active".into()
        } else {
            format!("Retiring, {} secrets left", key.remaining)
        };
        vec![
            key.id.to_string(),
            state,
            status.wrapping_key.clone(),
            age(Some(key.created_at), Time::now()),
        ]
    };
    let header = ["KEY", "STATE", "WRAPPED BY", "AGE"].map(String::from).into();
    Columns::default().write(out, "", &[vec![header], status.keys.iter().map(row).collect()].concat())?;
    let servers = || {
        members
            .iter()
            .filter(|member| member.spec.component == Member::API_SERVER)
    };
    let mut newest = servers().filter_map(|server| server.spec.wrapping_keys.first());
    if let Some(next) = newest.find(|key| **key != status.wrapping_key) {
        for server in servers().filter(|server| !server.spec.wrapping_keys.contains(next)) {
            text::note(format_args!(
                "the wrapping key {next} waits for the root key file of {}",
                server.metadata.name
            ));
        }
    }
    Ok(())
}
