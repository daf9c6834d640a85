//! Jobs of the last release that use each thing whose default has changed.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use orch_api::{Node, VERSION, Volume};
use tokio::net::TcpStream;

use super::*;
use crate::inputs::dns::upstream;
use crate::volumes::{amend, only_on};

/// Each runs throughout.
const JOBS: [&str; 6] = ["db", "powerful", "scribbler", "boxed", "shop", "rival"];

async fn snapshots(cluster: &Cluster) -> Vec<Snapshot> {
    futures::future::join_all(JOBS.map(|job| cluster.snapshot(job))).await
}

impl Cluster {
    /// With the orchctl that the cluster was started with.
    async fn deploy(&self, flags: &str, job: Job) {
        let mut job = json!(job);
        job["metadata"].as_object_mut().unwrap().remove("namespace");
        self.tell(&format!("{flags} apply --wait -f {}", self.manifest(&job)))
            .await;
    }

    async fn homes(&self) -> Vec<(String, String)> {
        let home = |one: Volume| Some((one.metadata.name.to_string(), one.status.folder?.node.to_string()));
        self.all::<Volume>("").await.into_iter().filter_map(home).collect()
    }

    async fn restarts(&self, flags: &str, job: &str) {
        let starts = self.starts(job);
        let last = self.allocations(job).await.pop().unwrap();
        self.ask(&format!("{flags} restart {}", last.metadata.name))
            .await
            .unwrap();
        until(&format!("{job} has started again"), async || self.starts(job) > starts).await;
    }
}

