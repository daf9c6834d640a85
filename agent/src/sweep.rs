//! Removes the folders of finished allocations that the cluster still has, when they are old or the disk is full.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{EventType, Time, Uid};

use crate::agent::Agent;
use crate::error::Complaint;
use crate::ledger::{Assignment, Report};

const INTERVAL: Duration = Duration::from_secs(30);
const LONGEST_KEPT: Duration = Duration::from_secs(72 * 3600);
/// Even on a full disk, there is time to read why an allocation failed.
const SHORTEST_KEPT: Duration = Duration::from_secs(300);
/// A large disk is not short of space merely because it is mostly full.
const PLENTY_BYTES: u64 = 10 << 30;

/// Of the file system that holds the allocations.
#[derive(Clone, Copy, Default)]
struct Disk {
    free_bytes: u64,
    bytes: u64,
    free_inodes: u64,
    /// 0 where there is no limit.
    inodes: u64,
}

/// Why a folder goes now, if it does.
fn reason_to_remove(age: Duration, disk: Disk) -> Option<&'static str> {
    let is_short = disk.free_bytes < PLENTY_BYTES.min(disk.bytes / 10) || disk.free_inodes < disk.inodes / 20;
    if age >= LONGEST_KEPT {
        Some("nothing of it has run for three days")
    } else {
        (is_short && age >= SHORTEST_KEPT).then_some("the node is short of disk space")
    }
}

/// Never returns.
pub(crate) async fn sweep(agent: Arc<Agent>) {
    let (mut swept, mut complaint) = (HashSet::new(), Complaint::default());
    loop {
        sweep_once(&agent, &mut swept, &mut complaint).await;
        tokio::time::sleep(INTERVAL).await;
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
        let Some(reason) = reason_to_remove(Time::now().since(ended_at), measure(agent).await) else { return };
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

/// A disk that cannot be measured counts as having room.
async fn measure(agent: &Agent) -> Disk {
    let path = agent.folders.allocations();
    let Ok(Ok(found)) = tokio::task::spawn_blocking(|| rustix::fs::statvfs(path)).await else { return Disk::default() };
    Disk {
        free_bytes: found.f_bavail.saturating_mul(found.f_frsize),
        bytes: found.f_blocks.saturating_mul(found.f_frsize),
        free_inodes: found.f_favail,
        inodes: found.f_files,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_goes_by_age_or_under_pressure() {
        let disk = |free: u64, all: u64| Disk { free_bytes: free << 30, bytes: all << 30, ..Disk::default() };
        #[rustfmt::skip]
        let cases = [
            ("nearly three days old", 72 * 60 - 1, disk(25, 50),    false),
            ("three days old",        72 * 60,     disk(25, 50),    true),
            ("a tenth is free",       5,           disk(5, 50),     false),
            ("less than a tenth",     5,           disk(4, 50),     true),
            ("but it has just ended", 4,           disk(0, 50),     false),
            ("a large disk",          5,           disk(10, 9000),  false),
            ("not measured",          5,           Disk::default(), false),
            ("few inodes",            5, Disk { free_inodes: 4, inodes: 100, ..disk(25, 50) }, true),
        ];
        for (case, minutes, disk, goes) in cases {
            assert_eq!(reason_to_remove(Duration::from_secs(minutes * 60), disk).is_some(), goes, "{case}");
        }
    }
}
