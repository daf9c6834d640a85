//! Keeps the record of a task's inputs in its folder. Everything here blocks.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use orch_agent_core::inputs::SavedInputs;
use rustix::fs::OFlags;

use crate::confined::Confined;

const FORMAT: u32 = 1;
const AMONG_SECRETS: &str = "secrets/.orch-inputs";
const ON_DISK: &str = "inputs";
const LARGEST: u64 = 32 << 20;

pub(super) fn load(folder: &Confined, templates: usize) -> Option<SavedInputs> {
    let file = folder
        .open(Path::new(AMONG_SECRETS), OFlags::RDONLY)
        .or_else(|_| File::open(folder.beside(ON_DISK)));
    let memory: SavedInputs = serde_json::from_reader(BufReader::new(file.ok()?.take(LARGEST))).ok()?;
    (memory.format == FORMAT && memory.results.len() == templates).then_some(memory)
}

pub(super) fn store(saved: &SavedInputs, folder: &Confined) -> io::Result<()> {
    let json = serde_json::to_vec(&SavedInputs {
        format: FORMAT,
        ..saved.clone()
    })?;
    if !saved.has_secrets {
        return orch_files::write_private(&folder.beside(ON_DISK), &json);
    }
    folder.write(Path::new(AMONG_SECRETS), 0o400, &json[..])?;
    match std::fs::remove_file(folder.beside(ON_DISK)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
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
