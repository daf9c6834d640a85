//! How the node is doing, apart from its allocations.

mod disk;
mod growth;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{Bytes, NodeProblem, Time};
use tokio::time::{Instant, sleep};

pub(crate) use self::disk::Disk;
pub(crate) use self::growth::guard_disks;
use crate::agent::Agent;
use crate::machine::{booted_at, is_step};

const INTERVAL: Duration = Duration::from_secs(2);
/// Well above the rounding of a server's date, and the time that an answer takes.
const MOST_SKEW_SECONDS: i64 = 5;
/// A task that has just been killed for it may already have ended the shortage.
const MEMORY_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Vitals {
    pub problems: Arc<[NodeProblem]>,
    pub clock_ahead_seconds: i64,
    /// As the last heartbeat was told.
    pub controllers_are_away: bool,
    pub is_shutting_down: bool,
}

impl Vitals {
    /// Takes a server's date, from an answer that came just now. A change within the noise is not worth a write.
    pub(crate) fn compare_clock(&mut self, date: Time, now: Time) {
        let ahead = now.since(date).as_secs().cast_signed() - date.since(now).as_secs().cast_signed();
        if ahead.abs() < MOST_SKEW_SECONDS / 2 {
            self.clock_ahead_seconds = 0;
        } else if (ahead - self.clock_ahead_seconds).abs() > MOST_SKEW_SECONDS {
            self.clock_ahead_seconds = ahead;
        }
    }
}

impl Agent {
    pub(crate) fn change_vitals(&self, change: impl FnOnce(&mut Vitals)) {
        let has_changed = self.vitals.send_if_modified(|vitals| {
            let before = vitals.clone();
            change(vitals);
            *vitals != before
        });
        if has_changed {
            self.ledger.book().wake_all();
        }
    }

    /// That of the data folder, and Docker's. They may be one. A disk that cannot be measured counts as having room.
    pub(crate) async fn disks(&self) -> [Disk; 2] {
        let (paths, reserve) = (
            [Some(self.folders.allocations()), self.drivers.storage().pop().map(|storage| storage.folder)],
            self.machine.disk_reserve,
        );
        let measure = move |path: Option<PathBuf>| path.and_then(|path| Disk::of(&path, reserve)).unwrap_or_default();
        tokio::task::spawn_blocking(move || paths.map(measure)).await.unwrap_or_default()
    }
}

/// Never returns.
pub(crate) async fn watch(agent: Arc<Agent>) {
    let (mut short_of_memory_since, mut boot) = (None, booted_at());
    loop {
        let earlier = agent.vitals.borrow().problems.clone();
        let had = |reason, driver| earlier.iter().any(|problem| problem.reason == reason && problem.driver == driver);
        let [own, dockers] = agent.disks().await;
        let failure =
            agent.state.durability().borrow().failure.as_ref().map(|_| "it cannot store its state".to_owned());
        let own_shortage = own.pressure("its disk", had(NodeProblem::DISK_PRESSURE, "")).or(failure);
        let drivers_shortage = agent.drivers.storage().pop().and_then(|storage| {
            let driver = storage.driver.as_str();
            let message =
                dockers.pressure(&format!("{}'s disk", storage.title), had(NodeProblem::DISK_PRESSURE, driver))?;
            (dockers.device != own.device)
                .then(|| NodeProblem::new(NodeProblem::DISK_PRESSURE, message).of_driver(driver))
        });
        let memory = crate::drivers::node_memory().ok().map(|memory| (memory.total, memory.available));
        let memory_shortage = memory.and_then(|memory| memory_pressure(memory, had(NodeProblem::MEMORY_PRESSURE, "")));
        short_of_memory_since = memory_shortage.as_ref().map(|_| short_of_memory_since.unwrap_or_else(Instant::now));
        let has_lasted = short_of_memory_since.is_some_and(|since| since.elapsed() >= MEMORY_PATIENCE);
        let found = [
            own_shortage.map(|message| NodeProblem::new(NodeProblem::DISK_PRESSURE, message)),
            drivers_shortage,
            memory_shortage
                .filter(|_| has_lasted)
                .map(|message| NodeProblem::new(NodeProblem::MEMORY_PRESSURE, message)),
        ];
        let problems: Arc<[_]> = found.into_iter().flatten().chain(agent.drivers.problems()).collect();
        for problem in problems.iter().filter(|problem| !earlier.contains(problem)) {
            tracing::warn!("this node is sick: {}", problem.message);
        }
        if problems.is_empty() && !earlier.is_empty() {
            tracing::info!("this node is well again");
        }
        agent.change_vitals(|vitals| vitals.problems = problems);
        if is_step(boot, booted_at()) {
            boot = booted_at();
            agent.ledger.book().wake_all();
        }
        sleep(INTERVAL).await;
    }
}

/// The message names the limit, and not the amount, which would be news each time.
fn memory_pressure((total, available): (Bytes, Bytes), had_it: bool) -> Option<String> {
    let limit = Bytes((total.0 / 20).min(256 << 20));
    let is_short = available.0 < if had_it { limit.0 + limit.0 / 4 } else { limit.0 };
    is_short.then(|| format!("it has less than {} of memory available", limit.approximate()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_pressure_ends_later_than_it_begins() {
        for (total, available, had_it, has_it) in [
            (1000, 49, false, true),
            (1000, 50, false, false),
            (1000, 62, true, true),
            (1000, 63, true, false),
            (64_000, 255, false, true),
            (64_000, 256, false, false),
        ] {
            let memory = (Bytes::mebibytes(total), Bytes::mebibytes(available));
            assert_eq!(memory_pressure(memory, had_it).is_some(), has_it, "{available} of {total}");
        }
    }

    #[test]
    fn a_clock_is_reported_once_it_is_clearly_off_and_not_for_each_tremor() {
        let (mut vitals, at) = (Vitals::default(), |second| Time::default() + Duration::from_secs(second));
        for (now, reported) in [(1001, 0), (1005, 0), (1006, 6), (1007, 6), (1003, 6), (1000, 0), (900, -100)] {
            vitals.compare_clock(at(1000), at(now));
            assert_eq!(vitals.clock_ahead_seconds, reported, "{now}");
        }
    }
}
