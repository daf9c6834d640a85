use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use orch_supervisor::{CallError, Outcome, Signal, StartErrorKind, StopPolicy, StoppedBy, TaskId, TaskSpec};

use crate::fixture::{Node, is_alive, next_exit, run, until};

fn program(node: &Node, id: &str, command: &[&str]) -> TaskSpec {
    TaskSpec {
        command: command.iter().map(ToString::to_string).collect(),
        ..node.task(id, "")
    }
}

#[tokio::test]
async fn an_id_starts_once_until_it_is_forgotten() {
    let node = Node::new();
    let mut connection = node.connect().await;
    // The longest id, at its longest when escaped.
    let spec = TaskSpec {
        id: TaskId::new("\"".repeat(255)),
        ..node.task("once", "echo ran; exit 7")
    };
    let exit = run(&mut connection, spec.clone()).await;
    assert_eq!((exit.outcome, exit.stopped_by), (Outcome::Exited(7), None));
    assert_eq!(
        connection.supervisor.start(spec.clone()).await.unwrap().exit,
        Some(exit)
    );
    assert_eq!(node.text("once").await, "ran\n");

    connection.supervisor.forget(&spec.id).await.unwrap();
    connection.supervisor.forget(&spec.id).await.unwrap();
    run(&mut connection, spec).await;
    assert_eq!(node.text("once").await, "ran\nran\n");
    assert_eq!(fs::metadata(node.folder()).unwrap().permissions().mode() & 0o777, 0o700);
}

#[tokio::test]
async fn a_task_inherits_nothing() {
    let node = Node::new();
    // The supervisor itself starts with a stray descriptor, an ignored signal and a low limit.
    let mut launcher = crate::fixture::launcher();
    let wrapper = "exec 7</dev/zero; trap '' USR1; ulimit -Sn 100; exec \"$0\" \"$@\"";
    launcher
        .arguments
        .splice(0..0, ["-c".into(), wrapper.into(), launcher.program.clone().into()]);
    launcher.program = "/bin/sh".into();
    let lifetime = orch_supervisor::Lifetime::Independent;
    let mut connection = orch_supervisor::Supervisor::connect(&node.folder(), &launcher, lifetime)
        .await
        .unwrap();
    for index in 0..50 {
        connection
            .supervisor
            .start(program(&node, &format!("filler-{index}"), &["sleep", "60"]))
            .await
            .unwrap();
    }

    let zeros = "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n";
    let directory = format!("{}\n", node.path("").canonicalize().unwrap().display());
    for (id, command, wanted) in [
        ("environment", &["env"][..], "ONLY=this\n"),
        ("signals", &["grep", "-E", "SigBlk|SigIgn", "/proc/self/status"], zeros),
        ("descriptors", &["ls", "/proc/self/fd"], "0\n1\n2\n3\n"),
        ("stdin", &["readlink", "/proc/self/fd/0"], "/dev/null\n"),
        ("directory", &["pwd"], &directory),
        ("limit", &["sh", "-c", "ulimit -Sn"], "100\n"),
        (
            "session",
            &["sh", "-c", "set -- $(cat /proc/$$/stat); echo $(($6 - $$))"],
            "0\n",
        ),
    ] {
        let spec = TaskSpec {
            environment: [("ONLY".into(), "this".into())].into(),
            ..program(&node, id, command)
        };
        run(&mut connection, spec).await;
        assert_eq!(node.text(id).await, wanted, "{id}");
    }
}

