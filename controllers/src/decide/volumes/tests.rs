//! What the drills cannot stage: long waits, reboots and several controller plugins.

use orch_api::*;

use crate::decide::testing::*;

fn volume(bench: &Bench) -> Volume {
    bench.world.get::<Volume>(&ObjectKey::new("default", "data")).unwrap().clone()
}

fn call(bench: &Bench) -> Option<(Operation, String)> {
    volume(bench).status.call.map(|call| (call.step.operation, call.caller.name.to_string()))
}

/// Plays the agent that is to make the call.
fn answer(bench: &mut Bench, error: &str) {
    conclude(bench, CallOutcome { error: error.into(), boot: "first".into(), ..CallOutcome::default() });
}

fn conclude(bench: &mut Bench, outcome: CallOutcome) {
    let mut volume = volume(bench);
    let call = volume.status.call.as_mut().unwrap();
    (call.begun, call.outcome) = (true, Some(outcome));
    bench.put(volume);
    bench.run_at(bench.now.as_secs());
}

fn edit_node(bench: &mut Bench, name: &str, edit: impl FnOnce(&mut NodeStorage)) {
    let mut node = bench.world.node(name).unwrap().clone();
    edit(&mut node.status.storage);
    bench.put(node);
    bench.run_at(bench.now.as_secs());
}

/// The nodes `m` and `n` each have a plugin, and an allocation on `n` wants the volume.
fn claimed() -> Bench {
    claimed_under(ControllerName::CsiAttach)
}

fn claimed_under(controller: ControllerName) -> Bench {
    let mut bench = Bench::new(controller);
    for (bits, name) in [(1, "m"), (2, "n")] {
        let (mut node, mut host) = (node(name, Liveness::Heard), allocation(Phase::Running));
        (node.metadata.uid, node.status.storage.boot) = (Uid::from_random_bits(bits), "first".into());
        node.status.storage.plugins.push(PluginStatus {
            id: "disks".into(),
            namespace: "default".into(),
            allocation: name.into(),
            healthy_since: Some(Time::default()),
            controller: Some(ControllerService { attaches: true, ..ControllerService::default() }),
            node: Some(NodeService { node_id: name.into(), has_controller: true, ..NodeService::default() }),
            ..PluginStatus::default()
        });
        (host.metadata.name, host.spec.node_uid) = (name.into(), node.metadata.uid);
        host.spec.csi_plugins.push(CsiPlugin { id: "disks".into(), ..CsiPlugin::default() });
        bench.put(host);
        bench.put(node);
    }
    let mut user = allocation(Phase::Pending);
    (user.metadata.uid, user.spec.node_uid) = (Uid::from_random_bits(3), Uid::from_random_bits(2));
    user.spec.volumes.push(VolumeUse { name: "data".into(), ..VolumeUse::default() });
    bench.put(user);
    let spec = VolumeSpec { plugin: "disks".into(), external_id: "disk-1".into(), ..VolumeSpec::default() };
    bench.put(Volume { metadata: ObjectMeta::named(ObjectKey::new("default", "data")), spec, ..Volume::default() });
    bench.run_at(0);
    bench
}

#[test]
fn retries_take_turns_among_plugins_and_wait_20_seconds_at_most_or_until_a_plugin_returns() {
    let mut bench = claimed();
    for (attempt, caller) in (1..=40).zip(["m", "n"].into_iter().cycle()) {
        assert_eq!(call(&bench), Some((Operation::ControllerPublishVolume, caller.into())));
        answer(&mut bench, "unavailable");
        bench.run_at(attempt * 20 - if attempt > 7 { 11 } else { 20 });
        assert_eq!(call(&bench), None, "attempt {attempt}");
        bench.run_at(attempt * 20);
    }
    answer(&mut bench, "unavailable");
    edit_node(&mut bench, "m", |storage| storage.plugins[0].healthy_since = Some(Time::default() + Span::seconds(1).0));
    assert!(call(&bench).is_some());
}

#[test]
fn a_begun_call_is_given_up_only_after_its_deadline() {
    let mut bench = claimed();
    let mut begun = volume(&bench);
    begun.status.call.as_mut().unwrap().begun = true;
    bench.put(begun.clone());
    edit_node(&mut bench, "m", |storage| storage.plugins.clear());
    bench.run_at(64);
    assert_eq!(volume(&bench).status.call, begun.status.call);
    bench.run_at(65);
    bench.run_at(66);
    assert_eq!(call(&bench), Some((Operation::ControllerPublishVolume, "n".into())));
}

#[test]
fn a_reboot_has_the_mounts_made_again() {
    let mut bench = claimed();
    for operation in [Operation::ControllerPublishVolume, Operation::NodeStageVolume, Operation::NodePublishVolume] {
        assert_eq!(call(&bench).unwrap().0, operation);
        answer(&mut bench, "");
    }
    assert_eq!((call(&bench), volume(&bench).status.claims[0].state), (None, ClaimState::Published));
    edit_node(&mut bench, "n", |storage| storage.boot = "second".into());
    assert_eq!(call(&bench), Some((Operation::NodeStageVolume, "n".into())));
    assert_eq!(volume(&bench).status.claims[0].state, ClaimState::Publishing);
}

