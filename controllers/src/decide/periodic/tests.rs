use orch_api::{JobType, Uid};

use super::*;
use crate::decide::testing::{self, Bench};

const HOUR: u64 = 3600;

fn hourly(overlap: Overlap, missed: Missed) -> Bench {
    let (mut bench, mut job) = (Bench::new(ControllerName::Periodic), testing::job(|_| {}));
    (job.metadata.uid, job.metadata.generation, job.spec.r#type) = (Uid::from_random_bits(1), 1, JobType::Batch);
    job.spec.periodic = Some(Periodic { schedules: vec!["@hourly".into()], overlap, missed, ..Periodic::default() });
    bench.put(job);
    bench.run_at(10);
    bench
}

fn edit(bench: &mut Bench, name: &str, change: impl FnOnce(&mut Job)) {
    let mut job = bench.world.get::<Job>(&ObjectKey::new("default", name)).unwrap().clone();
    change(&mut job);
    bench.put(job);
}

/// The names of the launches, with `!` after each that was stopped.
fn launched(bench: &Bench) -> String {
    let jobs = bench.world.within(Kind::Job, "default").skip(1).map(|object| <&Job>::try_from(object).unwrap());
    jobs.map(|job| format!("{}{}", job.metadata.name, if job.spec.stopped { "!" } else { "" }))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn overlap_and_missed_instants_follow_their_policies() {
    use {Missed::*, Overlap::*};
    for (case, overlap, missed, awake_at, expected) in [
        ("not yet", Allow, Skip, &[HOUR - 1][..], ""),
        ("once for an instant", Allow, Skip, &[HOUR, HOUR + 1, HOUR + 40], "j-3600"),
        ("beside the last", Allow, Skip, &[HOUR, 2 * HOUR], "j-3600 j-7200"),
        ("not beside the last", Forbid, Skip, &[HOUR, 2 * HOUR], "j-3600"),
        ("in place of the last", Replace, Skip, &[HOUR, 2 * HOUR], "j-3600! j-7200"),
        ("after a failover", Allow, Skip, &[HOUR + 60], "j-3600"),
        ("missed", Allow, Skip, &[HOUR + 61, 2 * HOUR], "j-7200"),
        ("a night's downtime", Allow, RunOnce, &[8 * HOUR + 900, 9 * HOUR], "j-28800 j-32400"),
    ] {
        let mut bench = hourly(overlap, missed);
        awake_at.iter().for_each(|second| bench.run_at(*second));
        assert_eq!(launched(&bench), expected, "{case}");
    }
}

#[test]
fn an_edit_loses_no_instant_and_a_stop_ends_launches_and_owes_none() {
    let mut bench = hourly(Overlap::Allow, Missed::RunOnce);
    edit(&mut bench, "j", |job| (job.metadata.generation, job.status.controls.run) = (2, 1));
    bench.run_at(HOUR + 5);
    assert_eq!(launched(&bench), "j-3600 j-run1");
    edit(&mut bench, "j", |job| (job.metadata.generation, job.spec.stopped) = (3, true));
    bench.run_at(2 * HOUR);
    edit(&mut bench, "j", |job| (job.metadata.generation, job.spec.stopped) = (4, false));
    bench.run_at(5 * HOUR + 5);
    assert_eq!(launched(&bench), "j-3600! j-run1!");
}

#[test]
fn only_the_last_few_launches_are_kept() {
    let mut bench = hourly(Overlap::Forbid, Missed::RunOnce);
    for second in (3..9).map(|hour| hour * HOUR) {
        bench.run_at(second);
        edit(&mut bench, &format!("j-{second}"), |launch| {
            launch.status.conditions.set(ConditionType::Complete, true, "", "", Time::default());
        });
    }
    bench.run_at(8 * HOUR + 1);
    assert_eq!(launched(&bench), "j-21600 j-25200 j-28800");
}

#[test]
fn a_launch_that_cannot_start_gives_way_once_it_is_outdated_or_has_waited_long() {
    for (case, idle_since, is_edited, expected) in [
        ("it runs", None, true, "j-3600"),
        ("it has just begun to wait", Some(2 * HOUR - 599), false, "j-3600"),
        ("it has waited long", Some(2 * HOUR - 600), false, "j-3600! j-7200"),
        ("the job is mended", Some(2 * HOUR - 1), true, "j-3600! j-7200"),
    ] {
        let mut bench = hourly(Overlap::Forbid, Missed::RunOnce);
        bench.run_at(HOUR);
        let idle_since = idle_since.map(|second| Time::default() + Duration::from_secs(second));
        edit(&mut bench, "j-3600", |launch| launch.status.idle_since = idle_since);
        edit(&mut bench, "j", |job| job.spec.groups[0].count += u32::from(is_edited));
        bench.run_at(2 * HOUR);
        assert_eq!(launched(&bench), expected, "{case}");
    }
}

#[test]
fn launches_go_on_after_the_clock_has_come_back_and_none_is_repeated() {
    let mut bench = hourly(Overlap::Allow, Missed::RunOnce);
    for (second, offset) in [(HOUR, 0), (HOUR + 20, 48 * HOUR as i64), (HOUR + 40, -600), (HOUR + 700, -600)] {
        bench.clock_offset = offset;
        bench.run_at(second);
    }
    assert_eq!(launched(&bench), "j-176400 j-3600");
    bench.run_at(2 * HOUR + 600);
    assert_eq!(launched(&bench), "j-176400 j-3600 j-7200");
}
