//! Templates, `envFrom` and artifacts in running tasks.

use std::fs::read_to_string;
use std::os::unix::fs::PermissionsExt;

use orch_api::{ConfigMap, Event, Job, Phase, Secret};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

/// A job whose task has these fields as well. It notes `$SEEN` at each start, and each SIGHUP, in its `local/trace`.
fn job(cluster: &Cluster, name: &str, fields: Value) -> Job {
    let script = "trap 'echo hup >> local/trace' HUP; echo \"start $SEEN\" >> local/trace; \
        for _ in $(seq 900); do sleep 1 & wait; done";
    let mut job = cluster.job(name, 1, script);
    let group = &mut job.spec.groups[0];
    let mut task = json!(group.tasks[0]);
    task.as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    group.tasks[0] = from_value(task).unwrap();
    group.restart.delay = from_value(json!("100ms")).unwrap();
    group.update.min_healthy_time = from_value(json!("100ms")).unwrap();
    job
}

/// Creates the job, and returns the folder of its task.
async fn create(cluster: &Cluster, job: &Job) -> String {
    cluster.admin.create(job).await.unwrap();
    let placed = eventually("it is placed", async || {
        cluster.allocations(&job.metadata.name).await.pop()
    })
    .await;
    cluster
        .sandbox
        .path(&format!("node-0/allocations/{}/tasks/main", placed.metadata.uid))
}

async fn holds(folder: &str, file: &str, expected: &str) {
    let path = format!("{folder}/{file}");
    until(&format!("{path} holds {expected:?}"), async || {
        read_to_string(&path).is_ok_and(|it| it == expected)
    })
    .await;
}

/// Waits until an allocation's status or an event says so.
async fn says(cluster: &Cluster, words: &str) {
    until(&format!("the cluster says {words:?}"), async || {
        told(cluster).await.contains(words)
    })
    .await;
}

async fn told(cluster: &Cluster) -> String {
    json!([cluster.all::<Allocation>("").await, cluster.all::<Event>("").await])
        .to_string()
        .replace("\\\"", "")
}

