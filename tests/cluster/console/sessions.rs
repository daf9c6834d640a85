//! Signing in, and what ends a session.

use orch_api::Reason;
use orch_client::Request;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::link;
use super::visitor::Visitor;
use crate::harness::*;
use crate::security::callers::{authority, bearer, dial, join_token};

#[tokio::test]
async fn only_a_person_with_a_link_or_a_token_gets_a_session() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let mut visitor = Visitor::of(&cluster.servers[0]);
    let stranger = visitor.get("/ui/jobs?filter=a").await;
    stranger.expect(401, "orchctl ui");
    assert_eq!(stranger.field("next"), "/ui/jobs?filter=a");
    assert!(
        stranger
            .header("content-security-policy")
            .starts_with("default-src 'none'")
    );

    let controller = cluster.servers[0]
        .kubeconfig("controllers/scheduler")
        .token()
        .unwrap()
        .to_owned();
    let link = link(&cluster).await;
    assert!(link.starts_with("https://"), "{link}");
    for token in [
        "",
        "orch-token-1.a.b",
        &controller,
        &join_token(&cluster.servers[0]),
        link.split('=').nth(1).unwrap(),
    ] {
        visitor.paste(token).await.expect(401, "You are not signed in");
    }
    visitor
        .follow(&link.replace("link=1.e", "link=1.f"))
        .await
        .expect(401, "is not for this cluster");
    let answer = visitor.follow(&link).await;
    assert!(
        ["HttpOnly", "Secure", "SameSite"]
            .iter()
            .all(|flag| answer.header("set-cookie").contains(flag))
    );
    visitor.get("/ui").await.expect(200, "No leader");
    visitor.clone().follow(&link).await.expect(401, "was used already");

    visitor
        .get("/apis/orch.dev/v1/jobs")
        .await
        .expect(401, "needs a bearer token");
    let as_bearer = cluster
        .admin
        .with_token(visitor.cookie.split('=').nth(1).unwrap())
        .unwrap();
    assert_eq!(
        refusal(as_bearer.send(Request::get("/apis")).await),
        Reason::Unauthorized
    );
    assert!(
        visitor
            .post("/ui/sign-out", &[])
            .await
            .header("set-cookie")
            .contains("=; Path=/; Secure; Max-Age=0")
    );

    let leaver = cluster
        .admin
        .with_token(&bearer(&cluster, "leaver --role viewer -A").await)
        .unwrap();
    let unused: Value = leaver
        .send(Request::post("/apis/orch.dev/v1/sign-in-links"))
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    cluster.orchctl(&["token", "revoke", "leaver"]).await;
    visitor
        .follow(unused["path"].as_str().unwrap())
        .await
        .expect(401, "was revoked");

    let lasting = visitor
        .paste(&bearer(&cluster, "brief --role viewer -A --ttl 10m").await)
        .await;
    let seconds = lasting
        .header("set-cookie")
        .split_once("Max-Age=")
        .unwrap()
        .1
        .split(';')
        .next()
        .unwrap();
    assert!((1..=600).contains(&seconds.parse().unwrap()), "{seconds}");

    let mut plain = TcpStream::connect(visitor.address).await.unwrap();
    plain.write_all(b"GET /ui HTTP/1.0\r\n\r\n").await.unwrap();
    let mut answer = Vec::new();
    drop(plain.read_to_end(&mut answer).await);
    assert!(!answer.starts_with(b"HTTP"), "only `orch dev` serves without TLS");
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn links_and_sessions_hold_across_servers_until_the_token_is_revoked() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server"], 2)).await;
    let link = link(&cluster).await;
    let [mut first, mut second] = [0, 1].map(|index| Visitor::of(&cluster.servers[index]));
    let (one, other) = tokio::join!(first.follow(&link), second.follow(&link));
    assert_eq!((one.code.min(other.code), one.code.max(other.code)), (303, 401));

    cluster.add_agent().await;
    cluster.launch(&cluster.sleeper("web", 1)).await;
    let dana = Visitor {
        address: second.address,
        ..Visitor::named(&cluster, "dana --role developer -A").await
    };
    dana.get("/ui/jobs").await.expect(200, "/ui/jobs/default/web");
    // The agent is connected to the other server.
    let mut log = dial(dana.address, &authority(&cluster.servers[1]), "localhost")
        .await
        .unwrap();
    let name = cluster.allocations("web").await.remove(0).metadata.name;
    let request = format!(
        "GET /ui/logs/default/{name} HTTP/1.0\r\ncookie: {}\r\n\r\n",
        dana.cookie
    );
    log.write_all(request.as_bytes()).await.unwrap();
    let mut seen = Vec::new();
    until("the log arrives", async || {
        log.read_buf(&mut seen).await.is_ok() && seen.ends_with(b"started\n")
    })
    .await;

    cluster.orchctl(&["token", "revoke", "dana"]).await;
    dana.get("/ui/jobs").await.expect(401, "was revoked");
    drop(
        tokio::time::timeout(PATIENCE, log.read_to_end(&mut seen))
            .await
            .expect("the log stays open"),
    );
    bearer(&cluster, "dana --role developer -A").await;
    dana.get("/ui/jobs").await.expect(401, "was revoked");
}

#[tokio::test]
async fn orch_dev_prints_a_link_that_needs_no_certificate() {
    let sandbox = Sandbox::new();
    let address = Site::Loopback.listen_address(API_PORT);
    let mut command = sandbox.command(ORCH);
    command.args([
        "dev",
        "--data-dir",
        &sandbox.path("data"),
        "--listen",
        &address.to_string(),
    ]);
    let mut dev = Process::spawn(&sandbox, Site::Loopback, "dev", command);
    dev.prints("Ctrl-C").await;
    let mut command = sandbox.command(ORCHCTL);
    command.arg("ui").env("BROWSER", sandbox.path("absent"));
    let mut visitor = Visitor {
        address,
        authority: None,
        cookie: String::new(),
    };
    visitor.get("/ui").await.expect(401, "Sign in");
    for printed in [dev.output(), run(command).await.unwrap()] {
        let link = printed
            .split_whitespace()
            .find(|word| word.starts_with(&format!("http://{address}/ui/")));
        visitor.follow(link.unwrap()).await.expect(303, "");
        visitor.get("/ui/nodes").await.expect(200, "dev-1");
    }
    visitor
        .get("/apis/orch.dev/v1/nodes")
        .await
        .expect(404, "The API needs https");
    dev.terminate().await;
}

#[tokio::test]
async fn the_administrators_sessions_and_links_end_with_its_kubeconfig() {
    let cluster = Cluster::with_agents(0).await;
    let token = || cluster.servers[0].kubeconfig("admin").token().unwrap().to_owned();
    let mut visitor = Visitor::of(&cluster.servers[0]);
    visitor.paste(&token()).await.expect(303, "");
    let unused = link(&cluster).await;
    cluster.orchctl(&["credentials", "revoke", "admin"]).await;
    visitor.get("/ui/jobs").await.expect(401, "was revoked");
    let path = |link: &str| link[link.find("/ui").unwrap()..].to_owned();
    visitor.get(&path(&unused)).await.expect(401, "was revoked");

    visitor.get(&path(&link(&cluster).await)).await.expect(303, "");
    visitor.paste(&token()).await.expect(303, "");
    visitor.get("/ui/jobs").await.expect(200, "");
}
