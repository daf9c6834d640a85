//! Clients with each kind of credential.

use std::net::SocketAddr;
use std::sync::Arc;

use orch_api::wire::{Enrolment, NodeCredential};
use orch_api::{JoinToken, Kind, Namespace, ObjectKey, Resource, Secret, Uid};
use orch_client::{Client, ClientError, Request, Response};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

use crate::harness::*;

/// An object of the given fields. `path` is `NAME` or `NAMESPACE/NAME`.
pub(crate) fn object<R: Resource>(path: &str, mut fields: Value) -> R {
    let (namespace, name) = path.split_once('/').unwrap_or(("", path));
    fields["metadata"] = json!({"namespace": namespace, "name": name});
    serde_json::from_value(fields).unwrap()
}

pub(super) fn secret(path: &str, value: &str) -> Secret {
    object(path, json!({"stringData": {"password": value}}))
}

pub(crate) async fn add_namespace(cluster: &Cluster, name: &str) {
    cluster
        .admin
        .create(&object::<Namespace>(name, json!({})))
        .await
        .unwrap();
}

/// Waits for the cluster's first key.
pub(super) async fn add_secret(cluster: &Cluster, path: &str, value: &str) {
    until("a secret can be stored", async || {
        cluster.admin.create(&secret(path, value)).await.is_ok()
    })
    .await;
}

/// The words are those that follow `orchctl token create`.
pub(crate) async fn bearer(cluster: &Cluster, words: &str) -> String {
    let arguments: Vec<_> = ["token", "create", "--bare"]
        .into_iter()
        .chain(words.split(' '))
        .collect();
    cluster.orchctl(&arguments).await.trim().into()
}

pub(crate) async fn user(cluster: &Cluster, words: &str) -> Client {
    cluster.admin.with_token(&bearer(cluster, words).await).unwrap()
}

pub(crate) fn join_token(server: &Server) -> String {
    std::fs::read_to_string(server.file("join-token")).unwrap()
}

pub(crate) fn joiner(cluster: &Cluster, token: &str) -> Client {
    cluster
        .admin
        .with_token(&token.parse::<JoinToken>().unwrap().bearer)
        .unwrap()
}

pub(crate) async fn enrol(joiner: &Client, name: &str) -> Result<NodeCredential, ClientError> {
    let request = Request::post(Kind::Node.path(&ObjectKey::global(name)) + "/enrol");
    joiner
        .send(request.json(&Enrolment {
            secret: name.repeat(32),
            ..Enrolment::default()
        }))
        .await?
        .json()
        .await
}

/// A node that has no agent.
pub(crate) async fn node(cluster: &Cluster, name: &str) -> (Client, Uid) {
    let credential = enrol(&joiner(cluster, &join_token(&cluster.servers[0])), name)
        .await
        .unwrap();
    (
        cluster.admin.with_token(&credential.token).unwrap(),
        credential.node_uid,
    )
}

pub(crate) async fn watch(client: &Client, kind: Kind, key: &ObjectKey) -> Result<Response, ClientError> {
    let by_name = if key.name.is_empty() {
        String::new()
    } else {
        format!("metadata.name={}", key.name)
    };
    let request = Request::get(kind.path(&ObjectKey::new(&key.namespace, ""))).query("watch", true);
    client.send(request.query("fieldSelector", by_name)).await
}

/// Sooner than the idle bookmark at 20 s, which would also end a watch that has lost its right.
pub(crate) async fn ends(mut stream: Response) {
    let draining = async { while stream.chunk().await.is_ok_and(|chunk| chunk.is_some()) {} };
    tokio::time::timeout(seconds(15), draining)
        .await
        .expect("the stream stays open");
}

pub(crate) fn authority(server: &Server) -> Vec<u8> {
    server.kubeconfig("admin").config().unwrap().authority_der
}

/// A connection for HTTP/1.1, from a client that trusts only `authority` and knows the server as `name`.
pub(crate) async fn dial(address: SocketAddr, authority: &[u8], name: &str) -> std::io::Result<TlsStream<TcpStream>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(authority.to_vec().into()).unwrap();
    let builder = rustls::ClientConfig::builder_with_provider(orch_credentials::cryptography());
    let tls = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots);
    let connector = tokio_rustls::TlsConnector::from(Arc::new(tls.with_no_client_auth()));
    connector
        .connect(name.to_owned().try_into().unwrap(), TcpStream::connect(address).await?)
        .await
}

/// The sum of the series that start with `prefix`.
pub(super) async fn metric(client: &Client, prefix: &str) -> f64 {
    let text = client
        .send(Request::get("/metrics"))
        .await
        .unwrap()
        .bytes()
        .await
        .unwrap();
    let series = str::from_utf8(&text)
        .unwrap()
        .lines()
        .filter(|line| line.starts_with(prefix));
    series
        .map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap())
        .sum()
}
