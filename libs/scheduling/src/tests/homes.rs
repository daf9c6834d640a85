//! An instance stays with its data.

use orch_api::StopReason;

use super::bench::*;

const HOST: &str = "j.g.0";
const LOCAL: &str = "j.g.data-0";

fn mount(group: &mut Group, volume: GroupVolume) {
    group.tasks[0].mounts.push(Mount { volume: volume.name.clone(), path: "data".into(), ..Mount::default() });
    group.volumes.push(volume);
}

fn host(group: &mut Group) {
    mount(group, GroupVolume { name: "host".into(), host_volume: "db".into(), ..GroupVolume::default() });
}

fn local(group: &mut Group) {
    mount(group, GroupVolume { name: "data".into(), local: Some(LocalVolume {}), ..GroupVolume::default() });
}

/// The first node is the fuller, and so the first choice.
fn cluster(volume: fn(&mut Group)) -> Bench {
    let mut bench = Bench::new(&[1, 4], 1).with(volume);
    let features = vec![AgentInfo::PROCESS_MOUNTS.into()];
    let agent =
        AgentInfo { version: VERSION.into(), features, host_volumes: vec!["db".into()], ..AgentInfo::default() };
    (0..2).for_each(|index| bench.edit_node(index, |node| node.status.agent = Some(agent.clone())));
    bench
}

fn live_nodes(bench: &Bench) -> Vec<&str> {
    let live = bench.allocations.iter().filter(|one| is_live(one) && &*one.spec.job == "j");
    live.map(|one| &*one.spec.node_name).collect()
}

fn edit_volume(bench: &mut Bench, name: &str, change: impl FnOnce(&mut Volume)) {
    let mut volume = bench.volumes[name].clone();
    change(&mut volume);
    bench.put_volume(volume);
}

fn drain(bench: &mut Bench) {
    bench.edit_node(0, |node| node.spec.drain = Some(Drain::default()));
    bench.change(0, |one| one.spec.eviction = Some(Eviction::Drain));
}

#[test]
fn nothing_takes_an_instance_from_its_data() {
    type Event = fn(&mut Bench);
    let events: [(&str, Event, &[&str]); 9] = [
        ("a failure", |bench| drop(bench.report(0, Phase::Failed, DUE)), &["n0"]),
        ("an update", |bench| bench.release("v2"), &["n0"]),
        ("an eviction", |bench| bench.change(0, |one| one.spec.eviction = Some(Eviction::Requested)), &["n0"]),
        ("a drain", drain, &["n0"]),
        (
            "a constraint",
            |bench| bench.edit(|it| it.constraints = vec![constraint("node.name", Operator::Equal, "n1")]),
            &["n0"],
        ),
        (
            "a stop, with its allocations collected and its node closed",
            |bench| {
                bench.edit_job(|job| job.spec.stopped = true);
                bench.run();
                bench.allocations.clear();
                bench.edit_node(0, |node| node.spec.unschedulable = true);
                bench.edit_job(|job| job.spec.stopped = false);
            },
            &[],
        ),
        (
            "a fenced node",
            |bench| {
                bench.edit_node(0, |node| node.set_liveness(Liveness::Expired, "", Time::default()));
                bench.change(0, |one| one.stop(StopReason::Fenced));
                bench.change(0, |one| one.status.phase = Phase::Lost);
            },
            &[],
        ),
        (
            "preemption",
            |bench| {
                let mut urgent = job("urgent", 1);
                urgent.spec.priority = 90;
                urgent.spec.groups[0].constraints = vec![constraint("node.name", Operator::Equal, "n0")];
                bench.apply(urgent);
            },
            &[],
        ),
        (
            "a new name for the group",
            |bench| {
                bench.edit_node(0, |node| node.spec.unschedulable = true);
                bench.edit(|group| group.name = "renamed".into());
            },
            &[],
        ),
    ];
    for (volume, name) in [(host as fn(&mut Group), HOST), (local, LOCAL)] {
        for ((what, event, nodes), keeps_crashing) in events.iter().flat_map(|event| [(event, false), (event, true)]) {
            let mut bench = Bench { keeps_crashing, ..cluster(volume) }.running();
            event(&mut bench);
            bench.run();
            assert_eq!((live_nodes(&bench), bench.volumes.len()), (nodes.to_vec(), 1), "{name} after {what}");
            let message = &bench.ready("j").message;
            assert!(!nodes.is_empty() || message.contains(&format!("volume release {name} ")), "{what}: {message}");
        }
    }
}

#[test]
fn a_release_lets_it_go() {
    for (volume, name) in [(host as fn(&mut Group), HOST), (local, LOCAL)] {
        let mut bench = cluster(volume).running();
        drain(&mut bench);
        assert_eq!(bench.settle(), "");
        assert!(bench.ready("j").message.contains("its data is on n0, which is draining"), "{:?}", bench.ready("j"));
        edit_volume(&mut bench, name, |volume| volume.spec.released = true);
        bench.run();
        assert_eq!((live_nodes(&bench), bench.volumes.len()), (vec!["n1"], 2));
    }
}

#[test]
fn another_machine_under_the_nodes_name_does_not_have_the_host_folder() {
    let seat = |machine: &str| Some(Box::new(Seat { machine: machine.into(), ..Seat::default() }));
    let mut bench = cluster(host).running();
    bench.edit_node(0, |node| node.status.seat = seat("first"));
    assert_eq!(bench.settle(), "j.g.0=n0");
    bench.edit_node(0, |node| (node.metadata.uid, node.status.seat) = (Uid::from_random_bits(9), seat("second")));
    assert_eq!(bench.report(0, Phase::Failed, DUE), "");
    assert!(bench.ready("j").message.contains("release j.g.0 --to n0"), "{:?}", bench.ready("j"));
    edit_volume(&mut bench, HOST, |volume| volume.spec.folder.as_mut().unwrap().machine.clear());
    assert_eq!(bench.settle(), "stop#0 0@n0");
}

