//! Who reaches what, and what others see of it.

use std::net::UdpSocket;

use orch_api::Subnet;
use rustix::net::{AddressFamily, RecvFlags, SocketType, eth, sockopt};

use super::*;

#[tokio::test]
#[ignore = "needs root, nftables and busybox-static"]
async fn another_namespace_reaches_only_what_allows_it() {
    let lab = Lab::start(2).await;
    for namespace in ["staging", "monitoring"] {
        lab.cluster.orchctl(&["create", "namespace", namespace]).await;
    }
    let allowing = |name: &str, namespace: &str| {
        let services = json!({"services": [{"name": name, "port": "http", "allow": [{"namespace": namespace}]}]});
        let ports = json!({"ports": [{"name": "http", "containerPort": 80, "publish": false}]});
        on_node(with(with(apart(web(name)), services), ports), 0)
    };
    let mut jobs = vec![
        allowing("metrics", "monitoring"),
        allowing("public", "*"),
        on_node(apart(web("private")), 0),
    ];
    // Beside the services and across the tunnel, and each beside a task that may reach them all.
    let clients = [
        "staging/near",
        "staging/far",
        "staging/plain",
        "monitoring/far",
        "monitoring/plain",
        "far",
    ];
    for client in clients {
        let job = if client.ends_with("plain") {
            idler(client)
        } else {
            apart(idler(client))
        };
        jobs.push(on_node(job, usize::from(!client.ends_with("near"))));
    }
    lab.apply(&jobs).await;

    let mut places = Vec::new();
    for service in ["metrics", "public", "private"] {
        let instance = lab.instance(service).await;
        let port = instance.spec.ports.first().map_or(80, |assigned| assigned.port);
        let own = format!("{}:{port}", instance.status.address.unwrap());
        lab.reaches("far", &own).await;
        places.push((
            service,
            lab.resolve("far", &format!("{service}.default")).await.to_string(),
            own,
        ));
    }
    let lab = &lab;
    let places = &places;
    let tries = clients[..5].iter().map(async |client| {
        for (service, address, own) in places {
            if *service == "public" || (*service == "metrics" && client.starts_with("monitoring")) {
                lab.reaches(client, &format!("{service}.default.orch.internal")).await;
            } else {
                assert!(lab.fetch(client, address).await.is_err(), "{client} reaches {service}");
            }
            assert!(
                lab.fetch(client, own).await.is_err(),
                "{client} reaches an instance of {service}"
            );
        }
    });
    futures::future::join_all(tries).await;
    // Nor does anyone else on the node, or a machine that routes to it.
    let (_, private, _) = &places[2];
    let stranger = format!("busybox timeout 1 busybox wget -qO- {private} 2>/dev/null || echo closed");
    assert_eq!(lab.on_host(1, &stranger).await, "closed\n");
    lab.on_host(0, &format!("ip route add {private} via 10.0.0.3")).await;
    assert_eq!(lab.on_host(0, &stranger).await, "closed\n");

    // A task that could set its own address gains nothing by taking another's.
    let victim = lab.instance("private").await;
    let friend = lab.instance("far").await;
    let listener = within_network(pid_of(&victim), || UdpSocket::bind("0.0.0.0:9")).unwrap();
    listener.set_read_timeout(Some(PATIENCE)).unwrap();
    let from = (friend.status.address.unwrap(), 0);
    for (sender, word) in [(lab.instance("staging/far").await, b"forged"), (friend, b"honest")] {
        within_network(pid_of(&sender), || {
            let mut command = std::process::Command::new("ip");
            assert!(
                command
                    .args(["address", "replace", &from.0.to_string(), "dev", "eth0"])
                    .status()
                    .unwrap()
                    .success()
            );
            UdpSocket::bind(from)
                .unwrap()
                .send_to(word, (victim.status.address.unwrap(), 9))
                .unwrap();
        });
    }
    let mut first = [0; 6];
    listener.recv(&mut first).unwrap();
    assert_eq!(&first, b"honest");
}

/// Whether a page can be read in what crosses the switch while it is fetched.
async fn is_seen_in_transit(lab: &Lab, client: &str, service: &str) -> bool {
    lab.reaches(client, service).await;
    let tap = rustix::net::socket(AddressFamily::PACKET, SocketType::RAW, Some(eth::ALL)).unwrap();
    sockopt::set_socket_recv_buffer_size_force(&tap, 64 << 20).unwrap();
    assert_eq!(
        lab.exec(client, &format!("wget -qO- http://{service}/large | wc -c"))
            .await
            .unwrap(),
        "3000000"
    );
    let mut frame = vec![0; 1 << 16];
    let mut total = 0;
    let mut is_seen = false;
    while let Ok((length, _)) = rustix::net::recv(&tap, &mut frame[..], RecvFlags::DONTWAIT) {
        total += length;
        is_seen |= memchr::memmem::find(&frame[..length], b"payload\npayload").is_some();
    }
    assert!(total > 3_000_000, "the tap has missed the page");
    is_seen
}

#[tokio::test]
#[ignore = "needs root, nftables and busybox-static"]
async fn traffic_between_nodes_is_encrypted_unless_that_is_turned_off() {
    let lab = Lab::start(2).await;
    let jobs = [
        on_node(apart(web("inner")), 0),
        on_node(web("outer"), 0),
        on_node(idler("client"), 1),
    ];
    lab.apply(&jobs).await;
    for service in ["inner", "outer"] {
        assert!(!is_seen_in_transit(&lab, "client", service).await, "{service}");
    }

    let keys = async || {
        Vec::from_iter(
            lab.cluster
                .all::<Subnet>("")
                .await
                .into_iter()
                .map(|it| it.spec.public_key),
        )
    };
    let old = keys().await;
    lab.cluster.orchctl(&["cluster", "network", "--rotate-keys"]).await;
    until("both have new keys", async || {
        keys().await.iter().all(|key| !old.contains(key))
    })
    .await;
    assert!(!is_seen_in_transit(&lab, "client", "inner").await);

    for (setting, is_seen) in [("off", true), ("on", false)] {
        lab.cluster
            .orchctl(&["cluster", "network", "--encryption", setting])
            .await;
        for host in 0..2 {
            let kind = if is_seen { "vxlan" } else { "wireguard|tun " };
            let script =
                format!("nsenter --net=$(echo /run/orch/network/*/router) ip -d link | grep -E '^ *({kind})' || true");
            until("the tunnel is replaced", async || {
                !lab.on_host(host, &script).await.is_empty()
            })
            .await;
        }
        assert_eq!(is_seen_in_transit(&lab, "client", "inner").await, is_seen);
    }
}
