//! Removes the folders of finished allocations that the cluster still has, and unused images, when they are old or the
//! disk is short of space.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use orch_api::{EventType, Phase, Time, Uid};

use crate::agent::Agent;
use crate::error::Complaint;
use crate::ledger::{Assignment, Report};
use crate::machine::{booted_at, is_step};
use crate::vitals::Disk;

/// The rollout that stopped an instance may be undone, and the registry may be away by then.
const REVERTIBLE_FOR: Duration = Duration::from_secs(3600);
const INTERVAL: Duration = Duration::from_secs(30);
const LONGEST_KEPT: Duration = Duration::from_secs(72 * 3600);
/// Even on a full disk, there is time to read why an allocation failed.
const SHORTEST_KEPT: Duration = Duration::from_secs(300);

/// Why a folder goes now, if it does.
fn reason_to_remove(age: Duration, disk: Disk) -> Option<&'static str> {
    if age >= LONGEST_KEPT {
        Some("nothing of it has run for three days")
    } else {
        (disk.is_short() && age >= SHORTEST_KEPT).then_some("the node is short of disk space")
    }
}

/// Never returns.
pub(crate) async fn sweep(agent: Arc<Agent>) {
    let (mut swept, mut complaint) = (HashSet::new(), Complaint::default());
    let mut boot = booted_at();
    loop {
        // Just after the clock was set, the allocations may have yet to date their ends anew.
        if !is_step(std::mem::replace(&mut boot, booted_at()), boot) {
            sweep_once(&agent, &mut swept, &mut complaint).await;
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Never returns.
pub(crate) async fn sweep_images(agent: Arc<Agent>) {
    let (kept, mut complaint) = (agent.machine.host.keep_images.0, Complaint::default());
    loop {
        tokio::time::sleep(INTERVAL.min(kept).max(Duration::from_secs(1))).await;
        let [_, disk] = agent.disks().await;
        let kept = if disk.is_short() { kept.min(INTERVAL) } else { kept };
        let revertible_for = if disk.is_pressed() { Duration::ZERO } else { REVERTIBLE_FOR };
        match agent.drivers.remove_unused_images(&wanted_images(&agent, revertible_for), kept).await {
            Err(error) if !error.is_transient() => complaint.raise("remove unused images", &error),
            _ => {}
        }
    }
}

/// Oldest first, and no more than needed.
async fn sweep_once(agent: &Agent, swept: &mut HashSet<Uid>, complaint: &mut Complaint) {
    let ended_at = |report: &Report| report.tasks.iter().filter_map(|task| task.finished_at).max().unwrap_or_default();
    let finished = |(assignment, truth): (&Assignment, Option<&Report>)| {
        Some((ended_at(truth.filter(|truth| truth.phase.is_finished())?), assignment.uid))
    };
    let mut finished: Vec<_> = agent.ledger.book().all().filter_map(finished).collect();
    *swept = finished.iter().map(|(_, uid)| *uid).filter(|uid| swept.contains(uid)).collect();
    finished.retain(|(_, uid)| !swept.contains(uid));
    finished.sort_unstable();
    for (ended_at, uid) in finished {
        let Some(reason) = reason_to_remove(Time::now().since(ended_at), agent.disks().await[0]) else { return };
        match agent.folders.remove(uid).await {
            Ok(was_there) => {
                swept.insert(uid);
                if was_there {
                    agent.ledger.book().tell(
                        uid,
                        EventType::Normal,
                        "Cleaned",
                        &format!("its files and logs were removed: {reason}"),
                    );
                }
            }
            Err(error) => complaint.raise("remove the folder of a finished allocation", &error),
        }
    }
}

/// Those of the allocations that have not finished, and of the versions that are about to replace them.
fn wanted_images(agent: &Agent, revertible_for: Duration) -> Vec<String> {
    let may_run = |truth: &Report| match truth.phase {
        Phase::Stopped => {
            truth.tasks.iter().filter_map(|task| task.finished_at).any(|at| Time::now().since(at) < revertible_for)
        }
        phase => !phase.is_finished(),
    };
    let (book, mut images) = (agent.ledger.book(), BTreeSet::new());
    for (assignment, truth) in book.all().filter(|(_, truth)| truth.is_none_or(may_run)) {
        let Assignment { spec, .. } = assignment;
        images
            .extend(spec.images.iter().chain(&spec.next_images).chain(truth.iter().flat_map(|it| &it.images)).cloned());
        for key in [assignment.version_key()].into_iter().chain(assignment.next_version_key()) {
            let Some(version) = agent.versions.get(&key) else { continue };
            let tasks = version.spec.group(&spec.group).into_iter().flat_map(|group| &group.tasks);
            images.extend(
                tasks.filter(|task| crate::drivers::capabilities(task).has_images).map(|task| task.image.clone()),
            );
        }
    }
    images.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_goes_by_age_or_under_pressure() {
        let disk = |free: u64, all: u64| Disk::new([free << 30, all << 30], [0, 0], None);
        #[rustfmt::skip]
        let cases = [
            ("nearly three days old", 72 * 60 - 1, disk(25, 50),    false),
            ("three days old",        72 * 60,     disk(25, 50),    true),
            ("a tenth is free",       5,           disk(5, 50),     false),
            ("less than a tenth",     5,           disk(4, 50),     true),
            ("but it has just ended", 4,           disk(0, 50),     false),
            ("a large disk",          5,           disk(10, 9000),  false),
            ("not measured",          5,           Disk::default(), false),
            ("few inodes",            5, Disk::new([25, 50], [4, 100], None), true),
        ];
        for (case, minutes, disk, goes) in cases {
            assert_eq!(reason_to_remove(Duration::from_secs(minutes * 60), disk).is_some(), goes, "{case}");
        }
    }
}
