//! Which Vault the cluster uses.

use std::collections::BTreeMap;

use orch_api::{Kind, Object, ObjectKey, Uid, Vault, VaultSpec};
use orch_client::Change;
use tokio::sync::watch;

use crate::session::Sessions;
use crate::watching::Watch;

#[derive(Clone, Default, PartialEq)]
pub(super) enum Settings {
    #[default]
    Loading,
    Failed(String),
    /// The API's last answer, which stands while the API is away.
    Known {
        cluster_id: Uid,
        spec: Option<VaultSpec>,
    },
}

/// Never returns.
pub(super) async fn follow(sessions: Sessions, settings: watch::Sender<Settings>) {
    let mut watch = Watch::new(sessions, Kind::Vault, &ObjectKey::default());
    let mut vaults = BTreeMap::new();
    loop {
        let new = match watch.next().await {
            Ok(update) => {
                if update.reset {
                    vaults.clear();
                }
                for change in update.changes {
                    let name = change.object().metadata().name.clone();
                    match change {
                        Change::Put(Object::Vault(vault)) => drop(vaults.insert(name, *vault)),
                        Change::Unreadable(..) => {}
                        _ => drop(vaults.remove(&name)),
                    }
                }
                Settings::Known {
                    cluster_id: watch.source,
                    spec: Vault::in_use(vaults.values()).map(|vault| vault.spec.clone()),
                }
            }
            Err(_) if matches!(*settings.borrow(), Settings::Known { .. }) => continue,
            Err(error) => Settings::Failed(error.to_string()),
        };
        settings.send_if_modified(|old| std::mem::replace(old, new.clone()) != new);
    }
}
