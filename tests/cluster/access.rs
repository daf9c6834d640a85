//! Who may do what.

use std::sync::Arc;

use orch_api::wire::{Batch, Enrolment, Fence, NodeCredential, Write};
use orch_api::{
    Allocation, ClusterRoleBinding, ControllerName, Job, JoinToken, Kind, Lease, LeaseSpec, Node, ObjectKey,
    ObjectMeta, Reason, Role,
};
use orch_client::{Client, Request};
use serde_json::json;
use tokio::net::TcpStream;

use crate::harness::*;

/// A GET with no `Authorization` header, which orch's own client cannot send.
async fn get_anonymously(server: &Server, path: &str) -> u16 {
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(server.kubeconfig("admin").config().unwrap().authority_der.into())
        .unwrap();
    let builder = rustls::ClientConfig::builder_with_provider(orch_credentials::cryptography());
    let tls = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let socket = TcpStream::connect(server.address).await.unwrap();
    let stream = tokio_rustls::TlsConnector::from(Arc::new(tls))
        .connect(server.address.ip().into(), socket)
        .await;
    http_get(stream.unwrap(), path).await.0
}

fn as_controller(cluster: &Cluster, name: &str) -> Client {
    cluster
        .admin
        .with_token(
            cluster.servers[0]
                .kubeconfig(&format!("controllers/{name}"))
                .token()
                .unwrap(),
        )
        .unwrap()
}

fn as_joiner(cluster: &Cluster) -> Client {
    let token: JoinToken = std::fs::read_to_string(cluster.servers[0].file("join-token"))
        .unwrap()
        .parse()
        .unwrap();
    cluster.admin.with_token(&token.bearer).unwrap()
}

fn enrolment(node: &str) -> Request {
    Request::post(Kind::Node.path(&ObjectKey::global(node)) + "/enrol").json(&Enrolment {
        secret: "s".repeat(32),
        ..Enrolment::default()
    })
}

fn heartbeat(node: &str) -> Request {
    Request::post(Kind::Node.path(&ObjectKey::global(node)) + "/heartbeat").json(&json!({}))
}

#[tokio::test]
async fn only_health_checks_need_no_credentials() {
    let cluster = Cluster::with_agents(0).await;
    let other = Cluster::with_agents(0).await;
    for (path, status) in [
        ("/healthz", 200),
        ("/readyz", 200),
        ("/metrics", 401),
        ("/apis/orch.dev/v1/jobs", 401),
    ] {
        assert_eq!(get_anonymously(&cluster.servers[0], path).await, status, "{path}");
    }
    for token in ["", "made-up", other.servers[0].kubeconfig("admin").token().unwrap()] {
        let stranger = cluster.admin.with_token(token).unwrap();
        assert_eq!(refusal(stranger.list::<Job>("", "", "").await), Reason::Unauthorized);
    }
}

#[tokio::test]
async fn credential_files_are_private() {
    let cluster = Cluster::with_agents(0).await;
    for file in [
        "root.key",
        "admin.kubeconfig",
        "join-token",
        "controllers/all.kubeconfig",
        "controllers/scheduler.kubeconfig",
    ] {
        let metadata = std::fs::metadata(cluster.servers[0].file(file)).unwrap();
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&metadata) & 0o777, 0o600, "{file}");
    }
}

#[tokio::test]
async fn a_controller_is_refused_what_is_not_its_job() {
    let cluster = Cluster::with_agents(0).await;
    cluster.admin.create(&cluster.sleeper("web", 1)).await.unwrap();
    let expiry = as_controller(&cluster, "heartbeat-expiry");
    expiry
        .get::<Lease>(&ObjectKey::global("heartbeat-expiry"))
        .await
        .unwrap();
    assert_eq!(
        refusal(expiry.create(&cluster.sleeper("own", 1)).await),
        Reason::Forbidden
    );
    assert_eq!(refusal(expiry.delete::<Job>(&key("web")).await), Reason::Forbidden);
    let everything = json!({"rules": [{"resources": ["*"], "verbs": ["*"]}]});
    assert_eq!(
        refusal(
            expiry
                .patch::<Role>(&ObjectKey::global("heartbeat-expiry"), &everything)
                .await
        ),
        Reason::Forbidden
    );
    let step_down = json!({"spec": {"holder": ""}});
    assert_eq!(
        refusal(expiry.patch::<Lease>(&ObjectKey::global("scheduler"), &step_down).await),
        Reason::Forbidden
    );
}

#[tokio::test]
async fn the_join_token_can_only_enrol_a_new_node() {
    let cluster = Cluster::with_agents(1).await;
    let joiner = as_joiner(&cluster);
    assert_eq!(refusal(joiner.list::<Node>("", "", "").await), Reason::Forbidden);
    assert_eq!(
        refusal(joiner.create(&cluster.sleeper("own", 1)).await),
        Reason::Forbidden
    );
    assert_eq!(refusal(joiner.send(heartbeat("node-0")).await), Reason::Forbidden);
    assert!(
        joiner.send(enrolment("node-0")).await.is_err(),
        "it took the name of a live node"
    );
    joiner.send(enrolment("newcomer")).await.unwrap();
}

