//! Ports whose socket the node holds.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use orch_api::Phase;
use rustix::process::Signal;
use tokio::sync::watch;

use super::*;

/// Answers with its version and its pid. It is slow to start, and ends only between two connections.
const SERVER: &str = r#"
import os, select, signal, socket, sys, time
assert (os.environ["LISTEN_PID"], os.environ["LISTEN_FDS"]) == (str(os.getpid()), "1")
assert os.environ["LISTEN_FDNAMES"] == "web" and os.getuid() != 0
endings = {signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, endings)
time.sleep(0.3)
listener = socket.socket(fileno=3)
deadline = time.monotonic() + 900
while not signal.sigpending() and time.monotonic() < deadline:
    if select.select([listener], [], [], 0.02)[0]:
        with listener.accept()[0] as client:
            client.sendall(f"{sys.argv[1]} {os.getpid()}".encode())
os.abort() if signal.SIGUSR1 in signal.sigpending() else sys.exit()
"#;

#[derive(Clone, Debug, PartialEq)]
struct Answer {
    version: String,
    pid: u32,
}

fn server(cluster: &Cluster, address: SocketAddr, version: &str) -> Job {
    let script = format!("ulimit -c 0; exec python3 -c '{SERVER}' {version}");
    let before = task(
        cluster,
        "before",
        "! test -S /proc/$$/fd/3",
        json!({"lifecycle": "prestart"}),
    );
    let group = json!({
        "ports": [{"name": "web", "static": address.port(), "socket": true}],
        "restart": {"delay": "200ms"},
        "update": {"minHealthyTime": "200ms"},
        "tasks": [task(cluster, "main", &script, json!({})), before],
    });
    job("front", "system", group)
}

fn ask(address: SocketAddr) -> io::Result<Answer> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    let mut text = String::new();
    stream.read_to_string(&mut text)?;
    let (version, pid) = text.split_once(' ').ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(Answer {
        version: version.into(),
        pid: pid.parse().unwrap(),
    })
}

/// The latest answer to a client that connects again and again, until it fails or this is dropped.
struct Caller(watch::Receiver<Result<Answer, Arc<io::Error>>>);

impl Caller {
    fn start(address: SocketAddr, first: Answer) -> Self {
        let (sender, latest) = watch::channel(Ok(first));
        std::thread::spawn(move || {
            while sender.send(ask(address).map_err(Arc::new)).is_ok() && sender.borrow().is_ok() {
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        Self(latest)
    }

    async fn hears(&self, what: &str, holds: impl Fn(&Answer) -> bool) -> Answer {
        eventually(what, async || Some(self.0.borrow().clone().expect(what)).filter(&holds)).await
    }
}

#[tokio::test]
#[ignore = "needs python3"]
async fn no_connection_is_refused_through_a_crash_a_rollout_and_a_killed_agent() {
    let mut cluster = Cluster::with_agents(1).await;
    let address = Site::Loopback.listen_address(0);
    cluster.admin.create(&server(&cluster, address, "one")).await.unwrap();
    let first = eventually("it answers", async || ask(address).ok()).await;
    let caller = Caller::start(address, first.clone());

    send_signal(first.pid, Signal::USR1);
    let second = caller.hears("it has restarted", |it| it.pid != first.pid).await;

    cluster.agents[0].kill();
    send_signal(second.pid, Signal::USR1);
    until("it has crashed with no agent", async || !is_alive(second.pid)).await;
    cluster.agents[0].start();
    caller
        .hears("the new agent has restarted it", |it| it.pid != second.pid)
        .await;

    let file = cluster.sandbox.path("two.json");
    std::fs::write(&file, json!(server(&cluster, address, "two")).to_string()).unwrap();
    cluster.orchctl(&["apply", "-f", &file]).await;
    caller.hears("it is replaced", |it| it.version == "two").await;
    drop(caller);

    clear_away(&cluster, &["front"]).await;
    let ended = Instant::now();
    until("the port is free", async || TcpListener::bind(address).is_ok()).await;
    assert!(ended.elapsed() < Duration::from_secs(20));
}

#[tokio::test]
async fn a_port_is_named_if_taken_and_given_up_for_a_task_that_binds_it() {
    let cluster = Cluster::with_agents(1).await;
    let address = Site::Loopback.listen_address(0);
    let idler = |name, socket: bool| {
        let group = json!({
            "ports": [{"name": "web", "static": address.port(), "socket": socket}],
            "restart": {"attempts": 1000, "delay": "200ms"},
            "tasks": [task(&cluster, "main", "idle", json!({}))],
        });
        job(name, "system", group)
    };
    let runs = |it: &Allocation| it.status.phase == Phase::Running && it.status.ready;
    let taken = TcpListener::bind(address).unwrap();
    cluster.admin.create(&idler("held", true)).await.unwrap();
    let cause = format!(":{}: Address already in use", address.port());
    turns(&cluster, "held", "refused", |it| {
        json!(it.status).to_string().contains(&cause)
    })
    .await;
    drop(taken);
    until("the node listens", async || TcpStream::connect(address).is_ok()).await;

    clear_away(&cluster, &["held"]).await;
    TcpStream::connect(address).unwrap();
    cluster.admin.create(&idler("plain", false)).await.unwrap();
    turns(&cluster, "plain", "running", runs).await;
    TcpListener::bind(address).unwrap();
}
