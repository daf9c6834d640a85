use std::time::Duration;

use orch_api::*;

use crate::testing::{self, Harness};

const HOUR: u64 = 3600;

fn hourly(overlap: Overlap, missed: Missed) -> Harness {
    let mut harness = Harness::new(ControllerName::Periodic);
    let mut job = testing::job(|_| {});
    job.metadata.uid = Uid::from_random_bits(1);
    job.metadata.generation = 1;
    job.spec.r#type = JobType::Batch;
    job.spec.periodic = Some(Periodic {
        schedules: vec!["@hourly".into()],
        overlap,
        missed,
        ..Periodic::default()
    });
    harness.put(job);
    harness.run_at(10);
    harness
}

fn edit(harness: &mut Harness, name: &str, change: impl FnOnce(&mut Job)) {
    let mut job = harness
        .cache
        .get::<Job>(&ObjectKey::new("default", name))
        .unwrap()
        .clone();
    change(&mut job);
    harness.put(job);
}

/// The names of the launches, with `!` after each that was stopped.
fn launched(harness: &Harness) -> String {
    let jobs = harness
        .cache
        .within(Kind::Job, "default")
        .skip(1)
        .map(|object| <&Job>::try_from(object).unwrap());
    jobs.map(|job| format!("{}{}", job.metadata.name, if job.spec.stopped { "!" } else { "" }))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn overlap_and_missed_instants_follow_their_policies() {
    use {Missed::*, Overlap::*};
    for (case, overlap, missed, awake_at, expected) in [
        ("not yet", Allow, Skip, &[HOUR - 1][..], ""),
        (
            "once for an instant",
            Allow,
            Skip,
            &[HOUR, HOUR + 1, HOUR + 40],
            "j-3600",
        ),
        ("beside the last", Allow, Skip, &[HOUR, 2 * HOUR], "j-3600 j-7200"),
        ("not beside the last", Forbid, Skip, &[HOUR, 2 * HOUR], "j-3600"),
        (
            "in place of the last",
            Replace,
            Skip,
            &[HOUR, 2 * HOUR],
            "j-3600! j-7200",
        ),
        ("after a failover", Allow, Skip, &[HOUR + 60], "j-3600"),
        ("missed", Allow, Skip, &[HOUR + 61, 2 * HOUR], "j-7200"),
        (
            "a night's downtime",
            Allow,
            RunOnce,
            &[8 * HOUR + 900, 9 * HOUR],
            "j-28800 j-32400",
        ),
    ] {
        let mut harness = hourly(overlap, missed);
        for second in awake_at {
            harness.run_at(*second);
        }
        assert_eq!(launched(&harness), expected, "{case}");
    }
}

#[test]
fn an_edit_loses_no_instant_and_a_stop_ends_launches_and_owes_none() {
    let mut harness = hourly(Overlap::Allow, Missed::RunOnce);
    edit(&mut harness, "j", |job| {
        job.metadata.generation = 2;
        job.status.controls.run = 1;
    });
    harness.run_at(HOUR + 5);
    assert_eq!(launched(&harness), "j-3600 j-run1");
    edit(&mut harness, "j", |job| {
        job.metadata.generation = 3;
        job.spec.stopped = true;
    });
    harness.run_at(2 * HOUR);
    edit(&mut harness, "j", |job| {
        job.metadata.generation = 4;
        job.spec.stopped = false;
    });
    harness.run_at(5 * HOUR + 5);
    assert_eq!(launched(&harness), "j-3600! j-run1!");
}

#[test]
fn only_the_last_few_launches_are_kept() {
    let mut harness = hourly(Overlap::Forbid, Missed::RunOnce);
    for second in (3..9).map(|hour| hour * HOUR) {
        harness.run_at(second);
        edit(&mut harness, &format!("j-{second}"), |launch| {
            launch
                .status
                .conditions
                .set(ConditionType::Complete, true, "", "", Time::default());
        });
    }
    harness.run_at(8 * HOUR + 1);
    assert_eq!(launched(&harness), "j-21600 j-25200 j-28800");
}

#[test]
fn a_launch_that_cannot_start_gives_way_once_it_is_outdated_or_has_waited_long() {
    for (case, idle_since, is_edited, expected) in [
        ("it runs", None, true, "j-3600"),
        ("it has just begun to wait", Some(2 * HOUR - 599), false, "j-3600"),
        ("it has waited long", Some(2 * HOUR - 600), false, "j-3600! j-7200"),
        ("the job is mended", Some(2 * HOUR - 1), true, "j-3600! j-7200"),
    ] {
        let mut harness = hourly(Overlap::Forbid, Missed::RunOnce);
        harness.run_at(HOUR);
        let idle_since = idle_since.map(|second| Time::default() + Duration::from_secs(second));
        edit(&mut harness, "j-3600", |launch| launch.status.idle_since = idle_since);
        edit(&mut harness, "j", |job| {
            job.spec.groups[0].count += u32::from(is_edited)
        });
        harness.run_at(2 * HOUR);
        assert_eq!(launched(&harness), expected, "{case}");
    }
}

#[test]
fn launches_go_on_after_the_clock_has_come_back_and_none_is_repeated() {
    let mut harness = hourly(Overlap::Allow, Missed::RunOnce);
    for (second, offset) in [
        (HOUR, 0),
        (HOUR + 20, 48 * HOUR as i64),
        (HOUR + 40, -600),
        (HOUR + 700, -600),
    ] {
        harness.clock_offset = offset;
        harness.run_at(second);
    }
    assert_eq!(launched(&harness), "j-176400 j-3600");
    harness.run_at(2 * HOUR + 600);
    assert_eq!(launched(&harness), "j-176400 j-3600 j-7200");
}
