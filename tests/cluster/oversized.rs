//! Requests that are refused before their bodies have been read.

use std::sync::Arc;

use orch_api::Reason;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

use crate::harness::*;

const PATH: &str = "/api/v1/namespaces/default/configmaps";
const MEBIBYTE: usize = 1 << 20;

/// Sends the head of a request over HTTP/1.1.
async fn begin(server: &Server, token: &str, length: usize) -> TlsStream<TcpStream> {
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(server.client().config().authority_der.clone().into())
        .unwrap();
    let tls = rustls::ClientConfig::builder_with_provider(orch_credentials::cryptography());
    let tls = tls
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(tls));
    let socket = TcpStream::connect(server.address).await;
    let mut stream = connector
        .connect("localhost".try_into().unwrap(), socket.unwrap())
        .await
        .unwrap();
    let head =
        format!("POST {PATH} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {token}\r\ncontent-length: {length}\r\n\r\n");
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

async fn status_line(stream: &mut TlsStream<TcpStream>) -> String {
    let mut start = [0; 12];
    stream.flush().await.unwrap();
    tokio::time::timeout(PATIENCE, stream.read_exact(&mut start))
        .await
        .unwrap()
        .unwrap();
    String::from_utf8_lossy(&start).into()
}

#[tokio::test]
async fn a_client_that_sends_all_before_it_reads_gets_the_refusal_but_cannot_send_for_ever() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let server = &cluster.servers[0];
    let kubeconfig = cluster.servers[0].kubeconfig("admin");
    let token = kubeconfig.token().unwrap();
    let chunk = vec![b' '; MEBIBYTE];
    for (token, answer) in [(token, "HTTP/1.1 413"), ("wrong", "HTTP/1.1 401")] {
        let mut stream = begin(server, token, 24 * MEBIBYTE).await;
        stream.write_all(&chunk.repeat(24)).await.unwrap();
        assert_eq!(status_line(&mut stream).await, answer);
    }

    let mut endless = begin(server, token, 1 << 40).await;
    let mut sent = 0;
    assert_eq!(status_line(&mut endless).await, "HTTP/1.1 413");
    while tokio::time::timeout(PATIENCE, endless.write_all(&chunk))
        .await
        .unwrap()
        .is_ok()
    {
        sent += 1;
        assert!(sent < 200, "the server reads without bound");
    }

    let over_http2 = cluster.admin.create(&note("large", &"x".repeat(8 * MEBIBYTE))).await;
    assert_eq!(refusal(over_http2), Reason::RequestEntityTooLarge);
}

#[tokio::test]
#[ignore = "needs curl and kubectl"]
async fn curl_kubectl_and_orchctl_show_the_refusal() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let server = &cluster.servers[0];
    let sandbox = &cluster.sandbox;
    let file = cluster.sandbox.path("large.json");
    let data = json!({"a": "x".repeat(12 * MEBIBYTE)});
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "large"}, "data": data});
    std::fs::write(&file, object.to_string()).unwrap();
    std::fs::write(sandbox.path("ca.pem"), crate::inputs::authority_pem(server)).unwrap();
    let authorization = format!("authorization: Bearer {}", server.kubeconfig("admin").token().unwrap());

    for protocol in ["--http1.1", "--http2"] {
        for header in ["expect: 100-continue", "expect:", "transfer-encoding: chunked"] {
            let mut curl = sandbox.command("curl");
            curl.args([
                protocol,
                "-sS",
                "--cacert",
                &sandbox.path("ca.pem"),
                "-H",
                &authorization,
                "-H",
                header,
            ]);
            curl.args([
                "-H",
                "content-type: application/json",
                "--data-binary",
                &format!("@{file}"),
            ]);
            curl.arg(format!("{}{PATH}", server.url()));
            let answer = run(curl)
                .await
                .unwrap_or_else(|error| panic!("{protocol} {header}: {error}"));
            assert!(answer.contains(r#""code":413"#), "{protocol} {header}: {answer}");
        }
    }
    for without_http2 in ["", "1"] {
        let mut kubectl = sandbox.command("kubectl");
        kubectl
            .env("DISABLE_HTTP2", without_http2)
            .env("KUBECONFIG", server.file("admin.kubeconfig"));
        kubectl.args(["create", "--raw", PATH, "-f", &file]);
        let complaint = run(kubectl).await.unwrap_err();
        assert!(complaint.contains("larger than the limit"), "{complaint}");
    }
    let complaint = run(cluster.orchctl_command(&["api", "POST", PATH, "-f", &file]))
        .await
        .unwrap_err();
    assert!(complaint.contains("larger than"), "{complaint}");
}
