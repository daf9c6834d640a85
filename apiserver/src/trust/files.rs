//! The credentials that a server leaves in its data folder.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use orch_api::{ControllerName, CredentialsStatus, Identity};
use orch_client::{Kubeconfig, ServerUrl};
use orch_files::write_private;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::upkeep::Trust;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct CredentialFiles {
    pub(crate) data_dir: PathBuf,
    pub(crate) server: ServerUrl,
    pub(crate) trust: Arc<Trust>,
    /// Held while writing, so that an older text never overtakes a newer.
    pub(crate) writing: Mutex<()>,
}

impl CredentialFiles {
    fn render(&self, identities: &[Identity]) -> String {
        let users: Vec<_> = identities
            .iter()
            .map(|who| (who.to_string(), self.trust.tokens.issue(who.clone(), None)))
            .collect();
        let users: Vec<_> = users
            .iter()
            .map(|(name, token)| (name.as_str(), token.as_str()))
            .collect();
        Kubeconfig::render(&self.server, &self.trust.authorities.active().key.pem, &users)
    }

    fn write_all(&self) -> io::Result<()> {
        let _writing = self.writing.lock();
        let folder = self.data_dir.join("controllers");
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut all = vec![Identity::ControllerCache];
        for &name in ControllerName::ALL {
            let text = self.render(&[Identity::Controller(name)]);
            write_in_place(&folder.join(format!("{name}.kubeconfig")), &text)?;
            all.push(Identity::Controller(name));
        }
        write_in_place(&folder.join("all.kubeconfig"), &self.render(&all))?;
        // Last, since scripts wait for this one.
        write_if_changed(
            &self.data_dir.join("admin.kubeconfig"),
            &self.render(&[Identity::Admin]),
        )
    }

    pub(crate) async fn write(self: &Arc<Self>) -> io::Result<()> {
        let files = self.clone();
        tokio::task::spawn_blocking(move || files.write_all()).await?
    }

    /// Writes them anew after each revocation and rotation, and once a full disk has room. Runs for ever.
    pub(crate) async fn keep_current(self: &Arc<Self>, mut status: watch::Receiver<CredentialsStatus>) {
        loop {
            let mut is_failing = false;
            while let Err(error) = self.write().await {
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::warn!(%error, "cannot write the kubeconfigs in the data folder");
                }
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
            if is_failing {
                tracing::info!("the credentials in the data folder are up to date");
            }
            if status.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }
}

fn is_private(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o777 == 0o600)
}

/// A container that mounts just this file would not see a new one. A reader that catches half of it reads again.
fn write_in_place(path: &Path, text: &str) -> io::Result<()> {
    if !is_private(path) {
        return write_private(path, text.as_bytes());
    }
    if fs::read(path)? == text.as_bytes() {
        return Ok(());
    }
    let file = File::options().write(true).open(path)?;
    file.write_all_at(text.as_bytes(), 0)?;
    // Not synced: a server writes it again when it starts.
    file.set_len(text.len() as u64)
}

/// A file that is as it should be needs no room on the disk.
pub(super) fn write_if_changed(path: &Path, text: &str) -> io::Result<()> {
    match fs::read_to_string(path) {
        Ok(present) if present == text && is_private(path) => Ok(()),
        _ => write_private(path, text.as_bytes()),
    }
}
