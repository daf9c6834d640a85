//! What the drills cannot stage: long waits, reboots and several controller plugins.

use orch_api::*;

use crate::testing::*;

fn volume(harness: &Harness) -> Volume {
    harness
        .cache
        .get::<Volume>(&ObjectKey::new("default", "data"))
        .unwrap()
        .clone()
}

fn call(harness: &Harness) -> Option<(Operation, String)> {
    volume(harness)
        .status
        .call
        .map(|call| (call.step.operation, call.caller.name.to_string()))
}

/// Plays the agent that is to make the call.
fn answer(harness: &mut Harness, error: &str) {
    conclude(
        harness,
        CallOutcome {
            error: error.into(),
            boot: "first".into(),
            ..CallOutcome::default()
        },
    );
}

fn conclude(harness: &mut Harness, outcome: CallOutcome) {
    let mut volume = volume(harness);
    let call = volume.status.call.as_mut().unwrap();
    call.begun = true;
    call.outcome = Some(outcome);
    harness.put(volume);
    harness.run_at(harness.now.as_secs());
}

fn edit_node(harness: &mut Harness, name: &str, edit: impl FnOnce(&mut NodeStorage)) {
    let mut node = harness.cache.node(name).unwrap().clone();
    edit(&mut node.status.storage);
    harness.put(node);
    harness.run_at(harness.now.as_secs());
}

/// The nodes `m` and `n` each have a plugin, and an allocation on `n` wants the volume.
fn claimed() -> Harness {
    claimed_under(ControllerName::CsiAttach)
}

fn claimed_under(controller: ControllerName) -> Harness {
    let mut harness = Harness::new(controller);
    for (bits, name) in [(1, "m"), (2, "n")] {
        let mut node = node(name, Liveness::Heard);
        let mut host = allocation(Phase::Running);
        node.metadata.uid = Uid::from_random_bits(bits);
        node.status.storage.boot = "first".into();
        node.status.storage.plugins.push(PluginStatus {
            id: "disks".into(),
            namespace: "default".into(),
            allocation: name.into(),
            healthy_since: Some(Time::default()),
            controller: Some(ControllerService {
                attaches: true,
                ..ControllerService::default()
            }),
            node: Some(NodeService {
                node_id: name.into(),
                has_controller: true,
                ..NodeService::default()
            }),
            ..PluginStatus::default()
        });
        host.metadata.name = name.into();
        host.spec.node_uid = node.metadata.uid;
        host.spec.csi_plugins.push(CsiPlugin {
            id: "disks".into(),
            ..CsiPlugin::default()
        });
        harness.put(host);
        harness.put(node);
    }
    let mut user = allocation(Phase::Pending);
    user.metadata.uid = Uid::from_random_bits(3);
    user.spec.node_uid = Uid::from_random_bits(2);
    user.spec.volumes.push(VolumeUse {
        name: "data".into(),
        ..VolumeUse::default()
    });
    harness.put(user);
    let spec = VolumeSpec {
        plugin: "disks".into(),
        external_id: "disk-1".into(),
        ..VolumeSpec::default()
    };
    harness.put(Volume {
        metadata: ObjectMeta::named(ObjectKey::new("default", "data")),
        spec,
        ..Volume::default()
    });
    harness.run_at(0);
    harness
}

#[test]
fn retries_take_turns_among_plugins_and_wait_20_seconds_at_most_or_until_a_plugin_returns() {
    let mut harness = claimed();
    for (attempt, caller) in (1..=40).zip(["m", "n"].into_iter().cycle()) {
        assert_eq!(
            call(&harness),
            Some((Operation::ControllerPublishVolume, caller.into()))
        );
        answer(&mut harness, "unavailable");
        harness.run_at(attempt * 20 - if attempt > 7 { 11 } else { 20 });
        assert_eq!(call(&harness), None, "attempt {attempt}");
        harness.run_at(attempt * 20);
    }
    answer(&mut harness, "unavailable");
    edit_node(&mut harness, "m", |storage| {
        storage.plugins[0].healthy_since = Some(Time::default() + Span::seconds(1).0)
    });
    assert!(call(&harness).is_some());
}

