use orch_api::{Allocation, Desired, Node, Phase, ResourceVersion, Time, Uid, Unknown};

use super::*;
use crate::{AllocationLabels, Assignment, Report};

fn uid(number: u128) -> Uid {
    Uid::from_random_bits(number)
}

fn ours() -> Uid {
    uid(100)
}

fn other() -> Uid {
    uid(200)
}

fn allocation(number: u128, version: u64, desired: Desired, phase: Phase) -> Allocation {
    let mut object = Allocation::default();
    object.metadata.name = format!("web-{number}").into();
    object.metadata.uid = uid(number);
    object.metadata.resource_version = ResourceVersion(version);
    object.spec.desired = desired;
    object.status.phase = phase;
    object
}

fn put(change: impl Into<Change>) -> Update {
    Update {
        changes: vec![change.into()],
        ..Update::default()
    }
}

fn list(change: impl Into<Change>) -> Update {
    Update {
        reset: true,
        ..put(change)
    }
}

fn report(phase: Phase) -> Report {
    Report {
        phase,
        ..Report::default()
    }
}

/// Runs allocation 1, last seen at version 10, with nothing left to report.
fn table() -> AllocationTable {
    let mut table = AllocationTable::default();
    table.apply(
        list(allocation(1, 10, Desired::Run, Phase::Running)),
        ours(),
        Time::default(),
    );
    table.publish(uid(1), report(Phase::Running));
    assert!(table.take_reports(9).is_empty());
    table
}

#[test]
fn only_an_explicit_newer_order_from_the_placing_cluster_stops_anything() {
    let stop = |version| allocation(1, version, Desired::Stop, Phase::Running);
    let wanted = |phase| allocation(1, 11, Desired::Run, phase);
    let deleted = Update {
        changes: vec![Change::AllocationDeleted(uid(1))],
        ..Update::default()
    };
    let mut condemning = Node::default();
    condemning.status.strays_to_stop = vec![uid(1)];
    #[rustfmt::skip]
    let cases = [
        ("a newer order",             put(stop(11)),              ours(),  true,  false),
        ("an order of the same age",  list(stop(10)),             ours(),  false, false),
        ("another cluster's order",   list(stop(11)),             other(), false, false),
        ("marked as finished",        put(wanted(Phase::Failed)), ours(),  true,  false),
        ("marked as lost",            put(wanted(Phase::Lost)),   ours(),  false, false),
        ("an empty list",             list(Node::default()),      ours(),  false, true),
        ("deleted",                   deleted,                    ours(),  false, true),
        ("a stray to stop",           list(condemning.clone()),   ours(),  true,  true),
        ("says another cluster",      list(condemning.clone()),   other(), false, true),
        ("but it is no longer stray", put(condemning),            ours(),  false, false),
    ];
    for (case, update, cluster, stops, is_stray) in cases {
        let mut table = table();
        table.apply(update, cluster, Time::default());
        assert_eq!(
            table.view(uid(1), Time::default()).unwrap().assignment.stop.is_some(),
            stops,
            "{case}"
        );
        assert_eq!(!table.strays().is_empty(), is_stray, "{case}");
    }
}

#[test]
fn an_order_outlasts_whatever_follows_it() {
    let mut table = table();
    table.apply(
        put(allocation(1, 11, Desired::Stop, Phase::Running)),
        ours(),
        Time::default(),
    );
    table.apply(
        list(allocation(1, 99, Desired::Run, Phase::Running)),
        ours(),
        Time::default(),
    );
    table.apply(list(Node::default()), ours(), Time::default());
    assert!(table.view(uid(1), Time::default()).unwrap().assignment.stop.is_some());
}

#[test]
fn a_restored_cluster_adopts_what_it_lists_as_wanted() {
    let mut table = table();
    table.apply(list(Node::default()), other(), Time::default());
    assert!(
        table
            .apply(
                put(allocation(1, 5, Desired::Run, Phase::Unknown)),
                other(),
                Time::default()
            )
            .is_empty()
    );
    assert!(table.strays().is_empty());
    table.apply(
        put(allocation(1, 6, Desired::Stop, Phase::Running)),
        other(),
        Time::default(),
    );
    assert!(table.view(uid(1), Time::default()).unwrap().assignment.stop.is_some());
}

