//! Validates a task's `identity` and `vault`.

use std::path::Path;
use std::time::Duration;

use super::inputs::validate_on_change;
use crate::kinds::vault::is_vault_name;
use crate::{ChangeAction, Problems, Task, TaskIdentity, TaskVault};

pub(super) fn validate(task: &Task, path: &str, problems: &mut Problems) {
    let mut own_files = Vec::new();
    if let Some(identity) = &task.identity {
        for (field, audience) in problems.each(path, "identity.audience", &identity.audience) {
            let is_word = (1..=512).contains(&audience.len()) && audience.chars().all(|c| c.is_ascii_graphic());
            problems.require(is_word, field, "must be one word of up to 512 characters");
        }
        problems.require(
            (Duration::from_secs(10)..=TaskIdentity::LONGEST_LIFETIME).contains(&identity.lifetime()),
            format_args!("{path}.identity.ttl"),
            "must be 10s to 24h",
        );
        own_files.push(TaskIdentity::FILE);
        own_files.extend(identity.is_for_api().then_some(TaskIdentity::KUBECONFIG));
    }
    if let Some(vault) = &task.vault {
        problems.require(
            is_vault_name(&vault.role),
            format_args!("{path}.vault.role"),
            "may hold only letters, digits and \"-_./\"",
        );
        validate_on_change(&vault.on_change, &format!("{path}.vault"), problems);
        problems.require(
            !vault.sets_variable() || !matches!(vault.on_change.action(), ChangeAction::Signal | ChangeAction::Command),
            format_args!("{path}.vault.onChange.action"),
            "needs `env: false`, since only a restart can change VAULT_TOKEN",
        );
        own_files.extend([TaskVault::TOKEN_FILE, TaskVault::CA_FILE]);
    }
    for (index, template) in task.templates.iter().enumerate() {
        problems.require(
            own_files
                .iter()
                .all(|own| Path::new(own) != Path::new(&template.destination)),
            format_args!("{path}.templates[{index}].destination"),
            "is a file that `identity` or `vault` writes",
        );
    }
}
