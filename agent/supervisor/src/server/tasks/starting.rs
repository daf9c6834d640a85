//! How a task starts: its row in the table, its pipes, its sockets, its cgroup and its process.

use std::io;
use std::time::Instant;

use jiff::Timestamp;

use super::{Phase, Tasks};
use crate::cgroup::Cgroup;
use crate::logs::Writer;
use crate::server::processes::Process;
use crate::server::spawn::{self, ChildSetup, Step};
use crate::server::table::{Record, Row};
use crate::{Context, Lifetime, StartError, Task, TaskSpec, View};

/// Two pipes and a log file.
const DESCRIPTORS_PER_TASK: u64 = 3;
/// Kept free so that a full supervisor can still accept its agent and rotate logs.
const SPARE_DESCRIPTORS: u64 = 32;

impl Tasks {
    pub(crate) fn start(&mut self, spec: TaskSpec, lifetime: Lifetime) -> Result<Task, StartError> {
        let running = (self.children.len() + self.watched.len()) as u64;
        let sockets = (self.sockets.len() + spec.sockets().len()) as u64;
        if (running + 1) * DESCRIPTORS_PER_TASK + sockets + SPARE_DESCRIPTORS > self.open_files.own {
            return Err(spawn::describe(
                &spec,
                Step::Prepare,
                &io::Error::from_raw_os_error(libc::EMFILE),
            ));
        }
        let row = self
            .table
            .allocate()
            .map_err(|error| spawn::describe(&spec, Step::Register, &error))?;
        let record = self.spawn(row, &spec, lifetime).inspect_err(|_| {
            self.output.close(row);
            self.table.release(row);
            if spec.confinement.limits.is_some()
                && let Some(hierarchy) = self.cgroups()
            {
                Cgroup::of(hierarchy, &spec.id).remove();
            }
        })?;
        if let Some(ports) = &spec.ports {
            self.sockets.lend(ports, row);
        }
        self.output.log_to(row, Writer::begin(spec.logs, spec.attempt));
        let task = record.task.clone();
        self.children.insert(task.pid, row);
        let context = Context {
            id: spec.id,
            pid: task.pid,
            environment: spec.environment,
            working_directory: spec.working_directory,
            identity: spec.confinement.identity,
            has_cgroup: record.has_cgroup,
            has_view: spec.confinement.view != View::default(),
            has_network: spec.confinement.network.is_some(),
        };
        self.insert(row, record, Phase::Running).context = serde_json::to_vec(&context).unwrap_or_default().into();
        Ok(task)
    }

    fn spawn(&mut self, row: Row, spec: &TaskSpec, lifetime: Lifetime) -> Result<Record, StartError> {
        let dies_with_supervisor = lifetime == Lifetime::TiedToAgent;
        let task = Task {
            id: spec.id.clone(),
            attempt: spec.attempt,
            pid: 0,
            started_at: Timestamp::now(),
            exit: None,
        };
        let logs = Some(spec.logs.clone());
        let may_finish = spec.runs_to_completion && !dies_with_supervisor;
        let mut record = Record {
            task,
            stop: spec.stop,
            start_ticks: 0,
            pipes: [0; 2],
            has_cgroup: false,
            logs,
            may_finish,
        };
        if !record.fits() {
            record.logs = None;
        }
        let [stdout, stderr] = self
            .output
            .open(row, !dies_with_supervisor)
            .map_err(|error| spawn::describe(spec, Step::Prepare, &error))?;
        let cgroup_procs = match self.cgroups().zip(spec.confinement.limits) {
            None => Vec::new(),
            Some((hierarchy, limits)) => {
                let cgroup = Cgroup::of(hierarchy, &spec.id);
                let procs_files = cgroup.create(limits).and_then(|()| cgroup.procs_files());
                procs_files.map_err(|error| spawn::describe(spec, Step::Limit, &error))?
            }
        };
        record.pipes = [stdout.inode, stderr.inode];
        record.has_cgroup = !cgroup_procs.is_empty();
        let sockets = match &spec.ports {
            Some(ports) => self.sockets.prepare(ports, Instant::now())?,
            None => Vec::new(),
        };
        let register = &mut || {
            record.task.pid = std::process::id();
            record.start_ticks = Process::current()?.start_ticks;
            self.table.write(row, &record)
        };
        let open_files = self.open_files.for_tasks;
        record.task.pid = spawn::spawn(
            spec,
            ChildSetup {
                stdout: stdout.end,
                stderr: stderr.end,
                sockets,
                cgroup_procs,
                open_files,
                dies_with_supervisor,
                register,
            },
        )?;
        Ok(record)
    }
}
