//! Real clients work through the proxy.

use super::*;
use crate::console::browser::Browser;

#[tokio::test]
#[ignore = "needs curl"]
async fn curl_is_redirected_and_served_in_both_versions_of_http() {
    let cluster = Cluster::with_agents(1).await;
    let certificate = cluster.certify(&[HOST]).await;
    Shop::open(&cluster, "shop", json!([secure_route()])).await;
    let proxy = cluster.start_proxy("proxy", &[]).await;
    let curl = async |flags: &str, path: &str| {
        let mut command = cluster.sandbox.command("curl");
        command.args([
            "-sSf",
            "--location-trusted",
            "--noproxy",
            "*",
            "--cacert",
            &certificate,
            "-w",
            "|%{http_version}",
        ]);
        command.args(
            [proxy.http, proxy.https]
                .map(|it| ["--resolve".into(), format!("{HOST}:{}:127.0.0.1", it.port())])
                .concat(),
        );
        command
            .args(flags.split(' '))
            .arg(format!("http://{HOST}:{}{path}", proxy.http.port()));
        run(command).await.unwrap()
    };
    proxy.answers(HOST, "/", "308").await;
    for (flag, version) in [("--http1.1", "1.1"), ("--http2", "2")] {
        let page = curl(&format!("{flag} -H Cookie:a=1"), "/cart?id=7").await;
        let host = format!("\nhost: {HOST}:{}\n", proxy.https.port());
        for wanted in [
            "shop /cart?id=7\n",
            &host,
            "x-forwarded-proto: https\n",
            "x-forwarded-for: 127.0.0.1\n",
        ] {
            assert!(page.contains(wanted), "{wanted}: {page}");
        }
        assert!(page.ends_with(&format!("|{version}")), "{page}");
        assert_eq!(
            curl(&format!("{flag} -d order"), "/echo").await,
            format!("order|{version}")
        );
        assert_eq!(curl(flag, "/large").await.len(), 8_000_001 + version.len());
    }
    let crumbs = curl("--http2 -H Cookie:a=1 -H Cookie:b=2", "/").await;
    assert!(crumbs.contains("cookie: a=1; b=2\n"), "{crumbs}");
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_grpc_stream_carries_each_message_as_it_comes() {
    let cluster = Cluster::with_agents(1).await;
    let certificate = cluster.certify(&["localhost"]).await;
    let script = format!(
        "exec etcd --data-dir $ORCH_LOCAL_DIR/etcd --listen-peer-urls http://{} \
         --listen-client-urls http://127.0.0.1:$ORCH_PORT_grpc --advertise-client-urls http://127.0.0.1:$ORCH_PORT_grpc",
        Site::Loopback.listen_address(0)
    );
    let routes = json!([{"host": "localhost", "tls": {"secret": "tls"}}]);
    let job = routed(cluster.job("etcd", 1, &script), json!({"name": "grpc"}), routes);
    cluster.roll_out(&job).await.unwrap();
    let proxy = cluster.start_proxy("proxy", &[]).await;
    let etcdctl = |arguments: &[&str]| {
        let mut command = cluster.sandbox.command("etcdctl");
        command.arg(format!("--endpoints=https://localhost:{}", proxy.https.port()));
        command.args(["--cacert", &certificate]).args(arguments);
        command
    };
    until("etcd answers", async || run(etcdctl(&["get", "a"])).await.is_ok()).await;
    let watch = Process::spawn(
        &cluster.sandbox,
        Site::Loopback,
        "watch",
        etcdctl(&["watch", "--rev=1", "a"]),
    );
    for value in ["first", "second"] {
        run(etcdctl(&["put", "a", value])).await.unwrap();
        watch.prints(value).await;
    }
    let refusal = run(etcdctl(&["get", "a", "--rev=99"])).await.unwrap_err();
    assert!(refusal.contains("future revision"), "{refusal}");
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn chromium_loads_a_page_and_talks_over_a_websocket() {
    let cluster = Cluster::with_agents(1).await;
    cluster.certify(&[HOST]).await;
    Shop::open(&cluster, "shop", json!([secure_route()])).await;
    let proxy = cluster.start_proxy("proxy", &[]).await;
    let browser = Browser::start(&cluster.sandbox).await;
    browser.open(&format!("http://{HOST}:{}/", proxy.http.port())).await;
    browser
        .holds("performance.getEntriesByType('navigation')[0].nextHopProtocol == 'h2'")
        .await;
    let script = "(window.heard = [], window.socket = new WebSocket(`wss://${location.host}/socket`), \
        socket.onmessage = message => heard.push(message.data))";
    browser.evaluate(script).await;
    browser.holds("socket.readyState == WebSocket.OPEN").await;
    browser
        .evaluate("socket.send('hello'), socket.send('x'.repeat(1e6))")
        .await;
    browser.holds("heard[0] == 'hello' && heard[1]?.length == 1e6").await;
}

#[tokio::test]
async fn a_port_passes_tcp_on_as_it_is() {
    let cluster = Cluster::with_agents(1).await;
    let address = Site::Loopback.listen_address(5432);
    Shop::open(&cluster, "shop", json!([{"port": address.port()}])).await;
    let _proxy = cluster.start_proxy("proxy", &["--tcp", &address.to_string()]).await;
    let answer = get(address, "any", "/../as-it-is", "X-Forwarded-For: mine\r\n").await;
    assert!(
        answer.contains("shop /../as-it-is\nhost: any\nx-forwarded-for: mine\n"),
        "{answer}"
    );
}

#[tokio::test]
#[ignore = "needs python3 and curl"]
async fn orch_dev_prints_an_address_for_each_route() {
    let sandbox = Sandbox::new();
    let [api, ingress] = [API_PORT, 80].map(|port| Site::Loopback.listen_address(port).to_string());
    let mut command = sandbox.command(ORCH);
    command.args([
        "dev",
        "--data-dir",
        &sandbox.path("data"),
        "--listen",
        &api,
        "--ingress",
        &ingress,
    ]);
    command.args(["-f", concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/routed.yaml")]);
    let mut dev = Process::spawn(&sandbox, Site::Loopback, "dev", command);
    let url = format!("http://{}", ingress.replace("127.0.0.1", "shop.example.localhost"));
    dev.prints(&format!("shop is at {url}\n")).await;
    until("the shop answers", async || {
        let mut curl = sandbox.command("curl");
        curl.args(["-sSf", "--noproxy", "*", &url]);
        run(curl).await.is_ok_and(|page| page.contains("Hello from shop"))
    })
    .await;
    until("it is called ready", async || {
        let mut why = sandbox.command(ORCHCTL);
        why.args(["why", "shop", "--kubeconfig", &sandbox.path("data/admin.kubeconfig")]);
        run(why)
            .await
            .is_ok_and(|said| said.starts_with("shop is ready") && !said.contains("certificate"))
    })
    .await;
    dev.terminate().await;
}
