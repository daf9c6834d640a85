//! Where requests go, and what an instance and an operator learn of them.

use super::*;

#[tokio::test]
async fn requests_go_by_host_and_path_and_a_bad_route_harms_no_other() {
    let cluster = Cluster::with_agents(1).await;
    let proxy = cluster.start_proxy("proxy", &[]).await;
    let broken = json!({"host": "broken.test", "tls": {"secret": "missing"}});
    Shop::open(
        &cluster,
        "shop",
        json!([{"host": HOST}, {"host": "*.shop.test"}, broken]),
    )
    .await;
    Shop::open(&cluster, "api", json!([{"host": HOST, "path": "/v1"}])).await;
    let empty = routed(
        cluster.sleeper("empty", 0),
        json!({"name": "http"}),
        json!([{"host": "empty.test"}]),
    );
    cluster.roll_out(&empty).await.unwrap();
    proxy.answers("empty.test", "/", "503").await;
    for (host, path, wanted) in [
        ("Shop.Test.:80", "/v10", "shop /v10"),
        ("eu.shop.test", "/v1", "shop /v1"),
        (HOST, "/v1/cart?a=%20", "api /v1/cart?a=%20"),
        ("other.test", "/", "404 Not Found"),
        ("broken.test", "/a?b", "location: https://broken.test/a?b"),
    ] {
        let answer = get(proxy.http, host, path, "").await;
        assert!(answer.contains(wanted), "{host}{path}: {answer}");
    }
    let why = run(cluster.orchctl_command(&["why", "shop"]))
        .await
        .unwrap_or_else(|it| it);
    assert!(why.contains("there is no Secret missing"), "{why}");
    cluster.orchctl(&["delete", "job", "shop"]).await;
    proxy.answers("eu.shop.test", "/", "404").await;
}

#[tokio::test]
async fn only_a_trusted_load_balancer_is_believed_about_the_client() {
    let cluster = Cluster::with_agents(1).await;
    Shop::open(&cluster, "shop", json!([{"host": HOST}])).await;
    let forged = "X-Forwarded-For: 192.0.2.66, 192.0.2.7\r\nX-Forwarded-Proto: https\r\nX-Forwarded-Host: forged\r\n\
        X_Forwarded_For: forged\r\nForwarded: for=forged\r\nX-Real-IP: forged\r\nProxy: forged\r\n\
        Connection: x-forwarded-for, host, x-hop\r\nX-Hop: forged\r\n";
    let request = format!("GET / HTTP/1.1\r\nHost: {HOST}\r\n{forged}Connection: close\r\n\r\n");
    let (trusted, header) = (
        "--trusted-proxy=127.0.0.0/8",
        "PROXY TCP4 192.0.2.9 192.0.2.1 4711 80\r\n",
    );
    for (name, flags, opening, client, scheme) in [
        ("alone", &["--trusted-proxy=192.0.2.1"][..], "", "127.0.0.1", "http"),
        ("behind-http", &[trusted], "", "192.0.2.7", "https"),
        (
            "behind-tcp",
            &[trusted, "--proxy-protocol"],
            header,
            "192.0.2.9",
            "http",
        ),
    ] {
        let proxy = cluster.start_proxy(name, flags).await;
        let answer = converse(proxy.http, [opening, &request].concat()).await;
        let wanted = [
            ("x-forwarded-for", client),
            ("x-real-ip", client),
            ("x-forwarded-proto", scheme),
            ("host", HOST),
        ];
        for (header, value) in wanted {
            assert!(answer.contains(&format!("\n{header}: {value}\n")), "{name}: {answer}");
        }
        assert!(
            !answer.contains("forged") && !answer.contains(".66"),
            "{name}: {answer}"
        );
    }
}

#[tokio::test]
async fn each_request_is_logged_and_counted_and_a_clients_text_stays_text() {
    let cluster = Cluster::with_agents(1).await;
    Shop::open(&cluster, "shop", json!([{"host": HOST}])).await;
    let proxy = cluster.start_proxy("proxy", &["--access-log"]).await;
    get(
        proxy.http,
        HOST,
        "/cart?token=swordfish",
        "User-Agent: \"},\u{9b}31m\r\n",
    )
    .await;
    get(proxy.http, "stranger.test", "/", "").await;
    let lines = eventually("both are logged", async || {
        let output = proxy.process.output();
        let lines = output
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Some(Vec::from_iter(lines)).filter(|lines| lines.len() == 2)
    })
    .await;
    let wanted = json!(["/cart", r#"\"},\xc2\x9b31m"#, 200, "shop", "http://shop.test"]);
    assert_eq!(
        json!(["path", "userAgent", "status", "job", "route"].map(|name| &lines[0][name])),
        wanted
    );
    assert_eq!(lines[1]["status"], 404);
    assert!(!proxy.process.output().contains("swordfish"));
    let metrics = proxy.metrics().await;
    let wanted = r#"requests_total{namespace="default",job_name="shop",route="http://shop.test",code="2xx"} 1"#;
    assert!(metrics.contains(wanted) && !metrics.contains("stranger"), "{metrics}");
}

#[tokio::test]
async fn only_a_request_that_is_safe_to_repeat_is_sent_twice() {
    let cluster = Cluster::with_agents(1).await;
    let shop = Shop::open(&cluster, "shop", json!([{"host": HOST}])).await;
    let proxy = cluster.start_proxy("proxy", &["--timeout=1s"]).await;
    for (line, status, times) in [
        ("POST /crash", "502", 1),
        ("GET /crash", "502", 2),
        ("GET /hang", "504", 1),
    ] {
        proxy.answers(HOST, "/", "200").await;
        let before = shop.requests();
        let answer = converse(
            proxy.http,
            format!("{line} HTTP/1.1\r\nHost: {HOST}\r\nConnection: close\r\n\r\n"),
        )
        .await;
        assert_eq!((&answer[9..12], shop.requests() - before), (status, times), "{line}");
    }
}
