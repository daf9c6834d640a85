//! What a new agent makes of what it finds.

use serde_json::json;

use super::happens::Happens::*;
use super::{Bench, plain, running};
use crate::{Event, Fetch, FoundAttempt, Recovery, RecoveryAction};

#[test]
fn a_task_whose_start_was_never_stored_is_adopted_and_not_started_again() {
    let mut bench = Bench::new("service");
    bench.play([
        (Fetched(plain()), "save"),
        (Stored, "prepare web"),
        (Prepared(0), "launch web/0"),
        (AgentRestarts, "save"),
        (Stored, "Running ready"),
    ]);
    assert_eq!(bench.published().tasks[0].restarts, 0);
}

#[test]
fn work_that_finished_while_the_agent_was_away_stays_finished() {
    let mut bench = running("batch", plain());
    bench.happen(Exits(0, 0));
    bench.play([
        (AgentRestarts, "save, save, erase secrets"),
        (Answered, "release"),
        (Answered, "save"),
        (Stored, "Succeeded, forget web/0"),
        (Reboots, "erase secrets"),
        (Answered, ""),
    ]);
}

#[test]
fn after_a_reboot_only_exclusive_work_waits_for_the_cluster() {
    running("service", plain()).play([(Reboots, "save"), (Stored, "prepare web")]);
    let mut exclusive = plain();
    exclusive["disconnect"] = json!({"replace": false});
    let mut bench = running("service", exclusive);
    bench.play([
        (AgentRestarts, "save"),
        (Stored, ""),
        (Reboots, "save, save"),
        (Stored, "Running, forget web/0"),
    ]);
    bench.play([
        (SecondsPass(600), ""),
        (Acknowledged, "save"),
        (Stored, "prepare web"),
        (Prepared(0), "launch web/1"),
    ]);
}

#[test]
fn after_a_panic_only_a_launch_that_goes_on_is_kept() {
    for (launching, then) in [(vec![0], ""), (vec![], "prepare web")] {
        Bench::new("service").play([
            (Fetched(plain()), "save"),
            (Stored, "prepare web"),
            (Prepared(0), "launch web/0"),
            (Told(Event::Panicked { launching }), "save"),
            (Stored, then),
        ]);
    }
}

fn reconcile(bench: &Bench, recovery: &mut Recovery, version: Fetch) -> Vec<RecoveryAction> {
    let found = recovery.attempts().iter().map(|one| FoundAttempt {
        attempt: bench.attempts[&one.id].clone(),
        status: bench.status_of(one.id.clone()),
        has_folders: true,
    });
    let found = Vec::from_iter(found);
    recovery.reconcile(
        recovery.view(&bench.table, bench.now.wall).unwrap(),
        version,
        &found,
        bench.now.wall,
    )
}

#[test]
fn a_task_without_a_record_runs_on_until_the_cluster_names_it() {
    let mut bench = running("service", plain());
    let version = bench.version.clone();
    let mut recovery = bench.resume("first", Vec::new(), Vec::new()).recoveries.remove(0);
    assert!(reconcile(&bench, &mut recovery, Fetch::UnderWay).is_empty());
    bench.happen(Deleted);
    assert!(
        reconcile(&bench, &mut recovery, Fetch::UnderWay).is_empty(),
        "an empty list is no order"
    );
    bench.happen(Acknowledged);
    assert!(matches!(
        reconcile(&bench, &mut recovery, Fetch::UnderWay)[..],
        [RecoveryAction::FetchVersion(Some(_))]
    ));
    let Some(RecoveryAction::Run(started)) = reconcile(&bench, &mut recovery, version).pop() else {
        panic!()
    };
    bench.run(started);
    bench.play([
        (Stored, "save"),
        (Acknowledged, "save"),
        (Stored, ""),
        (Exits(0, 1), "save"),
    ]);
}

#[test]
fn a_task_without_a_record_is_stopped_when_the_cluster_says_so() {
    let mut bench = running("service", plain());
    let mut recovery = bench.resume("first", Vec::new(), Vec::new()).recoveries.remove(0);
    let mut node = orch_api::Node::default();
    node.status.strays_to_stop = vec![bench.object.metadata.uid];
    bench.list(vec![node.into()]);
    for _ in 0..2 {
        assert!(matches!(
            reconcile(&bench, &mut recovery, Fetch::UnderWay).pop(),
            Some(RecoveryAction::Stop { .. })
        ));
    }
    bench.happen(Exits(0, 143));
    let Some(RecoveryAction::Run(started)) = reconcile(&bench, &mut recovery, Fetch::UnderWay).pop() else {
        panic!()
    };
    bench.run(started);
    bench.play([
        (Stored, "save, erase secrets"),
        (Answered, "release"),
        (Answered, "save, erase secrets"),
    ]);
}
