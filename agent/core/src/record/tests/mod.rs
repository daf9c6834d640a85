//! Records and steps together, through the situations of an allocation's life.

mod health;
mod lifecycle;

use std::collections::HashMap;
use std::time::Duration;

use orch_api::{JobType, OnExhausted, Phase, RestartPolicy, Span, TaskState, Time};

use super::Record;
use super::resume::resume;
use super::status::report;
use super::step::{Facts, Step, Storage, decide, may_report_finish};
use super::stop::{StopPurpose, StopStage};
use super::task::{Rules, TaskRecord};
use crate::attempt::{Attempt, Exit, Outcome, StoppedBy};

const ONE_RESTART: RestartPolicy = RestartPolicy {
    attempts: 1,
    interval: Span::seconds(60),
    delay: Span::seconds(5),
    on_exhausted: OnExhausted::Reschedule,
};
const SERVICE: Rules = Rules {
    job_type: JobType::Service,
    restart: &ONE_RESTART,
    replaceable: true,
};
const BATCH: Rules = Rules {
    job_type: JobType::Batch,
    ..SERVICE
};
const EXCLUSIVE: Rules = Rules {
    replaceable: false,
    ..SERVICE
};

fn at(seconds: u64) -> Time {
    Time::default() + Duration::from_secs(seconds)
}

fn facts(now: u64) -> Facts {
    Facts {
        now: at(now),
        storage: Storage::Stored,
        is_withdrawn: true,
        drain_limit: None,
        has_version: true,
        is_acknowledged: false,
        is_disowned: false,

        has_predecessor: false,
        preparing: 0,
        launching: 0,
        timeout: None,
        controllers_are_away: false,
        is_shutting_down: false,
    }
}

fn acknowledged(now: u64) -> Facts {
    Facts {
        is_acknowledged: true,
        ..facts(now)
    }
}

fn exit(code: i32, second: i64) -> Exit {
    let finished_at = jiff::Timestamp::from_second(second).unwrap();
    Exit::new(Outcome::Exited(code), finished_at)
}

fn fresh() -> Record {
    Record {
        tasks: ["web", "helper"].map(|name| TaskRecord::new(name, None)).into(),
        boot: "first".into(),
        ..Record::default()
    }
}

fn running() -> Record {
    let mut record = fresh();
    record.started(0, 10, at(1));
    record.started(1, 11, at(1));
    record
}

/// Its first task has failed at 10, been restarted, and failed again at 20.
fn exhausted(rules: Rules) -> Record {
    let mut record = running();
    record.exited(0, &exit(3, 10), rules);
    record.started(0, 12, at(15));
    record.exited(0, &exit(3, 20), rules);
    record
}

fn with(mut record: Record, change: impl FnOnce(&mut Record)) -> Record {
    change(&mut record);
    record
}

#[test]
fn the_next_step_follows_from_the_record() {
    let told_to_stop = |record| with(record, |record| record.end(Phase::Stopped, String::new()));
    let ended = |code, rules| with(running(), |record| record.exited(0, &exit(code, 10), rules));
    let interrupted = |rules| {
        with(running(), |record| {
            record.exited(
                0,
                &Exit {
                    stopped_by: Some(StoppedBy::Supervisor),
                    ..exit(0, 10)
                },
                rules,
            )
        })
    };
    let stopping = || {
        with(told_to_stop(running()), |record| {
            for task in 0..2 {
                record.begin_stop(task, StopPurpose::End, at(0));
                record.tasks[task].stop.as_mut().unwrap().stage = StopStage::Signalling;
            }
        })
    };
    let storing = |storage| Facts { storage, ..facts(0) };
    let all_done = with(ended(0, BATCH), |record| record.exited(1, &exit(0, 10), BATCH));
    #[rustfmt::skip]
    let cases = [
        ("no job version yet",          Record::default(),       acknowledged(0),                  Step::Wait(None)),
        ("stored",                      fresh(),                 facts(0),                   Step::Start(0)),
        ("not stored yet",              fresh(),                 storing(Storage::UnderWay), Step::Wait(None)),
        ("cannot be stored",            fresh(),                 storing(Storage::Failing),  Step::Wait(None)),
        ("its predecessor is ending",   fresh(),       Facts { has_predecessor: true, ..facts(0) }, Step::Wait(None)),
        ("all is well",                 running(),               acknowledged(9),                  Step::Wait(None)),
        ("within the delay",            ended(1, SERVICE),       facts(14),                  Step::Wait(Some(at(15)))),
        ("after the delay",             ended(1, SERVICE),       facts(15),                  Step::Start(0)),
        ("the clock was set back",      ended(1, SERVICE),       facts(9),                   Step::Start(0)),
        ("one batch task is done",      ended(0, BATCH),         facts(99),                  Step::Wait(None)),
        ("all batch tasks are done",    all_done,                facts(10),                  Step::Complete),
        ("a batch task is exhausted",   exhausted(BATCH),        facts(20),                  Step::BeginStop(1)),
        ("exhausted, and heard",        exhausted(SERVICE),      acknowledged(20),                 Step::Fail(0)),
        ("exhausted, not heard yet",    exhausted(SERVICE),      facts(24),                  Step::Wait(Some(at(25)))),
        ("exhausted, and nobody hears", exhausted(SERVICE),      facts(25),                  Step::Start(0)),
        ("interrupted",                 interrupted(BATCH),      facts(10),                  Step::Start(0)),
        ("exclusive and interrupted",   interrupted(EXCLUSIVE),  facts(99),                  Step::Wait(None)),
        ("and confirmed",               interrupted(EXCLUSIVE),  acknowledged(99),                 Step::Proceed),
        ("exclusive and crashed",       ended(1, EXCLUSIVE),     facts(15),                  Step::Start(0)),
        ("stopped before it started",   told_to_stop(fresh()),   facts(0),                   Step::Abandon(0)),
        ("the order is being stored",   stopping(),                storing(Storage::UnderWay), Step::Wait(None)),
        ("the order is stored",         stopping(),                facts(0),                   Step::AdvanceStop(0)),
        ("the order cannot be stored",  stopping(),                storing(Storage::Failing),  Step::AdvanceStop(0)),
    ];
    for (case, record, facts, step) in cases {
        assert_eq!(decide(&record, facts), step, "{case}");
    }
}

