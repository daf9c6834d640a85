//! A group, with what its tasks add to it.

use super::context::{Group, Job};
use super::names::{self, Names};
use super::network::Network;
use super::scope::{Scope, port_name};
use super::services::Services;
use super::settings::span;
use super::volumes::Volumes;
use super::{placement, policies, task};
use crate::block::Block;
use crate::fields::{Yaml, map};
use crate::report::ConvertError;

pub(super) fn translate(name: String, mut block: Block, job: &Job) -> Yaml {
    let report = block.report;
    let line = block.node.line;
    let mut tasks = block.blocks("task");
    if !(1..=orch_api::Group::MAX_TASKS).contains(&tasks.len()) {
        report.fail(ConvertError::at(
            line,
            format!("a group must have 1 to {} tasks", orch_api::Group::MAX_TASKS),
        ));
        return Yaml::Absent;
    }
    let mut scope = Scope::new(report);
    scope.learn(&["NOMAD_JOB_NAME", "JOB"], &job.name);
    scope.learn(&["NOMAD_JOB_ID"], &job.id);
    scope.learn(&["NOMAD_GROUP_NAME", "TASKGROUP"], &block.node.label);
    scope.learn(&["BASE"], &format!("{}-{}", job.name, block.node.label));
    let mut variables = scope.learn_meta(block.pairs("meta"));
    // With this one, the agent adds Nomad's other variables.
    variables.insert("NOMAD_JOB_NAME".into(), job.name.clone());
    if names::plain(&job.id, "-.") != job.id {
        variables.insert("NOMAD_JOB_ID".into(), job.id.clone());
    }
    if name != block.node.label {
        variables.insert("NOMAD_GROUP_NAME".into(), block.node.label.clone());
    }
    let network = Network::read(&mut block, &mut tasks, &mut scope);
    scope.ports = Some(
        network
            .ports
            .iter()
            .map(|port| port_name(&port.label).replace('-', "_"))
            .collect(),
    );
    let size: usize = scope
        .known
        .iter()
        .map(|(name, value)| 64 + name.len() + value.len())
        .sum();
    if !report.affords(line, 2 * size * tasks.len()) {
        return Yaml::Absent;
    }
    block.hand_down(&["vault"], &mut tasks);
    block
        .block("ephemeral_disk")
        .node
        .values
        .retain(|attribute| attribute.value != false);
    let count = block.number("count");
    if job.is_per_node && count.is_some_and(|count| count != 1) {
        block.differs("count is left out: the group runs once on every eligible node");
    }
    let head = map! {"name": name, "count": if job.is_per_node { None } else { count }};
    let placement = placement::of_group(&mut block, &mut tasks, job);
    let restart = policies::restart(&mut block, &mut tasks);
    let mut group = Group {
        network,
        volumes: Volumes::read(&mut block, &scope),
        shutdown_delay: span(&mut block, "shutdown_delay", 0),
        services: Services::default(),
        scope,
        variables,
    };
    let mut names = Names::default();
    let names: Vec<_> = tasks.iter().map(|task| names.of(task, "task")).collect();
    group.services.names = tasks
        .iter()
        .map(|task| task.node.label.clone())
        .zip(names.clone())
        .collect();
    let hooks = names.iter().zip(&tasks).filter(|(_, task)| task::is_hook(&task.node));
    group.services.hooks = hooks.map(|(name, _)| name.clone()).collect();
    let mut translated = Vec::new();
    for (name, task) in names.iter().zip(&mut tasks) {
        translated.push(task::translate(name, task, &mut group));
    }
    group.services.read(&mut block, None, &group.scope, &mut group.network);
    let policies = policies::translate(&mut block, job, group.volumes.writes_to_host, restart);
    let parts = [
        placement,
        policies,
        group.network.write(report),
        group.services.write(),
        group.volumes.write(),
    ];
    parts.into_iter().fold(head, Yaml::and).and(map! {"tasks": translated})
}