#[test]
fn a_folder_that_is_only_read_or_shared_or_disposable_holds_nothing() {
    let changes: [fn(&mut GroupVolume); 3] =
        [|it| it.read_only = true, |it| it.shared = true, |it| it.disposable = true];
    for change in changes {
        let mut bench = cluster(host).with(|group| change(&mut group.volumes[0])).running();
        drain(&mut bench);
        bench.run();
        assert_eq!((live_nodes(&bench), bench.volumes.len()), (vec!["n1"], 0));
    }
}

#[test]
fn marking_a_folder_restarts_nothing_and_unmarking_pins_it_where_it_then_is() {
    let mut bench = cluster(host).running();
    bench.edit(|group| group.volumes[0].shared = true);
    assert_eq!(bench.settle(), "amend#0 amend#0");
    drain(&mut bench);
    bench.run();
    bench.edit(|group| group.volumes[0].shared = false);
    assert_eq!(bench.settle(), "amend#1 j.g.0=n1 amend#1");
}

#[test]
fn what_the_first_release_placed_is_pinned_before_and_after_the_version_advances() {
    let mut bench = Bench { may_record: false, ..cluster(host) }.running();
    assert_eq!(bench.report(0, Phase::Failed, DUE), "stop#0 0@n0");
    bench.edit_job(|job| job.spec.stopped = true);
    bench.run();
    bench.may_record = true;
    assert_eq!(bench.settle(), "j.g.0=n0 stop#1");
}

#[test]
fn it_stops_for_a_move_and_starts_only_where_its_volume_has_arrived() {
    let mut bench = cluster(local).running();
    edit_volume(&mut bench, LOCAL, |volume| volume.spec.folder.as_mut().unwrap().node = "n1".into());
    bench.run();
    assert!(live_nodes(&bench).is_empty() && bench.ready("j").message.contains("is moving to n1"));
    edit_volume(&mut bench, LOCAL, |volume| volume.status.folder.as_mut().unwrap().node = "n1".into());
    assert_eq!(bench.settle(), "0@n1");
}

#[test]
fn a_volume_that_a_restore_forgot_is_found_where_it_is_now() {
    let mut first = cluster(local).running();
    let folder = *first.volumes[LOCAL].spec.folder.clone().unwrap();
    let held =
        |moves| vec![HeldFolder { namespace: "default".into(), name: LOCAL.into(), folder: folder.clone(), moves }];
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
    let mut bench = cluster(local).of_type(JobType::Batch);
    let mut launch = bench.jobs.remove("j").unwrap();
    launch.metadata.labels = [(Periodic::LAUNCH_LABEL, "nightly")].into_iter().collect();
    for (name, steps) in [("nightly-1", "nightly.g.data-0=n0 0@n0"), ("nightly-2", "")] {
        launch.metadata.name = name.into();
        bench.apply(launch.clone());
        assert_eq!(bench.settle(), steps);
    }
    assert_eq!(bench.report(0, Phase::Succeeded, None), "0@n0");
}

#[test]
fn its_room_is_kept_while_it_waits_to_be_tried_again() {
    let mut bench = cluster(local).running();
    bench.report(0, Phase::Failed, WAITING);
    bench.apply(job("other", 1));
    assert_eq!(bench.settle(), "0@n1");
    assert_eq!(bench.report(0, Phase::Failed, DUE), "stop#0 0@n0");
}

#[test]
fn no_group_gets_the_local_volume_of_another_by_a_guess() {
    let named = |bench: &Bench, names: &[(&str, &str)]| {
        let group = |(name, command): &(&str, &str)| {
            let mut group = Group { name: (*name).into(), ..bench.jobs["j"].spec.groups[0].clone() };
            group.tasks[0].command = vec![(*command).into()];
            group
        };
        names.iter().map(group).collect::<Vec<_>>()
    };
    // Each is a history of the job's groups, and the volumes that are in use at its end.
    type Groups<'a> = &'a [(&'a str, &'a str)];
    let histories: [(&[Groups], &[&str]); 5] = [
        (&[&[("a", "x"), ("b", "y")], &[("d", "y"), ("c", "x")]], &["c:j.a.data-0", "d:j.b.data-0"]),
        (&[&[("a", "x"), ("b", "x")], &[("d", "x"), ("c", "x")]], &[]),
        (&[&[("a", "x")], &[("c", "y")]], &[]),
        (&[&[("a", "x"), ("b", "x")], &[("a", "x")], &[("a", "x"), ("c", "x")]], &["a:j.a.data-0", "c:j.c.data-0"]),
        (&[&[("a", "x")], &[("c", "x")], &[("a", "x")]], &["a:j.a.data-0"]),
    ];
    for (history, used) in histories {
        let mut bench = cluster(local);
        for names in history {
            let groups = named(&bench, names);
            bench.edit_job(|job| job.spec.groups = groups);
            bench.run();
        }
        let live = bench.allocations.iter().filter(|one| is_live(one));
        let mut found = Vec::from_iter(live.map(|one| format!("{}:{}", one.spec.group, one.spec.folders[0].name)));
        found.sort();
        assert_eq!(found, used, "{history:?}");
        assert!(!used.is_empty() || bench.ready("j").message.contains("under a new name"), "{history:?}");
    }
}