#[tokio::test]
async fn a_task_waits_for_its_inputs_and_follows_their_changes() {
    let cluster = Cluster::with_agents(1).await;
    let on_signal = json!({"action": "signal", "signal": "SIGHUP", "splay": "100ms"});
    let peers = r#"{{ range service "db" "primary" }}{{ .Node }} {{ .Meta.tier }} {{ .Tags }}{{ else }}none{{ end }}"#;
    let templates = json!([
        {"destination": "secrets/env", "env": true, "mode": "0600",
            "data": r#"SEEN={{ secret "db" "password" | printf "%s/%s" (env "MODE") | toJSON }}"#},
        {"destination": "local/level", "onChange": on_signal,
            "data": r#"{{ configMapOrDefault "tuning" "level" "low" }}"#},
        {"destination": "local/peers", "data": peers, "onChange": {"action": "none"}},
    ]);
    let shop = job(
        &cluster,
        "shop",
        json!({"templates": templates, "envFrom": [{"configMap": "shop"}]}),
    );
    let folder = create(&cluster, &shop).await;
    says(&cluster, "waiting for the config map shop, which does not exist").await;
    store::<ConfigMap>(&cluster, "shop", json!({"MODE": "test"})).await;
    store::<Secret>(&cluster, "db", json!({"user": "shop"})).await;
    says(&cluster, "waiting for the secret db to have the key password").await;
    store::<Secret>(&cluster, "db", json!({"password": "hunter \"1\""})).await;
    let mut trace = "start test/hunter \"1\"\n".to_owned();
    holds(&folder, "local/trace", &trace).await;
    holds(&folder, "local/level", "low").await;
    holds(&folder, "local/peers", "none").await;
    assert_eq!(
        std::fs::metadata(format!("{folder}/secrets/env"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );

    let mut db = cluster.sleeper("db", 1);
    db.spec.groups[0].ports = from_value(json!([{"name": "sql"}])).unwrap();
    let primary = json!({"name": "db", "port": "sql", "tags": ["primary"], "meta": {"tier": "gold"}});
    db.spec.groups[0].services = from_value(json!([primary])).unwrap();
    cluster.launch(&db).await;
    holds(&folder, "local/peers", "node-0 gold [primary]").await;

    store::<ConfigMap>(&cluster, "tuning", json!({"level": "high"})).await;
    trace += "hup\n";
    holds(&folder, "local/trace", &trace).await;
    store::<Secret>(&cluster, "db", json!({"password": "hunter2"})).await;
    trace += "start test/hunter2\n";
    holds(&folder, "local/trace", &trace).await;

    cluster.admin.delete::<ConfigMap>(&key("tuning")).await.unwrap();
    says(&cluster, "the config map tuning, which does not exist").await;
    cluster.admin.delete::<Secret>(&key("db")).await.unwrap();
    cluster.admin.delete::<Job>(&key("db")).await.unwrap();
    holds(&folder, "local/peers", "none").await;
    holds(&folder, "local/level", "high").await;
    holds(&folder, "secrets/env", "SEEN=\"test/hunter2\"").await;
    holds(&folder, "local/trace", &trace).await;

    cluster.orchctl(&["stop", "shop"]).await;
    until("its secrets are gone", async || {
        !std::fs::exists(format!("{folder}/secrets/env")).unwrap()
    })
    .await;
    assert_eq!(cluster.sandbox.mounts(), [""; 0]);
    let everything = [
        told(&cluster).await,
        cluster.agents[0].output(),
        cluster.servers[0].process.output(),
    ];
    assert!(!everything.concat().contains("hunter"));
}

#[tokio::test]
async fn a_restarted_agent_acts_only_on_real_changes_and_needs_no_api() {
    let mut cluster = Cluster::with_agents(1).await;
    store::<Secret>(&cluster, "db", json!({"SEEN": "one"})).await;
    store::<ConfigMap>(&cluster, "tuning", json!({"level": "low"})).await;
    let templates = json!([{
        "destination": "local/level", "data": r#"{{ configMap "tuning" "level" }}"#,
        "onChange": {"action": "signal", "signal": "SIGHUP"},
    }]);
    let shop = job(
        &cluster,
        "shop",
        json!({"templates": templates, "envFrom": [{"secret": "db"}]}),
    );
    let folder = create(&cluster, &shop).await;
    holds(&folder, "local/trace", "start one\n").await;
    let task = async || cluster.allocations("shop").await.pop()?.status.tasks.pop()?.pid;
    let pid = eventually("its start is reported", task).await;

    cluster.agents[0].kill();
    store::<ConfigMap>(&cluster, "tuning", json!({"level": "high"})).await;
    cluster.agents[0].start();
    holds(&folder, "local/level", "high").await;
    holds(&folder, "local/trace", "start one\nhup\n").await;
    let asked = async || cluster.allocations("shop").await[0].status.restart_request;
    throughout(seconds(1), async || assert!(is_alive(pid) && asked().await == 1)).await;

    cluster.servers[0].process.kill();
    cluster.agents[0].kill();
    send_signal(pid, Signal::KILL);
    cluster.agents[0].start();
    holds(&folder, "local/trace", "start one\nhup\nstart one\n").await;

    cluster.servers[0].process.start();
    cluster.servers[0].ready().await;
    store::<Secret>(&cluster, "db", json!({"SEEN": "two"})).await;
    holds(&folder, "local/trace", "start one\nhup\nstart one\nstart two\n").await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn secrets_lie_in_memory_and_orch_dev_leaves_no_mount() {
    let mut cluster = Cluster::start(Plan::embedded(&["dev"])).await;
    until("secrets can be stored", async || {
        let secret = json!({"metadata": named("db"), "stringData": {"SEEN": "one"}});
        cluster
            .admin
            .create::<Secret>(&from_value(secret).unwrap())
            .await
            .is_ok()
    })
    .await;
    let mut reader = cluster.sleeper("reader", 1);
    reader.spec.groups[0].tasks[0].env_from = from_value(json!([{"secret": "db"}])).unwrap();
    cluster.launch(&reader).await;
    cluster.launch(&cluster.sleeper("plain", 1)).await;
    assert_eq!(cluster.sandbox.mounts().len(), 1);
    cluster.servers[0].process.terminate().await;
    assert_eq!(cluster.sandbox.mounts(), [""; 0]);
}

#[tokio::test]
async fn a_bad_template_or_artifact_fails_only_its_own_task() {
    let cluster = Cluster::with_agents(1).await;
    let template = |data: &str| json!({"templates": [{"destination": "local/a", "data": data}]});
    let refused = cluster
        .admin
        .create(&job(&cluster, "typo", template("\n{{ secrte `a` }}")))
        .await
        .unwrap_err();
    assert!(
        refused
            .to_string()
            .contains("templates[0].data: line 2: there is no function \"secrte\""),
        "{refused}"
    );

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/note?token=hunter2", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = stream.read(&mut [0; 1024]).await;
            let _ = stream
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello")
                .await;
        }
    });
    let folder = create(&cluster, &job(&cluster, "good", json!({"artifacts": [{"url": url}]}))).await;
    store::<Secret>(&cluster, "db", json!({"password": "hunter2"})).await;
    let checksum = format!("sha256:{}", "0".repeat(64));
    for (name, fields, words) in [
        (
            "altered",
            json!({"artifacts": [{"url": url, "checksum": checksum}]}),
            "its checksum is sha256:2cf24d",
        ),
        (
            "endless",
            template("{{ repeat 9000000000 `a` }}"),
            "local/a:1: repeat: the result is longer than 4Mi",
        ),
        (
            "telling",
            template("{{ fail (secret `db` `password`) }}"),
            "might hold a secret",
        ),
        (
            "mistyped",
            template("{{ (secret `db`).pasword | quote }}"),
            "local/a:1: .pasword has no value",
        ),
        (
            "unset",
            json!({"args": ["${ORCH_X}"], "envFrom": [{"secret": "db"}]}),
            "${ORCH_X} is not a variable",
        ),
    ] {
        let mut job = job(&cluster, name, fields);
        job.spec.groups[0].restart.attempts = 0;
        job.spec.groups[0].reschedule.attempts = Some(0);
        cluster.admin.create(&job).await.unwrap();
        until(&format!("{name} fails"), async || {
            cluster.phases(name).await == [Phase::Failed]
        })
        .await;
        says(&cluster, words).await;
    }
    let mut unnamed = job(&cluster, "unnamed", json!({}));
    unnamed.spec.groups[0].ports = from_value(json!([{"name": "sql"}])).unwrap();
    unnamed.spec.groups[0].services =
        from_value(json!([{"name": "db-${node.labels.zone:-EU}", "port": "sql"}])).unwrap();
    cluster.admin.create(&unnamed).await.unwrap();
    says(&cluster, "is db-EU on this node, which DNS cannot serve").await;
    holds(&folder, "local/note", "hello").await;
    holds(&folder, "local/trace", "start \n").await;
    assert!(!(told(&cluster).await + &cluster.agents[0].output()).contains("hunter"));
}
