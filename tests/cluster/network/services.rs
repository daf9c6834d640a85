//! Names, addresses and ports.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::{TcpStream, UdpSocket};
use std::time::Duration;

use orch_api::Allocation;

use super::*;

#[tokio::test]
#[ignore = "needs root, nftables and busybox-static"]
async fn any_task_reaches_any_service_by_its_name_and_nothing_is_left() {
    let lab = Lab::start(3).await;
    let before = lab.traces_on(1).await;
    // They run before there is any service, and so any router.
    lab.apply(&[on_node(idler("plain"), 1)]).await;
    assert!(!lab.traces_on(1).await.contains("orch0"));

    let spread = json!({"count": 3, "distinctNodes": true});
    let own = json!({"ports": [{"name": "http", "containerPort": 8080, "publish": false}]});
    let jobs = [
        with(with(apart(web("inner")), spread.clone()), own),
        with(web("outer"), spread),
        on_node(apart(idler("networked")), 1),
    ];
    lab.apply(&jobs).await;
    for (service, url) in [("inner", "inner:8080"), ("outer", "outer.default.orch.internal")] {
        let all = BTreeSet::from_iter(
            lab.instances(service)
                .await
                .into_iter()
                .map(|one| one.metadata.name.to_string()),
        );
        // An instance is also sent to itself.
        for client in ["plain", "networked", service] {
            until(&format!("{client} has reached all of {service}"), async || {
                let pages = lab
                    .exec(
                        client,
                        &format!("for i in $(seq 20); do wget -qO- http://{url} || exit; done"),
                    )
                    .await;
                pages.is_ok_and(|pages| BTreeSet::from_iter(pages.lines().map(String::from)) == all)
            })
            .await;
            assert_eq!(
                lab.exec(client, &format!("wget -qO- http://{url}/large | wc -c"))
                    .await
                    .unwrap(),
                "3000000"
            );
        }
    }
    for (index, instance) in lab.instances("inner").await.iter().enumerate() {
        assert!(instance.spec.ports.is_empty());
        assert_eq!(
            lab.fetch("plain", &format!("main-{index}.inner:8080")).await.unwrap(),
            instance.metadata.name
        );
    }
    let address = lab.resolve("networked", "inner.default").await;
    assert_eq!(lab.resolve("outer", "inner.default").await, address);

    lab.cluster.orchctl(&["scale", "inner", "0"]).await;
    let client = pid_of(&lab.instance("networked").await);
    until("it refuses connections", async || {
        let outcome = within_network(client, || {
            TcpStream::connect_timeout(&(address, 8080).into(), seconds(1))
        });
        outcome.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    })
    .await;
    assert_eq!(lab.resolve("networked", "inner.default").await, address);

    lab.cluster
        .orchctl(&["delete", "job", "inner", "outer", "networked"])
        .await;
    until("the task has the machine's resolver again", async || {
        lab.exec("plain", "cat /etc/resolv.conf").await.unwrap() == "nameserver 127.0.0.1"
    })
    .await;
    lab.cluster.orchctl(&["delete", "job", "plain"]).await;
    until("nothing is left", async || lab.traces_on(1).await == before).await;
}

fn socket_in(allocation: &Allocation, port: u16) -> UdpSocket {
    let socket = within_network(pid_of(allocation), || UdpSocket::bind(("0.0.0.0", port))).unwrap();
    socket.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
    socket
}

#[tokio::test]
#[ignore = "needs root, nftables and busybox-static"]
async fn datagrams_from_one_port_follow_their_service() {
    let lab = Lab::start(2).await;
    let port = json!({"name": "stats", "containerPort": 8125, "protocols": ["udp"]});
    let group = json!({"ports": [port], "services": [{"name": "stats", "port": "stats"}]});
    let collector = |name| on_node(with(apart(idler(name)), group.clone()), 1);
    lab.submit(&[collector("first"), on_node(apart(idler("client")), 0)])
        .await;
    let client = socket_in(&lab.instance("client").await, 4000);
    let service = (lab.resolve("client", "stats.default").await, 8125);
    let is_answered_by = async |server: &UdpSocket| {
        until("a datagram is answered", async || {
            let _ = client.send_to(&[7; 4000], service);
            let Ok((4000, from)) = server.recv_from(&mut [0; 5000]) else {
                return false;
            };
            server.send_to(b"pong", from).unwrap();
            client
                .recv_from(&mut [0; 8])
                .is_ok_and(|answer| answer == (4, service.into()))
        })
        .await;
    };
    is_answered_by(&socket_in(&lab.instance("first").await, 8125)).await;

    lab.submit(&[collector("second")]).await;
    let second = socket_in(&lab.instance("second").await, 8125);
    lab.cluster.orchctl(&["delete", "job", "first"]).await;
    is_answered_by(&second).await;
}

#[tokio::test]
#[ignore = "needs root, nftables and busybox-static"]
async fn a_published_port_is_reached_from_everywhere_and_takes_none_that_is_in_use() {
    let mut lab = Lab::start(1).await;
    let at = |number: u16| json!({"ports": [{"name": "http", "static": number, "containerPort": 80}]});
    lab.apply(&[with(apart(web("shop")), at(8080)), apart(idler("client"))])
        .await;
    let name = lab.instance("shop").await.metadata.name;
    let from_outside = async || {
        let stream = tokio::net::TcpStream::connect("10.0.0.2:8080").await.unwrap();
        assert_eq!(http_get(stream, "/").await.1.lines().last(), Some(&*name));
    };
    from_outside().await;
    assert_eq!(lab.on_host(0, "busybox wget -qO- 10.0.0.2:8080").await.trim(), name);
    for client in ["client", "shop"] {
        assert_eq!(lab.fetch(client, "10.0.0.2:8080").await.unwrap(), name);
    }
    // The task sees who has come.
    let outside = TcpStream::connect("10.0.0.2:8080").unwrap();
    assert!(
        lab.exec("shop", "netstat -tn")
            .await
            .unwrap()
            .contains(&outside.local_addr().unwrap().to_string())
    );
    assert!(
        lab.on_host(0, "busybox wget -qO- 127.0.0.1:8080 2>&1 || true")
            .await
            .contains("refused")
    );

    let _taken = within_network(lab.hosts[0].pid(), || std::net::TcpListener::bind("0.0.0.0:8081")).unwrap();
    lab.submit(&[with(apart(web("thief")), at(8081))]).await;
    until("the start fails by name", async || {
        lab.cluster
            .orchctl(&["why", "thief"])
            .await
            .contains("10.0.0.2:8081: Address already in use")
    })
    .await;

    // With no agent to put the rules back, the keeper relays.
    lab.cluster.agents[0].kill();
    lab.on_host(0, "nft flush ruleset").await;
    from_outside().await;
}

#[tokio::test]
#[ignore = "needs root, nftables and busybox-static"]
async fn a_forwarded_port_reaches_an_allocations_own_address() {
    let lab = Lab::start(1).await;
    let own = json!({"ports": [{"name": "http", "containerPort": 8080, "publish": false}]});
    lab.apply(&[with(apart(web("shop")), own)]).await;
    let forward = lab
        .cluster
        .orchctl_command(&["port-forward", "shop", "18080", "--address", "10.0.0.254"]);
    let _forwarding = Process::spawn(&lab.cluster.sandbox, Site::Loopback, "forward", forward);
    let stream = eventually("it listens", async || {
        tokio::net::TcpStream::connect("10.0.0.254:18080").await.ok()
    })
    .await;
    assert_eq!(
        http_get(stream, "/").await.1.lines().last().unwrap(),
        lab.instance("shop").await.metadata.name
    );
}
