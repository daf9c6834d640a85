//! The credentials that a server leaves in its data folder.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use orch_api::{ControllerName, Identity};
use orch_client::{Kubeconfig, ServerUrl};
use orch_files::write_private;

use super::root_key::RootKey;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Paths and contents, in the order of writing.
#[derive(Clone)]
pub(crate) struct CredentialFiles(Vec<(PathBuf, String)>);

impl CredentialFiles {
    pub(crate) fn new(data_dir: &Path, root_key: &RootKey, server: &ServerUrl) -> Self {
        let file = |name: &str, identities: &[Identity]| {
            let users: Vec<_> = identities
                .iter()
                .map(|who| (who.to_string(), root_key.tokens.issue(who.clone(), None)))
                .collect();
            let users: Vec<_> = users
                .iter()
                .map(|(name, token)| (name.as_str(), token.as_str()))
                .collect();
            (
                data_dir.join(format!("{name}.kubeconfig")),
                Kubeconfig::render(server, &root_key.authority_pem, &users),
            )
        };
        let mut files = Vec::new();
        let mut all = vec![Identity::ControllerCache];
        for &name in ControllerName::ALL {
            files.push(file(&format!("controllers/{name}"), &[Identity::Controller(name)]));
            all.push(Identity::Controller(name));
        }
        files.push(file("controllers/all", &all));
        // Last, since scripts wait for this one.
        files.push(file("admin", &[Identity::Admin]));
        Self(files)
    }

    pub(crate) async fn write(&self) -> io::Result<()> {
        let Self(files) = self.clone();
        let write = |(path, text): &(PathBuf, String)| {
            path.parent().map_or(Ok(()), |folder| {
                DirBuilder::new().recursive(true).mode(0o700).create(folder)
            })?;
            write_if_changed(path, text)
        };
        tokio::task::spawn_blocking(move || files.iter().try_for_each(write)).await?
    }

    /// For a server that has started on a full disk.
    pub(crate) async fn write_once_there_is_room(&self) {
        while self.write().await.is_err() {
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
        tracing::info!("the credentials in the data folder are up to date");
    }
}

/// A file that is as it should be needs no room on the disk.
pub(super) fn write_if_changed(path: &Path, text: &str) -> io::Result<()> {
    let is_private = fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o777 == 0o600);
    match fs::read_to_string(path) {
        Ok(present) if present == text && is_private => Ok(()),
        _ => write_private(path, text.as_bytes()),
    }
}