#[test]
fn a_begun_call_is_given_up_only_after_its_deadline() {
    let mut harness = claimed();
    let mut begun = volume(&harness);
    begun.status.call.as_mut().unwrap().begun = true;
    harness.put(begun.clone());
    edit_node(&mut harness, "m", |storage| storage.plugins.clear());
    harness.run_at(64);
    assert_eq!(volume(&harness).status.call, begun.status.call);
    harness.run_at(65);
    harness.run_at(66);
    assert_eq!(call(&harness), Some((Operation::ControllerPublishVolume, "n".into())));
}

#[test]
fn a_reboot_has_the_mounts_made_again() {
    let mut harness = claimed();
    for operation in [
        Operation::ControllerPublishVolume,
        Operation::NodeStageVolume,
        Operation::NodePublishVolume,
    ] {
        assert_eq!(call(&harness).unwrap().0, operation);
        answer(&mut harness, "");
    }
    assert_eq!(
        (call(&harness), volume(&harness).status.claims[0].state),
        (None, ClaimState::Published)
    );
    edit_node(&mut harness, "n", |storage| storage.boot = "second".into());
    assert_eq!(call(&harness), Some((Operation::NodeStageVolume, "n".into())));
    assert_eq!(volume(&harness).status.claims[0].state, ClaimState::Publishing);
}

#[test]
fn a_plugin_that_does_not_attach_gets_no_call_to() {
    let mut harness = claimed();
    for name in ["m", "n"] {
        edit_node(&mut harness, name, |storage| {
            storage.plugins[0].controller = Some(ControllerService::default())
        });
    }
    assert_eq!(call(&harness), Some((Operation::NodeStageVolume, "n".into())));
}

#[test]
fn a_node_plugin_waits_only_for_a_controller_that_it_needs_or_that_is_placed() {
    let stage = Some((Operation::NodeStageVolume, "n".to_owned()));
    for (case, has_controller, hides_controller, is_placed, expected) in [
        ("it attaches", true, false, false, None),
        ("it does not attach", false, false, true, stage.clone()),
        ("it does not say, and its controller is down", true, true, true, None),
        ("it does not say, and has none", true, true, false, stage),
    ] {
        let mut harness = claimed();
        let mut controller = allocation(Phase::Failed);
        let r#type = if is_placed {
            PluginType::Controller
        } else {
            PluginType::Node
        };
        controller.metadata.name = "controller".into();
        controller.spec.csi_plugins.push(CsiPlugin {
            id: "disks".into(),
            r#type,
            ..CsiPlugin::default()
        });
        harness.put(controller);
        for name in ["m", "n"] {
            let service = NodeService {
                node_id: name.into(),
                has_controller,
                hides_controller,
                ..Default::default()
            };
            edit_node(&mut harness, name, |it| {
                it.plugins[0].controller = None;
                it.plugins[0].node = Some(service);
            });
        }
        assert_eq!(call(&harness), expected, "{case}");
    }
}

/// The volume comes from a snapshot, in which it was attached nowhere.
fn restore(harness: &mut Harness) {
    let mut restored = volume(harness);
    restored.status = VolumeStatus {
        phase: VolumePhase::Ready,
        unconfirmed: true,
        ..VolumeStatus::default()
    };
    harness.put(restored);
    harness.run_at(0);
}

#[test]
fn after_a_restore_a_plugin_that_needs_a_node_id_is_asked_about_each_node() {
    let mut harness = claimed_under(ControllerName::CsiDetach);
    restore(&mut harness);
    let node_id = |harness: &Harness| volume(harness).status.call.unwrap().node_id;
    assert_eq!(node_id(&harness), "");
    conclude(
        &mut harness,
        CallOutcome {
            error: "no node id".into(),
            is_final: true,
            ..CallOutcome::default()
        },
    );
    assert_eq!(node_id(&harness), "m");
    answer(&mut harness, "");
    assert_eq!(
        (node_id(&harness), call(&harness).unwrap().0),
        ("n".into(), Operation::ControllerUnpublishVolume)
    );
    assert!(!volume(&harness).status.unconfirmed);
}

