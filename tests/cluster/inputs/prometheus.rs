//! A real Prometheus, set up as docs/users/discovery.md says.

use std::path::Path;

use super::*;

#[tokio::test]
#[ignore = "needs prometheus and curl"]
async fn prometheus_finds_services_and_scrapes_the_server() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let sandbox = &cluster.sandbox;
    let kubeconfig = cluster.servers[0].file("admin.kubeconfig");
    let mut shell = sandbox.command("sh");
    let programs = Path::new(ORCHCTL).parent().unwrap().display();
    shell
        .env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()))
        .env("ORCH_KUBECONFIG", kubeconfig);
    shell
        .args(["-ec", &documented(&cluster, "Prometheus", "sh")])
        .current_dir(sandbox.path(""));
    run(shell).await.unwrap();
    let settings = format!(
        "global: {{scrape_interval: 1s}}\n{}",
        documented(&cluster, "Prometheus", "yaml")
    );
    std::fs::write(sandbox.path("prometheus.yml"), settings).unwrap();

    // Prometheus's own metrics stand in for those of a service.
    let address = Site::Loopback.listen_address(9090);
    offer(
        &cluster,
        "shop",
        json!([{"name": "shop", "address": address.ip(), "port": address.port(), "tags": ["metrics"]}]),
    )
    .await;
    let mut command = sandbox.command("prometheus");
    command.arg(format!("--config.file={}", sandbox.path("prometheus.yml")));
    command
        .arg(format!("--storage.tsdb.path={}", sandbox.path("series")))
        .arg(format!("--web.listen-address={address}"));
    let _prometheus = Process::spawn(sandbox, Site::Loopback, "prometheus", command);

    for query in [
        r#"up{job="orch-services"} == 1"#,
        r#"orch_api_ready{job="orch-servers"} == 1"#,
    ] {
        until(query, async || {
            let mut curl = sandbox.command("curl");
            curl.args([
                "--data-urlencode",
                &format!("query={query}"),
                &format!("http://{address}/api/v1/query"),
            ]);
            run(curl).await.is_ok_and(|answer| answer.contains(r#""value":"#))
        })
        .await;
    }
}
