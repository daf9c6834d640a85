//! Processes and containers, which behave as their programs and settings say.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::{Attempt, Exit, Outcome, Signal, StopPolicy, StoppedBy, TaskId, TaskRecord, Version};
use orch_api::{Check, Group, HealthCheck, Lifecycle, Uid};

use crate::clock::{NEVER, WallClock, milliseconds, seconds};
use crate::environment::Environment;
use crate::situation::Situation;
use crate::story::Detail;
use crate::workload::{BROKEN_NODE, Happening, Program, Run, Setting, WRONG_CHECK};

/// No batch allocation takes longer, with all its tasks.
pub(crate) const LONGEST_WORK: Duration = seconds(30);

pub(crate) struct Process {
    pub(crate) run: Rc<Run>,
    pub(crate) attempt: Attempt,
    pub(crate) stop: StopPolicy,
    pub(crate) is_stopping: bool,
    /// What it has read of its secrets and config maps, when it started or last reloaded.
    pub(crate) values: Vec<String>,
    warm_at: Duration,
    ends_at: Duration,
    outcome: Outcome,
}

pub(crate) struct Launching {
    pub(crate) id: TaskId,
    pub(crate) attempt: u32,
    pub(crate) run: Run,
}

/// An allocation of which a main task runs.
pub(crate) struct Instance<'a> {
    pub(crate) main: &'a Process,
    /// The one whose checks its agent runs.
    pub(crate) version: &'a Version,
    /// Its main tasks and sidecars run, none is being stopped, and its checks would pass.
    pub(crate) serves: bool,
}

impl Instance<'_> {
    pub(crate) fn group(&self) -> &Group {
        let run = &self.main.run;
        self.version.spec.group(&run.slot.group).unwrap_or(run.group())
    }

    /// Whether it has a service, and should be sent its connections.
    pub(crate) fn is_healthy(&self, now: Duration) -> bool {
        let Group { services, checks, .. } = self.group();
        let answers = self.main.listens(now) && checks.iter().all(|check| self.main.passes(check, now));
        !services.is_empty() && self.serves && answers
    }
}

#[derive(Default)]
pub(crate) struct Kernel {
    /// Also those that have ended, until they are forgotten.
    pub(crate) processes: BTreeMap<TaskId, Process>,
    /// By allocation, the version that it has taken as it runs.
    pub(crate) versions: BTreeMap<Uid, Arc<Version>>,
    /// Until then, the main tasks of this allocation crash.
    cursed: Option<(Uid, Duration)>,
    next_end: Duration,
}

impl Process {
    pub(crate) fn is_alive(&self) -> bool {
        self.attempt.exit.is_none()
    }

    pub(crate) fn setting(&self) -> Setting {
        self.values
            .iter()
            .map(|value| Setting::of(value))
            .max()
            .unwrap_or(Setting::Good)
    }

    /// Whether it will not pass the check however long it runs.
    pub(crate) fn is_sick(&self, check: &Check) -> bool {
        check.name == WRONG_CHECK
            || Program::of(self.run.spec()) == Program::NeverHealthy
            || self.setting() != Setting::Good
    }

    pub(crate) fn listens(&self, now: Duration) -> bool {
        self.is_alive() && now >= self.warm_at
    }

    pub(crate) fn passes(&self, check: &Check, now: Duration) -> bool {
        self.listens(now) && !self.is_sick(check)
    }

    fn end_by(&mut self, at: Duration, outcome: Outcome) {
        if at < self.ends_at {
            self.ends_at = at;
            self.outcome = outcome;
        }
    }

    fn write(&self, environment: &mut Environment) {
        for (data, usage) in self.run.data.iter().enumerate() {
            let write = environment.new_write();
            usage.contents.borrow_mut().insert(usage.key.clone(), write);
            environment.happenings.push(Happening::Wrote {
                run: self.run.clone(),
                data,
                write,
            });
        }
    }
}

