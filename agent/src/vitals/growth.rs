//! Ends an allocation that has filled the disk. Being large is not enough: it must have taken the room that is missing.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use orch_api::{Bytes, EventType, Uid};
use tokio::time::{Instant, sleep};
use walkdir::WalkDir;

use super::Disk;
use crate::agent::Agent;
use crate::ledger::Report;

const INTERVAL: Duration = Duration::from_secs(2);
/// Between two walks over every allocation's files.
const MEASURING_INTERVAL: Duration = Duration::from_secs(10);

/// Bytes and inodes.
type Sizes = HashMap<Uid, [u64; 2]>;

/// How things stood when the disk last had its reserve.
struct Baseline {
    at: SystemTime,
    disk: Disk,
    /// Measured only once the disk is short. Without them, the files that were written since `at` count as growth.
    sizes: Option<Sizes>,
    judged_at: Option<Instant>,
}

/// Never returns.
pub(crate) async fn guard_disks(agent: Arc<Agent>) {
    let mut baselines = HashMap::<u64, Baseline>::new();
    loop {
        let (at, disks) = (SystemTime::now(), agent.disks().await);
        for disk in disks {
            let (is_pressed, known) = (disk.is_pressed(), baselines.remove(&disk.device));
            let parts = disks.map(|other| other.device == disk.device);
            let mut baseline = match known {
                _ if !disk.is_short() => Baseline { at, disk, sizes: None, judged_at: None },
                Some(known) if is_pressed || known.sizes.is_some() => known,
                _ => Baseline { at, disk, sizes: Some(measure(&agent, disk, parts, None).await), judged_at: None },
            };
            if is_pressed && baseline.judged_at.is_none_or(|at| at.elapsed() >= MEASURING_INTERVAL) {
                let sizes = measure(&agent, disk, parts, baseline.sizes.is_none().then_some(baseline.at)).await;
                if let Some((uid, growth)) = culprit(&baseline, disk, &sizes) {
                    evict(&agent, uid, growth).await;
                }
                baseline.judged_at = Some(Instant::now());
            }
            baselines.insert(disk.device, baseline);
        }
        sleep(INTERVAL).await;
    }
}

/// The one that has grown most, if that is by a third of the room that has gone, with its growth in words.
fn culprit(baseline: &Baseline, disk: Disk, sizes: &Sizes) -> Option<(Uid, String)> {
    let supplies = [(baseline.disk.bytes, disk.bytes), (baseline.disk.inodes, disk.inodes)].into_iter().enumerate();
    supplies.filter(|(_, (_, now))| now.free < now.reserve).find_map(|(unit, (then, now))| {
        let earlier = |uid| baseline.sizes.as_ref().and_then(|sizes| sizes.get(uid)).map_or(0, |size| size[unit]);
        let (growth, uid) = sizes.iter().map(|(uid, size)| (size[unit].saturating_sub(earlier(uid)), *uid)).max()?;
        let is_to_blame = growth >= (then.free.saturating_sub(now.free) / 3).max(now.reserve / 2).max(1);
        is_to_blame.then(|| (uid, if unit == 0 { Bytes(growth).approximate() } else { format!("{growth} files") }))
    })
}

async fn evict(agent: &Agent, uid: Uid, growth: String) {
    let cause = format!("it filled its node's disk with {growth}, so its files and logs are removed");
    tracing::warn!(allocation = %uid, "{cause}");
    let mailbox = agent.ledger.book().mailbox(uid);
    let finished = agent.ledger.book().finished(uid);
    if finished.is_some_and(|finished| finished.is_cancelled()) {
        agent.ledger.book().tell(uid, EventType::Warning, "Cleaned", &cause);
        // If this fails, the sweep tries again and says why.
        let _ = agent.folders.remove(uid).await;
    } else if let Some(mailbox) = mailbox {
        mailbox.evict(cause);
    }
}

