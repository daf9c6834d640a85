//! `${ORCH_...}` and `${node...}`: where they may stand, and how they are read.

use std::collections::BTreeSet;
use std::fmt;

use crate::validation::is_label_key;
use crate::{Group, Node, Task};

/// What a text is for, which decides the variables that it may use.
#[derive(Clone, Copy)]
pub(super) enum Usage<'a> {
    /// It belongs to no task.
    Service,
    Setting,
    /// A shell may read it after orch, with the environment of this task.
    Command(&'a Task),
}

/// A text, cut before each `${`.
struct Piece<'a> {
    /// What follows the `${`.
    text: &'a str,
    is_escaped: bool,
}

fn pieces(text: &str) -> (&str, impl Iterator<Item = Piece<'_>>) {
    let mut parts = text.split("${");
    let start = parts.next().unwrap_or_default();
    let piece = |before: &mut bool, text| {
        let is_escaped = std::mem::replace(before, str::ends_with(text, '$')) && is_orch_variable(text);
        Some(Piece { text, is_escaped })
    };
    (start, parts.scan(start.ends_with('$'), piece))
}

/// Whether a `${` before this is orch's to read.
pub fn is_orch_variable(name: &str) -> bool {
    name.starts_with("ORCH_") || name.starts_with("node.")
}

/// Replaces each `${NAME}` that `value_of` knows. The others stay, as they are often meant for a shell.
pub fn substitute(text: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let value_of = |written: &str| match written.split_once(":-").filter(|_| written.starts_with("node.")) {
        Some((name, default)) => value_of(name).filter(|value| !value.is_empty()).or(Some(default.into())),
        None => value_of(written),
    };
    let (start, pieces) = pieces(text);
    let mut filled = start.to_owned();
    for Piece { text, is_escaped } in pieces {
        match text.split_once('}').and_then(|(name, rest)| Some((value_of(name)?, rest))) {
            _ if is_escaped => filled.extend(["{", text]),
            Some((value, rest)) => filled.extend([value.as_str(), rest]),
            None => filled.extend(["${", text]),
        }
    }
    filled
}

/// What follows each `${` that is orch's, up to and with its `}` if it has one.
pub(super) fn references(text: &str) -> impl Iterator<Item = &str> {
    let own = pieces(text).1.filter(|piece| !piece.is_escaped && is_orch_variable(piece.text));
    own.filter_map(|piece| piece.text.split_inclusive('}').next())
}

impl Node {
    /// The attribute that a variable such as `node.labels.zone` reads, if there is one.
    pub fn attribute_named(variable: &str) -> Option<&str> {
        let is_known =
            |name: &&str| Self::ATTRIBUTES.contains(name) || name.strip_prefix("labels.").is_some_and(is_label_key);
        [variable.strip_prefix("node.")?, variable].into_iter().find(is_known)
    }
}

impl Group {
    /// The labels that its texts read without a default, and that its node must therefore have.
    pub fn labels_read(&self) -> BTreeSet<&str> {
        let mut labels = BTreeSet::new();
        self.each_text(&mut |_, text, _| {
            let keys = references(text).filter_map(|one| one.strip_prefix("node.labels.")?.strip_suffix('}'));
            labels.extend(keys.filter(|key| is_label_key(key)));
        });
        labels
    }

    /// The first field with an escape or a default, neither of which an agent of 0.1.0 reads.
    pub(crate) fn field_with_newer_variable(&self) -> Option<(String, &'static str)> {
        let mut found = None;
        self.each_text(&mut |field, text, _| {
            let has_default = references(text).any(|one| one.starts_with("node.") && one.contains(":-"));
            let form = pieces(text).1.any(|piece| piece.is_escaped).then_some("$${...}");
            if let (None, Some(form)) = (&found, form.or(has_default.then_some("${node...:-DEFAULT}"))) {
                found = Some((field.to_string(), form));
            }
        });
        found
    }

    /// Visits the texts in which one might expect variables to be replaced, though none is.
    pub(super) fn each_literal(&self, visit: &mut dyn FnMut(fmt::Arguments, &str)) {
        for (index, one) in self.constraints.iter().enumerate() {
            one.values.iter().chain([&one.value]).for_each(|text| visit(format_args!("constraints[{index}]"), text));
        }
        for (index, one) in self.affinities.iter().enumerate() {
            one.values.iter().chain([&one.value]).for_each(|text| visit(format_args!("affinities[{index}]"), text));
        }
        for (index, task) in self.tasks.iter().enumerate() {
            visit(format_args!("tasks[{index}].image"), &task.image);
            visit(format_args!("tasks[{index}].user"), &task.user);
            task.docker.labels.values().for_each(|text| visit(format_args!("tasks[{index}].docker.labels"), text));
        }
    }

