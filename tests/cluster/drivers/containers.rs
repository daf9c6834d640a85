//! A container's settings, files and network, on the real engine.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

/// None until something answers. Docker accepts connections before the container does.
async fn fetch(port: u16) -> Option<String> {
    let mut stream = TcpStream::connect(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
        .await
        .ok()?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await.ok()?;
    let mut answer = String::new();
    tokio::time::timeout(Duration::from_secs(5), stream.read_to_string(&mut answer))
        .await
        .ok()?
        .ok()?;
    Some(answer.split_once("\r\n\r\n")?.1.into())
}

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn a_container_gets_its_settings_folders_and_mounts() {
    let mut cluster = Cluster::with_agents(0).await;
    let volume = cluster.sandbox.path("volume");
    fs::create_dir_all(format!("{volume}/shop")).unwrap();
    fs::write(format!("{volume}/shop/note"), "mounted\n").unwrap();
    cluster
        .add_agent_with(&["--allow-privileged", "--allow-host-path", &volume])
        .await;

    let script = "id -u; pwd; hostname; echo $MODE $ORCH_LOCAL_DIR; cat /data/note /etc/shop.conf; \
        grep -c 'shop.example\\|127.0.0.9' /etc/resolv.conf; touch /local/a /secrets/b /alloc/c && echo writes; \
        touch /data/new 2>&1 | grep -o Read-only; printf '\\033%020000d\\n' 7";
    let group = json!({
        "network": {"hostname": "shop", "dns": {"servers": ["127.0.0.9"], "searches": ["shop.example"]}},
        "volumes": [{"name": "data", "hostPath": volume, "readOnly": true}],
    });
    let task = json!({
        "user": "1000",
        "workingDir": "/tmp",
        "env": {"MODE": "test"},
        "templates": [{"destination": "local/shop.conf", "data": "rendered\n", "mode": "0600"}],
        "mounts": [{"volume": "data", "subPath": "shop", "path": "/data"}, {"file": "local/shop.conf", "path": "/etc/shop.conf"}],
    });
    let log = output_of(
        &cluster,
        amend(cluster.container_job("settled", 1, script), group, task),
    )
    .await;
    assert_eq!(
        log,
        format!(
            "1000\n/tmp\nshop\ntest /local\nmounted\nrendered\n2\nwrites\nRead-only\n\x1b{:020000}\n",
            7
        )
    );

    let task = json!({
        "command": [],
        "args": ["sleep", "800"],
        "resources": {"cpu": "500m", "memory": "32Mi"},
        "stop": {"timeout": "1s"},
        "docker": {"capAdd": ["NET_ADMIN"], "devices": ["/dev/null:/dev/nothing"], "runtime": "runc",
                   "shmSize": "8Mi", "labels": {"team": "web"}},
    });
    let allocation = start(&cluster, &amend(cluster.container_job("deaf", 1, ""), json!({}), task)).await;
    let format = "{{.Path}} {{.Args}} {{.Config.Labels.team}} {{index .Config.Labels \"orch.dev/job\"}} {{with .HostConfig}}\
        {{.CpuShares}} {{.Memory}} {{.Privileged}} {{.CapAdd}} {{range .Devices}}{{.PathInContainer}}{{end}} {{.Runtime}} {{.ShmSize}}{{end}}";
    assert_eq!(
        cluster
            .sandbox
            .docker(&["inspect", "--format", format, &allocation.status.tasks[0].container])
            .unwrap(),
        "sleep [800] web deaf 512 33554432 false [NET_ADMIN] /dev/nothing runc 8388608"
    );
    stop(&cluster, "deaf").await;
    assert!(!is_alive(allocation.status.tasks[0].pid.unwrap()));

    let missing = amend(
        cluster.container_job("missing", 1, ""),
        json!({}),
        json!({"command": ["/missing"]}),
    );
    let failure = failure_of(&cluster, missing).await;
    assert!(failure.contains("/missing"), "{failure}");
    until("no container is left", async || cluster.sandbox.containers().is_empty()).await;
    assert_eq!(cluster.sandbox.mounts(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn a_group_is_reached_on_its_port_and_shares_localhost_across_a_restart() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster
        .add_agent_with(&["--port-range", "31100-31199", "--host-network", "lo=127.0.0.0/8"])
        .await;
    let serve = |port| format!("echo $RANDOM$RANDOM > /local/index.html; httpd -f -h /local -p {port}");
    let relay = "httpd -h /local -p 8080; while sleep 0.1; do wget -qO /local/new 127.0.0.1:9000 && mv /local/new /local/index.html; done";
    let ports = json!({"ports": [{"name": "http", "containerPort": 8080, "hostNetwork": "lo"}]});
    let mut pair = amend(
        cluster.container_job("pair", 1, &serve("127.0.0.1:9000")),
        ports.clone(),
        json!({}),
    );
    let mut front = cluster
        .container_job("pair", 1, relay)
        .spec
        .groups
        .remove(0)
        .tasks
        .remove(0);
    front.name = "front".into();
    pair.spec.groups[0].tasks.push(front);
    let pair = start(&cluster, &pair).await;
    let number = async |port| fetch(port).await?.trim().parse::<u64>().ok();
    let port = pair.spec.ports[0].port;
    let first = eventually("the front has reached the back", async || number(port).await).await;
    cluster
        .sandbox
        .docker(&["kill", &pair.status.tasks[0].container])
        .unwrap();
    until("it has reached the new back", async || {
        number(port).await.is_some_and(|second| second != first)
    })
    .await;
    assert_eq!(
        cluster.allocations("pair").await[0].status.tasks[1].container,
        pair.status.tasks[1].container
    );
    assert_eq!(cluster.sandbox.containers().len(), 3);
    let restarts = async || {
        Vec::from_iter(
            cluster.allocations("pair").await[0]
                .status
                .tasks
                .iter()
                .map(|it| it.restarts),
        )
    };
    until("the restart is reported", async || restarts().await == [1, 0]).await;
    for end in [&["kill"][..], &["rm", "--force"], &["restart", "-t", "0"]] {
        let before = eventually("it answers", async || number(port).await).await;
        cluster
            .sandbox
            .docker(&[end, &[&format!("orch-{}-network", pair.metadata.uid)]].concat())
            .unwrap();
        until("both are in a new network", async || {
            number(port).await.is_some_and(|after| after != before)
        })
        .await;
    }
    assert_eq!(restarts().await, [1, 0]);
    stop(&cluster, "pair").await;
    assert!(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_err());
    until("no container is left", async || cluster.sandbox.containers().is_empty()).await;

    let on_host = json!({"network": {"mode": "host"}, "ports": [{"name": "http"}]});
    for (name, group) in [("alone", ports), ("host", on_host)] {
        let listen = if name == "host" {
            "127.0.0.1:$ORCH_PORT_http"
        } else {
            "$ORCH_PORT_http"
        };
        let allocation = start(
            &cluster,
            &amend(cluster.container_job(name, 1, &serve(listen)), group, json!({})),
        )
        .await;
        eventually(&format!("{name} answers"), async || {
            number(allocation.spec.ports[0].port).await
        })
        .await;
    }
    assert_eq!(cluster.sandbox.containers().len(), 2);
}

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn containers_end_with_orch_dev_and_come_back_with_it() {
    let sandbox = Sandbox::new();
    let task = json!({"name": "one", "image": sandbox.busybox(), "stop": {"timeout": "1s"}});
    let mut second = task.clone();
    second["name"] = "two".into();
    let groups = json!([{"name": "main", "tasks": [task, second]}]);
    let job =
        json!({"apiVersion": "orch.dev/v1", "kind": "Job", "metadata": {"name": "pair"}, "spec": {"groups": groups}});
    fs::write(sandbox.path("job.json"), job.to_string()).unwrap();
    let mut command = sandbox.command(ORCH);
    command.args([
        "dev",
        "-f",
        &sandbox.path("job.json"),
        "--data-dir",
        &sandbox.path("data"),
    ]);
    command.args(["--listen", &Site::Loopback.listen_address(API_PORT).to_string()]);
    let mut dev = Process::spawn(&sandbox, Site::Loopback, "dev", command);
    for is_last in [false, true] {
        until("both and their network exist", async || sandbox.containers().len() == 3).await;
        dev.terminate().await;
        assert_eq!(sandbox.containers().len(), 0);
        if !is_last {
            dev.start();
        }
    }
}

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn a_chatty_container_loses_no_line_as_its_log_rotates() {
    const LINES: usize = 20_000;
    let cluster = Cluster::with_agents(1).await;
    let logs = json!({"logs": {"maxFiles": 100, "maxFileSize": "64Ki"}});
    let job = cluster.container_job("chatty", 1, &format!("echo 0; sleep 1; seq {LINES}"));
    let log = output_of(&cluster, amend(job, json!({}), logs)).await;
    let wrong = log.lines().enumerate().find(|(index, line)| index.to_string() != *line);
    assert_eq!((wrong, log.lines().count()), (None, LINES + 1));
}
