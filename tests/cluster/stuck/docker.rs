//! What Docker really does.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use super::*;

/// Says which signal ends it, and takes that for success.
const POLITE: &str =
    "trap 'echo QUIT; exit' QUIT; trap 'echo TERM; exit' TERM; echo up; until [ -e /alloc/go ]; do sleep 0.1; done";

fn polite(cluster: &Cluster, name: &str, more: serde_json::Value) -> Job {
    let job = amend(
        cluster.container_job(name, 1, ""),
        json!({"network": {"mode": "host"}}),
        json!({"command": ["/bin/sh", "-c", POLITE]}),
    );
    amend(job, json!({}), more)
}

async fn prints(cluster: &Cluster, allocation: &Allocation, text: &str) {
    until(&format!("it prints {text:?}"), async || {
        cluster.orchctl(&["logs", &allocation.metadata.name]).await == text
    })
    .await;
}

async fn let_it_finish(cluster: &Cluster, allocation: &Allocation) {
    fs::write(
        cluster
            .sandbox
            .path(&format!("node-0/allocations/{}/alloc/go", allocation.metadata.uid)),
        "",
    )
    .unwrap();
    cluster.job_turns(&allocation.spec.job, ConditionType::Complete).await;
}

/// The machine's engine behind a socket that leaves every request unanswered that holds the text in the lock.
fn engine_that_hangs(sandbox: &Sandbox) -> (String, Arc<Mutex<Option<String>>>) {
    let path = sandbox.path("docker.sock");
    let hangs_on = Arc::<Mutex<Option<String>>>::default();
    let listener = UnixListener::bind(&path).unwrap();
    let pattern = hangs_on.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut answers, mut engine) = UnixStream::connect("/var/run/docker.sock").await.unwrap().into_split();
            let (mut requests, mut client) = client.into_split();
            let pattern = pattern.clone();
            tokio::spawn(async move { tokio::io::copy(&mut answers, &mut client).await });
            tokio::spawn(async move {
                let mut buffer = vec![0; 64 << 10];
                while let Ok(length @ 1..) = requests.read(&mut buffer).await {
                    let request = String::from_utf8_lossy(&buffer[..length]);
                    while pattern
                        .lock()
                        .unwrap()
                        .as_ref()
                        .is_some_and(|pattern| request.contains(pattern))
                    {
                        tokio::time::sleep(seconds(1) / 10).await;
                    }
                    let _ = engine.write_all(&buffer[..length]).await;
                }
            });
        }
    });
    (path, hangs_on)
}

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn a_container_is_stopped_as_its_job_or_else_its_image_says_also_by_docker() {
    let cluster = Cluster::with_agents(1).await;
    let sandbox = &cluster.sandbox;
    let image = format!("busybox.invalid/quits:{}", cluster.sandbox.image_tag());
    let folder = sandbox.path("quits");
    fs::create_dir(&folder).unwrap();
    fs::write(
        format!("{folder}/Dockerfile"),
        format!("FROM {}\nSTOPSIGNAL SIGQUIT\n", sandbox.busybox()),
    )
    .unwrap();
    sandbox.docker(&["build", "--tag", &image, &folder]).unwrap();
    for (name, stop, signal) in [
        ("silent", json!({"timeout": "77s"}), "QUIT"),
        ("named", json!({"signal": "SIGTERM", "timeout": "77s"}), "TERM"),
    ] {
        let allocation = start(&cluster, &polite(&cluster, name, json!({"image": image, "stop": stop}))).await;
        let known = sandbox.docker(&[
            "inspect",
            "-f",
            "{{.Config.StopSignal}} {{.Config.StopTimeout}}",
            &allocation.status.tasks[0].container,
        ]);
        assert_eq!(known, Ok(format!("SIG{signal} 77")));
        prints(&cluster, &allocation, "up\n").await;
        cluster.orchctl(&["stop", name]).await;
        prints(&cluster, &allocation, &format!("up\n{signal}\n")).await;
    }
    let tiny = cluster
        .admin
        .create(&polite(&cluster, "tiny", json!({"resources": {"memory": "5Mi"}})))
        .await;
    assert!(tiny.unwrap_err().to_string().contains("at least 6Mi"));
}

