//! Where this agent runs.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use orch_agent_core::node::FolderIdentity;
use orch_api::AgentLocation;
use orch_credentials::hash_of;

/// The firmware's id, which only root can read, tells apart machines that were made from one disk image.
const MACHINE_IDS: [&str; 2] = ["/etc/machine-id", "/sys/class/dmi/id/product_uuid"];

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

#[cfg(test)]
mod tests {
    use super::*;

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
