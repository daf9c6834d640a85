//! A Nomad job file, run as it is.

use orch_api::{ConfigMap, Secret};
use tokio::net::TcpStream;

use super::*;

#[tokio::test]
#[ignore = "needs root, Docker, busybox-static and traefik"]
async fn a_nomad_job_runs_and_is_reached_through_traefik() {
    let cluster = Cluster::with_agents(1).await;
    let file = cluster.sandbox.path("shop.nomad.hcl");
    let image = format!("image={}", cluster.sandbox.busybox());
    std::fs::write(&file, include_str!("shop.nomad.hcl")).unwrap();
    let yaml = cluster.orchctl(&["convert", &file, "-var", &image]).await;
    assert!(
        yaml.contains("# shop.nomad.hcl:26: differs: config.ipc_mode is left out"),
        "{yaml}"
    );
    let mut refused = cluster.sandbox.command(env!("CARGO_BIN_EXE_orchctl"));
    let refused = refused
        .args(["apply", "-f", &file, "--var", &image])
        .stderr(std::process::Stdio::piped());
    let refused = refused.output().unwrap();
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("--allow-differences"));

    store::<ConfigMap>(&cluster, "shop", json!({"motto": "Fresh bread"})).await;
    store::<Secret>(&cluster, "kv-shop", json!({"owner": "Ada"})).await;
    cluster
        .orchctl(&["apply", "-f", &file, "--var", &image, "--allow-differences"])
        .await;
    let (_traefik, entry) = ingress::start_traefik(&cluster).await;
    until("it answers through Traefik", async || {
        let Ok(stream) = TcpStream::connect(entry).await else {
            return false;
        };
        http_get(stream, "/shop.txt")
            .await
            .1
            .contains("Fresh bread from Corner_Shop on 8080, says Ada")
    })
    .await;
}
