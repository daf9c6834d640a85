//! Makes a record for tasks that were found without one, once the cluster has said what they are.

use orch_api::Lifecycle::{Poststart, Poststop, Prestart};
use orch_api::{Group, JobType, Phase, TaskState, TaskStatus, Time};

use super::{Record, TaskRecord};
use crate::attempt::{Attempt, Outcome, task_of};
use crate::clock::time_of;
use crate::report::Report;

pub(crate) struct Found<'a> {
    pub job_type: JobType,
    pub group: &'a Group,
    pub attempts: &'a [Attempt],
    /// Whether the tasks still have their folders and their supervisor. If not, what runs must start afresh.
    pub is_intact: bool,
    /// What the lost records had told the cluster.
    pub shown: &'a Report,
}

impl Found<'_> {
    fn latest(&self, task: &str) -> Option<&Attempt> {
        self.attempts
            .iter()
            .filter(|one| task_of(&one.id) == task)
            .max_by_key(|one| one.attempt)
    }

    /// Whether the record takes the attempt over. The others must have ended before the record is acted on.
    pub(crate) fn keeps(&self, attempt: &Attempt) -> bool {
        let name = task_of(&attempt.id);
        let is_worth_it = attempt.exit.map_or(self.is_intact, |exit| {
            exit.stopped_by.is_none() && (self.is_intact || exit.outcome == Outcome::Exited(0))
        });
        is_worth_it && self.latest(name) == Some(attempt) && self.group.tasks.iter().any(|task| task.name == name)
    }

    fn kept(&self, task: &str) -> Option<&Attempt> {
        self.latest(task).filter(|attempt| self.keeps(attempt))
    }

    /// `images` are those of the attempts, which the lost records may not have reported yet. `poststop_deadline` is for
    /// a poststop task that runs already.
    pub(crate) fn fill(&self, record: &mut Record, images: &[String], now: Time, poststop_deadline: Time) {
        let has_come_to = |stages: &[_]| {
            self.group
                .tasks
                .iter()
                .any(|task| stages.contains(&task.lifecycle) && self.kept(&task.name).is_some())
        };
        let is_past_prestart = has_come_to(&[None, Some(Poststart), Some(Poststop)]);
        for (index, task) in self.group.tasks.iter().enumerate() {
            let shown = self
                .shown
                .tasks
                .iter()
                .find(|status| status.name == task.name)
                .cloned()
                .unwrap_or_default();
            let had_succeeded = shown.state == TaskState::Ended && shown.exit_code == Some(0);
            let mut new = TaskRecord::new(&task.name, task.lifecycle);
            // Its number must differ from that of the last run in its log.
            let runs = shown.restarts.saturating_add(shown.started_at.is_some().into());
            new.attempt = self
                .latest(&task.name)
                .map_or(runs, |latest| latest.attempt.wrapping_add(1));
            new.status.restarts = shown.restarts;
            let is_its = |image: &&String| image.rsplit_once('@').is_some_and(|(tag, _)| tag == task.image);
            new.image = self
                .shown
                .images
                .iter()
                .chain(images)
                .find(is_its)
                .cloned()
                .unwrap_or_default();
            let is_done = match task.lifecycle {
                // What it had prepared may be gone with the folder.
                Some(Prestart) => is_past_prestart || (had_succeeded && self.is_intact),
                _ => had_succeeded && new.is_meant_to_end(self.job_type),
            };
            record.tasks.push(new);
            let new = &mut record.tasks[index];
            if let Some(kept) = self.kept(&task.name) {
                new.attempt = kept.attempt;
                if task.lifecycle == Some(Poststop) {
                    new.deadline = Some(poststop_deadline);
                }
                record.started(index, kept.pid, time_of(kept.started_at));
            } else if is_done {
                new.status = TaskStatus {
                    name: task.name.clone(),
                    pid: None,
                    ..shown
                };
                new.status.state = TaskState::Ended;
                new.succeeded = true;
            }
        }
        if has_come_to(&[Some(Poststop)]) && !record.is_complete() && record.assignment.stop.is_none() {
            record.end(Phase::Failed, "it was ending when its node lost its records".into());
        }
        record.restart_request = self.shown.restart_request;
        record.restart_done = self.shown.restart_done;
        record.health.begin(now);
        if record.is_up() {
            record.health.verdict = self.shown.health;
            // Or it would leave discovery until each check had run again.
            if self.shown.ready {
                record.health.passing = self.group.checks.iter().map(|check| check.name.clone()).collect();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use orch_api::Uid;
    use serde_json::json;

    use super::*;
    use crate::attempt::{Exit, StoppedBy, task_id};

    #[test]
    fn what_is_intact_goes_on_what_has_finished_stays_so_and_the_rest_starts_afresh() {
        let group = json!({"tasks": [{"name": "init", "lifecycle": "prestart"}, {"name": "main"}]});
        let group: Group = serde_json::from_value(group).unwrap();
        let at = jiff::Timestamp::UNIX_EPOCH;
        let runs = |name, attempt| Attempt {
            id: task_id(Uid::default(), name, attempt),
            attempt,
            pid: 7,
            started_at: at,
            exit: None,
        };
        let ended = |code, stopped_by| {
            let outcome = Outcome::Exited(code);
            let exit = Exit {
                stopped_by,
                ..Exit::new(outcome, at)
            };
            Attempt {
                exit: Some(exit),
                ..runs("main", 3)
            }
        };
        #[rustfmt::skip]
        let cases = [
            ("it runs",                vec![runs("main", 3)],                  true,  "Ended 0, Running 3", 1),
            ("beside an older one",    vec![runs("main", 2), runs("main", 3)], true,  "Ended 0, Running 3", 1),
            ("it is still preparing",  vec![runs("init", 1)],                  true,  "Running 1, Waiting 0", 1),
            ("the group lacks it",     vec![runs("other", 0)],                 true,  "Waiting 0, Waiting 0", 0),
            ("its folder is gone",     vec![runs("main", 3)],                  false, "Waiting 0, Waiting 4", 0),
            ("but it had finished",    vec![ended(0, None)],                   false, "Ended 0, Running 3", 1),
            ("it crashed without it",  vec![ended(1, None)],                   false, "Waiting 0, Waiting 4", 0),
            ("it was being restarted", vec![ended(0, Some(StoppedBy::Agent))], true,  "Waiting 0, Waiting 4", 0),
        ];
        for (case, attempts, is_intact, tasks, kept) in cases {
            let shown = Report::default();
            let mut record = Record::default();
            let found = Found {
                job_type: JobType::Batch,
                group: &group,
                attempts: &attempts,
                is_intact,
                shown: &shown,
            };
            found.fill(&mut record, &[], Time::default(), Time::default());
            let states: Vec<_> = record
                .tasks
                .iter()
                .map(|task| format!("{:?} {}", task.status.state, task.attempt))
                .collect();
            assert_eq!(states.join(", "), tasks, "{case}");
            assert_eq!(attempts.iter().filter(|one| found.keeps(one)).count(), kept, "{case}");
        }
    }
}
