//! An instance stays with its data.

use orch_api::StopReason;

use super::harness::*;

const HOST: &str = "j.g.0";
const LOCAL: &str = "j.g.data-0";

fn mount(group: &mut Group, volume: GroupVolume) {
    group.tasks[0].mounts.push(Mount {
        volume: volume.name.clone(),
        path: "data".into(),
        ..Mount::default()
    });
    group.volumes.push(volume);
}

fn host(group: &mut Group) {
    mount(
        group,
        GroupVolume {
            name: "host".into(),
            host_volume: "db".into(),
            ..GroupVolume::default()
        },
    );
}

fn local(group: &mut Group) {
    mount(
        group,
        GroupVolume {
            name: "data".into(),
            local: Some(LocalVolume {}),
            ..GroupVolume::default()
        },
    );
}

/// The first node is the fuller, and so the first choice.
fn cluster(volume: fn(&mut Group)) -> Harness {
    let mut harness = Harness::new(&[1, 4], 1).with(volume);
    let features = vec![AgentInfo::PROCESS_MOUNTS.into()];
    let agent = AgentInfo {
        version: VERSION.into(),
        features,
        host_volumes: vec!["db".into()],
        ..AgentInfo::default()
    };
    for index in 0..2 {
        harness.edit_node(index, |node| node.status.agent = Some(agent.clone()));
    }
    harness
}

fn live_nodes(harness: &Harness) -> Vec<&str> {
    let live = harness
        .allocations
        .iter()
        .filter(|one| is_live(one) && &*one.spec.job == "j");
    live.map(|one| &*one.spec.node_name).collect()
}

fn edit_volume(harness: &mut Harness, name: &str, change: impl FnOnce(&mut Volume)) {
    let mut volume = harness.volumes[name].clone();
    change(&mut volume);
    harness.put_volume(volume);
}

fn drain(harness: &mut Harness) {
    harness.edit_node(0, |node| node.spec.drain = Some(Drain::default()));
    harness.change(0, |one| one.spec.eviction = Some(Eviction::Drain));
}

#[test]
fn nothing_takes_an_instance_from_its_data() {
    type Event = fn(&mut Harness);
    let events: [(&str, Event, &[&str]); 9] = [
        (
            "a failure",
            |harness| drop(harness.report(0, Phase::Failed, DUE)),
            &["n0"],
        ),
        ("an update", |harness| harness.release("v2"), &["n0"]),
        (
            "an eviction",
            |harness| harness.change(0, |one| one.spec.eviction = Some(Eviction::Requested)),
            &["n0"],
        ),
        ("a drain", drain, &["n0"]),
        (
            "a constraint",
            |harness| harness.edit(|it| it.constraints = vec![constraint("node.name", Operator::Equal, "n1")]),
            &["n0"],
        ),
        (
            "a stop, with its allocations collected and its node closed",
            |harness| {
                harness.edit_job(|job| job.spec.stopped = true);
                harness.run();
                harness.allocations.clear();
                harness.edit_node(0, |node| node.spec.unschedulable = true);
                harness.edit_job(|job| job.spec.stopped = false);
            },
            &[],
        ),
        (
            "a fenced node",
            |harness| {
                harness.edit_node(0, |node| node.set_liveness(Liveness::Expired, "", Time::default()));
                harness.change(0, |one| one.stop(StopReason::Fenced));
                harness.change(0, |one| one.status.phase = Phase::Lost);
            },
            &[],
        ),
        (
            "preemption",
            |harness| {
                let mut urgent = job("urgent", 1);
                urgent.spec.priority = 90;
                urgent.spec.groups[0].constraints = vec![constraint("node.name", Operator::Equal, "n0")];
                harness.apply(urgent);
            },
            &[],
        ),
        (
            "a new name for the group",
            |harness| {
                harness.edit_node(0, |node| node.spec.unschedulable = true);
                harness.edit(|group| group.name = "renamed".into());
            },
            &[],
        ),
    ];
    for (volume, name) in [(host as fn(&mut Group), HOST), (local, LOCAL)] {
        for ((what, event, nodes), keeps_crashing) in events.iter().flat_map(|event| [(event, false), (event, true)]) {
            let mut harness = Harness {
                keeps_crashing,
                ..cluster(volume)
            }
            .running();
            event(&mut harness);
            harness.run();
            assert_eq!(
                (live_nodes(&harness), harness.volumes.len()),
                (nodes.to_vec(), 1),
                "{name} after {what}"
            );
            let message = &harness.ready("j").message;
            assert!(
                !nodes.is_empty() || message.contains(&format!("volume release {name} ")),
                "{what}: {message}"
            );
        }
    }
}

