//! The life of a Volume that stands for a folder of one node.
//!
//! The scheduler makes it, and a user moves, releases or deletes it. The rest is the nodes' reports, each of which
//! takes it one step on:
//!
//! | Who | Says | Which means |
//! |---|---|---|
//! | Its node | `Ready` | The folder is there |
//! | The destination | `Creating` | Its copy is proven, so it is now the volume's node |
//! | A node that it has left | `leftOn`, without itself | The old copy is erased |
//! | Its node | `Deleted` | The folder is erased |

use orch_api::{
    Allocation, ControllerName, FieldSelector, Folder, FolderStatus, Group, Identity, Job, Kind, Liveness, Matcher,
    Node, NodeName, ObjectKey, Reason, Status, V0_2, Volume, VolumePhase, VolumeStatus,
};
use orch_authorization::check_volume_change;
use orch_state::{Filter, State};

use crate::disposition::Disposition;

pub(crate) fn settle(
    state: &State,
    caller: &Identity,
    old: Option<&Volume>,
    new: &mut Volume,
) -> Result<Disposition, Status> {
    let is_scheduler = *caller == Identity::Controller(ControllerName::Scheduler);
    let name = new.metadata.name.clone();
    let refuse = |reason, predicate: &str| Status::about(reason, Kind::Volume, &name, predicate);
    match (caller, old) {
        (Identity::Node { name, .. }, Some(old)) => {
            new.status = reported(name, old, &new.status)
                .ok_or_else(|| refuse(Reason::Forbidden, "has fields that a node may not set"))?;
        }
        _ if is_scheduler && old.into_iter().chain([&*new]).all(|one| one.spec.folder.is_some()) => {
            locate(state, old, new)
        }
        (_, Some(old)) if !is_scheduler && identity(old) == identity(new) => {
            if (&old.spec, old.metadata.deletion_timestamp) != (&new.spec, new.metadata.deletion_timestamp) {
                check_volume_change(state, caller, new)?;
            }
            check_request(state, old, new).map_err(|predicate| refuse(Reason::Conflict, &predicate))?
        }
        _ => {
            return Err(refuse(
                Reason::Forbidden,
                "gets its spec.folder from the scheduler; only `node` can change",
            ));
        }
    }
    let is_deleted = new.metadata.deletion_timestamp.is_some();
    let is_over = match new.folder() {
        Some((folder, is)) if folder.is_local() => {
            let is_heard = node(state, &is.node).is_some_and(|node| node.liveness() == Liveness::Heard);
            is_deleted && (new.status.phase == VolumePhase::Deleted || (new.spec.released && !is_heard))
        }
        _ => is_deleted || new.spec.released,
    };
    Ok(if is_over {
        Disposition::Remove
    } else {
        Disposition::Store
    })
}

fn identity(volume: &Volume) -> Option<Folder> {
    Some(Folder {
        node: NodeName::default(),
        machine: String::new(),
        ..(**volume.spec.folder.as_ref()?).clone()
    })
}

fn node(state: &State, name: &str) -> Option<Node> {
    state.object(&ObjectKey::global(name))
}

/// When the scheduler names a node, the data is there already, or is to begin there.
fn locate(state: &State, old: Option<&Volume>, new: &mut Volume) {
    let Some(folder) = &new.spec.folder else { return };
    let before = old.and_then(Volume::folder);
    if before.is_some_and(|(was, _)| was.node == folder.node) {
        return;
    }
    let unlisted = node(state, &folder.node)
        .map(|node| node.status.storage.unlisted_folders)
        .unwrap_or_default();
    let held = unlisted.into_iter().find(|held| held.folder.id == folder.id);
    let is_new = folder.is_local() && held.is_none() && old.is_none();
    let moves = held
        .map(|held| held.moves)
        .max(before.map(|(_, was)| was.moves))
        .unwrap_or_default();
    let left = before.filter(|(_, was)| was.moves < moves && was.node != folder.node);
    let left_on = left.map(|(_, was)| was.node.clone()).into_iter().collect();
    new.status = VolumeStatus {
        phase: if is_new {
            VolumePhase::Pending
        } else {
            VolumePhase::Ready
        },
        folder: Some(Box::new(FolderStatus {
            node: folder.node.clone(),
            moves,
            left_on,
            size: None,
        })),
        ..VolumeStatus::default()
    };
}

