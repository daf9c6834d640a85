//! Whether the variables in a group's texts can be filled in.

use std::collections::BTreeSet;

use crate::kinds::job::task::Usage;
use crate::kinds::job::variables::references;
use crate::syntax::is_label_key;
use crate::{Endpoint, Group, Node, ObjectKey, Service, Task, is_orch_variable, substitute};

const OF_GROUP: [&str; 6] = [
    "ORCH_NAMESPACE",
    "ORCH_JOB",
    "ORCH_GROUP",
    "ORCH_ALLOCATION",
    "ORCH_INDEX",
    "ORCH_NODE",
];
const OF_TASK: [&str; 4] = ["ORCH_TASK", "ORCH_LOCAL_DIR", "ORCH_SECRETS_DIR", "ORCH_ALLOC_DIR"];
const OF_PORT: [&str; 3] = ["ORCH_PORT_", "ORCH_HOST_PORT_", "ORCH_HOST_IP_"];
pub(crate) const DNS_RULE: &str = "DNS cannot serve: a name has up to 63 lower-case letters, digits and inner hyphens";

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

    /// What only the node can tell: a label that it lacks, or a service's name as `fill` gives it there.
    pub fn check_on(&self, node: &Node, job: &ObjectKey, fill: impl Fn(&str) -> String) -> Result<(), String> {
        if let Some(key) = self
            .labels_read()
            .into_iter()
            .find(|key| node.metadata.labels.get(key).is_none())
        {
            return Err(format!(
                "the node lacks the label {key}, which ${{node.labels.{key}}} reads"
            ));
        }
        for Service { name, .. } in self
            .services
            .iter()
            .filter(|service| can_be_served(&service.name, job, self))
        {
            let filled = fill(name);
            if !Endpoint::is_service_name(&filled) {
                return Err(format!(
                    "the service {name} is {filled:?} on this node, which {DNS_RULE}"
                ));
            }
        }
        Ok(())
    }

    /// The first variable that `task` leaves to `envFrom` or a template, and that `is_set` does not know.
    pub fn unset_variable(&self, task: &Task, is_set: impl Fn(&str) -> bool) -> Option<&str> {
        let ports = port_names(self);
        let mut found = None;
        self.each_text(&mut |_, text, usage| {
            if matches!(usage, Usage::Command(owner) if owner.name == task.name) {
                let inherited =
                    references(text).filter(|one| classify(one, text, usage, &ports) == Reference::Inherited);
                found = found.or(inherited
                    .map(|one| one.trim_end_matches('}'))
                    .find(|name| !is_set(name)));
            }
        });
        found
    }
}

pub(crate) fn port_names(group: &Group) -> BTreeSet<String> {
    group.ports.iter().map(|port| port.name.replace('-', "_")).collect()
}

/// Whether any node could make a name of it, going by the shortest of the values that are not yet known.
pub(crate) fn can_be_served(name: &str, job: &ObjectKey, group: &Group) -> bool {
    Endpoint::is_service_name(&substitute(name, |variable| {
        let value = match variable {
            "ORCH_NAMESPACE" if !job.namespace.is_empty() => &job.namespace,
            "ORCH_JOB" | "ORCH_ALLOCATION" => &job.name,
            "ORCH_GROUP" => &group.name,
            "node.address" | "node.agent.version" => ".",
            _ if variable.starts_with("ORCH_HOST_IP_") => ".",
            _ if is_orch_variable(variable) => "0",
            _ => return None,
        };
        Some(value.into())
    }))
}

#[derive(PartialEq)]
pub(crate) enum Reference {
    Valid,
    /// Only the task's inputs can set it.
    Inherited,
    Wrong(&'static str),
}

/// `written` is one of the `references` of `text`.
pub(crate) fn classify(written: &str, text: &str, usage: Usage, ports: &BTreeSet<String>) -> Reference {
    let is_known = |name: &str| {
        let name = &*name.replace('-', "_");
        OF_GROUP.contains(&name)
            || (OF_TASK.contains(&name) && !matches!(usage, Usage::Service))
            || OF_PORT
                .iter()
                .any(|prefix| name.strip_prefix(prefix).is_some_and(|port| ports.contains(port)))
    };
    let (name, is_closed) = written.strip_suffix('}').map_or((written, false), |name| (name, true));
    let (variable, rest) = name.split_at(
        name.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .unwrap_or(name.len()),
    );
    let is_port = OF_PORT.iter().any(|prefix| name.starts_with(prefix));
    // In `${ORCH_PORT_web-iu}` the hyphen is part of a name, and in `${ORCH_PORT_http-80}` it gives a default.
    let has_operator = rest.starts_with([':', '+', '=', '?', '#', '%', '/', '^', ',', '[', '@'])
        || (rest.starts_with('-') && (!is_port || is_known(variable)));
    match usage {
        Usage::Command(_) if has_operator && variable != "node" => Reference::Valid,
        _ if !is_closed => Reference::Wrong("has no closing brace"),
        _ if variable == "node" => match Node::attribute_named(name.split(":-").next().unwrap_or(name)) {
            Some(_) => Reference::Valid,
            None => Reference::Wrong("is no attribute of a node, such as node.name, node.cpu.arch or node.labels.KEY"),
        },
        _ if is_known(name) => Reference::Valid,
        Usage::Command(task) if task.env.contains_key(name) => Reference::Valid,
        _ if has_operator => Reference::Wrong("is written for a shell, and none reads this field"),
        _ if is_port => Reference::Wrong("names no port of the group"),
        // The search is bounded, as it is made for each reference.
        Usage::Command(_) if text.len() <= 16 << 10 && text.contains(&format!("{name}=")) => Reference::Valid,
        Usage::Command(task) if !task.env_from.is_empty() || task.templates.iter().any(|one| one.env) => {
            Reference::Inherited
        }
        _ if OF_TASK.contains(&name) => Reference::Wrong("belongs to a task, and a service belongs to the group"),
        _ => Reference::Wrong("is not a variable that orch sets"),
    }
}
