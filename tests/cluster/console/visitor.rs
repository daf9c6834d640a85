//! A client that keeps a cookie, and otherwise sends just what it is told to.

use std::net::SocketAddr;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::harness::*;
use crate::security::callers::{authority, bearer, dial};

pub(crate) struct Answer {
    pub(crate) code: u16,
    head: String,
    /// Empty unless the answer gave its length.
    pub(super) body: String,
}

impl Answer {
    pub(crate) fn header(&self, name: &str) -> &str {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(':'));
        headers
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map_or("", |(_, value)| value.trim())
    }

    /// The value of the first field of this name.
    pub(super) fn field(&self, name: &str) -> &str {
        let rest = self
            .body
            .split_once(&format!("name=\"{name}\" value=\""))
            .map(|(_, rest)| rest);
        rest.unwrap_or_else(|| panic!("no {name} in {}", self.body))
            .split('"')
            .next()
            .unwrap()
    }

    #[track_caller]
    pub(crate) fn expect(&self, code: u16, text: &str) {
        assert!(
            self.code == code && self.body.contains(text),
            "expected {code} {text:?}: {}{}",
            self.head,
            self.body
        );
    }
}

/// `start` is the method and the path, and each of `headers` ends with a line break.
pub(crate) async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    start: &str,
    headers: &str,
    body: &str,
) -> Answer {
    let mut stream = BufReader::new(stream);
    let request = format!(
        "{start} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n{headers}\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
    let reading = async {
        let mut head = String::new();
        while stream.read_line(&mut head).await.unwrap() > "\r\n".len() {}
        let mut answer = Answer {
            code: head.split(' ').nth(1).unwrap().parse().unwrap(),
            head,
            body: String::new(),
        };
        let length = answer.header("content-length").parse().unwrap_or_default();
        stream.take(length).read_to_string(&mut answer.body).await.unwrap();
        answer
    };
    tokio::time::timeout(PATIENCE, reading)
        .await
        .unwrap_or_else(|_| panic!("{start} got no answer"))
}

#[derive(Clone)]
pub(crate) struct Visitor {
    pub(crate) address: SocketAddr,
    /// None for plain HTTP.
    pub(super) authority: Option<Vec<u8>>,
    pub(crate) cookie: String,
}

impl Visitor {
    pub(crate) fn of(server: &Server) -> Self {
        Self {
            address: server.address,
            authority: Some(authority(server)),
            cookie: String::new(),
        }
    }

    /// Signed in with a new token. The words are those that follow `orchctl token create`.
    pub(crate) async fn named(cluster: &Cluster, words: &str) -> Self {
        let mut visitor = Self::of(&cluster.servers[0]);
        visitor.paste(&bearer(cluster, words).await).await.expect(303, "");
        visitor
    }

    pub(super) async fn send(&self, start: &str, headers: &str, form: &[(&str, &str)]) -> Answer {
        let headers = format!("cookie: other=1; {}\r\n{headers}", self.cookie);
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(form)
            .finish();
        match &self.authority {
            Some(ca) => {
                exchange(
                    dial(self.address, ca, "localhost").await.unwrap(),
                    start,
                    &headers,
                    &body,
                )
                .await
            }
            None => exchange(TcpStream::connect(self.address).await.unwrap(), start, &headers, &body).await,
        }
    }

    pub(crate) async fn get(&self, path: &str) -> Answer {
        self.send(&format!("GET {path}"), "", &[]).await
    }

    /// Adds the session's form token.
    pub(super) async fn post(&self, path: &str, form: &[(&str, &str)]) -> Answer {
        let page = self.get("/ui").await;
        self.send(
            &format!("POST {path}"),
            "",
            &[form, &[("form-token", page.field("form-token"))]].concat(),
        )
        .await
    }

    /// Opens the path of a sign-in link on this visitor's server.
    pub(crate) async fn follow(&mut self, link: &str) -> Answer {
        let answer = self.get(&link[link.find("/ui/").unwrap()..]).await;
        self.keep_cookie(answer)
    }

    pub(super) async fn paste(&mut self, token: &str) -> Answer {
        let answer = self.send("POST /ui/sign-in", "", &[("token", token)]).await;
        self.keep_cookie(answer)
    }

    fn keep_cookie(&mut self, answer: Answer) -> Answer {
        self.cookie = answer.header("set-cookie").split(';').next().unwrap().into();
        answer
    }
}
