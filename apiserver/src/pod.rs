//! An allocation in the shape of a Kubernetes Pod, which is all that `kubectl logs`, `exec` and k9s understand.

use orch_api::{Allocation, Column, Lifecycle, Phase, Port, Protocol, Task, TaskState, TaskStatus};
use serde_json::{Value, json};

pub(crate) const COLUMNS: &[Column] = &[
    Column {
        name: "Ready",
        wide: false,
    },
    Column {
        name: "Status",
        wide: false,
    },
    Column {
        name: "Restarts",
        wide: false,
    },
    Column {
        name: "Node",
        wide: true,
    },
];

/// Each phase of an allocation, and the one that its pod shows.
const PHASES: [(Phase, &str); 7] = [
    (Phase::Pending, "Pending"),
    (Phase::Running, "Running"),
    (Phase::Succeeded, "Succeeded"),
    (Phase::Stopped, "Succeeded"),
    (Phase::Failed, "Failed"),
    (Phase::Unknown, "Unknown"),
    (Phase::Lost, "Unknown"),
];

/// Rewrites a field selector for pods as one for allocations.
pub(crate) fn field_selector(selector: &str) -> String {
    let translate = |term: &str| {
        let comparison = term.trim().strip_prefix("status.phase").map(str::trim_start);
        let Some((operator, wanted)) = comparison.and_then(|rest| rest.rsplit_once('=')) else {
            return vec![term.into()];
        };
        let excluded = PHASES
            .iter()
            .filter(|(_, shown)| (*shown == wanted.trim()) == (operator == "!"));
        excluded.map(|(phase, _)| format!("status.phase!={phase:?}")).collect()
    };
    selector
        .split(',')
        .flat_map(translate)
        .collect::<Vec<String>>()
        .join(",")
}

pub(crate) struct Pod<'a> {
    pub(crate) allocation: &'a Allocation,
    pub(crate) tasks: &'a [Task],
    pub(crate) ports: &'a [Port],
}

