//! Whether a data folder is the one that enrolled, or only a copy of it.

use orch_api::wire::Provenance;
use orch_api::{Bug, V0_2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::record::Record;

/// The stored record of where the data folder was last used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-since" = V0_2))]
pub struct FolderIdentity {
    /// Stands for the very file that has the state, and not for a copy of it.
    pub folder: String,
    pub machine: String,
    pub kernel: String,
    /// As in an [`AgentLocation`](orch_api::AgentLocation).
    pub boot: String,
    #[serde(rename = "footing")]
    pub provenance: Provenance,
    /// Whether the cluster accepted this very location.
    pub is_admitted: bool,
}

impl FolderIdentity {
    /// Takes over what an earlier run stored. Returns whether the folder is a copy, whose secret is another's.
    pub fn continue_from(&mut self, earlier: &Self) -> bool {
        if Bug::CopyPassesForOriginal.is_planted() {
            *self = earlier.clone();
            return false;
        }
        let is_same_boot = self.boot == earlier.boot;
        let is_copy = self.folder != earlier.folder || self.is_on_another_machine(earlier);
        self.is_admitted = earlier.is_admitted && is_same_boot && !is_copy;
        self.provenance = match earlier.provenance {
            // A backup that was put back beside its running tasks is as good as a wiped folder.
            Provenance::Returning | Provenance::Unproven if is_copy && is_same_boot => Provenance::Unproven,
            _ if is_copy => Provenance::Second,
            unchanged => unchanged,
        };
        is_copy
    }

    /// The ids alone do not tell, as only root can read all of them.
    fn is_on_another_machine(&self, earlier: &Self) -> bool {
        self.machine != earlier.machine && self.kernel != earlier.kernel
    }

    /// Whether an allocation's host folders have stayed on the machine that the data folder has come from. Its record
    /// must be dropped, or the allocation would start again without them.
    pub fn has_left_behind(&self, earlier: &Self, record: &Record) -> bool {
        let has_host_folders = record
            .assignment
            .spec
            .folders
            .iter()
            .any(|usage| usage.volume.is_empty());
        has_host_folders && !record.finished && self.is_on_another_machine(earlier)
    }

    /// The cluster has given this location a credential.
    pub fn admitted(&mut self) {
        self.provenance = Provenance::Returning;
        self.is_admitted = true;
    }

    /// Another agent is the node. Returns whether this one must give up a secret that they may share.
    pub fn give_way(&mut self) -> bool {
        let is_news = std::mem::replace(&mut self.provenance, Provenance::Second) != Provenance::Second;
        self.is_admitted &= !is_news;
        is_news
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_another_folder_or_another_machine_makes_a_copy() {
        let at = |[folder, machine, boot]: [&str; 3]| {
            let [folder, machine, kernel, boot] = [folder, machine, boot, boot].map(String::from);
            FolderIdentity {
                folder,
                machine,
                kernel,
                boot,
                ..FolderIdentity::default()
            }
        };
        let earlier = FolderIdentity {
            provenance: Provenance::Returning,
            is_admitted: true,
            ..at(["f", "m", "b"])
        };
        for (case, now, outcome) in [
            ("a restart", ["f", "m", "b"], (false, Provenance::Returning, true)),
            ("as another user", ["f", "x", "b"], (false, Provenance::Returning, true)),
            ("a reboot", ["f", "m", "x"], (false, Provenance::Returning, false)),
            (
                "a backup is put back",
                ["x", "m", "b"],
                (true, Provenance::Unproven, false),
            ),
            (
                "a copy on a look-alike",
                ["x", "m", "x"],
                (true, Provenance::Second, false),
            ),
            (
                "an image on another machine",
                ["f", "x", "x"],
                (true, Provenance::Second, false),
            ),
        ] {
            let mut now = at(now);
            assert_eq!(
                (now.continue_from(&earlier), now.provenance, now.is_admitted),
                outcome,
                "{case}"
            );
        }
    }
}
