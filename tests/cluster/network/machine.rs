//! The network beside the rest of a machine: its firewall, its resolver, its routes and its other agents.

use orch_api::{AgentInfo, Node, ObjectKey};

use super::*;

async fn doctor_says(lab: &Lab, words: &str) {
    until(&format!("doctor says {words:?}"), async || {
        let report = tokio::process::Command::from(lab.cluster.orchctl_command(&["doctor"]))
            .output()
            .await;
        String::from_utf8_lossy(&report.unwrap().stdout).contains(words)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root, nftables, iptables and busybox-static"]
async fn it_lives_with_a_firewall_and_mends_what_that_flushes() {
    let lab = Lab::start(2).await;
    let firewall = "iptables -P FORWARD DROP; iptables -P INPUT DROP; iptables -A INPUT -i lo -j ACCEPT; \
        iptables -A INPUT -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT; iptables -A INPUT -p udp --dport 7444 -j ACCEPT";
    for host in 0..2 {
        lab.on_host(host, firewall).await;
    }
    let jobs = [
        on_node(apart(web("shop")), 0),
        on_node(idler("plain"), 1),
        on_node(apart(idler("networked")), 1),
    ];
    lab.apply(&jobs).await;
    let published = format!("10.0.0.2:{}", lab.instance("shop").await.spec.ports[0].port);
    for _ in 0..2 {
        lab.reaches("plain", "shop").await;
        // Out of one machine, and into the other.
        lab.reaches("networked", &published).await;
        for host in 0..2 {
            lab.on_host(host, &format!("nft flush ruleset; ip rule del priority 90; {firewall}"))
                .await;
        }
        lab.fetch("networked", "shop").await.unwrap();
    }
    // It has turned forwarding on, and the machine still routes nothing else.
    lab.reaches("plain", "shop").await;
    assert!(lab.on_host(1, "nft list set ip orch0 closed").await.contains("eth0"));
}

#[tokio::test]
#[ignore = "needs root, nftables and busybox-static"]
async fn agents_of_one_machine_keep_their_tasks_apart() {
    let mut lab = Lab::start(1).await;
    lab.add_agent(0, &["--docker", "off"]).await;
    lab.cluster.orchctl(&["create", "namespace", "staging"]).await;
    let jobs = [
        on_node(web("shop"), 0),
        on_node(idler("client"), 1),
        on_node(apart(web("staging/shop")), 1),
        on_node(idler("staging/client"), 0),
    ];
    lab.apply(&jobs).await;
    for (client, service) in [("client", "shop"), ("staging/client", "staging/shop")] {
        assert_eq!(
            lab.reaches(client, "shop").await,
            lab.instance(service).await.metadata.name
        );
    }
    assert!(lab.fetch("client", "shop.staging.orch.internal").await.is_err());
}

#[tokio::test]
#[ignore = "needs root, nftables and busybox-static"]
async fn tasks_keep_their_network_through_the_loss_of_the_keeper_the_agent_and_the_resolvers_file() {
    let mut sandbox = Sandbox::new();
    // As with `ip netns exec`, no run of the agent sees the mounts of another.
    sandbox.wrap_orch("apart", "mount --make-rslave /");
    let mut lab = Lab::without_agents(sandbox, 2).await;
    lab.on_host(1, "mount --make-rshared /").await;
    for host in 0..2 {
        lab.add_agent(host, &["--docker", "off"]).await;
    }
    lab.apply(&[
        on_node(apart(web("shop")), 0),
        on_node(idler("plain"), 1),
        on_node(apart(idler("networked")), 1),
    ])
    .await;
    let pids = async |lab: &Lab| {
        [
            pid_of(&lab.instance("shop").await),
            pid_of(&lab.instance("networked").await),
        ]
    };
    let before = pids(&lab).await;
    let end_keeper = "kill -9 $(readlink /run/orch/network/*/router | cut -d/ -f3)";
    for (ends_agent, ends_keeper) in [(true, false), (false, true), (true, true)] {
        for host in 0..2 {
            if ends_agent {
                lab.cluster.agents[host].kill();
            }
            if ends_keeper {
                lab.on_host(host, end_keeper).await;
            }
            if ends_agent {
                lab.cluster.agents[host].start();
            }
        }
        for client in ["plain", "networked"] {
            lab.reaches(client, "shop").await;
        }
    }
    assert_eq!(pids(&lab).await, before);
    lab.apply(&[on_node(apart(idler("late")), 1)]).await;
    lab.reaches("late", "shop").await;

    // As a DHCP client does it. Other names are asked of the new resolver, on the machine's loopback.
    let resolver = within_network(lab.hosts[1].pid(), || std::net::UdpSocket::bind("127.0.0.9:53")).unwrap();
    resolver.set_nonblocking(true).unwrap();
    lab.on_host(
        1,
        "printf 'nameserver 127.0.0.9\\nsearch corp.example\\n' > /etc/new; mv /etc/new /etc/resolv.conf",
    )
    .await;
    until("the task has both domains", async || {
        lab.exec("plain", "cat /etc/resolv.conf")
            .await
            .unwrap()
            .contains("search default.orch.internal corp.example")
    })
    .await;
    lab.fetch("plain", "shop").await.unwrap();
    until("the resolver is asked", async || {
        let _ = lab
            .exec("networked", "timeout 0.3 nslookup -type=a outside.example")
            .await;
        resolver.recv(&mut [0; 512]).is_ok()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root, nftables and busybox-static"]
async fn a_node_that_cannot_have_the_network_says_why() {
    let mut lab = Lab::without_agents(Sandbox::new(), 1).await;
    lab.on_host(0, "ip route add 10.50.7.0/24 via 10.0.0.254").await;
    lab.add_agent(0, &["--docker", "off"]).await;
    lab.submit(&[apart(web("shop"))]).await;
    until("why explains it", async || {
        lab.cluster
            .orchctl(&["why", "shop"])
            .await
            .contains("lacks the service network")
    })
    .await;
    doctor_says(
        &lab,
        "node-0: the range 10.48.0.0/12 overlaps its route 10.50.7.0/24 on eth0",
    )
    .await;

    lab.cluster
        .orchctl(&["cluster", "network", "--range", "172.28.0.0/16"])
        .await;
    assert_eq!(
        lab.instance("shop").await.status.address.unwrap().octets()[..2],
        [172, 28]
    );
    lab.reaches("shop", "shop").await;
    let node: Node = lab.cluster.admin.get(&ObjectKey::global("node-0")).await.unwrap();
    assert!(node.status.agent.unwrap().has(AgentInfo::SERVICE_NETWORK));
    for (range, words) in [
        ("172.29.0.0/16", "stop their jobs first"),
        ("172.29.0.1/16", "write 172.29.0.0/16"),
        ("8.8.0.0/16", "must lie within"),
        ("10.0.0.0/14", "the address of node node-0"),
    ] {
        let refusal = run(lab.cluster.orchctl_command(&["cluster", "network", "--range", range]))
            .await
            .unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[tokio::test]
#[ignore = "needs root, nftables and busybox-static"]
async fn nodes_that_have_subnets_follow_a_new_range() {
    let lab = Lab::start(2).await;
    lab.apply(&[on_node(web("shop"), 0), on_node(idler("plain"), 1)]).await;
    lab.reaches("plain", "shop").await;
    lab.cluster
        .orchctl(&["cluster", "network", "--range", "172.28.0.0/16"])
        .await;
    lab.apply(&[on_node(apart(idler("networked")), 1)]).await;
    for client in ["networked", "plain"] {
        lab.reaches(client, "shop").await;
        assert_eq!(lab.resolve(client, "shop.default").await.octets()[..2], [172, 28]);
    }
}

#[tokio::test]
#[ignore = "needs root, nftables and busybox-static"]
async fn a_node_that_is_taken_off_the_network_stays_on_it_until_its_addresses_are_free() {
    let mut lab = Lab::start(2).await;
    let before = lab.traces_on(0).await;
    let own = json!({"ports": [{"name": "http", "containerPort": 80, "publish": false}]});
    lab.apply(&[on_node(with(apart(web("shop")), own), 0)]).await;
    lab.cluster.agents[0].terminate().await;
    lab.cluster.agents[0].restart_with(&["--no-service-network"]);
    doctor_says(&lab, "node-0: its agent has --no-service-network").await;

    lab.apply(&[on_node(apart(web("client")), 1)]).await;
    lab.reaches("client", "shop").await;
    lab.reaches("shop", "client").await;
    lab.cluster.orchctl(&["delete", "job", "shop"]).await;
    until("nothing is left", async || lab.traces_on(0).await == before).await;
}

#[tokio::test]
#[ignore = "needs root, nftables and busybox-static"]
async fn doctor_finds_a_blocked_port_and_a_wrong_mtu() {
    let lab = Lab::start(2).await;
    lab.apply(&[on_node(web("shop"), 0), on_node(idler("client"), 1)]).await;
    lab.reaches("client", "shop").await;
    doctor_says(&lab, "2 nodes take part, and the tunnels in use work").await;
    let drop_where = |what: &str| {
        format!(
            "echo 'table ip way; delete table ip way; table ip way {{ chain c {{ type filter hook input priority 0; {what} drop; }}; }}' | nft -f -"
        )
    };
    lab.on_host(0, &drop_where("udp dport 7444 meta length > 1400")).await;
    doctor_says(
        &lab,
        "large ones do not: node-0 to node-1 at 1420 bytes, node-1 to node-0",
    )
    .await;
    lab.on_host(0, &drop_where("udp dport 7444")).await;
    doctor_says(&lab, "node-1 to node-0 at 10.0.0.2:7444").await;
}