impl Kernel {
    pub(crate) fn living(&self) -> impl Iterator<Item = &Process> {
        self.processes.values().filter(|process| process.is_alive())
    }

    /// Starting the same attempt again starts nothing.
    pub(crate) fn start(
        &mut self,
        Launching { id, attempt, run }: Launching,
        clock: WallClock,
        environment: &mut Environment,
    ) -> Result<Attempt, String> {
        if let Some(process) = self.processes.get(&id) {
            return Ok(process.attempt.clone());
        }
        let program = Program::of(run.spec());
        if program == Program::MissingOnOneNode && *run.node == *BROKEN_NODE {
            return Err("there is no such program".into());
        }
        let now = environment.now;
        let warm_up = if program == Program::Slow {
            seconds(4)
        } else {
            milliseconds(400)
        };
        let mut process = Process {
            attempt: Attempt {
                id: id.clone(),
                attempt,
                pid: environment.random.u32(2..30_000),
                started_at: clock.timestamp(now),
                exit: None,
            },
            stop: StopPolicy::of(&run.spec().stop, None),
            is_stopping: false,
            values: run.values.clone(),
            warm_at: environment.within(warm_up),
            ends_at: work_ends_at(&run, environment),
            outcome: Outcome::Exited(0),
            run: Rc::new(run),
        };
        let run = process.run.clone();
        let is_cursed = run.is_main()
            && self
                .cursed
                .is_some_and(|(uid, until)| uid == run.allocation() && now < until);
        let is_broken =
            program == Program::Crashes || (program == Program::CrashesOnOneNode && *run.node == *BROKEN_NODE);
        if is_broken && run.spec().lifecycle == Some(Lifecycle::Poststart) {
            // It fails only once its instance could have passed for healthy.
            process.ends_at = now + seconds(2);
            process.outcome = Outcome::Exited(1);
        } else if is_broken || is_cursed || process.setting() == Setting::Fatal {
            process.end_by(now + milliseconds(100), Outcome::Exited(1));
        } else if program == Program::CrashesLater {
            process.end_by(now + seconds(3), Outcome::Exited(1));
        }
        environment.tell(
            Detail::Tasks,
            format_args!(
                "{run} starts: {} {} {}",
                program.name(),
                run.spec().args.join(" "),
                run.values.join(" ")
            ),
        );
        environment.happenings.push(Happening::Started(run));
        process.write(environment);
        self.next_end = self.next_end.min(process.ends_at);
        let started = process.attempt.clone();
        self.processes.insert(id, process);
        Ok(started)
    }

    /// False if it does not run.
    pub(crate) fn stop(&mut self, id: &TaskId, policy: StopPolicy, environment: &mut Environment) -> bool {
        let Some(process) = self.processes.get_mut(id).filter(|process| process.is_alive()) else {
            return false;
        };
        if !std::mem::replace(&mut process.is_stopping, true) {
            if Program::of(process.run.spec()) == Program::Deaf {
                environment.reach(Situation::DeafTaskIsKilled);
                process.end_by(environment.now + policy.timeout, Outcome::Signaled(Signal::KILL));
            } else {
                process.end_by(environment.within(milliseconds(600)), Outcome::Exited(0));
            }
            self.next_end = self.next_end.min(process.ends_at);
            environment.tell(Detail::Tasks, format_args!("{} is told to stop", process.run));
            environment.happenings.push(Happening::AskedToStop(process.run.clone()));
        }
        true
    }

    /// Has it take these values in place of those that it has. False if it does not run.
    pub(crate) fn reload(&mut self, id: &TaskId, values: Vec<String>, environment: &mut Environment) -> bool {
        let Some(process) = self.processes.get_mut(id).filter(|process| process.is_alive()) else {
            return false;
        };
        process.values = values;
        if process.setting() == Setting::Fatal {
            process.end_by(environment.now + milliseconds(100), Outcome::Exited(1));
            self.next_end = self.next_end.min(process.ends_at);
        }
        environment.tell(
            Detail::Tasks,
            format_args!("{} reloads: {}", process.run, process.values.join(" ")),
        );
        environment
            .happenings
            .push(Happening::AskedToReload(process.run.clone()));
        true
    }

