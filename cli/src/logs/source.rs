//! One task's log, and which of a job's to read.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use orch_api::{Allocation, Kind, ObjectKey, TaskStatus};
use orch_client::{ClientError, Request, Response};

use super::Logs;
use crate::{CliError, Out};

/// A log that is not followed flows without pause, so this much silence means that its node has hung.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Source {
    pub(super) allocation: ObjectKey,
    pub(super) task: String,
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.allocation.name, self.task)
    }
}

impl Source {
    pub(super) fn request(&self, options: &Logs) -> Request {
        let tail = options.tail.filter(|lines| *lines >= 0).map(|lines| lines.to_string());
        let since = options
            .since
            .map(|since| since.0.as_millis().div_ceil(1000).to_string());
        Request::get(Kind::Allocation.path(&self.allocation) + "/log")
            .query("task", &self.task)
            .query("follow", options.follow)
            .query("previous", options.previous)
            .query("tailLines", tail.unwrap_or_default())
            .query("sinceSeconds", since.unwrap_or_default())
    }

    pub(super) fn write_labelled(&self, out: Out, line: &[u8]) -> std::io::Result<()> {
        write!(out, "[{self}] ")?;
        out.write_all(line.strip_suffix(b"\n").unwrap_or(line))?;
        writeln!(out)
    }
}

pub(super) async fn next_chunk(response: &mut Response) -> Result<Option<Vec<u8>>, CliError> {
    let chunk: Result<_, ClientError> = tokio::time::timeout(LONGEST_SILENCE, response.chunk())
        .await
        .map_err(|_| CliError::NoLogs("the node stopped sending the log; try again".into()))?;
    Ok(chunk?.map(Vec::from))
}

/// The tasks of an allocation that have a log to read.
pub(super) fn of(allocation: &Allocation, options: &Logs) -> Vec<Source> {
    let has_log = |task: &&TaskStatus| {
        if options.previous {
            task.restarts > 0
        } else {
            task.started_at.is_some() || task.exit_code.is_some()
        }
    };
    let tasks = allocation
        .status
        .tasks
        .iter()
        .filter(has_log)
        .filter(|task| options.wants(&task.name));
    tasks
        .map(|task| Source {
            allocation: allocation.metadata.key(),
            task: task.name.to_string(),
        })
        .collect()
}

/// For each instance, the latest allocation that has a log, so a crash stays readable until its replacement starts.
/// Instances that were scaled away count only if no other is left.
pub(super) fn current(allocations: &[Allocation], is_per_node: bool, options: &Logs) -> Vec<Source> {
    let mut instances: BTreeMap<_, Vec<&Allocation>> = BTreeMap::new();
    for allocation in allocations {
        let spec = &allocation.spec;
        instances
            .entry((&spec.group, spec.index, is_per_node.then_some(&spec.node_name)))
            .or_default()
            .push(allocation);
    }
    if allocations.iter().any(Allocation::is_wanted) {
        instances.retain(|_, history| history.iter().any(|allocation| allocation.is_wanted()));
    }
    let latest = instances.into_values().filter_map(|mut history| {
        history.sort_by_key(|one| (one.is_wanted(), one.spec.sequence, one.metadata.creation_timestamp));
        history
            .into_iter()
            .rev()
            .map(|allocation| of(allocation, options))
            .find(|sources| !sources.is_empty())
    });
    latest.flatten().collect()
}

#[cfg(test)]
mod tests {
    use orch_api::{Desired, Time};

    use super::*;

    fn allocation(name: &str, index: u32, sequence: u32, desired: Desired, has_started: bool) -> Allocation {
        let mut allocation = Allocation::default();
        allocation.metadata.name = name.into();
        allocation.spec.index = index;
        allocation.spec.sequence = sequence;
        allocation.spec.desired = desired;
        let started_at = has_started.then(Time::default);
        allocation.status.tasks.push(TaskStatus {
            name: "t".into(),
            started_at,
            ..TaskStatus::default()
        });
        allocation
    }

    fn names(allocations: &[Allocation], is_per_node: bool) -> Vec<String> {
        let target = String::new();
        let task = None;
        let tail = None;
        let since = None;
        let options = Logs {
            target,
            task,
            tail,
            since,
            follow: false,
            timestamps: false,
            previous: false,
        };
        current(allocations, is_per_node, &options)
            .iter()
            .map(Source::to_string)
            .collect()
    }

    #[test]
    fn a_system_job_shows_the_output_of_each_node() {
        let allocations = [("a", 0), ("b", 1)].map(|(node, sequence)| {
            let mut allocation = allocation(node, 0, sequence, Desired::Run, true);
            allocation.spec.node_name = node.into();
            allocation
        });
        assert_eq!(names(&allocations, true), ["a/t", "b/t"]);
        assert_eq!(names(&allocations, false), ["b/t"]);
    }

    #[test]
    fn a_job_shows_the_latest_output_of_each_instance() {
        let allocations = [
            allocation("replaced", 0, 0, Desired::Stop, true),
            allocation("running", 0, 1, Desired::Run, true),
            allocation("crashed", 1, 0, Desired::Stop, true),
            allocation("pending", 1, 1, Desired::Run, false),
            allocation("scaled-away", 2, 0, Desired::Stop, true),
        ];
        assert_eq!(names(&allocations, false), ["running/t", "crashed/t"]);
        assert_eq!(names(&allocations[4..], false), ["scaled-away/t"]);
    }
}
