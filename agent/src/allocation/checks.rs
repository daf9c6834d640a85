//! Repeats an allocation's checks while their tasks run.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{Check, NetworkMode, Task, Time};
use orch_supervisor::TaskId;
use tokio::time::{Instant, sleep_until, timeout};

use super::context::{Chore, Context};
use super::mailbox::Notice;
use super::task::TaskRecord;
use super::{Record, probe};
use crate::error::chain;

/// Until a check first passes, its pauses double from this up to its interval, so that a quick start is seen quickly.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const PORT_PATIENCE: Duration = Duration::from_secs(2);

/// The checks that are being repeated, by name.
#[derive(Default)]
pub(super) struct Checks(BTreeMap<String, Watched>);

pub(super) struct Watched {
    _chore: Chore,
    /// Why it fails, once that is worth saying.
    pub failure: Option<String>,
    /// Until then, a pass is only what is remembered or assumed.
    pub has_result: bool,
}

/// Whether the check is about this task.
pub(super) fn concerns(check: &Check, task: &TaskRecord) -> bool {
    if check.task.is_empty() { task.lifecycle.is_none() } else { check.task == task.status.name }
}

impl Checks {
    /// Begins the checks whose tasks are up, and ends the others, whose results no longer hold.
    pub(super) fn align(&mut self, context: &Arc<Context>, record: &mut Record) {
        for (index, check) in context.group().checks.iter().enumerate() {
            let tasks = || record.tasks.iter().enumerate().filter(|(_, task)| concerns(check, task) && !task.succeeded);
            let is_up = record.ending.is_none() && tasks().all(|(_, task)| task.is_up());
            let Some((task, _)) = tasks().next().filter(|_| is_up) else {
                self.0.remove(&check.name);
                // The check of a task that has done its work keeps its last result.
                if !is_up {
                    record.health.passing.remove(&check.name);
                }
                continue;
            };
            if !self.0.contains_key(&check.name) {
                let started_at = tasks().filter_map(|(_, task)| task.status.started_at).max().unwrap_or_default();
                let tally = Tally::new(record.health.passing.contains(&check.name), started_at);
                let chore = context.spawn(repeat(context.clone(), index, task, record.process_id(task), tally));
                self.0.insert(check.name.clone(), Watched { _chore: chore, failure: None, has_result: false });
            }
        }
    }

    pub(super) fn get_mut(&mut self, name: &str) -> Option<&mut Watched> {
        self.0.get_mut(name)
    }

    pub(super) fn have_results(&self) -> bool {
        self.0.values().all(|watched| watched.has_result)
    }

    pub(super) fn complaint(&self) -> Option<String> {
        self.0.iter().find_map(|(name, watched)| Some(format!("check {name} fails: {}", watched.failure.as_ref()?)))
    }
}

async fn repeat(context: Arc<Context>, index: usize, task: usize, id: TaskId, mut tally: Tally) {
    let (check, mut is_first) = (&context.group().checks[index], true);
    // The wall clock may be set while the grace lasts.
    let (first_at, first) = (Time::now(), Instant::now());
    loop {
        let began = Instant::now();
        // Boxed, so that a check at rest holds little memory.
        let result = Box::pin(attempt(&context, check, task, &id)).await;
        let outcome = tally.count(check, result.is_ok(), first_at + first.elapsed());
        if (std::mem::take(&mut is_first) && result.is_ok()) || outcome.is_news {
            context.mailbox.post(Notice::Checked(check.name.clone(), result.clone()));
        }
        if let (true, Err(cause)) = (outcome.restarts, result) {
            context.mailbox.post(Notice::Unwell(check.name.clone(), cause));
        }
        sleep_until(began + outcome.pause).await;
    }
}

async fn attempt(context: &Context, check: &Check, task: usize, id: &TaskId) -> Result<(), String> {
    if !check.command.is_empty() {
        return context.examine(task, id, &check.command, check.timeout.0).await;
    }
    let scope = context.scope(Some(context.task(task)));
    let address = scope.address(&check.port).ok_or_else(|| format!("the port {} has no address", check.port))?;
    let probing = async {
        let Some(mut http) = check.http.clone() else {
            return probe::tcp(address, is_proxied(context, context.task(task), address)).await;
        };
        http.path = scope.fill(&http.path);
        http.headers.values_mut().for_each(|value| value.0 = scope.fill(&value.0));
        probe::http(address, &http).await
    };
    let result = timeout(check.timeout.0, probing).await.map_err(|_| format!("no answer within {}", check.timeout))?;
    result.map_err(|error| chain(&error))
}