#[test]
fn a_name_heard_after_a_new_list_is_fetched_anew_but_not_for_what_already_runs_it() {
    let mut table = table();
    let version_of = |table: &AllocationTable, number| {
        table
            .view(uid(number), Time::default())
            .unwrap()
            .assignment
            .version_key()
    };
    let before = version_of(&table, 1);
    let relisted = list(allocation(1, 20, Desired::Run, Phase::Running));
    table.apply(
        Update {
            version: ResourceVersion(20),
            ..relisted
        },
        ours(),
        Time::default(),
    );
    table.apply(
        put(allocation(2, 21, Desired::Run, Phase::Pending)),
        ours(),
        Time::default(),
    );
    table.apply(
        put(allocation(3, 22, Desired::Run, Phase::Pending)),
        ours(),
        Time::default(),
    );
    assert_eq!(version_of(&table, 1), before);
    assert_ne!(version_of(&table, 2), before);
    assert_eq!(version_of(&table, 2), version_of(&table, 3));
}

#[test]
fn the_version_of_a_restored_allocation_is_fetched_anew() {
    let mut table = table();
    let version = |table: &AllocationTable| table.view(uid(1), Time::default()).unwrap().assignment.version_key();
    let before = version(&table);
    table.apply(
        put(allocation(1, 11, Desired::Run, Phase::Unknown)),
        ours(),
        Time::default(),
    );
    assert_eq!(version(&table), before, "a silence is no restore");
    let restored = list(allocation(1, 20, Desired::Run, Phase::Unknown));
    table.apply(
        Update {
            version: ResourceVersion(20),
            ..restored
        },
        ours(),
        Time::default(),
    );
    assert_ne!(version(&table), before);
}

#[test]
fn what_has_finished_in_the_cluster_never_arrives() {
    for (phase, arrives) in [
        (Phase::Pending, Some(false)),
        (Phase::Lost, Some(true)),
        (Phase::Succeeded, None),
    ] {
        let arrivals = table().apply(put(allocation(2, 11, Desired::Run, phase)), ours(), Time::default());
        assert_eq!(arrivals.first().map(|arrival| arrival.in_doubt), arrives, "{phase:?}");
    }
}

#[test]
fn a_status_is_reported_whenever_the_cluster_has_it_wrong() {
    let mut table = table();
    for (shown, wrong) in [(Phase::Unknown, true), (Phase::Running, false), (Phase::Failed, false)] {
        table.apply(put(allocation(1, 11, Desired::Run, shown)), ours(), Time::default());
        assert_eq!(table.is_reported(), !wrong, "{shown:?}");
        assert_eq!(table.take_reports(9).len(), usize::from(wrong), "{shown:?}");
        assert!(table.take_reports(9).is_empty());
    }
}

#[test]
fn nothing_is_absent_until_the_cluster_has_answered() {
    let mut table = AllocationTable::default();
    table.insert(Assignment::new(
        &allocation(1, 10, Desired::Run, Phase::Running),
        ours(),
        ResourceVersion(10),
    ));
    assert!(!table.view(uid(1), Time::default()).unwrap().is_absent);
    table.apply(list(Node::default()), ours(), Time::default());
    assert!(table.view(uid(1), Time::default()).unwrap().is_absent);
}

#[test]
fn a_successor_waits_for_all_that_are_ending_in_its_slot() {
    let mut table = table();
    let mut third = Assignment::new(
        &allocation(3, 13, Desired::Run, Phase::Pending),
        ours(),
        ResourceVersion(10),
    );
    third.spec.replaces = "web-2".into();
    third.spec.sequence = 2;
    assert!(
        table.await_predecessor(&third).is_none(),
        "one that is still wanted would never end"
    );
    table.apply(
        put(allocation(1, 11, Desired::Stop, Phase::Running)),
        ours(),
        Time::default(),
    );
    assert_eq!(table.await_predecessor(&third).unwrap().name, "web-1");
    table.take_effects();
    table.publish(uid(1), report(Phase::Stopped));
    assert!(table.take_effects().woken.contains(&uid(3)) && table.await_predecessor(&third).is_none());
}

#[test]
fn a_cluster_that_replaced_ours_may_stop_its_work() {
    for (replaced, stops) in [(ours(), true), (uid(300), false)] {
        let mut table = table();
        let mut condemning = Node::default();
        condemning.status.strays_to_stop = vec![uid(1)];
        table.inherit(&[replaced], other());
        table.apply(list(condemning), other(), Time::default());
        assert_eq!(
            table.view(uid(1), Time::default()).unwrap().assignment.stop.is_some(),
            stops
        );
    }
}