impl Pod<'_> {
    pub(crate) fn cells(&self) -> Vec<String> {
        let Allocation { spec, status, .. } = self.allocation;
        // Tasks that are meant to end would make a sound pod look short of some.
        let lasting = self
            .tasks
            .iter()
            .filter(|task| matches!(task.lifecycle, None | Some(Lifecycle::Sidecar)));
        let is_ready = |task: &&Task| {
            status
                .tasks
                .iter()
                .any(|one| one.name == task.name && self.is_ready(one))
        };
        let is_stopping = !self.allocation.is_wanted() && matches!(status.phase, Phase::Pending | Phase::Running);
        vec![
            format!("{}/{}", lasting.clone().filter(is_ready).count(), lasting.count()),
            if is_stopping {
                "Terminating".into()
            } else {
                format!("{:?}", status.phase)
            },
            status
                .tasks
                .iter()
                .map(|task| u64::from(task.restarts))
                .sum::<u64>()
                .to_string(),
            spec.node_name.to_string(),
        ]
    }

    pub(crate) fn json(&self) -> Value {
        let Allocation {
            metadata, spec, status, ..
        } = self.allocation;
        let container = |task: &Task| {
            let requests = json!({"cpu": task.resources.cpu, "memory": task.resources.memory});
            json!({"name": task.name, "image": task.image, "command": task.command, "args": task.args, "resources": {"requests": requests}})
        };
        // Clients pick the first container when none is named, and that should be a main task.
        let mut tasks: Vec<_> = self.tasks.iter().collect();
        tasks.sort_by_key(|task| task.lifecycle.is_some());
        let mut containers: Vec<_> = tasks.iter().copied().map(container).collect();
        // Ports are the group's, and clients look for them in every container.
        if let Some(first) = containers.first_mut().filter(|_| !self.ports.is_empty()) {
            first["ports"] = self.container_ports().into();
        }
        let is_ready = status.ready && status.phase == Phase::Running;
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": metadata,
            "spec": {"nodeName": spec.node_name, "containers": containers},
            "status": {
                "phase": PHASES.iter().find(|(phase, _)| *phase == status.phase).map(|(_, shown)| shown),
                "message": status.message,
                "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}],
                "containerStatuses": Value::from_iter(tasks.iter().map(|task| self.container_status(task))),
            },
        })
    }

    fn container_ports(&self) -> Vec<Value> {
        let mut listed = Vec::new();
        for assigned in &self.allocation.spec.ports {
            let Some(port) = self.ports.iter().find(|port| port.name == assigned.name) else {
                continue;
            };
            for protocol in port.protocols() {
                let protocol = match protocol {
                    Protocol::Tcp => "TCP",
                    Protocol::Udp => "UDP",
                };
                listed.push(json!({
                    "name": port.name, "protocol": protocol,
                    "containerPort": port.container_port.unwrap_or(assigned.port), "hostPort": assigned.port,
                }));
            }
        }
        listed
    }

    fn is_ready(&self, task: &TaskStatus) -> bool {
        let status = &self.allocation.status;
        task.state == TaskState::Running && status.ready && status.phase == Phase::Running
    }

    fn container_status(&self, Task { name, image, .. }: &Task) -> Value {
        let unreported = TaskStatus::default();
        let task = self
            .allocation
            .status
            .tasks
            .iter()
            .find(|task| task.name == *name)
            .unwrap_or(&unreported);
        let state = match task.state {
            TaskState::Waiting => json!({"waiting": {"reason": "Waiting", "message": task.message}}),
            TaskState::Running => json!({"running": {"startedAt": task.started_at}}),
            TaskState::Ended => {
                let exit_code = task.exit_code.unwrap_or_default();
                let is_clean = exit_code == 0 || self.allocation.status.phase == Phase::Stopped;
                json!({"terminated": {
                    "exitCode": exit_code, "reason": if is_clean { "Completed" } else { "Error" }, "message": task.message,
                    "startedAt": task.started_at, "finishedAt": task.finished_at,
                }})
            }
        };
        json!({
            "name": name, "image": image, "imageID": "",
            "ready": self.is_ready(task), "restartCount": task.restarts, "state": state,
        })
    }
}

#[cfg(test)]
mod tests {
    use orch_api::{FieldSelector, Kind};

    use super::*;

    #[test]
    fn tasks_that_are_meant_to_end_do_not_count_as_unready() {
        let mut allocation = Allocation::default();
        allocation.status.phase = Phase::Running;
        allocation.status.ready = true;
        let tasks = [
            ("migrate", Some(Lifecycle::Prestart), TaskState::Ended),
            ("proxy", Some(Lifecycle::Sidecar), TaskState::Running),
            ("server", None, TaskState::Running),
        ];
        let tasks = tasks.map(|(name, lifecycle, state)| {
            allocation.status.tasks.push(TaskStatus {
                name: name.into(),
                state,
                ..TaskStatus::default()
            });
            Task {
                name: name.into(),
                lifecycle,
                ..Task::default()
            }
        });
        assert_eq!(
            Pod {
                allocation: &allocation,
                tasks: &tasks,
                ports: &[],
            }
            .cells()[0],
            "2/2"
        );
    }

    #[test]
    fn a_selector_matches_the_phase_that_the_pod_shows() {
        for (selector, matched) in [
            ("status.phase=Succeeded", "Succeeded Stopped"),
            ("status.phase==Unknown", "Unknown Lost"),
            (
                "status.phase!=Succeeded,status.phase!=Failed",
                "Pending Running Unknown Lost",
            ),
            ("status.phase=Stopped", ""),
        ] {
            let translated = FieldSelector::parse(&field_selector(selector), Kind::Allocation).unwrap();
            let phases = PHASES.map(|(phase, _)| format!("{phase:?}"));
            let found: Vec<_> = phases
                .iter()
                .map(String::as_str)
                .filter(|phase| translated.matches(|_| phase))
                .collect();
            assert_eq!(found.join(" "), matched, "{selector}");
        }
    }
}
