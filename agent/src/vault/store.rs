//! A file for each wallet, in a folder that is in memory where the machine has one. Everything here blocks, briefly.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use orch_agent_core::vault::Wallet;
use orch_api::{Uid, V0_2, VaultSpec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::clock::since_boot;
use crate::identity::Claimant;
use crate::inventory::Owner;

const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-since" = V0_2))]
pub(super) struct Entry {
    format: u32,
    id: Uid,
    owner: Owner,
    pub claimant: Claimant,
    pub role: String,
    /// As last known, so that renewals need no API.
    pub spec: Option<VaultSpec>,
    pub wallet: Wallet,
}

/// The agents of a machine share the folder.
pub(super) struct Store {
    pub folder: PathBuf,
    pub owner: Owner,
}

impl Store {
    pub(super) fn new_entry(&self, claimant: Claimant, role: String) -> Entry {
        Entry {
            format: FORMAT,
            id: Uid::random(),
            owner: self.owner.clone(),
            claimant,
            role,
            spec: None,
            wallet: Wallet::default(),
        }
    }

    /// Those of this agent. It removes the ones that can be of use to none.
    pub(super) fn load(&self) -> Vec<Entry> {
        let mut own = Vec::new();
        for file in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let entry = fs::read(file.path())
                .ok()
                .and_then(|json| serde_json::from_slice::<Entry>(&json).ok());
            let Some(entry) = entry.filter(|entry| entry.format == FORMAT) else {
                continue;
            };
            let is_draft = file.path() != self.path(&entry);
            if entry.owner == self.owner && !is_draft {
                own.push(entry);
            } else if entry.owner.boot != self.owner.boot || entry.wallet.ends() <= since_boot() {
                let _ = fs::remove_file(file.path());
            }
        }
        own
    }

    pub(super) fn save(&self, entry: &Entry) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        orch_files::write_private(&self.path(entry), &serde_json::to_vec(entry)?)
    }

    pub(super) fn remove(&self, entry: &Entry) {
        let _ = fs::remove_file(self.path(entry));
    }

    fn path(&self, entry: &Entry) -> PathBuf {
        self.folder.join(entry.id.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Entry>("entry")
            .assert_compatible("agent-wallet");
    }
}
