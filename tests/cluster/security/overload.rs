//! A client that asks too much hurts only itself.

use std::net::SocketAddr;

use orch_api::{Job, Kind, Reason};
use orch_client::Request;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::callers::*;
use crate::harness::*;

/// Sends one request on a connection of its own, and returns the start of the answer.
pub(super) async fn ask(address: SocketAddr, authority: &[u8], request: &[u8]) -> Option<String> {
    let (mut reader, mut writer) = tokio::io::split(dial(address, authority, "localhost").await.ok()?);
    let mut answer = [0; 1024];
    // A refusal may come before the body has been taken.
    let sending = async {
        drop(writer.write_all(request).await);
        drop(writer.flush().await);
        std::future::pending().await
    };
    let length = tokio::select! { length = reader.read(&mut answer) => length.ok()?, never = sending => never };
    Some(String::from_utf8_lossy(&answer[..length]).into())
}

pub(super) fn raw(method: &str, path: &str, token: &str, body: &str) -> Vec<u8> {
    let headers = format!(
        "host: localhost\r\nauthorization: Bearer {token}\r\ncontent-length: {}",
        body.len()
    );
    format!("{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").into()
}

#[tokio::test]
async fn past_a_limit_the_answer_is_413_or_429_and_the_client_tries_again() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver", "--max-watches", "2"])).await;
    let server = &cluster.servers[0];
    let token = bearer(&cluster, "greedy --role developer").await;
    let greedy = cluster.admin.with_token(&token).unwrap();
    let jobs = Kind::Job.path(&key(""));
    let huge = Request::post(&jobs).json(&"x".repeat(4 << 20));
    assert_eq!(refusal(greedy.send(huge).await), Reason::RequestEntityTooLarge);

    let open = async || watch(&greedy, Kind::Job, &key("")).await.unwrap();
    let first = open().await;
    let _second = open().await;
    let third = raw("GET", &format!("{jobs}?watch=true"), &token, "");
    let answer = ask(server.address, &authority(server), &third).await.unwrap();
    assert!(
        answer.starts_with("HTTP/1.1 429") && answer.contains("retry-after: 1"),
        "{answer}"
    );
    greedy.list::<Job>("default", "", "").await.unwrap();
    watch(&cluster.admin, Kind::Job, &key("")).await.unwrap();

    let make_room = async {
        let refused = r#"orch_api_requests_total{route="Watch",code="429"}"#;
        until("the client is refused", async || {
            metric(&cluster.admin, refused).await >= 2.0
        })
        .await;
        drop(first);
    };
    tokio::join!(open(), make_room);
}
