//! The test runs again in a process of its own, so that no other test has its variables.

use std::sync::Arc;

use orch_api::Artifact;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::{HELLO_SHA256, SMALL, serve};
use crate::artifacts::download::Route;
use crate::artifacts::fetch::fetch;
use crate::causes::chain;
use crate::confined::tests::sandbox;

/// Set in the second process, to a server on loopback that has the file too.
const ORIGIN: &str = "ORCH_TEST_ORIGIN";

/// Answers in place of the servers and refuses tunnels. Returns its address, and each request's head in lower case.
async fn serve_as_proxy() -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let requests = Arc::<Mutex<Vec<String>>>::default();
    let seen = requests.clone();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut request = Vec::new();
            while !request.ends_with(b"\r\n\r\n") {
                request.push(stream.read_u8().await.unwrap());
            }
            let request = String::from_utf8(request).unwrap().to_lowercase();
            let answer = match request.split(' ').nth(1).unwrap() {
                "http://files.invalid/moved" => "302 Found\r\nlocation: http://mirror.invalid/file\r\n\r\n",
                "http://mirror.invalid/file" => "200 OK\r\n\r\nhello",
                "http://files.invalid/large" => "200 OK\r\ncontent-length: 9000\r\n\r\n",
                _ => "403 Forbidden\r\n\r\n",
            };
            seen.lock().push(request);
            let _ = stream.write_all(format!("HTTP/1.1 {answer}").as_bytes()).await;
        }
    });
    (address, requests)
}

/// Runs `test` with each of `variables` naming the proxy, and returns the requests that the proxy got.
async fn run_behind_proxy(test: &str, variables: &[&str]) -> Vec<String> {
    let (proxy, requests) = serve_as_proxy().await;
    let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
    command
        .arg(test)
        .env_clear()
        .env(ORIGIN, serve("hello".into()).await)
        .env("NO_PROXY", "inside.invalid");
    for variable in variables {
        command.env(variable, format!("http://agent:key@{proxy}"));
    }
    let output = command.output().await.unwrap();
    assert!(
        output.status.success(),
        "{variables:?}: {}",
        String::from_utf8_lossy(&output.stdout)
    );
    requests.lock().clone()
}

async fn fetch_hello(url: &str) -> Result<(), String> {
    let (root, folder) = sandbox();
    let artifact = Artifact {
        url: url.into(),
        checksum: HELLO_SHA256.into(),
        ..Artifact::default()
    };
    fetch(artifact, folder, root.path().join("mark"), SMALL)
        .await
        .map_err(|error| chain(&error))
}

#[tokio::test]
async fn a_download_goes_through_the_proxy_that_the_variables_name() {
    if let Ok(origin) = std::env::var(ORIGIN) {
        let route = |url: &str| Route::to(&url.parse().unwrap());
        assert_eq!(
            [route("http://files.invalid"), route("https://files.invalid")],
            [Route::Proxy; 2]
        );
        for url in [
            "https://a.inside.invalid",
            "http://localhost",
            "http://[::1]",
            "http://[::ffff:127.0.0.1]",
        ] {
            assert_eq!(route(url), Route::Direct, "{url}");
        }
        fetch_hello(&format!("{origin}/file")).await.unwrap();
        fetch_hello("http://me:p%40ss@files.invalid/moved").await.unwrap();
        for (url, cause) in [
            ("http://files.invalid/large", "larger than the limit of 8Ki"),
            (
                "http://files.invalid/other",
                "through the node's proxy: the server answered 403",
            ),
            (
                "https://me:secret@files.invalid/file?token=secret",
                "through the node's proxy",
            ),
        ] {
            let error = fetch_hello(url).await.unwrap_err();
            assert!(error.contains(cause) && !error.contains("secret"), "{url}: {error}");
        }
        return;
    }
    for variables in [&["HTTP_PROXY", "HTTPS_PROXY"][..], &["ALL_PROXY"]] {
        let requests = run_behind_proxy("a_download_goes_through_the_proxy_that_the_variables_name", variables).await;
        let [moved, mirrored, _large, _other, tunnel] = &requests[..] else {
            panic!("{requests:?}")
        };
        let has = |request: &str, header: &str| request.contains(&format!("\r\n{}", header.to_lowercase()));
        assert!(
            requests
                .iter()
                .all(|request| has(request, "proxy-authorization: Basic YWdlbnQ6a2V5")),
            "{requests:?}"
        );
        assert!(
            has(moved, "authorization: Basic bWU6cEBzcw==") && has(moved, "accept-encoding: identity"),
            "{moved}"
        );
        assert!(
            !has(mirrored, "authorization"),
            "the login went to another host: {mirrored}"
        );
        assert!(
            tunnel.starts_with("connect files.invalid:443 ") && !has(tunnel, "authorization"),
            "{tunnel}"
        );
    }
}