/// The status after a node's report. None if it is not that node's to make.
fn reported(name: &NodeName, old: &Volume, said: &VolumeStatus) -> Option<VolumeStatus> {
    use VolumePhase::{Creating, Deleted, Ready};
    let mut status = old.status.clone();
    let is_deleted = old.metadata.deletion_timestamp.is_some();
    let is = status.folder.as_mut()?;
    let says = said.folder.as_ref()?;
    if is.node == *name {
        if said.phase != status.phase && said.phase != if is_deleted { Deleted } else { Ready } {
            return None;
        }
        status.phase = said.phase;
        status.message = said.message.clone();
        is.size = says.size;
        is.moves = is.moves.max(says.moves);
    } else if old.destination() == Some(name) {
        status.message.clone_from(&said.message);
        if said.phase == Creating && !is_deleted {
            let source = std::mem::replace(&mut is.node, name.clone());
            is.left_on.retain(|other| other != name);
            is.left_on.push(source);
            status.phase = Creating;
            is.moves = is.moves.saturating_add(1);
        }
    } else {
        is.left_on.retain(|other| other != name || says.left_on.contains(name));
    }
    Some(status)
}

/// Checks a user's move or deletion. The error is why it cannot be.
fn check_request(state: &State, old: &Volume, new: &mut Volume) -> Result<(), String> {
    let (Some((was, is)), Some(folder)) = (old.folder(), &new.spec.folder) else {
        return Ok(());
    };
    let key = new.metadata.key();
    let is_deleted = new.metadata.deletion_timestamp.is_some();
    let release = format!("`orchctl volume release {} -n {}`", key.name, key.namespace);
    let job = state.object::<Job>(&ObjectKey::new(&key.namespace, &folder.job));
    if is_deleted && old.metadata.deletion_timestamp.is_none() {
        let is_stopped = job.as_ref().is_some_and(|job| job.spec.stopped);
        if !old.spec.released
            && !is_stopped
            && let Some(user) = user_of(state, old, &is.node)
        {
            return Err(format!(
                "is in use by {user}; stop its job first, or leave the data behind with {release}"
            ));
        }
        new.status.message = format!(
            "waits for {} to erase it; if that node is gone for good, run {release}",
            is.node
        );
    }
    if old.spec.released
        && !new.spec.released
        && let Some(other) = successor_of(
            state,
            new,
            job.as_ref().is_some_and(|job| job.spec.r#type.is_per_node()),
        )
    {
        return Err(format!(
            "has been succeeded by {other}; stop the job, and release that one first"
        ));
    }
    if folder.node == was.node {
        return Ok(());
    }
    let to = &folder.node;
    // Whoever names another node for a host folder has put the data there.
    if !folder.is_local() {
        node(state, to).ok_or_else(|| format!("cannot go to {to}: there is no such node"))?;
        new.status.folder = Some(Box::new(FolderStatus {
            node: to.clone(),
            ..FolderStatus::default()
        }));
        return Ok(());
    }
    let is_heard = |name: &str| node(state, name).is_some_and(|node| node.liveness() == Liveness::Heard);
    let is_troubled = old.status.phase != VolumePhase::Ready || (!old.is_moving() && !old.status.message.is_empty());
    let obstacle = match node(state, to) {
        _ if *to == is.node => None,
        _ if is_deleted => Some("it is being deleted".into()),
        // Without the job, only a second volume for the same slot shows that.
        _ if job.as_ref().map_or_else(
            || successor_of(state, new, true).is_some(),
            |job| job.spec.r#type.is_per_node(),
        ) =>
        {
            Some("its job has one on every node".into())
        }
        _ if !is_heard(&is.node) => Some(format!("{}, which has the data, is silent or gone", is.node)),
        _ if is_troubled => Some(format!("{} has yet to say that it has the data", is.node)),
        None => Some("there is no such node".into()),
        Some(node) => why_unfit(
            &node,
            &key.namespace,
            job.as_ref().and_then(|job| job.spec.group(&folder.group)),
        ),
    };
    let waiting = format!(
        "waits for {to} to begin the copy; if that node is down, move it back to {}",
        is.node
    );
    new.status.message = if *to == is.node { String::new() } else { waiting };
    obstacle.map_or(Ok(()), |why| Err(format!("cannot move to {to}: {why}")))
}

/// Why a node is no place for a group's data. It would be stranded there, or open to another namespace.
fn why_unfit(node: &Node, namespace: &str, group: Option<&Group>) -> Option<String> {
    let tolerates = |key: &String| group.is_some_and(|group| group.tolerations.iter().any(|one| one.key == *key));
    let mut constraints = group.iter().flat_map(|group| &group.constraints).flat_map(Matcher::new);
    let why = if node.liveness() != Liveness::Heard {
        "is silent".into()
    } else if node.spec.drain.is_some() || node.spec.unschedulable {
        "takes no work".into()
    } else if !node.knows(&V0_2) {
        format!("has an agent older than {V0_2}")
    } else if !node.serves(namespace) {
        "serves only another namespace".into()
    } else if let Some(taint) = node.spec.taints.iter().find(|taint| !tolerates(&taint.key)) {
        format!("has the taint {}, which the job does not tolerate", taint.key)
    } else {
        let unmet = constraints.find(|one| !one.matches(node.attribute(one.attribute()).as_deref()))?;
        format!("fails the job's constraint {unmet}; change that first")
    };
    Some(format!("that node {why}"))
}

/// The Volume that has taken the place of a released one.
fn successor_of(state: &State, volume: &Volume, is_per_node: bool) -> Option<String> {
    let own = volume.spec.folder.as_deref()?;
    let is_for_same_data = |other: &Folder| {
        other.job == own.job
            && other.group == own.group
            && other.index == own.index
            && other.volume == own.volume
            && (!is_per_node || other.node == own.node)
    };
    let nearby = Filter::all(Kind::Volume).with(FieldSelector::NAMESPACE, &volume.metadata.namespace);
    let others = state
        .select(&nearby)
        .filter(|other| !other.deleting && other.uid != volume.metadata.uid);
    let mut others = others.filter_map(|entry| entry.decoded::<Volume>());
    others
        .find(|other| !other.spec.released && other.spec.folder.as_deref().is_some_and(is_for_same_data))
        .map(|other| other.metadata.name.into())
}

fn user_of(state: &State, volume: &Volume, node: &str) -> Option<String> {
    let here = Filter::all(Kind::Allocation).with(Allocation::NODE_FIELD, node);
    let here = here.with(FieldSelector::NAMESPACE, &volume.metadata.namespace);
    let mut allocations = state.select(&here).filter_map(|entry| entry.decoded::<Allocation>());
    let uses = |one: &Allocation| one.spec.folders.iter().any(|usage| usage.name == volume.metadata.name);
    let user = allocations.find(|one| one.is_wanted() && !one.status.phase.is_finished() && uses(one))?;
    Some(user.metadata.name.into())
}

/// Deleting a namespace is no order to erase data.
pub(crate) fn check_none_in(state: &State, namespace: &str) -> Result<(), Status> {
    let volumes = Filter::all(Kind::Volume)
        .with(FieldSelector::NAMESPACE, namespace)
        .with("spec.plugin", "");
    let kept = state
        .select(&volumes)
        .filter(|entry| !entry.deleting)
        .filter_map(|entry| entry.decoded::<Volume>());
    let mut local = kept.filter(|volume| volume.folder().is_some_and(|(folder, _)| folder.is_local()));
    let Some(first) = local.next() else { return Ok(()) };
    let predicate = format!(
        "has local volumes, such as {}, which only `orchctl delete volume` erases; delete their jobs and then them",
        first.metadata.name
    );
    Err(Status::about(Reason::Conflict, Kind::Namespace, namespace, &predicate))
}
