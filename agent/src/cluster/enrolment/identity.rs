//! Where this agent runs, and whether its data folder is the one that enrolled or only a copy of it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use orch_api::wire::Provenance;
use orch_api::{AgentLocation, V0_2};
use orch_credentials::hash_of;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The firmware's id, which only root can read, tells apart machines that were made from one disk image.
const MACHINE_IDS: [&str; 2] = ["/etc/machine-id", "/sys/class/dmi/id/product_uuid"];

/// The stored record of where the data folder was last used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-since" = V0_2))]
pub(super) struct FolderIdentity {
    /// Stands for the very file that has the state, and not for a copy of it.
    folder: String,
    machine: String,
    kernel: String,
    /// As in an [`AgentLocation`].
    boot: String,
    #[serde(rename = "footing")]
    pub provenance: Provenance,
    /// Whether the cluster accepted this very location.
    pub is_admitted: bool,
}

/// The agent location, and an identity that has not enrolled yet. The state must be open.
pub(super) fn observe(data_dir: &Path, kernel: &str) -> (AgentLocation, FolderIdentity) {
    let ids = MACHINE_IDS
        .map(|path| std::fs::read_to_string(path).unwrap_or_default().trim().to_owned())
        .concat();
    // Some file systems number their files anew with each mount, but keep the time of birth.
    let folder = std::fs::metadata(data_dir.join("agent.redb")).map(|file| {
        let birth = file.created().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        birth
            .filter(|birth| !birth.is_zero())
            .map_or(file.ino().into(), |birth| birth.as_nanos())
            .to_string()
    });
    let processes = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    let identity = FolderIdentity {
        folder: folder.unwrap_or_default(),
        machine: if ids.is_empty() { ids } else { digest("machine", &ids) },
        kernel: kernel.into(),
        boot: digest("boot", &format!("{kernel} {}", processes.display())),
        ..FolderIdentity::default()
    };
    let location = AgentLocation {
        id: digest("seat", &format!("{} {}", identity.boot, identity.folder)),
        host: rustix::system::uname().nodename().to_string_lossy().into(),
        data_dir: data_dir
            .canonicalize()
            .as_deref()
            .unwrap_or(data_dir)
            .to_string_lossy()
            .into(),
        machine: identity.machine.clone(),
        boot: identity.boot.clone(),
    };
    (location, identity)
}

fn digest(purpose: &str, text: &str) -> String {
    hash_of(format!("orch {purpose} {text}").as_bytes())
        .trim_start_matches("sha256:")
        .chars()
        .take(32)
        .collect()
}

impl FolderIdentity {
    /// Takes over what an earlier run stored. Returns whether the folder is a copy, whose secret is another's.
    pub(super) fn continue_from(&mut self, earlier: &Self) -> bool {
        let is_same_boot = self.boot == earlier.boot;
        let is_copy =
            self.folder != earlier.folder || (self.machine != earlier.machine && self.kernel != earlier.kernel);
        self.is_admitted = earlier.is_admitted && is_same_boot && !is_copy;
        self.provenance = match earlier.provenance {
            // A backup that was put back beside its running tasks is as good as a wiped folder.
            Provenance::Returning | Provenance::Unproven if is_copy && is_same_boot => Provenance::Unproven,
            _ if is_copy => Provenance::Second,
            unchanged => unchanged,
        };
        is_copy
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

    #[test]
    fn a_folder_that_is_renamed_keeps_its_location() {
        let root = tempfile::tempdir().unwrap();
        let [old, new] = ["old", "new"].map(|name| root.path().join(name));
        std::fs::create_dir(&old).unwrap();
        std::fs::write(old.join("agent.redb"), "").unwrap();
        let (before, _) = observe(&old, "boot");
        std::fs::rename(&old, &new).unwrap();
        assert_eq!(observe(&new, "boot").0.id, before.id);
        assert_ne!(observe(&new, "reboot").0.id, before.id);
    }

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<FolderIdentity>("residence")
            .assert_compatible("agent-residence");
    }
}
