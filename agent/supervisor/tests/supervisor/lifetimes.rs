use std::fs;
use std::process::Child;
use std::time::Duration;

use orch_supervisor::{CallError, ConnectError, Connection, Lifetime, Outcome, StoppedBy, TaskId};
use rustix::process::Signal;

use crate::fixture::{Node, await_file, is_alive, kill, next_exit, pid, run, until};

fn kill_agent(mut agent: Child) {
    rustix::process::kill_process_group(pid(agent.id()), Signal::KILL).unwrap();
    agent.wait().unwrap();
}

async fn kill_supervisor(mut connection: Connection) {
    kill(connection.supervisor.pid(), Signal::KILL);
    assert!(next_exit(&mut connection).await.is_none());
    assert!(matches!(
        connection.supervisor.forget(&TaskId::new("any")).await,
        Err(CallError::Disconnected)
    ));
}

#[tokio::test]
async fn killing_the_agent_loses_no_task_line_or_exit_code() {
    let node = Node::new();
    let script = format!("echo $$ > task; echo before; {}; seq 50000; exit 9", await_file("go"));
    let agent = node.spawn_agent("as-independent-agent", &script);
    let supervisor = node.pid_in("supervisor").await;
    let task = node.pid_in("task").await;
    kill_agent(agent);

    let connection = node.connect().await;
    assert_eq!(connection.supervisor.pid(), supervisor);
    assert_eq!((connection.tasks[0].pid, connection.tasks[0].exit), (task, None));
    drop(connection);
    node.touch("go");
    until("the task to be reaped", || {
        !fs::exists(format!("/proc/{task}")).unwrap()
    })
    .await;

    let mut connection = node.connect().await;
    let exit = match connection.tasks[0].exit {
        Some(exit) => exit,
        None => next_exit(&mut connection).await.unwrap().1,
    };
    assert_eq!(exit.outcome, Outcome::Exited(9));
    assert_eq!(node.text("main").await.lines().count(), 50_001);

    connection.supervisor.forget(&TaskId::new("main")).await.unwrap();
    drop(connection);
    until("the idle supervisor to exit", || !is_alive(supervisor)).await;
}

#[tokio::test]
async fn a_tied_supervisor_leaves_no_process_when_its_agent_is_killed() {
    let node = Node::new();
    let script = "setsid sh -c 'setsid sleep 60 & echo $! > grandchild; echo $$ > daemon; wait' >/dev/null 2>&1 &
        echo $$ > task; sleep 60";
    let agent = node.spawn_agent("as-tied-agent", script);
    let supervisor = node.pid_in("supervisor").await;
    let others = [
        node.pid_in("task").await,
        node.pid_in("daemon").await,
        node.pid_in("grandchild").await,
    ];
    kill_agent(agent);

    // The next agent waits for the clean-up.
    let connection = node.try_connect(Lifetime::TiedToAgent).await.unwrap();
    assert!(!others.into_iter().any(is_alive));
    assert_eq!(
        connection.tasks[0].exit.unwrap().stopped_by,
        Some(StoppedBy::Supervisor)
    );
    until("the supervisor to exit", || !is_alive(supervisor)).await;
}

#[tokio::test]
async fn sigterm_stops_the_tasks_and_ends_the_supervisor() {
    let node = Node::new();
    let mut connection = node.connect().await;
    connection
        .supervisor
        .start(node.task("sleeper", "exec sleep 60"))
        .await
        .unwrap();
    kill(connection.supervisor.pid(), Signal::TERM);
    let (_, exit) = next_exit(&mut connection).await.unwrap();
    assert_eq!(exit.outcome, Outcome::Signaled(orch_supervisor::Signal::TERM));
    assert!(next_exit(&mut connection).await.is_none());
}

#[tokio::test]
async fn a_successor_ends_orphans_before_their_ids_are_free() {
    let node = Node::new();
    let mut connection = node.connect().await;
    let finished = run(&mut connection, node.task("finished", "exit 4")).await;
    let script = format!(
        "exec 2>&-; trap 'echo leaving; echo $$ > term' TERM; echo $$ > ready; {}",
        await_file("go")
    );
    let mut spec = node.task("orphan", &script);
    spec.stop.timeout = Duration::from_secs(60);
    let orphan = connection.supervisor.start(spec.clone()).await.unwrap();
    node.pid_in("ready").await;
    kill_supervisor(connection).await;

    let mut connection = node.connect().await;
    assert!(connection.tasks.contains(&orphan));
    assert!(connection.tasks.iter().any(|task| task.exit == Some(finished)));
    assert_eq!(connection.supervisor.start(spec).await.unwrap(), orphan);
    node.pid_in("term").await;
    node.touch("go");
    let (id, exit) = next_exit(&mut connection).await.unwrap();
    assert_eq!(
        (id, exit.outcome, exit.stopped_by),
        (orphan.id, Outcome::Lost, Some(StoppedBy::Supervisor))
    );
    assert!(!is_alive(orphan.pid));
    assert_eq!(node.text("orphan").await, "leaving\n");
}

