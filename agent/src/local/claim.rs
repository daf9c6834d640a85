//! Gives a folder to one allocation at a time, with its files made that allocation's own.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::volumes::Owner;
use orch_api::{FolderUse, Uid};
use rustix::fs::AtFlags;
use rustix::process::{getegid, geteuid};

use super::node::LocalVolumes;
use super::store::{Locked, Store};
use super::tree;
use crate::confined::Confined;
use crate::drivers::ALLOCATION_NUMBERS;

/// A wait of a moment is not worth an event.
const BRIEF_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(crate) struct Claim {
    pub allocation: Uid,
    /// None if the agent's own user is to have the files.
    pub owner: Option<Owner>,
    /// The allocation's own user, if only its other processes run as that.
    pub helper: Option<Owner>,
}

/// Returns once the allocation has the folder, and meanwhile shows why it has not. One that has had it needs nothing
/// from the cluster.
pub(crate) async fn claim(
    volumes: &Arc<LocalVolumes>,
    usage: &FolderUse,
    claim: Claim,
    show: impl Fn(String),
) -> io::Result<()> {
    volumes.listing.watch();
    let id = usage.id;
    let mut listings = volumes.listing.listed.subscribe();
    let began = tokio::time::Instant::now();
    loop {
        let all = volumes.clone();
        let try_claim = move |locked: &Locked| match obstacle(&all, id, claim.allocation) {
            None => hand_over(locked, claim).map(|()| None),
            obstacle => Ok(obstacle),
        };
        let Some(why) = volumes.store.with(id, try_claim).await? else {
            return Ok(());
        };
        if began.elapsed() >= BRIEF_WAIT {
            show(format!("waiting for the volume {}: {why}", usage.name));
        }
        let _ = tokio::time::timeout(BRIEF_WAIT, listings.changed()).await;
    }
}

fn obstacle(volumes: &LocalVolumes, id: Uid, allocation: Uid) -> Option<String> {
    volumes.decide(id, volumes.listed(id).as_deref(), |folder| {
        folder.obstacle_for(allocation)
    })
}

/// The record names both owners until every file has changed hands, so this can be killed at any point.
fn hand_over(
    locked: &Locked,
    Claim {
        allocation,
        owner,
        helper,
    }: Claim,
) -> io::Result<()> {
    let record = locked.record().unwrap_or_default();
    let own = (geteuid().as_raw(), getegid().as_raw());
    let mut former = record.owners;
    let new = owner.unwrap_or(own);
    if former.is_empty() {
        former.push(own);
    }
    if record.user != allocation
        && let Some(helper) = helper
    {
        let was_helper = |id| ALLOCATION_NUMBERS.contains(&id) && former.iter().all(|(user, _)| *user != id);
        tree::hand_over(&locked.folder(), [&was_helper, &was_helper], helper)?;
    }
    if former != [new] {
        former.retain(|owner| *owner != new);
        locked.change(|record| {
            record.user = allocation;
            record.owners = [&former[..], &[new]].concat();
        })?;
        let was_user = |id| former.iter().any(|it| it.0 == id);
        let was_group = |id| former.iter().any(|it| it.1 == id);
        tree::hand_over(&locked.folder(), [&was_user, &was_group], new)?;
        rustix::fs::syncfs(fs::File::open(locked.folder())?)?;
    } else if record.user == allocation {
        return Ok(());
    }
    locked.change(|record| {
        record.user = allocation;
        record.owners = vec![new];
    })
}

/// For an agent that cannot mount: puts a link to the folder at `path` in the task's own.
pub(crate) fn link(store: &Store, id: Uid, task: &Confined, path: &Path, owner: Option<Owner>) -> io::Result<()> {
    if let Some((_, group)) = owner {
        let folder = store.folder(id);
        fs::set_permissions(&folder, Permissions::from_mode(0o710))?;
        std::os::unix::fs::chown(folder, None, Some(group))?;
    }
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let parent = task.folder(parent)?;
    // If something else is in the way, making the link fails too.
    let _ = rustix::fs::unlinkat(&parent, name, AtFlags::empty());
    Ok(rustix::fs::symlinkat(store.data(id), parent, name)?)
}
