//! Gives a folder to one allocation at a time, with its files made that allocation's own.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{FolderUse, Uid, VolumePhase};
use rustix::fs::AtFlags;
use rustix::process::{getegid, geteuid};

use super::store::{Locked, Owner};
use super::{is_in_use, listed, tree};
use crate::agent::Agent;
use crate::confined::Confined;
use crate::drivers::ALLOCATION_NUMBERS;

/// A wait of a moment is not worth an event.
const BRIEF_WAIT: Duration = Duration::from_millis(500);

/// Returns once the allocation has the folder, and meanwhile shows why it has not. One that has had it needs no word
/// from the cluster. `owner` is None if the agent's own user is to have the files. `helper` is the allocation's own
/// user, if only its other processes run as that.
pub(crate) async fn await_folder(
    agent: &Arc<Agent>,
    usage: &FolderUse,
    allocation: Uid,
    [owner, helper]: [Option<Owner>; 2],
    show: impl Fn(String),
) -> io::Result<()> {
    agent.volumes.watch();
    let (id, mut listings, began) = (usage.id, agent.volumes.listed.subscribe(), tokio::time::Instant::now());
    loop {
        let lender = agent.clone();
        let lend = move |locked: &Locked| match obstacle(&lender, id, allocation) {
            None => lend(locked, allocation, owner, helper).map(|()| None),
            obstacle => Ok(obstacle),
        };
        let Some(why) = agent.local.with(id, lend).await? else { return Ok(()) };
        if began.elapsed() >= BRIEF_WAIT {
            show(format!("waiting for the volume {}: {why}", usage.name));
        }
        let _ = tokio::time::timeout(BRIEF_WAIT, listings.changed()).await;
    }
}

fn obstacle(agent: &Agent, id: Uid, allocation: Uid) -> Option<String> {
    let record = agent.local.get_whole(id);
    if record.as_ref().is_some_and(|record| record.user == allocation) {
        return None;
    }
    let Some(volume) = listed(agent, id) else { return Some("the cluster has not listed it for this node".into()) };
    let is_here = volume.folder().is_some_and(|(_, is)| {
        is.node == agent.machine.name && record.as_ref().is_some_and(|record| record.held.moves >= is.moves)
    });
    Some(match record {
        _ if volume.metadata.deletion_timestamp.is_some() => "it is being deleted".into(),
        _ if volume.is_moving() => "it is moving".into(),
        Some(record) if is_here && volume.status.phase == VolumePhase::Ready => {
            return is_in_use(agent, record.user).then(|| "another allocation has it".into());
        }
        _ if volume.status.message.is_empty() => "it is not ready".into(),
        _ => volume.status.message.clone(),
    })
}

/// The record names both owners until every file has changed hands, so this can be killed at any point.
fn lend(locked: &Locked, allocation: Uid, owner: Option<Owner>, helper: Option<Owner>) -> io::Result<()> {
    let (record, own) = (locked.record().unwrap_or_default(), (geteuid().as_raw(), getegid().as_raw()));
    let (mut former, new) = (record.owners, owner.unwrap_or(own));
    if former.is_empty() {
        former.push(own);
    }
    if let Some(helper) = helper.filter(|_| record.user != allocation) {
        let was_helper = |id| ALLOCATION_NUMBERS.contains(&id) && former.iter().all(|(user, _)| *user != id);
        tree::hand_over(&locked.folder(), [&was_helper, &was_helper], helper)?;
    }
    if former != [new] {
        former.retain(|owner| *owner != new);
        locked.change(|record| (record.user, record.owners) = (allocation, [&former[..], &[new]].concat()))?;
        let (was_user, was_group) = (|id| former.iter().any(|it| it.0 == id), |id| former.iter().any(|it| it.1 == id));
        tree::hand_over(&locked.folder(), [&was_user, &was_group], new)?;
        rustix::fs::syncfs(fs::File::open(locked.folder())?)?;
    } else if record.user == allocation {
        return Ok(());
    }
    locked.change(|record| (record.user, record.owners) = (allocation, vec![new]))
}

/// For an agent that cannot mount: puts a link to the folder at `path` in the task's own.
pub(crate) fn link(agent: &Agent, id: Uid, task: &Confined, path: &Path, owner: Option<Owner>) -> io::Result<()> {
    if let Some((_, group)) = owner {
        let folder = agent.local.folder(id);
        fs::set_permissions(&folder, Permissions::from_mode(0o710))?;
        std::os::unix::fs::chown(folder, None, Some(group))?;
    }
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let parent = task.folder(parent)?;
    // If something else is in the way, making the link fails too.
    let _ = rustix::fs::unlinkat(&parent, name, AtFlags::empty());
    Ok(rustix::fs::symlinkat(agent.local.data(id), parent, name)?)
}
