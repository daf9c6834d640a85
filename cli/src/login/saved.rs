//! The file that keeps a login. It lies beside its kubeconfig, which so holds no secret.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use orch_api::Time;
use orch_api::wire::sign_on::{IssuedTokens, SIGN_ON_PATH, Step};
use orch_client::{Client, ClientError, Request};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::CliError;

const FORMAT: u32 = 1;
/// Longer than a renewal takes to fail.
const LOCK_PATIENCE: Duration = Duration::from_secs(40);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Saved {
    format: u32,
    pub(super) provider: String,
    pub(super) id_token: String,
    /// By this machine's clock.
    pub(super) expires_at: Time,
    pub(super) refresh_token: Option<String>,
    /// Where the kubeconfig's other servers are remembered.
    pub(super) memory_file: Option<PathBuf>,
}

impl Saved {
    pub(super) fn new(provider: &str, tokens: IssuedTokens, memory_file: Option<PathBuf>) -> Self {
        Self {
            format: FORMAT,
            provider: provider.into(),
            id_token: tokens.id_token,
            // The answer was a moment on its way.
            expires_at: Time::now() + Duration::from_secs(tokens.lifetime_seconds.saturating_sub(1)),
            refresh_token: tokens.refresh_token,
            memory_file,
        }
    }
}

/// Sent once: a code works only once, and so may a refresh token.
pub(super) async fn take_step<T: DeserializeOwned>(client: &Client, step: &Step) -> Result<T, ClientError> {
    client.send(Request::post(SIGN_ON_PATH).json(step)).await?.json().await
}

#[derive(PartialEq)]
pub(crate) struct LoginFile(pub(super) PathBuf);

impl LoginFile {
    pub(crate) fn beside(kubeconfig: &Path, context: &str) -> Self {
        let escaped: String = form_urlencoded::byte_serialize(context.as_bytes()).collect();
        let kubeconfig = std::path::absolute(kubeconfig).unwrap_or_else(|_| kubeconfig.into());
        Self(kubeconfig.with_added_extension(format!("{escaped}.login")))
    }

    /// None also if it is damaged, as the cure is the same: to sign in again.
    pub(super) fn read(&self) -> Result<Option<Saved>, CliError> {
        match std::fs::read(&self.0) {
            Ok(json) => Ok(serde_json::from_slice(&json)
                .ok()
                .filter(|it: &Saved| it.format == FORMAT)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(CliError::Read {
                path: self.0.clone(),
                cause,
            }),
        }
    }

    pub(super) fn write(&self, saved: &Saved) -> Result<(), CliError> {
        let json = serde_json::to_vec(saved).map_err(io::Error::from);
        let written = json.and_then(|json| orch_files::write_private(&self.0, &json));
        written.map_err(|cause| self.unwritable(cause))
    }

    pub(crate) fn remove(&self) -> Result<(), CliError> {
        match std::fs::remove_file(&self.0) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(self.unwritable(cause)),
            _ => Ok(()),
        }
    }

    /// Held while the file is changed. A provider may end a login whose refresh token it is sent twice.
    pub(super) async fn lock(&self) -> Result<File, CliError> {
        let mut options = File::options();
        options.append(true).create(true).mode(0o600);
        let folder = self.0.parent().map_or(Ok(()), std::fs::create_dir_all);
        let lock = folder.and_then(|()| options.open(self.0.with_added_extension("lock")));
        let lock = lock.map_err(|cause| self.unwritable(cause))?;
        let deadline = Instant::now() + LOCK_PATIENCE;
        loop {
            match lock.try_lock().map_err(io::Error::from) {
                Err(error) if error.kind() == ErrorKind::WouldBlock && Instant::now() < deadline => {}
                outcome => return outcome.map(|()| lock).map_err(|cause| self.unwritable(cause)),
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    fn unwritable(&self, cause: io::Error) -> CliError {
        CliError::Write {
            path: self.0.clone(),
            cause,
        }
    }
}
