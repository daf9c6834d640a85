//! Writes a template's result into its task's folder. It blocks.

use std::io::ErrorKind;
use std::path::Path;

use orch_api::{Binary, Template, file_mode};

use super::erasure::list_destinations;
use super::secrets_folder::SECRETS;
use super::subject::{InputError, Subject};

pub(super) fn write(
    subject: &Subject,
    template: &Template,
    result: &Binary,
    may_be_secret: bool,
) -> Result<(), InputError> {
    let Subject { task, folder, .. } = subject;
    let Template { destination, mode, .. } = template;
    let path = Path::new(destination);
    let mode = file_mode(mode).unwrap_or(0o600);
    let failed = |source| InputError::Write {
        path: destination.clone(),
        source,
    };
    if may_be_secret {
        list_destinations(folder, task).map_err(failed)?;
    }
    let outcome = if task.mounts.iter().any(|mount| Path::new(&mount.file) == path) {
        folder.overwrite(path, mode, &result.0)
    } else {
        folder.write(path, mode, &result.0[..])
    };
    // The allocation has ended meanwhile, and its secrets were erased.
    if may_be_secret
        && folder
            .folder(SECRETS.as_ref())
            .is_err_and(|error| error.kind() == ErrorKind::NotFound)
    {
        folder.erase(path).map_err(failed)?;
    }
    outcome.map_err(failed)
}

/// For a file in `secrets/` that no template describes.
pub(super) fn write_own(subject: &Subject, destination: &str, text: String) -> Result<(), InputError> {
    let template = Template {
        destination: destination.into(),
        ..Template::default()
    };
    write(subject, &template, &Binary(text.into()), true)
}
