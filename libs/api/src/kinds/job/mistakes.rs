//! What cannot work in a job that is otherwise valid.
//!
//! These are no part of validation, because a job that 0.1.0 stored may have them and must go on working.

use std::collections::BTreeSet;

use super::variables::{Usage, references};
use super::*;
use crate::{Cause, Endpoint, Node};

const OF_GROUP: [&str; 6] = ["ORCH_NAMESPACE", "ORCH_JOB", "ORCH_GROUP", "ORCH_ALLOCATION", "ORCH_INDEX", "ORCH_NODE"];
const OF_TASK: [&str; 4] = ["ORCH_TASK", "ORCH_LOCAL_DIR", "ORCH_SECRETS_DIR", "ORCH_ALLOC_DIR"];
const OF_PORT: [&str; 3] = ["ORCH_PORT_", "ORCH_HOST_PORT_", "ORCH_HOST_IP_"];
const DNS_RULE: &str = "DNS cannot serve: a name has up to 63 lower-case letters, digits and inner hyphens";

/// One thing that cannot work. It stays equal while the rest of its job changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mistake {
    group: Text,
    /// Within the group.
    field: String,
    message: String,
}

impl Mistake {
    pub fn new(group: &Group, field: String, message: String) -> Self {
        Self { group: group.name.clone(), field, message }
    }

    pub fn cause(&self, job: &Job) -> Cause {
        let index = job.spec.groups.iter().position(|group| group.name == self.group).unwrap_or_default();
        Cause { field: format!("spec.groups[{index}].{}", self.field), message: self.message.clone() }
    }
}

impl JobSpec {
    /// `job` is the name of the job that has this spec.
    pub fn mistakes(&self, job: &ObjectKey) -> BTreeSet<Mistake> {
        /// Bounds the work that a hostile job can ask for.
        const MOST: usize = 1000;
        let mut found = BTreeSet::new();
        // Validation refuses the others.
        for group in
            self.groups.iter().filter(|group| group.tasks.len() <= Group::MAX_TASKS && group.ports.len() <= 256)
        {
            let mut add = |field: std::fmt::Arguments, message: String| {
                if found.len() < MOST {
                    found.insert(Mistake::new(group, format!("{:.300}", field.to_string()), message));
                }
            };
            let ports = port_names(group);
            group.each_text(&mut |field, text, usage| {
                for written in references(text) {
                    if let Verdict::Wrong(why) = judge(written, text, usage, &ports) {
                        add(field, format!("${{{written:.80} {why}; to keep it as text, write $${{{written:.80}"));
                    }
                }
            });
            group.each_literal(&mut |field, text| {
                if let Some(written) = references(text).next() {
                    add(field, format!("${{{written:.80} is not replaced in this field"));
                }
            });
            for (index, service) in group.services.iter().enumerate() {
                if service.name.contains("${") && !can_be_served(&service.name, job, group) {
                    let message = format!("{:.200} gives a name that {DNS_RULE}", service.name);
                    add(format_args!("services[{index}].name"), message);
                }
            }
            for (index, check) in group.checks.iter().enumerate() {
                if let Some((field, why)) = check.futility(group) {
                    let message = format!("the check {:.63} could never pass: {why}", check.name);
                    add(format_args!("checks[{index}].{field}"), message);
                }
            }
            for (index, task) in group.tasks.iter().enumerate() {
                let limit = task.resources.memory_max.unwrap_or(task.resources.memory);
                if task.is_container() && limit < crate::Bytes::mebibytes(6) {
                    let rule = "must be at least 6Mi for a container, as Docker starts none with a lower limit";
                    add(format_args!("tasks[{index}].resources.memory"), rule.into());
                }
                for (position, Template { env, on_change, .. }) in task.templates.iter().enumerate() {
                    if *env && (on_change.signal.is_some() || !on_change.command.is_empty()) {
                        let rule =
                            "cannot reload a template with `env: true`: only a restart changes a task's variables";
                        add(format_args!("tasks[{index}].templates[{position}].onChange"), rule.into());
                    }
                }
            }
        }
        found
    }
}

impl Group {
    /// What only the node can tell: a label that it lacks, or a service's name as `fill` gives it there.
    pub fn check_on(&self, node: &Node, job: &ObjectKey, fill: impl Fn(&str) -> String) -> Result<(), String> {
        if let Some(key) = self.labels_read().into_iter().find(|key| node.metadata.labels.get(key).is_none()) {
            return Err(format!("the node lacks the label {key}, which ${{node.labels.{key}}} reads"));
        }
        for Service { name, .. } in self.services.iter().filter(|service| can_be_served(&service.name, job, self)) {
            let filled = fill(name);
            if !Endpoint::is_service_name(&filled) {
                return Err(format!("the service {name} is {filled:?} on this node, which {DNS_RULE}"));
            }
        }
        Ok(())
    }

