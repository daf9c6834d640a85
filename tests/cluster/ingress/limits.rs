//! What the proxy refuses, and how little it needs.

use std::os::unix::fs::PermissionsExt;

use futures::StreamExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::*;

/// Reads until it has come.
async fn expect(stream: &mut (impl AsyncRead + Unpin), wanted: &str) {
    let mut heard = Vec::new();
    while !String::from_utf8_lossy(&heard).contains(wanted) {
        let read = tokio::time::timeout(PATIENCE, stream.read_buf(&mut heard)).await;
        assert!(matches!(read, Ok(Ok(1..))), "no {wanted:?} in {}", heard.escape_ascii());
    }
}

async fn ask_once(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) {
    let request = format!("POST /echo HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: 4\r\n\r\nping");
    stream.write_all(request.as_bytes()).await.unwrap();
    expect(stream, "ping").await;
}

#[tokio::test]
async fn an_ambiguous_or_oversized_request_reaches_no_instance() {
    let cluster = Cluster::with_agents(1).await;
    let shop = Shop::open(&cluster, "shop", json!([{"host": HOST}])).await;
    let proxy = cluster.start_proxy("proxy", &["--max-body=1Ki"]).await;
    let large = format!("Cookie: {}", "x".repeat(140_000));
    let many = ["A: b"; 100].join("\r\n");
    for (headers, status) in [
        ("Content-Length: 5\r\nTransfer-Encoding: chunked", "400"),
        ("Transfer-Encoding: chunked\r\nContent-Length: 5", "400"),
        ("Content-Length: 5\r\nContent-Length: 0", "400"),
        ("Content-Length: +5", "400"),
        ("Transfer-Encoding: gzip, chunked", "400"),
        ("Transfer-Encoding: chunked, gzip", "400"),
        ("Transfer-Encoding : chunked", "400"),
        ("A: b\r\n Transfer-Encoding: chunked", "400"),
        ("Host: other.test", "400"),
        ("Content-Length: 1025", "413"),
        (&large, "431"),
        (&many, "431"),
    ] {
        let smuggled = format!("GET / HTTP/1.1\r\nHost: {HOST}\r\n\r\n");
        let answer = converse(
            proxy.http,
            format!("POST / HTTP/1.1\r\nHost: {HOST}\r\n{headers}\r\n\r\n0\r\n\r\n{smuggled}"),
        )
        .await;
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status}")),
            "{headers:.50}: {answer}"
        );
        assert_eq!(shop.requests(), 0, "{headers:.50}");
    }
    let chunked = format!("POST /count HTTP/1.1\r\nHost: {HOST}\r\nTransfer-Encoding: chunked\r\n\r\n");
    let mut stream = TcpStream::connect(proxy.http).await.unwrap();
    for (length, wanted) in [(1024, "\r\n\r\n1024"), (7, "\r\n\r\n7"), (1025, " 413 ")] {
        let request = format!("{chunked}{length:x}\r\n{}\r\n0\r\n\r\n", "x".repeat(length));
        stream.write_all(request.as_bytes()).await.unwrap();
        expect(&mut stream, wanted).await;
    }
}

#[tokio::test]
async fn bodies_are_streamed_both_ways_at_once() {
    let cluster = Cluster::with_agents(1).await;
    Shop::open(&cluster, "shop", json!([{"host": HOST}])).await;
    let proxy = cluster.start_proxy("proxy", &[]).await;
    let mut stream = TcpStream::connect(proxy.http).await.unwrap();
    let head =
        format!("POST /echo HTTP/1.1\r\nHost: {HOST}\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n");
    for (sent, wanted) in [
        (&*head, "HTTP/1.1 "),
        ("3\r\none\r\n", "one"),
        ("3\r\ntwo\r\n", "two"),
        ("0\r\n\r\n", "0\r\n\r\n"),
    ] {
        stream.write_all(sent.as_bytes()).await.unwrap();
        expect(&mut stream, wanted).await;
    }
}