/// Only on loopback does Docker's proxy, and not the kernel, carry the connection.
fn is_proxied(context: &Context, task: &Task, address: SocketAddr) -> bool {
    crate::drivers::capabilities(task).has_own_network
        && context.group().network.mode == NetworkMode::Bridge
        && address.ip().is_loopback()
}

/// Tells when a service may be found at its new port: once that takes connections, or if the old one takes none either.
pub(super) async fn try_new_port(context: Arc<Context>, service: String, old: String) {
    let answers = async |port: &str| {
        let Some(address) = context.scope(None).address(port) else { return false };
        let is_proxied = context.group().tasks.iter().any(|task| is_proxied(&context, task, address));
        timeout(PORT_PATIENCE, probe::tcp(address, is_proxied)).await.is_ok_and(|result| result.is_ok())
    };
    for new in context.group().services.iter().filter(|one| one.name == service) {
        while !answers(&new.port).await && answers(&old).await {
            tokio::time::sleep(PORT_PATIENCE).await;
        }
    }
    context.mailbox.post(Notice::PortProven(service));
}

/// What one check's results add up to.
struct Tally {
    started_at: Time,
    /// The last result that the runner knows.
    known: Option<bool>,
    /// Of the early probes, whose failures say nothing yet.
    pause: Duration,
    failures: u32,
}

#[derive(Debug, PartialEq)]
struct Outcome {
    is_news: bool,
    restarts: bool,
    pause: Duration,
}

impl Tally {
    fn new(passed_last: bool, started_at: Time) -> Self {
        Self { started_at, known: passed_last.then_some(true), pause: FIRST_PAUSE, failures: 0 }
    }

    fn count(&mut self, check: &Check, passed: bool, now: Time) -> Outcome {
        if !passed && self.known.is_none() && self.pause < check.interval.0 {
            let pause = self.pause;
            self.pause *= 2;
            return Outcome { is_news: false, restarts: false, pause };
        }
        let policy = check.restart.as_ref().filter(|policy| !passed && now >= self.started_at + policy.grace.0);
        self.failures = if policy.is_some() { self.failures.saturating_add(1) } else { 0 };
        Outcome {
            is_news: self.known.replace(passed) != Some(passed),
            restarts: policy.is_some_and(|policy| self.failures >= policy.failures),
            pause: check.interval.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each result, one a second from the task's start: `+` or `-` if it is news, `!` for a restart, else `.`.
    fn outcomes(check: &Check, passed_last: bool, results: &str) -> String {
        let mut tally = Tally::new(passed_last, Time::default());
        let outcomes = results.chars().zip(0..).map(|(result, second)| {
            match tally.count(check, result == '+', Time::default() + Duration::from_secs(second)) {
                Outcome { restarts: true, .. } => '!',
                Outcome { is_news: true, .. } => result,
                _ => '.',
            }
        });
        outcomes.collect()
    }

    #[test]
    fn three_failures_in_a_row_after_the_grace_restart_the_task() {
        let check = serde_json::json!({"interval": "200ms", "restart": {"failures": 3, "grace": "4s"}});
        let check = serde_json::from_value(check).unwrap();
        #[rustfmt::skip]
        let cases = [
            ("a quick start",            false, "--++",       "..+."),
            ("it never comes up",        false, "-------",    "..-...!"),
            ("a pass begins the count",  false, "++++--+---", "+...-.+-.!"),
            ("the agent was restarted",  true,  "+-",         ".-"),
        ];
        for (case, passed_last, results, expected) in cases {
            assert_eq!(outcomes(&check, passed_last, results), expected, "{case}");
        }
        assert_eq!(outcomes(&Check::default(), true, &"-".repeat(99)).trim_end_matches('.'), "-");
    }
}
