//! Erases what a task's templates made of secrets, wherever they put it.
//!
//! The files outside `secrets/` are listed beside the task's folder before they are written, so that erasing them takes
//! neither the job nor the agent's state.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use orch_agent_core::Erasure;
use orch_api::{Task, Uid};

use super::secrets_folder::{erase_folder, is_among_secrets};
use crate::confined::Confined;
use crate::folders::{Folders, TaskFolders};

/// Each path in it ends with a NUL byte.
const LIST: &str = "rendered";

fn listed(folder: &Confined) -> BTreeSet<String> {
    let list = std::fs::read_to_string(folder.beside(LIST)).unwrap_or_default();
    list.split_terminator('\0').map(String::from).collect()
}

/// Lists all the task's templates, as one can pass a secret on through `env`.
pub(super) fn list_destinations(folder: &Confined, task: &Task) -> io::Result<()> {
    let mut all = listed(folder);
    let mut is_new = false;
    for template in task
        .templates
        .iter()
        .filter(|template| !is_among_secrets(&template.destination))
    {
        is_new |= all.insert(template.destination.clone());
    }
    let list: String = all.iter().flat_map(|path| [path, "\0"]).collect();
    if is_new {
        orch_files::write_private(&folder.beside(LIST), list.as_bytes())
    } else {
        Ok(())
    }
}

/// Tries every task that has a folder, and returns the first failure.
pub(crate) async fn erase_secrets(folders: &Folders, allocation: Uid, erasure: Erasure) -> io::Result<()> {
    let erase = move |task: &str, folders: &TaskFolders| match &erasure {
        Erasure::SecretsFolder => erase_all(folders, None),
        Erasure::AllRendered(known) => erase_all(folders, Some(known.get(task).map_or(&[], Vec::as_slice))),
    };
    folders.for_each_task(allocation, erase).await
}

/// Erases `secrets/`, and with `elsewhere` both those files and the listed ones. Returns the first failure.
fn erase_all(folders: &TaskFolders, elsewhere: Option<&[String]>) -> io::Result<()> {
    // First, since its absence tells a rendering that is under way to take back what it writes.
    let mut outcome = erase_folder(&folders.secrets);
    if let Some(known) = elsewhere {
        let folder = Confined::new(folders, None);
        for path in listed(&folder).iter().chain(known) {
            outcome = outcome.and(folder.erase(Path::new(path)));
        }
    }
    outcome
}

#[cfg(test)]
mod tests {
    use std::fs;

    use orch_api::Template;

    use super::*;

    #[tokio::test]
    async fn every_rendered_file_goes_and_nothing_else() {
        let root = tempfile::tempdir().unwrap();
        let uid = Uid::random();
        let all = Folders::at(root.path().into());
        all.create(uid, "web").await.unwrap();
        let folders = all.task(uid, "web");
        let outside = root.path().join("outside");
        let folder = Confined::new(&folders, None);
        let listed = [
            "local/deep/a",
            "alloc/b",
            "secrets/c",
            "local/linked/kept",
            "local/never/written",
        ];
        let templates = listed
            .map(|path| Template {
                destination: path.into(),
                ..Template::default()
            })
            .into();
        list_destinations(
            &folder,
            &Task {
                templates,
                ..Task::default()
            },
        )
        .unwrap();
        let erased = [
            "local/deep/a",
            "local/deep/.orch-0123456789abcdef",
            "alloc/b",
            "secrets/c",
            "local/older",
        ];
        for path in erased.into_iter().chain(["local/deep/kept"]) {
            folder.write(path.as_ref(), 0o400, &b"x"[..]).unwrap();
        }
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("kept"), "").unwrap();
        std::os::unix::fs::symlink(&outside, folders.local.join("linked")).unwrap();

        for _ in 0..2 {
            erase_all(&folders, Some(&["local/older".into()])).unwrap();
        }
        assert_eq!(
            erased
                .into_iter()
                .chain(["local/never"])
                .find(|path| folders.own.join(path).exists()),
            None
        );
        assert!(outside.join("kept").exists() && folders.local.join("deep/kept").exists());
    }
}
