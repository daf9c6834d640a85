//! How a task ends: the stop signal and its timer, the main process's exit, and the killing of what is left.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Entry, FIRST_SCAN_PAUSE, Phase, Stopping, Tasks};
use crate::server::processes::{self, Process};
use crate::server::table::Row;
use crate::{Exit, Outcome, Signal, StopPolicy, StoppedBy};

const LONGEST_SCAN_PAUSE: Duration = Duration::from_millis(250);
/// Keeps the sum with the current time from overflowing.
const LONGEST_STOP_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// An ending task that has no cgroup.
struct EndingSession {
    row: Row,
    session: u32,
    outcome: Outcome,
    time: Timestamp,
}

impl Tasks {
    /// Reaps ended children, or a batch of them so that a storm of exits starves nothing. True if more may be waiting.
    pub(crate) fn reap(&mut self) -> bool {
        const BATCH: usize = 64;
        let mut reaped = 0;
        for (pid, outcome) in std::iter::from_fn(processes::ended_child).take(BATCH) {
            if let Some(row) = self.children.remove(&pid) {
                self.begin_ending(row, outcome);
                self.watch(row);
            }
            processes::reap(pid);
            reaped += 1;
        }
        // Nearly every task ends here. One whose pipes are still open waits for a scan to find who has them.
        for row in self.watched.clone() {
            if let Some(
                entry @ Entry {
                    phase: Phase::Ending(outcome, time),
                    ..
                },
            ) = self.entries.get(&row)
                && *outcome != Outcome::Lost
                && processes::group_is_empty(entry.record.task.pid)
                && self.output.drain(row)
                && entry.cgroup(&self.table).is_none_or(|cgroup| cgroup.remove())
            {
                self.finish(row, *outcome, *time);
            }
        }
        reaped == BATCH
    }

    pub(crate) fn next_timer(&self) -> Option<Instant> {
        let scan = (!self.watched.is_empty()).then_some(self.next_scan);
        self.kill_timers
            .first()
            .map(|(due, _)| *due)
            .into_iter()
            .chain(scan)
            .chain(self.sockets.next_timer())
            .min()
    }

    pub(crate) fn run_timers(&mut self, now: Instant) {
        self.sockets.close_due(now);
        while let Some((_, row)) = self.kill_timers.first().copied().filter(|(due, _)| *due <= now) {
            self.kill_timers.pop_first();
            if let Some(entry) = self.entries.get(&row).filter(|entry| entry.main_process_runs()) {
                let _ = processes::signal_group(entry.record.task.pid, Signal::KILL);
            }
        }
        if !self.watched.is_empty() && self.next_scan <= now {
            self.scan();
            self.scan_pause = (self.scan_pause * 2).min(LONGEST_SCAN_PAUSE);
            self.next_scan = Instant::now() + self.scan_pause;
        }
    }

    /// Kills the cgroup of each ending task or, failing that, its session, which catches programs such as `timeout`
    /// that make a group of their own. Finishes the tasks that have nothing left.
    fn scan(&mut self) {
        let mut ending = Vec::new();
        for row in self.watched.clone() {
            if let Some(entry) = self.entries.get(&row)
                && matches!(entry.phase, Phase::Orphaned)
                && !entry.main_process_runs()
                && let pid = entry.record.task.pid
                // One that is traced stays a zombie until its exit has been taken.
                && !(self.children.get(&pid) == Some(&row) && Process::find(pid).is_some_and(|found| !found.alive))
            {
                self.children.retain(|_, traced| *traced != row);
                self.begin_ending(row, Outcome::Lost);
            }
            let Some(
                entry @ &Entry {
                    phase: Phase::Ending(outcome, time),
                    ..
                },
            ) = self.entries.get(&row)
            else {
                continue;
            };
            match entry.cgroup(&self.table).map(|cgroup| cgroup.kill() && cgroup.remove()) {
                Some(true) => self.finish(row, outcome, time),
                Some(false) => {}
                None => ending.push(EndingSession {
                    row,
                    session: entry.record.task.pid,
                    outcome,
                    time,
                }),
            }
        }
        if ending.is_empty() {
            return;
        }
        let Ok(processes) = Process::all() else { return };
        let sessions: HashSet<_> = ending.iter().map(|one| one.session).collect();
        let mut occupied = HashSet::new();
        for member in processes
            .iter()
            .filter(|process| process.alive && sessions.contains(&process.session))
        {
            let _ = processes::signal(member.pid, Signal::KILL);
            occupied.insert(member.session);
        }
        for EndingSession {
            row,
            session,
            outcome,
            time,
        } in ending
        {
            if !occupied.contains(&session) {
                self.finish(row, outcome, time);
            }
        }
    }

    pub(super) fn watch(&mut self, row: Row) {
        let soon = Instant::now() + FIRST_SCAN_PAUSE;
        self.next_scan = if self.watched.is_empty() {
            soon
        } else {
            self.next_scan.min(soon)
        };
        self.scan_pause = FIRST_SCAN_PAUSE;
        self.watched.insert(row);
    }

    pub(super) fn begin_stop(&mut self, row: Row, policy: StopPolicy, by: StoppedBy) {
        let Some(entry) = self.entries.get_mut(&row).filter(|entry| entry.main_process_runs()) else {
            return;
        };
        let wanted = Instant::now() + policy.timeout.min(LONGEST_STOP_TIMEOUT);
        // Should we die now, a successor must end it too.
        if std::mem::take(&mut entry.record.may_finish) {
            let _ = self.table.write(row, &entry.record);
        }
        if entry.stopping.is_none() {
            let _ = processes::signal_group(entry.record.task.pid, policy.signal);
            // A suspended process would not act on the signal.
            let _ = processes::signal_group(entry.record.task.pid, Signal::CONTINUE);
        }
        let due = &mut entry.stopping.get_or_insert(Stopping { by, kill_at: wanted }).kill_at;
        self.kill_timers.remove(&(*due, row));
        *due = wanted.min(*due);
        self.kill_timers.insert((*due, row));
    }

    fn begin_ending(&mut self, row: Row, outcome: Outcome) {
        let Some(entry) = self.entries.get_mut(&row) else {
            return;
        };
        let _ = processes::signal_group(entry.record.task.pid, Signal::KILL);
        if let Some(cgroup) = entry.cgroup(&self.table) {
            entry.out_of_memory = !matches!(outcome, Outcome::Exited(0) | Outcome::Lost) && cgroup.ran_out_of_memory();
            cgroup.kill();
        }
        entry.phase = Phase::Ending(outcome, Timestamp::now());
        entry.context = Box::default();
    }

    pub(super) fn finish(&mut self, row: Row, outcome: Outcome, finished_at: Timestamp) {
        self.watched.remove(&row);
        self.sockets.take_back(row, Instant::now());
        let Some(entry) = self.entries.get_mut(&row) else {
            return;
        };
        if let Some(stopping) = entry.stopping {
            self.kill_timers.remove(&(stopping.kill_at, row));
        }
        let stopped_by = entry.stopping.map(|stopping| stopping.by);
        let exit = Exit {
            outcome,
            finished_at,
            stopped_by,
            dropped_log_bytes: self.output.close(row),
            out_of_memory: entry.out_of_memory,
            is_unseen: outcome == Outcome::Lost && entry.record.may_finish,
        };
        entry.phase = Phase::Ended;
        entry.record.task.exit = Some(exit);
        // If this fails and we die too, a successor reports the task as lost.
        let _ = self.table.write(row, &entry.record);
        self.unsent_exits.push((entry.record.task.id.clone(), exit));
    }
}
