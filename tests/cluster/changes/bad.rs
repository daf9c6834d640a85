//! A service of three instances takes a bad change of each kind, under load.

use std::cell::Cell;
use std::net::Ipv4Addr;
use std::time::Duration;

use futures::future::join_all;
use orch_api::{Endpoint, RolloutState};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

const SERVE: &str = "[ $MODE$TOKEN$FLAG$(cat $ORCH_LOCAL_DIR/mode) = goodgoodgoodgood ] || exit 9; \
    echo up > $ORCH_LOCAL_DIR/index.html; exec /bin/busybox httpd -f -p 127.0.0.1:$ORCH_PORT_http -h $ORCH_LOCAL_DIR";

/// All that a release of the service has.
struct Release {
    job: Value,
    secret: Value,
    settings: Value,
    migration: Value,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Reverted,
    /// One instance has the change, or none, and the rest are as they were.
    Halted,
    /// `--wait` has succeeded by then.
    RevertedLater,
}

type Spoil = fn(&mut Release);

/// Each with the words that name its cause.
const CHANGES: [(&str, Spoil, &str, End); 11] = [
    (
        "image",
        |it| it.task()["image"] = "absent.invalid/shop:2".into(),
        "lacks the image absent.invalid",
        End::Reverted,
    ),
    (
        "command",
        |it| it.task()["command"] = json!(["/bin/mistyped"]),
        "/bin/mistyped",
        End::Reverted,
    ),
    (
        "variable",
        |it| it.task()["env"]["FLAG"] = "bad".into(),
        "exited with code 9",
        End::Reverted,
    ),
    (
        "check",
        |it| it.hasty()["checks"][0]["http"]["path"] = "/mistyped".into(),
        "check page fails",
        End::Reverted,
    ),
    (
        "port",
        |it| it.hasty()["services"][0]["port"] = "idle".into(),
        "takes no connections",
        End::Reverted,
    ),
    (
        "secret",
        |it| it.secret["stringData"]["TOKEN"] = "bad".into(),
        "the change to secret/secret is halted",
        End::Halted,
    ),
    (
        "settings",
        |it| it.settings["data"]["MODE"] = "bad".into(),
        "the change to configmap/settings is halted",
        End::Halted,
    ),
    (
        "template",
        |it| it.task()["templates"][0]["data"] = "{{ fail \"mistyped\" }}".into(),
        "cannot render",
        End::Reverted,
    ),
    (
        "poststart",
        |it| {
            let task =
                json!({"name": "warm", "lifecycle": "poststart", "command": ["/bin/sh", "-c", "sleep 1; exit 4"]});
            it.job["spec"]["groups"][0]["tasks"].as_array_mut().unwrap().push(task);
        },
        "task warm exited with code 4",
        End::Reverted,
    ),
    (
        "migration",
        |it| {
            it.task()["env"]["SCHEMA"] = "2".into();
            it.migration["spec"]["groups"][0]["tasks"][0]["command"] = json!(["/bin/sh", "-c", "exit 5"]);
        },
        "migration-schema",
        End::Halted,
    ),
    (
        "late",
        |it| it.task()["command"] = json!(["/bin/sh", "-c", format!("({SERVE}) & sleep 5; exit 6")]),
        "keeps crashing: task main exited with code 6",
        End::RevertedLater,
    ),
];

