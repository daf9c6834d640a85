use std::collections::BTreeSet;

use orch_supervisor::{LogSpec, Signal};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::*;
use crate::drivers::task_id;

/// An engine that agrees to everything, and notes what it is told to remove.
async fn serve(listener: tokio::net::UnixListener, removed: Arc<Mutex<BTreeSet<String>>>) {
    while let Ok((mut stream, _)) = listener.accept().await {
        let mut lines = BufReader::new(&mut stream).lines();
        let request = lines.next_line().await.unwrap().unwrap_or_default();
        while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
        let path = request
            .strip_prefix("DELETE ")
            .and_then(|rest| rest.split(['?', ' ']).next());
        removed
            .lock()
            .extend(path.and_then(|path| path.rsplit('/').next()).map(String::from));
        let body = r#"{"ApiVersion": "1.41"}"#;
        let answer = format!(
            "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(answer.as_bytes()).await.unwrap();
    }
}

#[tokio::test]
async fn an_attempt_that_was_given_up_is_removed_before_the_next() {
    let folder = tempfile::tempdir().unwrap();
    let allocation = Uid::random();
    let socket = folder.path().join("socket");
    let removed = Arc::default();
    let records = Records::open(&folder.path().join("containers"), "boot").unwrap().0;
    let engine = Arc::new(Engine::new(socket.clone(), Default::default()));
    let containers = Containers::new(engine.clone(), records, Vec::new());
    let ids = [("web", 0), ("web", 1), ("proxy", 0)].map(|(task, attempt)| task_id(allocation, task, attempt));
    for id in &ids {
        containers.adopt(Record {
            allocation,
            task: Task {
                id: id.clone(),
                attempt: 0,
                pid: 0,
                started_at: Timestamp::now(),
                exit: None,
            },
            container: None,
            shares_network: false,
            logs: LogSpec {
                directory: folder.path().into(),
                max_files: 1,
                max_file_bytes: 1,
            },
            stop: StopPolicy {
                signal: Signal::TERM,
                timeout: std::time::Duration::ZERO,
            },
            stopping: None,
        });
    }
    assert!(
        containers
            .remove_other_attempts(allocation, &ids[1])
            .await
            .unwrap_err()
            .is_transient()
    );
    assert!(containers.find(&ids[0]).is_some());

    tokio::spawn(serve(
        tokio::net::UnixListener::bind(socket).unwrap(),
        Arc::clone(&removed),
    ));
    assert!(engine.probe().await);
    containers.remove_other_attempts(allocation, &ids[1]).await.unwrap();
    assert_eq!(*removed.lock(), [name_of(&ids[0])].into());
    assert_eq!(ids.map(|id| containers.find(&id).is_some()), [false, true, true]);
}
