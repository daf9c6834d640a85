//! Exclusive work waits until no other copy can be running.

use orch_api::StopReason;

use super::harness::*;

fn exclusive() -> Harness {
    Harness::new(&[1, 4], 1).with(|group| group.exclusive = Some(true))
}

fn lose_first_node(harness: &mut Harness) -> String {
    harness.edit_node(0, |node| node.set_liveness(Liveness::Expired, "", Time::default()));
    harness.change(0, |one| one.status.given_up_at = Some(Time::default()));
    harness.report(0, Phase::Lost, DUE)
}

#[test]
fn on_a_silent_node_it_waits_for_a_fence_whatever_becomes_of_the_job() {
    let changes: [fn(&mut Job); 4] = [
        |_| {},
        |job| job.spec.groups[0].tasks[0].command = vec!["v2".into()],
        |job| job.spec.groups[0].name = "renamed".into(),
        |job| job.metadata.uid = Uid::from_random_bits(7 << 96),
    ];
    for change in changes {
        let mut harness = exclusive().running();
        assert_eq!(lose_first_node(&mut harness), "");
        harness.edit_job(change);
        assert!(!harness.settle().contains('@'));
        assert!(
            harness.ready("j").message.contains("orchctl node fence n0"),
            "{:?}",
            harness.ready("j")
        );
        harness.change(0, |one| one.stop(StopReason::Fenced));
        assert!(harness.settle().starts_with("0@n1"));
    }
}

#[test]
fn a_group_can_ask_to_be_replaced_all_the_same() {
    let mut harness = exclusive().running();
    lose_first_node(&mut harness);
    harness.edit(|group| group.disconnect.replace_exclusive = true);
    assert_eq!(harness.settle(), "if-still-Lost 0@n1");
}

#[test]
fn it_waits_for_a_copy_that_only_a_node_knows() {
    let mut harness = exclusive();
    let stray = |name: &str| {
        vec![Stray {
            namespace: "default".into(),
            name: name.into(),
            ..Stray::default()
        }]
    };
    harness.edit_node(1, |node| node.status.strays = stray("j-0123abcd"));
    assert_eq!(harness.settle(), "");
    assert!(harness.ready("j").message.contains("n1 still has j-0123abcd"));
    harness.edit_node(1, |node| node.status.strays = stray("j-other-0123abcd"));
    assert_eq!(harness.settle(), "0@n0");
}

#[test]
fn after_a_restore_it_waits_for_each_node_that_may_have_got_it() {
    let mut harness = exclusive();
    harness.edit_node(1, |node| {
        node.metadata.annotations.insert(Node::RESTORED_ANNOTATION, "");
        node.status.awaiting_report = true;
        node.set_liveness(Liveness::Expired, "", Time::default());
    });
    assert_eq!(harness.settle(), "");
    assert!(
        harness
            .ready("j")
            .message
            .contains("n1 has not reported since the restore")
    );
    harness.edit_node(1, |node| node.spec.fenced_silence = node.silent_since());
    assert_eq!(harness.settle(), "0@n0");
}
