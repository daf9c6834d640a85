//! Validates a group's checks.

use crate::{Group, Problems};

pub(super) fn validate(group: &Group, path: &str, problems: &mut Problems) {
    problems.names(
        &format!("{path}.checks"),
        group.checks.iter().map(|check| check.name.as_str()),
    );
    for (path, check) in problems.each(path, "checks", &group.checks) {
        let is_command = !check.command.is_empty();
        let probes = [check.http.is_some(), check.tcp.is_some(), is_command];
        problems.one_of(&path, &probes, "http, tcp and command");
        let field = format_args!("{path}.port");
        if is_command {
            problems.require(check.port.is_empty(), field, "has no meaning with a command");
        } else {
            problems.reference(field, &check.port, group.ports.iter().map(|port| &*port.name));
        }
        problems.require(
            check.tcp.is_none() || !group.ports.iter().any(|port| port.socket && port.name == check.port),
            format_args!("{path}.tcp"),
            "would always pass, as the node listens on a port with socket: true; use http or command",
        );
        if !check.task.is_empty() || (is_command && group.main_tasks().count() > 1) {
            problems.reference(
                format_args!("{path}.task"),
                &check.task,
                group.tasks.iter().map(|task| &*task.name),
            );
        }
        if !check.service.is_empty() {
            let services = group.services.iter().map(|service| &*service.name);
            problems.reference(format_args!("{path}.service"), &check.service, services);
        }
        for (field, span) in [("interval", check.interval), ("timeout", check.timeout)] {
            problems.require(
                span.0.as_millis() >= 100,
                format_args!("{path}.{field}"),
                "must be at least 100ms",
            );
        }
        if let Some(restart) = &check.restart {
            problems.require(
                restart.failures > 0,
                format_args!("{path}.restart.failures"),
                "must be at least 1",
            );
        }
        if let Some(http) = &check.http {
            let is_path = http.path.starts_with('/') && http.path.chars().all(|c| c.is_ascii_graphic());
            problems.require(
                is_path,
                format_args!("{path}.http.path"),
                "must start with / and hold no spaces",
            );
            problems.require(
                is_token(&http.method),
                format_args!("{path}.http.method"),
                "must be a word such as GET",
            );
            for (name, value) in &http.headers {
                let is_header = is_token(name) && !value.contains(char::is_control);
                problems.require(
                    is_header,
                    format_args!("{path}.http.headers"),
                    format_args!("{name:?} is malformed"),
                );
            }
        }
    }
}

fn is_token(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}