    /// Crashes the allocation's main tasks now, and again whenever they start before `until`.
    pub(crate) fn curse(&mut self, allocation: Uid, until: Duration, now: Duration) {
        self.cursed = Some((allocation, until));
        self.next_end = now;
        for process in self.processes.values_mut() {
            if process.run.allocation() == allocation && process.run.is_main() && process.is_alive() {
                process.end_by(now, Outcome::Exited(1));
            }
        }
    }

    /// Returns the allocations of which a process has just ended.
    pub(crate) fn step(&mut self, clock: WallClock, environment: &mut Environment) -> Vec<Uid> {
        let now = environment.now;
        let mut ended = Vec::new();
        if now < self.next_end {
            return ended;
        }
        for process in self
            .processes
            .values_mut()
            .filter(|one| one.is_alive() && one.ends_at <= now)
        {
            let run = process.run.clone();
            process.write(environment);
            process.attempt.exit = Some(Exit {
                stopped_by: process.is_stopping.then_some(StoppedBy::Agent),
                ..Exit::new(process.outcome, clock.timestamp(now))
            });
            ended.push(run.allocation());
            if process.is_stopping {
                environment.tell(Detail::Tasks, format_args!("{run} has stopped"));
            } else if process.outcome == Outcome::Exited(0) {
                environment.tell(Detail::Tasks, format_args!("{run} succeeds"));
                environment.happenings.push(Happening::Succeeded(run));
            } else {
                environment.tell(Detail::Tasks, format_args!("{run} crashes"));
                environment.happenings.push(Happening::Crashed(run));
            }
        }
        self.next_end = self.living().map(|process| process.ends_at).min().unwrap_or(NEVER);
        ended
    }

    pub(crate) fn instances(&self, now: Duration) -> impl Iterator<Item = Instance<'_>> {
        let is_first_main = |process: &&Process| {
            let first = self
                .living()
                .find(|other| other.run.is_main() && other.run.is_beside(&process.run));
            first.is_some_and(|first| std::ptr::eq(first, *process))
        };
        self.living()
            .filter(|process| process.run.is_main())
            .filter(is_first_main)
            .map(move |main| self.instance(main, now))
    }

    fn instance<'a>(&'a self, main: &'a Process, now: Duration) -> Instance<'a> {
        let run = &main.run;
        let version = self.versions.get(&run.allocation()).unwrap_or(&run.workload.version);
        let group = version.spec.group(&run.slot.group).unwrap_or(run.group());
        let is_up = |task: usize| {
            self.living()
                .any(|other| other.run.is_beside(run) && other.run.task == task && !other.is_stopping)
        };
        let mut lasting = group
            .tasks
            .iter()
            .enumerate()
            .filter(|(_, task)| matches!(task.lifecycle, None | Some(Lifecycle::Sidecar)));
        let passes = group.update.health_check == HealthCheck::Running
            || group.checks.iter().all(|check| main.passes(check, now));
        Instance {
            main,
            version,
            serves: passes && lasting.all(|(task, _)| is_up(task)),
        }
    }
}

/// When it ends with 0, if nothing comes between.
fn work_ends_at(run: &Run, environment: &mut Environment) -> Duration {
    let task = run.spec();
    if !TaskRecord::new(&task.name, task.lifecycle).is_meant_to_end(run.workload.job_type()) {
        return NEVER;
    }
    let longest = match (task.lifecycle, Program::of(task)) {
        (None, Program::Slow) => 16,
        (None, _) => 9,
        (Some(Lifecycle::Poststop), _) => 5,
        _ => 1,
    };
    environment.within(seconds(longest)) + milliseconds(200)
}
