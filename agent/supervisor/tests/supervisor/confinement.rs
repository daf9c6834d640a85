//! Cgroups, users and mounts.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Instant;

use orch_supervisor::{
    Bind, CallError, Connection, Hierarchy, Identity, Limits, Outcome, Passage, StopPolicy, TaskId, TaskSpec, View,
};

use crate::fixture::{Node, is_alive, kill, next_exit, run, until};

/// Its log has this name, and its id is unique on the machine.
fn limited(node: &Node, name: &str, script: &str) -> TaskSpec {
    let mut spec = node.task(name, script);
    spec.id = TaskId::new(format!("{}/{name}", node.path("").file_name().unwrap().display()));
    spec.confinement.limits = Some(Limits {
        cpu_millis: 100,
        memory_bytes: 32 << 20,
        pids: 20,
    });
    spec
}

fn has_cgroup(connection: &Connection, id: &TaskId) -> bool {
    let name = format!("task-{}", id.as_str().replace('/', "."));
    match connection.supervisor.cgroups().expect("no right to make cgroups") {
        Hierarchy::V1(parents) => parents.iter().any(|parent| parent.join(&name).exists()),
        Hierarchy::V2(parent) => parent.join(&name).exists(),
    }
}

const ESCAPE: &str = "setsid sh -c 'echo $$ > escaped; exec sleep 60' >/dev/null 2>&1 & exec sleep 60";

#[tokio::test]
#[ignore = "needs root"]
async fn a_stop_ends_even_a_descendant_that_left_the_session() {
    let node = Node::new();
    let mut connection = node.connect().await;
    let id = connection
        .supervisor
        .start(limited(&node, "parent", ESCAPE))
        .await
        .unwrap()
        .id;
    let escaped = node.pid_in("escaped").await;
    assert!(has_cgroup(&connection, &id));
    assert!(
        connection
            .supervisor
            .cgroups()
            .unwrap()
            .usage(&id)
            .unwrap()
            .memory_bytes
            > 0
    );
    connection.supervisor.stop(&id, StopPolicy::default()).await.unwrap();
    assert!(!next_exit(&mut connection).await.unwrap().1.out_of_memory);
    assert!(!is_alive(escaped) && !has_cgroup(&connection, &id));
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_successor_clears_the_cgroups_of_a_killed_supervisor() {
    let node = Node::new();
    let first = node.connect().await;
    let task = first.supervisor.start(limited(&node, "parent", ESCAPE)).await.unwrap();
    let escaped = node.pid_in("escaped").await;
    for pid in [first.supervisor.pid(), task.pid] {
        kill(pid, rustix::process::Signal::KILL);
        until("it is dead", || !is_alive(pid)).await;
    }
    let mut second = node.connect().await;
    if second.tasks[0].exit.is_none() {
        assert_eq!(next_exit(&mut second).await.unwrap().1.outcome, Outcome::Lost);
    }
    assert!(!is_alive(escaped) && !has_cgroup(&second, &task.id));
}

#[tokio::test]
#[ignore = "needs root"]
async fn memory_and_pids_are_limited() {
    let node = Node::new();
    let mut connection = node.connect().await;
    let hog = run(
        &mut connection,
        limited(&node, "hog", "exec dd if=/dev/zero of=/dev/null bs=200M count=1"),
    )
    .await;
    assert!(hog.out_of_memory, "{hog:?}");
    assert!(
        !run(&mut connection, limited(&node, "killed", "kill -9 $$"))
            .await
            .out_of_memory
    );
    run(
        &mut connection,
        limited(&node, "forks", "for n in $(seq 50); do sleep 60 & echo $n; done"),
    )
    .await;
    let log = node.text("forks").await;
    assert!(
        log.contains("\n15\n") && !log.contains("\n25\n") && log.contains("fork"),
        "{log}"
    );

    let missing = TaskSpec {
        command: vec!["/missing".into()],
        ..limited(&node, "missing", "")
    };
    assert!(connection.supervisor.start(missing.clone()).await.is_err());
    assert!(!has_cgroup(&connection, &missing.id));
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_task_has_its_own_user_and_mounts_and_so_has_a_command_in_it() {
    let node = Node::new();
    let connection = node.connect().await;
    fs::set_permissions(node.path(""), Permissions::from_mode(0o700)).unwrap();
    for folder in ["deep/own/data", "volume"] {
        fs::create_dir_all(node.path(folder)).unwrap();
    }
    fs::set_permissions(node.path("volume"), Permissions::from_mode(0o777)).unwrap();
    fs::write(node.path("volume/note"), "mounted\n").unwrap();
    let look = "id -u; id -G; cat data/note; touch data/new 2>&1 | grep -o Read-only; ls ../..; echo $ONLY";
    let mut spec = limited(&node, "guest", &format!("{look}; exec sleep 60"));
    spec.environment.insert("ONLY".into(), "this".into());
    spec.working_directory = node.path("deep/own");
    spec.confinement.identity = Some(Identity {
        uid: 54321,
        gid: 54322,
        groups: vec![7],
        may_gain_privileges: false,
    });
    let bind = Bind {
        source: node.path("volume"),
        target: node.path("deep/own/data"),
        read_only: true,
    };
    let passage = Passage {
        closed: node.path(""),
        destination: node.path("deep/own"),
    };
    spec.confinement.view = View {
        passage: Some(passage),
        binds: vec![bind],
    };
    let task = connection.supervisor.start(spec.clone()).await.unwrap();

    let expected = "54321\n54322 7\nmounted\nRead-only\ndeep\nthis\n";
    let mut command = std::process::Command::new("/bin/sh");
    let context = connection.supervisor.describe(&task.id).await.unwrap();
    context
        .apply(command.args(["-c", look]), connection.supervisor.cgroups(), false)
        .unwrap();
    assert_eq!(String::from_utf8(command.output().unwrap().stdout).unwrap(), expected);
    let log = node.path("logs/guest/1.log");
    until("it has looked", || fs::read_to_string(&log).unwrap().contains("this")).await;
    assert_eq!(node.text("guest").await, expected);
    assert!(!Path::exists(&node.path("deep/own/data/note")));

    std::os::unix::fs::symlink("volume", node.path("link")).unwrap();
    spec.id = limited(&node, "linked", "").id;
    spec.confinement.view.binds[0].source = node.path("link");
    let refusal = connection.supervisor.start(spec).await;
    assert!(
        matches!(&refusal, Err(CallError::Start(error)) if error.message.contains("mounts")),
        "{refusal:?}"
    );
}

/// Run with `--nocapture` to see the figures.
#[tokio::test]
#[ignore = "needs root"]
async fn tasks_with_limits_leave_no_cgroup() {
    const COUNT: usize = 300;
    let node = Node::new();
    let mut connection = node.connect().await;
    let supervisor = connection.supervisor.clone();
    let sleeper = |index: usize| TaskSpec {
        command: vec!["sleep".into(), "60".into()],
        ..limited(&node, &index.to_string(), "")
    };
    let began = Instant::now();
    let tasks = futures::future::try_join_all((0..COUNT).map(|index| supervisor.start(sleeper(index))))
        .await
        .unwrap();
    println!("{COUNT} starts with limits: {:?}", began.elapsed());
    for task in &tasks {
        supervisor.stop(&task.id, StopPolicy::default()).await.unwrap();
    }
    for _ in &tasks {
        let (id, _) = next_exit(&mut connection).await.unwrap();
        assert!(!has_cgroup(&connection, &id));
    }
}
