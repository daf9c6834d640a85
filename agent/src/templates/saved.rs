//! What a task was last given. With it, a restarted agent tells real changes from none, and starts the task again
//! while the API is away. Everything here blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use orch_api::{Binary, V0_2};
use rustix::fs::OFlags;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::confined::Confined;

const FORMAT: u32 = 1;
const AMONG_SECRETS: &str = "secrets/.orch-inputs";
const ON_DISK: &str = "inputs";
const LARGEST: u64 = 32 << 20;

/// What a template read, by `KIND/NAME/KEY`, with None for a key that was absent. An empty `KEY` says that it read all.
pub(super) type Values = BTreeMap<String, Option<Binary>>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SavedInputs {
    format: u32,
    /// The variables from `envFrom`.
    pub inherited: BTreeMap<String, String>,
    /// One for each template.
    pub results: Vec<Binary>,
    /// By their place, for the templates that also read services. Those follow the services with these values until the
    /// task has a grant.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub values: BTreeMap<usize, Values>,
    /// The secrets and config maps that went into this, so that no default replaces one that vanishes.
    pub found: BTreeSet<String>,
    /// The `Change::what` of those whose action is still to come.
    pub pending: BTreeSet<String>,
    /// It then lies in `secrets/`, and so does not outlast a reboot where that is in memory.
    #[serde(rename = "holdsSecrets")]
    pub has_secrets: bool,
}

impl SavedInputs {
    pub(super) fn load(folder: &Confined, templates: usize) -> Option<Self> {
        let file = folder
            .open(Path::new(AMONG_SECRETS), OFlags::RDONLY)
            .or_else(|_| File::open(folder.beside(ON_DISK)));
        let memory: Self = serde_json::from_reader(BufReader::new(file.ok()?.take(LARGEST))).ok()?;
        (memory.format == FORMAT && memory.results.len() == templates).then_some(memory)
    }

    pub(super) fn copy_result(&mut self, index: usize, from: &Self) {
        self.results[index].clone_from(&from.results[index]);
        self.values.remove(&index);
        self.values
            .extend(from.values.get(&index).map(|values| (index, values.clone())));
    }

    pub(super) fn store(&self, folder: &Confined) -> io::Result<()> {
        let json = serde_json::to_vec(&Self {
            format: FORMAT,
            ..self.clone()
        })?;
        if !self.has_secrets {
            return orch_files::write_private(&folder.beside(ON_DISK), &json);
        }
        folder.write(Path::new(AMONG_SECRETS), 0o400, &json[..])?;
        match std::fs::remove_file(folder.beside(ON_DISK)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<SavedInputs>("inputs")
            .assert_compatible("agent-inputs");
    }
}