#[test]
fn after_a_restore_a_volume_is_not_taken_from_a_node_whose_plugin_restarts() {
    for (is_mounted, expected) in [(false, Some(Operation::ControllerUnpublishVolume)), (true, None)] {
        let mut harness = claimed_under(ControllerName::CsiDetach);
        let volumes = Vec::from_iter(is_mounted.then_some(volume(&harness).metadata.uid));
        edit_node(&mut harness, "m", |storage| {
            storage.plugins = Vec::new();
            storage.volumes = volumes;
        });
        restore(&mut harness);
        assert_eq!(call(&harness).map(|(operation, _)| operation), expected);
    }
}

#[test]
fn after_a_restore_a_volume_waits_for_a_stray_that_may_have_its_disk_under_another_name() {
    for (mounts, expected) in [(1, None), (0, Some(Operation::ControllerUnpublishVolume))] {
        let mut harness = claimed_under(ControllerName::CsiDetach);
        let mut node = harness.cache.node("m").unwrap().clone();
        node.status.strays = vec![Stray::default()];
        node.status.storage.volumes = vec![Uid::from_random_bits(77 << 96); mounts];
        harness.put(node);
        restore(&mut harness);
        assert_eq!(call(&harness).map(|(operation, _)| operation), expected);
    }
}

#[test]
fn after_a_restore_a_volume_stays_with_the_task_that_got_it_since() {
    for (controller, liveness, expected) in [
        (ControllerName::CsiDetach, Liveness::Held, None),
        (
            ControllerName::CsiAttach,
            Liveness::Heard,
            Some(Operation::ControllerPublishVolume),
        ),
    ] {
        let mut harness = claimed_under(controller);
        let mut restored = volume(&harness);
        let mut node = harness.cache.node("n").unwrap().clone();
        let attachments = vec![Attachment {
            node: node.reference(),
            node_id: "n".into(),
            ..Attachment::default()
        }];
        restored.status = VolumeStatus {
            phase: VolumePhase::Ready,
            unconfirmed: true,
            attachments,
            ..Default::default()
        };
        node.status.storage.volumes.push(restored.metadata.uid);
        node.set_liveness(liveness, "", Time::default());
        harness.put(node);
        harness.put(restored);
        harness.run_at(0);
        assert_eq!(call(&harness).map(|(operation, _)| operation), expected, "{liveness:?}");
    }
}

#[test]
fn after_a_restore_a_volume_is_in_doubt_until_its_status_shows_the_mount() {
    for calls_repeated in 0..=2 {
        let mut harness = claimed();
        let uid = volume(&harness).metadata.uid;
        edit_node(&mut harness, "n", |storage| storage.volumes.push(uid));
        restore(&mut harness);
        for _ in 0..calls_repeated {
            answer(&mut harness, "");
        }
        let operations = [
            Operation::ControllerPublishVolume,
            Operation::NodeStageVolume,
            Operation::NodePublishVolume,
        ];
        assert_eq!(call(&harness).unwrap().0, operations[calls_repeated]);
        // Were its task told to stop any sooner, nothing would say that the node must let go.
        assert_eq!(volume(&harness).status.unconfirmed, calls_repeated < 2);
    }
}

/// A second Volume of the same disk, as the first release allowed.
fn duplicate(harness: &Harness) -> Volume {
    let mut duplicate = Volume {
        spec: volume(harness).spec,
        ..Volume::default()
    };
    duplicate.metadata = ObjectMeta::named(ObjectKey::new("staging", "data"));
    duplicate.status.phase = VolumePhase::Ready;
    duplicate
}

#[test]
fn a_disk_that_another_volume_has_is_not_attached() {
    let mut harness = claimed();
    let mut duplicate = duplicate(&harness);
    duplicate.status.attachments.push(Attachment {
        node: harness.cache.node("m").unwrap().reference(),
        ..Attachment::default()
    });
    harness.put(duplicate);
    harness.run_at(0);
    assert_eq!(call(&harness), None);
    assert!(
        volume(&harness)
            .status
            .message
            .contains("staging/data has the same disk")
    );
}

