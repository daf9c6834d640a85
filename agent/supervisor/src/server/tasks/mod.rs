//! The life of each task, from its start until it is forgotten.

mod ending;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::orphans;
use super::output::Output;
use super::processes::{self, Process};
use super::setup::OpenFileLimits;
use super::spawn::{self, Step, Surroundings};
use super::table::{Record, Slot, Table};
use crate::cgroup::Cgroup;
use crate::logs::Writer;
use crate::protocol::Refusal;
use crate::{
    Context, Exit, Hierarchy, Outcome, Signal, StartError, StopPolicy, StoppedBy, Task, TaskId, TaskSpec, View,
};

/// Two pipes and a log file.
const DESCRIPTORS_PER_TASK: u64 = 3;
/// Kept free so that a full supervisor can still accept its agent and rotate logs.
const SPARE_DESCRIPTORS: u64 = 32;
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

struct Entry {
    record: Record,
    phase: Phase,
    /// Who first asked for a stop, and when SIGKILL is due.
    stopping: Option<(StoppedBy, Instant)>,
    /// While it runs, its [`Context`] as JSON, which takes a third of the memory.
    context: Box<[u8]>,
    out_of_memory: bool,
}

pub(super) struct Tasks {
    pub output: Output,
    /// Exits that the agent has yet to hear of.
    pub news: Vec<(TaskId, Exit)>,
    table: Table,
    open_files: OpenFileLimits,
    entries: BTreeMap<Slot, Entry>,
    by_id: HashMap<TaskId, Slot>,
    children: HashMap<u32, Slot>,
    kill_timers: BTreeSet<(Instant, Slot)>,
    /// Orphaned and ending tasks. Their processes need not be our children, so we look for them in `/proc`.
    watched: BTreeSet<Slot>,
    next_scan: Instant,
    scan_pause: Duration,
}