#[tokio::test]
async fn a_node_is_refused_what_belongs_to_another() {
    let cluster = Cluster::with_agents(1).await;
    cluster.launch(&cluster.sleeper("web", 1)).await;
    let theirs = cluster.allocations("web").await[0].metadata.key();
    let credential: NodeCredential = as_joiner(&cluster)
        .send(enrolment("own"))
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    let node = cluster.admin.with_token(&credential.token).unwrap();
    node.send(heartbeat("own")).await.unwrap();

    assert_eq!(refusal(node.send(heartbeat("node-0")).await), Reason::Forbidden);
    let no_drivers = json!({"status": {"drivers": []}});
    assert_eq!(
        refusal(
            node.patch_status::<Node>(&ObjectKey::global("node-0"), &no_drivers)
                .await
        ),
        Reason::Forbidden
    );
    assert_eq!(refusal(node.get::<Allocation>(&theirs).await), Reason::Forbidden);
    let failed = json!({"status": {"phase": "Failed"}});
    assert_eq!(
        refusal(node.patch_status::<Allocation>(&theirs, &failed).await),
        Reason::Forbidden
    );
    assert_eq!(refusal(node.list::<Job>("", "", "").await), Reason::Forbidden);
    assert_eq!(
        refusal(node.create(&cluster.sleeper("own", 1)).await),
        Reason::Forbidden
    );

    let own = ObjectKey::global("own");
    cluster.admin.delete::<Node>(&own).await.unwrap();
    // A heartbeat is taken on the word of the cache, and only a read waits for that to have the deletion.
    assert_eq!(refusal(cluster.admin.get::<Node>(&own).await), Reason::NotFound);
    assert_eq!(refusal(node.send(heartbeat("own")).await), Reason::Unauthorized);
}

#[tokio::test]
async fn a_deposed_leader_changes_nothing() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let scheduler = as_controller(&cluster, "scheduler");
    cluster.admin.create(&cluster.sleeper("web", 1)).await.unwrap();
    let stored = async || cluster.admin.get::<Job>(&key("web")).await.unwrap();
    let write_as = async |leader: &LeaseSpec, placed| {
        let mut job = stored().await;
        job.status.placed = placed;
        let fence = Some(Fence {
            lease: "scheduler".into(),
            holder: leader.holder.clone(),
            term: leader.term,
        });
        let reply = scheduler
            .batch(&Batch {
                fence,
                transactions: vec![vec![Write::update_status(&job)]],
            })
            .await;
        reply.map_or_else(
            |error| Some(error.reason().unwrap()),
            |reply| Some(reply.failures[0].as_ref()?.reason),
        )
    };
    let [old, new] = [("old", 1), ("new", 2)].map(|(holder, term)| LeaseSpec {
        holder: holder.into(),
        term,
        ..LeaseSpec::default()
    });

    let metadata = ObjectMeta::named(ObjectKey::global("scheduler"));
    let lease = cluster
        .admin
        .create(&Lease {
            metadata,
            spec: old.clone(),
            ..Lease::default()
        })
        .await
        .unwrap();
    assert_eq!(write_as(&old, 1).await, None);
    cluster
        .admin
        .update(&Lease {
            spec: new.clone(),
            ..lease
        })
        .await
        .unwrap();
    assert_eq!(write_as(&old, 2).await, Some(Reason::Deposed));
    assert_eq!(stored().await.status.placed, 1);
    assert_eq!(write_as(&new, 3).await, None);
}

#[tokio::test]
async fn a_refused_controller_turns_unready_and_catches_up_when_it_is_allowed_again() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let address = Site::Loopback.listen_address(API_PORT);
    let _scheduler = cluster.spawn_controller(
        ControllerName::Scheduler,
        "scheduler",
        &["--listen", &address.to_string()],
    );
    let get = async |path| Some(http_get(TcpStream::connect(address).await.ok()?, path).await);
    let shows = async |readiness: u16, failing: u8| {
        let metric = format!("orch_controller_failing{{controller=\"scheduler\"}} {failing}");
        until(&format!("/readyz answers {readiness}"), async || {
            get("/readyz").await.is_some_and(|(code, _)| code == readiness)
        })
        .await;
        until(&format!("/metrics has {metric}"), async || {
            get("/metrics").await.unwrap().1.contains(&metric)
        })
        .await;
    };
    shows(200, 0).await;

    let name = ObjectKey::global("scheduler");
    let binding: ClusterRoleBinding = cluster.admin.get(&name).await.unwrap();
    cluster.admin.delete::<ClusterRoleBinding>(&name).await.unwrap();
    cluster.admin.create(&cluster.sleeper("web", 0)).await.unwrap();
    shows(503, 1).await;
    assert_eq!(get("/healthz").await.unwrap().0, 200);
    until("its Member says so", async || {
        cluster.orchctl(&["get", "members"]).await.contains("Failing")
    })
    .await;

    cluster
        .admin
        .create(&ClusterRoleBinding {
            metadata: ObjectMeta::named(name),
            ..binding
        })
        .await
        .unwrap();
    cluster.running("web", 0).await;
    shows(200, 0).await;
}