#[test]
fn a_release_lets_it_go() {
    for (volume, name) in [(host as fn(&mut Group), HOST), (local, LOCAL)] {
        let mut harness = cluster(volume).running();
        drain(&mut harness);
        assert_eq!(harness.settle(), "");
        assert!(
            harness
                .ready("j")
                .message
                .contains("its data is on n0, which is draining"),
            "{:?}",
            harness.ready("j")
        );
        edit_volume(&mut harness, name, |volume| volume.spec.released = true);
        harness.run();
        assert_eq!((live_nodes(&harness), harness.volumes.len()), (vec!["n1"], 2));
    }
}

#[test]
fn another_machine_under_the_nodes_name_does_not_have_the_host_folder() {
    let agent_location = |machine: &str| {
        Some(Box::new(AgentLocation {
            machine: machine.into(),
            ..AgentLocation::default()
        }))
    };
    let mut harness = cluster(host).running();
    harness.edit_node(0, |node| node.status.agent_location = agent_location("first"));
    assert_eq!(harness.settle(), "j.g.0=n0");
    harness.edit_node(0, |node| {
        node.metadata.uid = Uid::from_random_bits(9);
        node.status.agent_location = agent_location("second");
    });
    assert_eq!(harness.report(0, Phase::Failed, DUE), "");
    assert!(
        harness.ready("j").message.contains("release j.g.0 --to n0"),
        "{:?}",
        harness.ready("j")
    );
    edit_volume(&mut harness, HOST, |volume| {
        volume.spec.folder.as_mut().unwrap().machine.clear()
    });
    assert_eq!(harness.settle(), "stop#0 0@n0");
}

#[test]
fn a_folder_that_is_only_read_or_shared_or_disposable_pins_nothing() {
    let changes: [fn(&mut GroupVolume); 3] = [
        |it| it.read_only = true,
        |it| it.shared = true,
        |it| it.disposable = true,
    ];
    for change in changes {
        let mut harness = cluster(host).with(|group| change(&mut group.volumes[0])).running();
        drain(&mut harness);
        harness.run();
        assert_eq!((live_nodes(&harness), harness.volumes.len()), (vec!["n1"], 0));
    }
}

#[test]
fn marking_a_folder_restarts_nothing_and_unmarking_pins_it_where_it_then_is() {
    let mut harness = cluster(host).running();
    harness.edit(|group| group.volumes[0].shared = true);
    assert_eq!(harness.settle(), "amend#0 amend#0");
    drain(&mut harness);
    harness.run();
    harness.edit(|group| group.volumes[0].shared = false);
    assert_eq!(harness.settle(), "amend#1 j.g.0=n1 amend#1");
}

#[test]
fn what_the_first_release_placed_is_pinned_before_and_after_the_version_advances() {
    let mut harness = Harness {
        may_record: false,
        ..cluster(host)
    }
    .running();
    assert_eq!(harness.report(0, Phase::Failed, DUE), "stop#0 0@n0");
    harness.edit_job(|job| job.spec.stopped = true);
    harness.run();
    harness.may_record = true;
    assert_eq!(harness.settle(), "j.g.0=n0 stop#1");
}

#[test]
fn it_stops_for_a_move_and_starts_only_where_its_volume_has_arrived() {
    let mut harness = cluster(local).running();
    edit_volume(&mut harness, LOCAL, |volume| {
        volume.spec.folder.as_mut().unwrap().node = "n1".into()
    });
    harness.run();
    assert!(live_nodes(&harness).is_empty() && harness.ready("j").message.contains("is moving to n1"));
    edit_volume(&mut harness, LOCAL, |volume| {
        volume.status.folder.as_mut().unwrap().node = "n1".into()
    });
    assert_eq!(harness.settle(), "0@n1");
}

#[test]
fn a_volume_that_a_restore_forgot_is_found_where_it_is_now() {
    let mut first = cluster(local).running();
    let folder = *first.volumes[LOCAL].spec.folder.clone().unwrap();
    let held = |moves| {
        vec![UnlistedFolder {
            namespace: "default".into(),
            name: LOCAL.into(),
            folder: folder.clone(),
            moves,
        }]
    };
    let mut empty = cluster(local);
    empty.edit_node(1, |node| node.status.storage.unlisted_folders = held(0));
    assert_eq!(empty.settle(), "j.g.data-0=n1 0@n1");
    assert_eq!(empty.allocations[0].spec.folders[0].id, folder.id);

    for (moves, steps) in [(0, ""), (1, "j.g.data-0=n1 stop#0")] {
        first.edit_node(1, |node| node.status.storage.unlisted_folders = held(moves));
        assert_eq!(first.settle(), steps);
    }
}

