use std::io::{ErrorKind, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;

use orch_supervisor::{CallError, Outcome, Ports, Socket, TaskSpec};

use crate::fixture::*;

/// On an address of the test's own, where no other test can take the port meanwhile.
fn free_address(test: u8) -> SocketAddr {
    let [.., high, low] = std::process::id().to_be_bytes();
    let listener = TcpListener::bind(SocketAddr::from(([127, high, low, test], 0)));
    listener.unwrap().local_addr().unwrap()
}

fn listening(task: TaskSpec, owner: &str, addresses: &[SocketAddr]) -> TaskSpec {
    let sockets = addresses.iter().enumerate().map(|(index, &address)| Socket {
        name: format!("p{index}"),
        address,
    });
    let ports = Ports {
        owner: owner.into(),
        sockets: sockets.collect(),
        ..Ports::default()
    };
    TaskSpec {
        ports: Some(ports),
        ..task
    }
}

/// A copy of one of a task's descriptors.
fn descriptor_of(task: u32, number: i32) -> OwnedFd {
    let process = rustix::process::pidfd_open(pid(task), rustix::process::PidfdFlags::empty()).unwrap();
    rustix::process::pidfd_getfd(process, number, rustix::process::PidfdGetfdFlags::empty()).unwrap()
}

#[tokio::test]
async fn a_task_gets_its_sockets_as_from_systemd_and_commands_beside_it_do_not() {
    let node = Node::new();
    let mut connection = node.connect().await;
    // More than the supervisor has descriptors of its own, so that some lie where others are to go.
    let addresses = Vec::from_iter((100..130).map(free_address));
    let script = "echo $LISTEN_FDS ${LISTEN_FDNAMES%%:p2:*} >seen; echo $LISTEN_PID >pid; exec sleep 60";
    let mut spec = listening(node.task("server", script), "shop", &addresses);
    spec.environment.insert("LISTEN_PID".into(), "1".into());
    let task = connection.supervisor.start(spec).await.unwrap();
    assert_eq!(node.pid_in("pid").await, task.pid);
    assert_eq!(std::fs::read_to_string(node.path("seen")).unwrap(), "30 p0:p1\n");
    for (number, address) in (3..).zip(addresses) {
        let listener = TcpListener::from(descriptor_of(task.pid, number));
        assert_eq!(listener.local_addr().unwrap(), address);
    }

    let look = "echo ${LISTEN_FDS:-none}; ls -l /proc/$$/fd | grep -c socket:";
    let mut beside = std::process::Command::new("/bin/sh");
    let context = connection.supervisor.describe(&task.id).await.unwrap();
    context.apply(beside.args(["-c", look]), None, false).unwrap();
    assert_eq!(beside.output().unwrap().stdout, b"none\n0\n");
    run(&mut connection, node.task("other", look)).await;
    assert_eq!(node.text("other").await, "none\n0\n");
}

#[tokio::test]
async fn waiting_connections_pass_to_the_same_owner_and_to_no_other() {
    let node = Node::new();
    let mut connection = node.connect().await;
    let address = free_address(2);
    let server = |id, owner| listening(node.task(id, "exec sleep 60"), owner, &[address]);
    let first = connection.supervisor.start(server("first", "shop")).await.unwrap();
    let refusal = connection.supervisor.start(server("rival", "blog")).await.unwrap_err();
    assert!(refusal.to_string().starts_with(&format!("cannot listen on {address}")));

    // As some servers do when they stop. The copy stands for a process that has escaped its task.
    let escaped = descriptor_of(first.pid, 3);
    rustix::io::ioctl_fionbio(&escaped, true).unwrap();
    rustix::net::shutdown(&escaped, rustix::net::Shutdown::Both).unwrap();
    kill(first.pid, rustix::process::Signal::KILL);
    next_exit(&mut connection).await.unwrap();
    let waiting = TcpStream::connect(address).unwrap();

    // Neither an agent that goes nor a start that fails costs the connection.
    connection.supervisor.forget(&first.id).await.unwrap();
    drop(connection);
    let mut connection = node.connect().await;
    let missing = TaskSpec {
        command: vec!["/missing".into()],
        ..server("missing", "shop")
    };
    assert!(matches!(
        connection.supervisor.start(missing).await,
        Err(CallError::Start(_))
    ));
    let second = connection.supervisor.start(server("second", "shop")).await.unwrap();
    let inherited = TcpListener::from(descriptor_of(second.pid, 3));
    assert!(
        !rustix::fs::fcntl_getfl(&inherited)
            .unwrap()
            .contains(rustix::fs::OFlags::NONBLOCK)
    );
    inherited.set_nonblocking(true).unwrap();
    assert_eq!(inherited.accept().unwrap().1, waiting.local_addr().unwrap());

    kill(second.pid, rustix::process::Signal::KILL);
    next_exit(&mut connection).await.unwrap();
    let mut waiting = TcpStream::connect(address).unwrap();
    waiting.set_read_timeout(Some(DEADLINE)).unwrap();
    connection.supervisor.start(server("stranger", "blog")).await.unwrap();
    assert_eq!(waiting.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    TcpStream::connect(address).unwrap();
}

#[tokio::test]
async fn an_idle_socket_gives_way_to_a_task_that_binds_its_port() {
    let node = Node::new();
    let mut connection = node.connect().await;
    let [needed, other] = [3, 4].map(free_address);
    let exit = run(
        &mut connection,
        listening(node.task("old", ""), "shop", &[needed, other]),
    )
    .await;
    assert_eq!(exit.outcome, Outcome::Exited(0));
    assert_eq!(TcpListener::bind(needed).unwrap_err().kind(), ErrorKind::AddrInUse);

    let mut new = listening(node.task("new", ""), "shop", &[]);
    new.ports.as_mut().unwrap().bound_by_task = vec![(std::net::Ipv6Addr::UNSPECIFIED, needed.port()).into()];
    run(&mut connection, new).await;
    TcpListener::bind(needed).unwrap();
    TcpStream::connect(other).unwrap();
}
