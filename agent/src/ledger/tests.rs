use orch_api::{Desired, ResourceVersion};

use super::*;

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
    (object.metadata.uid, object.metadata.resource_version) = (uid(number), ResourceVersion(version));
    (object.spec.desired, object.status.phase) = (desired, phase);
    object
}

fn put(object: impl Into<Object>) -> Update {
    Update { changes: vec![Change::Put(object.into())], ..Update::default() }
}

fn list(object: impl Into<Object>) -> Update {
    Update { reset: true, ..put(object) }
}

fn report(phase: Phase) -> Report {
    Report { phase, ..Report::default() }
}

/// Runs allocation 1, last seen at version 10, with nothing left to report.
fn book() -> Book {
    let mut book = Book::default();
    book.hear(list(allocation(1, 10, Desired::Run, Phase::Running)), ours());
    book.publish(uid(1), report(Phase::Running));
    assert!(book.take_reports(9).is_empty());
    book
}

#[test]
fn only_an_explicit_newer_order_from_the_placing_cluster_stops_anything() {
    let stop = |version| allocation(1, version, Desired::Stop, Phase::Running);
    let wanted = |phase| allocation(1, 11, Desired::Run, phase);
    let deleted = Update { changes: vec![Change::Deleted(stop(11).into())], ..Update::default() };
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
        let mut book = book();
        book.hear(update, cluster);
        assert_eq!(book.word(uid(1)).unwrap().assignment.stop.is_some(), stops, "{case}");
        assert_eq!(!book.strays().is_empty(), is_stray, "{case}");
    }
}

#[test]
fn an_order_outlasts_whatever_follows_it() {
    let mut book = book();
    book.hear(put(allocation(1, 11, Desired::Stop, Phase::Running)), ours());
    book.hear(list(allocation(1, 99, Desired::Run, Phase::Running)), ours());
    book.hear(list(Node::default()), ours());
    assert!(book.word(uid(1)).unwrap().assignment.stop.is_some());
}

#[test]
fn a_restored_cluster_adopts_what_it_lists_as_wanted() {
    let mut book = book();
    book.hear(list(Node::default()), other());
    assert!(book.hear(put(allocation(1, 5, Desired::Run, Phase::Unknown)), other()).is_empty());
    assert!(book.strays().is_empty());
    book.hear(put(allocation(1, 6, Desired::Stop, Phase::Running)), other());
    assert!(book.word(uid(1)).unwrap().assignment.stop.is_some());
}

#[test]
fn a_name_heard_after_a_new_list_is_fetched_anew_but_not_for_what_already_runs_it() {
    let mut book = book();
    let version_of = |book: &Book, number| book.word(uid(number)).unwrap().assignment.version_key();
    let before = version_of(&book, 1);
    let relisted = list(allocation(1, 20, Desired::Run, Phase::Running));
    book.hear(Update { version: ResourceVersion(20), ..relisted }, ours());
    book.hear(put(allocation(2, 21, Desired::Run, Phase::Pending)), ours());
    book.hear(put(allocation(3, 22, Desired::Run, Phase::Pending)), ours());
    assert_eq!(version_of(&book, 1), before);
    assert_ne!(version_of(&book, 2), before);
    assert_eq!(version_of(&book, 2), version_of(&book, 3));
}

#[test]
fn the_version_of_a_restored_allocation_is_fetched_anew() {
    let mut book = book();
    let version = |book: &Book| book.word(uid(1)).unwrap().assignment.version_key();
    let before = version(&book);
    book.hear(put(allocation(1, 11, Desired::Run, Phase::Unknown)), ours());
    assert_eq!(version(&book), before, "a silence is no restore");
    let restored = list(allocation(1, 20, Desired::Run, Phase::Unknown));
    book.hear(Update { version: ResourceVersion(20), ..restored }, ours());
    assert_ne!(version(&book), before);
}

#[test]
fn what_has_finished_in_the_cluster_never_arrives() {
    for (phase, arrives) in [(Phase::Pending, Some(false)), (Phase::Lost, Some(true)), (Phase::Succeeded, None)] {
        let arrivals = book().hear(put(allocation(2, 11, Desired::Run, phase)), ours());
        assert_eq!(arrivals.first().map(|arrival| arrival.in_doubt), arrives, "{phase:?}");
    }
}