#[tokio::test]
async fn a_full_proxy_makes_room_by_closing_connections_that_do_nothing() {
    let cluster = Cluster::with_agents(1).await;
    Shop::open(&cluster, "shop", json!([{"host": HOST}])).await;
    let proxy = cluster.start_proxy("proxy", &["--max-connections=2"]).await;
    let mut busy = TcpStream::connect(proxy.http).await.unwrap();
    let head = format!("POST /echo HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: 6\r\n\r\none");
    busy.write_all(head.as_bytes()).await.unwrap();
    expect(&mut busy, "one").await;
    let mut idle = TcpStream::connect(proxy.http).await.unwrap();
    ask_once(&mut idle).await;
    // An idle connection would have a minute, which is longer than this waits.
    assert!(get(proxy.http, HOST, "/", "").await.starts_with("200"));
    assert_eq!(idle.read(&mut [0]).await.unwrap(), 0);
    busy.write_all(b"two").await.unwrap();
    expect(&mut busy, "two").await;
}

#[tokio::test]
async fn a_head_that_never_ends_is_cut_off() {
    let cluster = Cluster::with_agents(0).await;
    let proxy = cluster.start_proxy("proxy", &[]).await;
    let answers = tokio::join!(
        converse(proxy.http, "GET / HTTP/1.1\r\nA: b"),
        converse(proxy.https, [22, 3, 1])
    );
    assert_eq!(answers, Default::default());
}

#[tokio::test]
#[ignore = "needs curl"]
async fn a_gibibyte_upload_and_5000_idle_connections_fit_in_100_mebibytes() {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let raised = rustix::process::Rlimit {
        current: limit.maximum,
        ..limit
    };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, raised).unwrap();
    let cluster = Cluster::with_agents(1).await;
    let certificate = cluster.certify(&[HOST]).await;
    Shop::open(&cluster, "shop", json!([secure_route()])).await;
    let proxy = cluster.start_proxy("proxy", &[]).await;
    let connector = TlsConnector::from(trusting(&certificate));
    let connect = async |_| {
        let stream = TcpStream::connect(proxy.https).await.unwrap();
        let mut stream = connector.connect(HOST.try_into().unwrap(), stream).await.unwrap();
        ask_once(&mut stream).await;
        stream
    };
    let mut idle: Vec<_> = futures::stream::iter(0..5000).map(connect).buffered(16).collect().await;
    ask_once(idle.last_mut().unwrap()).await;

    let file = cluster.sandbox.path("sparse");
    std::fs::File::create(&file).unwrap().set_len(1 << 30).unwrap();
    let mut curl = cluster.sandbox.command("curl");
    let port = proxy.https.port();
    curl.args([
        "-sSf",
        "--noproxy",
        "*",
        "--cacert",
        &certificate,
        "--upload-file",
        &file,
    ]);
    curl.args([
        "--resolve",
        &format!("{HOST}:{port}:127.0.0.1"),
        &format!("https://{HOST}:{port}/count"),
    ]);
    let metrics = proxy.metrics().await;
    let uploaded = tokio::process::Command::from(curl)
        .kill_on_drop(true)
        .output()
        .await
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&[uploaded.stdout, uploaded.stderr].concat()),
        (1 << 30).to_string()
    );
    assert!(metrics.contains("orch_ingress_connections 5000\n"), "{metrics}");

    let status = std::fs::read_to_string(format!("/proc/{}/status", proxy.process.pid())).unwrap();
    let mebibytes = |field| {
        let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        value.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
    };
    // An unoptimised program has more code than is left for it here.
    let (data, code) = (mebibytes("VmHWM:") - mebibytes("RssFile:"), mebibytes("RssFile:"));
    println!("the proxy's peak was {data} MiB, and {code} MiB of code");
    assert!(data < 85, "{data} MiB");
    let saved = std::fs::metadata(cluster.sandbox.path("proxy/routes.json")).unwrap();
    assert_eq!(saved.permissions().mode() & 0o777, 0o600);
}