#[test]
fn the_phase_is_running_from_the_last_start_until_the_finish_is_stored() {
    let mut record = fresh();
    record.started(0, 10, at(1));
    assert_eq!(report(&record, true, None).phase, Phase::Pending);
    let mut record = exhausted(BATCH);
    assert_eq!(report(&record, true, None).phase, Phase::Running);
    record.exited(
        1,
        &Exit {
            stopped_by: Some(StoppedBy::Agent),
            ..exit(0, 21)
        },
        BATCH,
    );
    assert_eq!(decide(&record, facts(21)), Step::Finish);
    record.finish();
    assert_eq!(report(&record, false, None).phase, Phase::Running);
    let report = report(&record, true, None);
    assert_eq!(report.phase, Phase::Failed);
    assert_eq!(
        report.message,
        "task web exited with code 3; no restart attempts are left"
    );
    assert_eq!((report.tasks[0].restarts, report.tasks[0].exit_code), (1, Some(3)));
}

#[test]
fn a_failure_to_start_counts_like_an_exit_and_shows_its_cause() {
    let mut record = fresh();
    record.failed_to_start(0, "no such file", BATCH, at(10));
    let report = report(&record, true, None);
    assert_eq!(report.phase, Phase::Pending);
    assert_eq!(
        report.message,
        "task web failed to start: no such file; restarting after 5s"
    );
    record.failed_to_start(0, "no such file", BATCH, at(15));
    assert_eq!(decide(&record, facts(15)), Step::Abandon(1));
}

#[test]
fn a_batch_task_that_exits_cleanly_when_stopped_has_not_succeeded() {
    let mut record = running();
    record.end(Phase::Stopped, "scaled down".into());
    record.exited(0, &exit(0, 10), BATCH);
    record.exited(
        1,
        &Exit {
            stopped_by: Some(StoppedBy::Agent),
            ..exit(0, 10)
        },
        BATCH,
    );
    record.finish();
    assert_eq!(report(&record, true, None).phase, Phase::Stopped);
}

#[test]
fn a_restart_is_counted_once_whether_or_not_its_start_was_stored() {
    let before = with(running(), |record| record.exited(0, &exit(1, 10), SERVICE));
    let after = with(before.clone(), |record| record.started(0, 12, at(15)));
    for mut stored in [before, after.clone()] {
        let id = stored.attempt_id(0);
        let started_at = jiff::Timestamp::from_second(15).unwrap();
        let mut found = HashMap::from([(
            id.clone(),
            Attempt {
                id,
                attempt: 1,
                pid: 12,
                started_at,
                exit: None,
            },
        )]);
        resume(&mut stored, &mut found, "first", false);
        assert_eq!(stored, after);
        assert!(found.is_empty());
    }
    assert_eq!(
        (after.tasks[0].status.restarts, after.tasks[0].status.state),
        (1, TaskState::Running)
    );
}

#[test]
fn only_exclusive_work_waits_for_the_cluster_after_a_reboot() {
    let crashed = || with(running(), |record| record.exited(0, &exit(1, 10), SERVICE));
    for (case, mut record, boot, replaceable, waits) in [
        ("reboot", fresh(), "second", true, false),
        ("exclusive, reboot", crashed(), "second", false, true),
        ("exclusive, the supervisor forgot it", fresh(), "first", false, true),
        ("exclusive, only the agent restarted", crashed(), "first", false, false),
    ] {
        resume(&mut record, &mut HashMap::new(), boot, replaceable);
        assert_eq!(
            decide(&record, facts(99)),
            if waits { Step::Wait(None) } else { Step::Start(0) },
            "{case}"
        );
    }
}

#[test]
fn a_restart_during_an_outage_does_not_fail_the_service_at_the_next_reboot() {
    let mut record = exhausted(EXCLUSIVE);
    resume(&mut record, &mut HashMap::new(), "second", false);
    assert_eq!(decide(&record, acknowledged(9999)), Step::Proceed);
}

#[test]
fn work_that_waits_for_a_cluster_that_is_gone_is_given_up() {
    let mut record = with(fresh(), |record| record.awaits_confirmation = true);
    assert_eq!(
        decide(
            &record,
            Facts {
                is_disowned: true,
                ..facts(0)
            }
        ),
        Step::GiveUp
    );
    record.finish();
    assert_eq!(report(&record, true, None).phase, Phase::Stopped);
    assert_eq!(
        decide(
            &running(),
            Facts {
                is_disowned: true,
                ..facts(0)
            }
        ),
        Step::Wait(None)
    );
}

#[test]
fn a_full_disk_does_not_keep_an_ordered_stop_from_being_reported() {
    let ordered = with(fresh(), |record| record.assignment.stop = Some("JobDeleted".into()));
    assert!(may_report_finish(&ordered, Storage::Failing));
    assert!(!may_report_finish(&ordered, Storage::UnderWay));
    assert!(!may_report_finish(&fresh(), Storage::Failing));
}