/// `parts` says whether the disk holds the allocations' folders, and whether their containers.
async fn measure(
    agent: &Agent,
    disk: Disk,
    [has_folders, has_containers]: [bool; 2],
    since: Option<SystemTime>,
) -> Sizes {
    let root = agent.folders.allocations();
    let sessions =
        |truth: Option<&Report>| Vec::from_iter(truth.iter().flat_map(|it| &it.tasks).filter_map(|task| task.pid));
    let all = Vec::from_iter(agent.ledger.book().all().map(|(assignment, truth)| (assignment.uid, sessions(truth))));
    let walk = move || {
        let unlinked = unlinked_files(disk.device);
        let size = |(uid, sessions): (Uid, Vec<u32>)| {
            let entries = WalkDir::new(root.join(uid.to_string())).same_file_system(true).into_iter().flatten();
            let named = entries.take_while(|_| has_folders).filter_map(|entry| entry.metadata().ok());
            let held =
                unlinked.values().filter(|(session, _)| sessions.contains(session)).map(|(_, file)| file.clone());
            (uid, size_of(named.chain(held), since))
        };
        all.into_iter().map(size).collect()
    };
    let mut sizes: Sizes = tokio::task::spawn_blocking(walk).await.unwrap_or_default();
    if has_containers {
        for written in agent.drivers.written_bytes().await {
            sizes.entry(written.allocation).or_default()[0] += written.bytes;
        }
    }
    sizes
}

/// By inode, the deleted files that are still open, each with the session of a process that holds it.
fn unlinked_files(device: u64) -> HashMap<u64, (u32, Metadata)> {
    let list = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found = HashMap::new();
    for process in list("/proc".as_ref()) {
        let pid = process.file_name().to_str().and_then(|name| name.parse().ok());
        let Some(session) = pid.and_then(orch_supervisor::session_of) else { continue };
        // The link is read first, since a look at a file on a dead mount would hang.
        let is_deleted = |link: &PathBuf| link.read_link().is_ok_and(|to| to.to_string_lossy().ends_with(" (deleted)"));
        let links = list(&process.path().join("fd")).map(|link| link.path()).filter(is_deleted);
        let files =
            links.filter_map(|link| link.metadata().ok()).filter(|file| (file.dev(), file.nlink()) == (device, 0));
        found.extend(files.map(|file| (file.ino(), (session, file))));
    }
    found
}

fn size_of(files: impl Iterator<Item = Metadata>, since: Option<SystemTime>) -> [u64; 2] {
    // By the time of the last change, which a task cannot choose. It is a moment behind the clock.
    let since = since.and_then(|since| since.duration_since(SystemTime::UNIX_EPOCH).ok()).unwrap_or_default();
    let new = files.filter(|file| file.ctime().unsigned_abs() + 1 >= since.as_secs());
    new.fold([0; 2], |[bytes, inodes], file| [bytes + file.blocks() * 512 / file.nlink().max(1), inodes + 1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_has_taken_the_missing_room_is_to_blame() {
        let disk = |free| Disk::new([free, 1000], [0, 0], None);
        let (small, large) = (Uid::from_random_bits(1), Uid::from_random_bits(2));
        for (case, free_then, earlier, now, blamed) in [
            ("it wrote all of it", 900, None, [5, 880], Some(large)),
            ("something else did", 900, None, [5, 200], None),
            ("it was large before", 90, Some([5, 800]), [5, 810], None),
            ("the smaller one grew", 90, Some([5, 800]), [70, 810], Some(small)),
            ("the disk was full all along", 10, Some([5, 800]), [6, 800], None),
        ] {
            let sizes = |[first, second]: [u64; 2]| Sizes::from([(small, [first, 0]), (large, [second, 0])]);
            let baseline =
                Baseline { at: SystemTime::now(), disk: disk(free_then), sizes: earlier.map(sizes), judged_at: None };
            assert_eq!(culprit(&baseline, disk(10), &sizes(now)).map(|(uid, _)| uid), blamed, "{case}");
        }
    }
}