#[tokio::test]
async fn a_failed_start_names_its_cause_and_leaves_nothing() {
    let node = Node::new();
    let mut connection = node.connect().await;
    node.touch("plain");
    node.touch("empty");
    fs::set_permissions(node.path("empty"), fs::Permissions::from_mode(0o755)).unwrap();
    std::os::unix::fs::symlink("/bin/sh", node.path("mine")).unwrap();
    let task = |command: &[&str]| program(&node, "task", command);
    let own_path = |spec| TaskSpec {
        environment: [("PATH".into(), "/nowhere:.".into())].into(),
        ..spec
    };
    for (spec, kind, mention) in [
        (task(&["no-such-program"]), StartErrorKind::NotFound, "no-such-program"),
        (own_path(task(&["sh"])), StartErrorKind::NotFound, "/nowhere"),
        (task(&["./plain"]), StartErrorKind::PermissionDenied, "./plain"),
        (task(&["./empty"]), StartErrorKind::BadFormat, "./empty"),
        (
            TaskSpec {
                working_directory: node.path("gone"),
                ..task(&["true"])
            },
            StartErrorKind::WorkingDirectory,
            "gone",
        ),
        (task(&[]), StartErrorKind::Invalid, "empty"),
        (task(&["echo", "a\0b"]), StartErrorKind::Invalid, "NUL"),
        (
            task(&["echo", &"x".repeat(3 << 20)]),
            StartErrorKind::Invalid,
            "too long",
        ),
        (task(&["echo", &"x".repeat(9 << 20)]), StartErrorKind::Invalid, "exceed"),
        (program(&node, "", &["true"]), StartErrorKind::Invalid, "id"),
    ] {
        let Err(CallError::Start(error)) = connection.supervisor.start(spec).await else {
            panic!("{mention}")
        };
        assert!(error.kind == kind && error.message.contains(mention), "{error:?}");
    }
    assert_eq!(
        run(&mut connection, own_path(task(&["mine", "-c", "exit 3"])))
            .await
            .outcome,
        Outcome::Exited(3)
    );
}

#[tokio::test]
async fn a_stop_signals_and_then_kills_even_with_the_agent_gone() {
    let node = Node::new();
    let connection = node.connect().await;
    let script = "trap 'echo $$ > hup' HUP; trap 'echo $$ > term' TERM; echo $$ > ready; while :; do sleep 0.01; done";
    let task = connection
        .supervisor
        .start(node.task("stubborn", script))
        .await
        .unwrap();
    node.pid_in("ready").await;
    connection
        .supervisor
        .signal(&task.id, "hup".parse().unwrap())
        .await
        .unwrap();
    node.pid_in("hup").await;
    assert!(matches!(
        connection.supervisor.forget(&task.id).await,
        Err(CallError::StillRunning)
    ));

    let patient = StopPolicy {
        signal: Signal::TERM,
        timeout: Duration::MAX,
    };
    connection.supervisor.stop(&task.id, patient).await.unwrap();
    node.pid_in("term").await;
    let asked = Instant::now();
    let timeout = Duration::from_millis(200);
    connection
        .supervisor
        .stop(&task.id, StopPolicy { timeout, ..patient })
        .await
        .unwrap();
    drop(connection);
    until("the kill", || !is_alive(task.pid)).await;
    assert!(asked.elapsed() >= timeout);

    let mut connection = node.connect().await;
    let exit = match connection.tasks[0].exit {
        Some(exit) => exit,
        None => next_exit(&mut connection).await.unwrap().1,
    };
    assert_eq!(
        (exit.outcome, exit.stopped_by),
        (Outcome::Signaled(Signal::KILL), Some(StoppedBy::Agent))
    );
    assert!(matches!(
        connection.supervisor.signal(&task.id, Signal::TERM).await,
        Err(CallError::NotRunning)
    ));
    assert!(matches!(
        connection.supervisor.stop(&TaskId::new("other"), patient).await,
        Err(CallError::UnknownTask)
    ));
}

#[tokio::test]
async fn an_exit_is_reported_only_when_the_descendants_are_gone() {
    let node = Node::new();
    let mut connection = node.connect().await;
    // `timeout` moves to a process group of its own.
    let script = "sleep 60 & echo $! > plain; timeout 60 sh -c 'echo $$ > moved; exec sleep 60' &
        until [ -s moved ]; do sleep 0.01; done; printf last";
    run(&mut connection, node.task("parent", script)).await;
    assert!(!is_alive(node.pid_in("plain").await) && !is_alive(node.pid_in("moved").await));
    assert_eq!(node.text("parent").await, "last");
}

#[tokio::test]
async fn a_daemon_that_holds_the_pipes_does_not_hold_up_the_exit() {
    let node = Node::new();
    let mut connection = node.connect().await;
    let script = "setsid sh -c 'echo $$ > daemon; exec sleep 60' & until [ -s daemon ]; do sleep 0.01; done";
    assert_eq!(
        run(&mut connection, node.task("parent", script)).await.outcome,
        Outcome::Exited(0)
    );
    connection.supervisor.shutdown(Duration::ZERO).await.unwrap();
    assert!(!is_alive(node.pid_in("daemon").await));
}
