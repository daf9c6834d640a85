//! `orchctl doctor`, `debug` and `version`.

use orch_api::{ControllerName, Member, Time, Uid};

use super::*;

/// Its exit code, and its report with one space between words.
async fn doctor(cluster: &Cluster, flags: &str) -> (i32, String) {
    let Outcome { code, out, .. } = feed(cluster, format!("doctor {flags}").trim(), "").await;
    (code, out.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[tokio::test]
async fn the_doctor_passes_a_healthy_cluster_and_finds_a_wrong_clock_token_or_address() {
    let mut cluster = Cluster::with_agents(1).await;
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(
        say(&cluster, "version").await,
        format!("orchctl: {version}\nserver: {version}\n")
    );
    until("all is well", async || {
        doctor(&cluster, "").await.1.matches("ok ").count() == 8
    })
    .await;

    let host = "elsewhere".into();
    let process = orch_api::Process {
        host,
        pid: 1,
        version: version.parse().unwrap(),
        run: Uid::random(),
    };
    let mut member = Member::new(Member::API_SERVER, &process);
    let real = cluster.all::<Member>("spec.component=apiserver").await.remove(0).spec;
    member.spec.url = real.url;
    member.spec.wrapping_keys = real.wrapping_keys;
    member = cluster.admin.create(&member).await.unwrap();
    let ahead = async {
        loop {
            member.spec.renewals += 1;
            member.spec.renewed_at = Some(Time::now() + seconds(90));
            member = cluster.admin.update(&member).await.unwrap();
            tokio::time::sleep(seconds(1) / 5).await;
        }
    };
    let (code, report) = tokio::select! { outcome = doctor(&cluster, "") => outcome, never = ahead => never };
    assert_has(
        &report,
        &["problem clocks against this machine, elsewhere is ", " s ahead Run NTP"],
    );
    assert_eq!(code, 1);

    let file = cluster.sandbox.path("ann.kubeconfig");
    say(
        &cluster,
        &format!("token create ann --role developer -n default --output-file {file}"),
    )
    .await;
    let (code, report) = doctor(&cluster, &format!("--kubeconfig {file}")).await;
    assert_has(&report, &["ok credentials", "need the role viewer", "skipped leaders"]);
    assert_eq!(code, 0);
    say(&cluster, "token revoke ann").await;
    assert_has(
        &doctor(&cluster, &format!("--kubeconfig {file}")).await.1,
        &["problem credentials", "a fresh one"],
    );

    cluster.servers[0].process.kill();
    assert_has(
        &doctor(&cluster, "").await.1,
        &["problem connection", "Check that the server is running"],
    );
    let files = bundle(&cluster, "down", "").await;
    assert_has(&files, &["problem  connection", "and the other objects: cannot reach"]);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn the_doctor_finds_a_missing_leader_a_dead_server_and_a_lost_store() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["apiserver"], 2)).await;
    let _scheduler = cluster.spawn_controller(ControllerName::Scheduler, "scheduler", &[]);
    cluster.leader_of(ControllerName::Scheduler).await;
    cluster.servers[1].process.kill();
    let (code, report) = doctor(&cluster, "").await;
    assert_has(
        &report,
        &[
            "ok store",
            "problem servers silent: apiserver.",
            "no leader for heartbeat-expiry",
        ],
    );
    assert!(code == 1 && !report.contains(" scheduler"), "{report}");

    cluster.etcd.members[0].kill();
    until("the server is not ready", async || !cluster.servers[0].is_ready().await).await;
    assert_has(
        &doctor(&cluster, "").await.1,
        &["ok connection", "problem store", "etcd has a quorum"],
    );
}

/// All the text in a new bundle.
async fn bundle(cluster: &Cluster, name: &str, flags: &str) -> String {
    let file = cluster.sandbox.path(name);
    say(cluster, format!("debug --output-file {file} {flags}").trim()).await;
    let mut tar = cluster.sandbox.command("tar");
    tar.args(["-xzOf", &file]);
    run(tar).await.unwrap()
}

/// Each `planted` is somewhere that people put a password. The task cannot start, and its status quotes its command.
const PLANTED: &str = r#"
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: planted}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {password: planted}}
---
apiVersion: orch.dev/v1
kind: Volume
metadata: {name: data}
spec: {plugin: nfs, externalId: planted, parameters: {name: planted}, mountFlags: [password=planted]}
---
apiVersion: orch.dev/v1
kind: Job
metadata: {name: shop, labels: {name: planted}, annotations: {name: planted}}
spec:
  groups:
    - name: web
      ports: [{name: http}]
      services: [{name: shop, port: http, tags: [auth=planted], meta: {name: planted}}]
      checks: [{name: up, port: http, http: {path: "/?key=planted", headers: {name: planted}}}]
      tasks:
        - name: main
          command: [/planted, planted]
          args: [planted]
          env: {PASSWORD: planted, name: planted, image: planted}
          templates: [{destination: local/settings, data: password=planted}]
          stop: {command: [planted]}
    - name: idle
      count: 0
      tasks:
        - name: main
          image: shop.invalid/shop:7
          docker: {labels: {name: planted}}
          artifacts: [{url: "https://files.invalid/a?signature=planted", destination: local/a}]
"#;

#[tokio::test]
async fn a_support_bundle_holds_no_secret() {
    let cluster = Cluster::with_agents(1).await;
    let applied = feed(&cluster, "apply -f -", PLANTED).await;
    assert_eq!(applied.code, 0, "{}", applied.errors);
    until("an event quotes the command", async || {
        say(&cluster, "events").await.contains("planted")
    })
    .await;
    let files = bundle(&cluster, "bundle", "").await;
    assert_has(
        &files,
        &[
            "\"PASSWORD\": \"(redacted)\"",
            "shop.invalid/shop:7",
            "node-0",
            "orch_api_ready",
            "leaders",
        ],
    );

    let server = &cluster.servers[0];
    let keyring: serde_json::Value = serde_json::from_str(&say(&cluster, "get keyrings -o json").await).unwrap();
    let wrapped = keyring["items"][0]["status"]["keys"][0]["wrapped"].as_str().unwrap();
    let admin = server.kubeconfig("admin");
    let join = std::fs::read_to_string(server.file("join-token")).unwrap();
    // The second is the first in base64.
    for secret in ["planted", "cGxhbnRlZA", admin.token().unwrap(), join.trim(), wrapped] {
        assert_eq!(files.lines().find(|line| line.contains(secret)), None);
    }
    assert_has(&bundle(&cluster, "with-messages", "--messages").await, &["/planted"]);
    let again = format!("debug --output-file {}", cluster.sandbox.path("bundle"));
    assert_has(&complaint(&cluster, &again).await, &["it exists"]);
}
