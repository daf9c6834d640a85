//! Turns a job's task into what a driver needs to start it.

use std::collections::BTreeMap;
use std::path::Path;

use orch_api::{Group, Labels, Task};
use orch_supervisor::{LogSpec, Signal, StopPolicy};

use super::Record;
use crate::agent::Agent;
use crate::drivers::Launch;
use crate::machine::Machine;

pub(super) fn describe<'a>(
    agent: &Agent,
    record: &'a Record,
    group: &'a Group,
    index: usize,
    task: &'a Task,
) -> Launch<'a> {
    let assignment = &record.assignment;
    let folders = agent.folders.task(assignment.uid, &task.name);
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let provided = BTreeMap::from([
        ("ORCH_NAMESPACE", assignment.key.namespace.to_string()),
        ("ORCH_JOB", assignment.spec.job.to_string()),
        ("ORCH_GROUP", assignment.spec.group.to_string()),
        ("ORCH_TASK", task.name.to_string()),
        ("ORCH_ALLOCATION", assignment.key.name.to_string()),
        ("ORCH_INDEX", assignment.spec.index.to_string()),
        ("ORCH_NODE", agent.machine.name.to_string()),
        ("ORCH_LOCAL_DIR", text(&folders.local)),
        ("ORCH_SECRETS_DIR", text(&folders.secrets)),
        ("ORCH_ALLOC_DIR", text(&folders.shared)),
    ]);
    let labels = agent.labels.lock().clone();
    let fill = |text: &String| {
        substitute(text, |name| match name.strip_prefix("node.") {
            Some(attribute) => node_attribute(&agent.machine, &labels, attribute),
            None => provided.get(name).cloned(),
        })
    };
    let mut environment: BTreeMap<_, _> =
        provided.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
    environment.extend(task.env.iter().map(|(name, value)| (name.clone(), fill(&value.0))));
    Launch {
        allocation: assignment.uid,
        key: &assignment.key,
        job: &assignment.spec.job,
        group,
        task,
        attempt: record.tasks[index].attempt,
        command: task.command.iter().map(fill).collect(),
        args: task.args.iter().map(fill).collect(),
        environment,
        working_dir: fill(&task.working_dir),
        network: group.network.clone(),
        ports: Vec::new(),
        mounts: Vec::new(),
        folders,
        logs: LogSpec {
            directory: agent.folders.logs(assignment.uid, &task.name),
            max_files: task.logs.max_files,
            max_file_bytes: task.logs.max_file_size.0,
        },
        stop: stop_policy(task),
    }
}

pub(super) fn stop_policy(task: &Task) -> StopPolicy {
    // The API's variants are the signals' names.
    let signal = format!("{:?}", task.stop.signal).parse().unwrap_or(Signal::TERM);
    StopPolicy { signal, timeout: task.stop.timeout.0 }
}

fn node_attribute(machine: &Machine, labels: &Labels, attribute: &str) -> Option<String> {
    Some(match attribute {
        "name" => machine.name.to_string(),
        "cpu.cores" => (machine.capacity.cpu.0 / 1000).to_string(),
        "cpu.reservableCores" => ((machine.capacity - machine.reserved).cpu.0 / 1000).to_string(),
        "cpu.arch" => std::env::consts::ARCH.into(),
        "os.name" => std::env::consts::OS.into(),
        "agent.version" => orch_api::VERSION.into(),
        _ => {
            let key = attribute.strip_prefix("labels.")?;
            labels.get(key).or(machine.marks.labels.get(key).map(String::as_str))?.into()
        }
    })
}

/// Replaces each `${NAME}` that `value_of` knows. The others stay, as they are often meant for a shell.
fn substitute(text: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let mut pieces = text.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}').and_then(|(name, rest)| Some((value_of(name)?, rest))) {
            Some((value, rest)) => filled.extend([value.as_str(), rest]),
            None => filled.extend(["${", piece]),
        }
    }
    filled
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
            ("$ORCH_JOB ${HOME} ${ORCH_OTHER}", "$ORCH_JOB ${HOME} ${ORCH_OTHER}"),
            ("${NAME:-${ORCH_JOB}}", "${NAME:-web}"),
            ("${node.labels.odd}", "${ORCH_JOB}"),
            ("${ORCH_JOB", "${ORCH_JOB"),
            ("é${}${", "é${}${"),
        ] {
            assert_eq!(substitute(written, value_of), filled);
        }
    }

    #[test]
    fn every_stop_signal_reaches_the_supervisor_as_itself() {
        for name in ["SIGHUP", "SIGINT", "SIGQUIT", "SIGKILL", "SIGUSR1", "SIGUSR2", "SIGTERM", "SIGWINCH"] {
            let task = serde_json::from_value(serde_json::json!({"stop": {"signal": name}})).unwrap();
            assert_eq!(stop_policy(&task).signal.to_string(), name);
        }
    }
}
