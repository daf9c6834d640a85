//! Where the browser comes back to: a port on loopback (RFC 8252).

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use orch_api::wire::sign_on::CALLBACK_PATH;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::{CliError, text};

/// Browsers open connections that they never use.
const MOST_CONNECTIONS: usize = 32;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// A browser sends the cookies of every other program on 127.0.0.1.
const LARGEST_REQUEST: u64 = 256 << 10;

pub(super) struct Callback {
    listener: TcpListener,
    pub(super) port: u16,
}

/// The provider's answer, and the browser that brought it unless it was pasted.
pub(super) struct Answer {
    pub(super) query: String,
    browser: Option<TcpStream>,
}

impl Callback {
    pub(super) async fn listen(port: u16) -> Result<Self, CliError> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let failed = |cause| CliError::Listen { address, cause };
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        let port = listener.local_addr().map_err(failed)?.port();
        Ok(Self { listener, port })
    }

    /// Any page or program on this machine can send a request, so one without `state` changes nothing.
    pub(super) async fn answer(&self, state: &str) -> Answer {
        let mut visits = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if visits.len() < MOST_CONNECTIONS => match accepted {
                    Ok((stream, _)) => visits.push(timeout(REQUEST_TIMEOUT, visit(stream, state))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                },
                Some(visited) = visits.next() => {
                    if let Ok(Some(answer)) = visited {
                        return answer;
                    }
                }
            }
        }
    }
}

/// For a browser on another machine, which cannot reach the port. Never ends if nothing is pasted.
pub(super) async fn pasted(state: &str) -> Answer {
    let mut lines = BufReader::new(tokio::io::stdin().take(LARGEST_REQUEST)).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        match query_of(line.trim(), state) {
            Some(query) => return Answer { query, browser: None },
            None => text::note("That is not the address at which this sign-in ends."),
        }
    }
    std::future::pending().await
}

fn query_of(url: &str, state: &str) -> Option<String> {
    let (path, query) = url.split('#').next()?.split_once('?')?;
    let is_own = form_urlencoded::parse(query.as_bytes()).any(|(name, value)| name == "state" && value == state);
    (path.ends_with(CALLBACK_PATH) && is_own).then(|| query.into())
}

async fn visit(mut stream: TcpStream, state: &str) -> Option<Answer> {
    let mut lines = BufReader::new((&mut stream).take(LARGEST_REQUEST)).lines();
    let start = lines.next_line().await.ok()??;
    // Closing a connection with anything unread would reset it.
    while lines
        .next_line()
        .await
        .is_ok_and(|line| line.is_some_and(|line| !line.is_empty()))
    {}
    let Some(query) = query_of(start.split(' ').nth(1)?, state) else {
        reply(
            stream,
            "404 Not Found",
            "This is not the sign-in that orchctl is waiting for.",
        )
        .await;
        return None;
    };
    Some(Answer {
        query,
        browser: Some(stream),
    })
}

impl Answer {
    pub(super) async fn tell_browser(self, outcome: &Result<String, CliError>) {
        let Some(browser) = self.browser else { return };
        match outcome {
            Ok(user) => {
                reply(
                    browser,
                    "200 OK",
                    &format!("You are signed in to orch as {user}. You can close this tab."),
                )
                .await
            }
            Err(error) => {
                reply(
                    browser,
                    "403 Forbidden",
                    &format!("You are not signed in to orch: {error}"),
                )
                .await
            }
        }
    }
}

async fn reply(mut stream: TcpStream, status: &str, text: &str) {
    let headers =
        "content-type: text/plain; charset=utf-8\r\nx-content-type-options: nosniff\r\ncache-control: no-store";
    let answer = format!(
        "HTTP/1.1 {status}\r\n{headers}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{text}",
        text.len()
    );
    // The browser may be gone, and the terminal says the same.
    drop(timeout(REQUEST_TIMEOUT, stream.write_all(answer.as_bytes())).await);
}