impl Tasks {
    pub(super) fn recover(table: Table, records: Vec<(Slot, Record)>, open_files: OpenFileLimits) -> io::Result<Self> {
        let mut tasks = Self {
            output: Output::new()?,
            news: Vec::new(),
            table,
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
        for (slot, record) in records {
            let policy = record.stop;
            if record.task.exit.is_some() {
                tasks.insert(slot, record, Phase::Ended);
            } else if orphans::anything_remains(&record, &processes) {
                tasks.adopt(slot, &record, &processes);
                let may_finish = record.may_finish;
                tasks.insert(slot, record, Phase::Orphaned);
                tasks.watch(slot);
                if !may_finish {
                    tasks.begin_stop(slot, policy, StoppedBy::Supervisor);
                }
            } else if record.has_cgroup {
                tasks.insert(slot, record, Phase::Ending(Outcome::Lost, Timestamp::now()));
                tasks.watch(slot);
            } else {
                tasks.insert(slot, record, Phase::Ended);
                tasks.finish(slot, Outcome::Lost, Timestamp::now());
            }
        }
        Ok(tasks)
    }

    /// Takes over the output of an orphan, and the exit of one that may finish.
    fn adopt(&mut self, slot: Slot, record: &Record, processes: &[Process]) {
        if record.may_finish && orphans::main_process_runs(record) && processes::trace(record.task.pid) {
            self.children.insert(record.task.pid, slot);
        }
        for (stream, inode) in record.pipes.into_iter().enumerate() {
            let _ =
                orphans::reopen_pipe(record, inode, processes).map(|pipe| self.output.read_from(slot, stream, pipe));
        }
        if let Some(logs) = record.logs.clone() {
            self.output.log_to(slot, Writer::reopen(logs, record.task.attempt));
        }
    }

    pub(super) fn list(&self) -> Vec<Task> {
        self.entries.values().map(|entry| entry.record.task.clone()).collect()
    }

    pub(super) fn cgroups(&self) -> Option<&Hierarchy> {
        self.table.cgroups.as_ref()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn all_ended(&self) -> bool {
        self.children.is_empty() && self.watched.is_empty()
    }

    pub(super) fn get(&self, id: &TaskId) -> Option<&Task> {
        self.find(id).ok().map(|(_, entry)| &entry.record.task)
    }

    pub(super) fn start(&mut self, spec: TaskSpec, dies_with_supervisor: bool) -> Result<Task, StartError> {
        let running = (self.children.len() + self.watched.len()) as u64;
        if (running + 1) * DESCRIPTORS_PER_TASK + SPARE_DESCRIPTORS > self.open_files.own {
            return Err(spawn::describe(&spec, Step::Prepare, &io::Error::from_raw_os_error(libc::EMFILE)));
        }
        let slot = self.table.allocate().map_err(|error| spawn::describe(&spec, Step::Register, &error))?;
        let record = self.spawn(slot, &spec, dies_with_supervisor).inspect_err(|_| {
            self.output.close(slot);
            self.table.release(slot);
            self.cgroups().filter(|_| spec.confinement.limits.is_some()).map(|all| Cgroup::of(all, &spec.id).remove());
        })?;
        self.output.log_to(slot, Writer::begin(spec.logs, spec.attempt));
        let task = record.task.clone();
        self.children.insert(task.pid, slot);
        let context = Context {
            id: spec.id,
            pid: task.pid,
            environment: spec.environment,
            working_directory: spec.working_directory,
            identity: spec.confinement.identity,
            has_cgroup: record.has_cgroup,
            has_view: spec.confinement.view != View::default(),
        };
        self.insert(slot, record, Phase::Running).context = serde_json::to_vec(&context).unwrap_or_default().into();
        Ok(task)
    }

    fn spawn(&mut self, slot: Slot, spec: &TaskSpec, dies_with_supervisor: bool) -> Result<Record, StartError> {
        let task =
            Task { id: spec.id.clone(), attempt: spec.attempt, pid: 0, started_at: Timestamp::now(), exit: None };
        let (logs, may_finish) = (Some(spec.logs.clone()), spec.runs_to_completion && !dies_with_supervisor);
        let mut record =
            Record { task, stop: spec.stop, start_ticks: 0, pipes: [0; 2], has_cgroup: false, logs, may_finish };
        if !record.fits() {
            record.logs = None;
        }
        let [(stdout, stdout_inode), (stderr, stderr_inode)] = self
            .output
            .open(slot, !dies_with_supervisor)
            .map_err(|error| spawn::describe(spec, Step::Prepare, &error))?;
        let cgroup_doors = match self.cgroups().zip(spec.confinement.limits) {
            None => Vec::new(),
            Some((hierarchy, limits)) => {
                let cgroup = Cgroup::of(hierarchy, &spec.id);
                let doors = cgroup.create(limits).and_then(|()| cgroup.doors());
                doors.map_err(|error| spawn::describe(spec, Step::Limit, &error))?
            }
        };
        (record.pipes, record.has_cgroup) = ([stdout_inode, stderr_inode], !cgroup_doors.is_empty());
        let register = &mut || {
            (record.task.pid, record.start_ticks) = (std::process::id(), Process::current()?.start_ticks);
            self.table.write(slot, &record)
        };
        let open_files = self.open_files.for_tasks;
        record.task.pid = spawn::spawn(
            spec,
            Surroundings { stdout, stderr, cgroup_doors, open_files, dies_with_supervisor, register },
        )?;
        Ok(record)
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
        processes::signal(entry.record.task.pid, signal)
            .map_err(|error| Refusal::Signal { errno: error.raw_os_error().unwrap_or(libc::EINVAL) })
    }

    pub(super) fn stop(&mut self, id: &TaskId, policy: StopPolicy) -> Result<(), Refusal> {
        let (slot, _) = self.find(id)?;
        self.begin_stop(slot, policy, StoppedBy::Agent);
        Ok(())
    }

    pub(super) fn stop_all(&mut self, grace: Duration) {
        let policies: Vec<_> = self.entries.iter().map(|(slot, entry)| (*slot, entry.record.stop)).collect();
        for (slot, policy) in policies {
            self.begin_stop(slot, StopPolicy { timeout: policy.timeout.min(grace), ..policy }, StoppedBy::Supervisor);
        }
    }

    pub(super) fn forget(&mut self, id: &TaskId) -> Result<(), Refusal> {
        let Ok((slot, entry)) = self.find(id) else { return Ok(()) };
        if !matches!(entry.phase, Phase::Ended) {
            return Err(Refusal::StillRunning);
        }
        self.by_id.remove(id);
        self.entries.remove(&slot);
        self.table.release(slot);
        Ok(())
    }

    fn find(&self, id: &TaskId) -> Result<(Slot, &Entry), Refusal> {
        self.by_id.get(id).and_then(|slot| Some((*slot, self.entries.get(slot)?))).ok_or(Refusal::UnknownTask)
    }

    fn insert(&mut self, slot: Slot, record: Record, phase: Phase) -> &mut Entry {
        self.by_id.insert(record.task.id.clone(), slot);
        let entry = Entry { record, phase, stopping: None, context: Box::default(), out_of_memory: false };
        self.entries.entry(slot).insert_entry(entry).into_mut()
    }
}

impl Entry {
    fn cgroup<'a>(&self, table: &'a Table) -> Option<Cgroup<'a>> {
        table.cgroups.as_ref().filter(|_| self.record.has_cgroup).map(|all| Cgroup::of(all, &self.record.task.id))
    }

    fn main_process_runs(&self) -> bool {
        match self.phase {
            Phase::Running => true,
            Phase::Orphaned => orphans::main_process_runs(&self.record),
            Phase::Ending(..) | Phase::Ended => false,
        }
    }
}