#[test]
fn a_plugin_that_does_not_attach_gets_no_call_to() {
    let mut bench = claimed();
    for name in ["m", "n"] {
        edit_node(&mut bench, name, |storage| storage.plugins[0].controller = Some(ControllerService::default()));
    }
    assert_eq!(call(&bench), Some((Operation::NodeStageVolume, "n".into())));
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
        let mut bench = claimed();
        let mut controller = allocation(Phase::Failed);
        let r#type = if is_placed { PluginType::Controller } else { PluginType::Node };
        controller.metadata.name = "controller".into();
        controller.spec.csi_plugins.push(CsiPlugin { id: "disks".into(), r#type, ..CsiPlugin::default() });
        bench.put(controller);
        for name in ["m", "n"] {
            let service = NodeService { node_id: name.into(), has_controller, hides_controller, ..Default::default() };
            edit_node(&mut bench, name, |it| (it.plugins[0].controller, it.plugins[0].node) = (None, Some(service)));
        }
        assert_eq!(call(&bench), expected, "{case}");
    }
}

/// The volume comes from a snapshot, in which it was attached nowhere.
fn restore(bench: &mut Bench) {
    let mut restored = volume(bench);
    restored.status = VolumeStatus { phase: VolumePhase::Ready, unconfirmed: true, ..VolumeStatus::default() };
    bench.put(restored);
    bench.run_at(0);
}

#[test]
fn after_a_restore_a_plugin_that_needs_a_node_id_is_asked_about_each_node() {
    let mut bench = claimed_under(ControllerName::CsiDetach);
    restore(&mut bench);
    let node_id = |bench: &Bench| volume(bench).status.call.unwrap().node_id;
    assert_eq!(node_id(&bench), "");
    conclude(&mut bench, CallOutcome { error: "no node id".into(), is_final: true, ..CallOutcome::default() });
    assert_eq!(node_id(&bench), "m");
    answer(&mut bench, "");
    assert_eq!((node_id(&bench), call(&bench).unwrap().0), ("n".into(), Operation::ControllerUnpublishVolume));
    assert!(!volume(&bench).status.unconfirmed);
}

#[test]
fn after_a_restore_a_volume_is_not_taken_from_a_node_whose_plugin_restarts() {
    for (is_mounted, expected) in [(false, Some(Operation::ControllerUnpublishVolume)), (true, None)] {
        let mut bench = claimed_under(ControllerName::CsiDetach);
        let volumes = Vec::from_iter(is_mounted.then_some(volume(&bench).metadata.uid));
        edit_node(&mut bench, "m", |storage| (storage.plugins, storage.volumes) = (Vec::new(), volumes));
        restore(&mut bench);
        assert_eq!(call(&bench).map(|(operation, _)| operation), expected);
    }
}

#[test]
fn after_a_restore_a_volume_stays_with_the_task_that_got_it_since() {
    for (controller, liveness, expected) in [
        (ControllerName::CsiDetach, Liveness::Held, None),
        (ControllerName::CsiAttach, Liveness::Heard, Some(Operation::ControllerPublishVolume)),
    ] {
        let mut bench = claimed_under(controller);
        let (mut restored, mut node) = (volume(&bench), bench.world.node("n").unwrap().clone());
        let attachments = vec![Attachment { node: node.reference(), node_id: "n".into(), ..Attachment::default() }];
        restored.status =
            VolumeStatus { phase: VolumePhase::Ready, unconfirmed: true, attachments, ..Default::default() };
        node.status.storage.volumes.push(restored.metadata.uid);
        node.set_liveness(liveness, "", Time::default());
        bench.put(node);
        bench.put(restored);
        bench.run_at(0);
        assert_eq!(call(&bench).map(|(operation, _)| operation), expected, "{liveness:?}");
    }
}

#[test]
fn after_a_restore_a_volume_is_in_doubt_until_its_status_shows_the_mount() {
    for calls_repeated in 0..=2 {
        let mut bench = claimed();
        let uid = volume(&bench).metadata.uid;
        edit_node(&mut bench, "n", |storage| storage.volumes.push(uid));
        restore(&mut bench);
        (0..calls_repeated).for_each(|_| answer(&mut bench, ""));
        let operations = [Operation::ControllerPublishVolume, Operation::NodeStageVolume, Operation::NodePublishVolume];
        assert_eq!(call(&bench).unwrap().0, operations[calls_repeated]);
        // Were its task told to stop any sooner, nothing would say that the node must let go.
        assert_eq!(volume(&bench).status.unconfirmed, calls_repeated < 2);
    }
}

/// A second Volume of the same disk, as the first release allowed.
fn twin(bench: &Bench) -> Volume {
    let mut twin = Volume { spec: volume(bench).spec, ..Volume::default() };
    (twin.metadata, twin.status.phase) = (ObjectMeta::named(ObjectKey::new("staging", "data")), VolumePhase::Ready);
    twin
}

#[test]
fn a_disk_that_another_volume_has_is_not_attached() {
    let mut bench = claimed();
    let mut twin = twin(&bench);
    twin.status
        .attachments
        .push(Attachment { node: bench.world.node("m").unwrap().reference(), ..Attachment::default() });
    bench.put(twin);
    bench.run_at(0);
    assert_eq!(call(&bench), None);
    assert!(volume(&bench).status.message.contains("staging/data has the same disk"));
}

#[test]
fn a_disk_that_another_volume_names_is_not_deleted() {
    let mut bench = claimed();
    let (twin, mut doomed) = (twin(&bench), volume(&bench));
    (doomed.spec.reclaim, doomed.metadata.deletion_timestamp) = (Reclaim::Delete, Some(Time::default()));
    (doomed.status.claims, doomed.status.call, doomed.status.phase) = (Vec::new(), None, VolumePhase::Ready);
    bench.put(twin);
    bench.put(doomed);
    bench.run_at(0);
    assert!(volume(&bench).is_torn_down());
}