    /// The first variable that `task` leaves to `envFrom` or a template, and that `is_set` does not know.
    pub fn unset_variable(&self, task: &Task, is_set: impl Fn(&str) -> bool) -> Option<&str> {
        let (ports, mut found) = (port_names(self), None);
        self.each_text(&mut |_, text, usage| {
            if matches!(usage, Usage::Command(owner) if owner.name == task.name) {
                let inherited = references(text).filter(|one| judge(one, text, usage, &ports) == Verdict::Inherited);
                found = found.or(inherited.map(|one| one.trim_end_matches('}')).find(|name| !is_set(name)));
            }
        });
        found
    }
}

fn port_names(group: &Group) -> BTreeSet<String> {
    group.ports.iter().map(|port| port.name.replace('-', "_")).collect()
}

/// Whether any node could make a name of it, going by the shortest of the values that are not yet known.
fn can_be_served(name: &str, job: &ObjectKey, group: &Group) -> bool {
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
enum Verdict {
    Sound,
    /// Only the task's inputs can set it.
    Inherited,
    Wrong(&'static str),
}

/// `written` is one of the `references` of `text`.
fn judge(written: &str, text: &str, usage: Usage, ports: &BTreeSet<String>) -> Verdict {
    let is_known = |name: &str| {
        let name = &*name.replace('-', "_");
        OF_GROUP.contains(&name)
            || (OF_TASK.contains(&name) && !matches!(usage, Usage::Service))
            || OF_PORT.iter().any(|prefix| name.strip_prefix(prefix).is_some_and(|port| ports.contains(port)))
    };
    let (name, is_closed) = written.strip_suffix('}').map_or((written, false), |name| (name, true));
    let (variable, rest) =
        name.split_at(name.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(name.len()));
    let is_port = OF_PORT.iter().any(|prefix| name.starts_with(prefix));
    // In `${ORCH_PORT_web-iu}` the hyphen is part of a name, and in `${ORCH_PORT_http-80}` it gives a default.
    let has_operator = rest.starts_with([':', '+', '=', '?', '#', '%', '/', '^', ',', '[', '@'])
        || (rest.starts_with('-') && (!is_port || is_known(variable)));
    match usage {
        Usage::Command(_) if has_operator && variable != "node" => Verdict::Sound,
        _ if !is_closed => Verdict::Wrong("has no closing brace"),
        _ if variable == "node" => match Node::attribute_named(name.split(":-").next().unwrap_or(name)) {
            Some(_) => Verdict::Sound,
            None => Verdict::Wrong("is no attribute of a node, such as node.name, node.cpu.arch or node.labels.KEY"),
        },
        _ if is_known(name) => Verdict::Sound,
        Usage::Command(task) if task.env.contains_key(name) => Verdict::Sound,
        _ if has_operator => Verdict::Wrong("is written for a shell, and none reads this field"),
        _ if is_port => Verdict::Wrong("names no port of the group"),
        // The search is bounded, as it is made for each reference.
        Usage::Command(_) if text.len() <= 16 << 10 && text.contains(&format!("{name}=")) => Verdict::Sound,
        Usage::Command(task) if !task.env_from.is_empty() || task.templates.iter().any(|one| one.env) => {
            Verdict::Inherited
        }
        _ if OF_TASK.contains(&name) => Verdict::Wrong("belongs to a task, and a service belongs to the group"),
        _ => Verdict::Wrong("is not a variable that orch sets"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Has the ports `web-ui` and `dns`, and the tasks `main`, `proxy` and `tidy`.
    fn group(own: Value, task: Value) -> Group {
        let with = |mut base: Value, more: Value| {
            base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            base
        };
        let tasks = json!([
            with(json!({"name": "main"}), task),
            {"name": "proxy", "lifecycle": "sidecar"},
            {"name": "tidy", "lifecycle": "poststop"},
        ]);
        let ports = json!([{"name": "web-ui"}, {"name": "dns", "protocols": ["udp"]}]);
        serde_json::from_value(with(json!({"name": "g", "ports": ports, "tasks": tasks}), own)).unwrap()
    }

    fn key() -> ObjectKey {
        ObjectKey::new("default", "shop.eu")
    }

    /// Asserts that there is one mistake with these words, or with no words none.
    fn expect(group: Group, words: &str) {
        let found = JobSpec { groups: vec![group.clone()], ..JobSpec::default() }.mistakes(&key());
        let found: Vec<_> = found.iter().map(|one| format!("{}: {}", one.field, one.message)).collect();
        assert_eq!(found.len(), usize::from(!words.is_empty()), "{found:?} in {}", json!(group));
        assert!(found.iter().all(|one| one.contains(words)), "{found:?} lacks {words:?}");
    }

    #[test]
    fn a_variable_must_be_one_that_orch_or_a_shell_fills_in() {
        for (text, in_command, elsewhere) in [
            ("${ORCH_PORT_web-ui} ${ORCH_HOST_IP_web_ui} ${ORCH_TASK} ${node.name} ${node.cpu.arch}", "", ""),
            ("${HOME} $ORCH_X $${ORCH_X} $${node.id} ${node.labels.a/b} ${node.labels.zone:-a}", "", ""),
            ("${ORCH_PORT_htpp}", "names no port", "names no port"),
            ("${ORCH_PORT_web-iu}", "names no port", "names no port"),
            ("${ORCH_IDNEX}", "write $${ORCH_IDNEX}", "not a variable"),
            ("${ORCH_INDEX", "closing brace", "closing brace"),
            ("${node.lables.zone}", "no attribute", "no attribute"),
            ("${node.zone:-a}", "no attribute", "no attribute"),
            ("${ORCH_X:-y}", "", "for a shell"),
            ("${ORCH_PORT_dns-53}", "", "for a shell"),
            ("${ORCH_X:-${ORCH_JOB}}", "", "closing brace"),
            ("${ORCH_OWN}", "", "not a variable"),
            ("ORCH_X=1; echo ${ORCH_X}", "", "not a variable"),
        ] {
            expect(group(json!({}), json!({"args": [text], "env": {"ORCH_OWN": "1"}})), in_command);
            expect(group(json!({}), json!({"env": {"A": text, "ORCH_OWN": "1"}})), elsewhere);
        }
    }

    #[test]
    fn every_text_that_is_filled_in_is_read() {
        let typo = "${ORCH_X}";
        for own in [
            json!({"network": {"hostname": typo}}),
            json!({"network": {"dns": {"searches": [typo]}}}),
            json!({"volumes": [{"hostPath": typo}]}),
            json!({"services": [{"tags": [typo]}]}),
            json!({"services": [{"meta": {"a": typo}}]}),
            json!({"checks": [{"http": {"headers": {"a": typo}}}]}),
            json!({"checks": [{"command": [typo]}]}),
        ] {
            expect(group(own, json!({})), typo);
        }
        for task in [
            json!({"workingDir": typo}),
            json!({"stop": {"command": [typo]}}),
            json!({"mounts": [{"subPath": typo}]}),
            json!({"artifacts": [{"url": typo}]}),
            json!({"templates": [{"destination": typo}]}),
            json!({"templates": [{"onChange": {"command": [typo]}}]}),
        ] {
            expect(group(json!({}), task), typo);
        }
    }

    #[test]
    fn a_variable_is_refused_where_none_is_filled_in() {
        let text = "${node.labels.zone}";
        for task in [json!({"image": text}), json!({"user": text}), json!({"docker": {"labels": {"a": text}}})] {
            expect(group(json!({}), task), "is not replaced");
        }
        for own in [json!({"constraints": [{"value": text}]}), json!({"affinities": [{"values": [text]}]})] {
            expect(group(own, json!({})), "is not replaced");
        }
    }

    #[test]
    fn services_checks_and_reloads_must_be_able_to_work() {
        for (name, words) in [
            ("${ORCH_GROUP}-${ORCH_INDEX}-${node.labels.zone}", ""),
            ("Db_${ORCH_INDEX}", "DNS"),
            ("${ORCH_JOB}", "DNS"),
            ("db-${node.address}", "DNS"),
            ("${NAME}", "DNS"),
            ("${ORCH_TASK}", "belongs to a task"),
        ] {
            expect(group(json!({"services": [{"name": name}]}), json!({})), words);
        }
        for (check, words) in [
            (json!({"task": "proxy", "port": "web-ui", "tcp": {}}), ""),
            (json!({"task": "tidy", "command": ["true"]}), "checks[0].task"),
            (json!({"port": "dns", "tcp": {}}), "checks[0].port"),
            (json!({"port": "dns", "http": {}}), "checks[0].port"),
            (json!({"http": {"path": "/<id>"}}), "checks[0].http.path"),
            (json!({"command": [""]}), "checks[0].command"),
        ] {
            expect(group(json!({"checks": [check]}), json!({})), words);
        }
        for (template, words) in [
            (json!({"onChange": {"signal": "SIGHUP"}}), ""),
            (json!({"env": true, "onChange": {"action": "none"}}), ""),
            (json!({"env": true, "onChange": {"signal": "SIGHUP"}}), "only a restart"),
            (json!({"env": true, "onChange": {"command": ["reload"]}}), "only a restart"),
        ] {
            expect(group(json!({}), json!({"templates": [template]})), words);
        }
    }

    #[test]
    fn the_node_decides_what_apply_cannot_know() {
        let inheriting = group(json!({}), json!({"args": ["${ORCH_X}"], "envFrom": [{"secret": "s"}]}));
        assert_eq!(inheriting.unset_variable(&inheriting.tasks[0], |_| false), Some("ORCH_X"));
        assert_eq!(inheriting.unset_variable(&inheriting.tasks[0], |_| true), None);
        assert_eq!(inheriting.unset_variable(&inheriting.tasks[1], |_| false), None);
        expect(inheriting, "");

        let node: Node = serde_json::from_value(json!({"metadata": {"labels": {"zone": "EU"}}})).unwrap();
        for (name, words) in [("db-${node.labels.rack}", "lacks the label rack"), ("db-${node.labels.zone}", "db-EU")] {
            let fill = |text: &str| substitute(text, |_| Some("EU".into()));
            let refusal = group(json!({"services": [{"name": name}]}), json!({})).check_on(&node, &key(), fill);
            assert!(refusal.unwrap_err().contains(words), "{name}");
        }
    }
}
