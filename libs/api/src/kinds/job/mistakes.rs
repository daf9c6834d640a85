//! What cannot work in a job that is otherwise valid.
//!
//! These are no part of validation, because a job that 0.1.0 stored may have them and must go on working.

use std::collections::BTreeSet;

use super::group::variables::{DNS_RULE, Reference, can_be_served, classify, port_names};
use crate::kinds::job::variables::references;
use crate::kinds::prelude::*;
use crate::{Bytes, Cause, Check, DriverName, Group, Job, JobSpec, Lifecycle, Protocol, Task, Template};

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
        Self {
            group: group.name.clone(),
            field,
            message,
        }
    }

    pub fn cause(&self, job: &Job) -> Cause {
        let index = job
            .spec
            .groups
            .iter()
            .position(|group| group.name == self.group)
            .unwrap_or_default();
        Cause {
            field: format!("spec.groups[{index}].{}", self.field),
            message: self.message.clone(),
        }
    }
}

impl JobSpec {
    /// `job` is the name of the job that has this spec.
    pub fn mistakes(&self, job: &ObjectKey) -> BTreeSet<Mistake> {
        /// Bounds the work that a hostile job can ask for.
        const MOST: usize = 1000;
        let mut found = BTreeSet::new();
        // Validation refuses the others.
        for group in self
            .groups
            .iter()
            .filter(|group| group.tasks.len() <= Group::MAX_TASKS && group.ports.len() <= 256)
        {
            let mut add = |field: std::fmt::Arguments, message: String| {
                if found.len() < MOST {
                    found.insert(Mistake::new(group, format!("{:.300}", field.to_string()), message));
                }
            };
            let ports = port_names(group);
            group.each_text(&mut |field, text, usage| {
                for written in references(text) {
                    if let Reference::Wrong(why) = classify(written, text, usage, &ports) {
                        add(
                            field,
                            format!("${{{written:.80} {why}; to keep it as text, write $${{{written:.80}"),
                        );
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
                if let Some((field, why)) = why_it_cannot_pass(check, group) {
                    let message = format!("the check {:.63} could never pass: {why}", check.name);
                    add(format_args!("checks[{index}].{field}"), message);
                }
            }
            for (index, task) in group.tasks.iter().enumerate() {
                let limit = task.resources.memory_max.unwrap_or(task.resources.memory);
                if task.driver() == DriverName::Docker && limit < Bytes::mebibytes(6) {
                    let rule = "must be at least 6Mi for a container, as Docker starts none with a lower limit";
                    add(format_args!("tasks[{index}].resources.memory"), rule.into());
                }
                for (position, Template { env, on_change, .. }) in task.templates.iter().enumerate() {
                    if *env && (on_change.signal.is_some() || !on_change.command.is_empty()) {
                        let rule =
                            "cannot reload a template with `env: true`: only a restart changes a task's variables";
                        add(
                            format_args!("tasks[{index}].templates[{position}].onChange"),
                            rule.into(),
                        );
                    }
                }
            }
        }
        found
    }
}

/// The field that keeps it from ever passing, and why.
fn why_it_cannot_pass(check: &Check, group: &Group) -> Option<(&'static str, &'static str)> {
    let ends = |task: &Task| task.lifecycle.is_some_and(|stage| stage != Lifecycle::Sidecar);
    let lacks_tcp = group
        .ports
        .iter()
        .any(|port| port.name == check.port && !port.protocols().contains(&Protocol::Tcp));
    if group.tasks_checked_by(check).any(ends) {
        Some((
            "task",
            "only main tasks and sidecars run for as long as the instance serves",
        ))
    } else if lacks_tcp {
        Some(("port", "it connects by TCP, and the port has only UDP; use a command"))
    } else if check.http.as_ref().is_some_and(|http| http.path.contains(['<', '>'])) {
        Some(("http.path", "a request cannot hold < or >; write %3C and %3E"))
    } else if check.command.first().is_some_and(String::is_empty)
        || check.command.iter().any(|word| word.contains('\0'))
    {
        Some(("command", "it has no program, or a NUL character"))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{Node, substitute};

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
        let found = JobSpec {
            groups: vec![group.clone()],
            ..JobSpec::default()
        }
        .mistakes(&key());
        let found: Vec<_> = found
            .iter()
            .map(|one| format!("{}: {}", one.field, one.message))
            .collect();
        assert_eq!(
            found.len(),
            usize::from(!words.is_empty()),
            "{found:?} in {}",
            json!(group)
        );
        assert!(found.iter().all(|one| one.contains(words)), "{found:?} lacks {words:?}");
    }

    #[test]
    fn a_variable_must_be_one_that_orch_or_a_shell_fills_in() {
        for (text, in_command, elsewhere) in [
            (
                "${ORCH_PORT_web-ui} ${ORCH_HOST_IP_web_ui} ${ORCH_TASK} ${node.name} ${node.cpu.arch}",
                "",
                "",
            ),
            (
                "${HOME} $ORCH_X $${ORCH_X} $${node.id} ${node.labels.a/b} ${node.labels.zone:-a}",
                "",
                "",
            ),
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
            expect(
                group(json!({}), json!({"args": [text], "env": {"ORCH_OWN": "1"}})),
                in_command,
            );
            expect(
                group(json!({}), json!({"env": {"A": text, "ORCH_OWN": "1"}})),
                elsewhere,
            );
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
        for task in [
            json!({"image": text}),
            json!({"user": text}),
            json!({"docker": {"labels": {"a": text}}}),
        ] {
            expect(group(json!({}), task), "is not replaced");
        }
        for own in [
            json!({"constraints": [{"value": text}]}),
            json!({"affinities": [{"values": [text]}]}),
        ] {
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
            (
                json!({"env": true, "onChange": {"command": ["reload"]}}),
                "only a restart",
            ),
        ] {
            expect(group(json!({}), json!({"templates": [template]})), words);
        }
    }

    #[test]
    fn the_node_decides_what_apply_cannot_know() {
        let inheriting = group(json!({}), json!({"args": ["${ORCH_X}"], "envFrom": [{"secret": "s"}]}));
        assert_eq!(
            inheriting.unset_variable(&inheriting.tasks[0], |_| false),
            Some("ORCH_X")
        );
        assert_eq!(inheriting.unset_variable(&inheriting.tasks[0], |_| true), None);
        assert_eq!(inheriting.unset_variable(&inheriting.tasks[1], |_| false), None);
        expect(inheriting, "");

        let node: Node = serde_json::from_value(json!({"metadata": {"labels": {"zone": "EU"}}})).unwrap();
        for (name, words) in [
            ("db-${node.labels.rack}", "lacks the label rack"),
            ("db-${node.labels.zone}", "db-EU"),
        ] {
            let fill = |text: &str| substitute(text, |_| Some("EU".into()));
            let refusal = group(json!({"services": [{"name": name}]}), json!({})).check_on(&node, &key(), fill);
            assert!(refusal.unwrap_err().contains(words), "{name}");
        }
    }
}
