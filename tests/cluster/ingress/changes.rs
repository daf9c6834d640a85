//! No request fails while instances and proxies come and go.

use orch_api::{Job, Phase, RolloutState};

use super::load::Load;
use super::*;

#[tokio::test]
#[ignore = "needs python3"]
async fn no_request_fails_through_a_rollout_and_a_drain() {
    let cluster = Cluster::with_agents(2).await;
    let certificate = cluster.certify(&[HOST]).await;
    let proxies = [
        cluster.start_proxy("one", &[]).await,
        cluster.start_proxy("two", &[]).await,
    ];
    let version = |version| cluster.web(2, version, 0, secure_route());
    cluster.roll_out(&version("v1")).await.unwrap();
    cluster.is_served_by(2).await;
    let load = Load::on(&proxies.each_ref().map(|it| it.https), Some(trusting(&certificate)));
    load.gets("v1").await;
    cluster.roll_out(&version("v2")).await.unwrap();
    load.gets("v2").await;
    let node = cluster
        .allocations("web")
        .await
        .into_iter()
        .find(|it| it.is_wanted())
        .unwrap()
        .spec
        .node_name;
    cluster.orchctl(&["drain", &node]).await;
    load.gets("v2").await;
    load.finish().await;
}

#[tokio::test]
#[ignore = "needs python3 and traefik"]
async fn no_request_fails_through_a_rollout_behind_traefik() {
    let cluster = Cluster::with_agents(1).await;
    let version = |version| {
        let mut job = cluster.web(2, version, 0, Value::Null);
        let group = &mut job["spec"]["groups"][0];
        let rule = format!("traefik.http.routers.web.rule=Host(`{HOST}`)");
        group["services"] = json!([{"name": "web", "port": "http", "tags": [rule]}]);
        group.as_object_mut().unwrap().remove("update");
        job
    };
    cluster.roll_out(&version("v1")).await.unwrap();
    let (_traefik, entry) = crate::inputs::ingress::start_traefik_with(&cluster, |_| {}).await;
    until("it routes", async || {
        tokio::net::TcpStream::connect(entry).await.is_ok() && get(entry, HOST, "/", "").await.starts_with("200")
    })
    .await;
    let load = Load::on(&[entry], None);
    load.gets("v1").await;
    cluster.submit_routed(&version("v2"), &[]).await.unwrap();
    for count in 1..=2 {
        let stopped = async || {
            cluster
                .phases("web")
                .await
                .iter()
                .filter(|it| **it == Phase::Stopped)
                .count()
        };
        until("an old instance has stopped", async || stopped().await >= count).await;
    }
    load.gets("v2").await;
    load.finish().await;
}

fn with_canary(cluster: &Cluster, version: &str, one_in: u32) -> Value {
    let mut job = cluster.web(2, version, one_in, json!({"host": HOST}));
    let group = &mut job["spec"]["groups"][0];
    group["checks"] = json!([{"name": "up", "port": "http", "http": {"path": "/health"}, "interval": "200ms"}]);
    group["update"] =
        json!({"canaries": 1, "canaryShare": 20, "autoPromote": true, "autoRevert": true, "minHealthyTime": "3s"});
    job
}

#[tokio::test]
#[ignore = "needs python3"]
async fn a_version_that_breaks_off_its_answers_or_gives_none_fails_at_the_canary() {
    let cluster = Cluster::with_agents(1).await;
    let proxy = cluster.start_proxy("proxy", &[]).await;
    for version in ["breaks", "hangs"] {
        cluster.roll_out(&with_canary(&cluster, "v1", 0)).await.unwrap();
        cluster.is_served_by(2).await;
        // Many, since each that reaches a canary that hangs asks no more.
        let _load = Load::on(&[proxy.http; 5], None);
        let failure = cluster.roll_out(&with_canary(&cluster, version, 0)).await.unwrap_err();
        assert!(failure.contains("requests with an error"), "{version}: {failure}");
    }
}

#[tokio::test]
#[ignore = "needs python3"]
async fn a_proxy_whose_token_is_refused_says_so_and_serves_on() {
    let cluster = Cluster::with_agents(1).await;
    let job = cluster.web(1, "v1", 0, json!({"host": HOST}));
    cluster.roll_out(&job).await.unwrap();
    let proxy = cluster.start_proxy("proxy", &[]).await;
    proxy.answers(HOST, "/", "200").await;
    let probe = async |path| get(proxy.status, "localhost", path, "").await;
    assert!(probe("/tokenz").await.starts_with("200"));
    cluster.orchctl(&["token", "revoke", "proxy"]).await;
    until("it says so", async || probe("/tokenz").await.starts_with("503")).await;
    assert!(probe("/readyz").await.starts_with("200"));
    assert!(get(proxy.http, HOST, "/", "").await.starts_with("200"));
    let said = run(cluster.orchctl_command(&["why", "web"])).await;
    assert!(format!("{said:?}").contains("refuses their token"), "{said:?}");
}

