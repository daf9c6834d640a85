//! A real Traefik, routing by tags.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;

/// Answers each request with its own first line.
async fn echo_server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut request = Vec::new();
            while !request.ends_with(b"\r\n\r\n") {
                request.push(stream.read_u8().await.unwrap());
            }
            let line = str::from_utf8(&request).unwrap().lines().next().unwrap();
            stream
                .write_all(format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{line}").as_bytes())
                .await
                .unwrap();
        }
    });
    port
}

/// A tag for each option that orch passes on. Were Traefik not to know one, it would route nothing.
fn every_option() -> Vec<String> {
    let lines = include_str!("../../../apiserver/service-discovery/src/traefik/options.txt").lines();
    let mut tags = Vec::new();
    for (place, options) in lines
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split_once(' ').unwrap())
    {
        let mut words: Vec<_> = place.split('.').collect();
        words.insert(2, "unused");
        for (name, r#type) in options
            .split(' ')
            .map(|option| option.split_once(':').unwrap_or((option, "")))
        {
            let value = match r#type {
                "flag" | "section" => "true",
                "number" => "1",
                "time" => "1h30m",
                _ if name == "server.scheme" => "http",
                // Should a health check run, it stays on this host.
                _ => "127.0.0.1",
            };
            tags.push(format!(
                "traefik.{}.{}={value}",
                words.join("."),
                name.replace("[]", "[0]").replace('*', "a")
            ));
        }
    }
    tags
}

/// Also gives the address that it serves on.
pub(crate) async fn start_traefik(cluster: &Cluster) -> (Process, std::net::SocketAddr) {
    start_traefik_with(cluster, |providers| {
        providers["providersThrottleDuration"] = "100ms".into();
        providers["http"]["pollInterval"] = "200ms".into();
    })
    .await
}

/// As it is documented, with changes to its `providers`.
pub(crate) async fn start_traefik_with(cluster: &Cluster, change: fn(&mut Value)) -> (Process, std::net::SocketAddr) {
    let server = &cluster.servers[0];
    let entry = Site::Loopback.listen_address(80);
    let token = cluster
        .orchctl(&["token", "create", "traefik", "--role", "discovery", "-A", "--bare"])
        .await;
    let settings = documented(cluster, "Traefik", "yaml").replace("TOKEN", token.trim());
    let mut settings: Value = orch_yaml::from_str(&settings).unwrap();
    settings["global"] = json!({"checkNewVersion": false, "sendAnonymousUsage": false});
    settings["entryPoints"] = json!({"web": {"address": entry}});
    change(&mut settings["providers"]);
    std::fs::write(cluster.sandbox.path("ca.pem"), authority_pem(server)).unwrap();
    let mut command = cluster.sandbox.command("traefik");
    let file = cluster.sandbox.path("traefik.yaml");
    std::fs::write(&file, settings.to_string()).unwrap();
    command
        .arg(format!("--configFile={file}"))
        .current_dir(cluster.sandbox.path(""));
    (
        Process::spawn(&cluster.sandbox, Site::Loopback, "traefik", command),
        entry,
    )
}

#[tokio::test]
#[ignore = "needs traefik"]
async fn traefik_routes_to_healthy_services_by_their_tags() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let port = echo_server().await;
    let service = |name: &str, tags: Value| json!({"name": name, "address": "127.0.0.1", "port": port, "tags": tags});
    let tags = json!([
        "traefik.http.routers.shop.rule=PathPrefix(`/shop`)",
        "traefik.http.routers.shop.entryPoints=web",
        "traefik.http.routers.shop.middlewares=strip@consulcatalog",
        "traefik.http.middlewares.strip.stripPrefix.prefixes=/other,/shop",
    ]);
    offer(&cluster, "shop", json!([service("shop", tags)])).await;
    let typo = service("typo", json!(["traefik.http.routers.typo.rul=Path(`/`)"]));
    offer(&cluster, "others", json!([typo, service("all", every_option().into())])).await;
    let listed = get(&cluster, "/apis/orch.dev/v1/services").await;
    let problems: Vec<_> = listed["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| &one["traefikProblem"])
        .collect();
    assert!(
        problems[0].is_null() && problems[1].is_null() && problems[2].is_string(),
        "{problems:?}"
    );

    let (_traefik, entry) = start_traefik(&cluster).await;
    let fetch = async || Some(http_get(TcpStream::connect(entry).await.ok()?, "/shop/cart").await);
    until("it routes", async || {
        fetch().await.is_some_and(|(_, answer)| answer.contains("GET /cart "))
    })
    .await;

    set_status(&cluster, "others", json!({"services": []})).await;
    set_status(&cluster, "shop", json!({"services": []})).await;
    until("the last route is gone", async || {
        fetch().await.is_some_and(|(code, _)| code == 404)
    })
    .await;
}