#[test]
fn an_allocation_waits_for_a_copy_that_its_cluster_has_forgotten() {
    for (cluster, waits) in [(ours(), true), (other(), false)] {
        let mut table = table();
        let arrival = table
            .apply(
                list(allocation(2, 20, Desired::Run, Phase::Unknown)),
                cluster,
                Time::default(),
            )
            .remove(0);
        assert_eq!(table.await_predecessor(&arrival.assignment).is_some(), waits);
        table.publish(uid(1), report(Phase::Stopped));
        assert!(table.await_predecessor(&arrival.assignment).is_none());
    }
}

#[test]
fn an_unreadable_allocation_is_no_order_and_no_stray() {
    let unreadable = |number| {
        let unknown = Unknown::Value {
            field: "status.phase".into(),
            value: "Paused".into(),
        };
        Change::UnreadableAllocation(allocation(number, 11, Desired::Stop, Phase::Pending).into(), unknown)
    };
    let mut table = table();
    let arrivals = table.apply(
        Update {
            reset: true,
            changes: vec![unreadable(1), unreadable(2)],
            ..Update::default()
        },
        ours(),
        Time::default(),
    );
    let view = table.view(uid(1), Time::default()).unwrap();
    assert!(arrivals.is_empty() && view.assignment.stop.is_none() && !view.is_absent);
    assert!(table.strays().is_empty() && table.take_reports(9).is_empty() && table.is_reported());
    assert_eq!(table.take_events(9, "n").len(), 2);
    table.apply(
        put(allocation(1, 12, Desired::Run, Phase::Pending)),
        ours(),
        Time::default(),
    );
    assert_eq!(table.take_reports(9).len(), 1);
}

#[test]
fn tasks_found_with_no_record_delay_their_group_until_the_cluster_names_them() {
    let newcomer = allocation(2, 11, Desired::Run, Phase::Pending);
    let mut table = AllocationTable::default();
    table.insert(Assignment::guessed(uid(1), &AllocationLabels::default()));
    let arrival = table.apply(list(newcomer), ours(), Time::default()).remove(0);
    assert!(table.strays()[0].cluster_id.is_unset() && table.await_predecessor(&arrival.assignment).is_some());
    assert!(
        table
            .apply(
                put(allocation(1, 5, Desired::Stop, Phase::Lost)),
                ours(),
                Time::default()
            )
            .is_empty()
    );
    assert!(table.strays().is_empty() && table.view(uid(1), Time::default()).unwrap().assignment.stop.is_some());
}

#[test]
fn work_that_a_restore_has_forgotten_is_reported_while_its_poststop_task_runs() {
    let mut table = table();
    let mut node = Node::default();
    node.status.awaiting_report = true;
    node.metadata.annotations.insert(Node::RESTORED_ANNOTATION, "now");
    table.apply(list(node), ours(), Time::default());
    table.publish(
        uid(1),
        crate::Report {
            phase: Phase::Running,
            ..Default::default()
        },
    );
    assert!(table.forgotten_work(Time::default()).is_empty());
    table.note_work_is_done(uid(1));
    assert_eq!(table.forgotten_work(Time::default()).len(), 1);
}

#[test]
fn a_report_that_may_yet_arrive_is_overtaken_by_one_with_a_higher_number() {
    let mut table = table();
    let show = |table: &mut AllocationTable, number| {
        let mut shown = allocation(1, 11, Desired::Run, Phase::Running);
        shown.status.report_number = number;
        let update = Update {
            cluster_version: orch_api::Release::current(),
            ..put(shown)
        };
        table.apply(update, ours(), Time::default());
    };
    let numbers = |table: &mut AllocationTable| Vec::from_iter(table.take_reports(9).iter().map(|due| due.number));
    show(&mut table, 7);
    table.publish(uid(1), report(Phase::Pending));
    assert_eq!(numbers(&mut table), [8]);
    table.publish(uid(1), report(Phase::Running));
    assert_eq!(numbers(&mut table), [9], "though the cluster shows it");
    table.touch([uid(1)]);
    assert_eq!(numbers(&mut table), [9], "a repetition");
    show(&mut table, 9);
    assert!(numbers(&mut table).is_empty());
}
