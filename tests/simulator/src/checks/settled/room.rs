//! A second opinion on whether an instance fits, which errs on the side of no.

use orch_api::{
    AgentInfo, Allocation, ConditionType, Group, Job, JobVersion, Matcher, Node, ObjectKey, Release, ReplacementState,
    Resources, Volume, VolumePhase,
};

use super::nodes::is_served;
use crate::checks::facts::Scene;
use crate::workload::{ZONE, as_written, has_network_fields};

/// Whether it takes any work that asks for nothing.
pub(super) fn is_open(node: &Node) -> bool {
    let spec = &node.spec;
    node.status.conditions.is_true(ConditionType::Ready) && !spec.unschedulable && spec.drain.is_none()
}

/// Whether the slot of this index plainly fits on the node, in any version that it might be given.
pub(in crate::checks) fn plainly_fits(job: &Job, group: &Group, index: u32, node: &Node, scene: &Scene) -> bool {
    let versions = scene
        .world
        .plane
        .store
        .all::<JobVersion>()
        .filter(|version| version.spec.job_uid == job.metadata.uid);
    let mut groups = versions.filter_map(|version| version.spec.template.group(&group.name));
    is_open(node)
        && node.serves(&job.metadata.namespace)
        && groups.all(|group| meets_rules(job, group, node, scene))
        && has_data(job, group, index, node, scene)
}

/// As the manual has it, for a failed allocation too.
fn takes_room(one: &Allocation, scene: &Scene) -> bool {
    let job = scene.world.plane.store.get::<Job>(&one.job_key());
    let may_keep = !one.spec.folders.is_empty() || job.is_some_and(|job| !job.spec.r#type.is_batch());
    !one.status.phase.is_finished()
        || (may_keep && one.awaits_replacement() && one.replacement_state() != Some(ReplacementState::Due))
}

fn meets_rules(job: &Job, group: &Group, node: &Node, scene: &Scene) -> bool {
    let store = &scene.world.plane.store;
    let here = Vec::from_iter(
        store
            .all::<Allocation>()
            .filter(|one| one.spec.node_uid == node.metadata.uid && takes_room(one, scene)),
    );
    let used: Resources = here.iter().map(|one| one.spec.resources).sum();
    let is_apart = group.distinct_nodes || job.spec.r#type.is_per_node();
    let clashes = |one: &&Allocation| {
        let avoids = |group: &Group, name: &str| {
            one.metadata.namespace == job.metadata.namespace && group.avoid.iter().any(|avoided| avoided.job.0 == name)
        };
        (is_apart && one.job_key() == job.metadata.key() && one.spec.group == group.name)
            || group
                .ports
                .iter()
                .any(|port| one.spec.ports.iter().any(|held| Some(held.port) == port.r#static))
            || avoids(group, &one.spec.job)
            || scene
                .facts
                .group_of(one)
                .is_some_and(|theirs| avoids(theirs, &job.metadata.name))
    };
    (used + group.resources()).fits_in(node.status.capacity)
        && has_network(group, node)
        && !here.iter().any(clashes)
        && node
            .spec
            .taints
            .iter()
            .all(|taint| group.tolerations.iter().any(|toleration| toleration.key == taint.key))
        && group.constraints.iter().all(|constraint| {
            Matcher::new(constraint)
                .is_ok_and(|matcher| matcher.matches(node.attribute(matcher.attribute()).as_deref()))
        })
        && (group.labels_read().is_empty() || node.metadata.labels.get(ZONE).is_some())
}

fn has_network(group: &Group, node: &Node) -> bool {
    let is_able = |agent: &AgentInfo| {
        agent.version == Release::current().to_string()
            && (agent.has(AgentInfo::SERVICE_NETWORK) || !group.needs_service_network())
    };
    !has_network_fields(group) || node.status.agent.as_ref().is_some_and(is_able)
}

fn has_data(job: &Job, group: &Group, index: u32, node: &Node, scene: &Scene) -> bool {
    let store = &scene.world.plane.store;
    let owner = as_written(&job.metadata.key());
    let is_elsewhere = |volume: &Volume| {
        volume.folder().is_some_and(|(folder, _)| {
            let is_own = volume.metadata.namespace == owner.namespace
                && folder.job.0 == owner.name
                && *folder.group == *group.name
                && folder.index == index;
            let is_here = folder.node == node.name();
            let is_usable = !volume.is_moving() && (folder.machine.is_empty() || folder.machine == node.machine());
            is_own
                && !volume.spec.released
                && if job.spec.r#type.is_per_node() {
                    is_here && !is_usable
                } else {
                    !is_here || !is_usable
                }
        })
    };
    let has_plugin = node.status.storage.plugins.iter().any(|plugin| plugin.node.is_some());
    let is_free = |name: String| {
        let key = ObjectKey::new(&owner.namespace, &name);
        let is_used = store
            .all::<Allocation>()
            .any(|one| !one.status.phase.is_finished() && one.volume_keys().any(|used| used == key));
        let volume = store.get::<Volume>(&key);
        has_plugin
            && !is_used
            && volume.is_some_and(|one| {
                one.status.phase == VolumePhase::Ready
                    && one.metadata.deletion_timestamp.is_none()
                    && is_served(one, scene)
            })
    };
    !store.all::<Volume>().any(is_elsewhere)
        && group
            .volumes
            .iter()
            .filter_map(|volume| volume.source_for(index))
            .all(is_free)
}
