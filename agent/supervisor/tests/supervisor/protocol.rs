use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use orch_supervisor::{ConnectError, Launcher, Lifetime, Supervisor};
use serde_json::{Value, json};

use crate::fixture::{Node, is_alive, launcher};

fn ask(stream: &mut UnixStream, line: &str) -> Value {
    writeln!(stream, "{line}").unwrap();
    let mut answer = String::new();
    BufReader::new(stream).read_line(&mut answer).unwrap();
    serde_json::from_str(&answer).unwrap()
}

#[tokio::test]
async fn a_newer_or_garbled_agent_harms_nothing() {
    let node = Node::new();
    let connection = node.try_connect(Lifetime::TiedToAgent).await.unwrap();
    let task = connection
        .supervisor
        .start(node.task("sleeper", "exec sleep 60"))
        .await
        .unwrap();
    for hello in [r#"{"version":2,"lifetime":"independent"}"#, "nonsense"] {
        assert_eq!(
            ask(&mut node.socket().unwrap(), hello),
            json!({"version": 1, "type": "incompatible"})
        );
    }
    assert_eq!(
        connection.supervisor.start(node.task("sleeper", "")).await.unwrap(),
        task
    );
    assert!(is_alive(task.pid));
}

#[tokio::test]
async fn unknown_fields_are_ignored_and_unknown_requests_refused() {
    let node = Node::new();
    let _connection = node.connect().await;
    let stream = &mut node.socket().unwrap();
    assert_eq!(
        ask(stream, r#"{"version":1,"lifetime":"independent","new":1}"#)["type"],
        "welcome"
    );
    let refused = ask(stream, r#"{"call":1,"request":{"type":"teleport"}}"#);
    assert_eq!(refused["result"], json!({"Err": {"type": "unsupported"}}));
    let done = ask(
        stream,
        r#"{"call":2,"new":[],"request":{"type":"forget","id":"a","new":true}}"#,
    );
    assert_eq!(done, json!({"type": "reply", "call": 2, "result": {"Ok": null}}));
}

#[tokio::test]
async fn a_supervisor_of_another_version_is_a_clear_error() {
    let node = Node::new();
    let listener = UnixListener::bind(node.path("socket")).unwrap();
    let other = std::thread::spawn(move || ask(&mut listener.accept().unwrap().0, r#"{"version":2,"shape":"new"}"#));
    let outcome = Supervisor::connect(&node.path(""), &launcher(), Lifetime::Independent).await;
    assert!(matches!(
        outcome,
        Err(ConnectError::Version {
            agent: 1,
            supervisor: 2
        })
    ));
    other.join().unwrap();
}

#[tokio::test]
async fn a_supervisor_that_cannot_start_says_why() {
    let node = Node::new();
    let failing = Launcher {
        program: "/bin/sh".into(),
        arguments: vec!["-c".into(), "echo no luck >&2".into()],
        socket: None,
    };
    let outcome = Supervisor::connect(&node.folder(), &failing, Lifetime::Independent).await;
    assert!(matches!(outcome, Err(ConnectError::Exited { output }) if output == "no luck"));
}