    /// Visits every text in which the agent replaces variables, with its field.
    pub(super) fn each_text<'a>(&'a self, visit: &mut dyn FnMut(fmt::Arguments, &'a str, Usage<'a>)) {
        let mut visit = |field: fmt::Arguments, texts: &mut dyn Iterator<Item = &'a String>, usage| {
            texts.for_each(|text| visit(field, text, usage));
        };
        let (hostname, dns) = (&self.network.hostname, &self.network.dns);
        let mut texts = dns.servers.iter().chain(&dns.searches).chain([hostname]);
        visit(format_args!("network"), &mut texts, Usage::Setting);
        for (index, volume) in self.volumes.iter().enumerate() {
            visit(format_args!("volumes[{index}].hostPath"), &mut [&volume.host_path].into_iter(), Usage::Setting);
        }
        for (index, service) in self.services.iter().enumerate() {
            let mut texts = service.meta.values().map(|value| &value.0).chain(&service.tags).chain([&service.name]);
            visit(format_args!("services[{index}]"), &mut texts, Usage::Service);
        }
        for (index, check) in self.checks.iter().enumerate() {
            if let Some(http) = &check.http {
                let mut texts = http.headers.values().map(|value| &value.0).chain([&http.path]);
                visit(format_args!("checks[{index}].http"), &mut texts, Usage::Setting);
            } else if let Some(task) = self.tasks_checked_by(check).next() {
                visit(format_args!("checks[{index}].command"), &mut check.command.iter(), Usage::Command(task));
            }
        }
        for (index, task) in self.tasks.iter().enumerate() {
            let mut visit = |field: fmt::Arguments, texts: &mut dyn Iterator<Item = &'a String>, usage| {
                visit(format_args!("tasks[{index}].{field}"), texts, usage);
            };
            for (field, words) in
                [("command", &task.command), ("args", &task.args), ("stop.command", &task.stop.command)]
            {
                visit(format_args!("{field}"), &mut words.iter(), Usage::Command(task));
            }
            visit(format_args!("workingDir"), &mut [&task.working_dir].into_iter(), Usage::Setting);
            for (name, value) in &task.env {
                visit(format_args!("env.{name}"), &mut [&value.0].into_iter(), Usage::Setting);
            }
            for (index, mount) in task.mounts.iter().enumerate() {
                let mut texts = [&mount.file, &mount.path, &mount.sub_path].into_iter();
                visit(format_args!("mounts[{index}]"), &mut texts, Usage::Setting);
            }
            for (index, artifact) in task.artifacts.iter().enumerate() {
                let mut texts = [&artifact.url, &artifact.destination].into_iter();
                visit(format_args!("artifacts[{index}]"), &mut texts, Usage::Setting);
            }
            for (index, template) in task.templates.iter().enumerate() {
                let (mut texts, mut words) = ([&template.destination].into_iter(), template.on_change.command.iter());
                visit(format_args!("templates[{index}].destination"), &mut texts, Usage::Setting);
                visit(format_args!("templates[{index}].onChange.command"), &mut words, Usage::Command(task));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_are_replaced_and_only_once() {
        let value_of = |name: &str| match name {
            "ORCH_JOB" => Some("web".into()),
            "node.labels.odd" => Some("${ORCH_JOB}".into()),
            _ => None,
        };
        for (written, filled) in [
            ("${ORCH_JOB}-${ORCH_JOB}!", "web-web!"),
            ("$ORCH_JOB ${HOME} ${ORCH_OTHER:-x}", "$ORCH_JOB ${HOME} ${ORCH_OTHER:-x}"),
            ("${NAME:-${ORCH_JOB}}", "${NAME:-web}"),
            ("${node.labels.odd:-x} ${node.labels.rack:-x}${node.labels.rack:-}", "${ORCH_JOB} x"),
            ("$${ORCH_JOB} $${node.id} $${HOME}", "${ORCH_JOB} ${node.id} $${HOME}"),
            ("${ORCH_JOB", "${ORCH_JOB"),
            ("é${}${", "é${}${"),
        ] {
            assert_eq!(substitute(written, value_of), filled);
        }
    }
}
