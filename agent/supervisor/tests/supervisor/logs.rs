use std::fs;

use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use orch_supervisor::{LogError, LogOptions, Outcome, TaskId, TaskSpec, read_logs};
use rustix::process::{Resource, Rlimit};

use crate::fixture::{DEADLINE, Node, await_file, next_exit, pid, run};

fn numbers(range: std::ops::RangeInclusive<u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

fn tail(lines: u64) -> LogOptions {
    LogOptions {
        tail_lines: Some(lines),
        ..LogOptions::default()
    }
}

fn follow() -> LogOptions {
    LogOptions {
        follow: true,
        ..LogOptions::default()
    }
}

#[tokio::test]
async fn output_comes_back_byte_for_byte() {
    let node = Node::new();
    let mut connection = node.connect().await;
    let last_lines = [&[b'x'; 1 << 20][..], b"\n\n \r\n\xff\xfe unfinished"].concat();
    let content = [
        (0..=255).cycle().take(100_000).collect(),
        vec![b'\n'],
        last_lines.clone(),
    ]
    .concat();
    fs::write(node.path("content"), &content).unwrap();
    let mut spec = node.task("cat", "cat content >&2");
    spec.logs.max_files = 100;
    spec.logs.max_file_bytes = 100_000;
    run(&mut connection, spec).await;
    assert!(node.read("cat", LogOptions::default()).await.unwrap() == content);
    assert!(node.read("cat", tail(4)).await.unwrap() == last_lines);
}

#[tokio::test]
async fn options_select_what_is_read() {
    let node = Node::new();
    let mut connection = node.connect().await;
    let all = LogOptions::default;
    let previous = || LogOptions {
        previous: true,
        ..all()
    };
    let attempt = |attempt, script| TaskSpec {
        id: TaskId::new(script),
        attempt,
        ..node.task("task", script)
    };
    assert_eq!(node.text("task").await, "");
    run(&mut connection, attempt(1, "seq 1 2")).await;
    assert!(matches!(
        node.read("task", previous()).await,
        Err(LogError::NoPreviousAttempt)
    ));
    let since = Some(Timestamp::now());
    run(&mut connection, attempt(2, "seq 3 5")).await;
    run(&mut connection, attempt(3, "true")).await;

    for (options, wanted) in [
        (all(), "1\n2\n3\n4\n5\n"),
        (tail(0), ""),
        (tail(4), "2\n3\n4\n5\n"),
        (tail(9), "1\n2\n3\n4\n5\n"),
        (previous(), "3\n4\n5\n"),
        (
            LogOptions {
                previous: true,
                ..tail(1)
            },
            "5\n",
        ),
        (
            LogOptions {
                previous: true,
                ..tail(9)
            },
            "3\n4\n5\n",
        ),
        (LogOptions { since, ..all() }, "3\n4\n5\n"),
        (
            LogOptions {
                limit_bytes: Some(3),
                ..follow()
            },
            "1\n2",
        ),
    ] {
        assert_eq!(
            node.read("task", options.clone()).await.unwrap(),
            wanted.as_bytes(),
            "{options:?}"
        );
    }
    let stamped = node
        .read(
            "task",
            LogOptions {
                timestamps: true,
                ..tail(1)
            },
        )
        .await
        .unwrap();
    let (time, line) = str::from_utf8(&stamped).unwrap().split_once(' ').unwrap();
    assert!(time.parse().ok() > since && line == "5\n");
}

#[tokio::test]
async fn a_follower_crosses_rotations_and_ends_with_the_task() {
    let node = Node::new();
    let mut connection = node.connect().await;
    let mut spec = node.task("task", &format!("printf 'prompt '; {}; seq 20000", await_file("go")));
    spec.logs.max_files = 1000;
    spec.logs.max_file_bytes = 10_000;
    let supervisor = connection.supervisor.clone();
    let mut stream = read_logs(spec.logs.directory.clone(), follow(), async move {
        next_exit(&mut connection).await;
    });
    supervisor.start(spec).await.unwrap();
    assert_eq!(stream.next().await.unwrap().unwrap(), "prompt ");
    node.touch("go");
    assert!(stream.map_ok(Vec::from).try_concat().await.unwrap() == numbers(1..=20_000).as_bytes());
}

#[tokio::test]
async fn rotation_keeps_its_limits_and_tells_a_slow_follower() {
    let node = Node::new();
    let mut connection = node.connect().await;
    let mut spec = node.task("task", &format!("echo first; {}; seq 20000", await_file("go")));
    spec.logs.max_files = 3;
    spec.logs.max_file_bytes = 4096;
    let directory = spec.logs.directory.clone();
    connection.supervisor.start(spec).await.unwrap();
    let mut stream = read_logs(directory.clone(), follow(), async move {
        next_exit(&mut connection).await;
    });
    assert_eq!(stream.next().await.unwrap().unwrap(), "first\n");
    node.touch("go");
    crate::fixture::until("the first file to go", || {
        !directory.join("1.log").exists() && !directory.join("2.log").exists()
    })
    .await;
    let rest = String::from_utf8(stream.map_ok(Vec::from).try_concat().await.unwrap()).unwrap();
    assert!(rest.contains("\n[orch] some output was rotated away") && rest.ends_with("\n20000\n"));

    let sizes: Vec<_> = fs::read_dir(&directory)
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().len())
        .collect();
    assert!(sizes.len() == 3 && sizes.iter().all(|size| *size <= 4096), "{sizes:?}");
    assert_eq!(
        node.read("task", tail(150)).await.unwrap(),
        numbers(19_851..=20_000).as_bytes()
    );
}