impl Release {
    fn good(cluster: &Cluster, name: &str) -> Self {
        let group = json!({
            "ports": [{"name": "http"}, {"name": "idle"}],
            "services": [{"name": name, "port": "http"}],
            "checks": [{"name": "page", "port": "http", "http": {}, "interval": "300ms", "timeout": "1m"}],
            "update": {"autoRevert": true, "minHealthyTime": "200ms"},
            "restart": {"attempts": 1, "delay": "100ms"},
        });
        let mut task = json!({
            "env": {"FLAG": "good"},
            "envFrom": [{"secret": name}, {"configMap": name}],
            "templates": [{"destination": "local/mode", "data": "good"}],
        });
        let mut job = cluster.job(name, 3, SERVE);
        let mut group = group;
        if name == "image" {
            job = cluster.container_job(name, 3, SERVE);
            task["docker"] = json!({"pull": "never"});
            group["network"] = json!({"mode": "host"});
        }
        let mut job = with(job, group, task);
        job["spec"]["dependsOn"] = json!([{"job": format!("{name}-schema")}]);
        let once = json!({"restart": {"attempts": 0}, "reschedule": {"attempts": 0}});
        Self {
            job,
            secret: json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"TOKEN": "good"}}),
            settings: config_map(name, "good"),
            migration: with(
                batch(cluster.job(&format!("{name}-schema"), 1, "true")),
                once,
                json!({}),
            ),
        }
    }

    fn task(&mut self) -> &mut Value {
        &mut self.job["spec"]["groups"][0]["tasks"][0]
    }

    /// The group, for a fault that only a deadline shows.
    fn hasty(&mut self) -> &mut Value {
        let group = &mut self.job["spec"]["groups"][0];
        group["update"]["healthyDeadline"] = "3s".into();
        group
    }

    async fn apply(&self, cluster: &Cluster) -> Result<String, String> {
        apply(
            cluster,
            "--wait",
            &[&self.job, &self.secret, &self.settings, &self.migration],
        )
        .await
    }
}

/// How many instances discovery offers that answer a request.
async fn serving(cluster: &Cluster, service: &str) -> usize {
    let endpoints: Vec<Endpoint> = cluster
        .admin
        .list("default", &Endpoint::service_label(service), "")
        .await
        .unwrap();
    let answers = join_all(
        endpoints
            .into_iter()
            .flat_map(|one| one.services)
            .map(async |instance| {
                let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, instance.port)).await?;
                let mut answer = String::new();
                stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await?;
                stream.read_to_string(&mut answer).await.map(|_| answer)
            }),
    );
    answers
        .await
        .into_iter()
        .flatten()
        .filter(|answer| answer.ends_with("up\n"))
        .count()
}

async fn suffer(cluster: &Cluster, (name, spoil, cause, end): (&str, Spoil, &str, End)) {
    let (good, mut bad) = (Release::good(cluster, name), Release::good(cluster, name));
    spoil(&mut bad);
    good.apply(cluster)
        .await
        .unwrap_or_else(|error| panic!("{name}: {error}"));
    let processes = async || {
        Vec::from_iter(
            wanted(cluster, name)
                .await
                .iter()
                .filter_map(|it| it.status.tasks.first()?.pid),
        )
    };
    let before = processes().await;
    let is_over = Cell::new(false);
    let load = async {
        while !is_over.get() && end != End::RevertedLater {
            assert!(serving(cluster, name).await >= 2, "{name}: too few instances serve");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let change = async {
        let mut outcome = bad.apply(cluster).await;
        if end == End::RevertedLater {
            why_says(cluster, name, "reverted").await;
            outcome = attempt(cluster, &format!("rollout status {name}")).await;
        }
        assert_has(&outcome.expect_err(name), &[cause]);
        if end != End::Halted {
            until(&format!("{name} is back on the good version"), async || {
                let job = cluster.admin.get::<Job>(&key(name)).await.unwrap();
                let all = wanted(cluster, name).await;
                let group = &job.status.groups[0];
                assert_eq!(
                    (group.good_version, group.rollout.as_ref().unwrap().state),
                    (Some(1), RolloutState::Reverted)
                );
                let is_good = |one: &Allocation| one.spec.job_version.ends_with("-v1") && one.is_available();
                all.len() == 3 && all.iter().all(is_good) && serving(cluster, name).await == 3
            })
            .await;
        }
        let untouched = processes().await.into_iter().filter(|pid| before.contains(pid)).count();
        let expected = if ["secret", "settings"].contains(&name) { 2 } else { 3 };
        assert!(
            untouched == expected || end == End::RevertedLater,
            "{name}: {untouched} instances are untouched"
        );

        good.apply(cluster)
            .await
            .unwrap_or_else(|error| panic!("mending {name}: {error}"));
        assert_eq!(serving(cluster, name).await, 3, "{name} is mended");
        is_over.set(true);
    };
    tokio::join!(load, change);
}

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn a_bad_change_of_any_kind_is_named_and_leaves_the_service_up() {
    let mut cluster = Cluster::with_agents(0).await;
    for _ in 0..2 {
        cluster.add_agent_with(&["--advertise", "127.0.0.1"]).await;
    }
    join_all(CHANGES.map(|change| suffer(&cluster, change))).await;
}
