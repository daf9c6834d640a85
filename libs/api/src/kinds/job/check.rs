//! Health checks.

use std::collections::BTreeMap;

use crate::kinds::prelude::*;
use crate::{Group, Lifecycle, Protocol, Scalar, Task};

fields! {
    /// A probe that the agent repeats. It has one of `http`, `tcp` and `command`.
    pub struct Check {
        /// Unique within the group.
        pub name: String,
        /// The service that it speaks for. Default: the whole group.
        pub service: String,
        /// The task in which `command` runs, and which `restart` restarts. Default: the main tasks.
        pub task: String,
        /// The name of a port of the group, for `http` and `tcp`.
        pub port: String,
        /// Passes on a status of 200 to 399.
        pub http: Option<HttpCheck>,
        /// Passes if a connection opens.
        pub tcp: Option<TcpCheck>,
        /// Passes on exit code 0.
        pub command: Vec<String>,
        /// Default 5s.
        pub interval: Span = Span::seconds(5),
        /// Default 2s.
        pub timeout: Span = Span::seconds(2),
        /// Restarts the task if the check keeps failing.
        pub restart: Option<CheckRestart>,
    }

    pub struct HttpCheck {
        /// Default `/`.
        pub path: String = "/".into(),
        /// `http` (default) or `https`, whose certificate is not verified.
        pub scheme: Scheme,
        /// Default GET.
        pub method: String = "GET".into(),
        pub headers: BTreeMap<String, Scalar>,
    }

    pub struct TcpCheck {}

    pub struct CheckRestart {
        /// Failures in a row. Default 3.
        pub failures: u32 = 3,
        /// Failures do not count for this long after the task starts. Default 60s.
        pub grace: Span = Span::seconds(60),
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Scheme {
    #[default]
    Http,
    Https,
}

impl Group {
    pub(super) fn tasks_checked_by<'a>(&'a self, check: &'a Check) -> impl Iterator<Item = &'a Task> {
        self.tasks
            .iter()
            .filter(|task| if check.task.is_empty() { task.lifecycle.is_none() } else { task.name == check.task })
    }
}

impl Check {
    /// The field that keeps it from ever passing, and why.
    pub(super) fn futility(&self, group: &Group) -> Option<(&'static str, &'static str)> {
        let ends = |task: &Task| task.lifecycle.is_some_and(|stage| stage != Lifecycle::Sidecar);
        let lacks_tcp =
            group.ports.iter().any(|port| port.name == self.port && !port.protocols().contains(&Protocol::Tcp));
        if group.tasks_checked_by(self).any(ends) {
            Some(("task", "only main tasks and sidecars run for as long as the instance serves"))
        } else if lacks_tcp {
            Some(("port", "it connects by TCP, and the port has only UDP; use a command"))
        } else if self.http.as_ref().is_some_and(|http| http.path.contains(['<', '>'])) {
            Some(("http.path", "a request cannot hold < or >; write %3C and %3E"))
        } else if self.command.first().is_some_and(String::is_empty)
            || self.command.iter().any(|word| word.contains('\0'))
        {
            Some(("command", "it has no program, or a NUL character"))
        } else {
            None
        }
    }
}

pub(super) fn validate(group: &Group, path: &str, problems: &mut Problems) {
    problems.names(&format!("{path}.checks"), group.checks.iter().map(|check| check.name.as_str()));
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
        if !check.task.is_empty() || (is_command && group.main_tasks().count() > 1) {
            problems.reference(format_args!("{path}.task"), &check.task, group.tasks.iter().map(|task| &*task.name));
        }
        if !check.service.is_empty() {
            let services = group.services.iter().map(|service| &*service.name);
            problems.reference(format_args!("{path}.service"), &check.service, services);
        }
        for (field, span) in [("interval", check.interval), ("timeout", check.timeout)] {
            problems.require(span.0.as_millis() >= 100, format_args!("{path}.{field}"), "must be at least 100ms");
        }
        if let Some(restart) = &check.restart {
            problems.require(restart.failures > 0, format_args!("{path}.restart.failures"), "must be at least 1");
        }
        if let Some(http) = &check.http {
            let is_path = http.path.starts_with('/') && http.path.chars().all(|c| c.is_ascii_graphic());
            problems.require(is_path, format_args!("{path}.http.path"), "must start with / and hold no spaces");
            problems.require(is_token(&http.method), format_args!("{path}.http.method"), "must be a word such as GET");
            for (name, value) in &http.headers {
                let is_header = is_token(name) && !value.contains(char::is_control);
                problems.require(is_header, format_args!("{path}.http.headers"), format_args!("{name:?} is malformed"));
            }
        }
    }
}

fn is_token(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}