#[tokio::test]
async fn a_successor_finds_descendants_whose_leader_is_gone() {
    let node = Node::new();
    let connection = node.connect().await;
    let task = connection
        .supervisor
        .start(node.task("leader", "sleep 60 & echo $! > child; wait"))
        .await
        .unwrap();
    let child = node.pid_in("child").await;
    kill_supervisor(connection).await;
    kill(task.pid, Signal::KILL);
    until("the leader to die", || !is_alive(task.pid)).await;

    let _connection = node.connect().await;
    until("the child to be killed", || !is_alive(child)).await;
}

#[tokio::test]
async fn a_process_that_only_shares_a_recorded_pid_is_left_alone() {
    for (case, field, listed) in [
        ("after a reboot", "\"boot_id\":\"", 0),
        ("pid reused", "\"start_ticks\":", 1),
    ] {
        let node = Node::new();
        let connection = node.connect().await;
        let bystander = connection
            .supervisor
            .start(node.task("task", "exec sleep 60"))
            .await
            .unwrap()
            .pid;
        kill_supervisor(connection).await;
        let path = node.folder().join("tasks");
        let mut table = fs::read(&path).unwrap();
        let index = String::from_utf8_lossy(&table).find(field).unwrap() + field.len();
        table[index] = if table[index] == b'1' { b'2' } else { b'1' };
        fs::write(&path, table).unwrap();

        let connection = node.connect().await;
        connection.supervisor.shutdown(Duration::ZERO).await.unwrap();
        let survived = is_alive(bystander);
        kill(bystander, Signal::KILL);
        assert!(survived, "{case}");
        assert_eq!(connection.tasks.len(), listed, "{case}");
        assert!(
            connection
                .tasks
                .iter()
                .all(|task| task.exit.unwrap().outcome == Outcome::Lost),
            "{case}"
        );
    }
}

#[tokio::test]
async fn a_folder_has_one_supervisor_and_one_agent() {
    let node = Node::new();
    let mut first = node.connect().await;
    let output = node.command("as-supervisor").arg(node.folder()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("already serves"));
    assert!(matches!(
        node.try_connect(Lifetime::TiedToAgent).await,
        Err(ConnectError::Independent)
    ));

    let second = node.connect().await;
    assert_eq!(second.supervisor.pid(), first.supervisor.pid());
    assert!(next_exit(&mut first).await.is_none());
}

#[tokio::test]
async fn a_successor_lets_work_finish_that_runs_to_completion() {
    let node = Node::new();
    let connection = node.connect().await;
    let script = format!(
        "trap 'echo $$ > hup' HUP; echo $$ > ready; {}; echo unread; echo $$ > wrote; {}; echo read; exit 3",
        await_file("killed"),
        await_file("go")
    );
    let work = |id, script| orch_supervisor::TaskSpec {
        runs_to_completion: true,
        ..node.task(id, script)
    };
    let task = connection.supervisor.start(work("work", &script)).await.unwrap();
    let unseen = connection
        .supervisor
        .start(work("unseen", &await_file("killed")))
        .await
        .unwrap();
    node.pid_in("ready").await;
    kill_supervisor(connection).await;
    node.touch("killed");
    node.pid_in("wrote").await;
    until("the other to end", || !is_alive(unseen.pid)).await;

    let mut connection = node.connect().await;
    connection
        .supervisor
        .signal(&task.id, "HUP".parse().unwrap())
        .await
        .unwrap();
    node.pid_in("hup").await;
    node.touch("go");
    let mut exits = Vec::from_iter(
        connection
            .tasks
            .iter()
            .filter_map(|task| Some((task.id.clone(), task.exit?))),
    );
    while exits.len() < 2 {
        exits.extend(next_exit(&mut connection).await);
    }
    exits.sort_by_key(|(id, _)| id.clone());
    let ends = Vec::from_iter(
        exits
            .iter()
            .map(|(_, exit)| (exit.outcome, exit.stopped_by, exit.is_unseen)),
    );
    // Yama lets only root trace what is not its own child.
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let may_trace = scope.trim() <= if rustix::process::geteuid().is_root() { "2" } else { "0" };
    let last = if may_trace {
        (Outcome::Exited(3), None, false)
    } else {
        (Outcome::Lost, None, true)
    };
    assert_eq!(ends, [(Outcome::Lost, None, true), last]);
    assert_eq!(node.text("work").await, "unread\nread\n");
}