#[test]
fn each_launch_of_a_periodic_job_finds_the_data_of_the_last() {
    let mut harness = cluster(local).of_type(JobType::Batch);
    let mut launch = harness.jobs.remove("j").unwrap();
    launch.metadata.labels = [(Periodic::LAUNCH_LABEL, "nightly")].into_iter().collect();
    for (name, steps) in [("nightly-1", "nightly.g.data-0=n0 0@n0"), ("nightly-2", "")] {
        launch.metadata.name = name.into();
        harness.apply(launch.clone());
        assert_eq!(harness.settle(), steps);
    }
    assert_eq!(harness.report(0, Phase::Succeeded, None), "0@n0");
}

#[test]
fn its_room_is_kept_while_it_waits_to_be_tried_again() {
    let mut harness = cluster(local).running();
    harness.report(0, Phase::Failed, WAITING);
    harness.apply(job("other", 1));
    assert_eq!(harness.settle(), "0@n1");
    assert_eq!(harness.report(0, Phase::Failed, DUE), "stop#0 0@n0");
}

#[test]
fn no_group_gets_the_local_volume_of_another_by_a_guess() {
    let named = |harness: &Harness, names: &[(&str, &str)]| {
        let group = |(name, command): &(&str, &str)| {
            let mut group = Group {
                name: (*name).into(),
                ..harness.jobs["j"].spec.groups[0].clone()
            };
            group.tasks[0].command = vec![(*command).into()];
            group
        };
        names.iter().map(group).collect::<Vec<_>>()
    };
    // Each is a history of the job's groups, and the volumes that are in use at its end.
    type Groups<'a> = &'a [(&'a str, &'a str)];
    let histories: [(&[Groups], &[&str]); 5] = [
        (
            &[&[("a", "x"), ("b", "y")], &[("d", "y"), ("c", "x")]],
            &["c:j.a.data-0", "d:j.b.data-0"],
        ),
        (&[&[("a", "x"), ("b", "x")], &[("d", "x"), ("c", "x")]], &[]),
        (&[&[("a", "x")], &[("c", "y")]], &[]),
        (
            &[&[("a", "x"), ("b", "x")], &[("a", "x")], &[("a", "x"), ("c", "x")]],
            &["a:j.a.data-0", "c:j.c.data-0"],
        ),
        (&[&[("a", "x")], &[("c", "x")], &[("a", "x")]], &["a:j.a.data-0"]),
    ];
    for (history, used) in histories {
        let mut harness = cluster(local);
        for names in history {
            let groups = named(&harness, names);
            harness.edit_job(|job| job.spec.groups = groups);
            harness.run();
        }
        let live = harness.allocations.iter().filter(|one| is_live(one));
        let mut found = Vec::from_iter(live.map(|one| format!("{}:{}", one.spec.group, one.spec.folders[0].name)));
        found.sort();
        assert_eq!(found, used, "{history:?}");
        assert!(
            !used.is_empty() || harness.ready("j").message.contains("under a new name"),
            "{history:?}"
        );
    }
}

#[test]
fn room_is_made_for_a_pinned_slot_only_if_its_own_volumes_are_there() {
    let mut harness = cluster(host).with(|group| group.count = 2);
    let mut low = job("low", 1);
    low.spec.priority = 1;
    harness.run();
    harness.apply(low);
    harness.run();
    let mut disk = Volume {
        metadata: ObjectMeta::named(ObjectKey::new("default", "disk-0")),
        ..Volume::default()
    };
    disk.spec.plugin = "disks".into();
    disk.status.phase = VolumePhase::Ready;
    harness.put_volume(disk);
    // The first slot has its volume and no plugin, and the second a plugin and no volume.
    let plugin = PluginStatus {
        id: "disks".into(),
        healthy_since: Some(Time::default()),
        node: Some(NodeService::default()),
        ..PluginStatus::default()
    };
    harness.edit_node(1, |node| node.status.storage.plugins = vec![plugin]);
    harness.edit(|group| {
        mount(
            group,
            GroupVolume {
                name: "disk".into(),
                source: "disk".into(),
                per_allocation: true,
                ..GroupVolume::default()
            },
        )
    });
    assert_eq!((&*harness.settle(), &*harness.ready("j").reason), ("", "Blocked"));
}
