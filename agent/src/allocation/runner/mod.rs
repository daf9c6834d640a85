//! Carries out one allocation's steps. Each pass starts from the record, so a restart needs no path of its own.

mod following;
mod hearing;
mod launching;
mod recovering;
mod requests;
mod showing;
mod starting;
mod stopping;

use std::collections::{BTreeMap, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use orch_api::{EventType, Phase, Span, Time, Uid};
use orch_supervisor::{Task, TaskId};
use tokio::sync::watch;

use self::hearing::Prefetching;
pub(crate) use self::recovering::Recovery;
use self::starting::Slot;
use super::checks::Checks;
use super::context::{Chore, Context};
use super::halt::{Halt, Purpose};
use super::step::{Facts, Step, Storage, decide, may_report_finish};
use super::task::TaskRecord;
use super::{Mailbox, Record};
use crate::agent::Agent;
use crate::ledger::Arrival;
use crate::machine::booted_at;
use crate::state::{Durability, Ticket};
use crate::versions::{Fetch, Version, VersionKey, Versions};

const DRIVER_RETRY: Duration = Duration::from_millis(250);
const PANIC_PAUSE: Duration = Duration::from_secs(1);
const REMOVAL_RETRY: Duration = Duration::from_secs(60);
/// For a poststop task, so that no allocation is kept from finishing.
const LONGEST_POSTSTOP: Duration = Duration::from_secs(600);

pub(crate) struct Runner {
    agent: Arc<Agent>,
    record: Record,
    mailbox: Arc<Mailbox>,
    /// With the version that the record names.
    context: Option<Arc<Context>>,
    /// The version that the cluster names.
    wanted: (VersionKey, watch::Receiver<Fetch>),
    /// Of the latest change that must be durable before it is acted on.
    ticket: Ticket,
    /// Ended processes, which their driver must keep until their exits are stored.
    spent: Vec<TaskId>,
    /// What is under way for each task.
    slots: Vec<Slot>,
    checks: Checks,
    /// The checks have been begun anew, for its verdict.
    is_confirming: bool,
    /// Why the checks or services that it has taken as it runs cannot work on this node.
    misfit: Option<String>,
    /// One for each service that has been given another port, by its name.
    port_trials: BTreeMap<String, Chore>,
    /// The probes of the CSI plugins that run, each with its task and attempt.
    probes: Vec<(usize, u32, Chore)>,
    prefetching: Option<Box<Prefetching>>,
    /// The machine has been started again, and none of its tasks has been since.
    has_rebooted: bool,
    /// Its files fill the disk, and go when it ends.
    is_overgrown: bool,
    /// What the machine's roll has: the cluster, and each task that runs with its attempt.
    rolled: Option<(Uid, Vec<(usize, u32)>)>,
}

impl Runner {
    pub(crate) fn admit(agent: Arc<Agent>, arrival: Arrival) -> Self {
        let Arrival { assignment, in_doubt, mailbox } = arrival;
        let record =
            Record { assignment, awaiting_word: in_doubt, boot: agent.machine.boot.clone(), ..Record::default() };
        Self::new(agent, record, None, mailbox)
    }

    /// Takes the allocation's processes out of `found`.
    pub(crate) fn restore(
        agent: Arc<Agent>,
        record: Record,
        version: Option<Arc<Version>>,
        found: &mut HashMap<TaskId, Task>,
    ) -> Self {
        let mailbox = agent.ledger.book().admit(record.assignment.clone());
        let mut runner = Self::new(agent, record, version, mailbox);
        let (before, machine) = (runner.record.clone(), &runner.agent.machine);
        // Containers outlast a restart of the container that the agent runs in.
        let has_survived = |(index, task): (_, &TaskRecord)| {
            !task.status.container.is_empty() && found.contains_key(&before.process_id(index))
        };
        let is_other_table = !before.process_table.is_empty() && before.process_table != machine.process_table;
        runner.has_rebooted =
            before.boot != machine.boot || (is_other_table && !before.tasks.iter().enumerate().any(has_survived));
        runner.record.booted_at.take_if(|_| before.boot != machine.boot);
        runner.record.follow_clock(booted_at());
        runner.record.health.resume(Time::now());
        let replaceable = runner.context.as_ref().is_none_or(|context| context.rules().replaceable);
        runner.record.resume(found, &runner.agent.machine.boot, replaceable);
        runner.record.process_table.clone_from(&runner.agent.machine.process_table);
        if let Some(context) = runner.context.as_ref().filter(|_| runner.has_rebooted) {
            runner.record.prepare_again(context.group());
        }
        (0..runner.record.tasks.len()).for_each(|index| runner.note_container(index));
        // The times of its health are not stored, so they are no reason to save.
        if (Record { health: before.health.clone(), ..runner.record.clone() }) != before && !before.finished {
            runner.save();
        }
        runner
    }

    fn new(agent: Arc<Agent>, mut record: Record, version: Option<Arc<Version>>, mailbox: Arc<Mailbox>) -> Self {
        if record.process_table.is_empty() {
            record.process_table.clone_from(&agent.machine.process_table);
        }
        let key = version.as_ref().map_or_else(|| record.assignment.version_key(), |version| version.key.clone());
        let fetch = if version.is_none() && record.assignment.stop.is_some() {
            watch::channel(Fetch::UnderWay).1
        } else {
            Versions::hold(&agent, &key, version.clone())
        };
        Self {
            context: version.and_then(|version| Context::new(&agent, &record.assignment, version, &mailbox)),
            slots: record.tasks.iter().map(|_| Slot::default()).collect(),
            wanted: (key, fetch),
            ticket: Ticket::default(),
            spent: Vec::new(),
            checks: Checks::default(),
            is_confirming: false,
            misfit: None,
            port_trials: BTreeMap::new(),
            probes: Vec::new(),
            prefetching: None,
            has_rebooted: false,
            is_overgrown: false,
            rolled: None,
            agent,
            record,
            mailbox,
        }
    }

    /// Returns when nothing of the allocation is left on this node.
    pub(crate) async fn run(mut self) {
        while AssertUnwindSafe(self.work()).catch_unwind().await.is_err() {
            Box::pin(self.start_over()).await;
        }
    }

    /// After a panic, goes on from the record as a restarted agent would. Its tasks and the other allocations run on.
    async fn start_over(&mut self) {
        self.tell(EventType::Warning, "Panicked", "the agent hit a bug over this allocation; its log has the cause");
        tokio::time::sleep(PANIC_PAUSE).await;
        let idle =
            self.slots.iter_mut().filter(|slot| !matches!(slot, Slot::Launching { chore, .. } if !chore.is_finished()));
        idle.for_each(|slot| *slot = Slot::default());
        (self.checks, self.port_trials, self.probes, self.prefetching) = Default::default();
        self.record.tasks.iter_mut().flat_map(|task| &mut task.halt).for_each(Halt::resume);
    }

    async fn work(&mut self) {
        let uid = self.record.assignment.uid;
        let mut durability = self.agent.state.durability();
        let mut was_preceded = false;
        // An earlier release left them, and a power cut can bring them back.
        if self.record.finished {
            Box::pin(self.erase_secrets()).await;
        }
        // The larger futures are boxed, so that an allocation at rest holds little memory.
        loop {
            if self.record.follow_clock(booted_at()) {
                self.jot();
            }
            for notice in self.mailbox.take() {
                Box::pin(self.take_notice(notice)).await;
            }
            let Some(word) = self.agent.ledger.book().word(uid) else { return };
            self.take_orders(word.assignment);
            let fetch_failure = self.take_version();
            self.collect_exits();
            self.decline_if_overtaken();
            self.align_launches();
            self.align_roll();
            if word.shown.is_some() {
                self.restart_the_abandoned();
                self.follow_address();
            }
            let (storage, storage_failure) = self.storage(&durability.borrow_and_update());

            let now = Time::now();
            let is_blank = self.record.version.is_none() && self.record.ending.is_none();
            let is_new = self.record.is_new();
            let predecessor = is_new.then(|| self.agent.ledger.book().predecessor(&self.record.assignment)).flatten();
            if std::mem::replace(&mut was_preceded, predecessor.is_some()) {
                self.record.health.begin(now);
            }
            let verdict_at = self.observe(now);
            let awaited = predecessor.as_ref().map(|(key, _)| format!("waiting for {} to end", key.name));
            let obstacle = storage_failure.or(fetch_failure.filter(|_| is_blank)).or(awaited).or(self.progress());
            let mut report = self.report(may_report_finish(&self.record, storage), obstacle.as_deref());
            report.stranded = self.is_stranded(storage);
            let vitals = self.agent.vitals.borrow().clone();
            let facts = Facts {
                is_unattended: vitals.controllers_are_away,
                is_closing: vitals.is_shutting_down,
                now,
                storage,
                echoed: word
                    .shown
                    .as_ref()
                    .is_some_and(|shown| report.is_shown_by(shown, &self.agent.ledger.book().cluster_version)),
                withdrawn: word.shown.is_none_or(|shown| shown.services.is_empty()),
                disowned: word.disowned,
                preceded: predecessor.is_some(),
                has_version: self
                    .record
                    .version
                    .as_ref()
                    .is_some_and(|own| *own == self.record.assignment.version_key()),
                preparing: self.slots_that(|slot| matches!(slot, Slot::Preparing { .. })),
                launching: self.slots_that(|slot| matches!(slot, Slot::Launching { .. })),
                timeout: self.timeout(),
            };
            let mut until = match decide(&self.record, facts) {
                Step::Wait(until) => until.into_iter().chain(verdict_at).min(),
                step => match Box::pin(self.take(step, now)).await {
                    Ok(()) => continue,
                    Err(cause) => {
                        report.message = cause;
                        Some(Time::now() + DRIVER_RETRY)
                    }
                },
            };

            // A wait of a moment is not worth a write.
            let is_brief =
                is_blank || storage == Storage::UnderWay || (is_new && facts.preparing | facts.launching != 0);
            let was_stranded = self.agent.ledger.book().is_stranded(uid);
            if obstacle.is_some() || report.stranded || was_stranded || !is_brief {
                self.agent.ledger.book().publish(uid, report);
            }
            if storage == Storage::Stored {
                for id in std::mem::take(&mut self.spent) {
                    let agent = self.agent.clone();
                    self.agent.spawn(async move { agent.drivers.forget(&id).await });
                }
            }
            if word.absent && (self.record.finished || is_blank) {
                let kept_until = self.agent.ledger.book().keeps(uid, now);
                if kept_until.is_none() && Box::pin(self.remove()).await {
                    return;
                }
                until = kept_until.or(Some(now + REMOVAL_RETRY));
            }
            let predecessor = predecessor.map(|(_, finished)| Box::pin(finished.cancelled_owned()));
            let timer = until.map(|until| Box::pin(tokio::time::sleep(until.since(Time::now()))));
            tokio::select! {
                () = self.mailbox.woken() => {}
                Ok(()) = durability.changed(), if storage != Storage::Stored => {}
                Ok(()) = self.wanted.1.changed() => {}
                Some(()) = OptionFuture::from(predecessor) => {}
                Some(()) = OptionFuture::from(timer) => {}
            }
        }
    }

    /// An error says why the step must be tried again.
    async fn take(&mut self, step: Step, now: Time) -> Result<(), String> {
        match step {
            Step::Start(task) => self.start(task),
            Step::Halt(task) => self.halt(task, Purpose::End, now),
            Step::Advance(task) => self.advance(task, now).await?,
            Step::Abandon(task) => {
                self.slots[task] = Slot::default();
                self.record.tasks[task].abandon();
            }
            Step::Admit(task) => self.change(|record| record.tasks[task].deadline = Some(now + LONGEST_POSTSTOP)),
            Step::Proceed => self.change(|record| record.awaiting_word = false),
            Step::TakeTurn => {
                self.tell(EventType::Normal, "Updating", "its turn has come to take what has changed");
                self.change(|record| record.take_turn(now));
            }
            Step::Fail(task) => self.change(|record| record.fail_for(task)),
            Step::TimeOut => {
                let cause = format!("it ran longer than its timeout of {}", Span(self.timeout().unwrap_or_default()));
                self.change(|record| record.end(Phase::Failed, cause));
            }
            Step::Pause => {
                self.tell(EventType::Normal, "Stopping", "its node is shutting down");
                self.change(|record| (0..record.tasks.len()).for_each(|task| record.halt(task, Purpose::Restart, now)));
            }
            Step::Complete => self.change(|record| record.end(Phase::Succeeded, String::new())),
            Step::GiveUp => self.change(|record| record.end(Phase::Stopped, String::new())),
            Step::Finish => self.finish().await?,
            Step::Wait(_) => {}
        }
        Ok(())
    }

    fn storage(&self, durability: &Durability) -> (Storage, Option<String>) {
        match &durability.failure {
            _ if durability.reached >= self.ticket => (Storage::Stored, None),
            Some(cause) => (Storage::Failing, Some(format!("the node cannot store its state: {cause}"))),
            None => (Storage::UnderWay, None),
        }
    }

    fn timeout(&self) -> Option<Duration> {
        Some(self.context.as_ref()?.group().timeout?.0)
    }

    fn change(&mut self, change: impl FnOnce(&mut Record)) {
        change(&mut self.record);
        self.save();
    }

    /// Nothing is started, stopped or reported until this is durable.
    fn save(&mut self) {
        self.ticket = self.jot().unwrap_or(self.ticket);
    }

    /// Saves what is good to keep, and not worth waiting for.
    fn jot(&self) -> Option<Ticket> {
        let version = self.context.as_ref().map(|context| &*context.version);
        let is_worth_it = self.record.version.is_some() || self.record.ending.is_some();
        is_worth_it.then(|| self.agent.state.save(&self.record, version))
    }

    fn tell(&self, r#type: EventType, reason: &'static str, message: &str) {
        self.agent.ledger.book().tell(self.record.assignment.uid, r#type, reason, message);
    }

    /// `words` follow the task's name.
    fn tell_of(&self, task: usize, r#type: EventType, reason: &'static str, words: &str) {
        self.tell(r#type, reason, &format!("task {} {words}", self.record.tasks[task].status.name));
    }
}