#[tokio::test]
async fn output_that_cannot_be_stored_is_dropped_and_counted() {
    let node = Node::new();
    let mut connection = node.connect().await;
    let script = format!(
        "{}; seq 100000; echo $$ > written; {}; echo end",
        await_file("full"),
        await_file("free")
    );
    connection.supervisor.start(node.task("task", &script)).await.unwrap();
    // A limit on file size fails writes halfway, as a full disk does, and needs no root.
    let supervisor = Some(pid(connection.supervisor.pid()));
    let usual = rustix::process::getrlimit(Resource::Fsize);
    rustix::process::prlimit(
        supervisor,
        Resource::Fsize,
        Rlimit {
            current: Some(50_000),
            ..usual
        },
    )
    .unwrap();
    node.touch("full");
    node.pid_in("written").await;
    rustix::process::prlimit(supervisor, Resource::Fsize, usual).unwrap();
    node.touch("free");

    let (_, exit) = next_exit(&mut connection).await.unwrap();
    assert_eq!(exit.outcome, Outcome::Exited(0));
    let text = node.text("task").await;
    let (notes, kept): (Vec<_>, Vec<_>) = text.split_inclusive('\n').partition(|line| line.starts_with("[orch]"));
    let noted: u64 = notes
        .iter()
        .map(|note| note.split(' ').nth(1).unwrap().parse::<u64>().unwrap())
        .sum();
    assert!(noted > 0 && noted == exit.dropped_log_bytes && text.ends_with("end\n"));
    // The reader adds a newline where a note interrupts a line.
    let accounted = kept.concat().len() + noted as usize - numbers(1..=100_000).len() - "end\n".len();
    assert!(accounted <= notes.len());
}

#[tokio::test]
async fn a_torn_file_is_read_up_to_the_tear_and_a_newer_format_is_refused() {
    let node = Node::new();
    let mut connection = node.connect().await;
    let directory = node.path("logs/task");
    fs::create_dir_all(&directory).unwrap();
    fs::write(
        directory.join("1.log"),
        "orch-log 1\n2031-05-04T10:00:00.000000000Z 0 out F whole\n2031-05",
    )
    .unwrap();
    run(&mut connection, node.task("task", "echo next")).await;
    assert_eq!(
        tokio::time::timeout(DEADLINE, node.text("task")).await.unwrap(),
        "whole\nnext\n"
    );
    fs::write(directory.join("3.log"), "orch-log 2\n").unwrap();
    assert!(matches!(
        node.read("task", LogOptions::default()).await,
        Err(LogError::Format(_))
    ));
}
