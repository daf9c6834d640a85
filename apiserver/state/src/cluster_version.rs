//! What keeps the cluster from a version, in words.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Cluster, Member, Release};

use crate::state::State;

pub const NO_KEYRING_CONTROLLER: &str = "is the keyring controller running?";

/// orchctl shortens a long message, and `orchctl cluster status` has them all.
const MOST_PROCESSES_NAMED: usize = 5;

/// One for each process, those that run first.
pub fn older_members(state: &State, version: &Release) -> Option<String> {
    let older: Vec<_> = state
        .objects::<Member>()
        .into_iter()
        .filter(|member| member.spec.version < *version)
        .collect();
    let mut processes = BTreeMap::<_, Vec<_>>::new();
    for member @ Member { metadata, .. } in &older {
        let process = metadata
            .name
            .split_once('.')
            .map_or(&*metadata.name, |(_, process)| process);
        processes.entry(process).or_default().push(member);
    }
    let describe = |members: &Vec<&Member>| {
        let Member { metadata, spec, .. } = members.first()?;
        let others = if members.len() > 1 {
            format!(" with {} more in its process", members.len() - 1)
        } else {
            String::new()
        };
        let stopped = if spec.stopped { ", which has just stopped" } else { "" };
        Some((
            spec.stopped,
            format!("{} ({}){others}{stopped}", metadata.name, spec.version),
        ))
    };
    let described: BTreeSet<_> = processes.values().filter_map(describe).collect();
    let mut names: Vec<_> = described.into_iter().map(|(_, name)| name).collect();
    if let Some(more @ 1..) = names.len().checked_sub(MOST_PROCESSES_NAMED) {
        names.splice(MOST_PROCESSES_NAMED.., [format!("and {more} more")]);
    }
    (!names.is_empty()).then(|| names.join("; "))
}

/// What keeps the cluster from `needed`, to follow the word "needs". None if it is there, or is new and about to be.
pub fn version_obstacle(state: &State, needed: &Release) -> Option<String> {
    let Cluster { spec, status, .. } = state.object(&Cluster::key())?;
    let older = older_members(state, needed);
    let version = status.version.filter(|version| version < needed);
    let situation = match (&version, &older) {
        (None, None) => return None,
        (None, Some(_)) => "the cluster has none yet".into(),
        (Some(version), _) if spec.hold => format!("the cluster is held at {version} until `orchctl cluster release`"),
        (Some(version), Some(_)) => format!("the cluster is at {version}"),
        (Some(version), None) => {
            format!("the cluster is about to advance from {version}; see `orchctl cluster status`")
        }
    };
    let older = older
        .map(|older| format!("; these members are older: {older}"))
        .unwrap_or_default();
    Some(format!("version {needed}, and {situation}{older}"))
}