#[test]
fn a_status_is_reported_whenever_the_cluster_has_it_wrong() {
    let mut book = book();
    for (shown, wrong) in [(Phase::Unknown, true), (Phase::Running, false), (Phase::Failed, false)] {
        book.hear(put(allocation(1, 11, Desired::Run, shown)), ours());
        assert_eq!(book.is_reported(), !wrong, "{shown:?}");
        assert_eq!(book.take_reports(9).len(), usize::from(wrong), "{shown:?}");
        assert!(book.take_reports(9).is_empty());
    }
}

#[test]
fn nothing_is_absent_until_the_cluster_has_been_heard() {
    let mut book = Book::default();
    book.admit(Assignment::new(&allocation(1, 10, Desired::Run, Phase::Running), ours(), ResourceVersion(10)));
    assert!(!book.word(uid(1)).unwrap().absent);
    book.hear(list(Node::default()), ours());
    assert!(book.word(uid(1)).unwrap().absent);
}

#[test]
fn a_successor_waits_for_all_that_are_ending_in_its_slot() {
    let mut book = book();
    let mut third = Assignment::new(&allocation(3, 13, Desired::Run, Phase::Pending), ours(), ResourceVersion(10));
    (third.spec.replaces, third.spec.sequence) = ("web-2".into(), 2);
    assert!(book.predecessor(&third).is_none(), "one that is still wanted would never end");
    book.hear(put(allocation(1, 11, Desired::Stop, Phase::Running)), ours());
    let (key, finished) = book.predecessor(&third).unwrap();
    assert_eq!(key.name, "web-1");
    book.publish(uid(1), report(Phase::Stopped));
    assert!(finished.is_cancelled() && book.predecessor(&third).is_none());
}

#[test]
fn a_cluster_that_replaced_ours_may_stop_its_work() {
    for (replaced, stops) in [(ours(), true), (uid(300), false)] {
        let (mut book, mut condemning) = (book(), Node::default());
        condemning.status.strays_to_stop = vec![uid(1)];
        book.inherit(&[replaced], other());
        book.hear(list(condemning), other());
        assert_eq!(book.word(uid(1)).unwrap().assignment.stop.is_some(), stops);
    }
}

#[test]
fn an_allocation_waits_for_a_copy_that_its_cluster_has_forgotten() {
    for (cluster, waits) in [(ours(), true), (other(), false)] {
        let mut book = book();
        let arrival = book.hear(list(allocation(2, 20, Desired::Run, Phase::Unknown)), cluster).remove(0);
        assert_eq!(book.predecessor(&arrival.assignment).is_some(), waits);
        book.publish(uid(1), report(Phase::Stopped));
        assert!(book.predecessor(&arrival.assignment).is_none());
    }
}

#[test]
fn an_unreadable_allocation_is_no_order_and_no_stray() {
    let unreadable = |number| {
        let unknown = Unknown::Value { field: "status.phase".into(), value: "Paused".into() };
        Change::Unreadable(allocation(number, 11, Desired::Stop, Phase::Pending).into(), unknown)
    };
    let mut book = book();
    let arrivals =
        book.hear(Update { reset: true, changes: vec![unreadable(1), unreadable(2)], ..Update::default() }, ours());
    let word = book.word(uid(1)).unwrap();
    assert!(arrivals.is_empty() && word.assignment.stop.is_none() && !word.absent);
    assert!(book.strays().is_empty() && book.take_reports(9).is_empty() && book.is_reported());
    assert_eq!(book.outbox.take(9, "n").len(), 2);
    book.hear(put(allocation(1, 12, Desired::Run, Phase::Pending)), ours());
    assert_eq!(book.take_reports(9).len(), 1);
}

#[test]
fn tasks_found_with_no_record_hold_up_their_group_until_the_cluster_names_them() {
    let (newcomer, mut book) = (allocation(2, 11, Desired::Run, Phase::Pending), Book::default());
    book.admit_found(Assignment::guessed(uid(1), Uid::default(), |what| match what {
        "namespace" => newcomer.metadata.namespace.clone(),
        "job" => newcomer.spec.job.0.clone(),
        "group" => newcomer.spec.group.clone(),
        _ => "".into(),
    }));
    let arrival = book.hear(list(newcomer), ours()).remove(0);
    assert!(book.strays()[0].cluster_id.is_unset() && book.predecessor(&arrival.assignment).is_some());
    assert!(book.hear(put(allocation(1, 5, Desired::Stop, Phase::Lost)), ours()).is_empty());
    assert!(book.strays().is_empty() && book.word(uid(1)).unwrap().assignment.stop.is_some());
}
