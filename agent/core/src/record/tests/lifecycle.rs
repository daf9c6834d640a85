//! The order in which tasks start and stop.

use orch_api::Health;
use orch_api::Lifecycle::{Poststart, Poststop, Prestart, Sidecar};

use super::*;

const PRESTART: usize = 0;
const SIDECAR: usize = 1;
const MAIN: usize = 2;
const POSTSTART: usize = 3;
const POSTSTOP: usize = 4;

/// Its tasks are listed in the order of the constants.
fn staged() -> Record {
    let tasks = [Some(Prestart), Some(Sidecar), None, Some(Poststart), Some(Poststop)];
    Record {
        tasks: tasks.map(|lifecycle| TaskRecord::new("task", lifecycle)).into(),
        ..Record::default()
    }
}

/// Takes steps as a runner would, until there is none. Returns the starts, as `+TASK`, and the signals, as `-TASK`.
fn settle(record: &mut Record, now: u64) -> String {
    let mut taken = String::new();
    loop {
        match decide(record, facts(now)) {
            Step::Start(task) => {
                record.started(task, 1, at(now));
                taken += &format!("+{task}");
            }
            Step::BeginStop(task) => record.begin_stop(task, StopPurpose::End, at(now)),
            Step::AdvanceStop(task) => {
                record.tasks[task].stop.as_mut().unwrap().stage = StopStage::Signalled;
                taken += &format!("-{task}");
            }
            Step::Abandon(task) => record.tasks[task].abandon(),
            Step::AdmitPoststop(task) => record.tasks[task].deadline = Some(at(now + 600)),
            Step::Complete => record.end(Phase::Succeeded, String::new()),
            Step::ApplyGrant => record.apply_grant(at(now)),
            Step::Finish => record.finish(),
            Step::Wait(_) => return taken,
            step => panic!("{step:?}"),
        }
    }
}

/// Starts a staged allocation, and plays exits. Each comes with the steps that must follow it.
#[track_caller]
fn play(rules: Rules, exits: &[(usize, i32, &str)]) -> Record {
    let mut record = staged();
    assert_eq!(settle(&mut record, 0), "+0+1");
    go_on(&mut record, rules, exits);
    record
}

#[track_caller]
fn go_on(record: &mut Record, rules: Rules, exits: &[(usize, i32, &str)]) {
    for (task, code, steps) in exits {
        record.exited(*task, &exit(*code, 10), rules);
        assert_eq!(settle(record, 20), *steps, "after task {task} exited with {code}");
    }
}

fn phase(record: &Record) -> Phase {
    report(record, true, None).phase
}

#[test]
fn a_batch_allocation_goes_through_every_stage() {
    for (poststop_code, end) in [(0, Phase::Succeeded), (1, Phase::Failed)] {
        #[rustfmt::skip]
        let record = play(BATCH, &[
            (PRESTART, 1, "+0"), (PRESTART, 0, "+2+3"), (SIDECAR, 0, "+1"), (MAIN, 0, ""), (POSTSTART, 0, "+4"),
            (POSTSTOP, poststop_code, "-1"), (SIDECAR, 143, ""),
        ]);
        assert_eq!(phase(&record), end);
    }
}

#[test]
fn a_stopped_service_ends_its_sidecar_last() {
    let mut record = play(SERVICE, &[(PRESTART, 0, "+2+3"), (POSTSTART, 0, ""), (MAIN, 0, "+2")]);
    assert!(record.is_up() && phase(&record) == Phase::Running);
    record.end(Phase::Stopped, String::new());
    assert!(!record.is_up());
    assert_eq!(settle(&mut record, 20), "-2");
    go_on(
        &mut record,
        SERVICE,
        &[(MAIN, 0, "+4"), (POSTSTOP, 1, "-1"), (SIDECAR, 0, "")],
    );
    assert_eq!(phase(&record), Phase::Stopped);
}

#[test]
fn a_failed_prestart_task_starts_no_main_task_but_is_cleaned_up_after() {
    let record = play(
        BATCH,
        &[
            (PRESTART, 1, "+0"),
            (PRESTART, 1, "+4"),
            (POSTSTOP, 0, "-1"),
            (SIDECAR, 0, ""),
        ],
    );
    assert_eq!(
        (phase(&record), record.tasks[MAIN].status.started_at),
        (Phase::Failed, None)
    );
}

#[test]
fn a_poststop_task_needs_a_start_before_it_and_cannot_run_for_ever() {
    let mut unstarted = with(staged(), |record| record.end(Phase::Stopped, String::new()));
    assert_eq!(
        (settle(&mut unstarted, 0), phase(&unstarted)),
        (String::new(), Phase::Stopped)
    );
    let mut record = play(BATCH, &[(PRESTART, 0, "+2+3"), (POSTSTART, 0, ""), (MAIN, 0, "+4")]);
    assert_eq!([619, 620].map(|now| settle(&mut record, now)), ["", "-4"]);
}

#[test]
fn after_a_reboot_the_sidecar_starts_first_and_no_prestart_task_runs_again() {
    let mut record = play(SERVICE, &[(PRESTART, 0, "+2+3"), (POSTSTART, 0, "")]);
    for task in [MAIN, SIDECAR] {
        record.exited(
            task,
            &Exit {
                outcome: Outcome::Lost,
                ..exit(0, 30)
            },
            SERVICE,
        );
    }
    assert_eq!(
        decide(
            &record,
            Facts {
                preparing: 1 << SIDECAR,
                ..facts(30)
            }
        ),
        Step::Wait(None)
    );
    assert_eq!(settle(&mut record, 30), "+1+2");
}