#[tokio::test]
#[ignore = "needs root, Docker, busybox-static, docker-registry and the last release"]
async fn they_run_on_and_their_host_folders_are_pinned_where_they_are() {
    let mut cluster = Cluster::start_in(Sandbox::of_last_release(), Plan::embedded(&["server"])).await;
    for index in 0..2 {
        let disk = cluster.sandbox.path(&format!("disk-{index}"));
        std::fs::create_dir(&disk).unwrap();
        std::fs::set_permissions(&disk, PermissionsExt::from_mode(0o777)).unwrap();
        let volume = format!("disk={disk}");
        let address = format!("127.0.0.{}", index + 2);
        cluster
            .add_agent_with(&["--host-volume", &volume, "--allow-privileged", "--advertise", &address])
            .await;
    }
    let kubeconfig = cluster.sandbox.path("developer.kubeconfig");
    let developer = format!("--kubeconfig {kubeconfig}");
    for line in [
        "create namespace staging",
        "create secret generic login --from-literal username=shop --from-literal password=sesame",
        &format!("token create developer --role developer --ttl 1h --output-file {kubeconfig}"),
    ] {
        cluster.tell(line).await;
    }

    // Nothing but its folder keeps each of these on the second node.
    cluster.tell("cordon node-0").await;
    let on_disk = |name| {
        let group = json!({
            "volumes": [{"name": "data", "hostVolume": "disk"}],
            "restart": {"attempts": 0}, "reschedule": {"delay": "1s", "maxDelay": "1s"},
        });
        amend(
            cluster.sleeper(name, 1),
            group,
            json!({"mounts": [{"volume": "data", "path": "data"}]}),
        )
    };
    for name in ["db", "resting"] {
        cluster.deploy(&developer, on_disk(name)).await;
    }
    cluster.tell("stop resting").await;
    cluster.tell("uncordon node-0").await;

    let powers = json!({"exclusive": true, "tolerations": [{"key": "gpu"}], "ports": [{"name": "low", "static": 999}]});
    let mut powerful = amend(cluster.sleeper("powerful", 1), powers, json!({"user": "root"}));
    powerful.spec.priority = 90;
    cluster.deploy(&developer, powerful).await;
    let secret = json!([{"destination": "local/word", "data": "{{ secret \"login\" \"password\" }}"}]);
    cluster
        .deploy(
            "",
            amend(cluster.sleeper("scribbler", 1), json!({}), json!({"templates": secret})),
        )
        .await;
    let mut registry = Registry::start(&cluster.sandbox, "registry", true).await;
    let private = json!({"image": registry.push(&cluster.sandbox, "shop"), "docker": {"pullSecret": "login"}});
    let published = json!({"ports": [{"name": "http", "containerPort": 80}], "constraints": only_on("node-0")});
    cluster
        .deploy(
            "",
            amend(cluster.container_job("boxed", 1, "httpd -f -p 80"), published, private),
        )
        .await;
    registry.process.kill();
    let tags = ["traefik.http.routers.shop.rule=Host(`shop.example`)"];
    let routed = json!({"ports": [{"name": "http"}], "services": [{"name": "shop", "port": "http", "tags": tags}]});
    for (flags, name) in [("", "shop"), ("-n staging", "rival")] {
        cluster
            .deploy(flags, amend(cluster.sleeper(name, 1), routed.clone(), json!({})))
            .await;
    }

    // While the version is held, only its last allocation says where an instance's data is.
    cluster.tell("cluster hold").await;
    cluster.move_server(0, ORCH).await;
    let fails_in_place = async |cluster: &Cluster| {
        let starts = cluster.starts("db");
        cluster.kill_tasks("spec.job=db").await;
        until("it is back", async || cluster.starts("db") > starts).await;
        cluster.ask("wait job db --for=condition=Ready").await.unwrap();
        assert!(
            cluster
                .allocations("db")
                .await
                .iter()
                .all(|one| one.spec.node_name.0 == "node-1")
        );
    };
    fails_in_place(&cluster).await;
    cluster
        .ask(&format!("{developer} exec powerful -- true"))
        .await
        .unwrap();

    cluster.running("db", 1).await;
    until("its report is whole", async || {
        cluster.allocations("db").await.pop().unwrap().is_available()
    })
    .await;
    let tasks = snapshots(&cluster).await;
    let containers = cluster.sandbox.containers();
    cluster.tell("cluster release").await;
    cluster.version_turns(VERSION).await;
    for index in 0..2 {
        cluster.move_agent(index, ORCH, VERSION).await;
    }
    let pinned = ["db.main.0", "resting.main.0"].map(|name| (name.to_owned(), "node-1".to_owned()));
    until("the folders are pinned", async || cluster.homes().await == pinned).await;
    assert_eq!(
        (snapshots(&cluster).await, cluster.sandbox.containers()),
        (tasks, containers)
    );
    assert_eq!(cluster.ask("exec scribbler -- cat local/word").await.unwrap(), "sesame");
    let refusal = cluster
        .ask(&format!("{developer} exec powerful -- true"))
        .await
        .unwrap_err();
    assert!(refusal.contains("kind: Role"), "{refusal}");

    // Each can also start again, under the new defaults.
    fails_in_place(&cluster).await;
    cluster.ask("start resting").await.unwrap();
    assert_eq!(
        cluster.allocations("resting").await.pop().unwrap().spec.node_name.0,
        "node-1"
    );
    for (flags, job) in [
        ("", "powerful"),
        ("", "scribbler"),
        ("", "shop"),
        ("-n staging", "rival"),
    ] {
        cluster.restarts(flags, job).await;
    }
    let boxed = cluster.allocations("boxed").await.remove(0);
    let answers = async |address| TcpStream::connect((address, boxed.spec.ports[0].port)).await.is_ok();
    assert!(answers("127.0.0.9").await);
    cluster.ask(&format!("restart {}", boxed.metadata.name)).await.unwrap();
    until("it answers on one address", async || {
        !answers("127.0.0.9").await && answers("127.0.0.2").await
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root and the last release"]
async fn an_agent_without_rights_goes_on_serving_the_namespaces_that_it_has() {
    let cluster = Cluster::with_agents(0).await;
    let sandbox = &cluster.sandbox;
    let released = Sandbox::of_last_release().orch.clone();
    // The builds may lie where only root can go.
    let start = async |program: &str| {
        let mut copy = sandbox.command("install");
        copy.args([program, &cluster.servers[0].file("join-token"), &sandbox.path("")]);
        run(copy).await.unwrap();
        let mut command = sandbox.command(&sandbox.path("orch"));
        command.args([
            "agent",
            "--server",
            &cluster.servers[0].url().to_string(),
            "--name",
            "plain",
            "--docker",
            "off",
        ]);
        command.args([
            "--token-file",
            &sandbox.path("join-token"),
            "--data-dir",
            &sandbox.path("plain"),
        ]);
        command.uid(54323).gid(54323).current_dir("/");
        Process::spawn(sandbox, Site::Loopback, "plain", command)
    };
    let mut agent = start(&released).await;
    cluster.tell("create namespace staging").await;
    let jobs = [("", "first"), ("-n staging", "second")];
    for (flags, job) in jobs {
        cluster.deploy(flags, cluster.sleeper(job, 1)).await;
    }
    agent.terminate().await;
    let _agent = start(ORCH).await;
    let is_upgraded = |node: &Node| node.status.agent.as_ref().is_some_and(|agent| agent.version == VERSION);
    until("it is upgraded", async || {
        cluster.all::<Node>("").await.iter().all(is_upgraded)
    })
    .await;
    for (flags, job) in jobs {
        assert_eq!(cluster.starts(job), 1);
        cluster.restarts(flags, job).await;
    }

    // It cannot mount, so a local volume is a link.
    let keeper = cluster.job("keeper", 1, "echo row >> data/rows; cat data/rows; exec sleep 900");
    let mounts = json!({"mounts": [{"volume": "data", "path": "data"}]});
    cluster
        .deploy(
            "",
            amend(keeper, json!({"volumes": [{"name": "data", "local": {}}]}), mounts),
        )
        .await;
    cluster.tell("rollout restart keeper").await;
    until("it has both rows", async || {
        cluster
            .ask("exec keeper -- cat data/rows")
            .await
            .is_ok_and(|it| it == "row\nrow\n")
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root, Docker, busybox-static and the last release"]
async fn running_tasks_keep_the_dns_forwarder() {
    let mut cluster = Cluster::start_in(Sandbox::of_last_release(), Plan::embedded(&["server"])).await;
    let listener = cluster.sandbox.bridge_address(53).to_string();
    let upstream = upstream().await.to_string();
    cluster
        .add_agent_with(&["--dns-listen", &listener, "--dns-forward", &upstream])
        .await;
    cluster.deploy("", cluster.sleeper("plain", 1)).await;
    cluster.deploy("", cluster.container_job("boxed", 1, "sleep 900")).await;
    // Only the other resolver says so of a name outside the cluster.
    let lookup = format!("/bin/busybox nslookup -type=a absent.example. {listener} 2>&1; true");
    let both_reach_it = async |cluster: &Cluster| {
        for job in ["plain", "boxed"] {
            until(&format!("the query of {job} is forwarded"), async || {
                let said = run(cluster.orchctl_command(&["exec", job, "--", "sh", "-c", &lookup])).await;
                said.is_ok_and(|said| said.contains("NXDOMAIN"))
            })
            .await;
        }
    };
    both_reach_it(&cluster).await;

    let containers = cluster.sandbox.containers();
    cluster.move_server(0, ORCH).await;
    cluster.version_turns(VERSION).await;
    cluster.move_agent(0, ORCH, VERSION).await;
    both_reach_it(&cluster).await;
    assert_eq!((cluster.starts("plain"), cluster.sandbox.containers()), (1, containers));
}
