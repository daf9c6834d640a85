//! Validates a task's `envFrom`, artifacts and templates.

use std::collections::BTreeSet;

use crate::{ChangeAction, EnvSource, OnChange, Problems, Task, file_mode};

pub(super) fn validate(task: &Task, path: &str, problems: &mut Problems) {
    for (path, EnvSource { secret, config_map }) in problems.each(path, "envFrom", &task.env_from) {
        problems.one_of(
            &path,
            &[!secret.is_empty(), !config_map.is_empty()],
            "secret and configMap",
        );
        for (field, name) in [("secret", secret), ("configMap", config_map)]
            .into_iter()
            .filter(|it| !it.1.is_empty())
        {
            problems.name(format_args!("{path}.{field}"), name, 253, "-.");
        }
    }
    for (path, artifact) in problems.each(path, "artifacts", &task.artifacts) {
        let is_http = ["http://", "https://"]
            .iter()
            .any(|scheme| artifact.url.starts_with(scheme));
        problems.require(
            is_http,
            format_args!("{path}.url"),
            "must start with http:// or https://",
        );
        let is_checksum = match artifact.checksum.split_once(':') {
            Some((hash, digits)) => {
                matches!((hash, digits.len()), ("sha256", 64) | ("sha512", 128))
                    && digits.chars().all(|c| c.is_ascii_hexdigit())
            }
            None => artifact.checksum.is_empty(),
        };
        problems.require(
            is_checksum,
            format_args!("{path}.checksum"),
            "must be sha256:HEX or sha512:HEX",
        );
        problems.inner_path(format_args!("{path}.destination"), &artifact.destination);
        validate_mode(&artifact.mode, &path, problems);
        let is_used = artifact.mode.is_empty() || !artifact.unpack;
        problems.require(is_used, format_args!("{path}.mode"), "has no meaning with unpack");
    }
    let mut destinations = BTreeSet::new();
    for (path, template) in problems.each(path, "templates", &task.templates) {
        let field = format_args!("{path}.destination");
        problems.require(!template.destination.is_empty(), field, "is required");
        problems.require(destinations.insert(&template.destination), field, "is used twice");
        problems.inner_path(field, &template.destination);
        validate_mode(&template.mode, &path, problems);
        let is_pair = matches!(template.delimiters.len(), 0 | 2) && !template.delimiters.iter().any(String::is_empty);
        problems.require(is_pair, format_args!("{path}.delimiters"), "must be two strings");
        validate_on_change(&template.on_change, &path, problems);
    }
}

pub(super) fn validate_on_change(on_change: &OnChange, path: &str, problems: &mut Problems) {
    let OnChange {
        signal,
        command,
        at_once,
        ..
    } = on_change;
    let action = on_change.action();
    let is_paced = !at_once || action != ChangeAction::Restart;
    problems.require(
        is_paced,
        format_args!("{path}.onChange.atOnce"),
        "has no meaning with the action restart",
    );
    let mut check = |name: &str, owner: ChangeAction, is_given: bool| {
        let rule = format_args!("is required with the action {name}, and has no meaning with another");
        problems.require(
            is_given == (action == owner),
            format_args!("{path}.onChange.{name}"),
            rule,
        );
    };
    check("signal", ChangeAction::Signal, signal.is_some());
    check("command", ChangeAction::Command, !command.is_empty());
}

fn validate_mode(mode: &str, path: &str, problems: &mut Problems) {
    problems.require(
        file_mode(mode).is_some(),
        format_args!("{path}.mode"),
        "must be octal, such as \"0600\"",
    );
}