#[test]
fn each_stage_of_the_stop_sequence_waits_for_the_one_before() {
    let stopping = |stage| {
        with(running(), |record| {
            record.begin_stop(0, StopPurpose::Restart, at(10));
            record.tasks[0].stop.as_mut().unwrap().stage = stage;
        })
    };
    let listed = |now| Facts {
        is_withdrawn: false,
        ..facts(now)
    };
    let unstored = Facts {
        storage: Storage::Failing,
        ..facts(10)
    };
    #[rustfmt::skip]
    let cases = [
        ("still in discovery",      StopStage::Leaving,               listed(11), Step::Wait(Some(at(12)))),
        ("out of discovery",        StopStage::Leaving,               facts(10),  Step::AdvanceStop(0)),
        ("the API is away",         StopStage::Leaving,               listed(12), Step::AdvanceStop(0)),
        ("within the delay",        StopStage::DelayingUntil(at(20)), facts(19),  Step::Wait(Some(at(20)))),
        ("after the delay",         StopStage::DelayingUntil(at(20)), facts(20),  Step::AdvanceStop(0)),
        ("the clock was set back",  StopStage::DelayingUntil(at(20)), facts(9),   Step::AdvanceStop(0)),
        ("the command runs",        StopStage::Commanding,            facts(99),  Step::Wait(None)),
        ("the reason is unstored",  StopStage::Signalling,            unstored,   Step::Wait(None)),
        ("signalled",               StopStage::Signalled,             facts(99),  Step::Wait(None)),
    ];
    for (case, stage, facts, step) in cases {
        assert_eq!(decide(&stopping(stage), facts), step, "{case}");
    }
    for stage in [StopStage::Commanding, StopStage::Signalled] {
        let record = with(stopping(stage), |record| {
            resume(record, &mut HashMap::new(), "first", true)
        });
        assert_eq!(record, stopping(StopStage::Signalling), "after the agent's restart");
    }
}

#[test]
fn only_a_restart_for_a_failed_check_counts_against_the_policy() {
    for (purpose, counted, due) in [
        (StopPurpose::Restart, 0, 10),
        (StopPurpose::Failure("failed its check".into()), 1, 15),
    ] {
        let mut record = with(running(), |record| record.begin_stop(0, purpose, at(9)));
        record.exited(
            0,
            &Exit {
                stopped_by: Some(StoppedBy::Agent),
                ..exit(0, 10)
            },
            BATCH,
        );
        let task = &record.tasks[0];
        assert_eq!(
            (task.window.restarts, task.due, &record.ending),
            (counted, Some(at(due)), &None)
        );
    }
}

#[test]
fn changed_inputs_restart_their_task_only_on_a_grant() {
    let mut record = with(running(), |record| record.health.verdict = Health::Healthy);
    record.require_restart(1, false, at(4));
    record.update_restart_request();
    assert_eq!((settle(&mut record, 5), record.restart_request), (String::new(), 1));
    record.assignment.spec.restart_grant = 1;
    assert_eq!(
        decide(
            &record,
            Facts {
                has_version: false,
                ..facts(5)
            }
        ),
        Step::Wait(None)
    );
    assert_eq!(settle(&mut record, 5), "-1");
    let report = report(&record, true, None);
    assert_eq!(
        (report.restart_done, report.health, record.is_up()),
        (1, Health::Starting, false)
    );
    go_on(&mut record, SERVICE, &[(1, 0, "+1")]);
    for (is_outdated, request) in [(true, 2), (false, 1)] {
        record.tasks[0].inputs.status.is_outdated = is_outdated;
        record.update_restart_request();
        assert_eq!(
            record.restart_request, request,
            "it asks while its inputs differ, and only so long"
        );
    }
}

#[test]
fn a_timeout_counts_from_the_first_start() {
    let timed = |now| Facts {
        timeout: Some(Duration::from_secs(60)),
        ..facts(now)
    };
    let mut record = with(running(), |record| record.exited(0, &exit(1, 10), BATCH));
    record.started(0, 12, at(15));
    assert_eq!(
        [60, 61].map(|now| decide(&record, timed(now))),
        [Step::Wait(Some(at(61))), Step::TimeOut]
    );
    assert_eq!(decide(&fresh(), timed(999)), Step::Start(0));
}

#[test]
fn a_lack_of_memory_is_named() {
    let mut record = running();
    record.exited(
        0,
        &Exit {
            out_of_memory: true,
            ..exit(137, 10)
        },
        SERVICE,
    );
    let expected = "task web ran out of memory and exited with code 137; restarting after 5s";
    assert_eq!(report(&record, true, None).message, expected);
}

#[test]
fn at_a_shutdown_a_sidecar_waits_for_a_task_that_is_being_launched() {
    let mut record = fresh();
    record.tasks[1].lifecycle = Some(orch_api::Lifecycle::Sidecar);
    record.started(1, 11, at(1));
    record.begin_stop(1, StopPurpose::Restart, at(2));
    for (launching, step) in [(1, Step::Wait(None)), (0, Step::AdvanceStop(1))] {
        let facts = Facts {
            is_shutting_down: true,
            launching,
            ..facts(2)
        };
        assert_eq!(decide(&record, facts), step);
    }
}

#[test]
fn an_exit_with_0_is_success_until_the_task_has_been_told_to_stop() {
    for purpose in [StopPurpose::End, StopPurpose::Restart] {
        for is_unannounced in [true, false] {
            let mut record = running();
            record.begin_stop(0, purpose.clone(), at(2));
            record.tasks[0].stop.as_mut().unwrap().is_unannounced = is_unannounced;
            record.exited(0, &exit(0, 3), BATCH);
            let task = &record.tasks[0];
            let shows_success = task.is(TaskState::Ended) && task.status.exit_code == Some(0);
            assert_eq!([task.succeeded, shows_success], [is_unannounced; 2], "{purpose:?}");
        }
    }
}
