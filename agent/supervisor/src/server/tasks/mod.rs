//! The life of each task, from its start until it is forgotten.

mod ending;
mod starting;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::orphans;
use super::output::Output;
use super::processes::{self, Process};
use super::setup::OpenFileLimits;
use super::sockets::Sockets;
use super::table::{Record, Row, Table};
use crate::cgroup::Cgroup;
use crate::logs::Writer;
use crate::protocol::Refusal;
use crate::{Context, Exit, Hierarchy, Outcome, Signal, StopPolicy, StoppedBy, Task, TaskId};

const FIRST_SCAN_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
enum Phase {
    Running,
    /// Started by an earlier supervisor.
    Orphaned,
    /// The main process has ended, and the rest are being killed.
    Ending(Outcome, Timestamp),
    Ended,
}

#[derive(Clone, Copy)]
struct Stopping {
    /// Who first asked for it.
    by: StoppedBy,
    kill_at: Instant,
}

struct Entry {
    record: Record,
    phase: Phase,
    stopping: Option<Stopping>,
    /// While it runs, its [`Context`] as JSON, which takes a third of the memory.
    context: Box<[u8]>,
    out_of_memory: bool,
}

pub(super) struct Tasks {
    pub output: Output,
    /// Exits that the agent has yet to be sent.
    pub unsent_exits: Vec<(TaskId, Exit)>,
    table: Table,
    sockets: Sockets,
    open_files: OpenFileLimits,
    entries: BTreeMap<Row, Entry>,
    by_id: HashMap<TaskId, Row>,
    children: HashMap<u32, Row>,
    kill_timers: BTreeSet<(Instant, Row)>,
    /// Orphaned and ending tasks. Their processes need not be our children, so we look for them in `/proc`.
    watched: BTreeSet<Row>,
    next_scan: Instant,
    scan_pause: Duration,
}

impl Tasks {
    pub(super) fn recover(table: Table, records: Vec<(Row, Record)>, open_files: OpenFileLimits) -> io::Result<Self> {
        let mut tasks = Self {
            output: Output::new()?,
            unsent_exits: Vec::new(),
            table,
            sockets: Sockets::default(),
            open_files,
            entries: BTreeMap::new(),
            by_id: HashMap::new(),
            children: HashMap::new(),
            kill_timers: BTreeSet::new(),
            watched: BTreeSet::new(),
            next_scan: Instant::now(),
            scan_pause: FIRST_SCAN_PAUSE,
        };
        let any_unfinished = records.iter().any(|(_, record)| record.task.exit.is_none());
        let processes = if any_unfinished { Process::all()? } else { Vec::new() };
        for (row, record) in records {
            let policy = record.stop;
            if record.task.exit.is_some() {
                tasks.insert(row, record, Phase::Ended);
            } else if orphans::anything_remains(&record, &processes) {
                tasks.adopt(row, &record, &processes);
                let may_finish = record.may_finish;
                tasks.insert(row, record, Phase::Orphaned);
                tasks.watch(row);
                if !may_finish {
                    tasks.begin_stop(row, policy, StoppedBy::Supervisor);
                }
            } else if record.has_cgroup {
                tasks.insert(row, record, Phase::Ending(Outcome::Lost, Timestamp::now()));
                tasks.watch(row);
            } else {
                tasks.insert(row, record, Phase::Ended);
                tasks.finish(row, Outcome::Lost, Timestamp::now());
            }
        }
        Ok(tasks)
    }

    /// Takes over the output of an orphan, and the exit of one that may finish.
    fn adopt(&mut self, row: Row, record: &Record, processes: &[Process]) {
        if record.may_finish && orphans::main_process_runs(record) && processes::trace(record.task.pid) {
            self.children.insert(record.task.pid, row);
        }
        for (stream, inode) in record.pipes.into_iter().enumerate() {
            if let Some(pipe) = orphans::reopen_pipe(record, inode, processes) {
                let _ = self.output.read_from(row, stream, pipe);
            }
        }
        if let Some(logs) = record.logs.clone() {
            self.output.log_to(row, Writer::reopen(logs, record.task.attempt));
        }
    }

    pub(super) fn list(&self) -> Vec<Task> {
        self.entries.values().map(|entry| entry.record.task.clone()).collect()
    }

    pub(super) fn cgroups(&self) -> Option<&Hierarchy> {
        self.table.cgroups.as_ref()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.sockets.len() == 0
    }

    pub(super) fn all_ended(&self) -> bool {
        self.children.is_empty() && self.watched.is_empty()
    }

    pub(super) fn get(&self, id: &TaskId) -> Option<&Task> {
        self.find(id).ok().map(|(_, entry)| &entry.record.task)
    }

    pub(super) fn describe(&self, id: &TaskId) -> Result<Context, Refusal> {
        let (_, entry) = self.find(id)?;
        let context = match entry.phase {
            Phase::Orphaned => orphans::context_of(&entry.record),
            _ => serde_json::from_slice(&entry.context).ok(),
        };
        context.ok_or(Refusal::NotRunning)
    }

    pub(super) fn signal(&self, id: &TaskId, signal: Signal) -> Result<(), Refusal> {
        let (_, entry) = self.find(id)?;
        if !entry.main_process_runs() {
            return Err(Refusal::NotRunning);
        }
        processes::signal(entry.record.task.pid, signal).map_err(|error| Refusal::Signal {
            errno: error.raw_os_error().unwrap_or(libc::EINVAL),
        })
    }

    pub(super) fn stop(&mut self, id: &TaskId, policy: StopPolicy) -> Result<(), Refusal> {
        let (row, _) = self.find(id)?;
        self.begin_stop(row, policy, StoppedBy::Agent);
        Ok(())
    }

    pub(super) fn stop_all(&mut self, grace: Duration) {
        let policies: Vec<_> = self
            .entries
            .iter()
            .map(|(row, entry)| (*row, entry.record.stop))
            .collect();
        for (row, policy) in policies {
            self.begin_stop(
                row,
                StopPolicy {
                    timeout: policy.timeout.min(grace),
                    ..policy
                },
                StoppedBy::Supervisor,
            );
        }
    }

    pub(super) fn forget(&mut self, id: &TaskId) -> Result<(), Refusal> {
        let Ok((row, entry)) = self.find(id) else { return Ok(()) };
        if !matches!(entry.phase, Phase::Ended) {
            return Err(Refusal::StillRunning);
        }
        self.by_id.remove(id);
        self.entries.remove(&row);
        self.table.release(row);
        Ok(())
    }

    fn find(&self, id: &TaskId) -> Result<(Row, &Entry), Refusal> {
        self.by_id
            .get(id)
            .and_then(|row| Some((*row, self.entries.get(row)?)))
            .ok_or(Refusal::UnknownTask)
    }

    fn insert(&mut self, row: Row, record: Record, phase: Phase) -> &mut Entry {
        self.by_id.insert(record.task.id.clone(), row);
        let entry = Entry {
            record,
            phase,
            stopping: None,
            context: Box::default(),
            out_of_memory: false,
        };
        self.entries.entry(row).insert_entry(entry).into_mut()
    }
}

impl Entry {
    fn cgroup<'a>(&self, table: &'a Table) -> Option<Cgroup<'a>> {
        if !self.record.has_cgroup {
            return None;
        }
        Some(Cgroup::of(table.cgroups.as_ref()?, &self.record.task.id))
    }

    fn main_process_runs(&self) -> bool {
        match self.phase {
            Phase::Running => true,
            Phase::Orphaned => orphans::main_process_runs(&self.record),
            Phase::Ending(..) | Phase::Ended => false,
        }
    }
}