#[test]
fn a_disk_that_another_volume_names_is_not_deleted() {
    let mut harness = claimed();
    let duplicate = duplicate(&harness);
    let mut deleted = volume(&harness);
    deleted.spec.reclaim = Reclaim::Delete;
    deleted.metadata.deletion_timestamp = Some(Time::default());
    deleted.status.claims = Vec::new();
    deleted.status.call = None;
    deleted.status.phase = VolumePhase::Ready;
    harness.put(duplicate);
    harness.put(deleted);
    harness.run_at(0);
    assert!(volume(&harness).is_torn_down());
}

#[test]
fn a_shared_volume_is_not_attached_to_a_machine_that_it_has_yet_to_be_detached_from() {
    for (name, node_id, is_in_the_way) in [("n", "other", true), ("renamed", "n", true), ("gone", "gone", false)] {
        let mut harness = claimed();
        let mut shared = volume(&harness);
        shared.spec.access_mode = AccessMode::MultiNodeMultiWriter;
        shared.status.call = None;
        let earlier = NodeReference {
            name: name.into(),
            uid: Uid::from_random_bits(9),
        };
        let mut survivor = harness.allocation().clone();
        survivor.metadata.name = "survivor".into();
        survivor.metadata.uid = Uid::from_random_bits(8);
        survivor.spec.node_name = earlier.name.clone();
        survivor.spec.node_uid = earlier.uid;
        shared.status.claims.push(Claim {
            allocation: "survivor".into(),
            allocation_uid: survivor.metadata.uid,
            node: earlier.clone(),
            read_only: false,
            state: ClaimState::Published,
        });
        shared.status.attachments.push(Attachment {
            node: earlier,
            node_id: node_id.into(),
            state: AttachmentState::Staged,
            ..Attachment::default()
        });
        harness.put(survivor);
        harness.put(shared);
        harness.run_at(1);
        let attaches = call(&harness).is_some_and(|(operation, _)| operation == Operation::ControllerPublishVolume);
        assert_eq!(attaches, !is_in_the_way, "{name}");
    }
}

#[test]
fn a_call_that_is_under_way_follows_its_node_to_a_new_enrolment() {
    let mut harness = claimed();
    let mut begun = volume(&harness);
    begun.status.call.as_mut().unwrap().begun = true;
    harness.put(begun);
    let mut user = harness.allocation().clone();
    user.spec.node_uid = Uid::from_random_bits(9);
    harness.put(user);
    harness.run_at(0);
    assert_eq!(
        volume(&harness).status.call.unwrap().step.node.uid,
        Uid::from_random_bits(9)
    );
}

#[test]
fn after_a_restore_a_volume_is_not_taken_from_what_may_outlive_its_deleted_node() {
    let mut harness = claimed_under(ControllerName::CsiDetach);
    let mut survivor = harness.allocation().clone();
    survivor.spec.node_name = "deleted".into();
    survivor.spec.node_uid = Uid::from_random_bits(9);
    harness.put(survivor);
    let mut restored = volume(&harness);
    restored.status = VolumeStatus {
        phase: VolumePhase::Ready,
        external_id: "disk-1".into(),
        unconfirmed: true,
        ..VolumeStatus::default()
    };
    harness.put(restored);
    harness.run_at(1);
    assert_eq!(call(&harness), None);
    let mut given_up = harness.allocation().clone();
    given_up.status.given_up_at = Some(Time::default());
    harness.put(given_up);
    harness.run_at(2);
    assert_eq!(call(&harness).unwrap().0, Operation::ControllerUnpublishVolume);
}

#[test]
fn a_volume_goes_on_once_the_allocation_of_its_plugin_is_adopted() {
    let mut harness = claimed();
    let plugins = ["m", "n"].map(|name| {
        harness
            .cache
            .get::<Allocation>(&ObjectKey::new("default", name))
            .unwrap()
            .clone()
    });
    for mut orphan in plugins.clone() {
        orphan.spec.node_uid = Uid::from_random_bits(9);
        harness.put(orphan);
    }
    harness.put(volume(&harness));
    harness.run_at(1);
    assert_eq!(call(&harness), None);
    harness.put(plugins[1].clone());
    harness.run_at(2);
    assert_eq!(call(&harness).unwrap().0, Operation::ControllerPublishVolume);
}