#[tokio::test]
#[ignore = "needs python3"]
async fn a_version_that_fails_a_fifth_of_its_requests_is_reverted_at_the_canary() {
    let cluster = Cluster::with_agents(1).await;
    let proxy = cluster.start_proxy("proxy", &[]).await;
    let version = |version, one_in| with_canary(&cluster, version, one_in);
    cluster.roll_out(&version("v1", 0)).await.unwrap();
    cluster.is_served_by(2).await;
    let load = Load::on(&[proxy.http], None);
    let failure = cluster.roll_out(&version("v2", 5)).await.unwrap_err();
    assert!(failure.contains("requests with an error"), "{failure}");
    until("it is reverted", async || {
        let job: Job = cluster.admin.get(&key("web")).await.unwrap();
        job.status.groups[0]
            .rollout
            .as_ref()
            .is_some_and(|it| it.state == RolloutState::Reverted)
    })
    .await;
    assert_eq!(cluster.starts("web"), 3, "{:#?}", load.outcomes());
    drop(load);

    cluster.is_served_by(2).await;
    let load = Load::on(&[proxy.http], None);
    cluster.roll_out(&version("v3", 0)).await.unwrap();
    load.gets("v3").await;
    load.finish().await;
}

#[tokio::test]
#[ignore = "needs python3"]
async fn with_no_api_a_restarted_proxy_serves_and_steers_round_a_dead_instance() {
    let mut cluster = Cluster::with_agents(1).await;
    let certificate = cluster.certify(&[HOST]).await;
    cluster
        .roll_out(&cluster.web(2, "v1", 0, secure_route()))
        .await
        .unwrap();
    cluster.is_served_by(2).await;
    let mut proxy = cluster.start_proxy("proxy", &[]).await;
    let saved = cluster.sandbox.path("proxy/routes.json");
    until("it has saved", async || std::fs::exists(&saved).unwrap()).await;
    cluster.servers[0].process.kill();
    // With no agent, nothing restarts the instance or says that it has gone.
    cluster.agents[0].kill();
    let starts = std::fs::read_to_string(cluster.sandbox.path("web.starts")).unwrap();
    let victim = starts.lines().next().unwrap().parse().unwrap();
    send_signal(victim, Signal::KILL);
    until("it is dead", async || !is_alive(victim)).await;
    proxy.process.restart_with(&[]);
    proxy.answers(HOST, "/", "308").await;
    let load = Load::on(&[proxy.https], Some(trusting(&certificate)));
    load.gets("v1").await;
    load.finish().await;
    let metrics = proxy.metrics().await;
    assert!(metrics.contains("orch_ingress_api_connected 0\n"), "{metrics}");
    proxy.process.prints("cannot reach an instance").await;
    assert!(get(proxy.status, "localhost", "/readyz", "").await.starts_with("200"));
}

#[tokio::test]
#[ignore = "needs python3"]
async fn a_request_outlasts_the_loss_of_the_api_while_its_instance_stops() {
    lose_the_first_server_during_a_stop(Cluster::with_agents(1).await).await;
}

#[tokio::test]
#[ignore = "needs python3 and etcd"]
async fn a_request_outlasts_the_loss_of_one_server_of_two_while_its_instance_stops() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server"], 2)).await;
    cluster.add_agent().await;
    lose_the_first_server_during_a_stop(cluster).await;
}

async fn lose_the_first_server_during_a_stop(mut cluster: Cluster) {
    let job = cluster.web(1, "v1", 0, json!({"host": HOST}));
    cluster.roll_out(&job).await.unwrap();
    let proxy = cluster.start_proxy("proxy", &[]).await;
    proxy.answers(HOST, "/", "200").await;
    let asking = tokio::spawn(get(proxy.http, HOST, "/held", ""));
    let go = cluster.sandbox.path("go");
    until("it has the request", async || {
        std::fs::exists(format!("{go}.awaited")).unwrap()
    })
    .await;
    cluster.orchctl(&["stop", "web"]).await;
    until("it has left its service", async || {
        cluster.all::<orch_api::Endpoint>("").await.is_empty()
    })
    .await;
    // Frozen, it cannot be quicker than the agent in finding another server.
    proxy.process.signal(Signal::STOP);
    cluster.servers[0].process.kill();
    let starts = std::fs::read_to_string(cluster.sandbox.path("web.starts")).unwrap();
    let instance = starts.trim().parse().unwrap();
    throughout(seconds(5), async || assert!(is_alive(instance))).await;
    proxy.process.signal(Signal::CONT);
    std::fs::write(go, "").unwrap();
    let answer = asking.await.unwrap();
    assert!(answer.starts_with("200"), "{answer}");
}

#[tokio::test]
#[ignore = "needs python3 and root"]
async fn the_chart_replaces_its_proxy_and_no_request_fails() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.add_agent_with(&["--label", "ingress=true"]).await;
    let certificate = cluster.certify(&[HOST]).await;
    cluster
        .roll_out(&cluster.web(1, "v1", 0, secure_route()))
        .await
        .unwrap();
    let credentials = format!("kubeconfig={}", cluster.proxy_credentials("ingress").await);
    cluster
        .orchctl(&[
            "create",
            "secret",
            "generic",
            "orch-ingress",
            "--from-file",
            &credentials,
        ])
        .await;
    let [http, https] = [80, 443].map(|port| Site::Loopback.listen_address(port));
    let install = async |build: &str| {
        let binary = cluster.sandbox.script(build, &format!("exec {ORCH} \"$@\""));
        let values = format!(
            "binary={binary},httpPort={},httpsPort={},update.minHealthyTime=200ms",
            http.port(),
            https.port()
        );
        let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/orch-ingress");
        cluster
            .orchctl(&[
                "chart",
                "upgrade",
                "--install",
                "edge",
                chart,
                "--set",
                &values,
                "--wait",
            ])
            .await;
    };
    install("old").await;
    cluster.is_served_by(1).await;
    let load = Load::on(&[https], Some(trusting(&certificate)));
    load.gets("v1").await;
    install("new").await;
    load.gets("v1").await;
    load.finish().await;
    assert_eq!(cluster.allocations("edge").await.len(), 2);
}
