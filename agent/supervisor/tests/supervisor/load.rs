//! Run with `--nocapture` to see the figures.

use std::fs;
use std::time::{Duration, Instant};

use orch_supervisor::{StopPolicy, TaskSpec};

use crate::fixture::{Node, next_exit, run};

fn private_kibibytes(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[tokio::test]
async fn many_tasks_cost_little_memory_and_leak_nothing() {
    const COUNT: u64 = 500;
    let node = Node::new();
    let began = Instant::now();
    let mut connection = node.connect().await;
    println!("cold connect: {:?}", began.elapsed());
    let supervisor = connection.supervisor.clone();
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", supervisor.pid())).unwrap().count();
    let idle_descriptors = descriptors();
    let idle_memory = private_kibibytes(supervisor.pid());

    let began = Instant::now();
    let sleeper = |index: u64| TaskSpec {
        command: vec!["sleep".into(), "60".into()],
        ..node.task(&index.to_string(), "")
    };
    let tasks = futures::future::try_join_all((0..COUNT).map(|index| supervisor.start(sleeper(index))))
        .await
        .unwrap();
    let growth = private_kibibytes(supervisor.pid()) - idle_memory;
    println!(
        "{COUNT} starts: {:?}; memory: {idle_memory} KiB idle, {growth} KiB more",
        began.elapsed()
    );
    assert!(growth / COUNT < 10);

    for task in &tasks {
        supervisor.stop(&task.id, StopPolicy::default()).await.unwrap();
    }
    for _ in &tasks {
        supervisor
            .forget(&next_exit(&mut connection).await.unwrap().0)
            .await
            .unwrap();
    }
    assert_eq!(descriptors(), idle_descriptors);
    assert!(node.connect().await.tasks.is_empty());
}

#[tokio::test]
async fn chatty_tasks_starve_neither_a_neighbour_nor_the_agent() {
    let node = Node::new();
    let mut connection = node.connect().await;
    for index in 0..8 {
        let mut spec = node.task(
            &format!("chatty-{index}"),
            "exec yes a line of a length that logs commonly have",
        );
        spec.logs.max_files = 2;
        spec.logs.max_file_bytes = 1 << 20;
        connection.supervisor.start(spec).await.unwrap();
    }
    let began = Instant::now();
    run(&mut connection, node.task("quiet", "echo heard")).await;
    println!("start to exit beside 8 floods: {:?}", began.elapsed());
    assert_eq!(node.text("quiet").await, "heard\n");
    connection.supervisor.shutdown(Duration::from_secs(5)).await.unwrap();
}