#[tokio::test]
#[ignore = "needs root, Docker, dockerd and busybox-static"]
async fn batch_work_that_docker_interrupts_is_not_complete() {
    let mut cluster = Cluster::with_agents(0).await;
    let folder = cluster.sandbox.path("engine");
    let socket = cluster.sandbox.path("engine.sock");
    // With a /run and a network of its own, it meets nothing of the machine's engine.
    let line = format!(
        "mount -t tmpfs tmpfs /run; echo {{}} > /run/none.json; exec dockerd --config-file /run/none.json --data-root {folder} \
        --host unix://{socket} --storage-driver vfs --bridge none --iptables=false"
    );
    let mut command = cluster.sandbox.command("unshare");
    command.args(["--mount", "--net", "sh", "-c", &line]);
    let mut engine = Process::spawn(&cluster.sandbox, Site::Loopback, "dockerd", command);
    let host = format!("--host=unix://{socket}");
    let archive = cluster.sandbox.path("image.tar");
    cluster
        .sandbox
        .docker(&["save", "--output", &archive, &cluster.sandbox.busybox()])
        .unwrap();
    until("the engine has the image", async || {
        cluster.sandbox.docker(&[&host, "load", "--input", &archive]).is_ok()
    })
    .await;
    cluster.add_agent_with(&["--docker", &socket]).await;

    let job = batch(amend(
        polite(&cluster, "report", json!({})),
        json!({"restart": {"attempts": 0}}),
        json!({}),
    ));
    let allocation = start(&cluster, &job).await;
    let starts = async || {
        cluster
            .orchctl(&["logs", &allocation.metadata.name])
            .await
            .matches("up\n")
            .count()
    };
    until("it has begun", async || starts().await == 1).await;
    cluster
        .sandbox
        .docker(&[&host, "stop", &allocation.status.tasks[0].container])
        .unwrap();
    until("it has begun again", async || starts().await == 2).await;
    engine.terminate().await;
    engine.start();
    until("it has begun a third time", async || starts().await == 3).await;
    let_it_finish(&cluster, &allocation).await;
    assert_eq!(starts().await, 3);
    engine.terminate().await;
}

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn a_start_that_hangs_freezes_no_sibling_and_an_engine_that_does_closes_the_node_to_containers() {
    let mut cluster = Cluster::with_agents(0).await;
    let (socket, hangs_on) = engine_that_hangs(&cluster.sandbox);
    cluster.add_agent_with(&["--docker", &socket]).await;
    *hangs_on.lock().unwrap() = Some(".hung.0/start".into());
    let mut pair = amend(
        cluster.sleeper("pair", 1),
        json!({"network": {"mode": "host"}}),
        json!({}),
    );
    pair.spec.groups[0].tasks.extend(
        polite(&cluster, "hung", json!({"name": "hung"}))
            .spec
            .groups
            .remove(0)
            .tasks,
    );
    cluster.admin.create(&pair).await.unwrap();
    until("the container is made", async || {
        cluster.sandbox.containers().len() == 1
    })
    .await;
    send_signal(
        eventually("the sibling runs", async || cluster.processes("pair").pop_first()).await,
        Signal::KILL,
    );
    until("the sibling is restarted", async || cluster.starts("pair") == 2).await;

    *hangs_on.lock().unwrap() = Some("HTTP".into());
    cluster.add_agent().await;
    node_is(&cluster, "node-0", "DockerUnresponsive").await;
    runs_on(&cluster, "pair", "node-1").await;
    assert_eq!(
        start(&cluster, &preferring_the_first(cluster.sleeper("process", 1)))
            .await
            .spec
            .node_name
            .0,
        "node-0"
    );
    *hangs_on.lock().unwrap() = None;
    node_is(&cluster, "node-0", "Ready").await;
    until("only the successor's container is left", async || {
        cluster.sandbox.containers().len() == 1
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Docker, busybox-static and docker-registry"]
async fn images_come_with_any_password_or_a_helper_and_go_once_nothing_uses_them() {
    let mut cluster = Cluster::with_agents(0).await;
    let registry = Registry::start(&cluster.sandbox, "registry", true).await;
    let [odd, helped] = ["odd", "helped"].map(|name| registry.push(&cluster.sandbox, name));
    let answer = r#"{"Username": "shop", "Secret": "sesame"}"#;
    cluster.sandbox.script(
        "docker-credential-vault",
        &format!("[ \"$1 $(cat)\" = 'get {}' ] && echo '{answer}'", registry.address),
    );
    let config = cluster.sandbox.path("config.json");
    fs::write(
        &config,
        json!({"credHelpers": {&registry.address: "vault"}}).to_string(),
    )
    .unwrap();
    cluster.sandbox.orch = cluster.sandbox.script(
        "orch",
        &format!("PATH={}:$PATH exec '{ORCH}' \"$@\"", cluster.sandbox.path("")),
    );
    cluster
        .add_agent_with(&["--docker-config", &config, "--keep-images", "2s"])
        .await;
    cluster
        .orchctl(&[
            "create",
            "secret",
            "generic",
            "odd",
            "--from-literal=username=odd",
            "--from-literal=password=Tr0ub4dor~~~3",
        ])
        .await;

    start(&cluster, &polite(&cluster, "helped", json!({"image": helped}))).await;
    for (name, more) in [
        ("odd", json!({"image": odd, "docker": {"pullSecret": "odd"}})),
        ("built", json!({})),
    ] {
        assert_eq!(
            output_of(
                &cluster,
                amend(cluster.container_job(name, 1, "echo ran"), json!({}), more)
            )
            .await,
            "ran\n"
        );
    }
    cluster.orchctl(&["stop", "helped"]).await;
    until("it has stopped", async || {
        cluster.phases("helped").await == [Phase::Stopped]
    })
    .await;
    let has = |image: &str| cluster.sandbox.docker(&["image", "inspect", image]).is_ok();
    until("the image that it pulled and does not use is gone", async || !has(&odd)).await;
    throughout(seconds(5), async || {
        assert!(has(&helped) && has(&cluster.sandbox.busybox()))
    })
    .await;
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "needs root, Docker, podman and busybox-static"]
    async fn a_container_runs_and_logs_under_podman() {
        let mut cluster = Cluster::with_agents(0).await;
        let folder = cluster.sandbox.path("podman");
        let socket = cluster.sandbox.path("podman.sock");
        let line = format!(
            "mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /dev/shm; printf '[containers]\\ndefault_ulimits = []' > /run/containers.conf
            CONTAINERS_CONF=/run/containers.conf exec podman --root {folder} --storage-driver vfs --cgroup-manager cgroupfs --runtime runc \
            --events-backend file system service --time 0 unix://{socket}"
        );
        let mut command = cluster.sandbox.command("unshare");
        command.args(["--mount", "--net", "sh", "-c", &line]);
        let _engine = Process::spawn(&cluster.sandbox, Site::Loopback, "podman", command);
        let host = format!("--host=unix://{socket}");
        let archive = cluster.sandbox.path("image.tar");
        cluster
            .sandbox
            .docker(&["save", "--output", &archive, &cluster.sandbox.busybox()])
            .unwrap();
        until("it has the image", async || {
            cluster.sandbox.docker(&[&host, "load", "--input", &archive]).is_ok()
        })
        .await;
        cluster.add_agent_with(&["--docker", &socket]).await;
        let job = amend(
            cluster.container_job("hello", 1, "echo hello"),
            json!({"network": {"mode": "host"}}),
            json!({"docker": {"pull": "never"}}),
        );
        assert_eq!(output_of(&cluster, job).await, "hello\n");
    }
}
