//! The API servers that a client knows, and the order in which to try them.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

/// An `https://` address. Without a scheme it means https, and without a port 7443.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServerUrl {
    host: String,
    port: u16,
}

impl ServerUrl {
    /// A name or an IP address, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

impl From<SocketAddr> for ServerUrl {
    fn from(address: SocketAddr) -> Self {
        Self {
            host: address.ip().to_string(),
            port: address.port(),
        }
    }
}

impl FromStr for ServerUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (address, default_port) = match text.trim().split_once("://") {
            Some(("https", address)) => (address, 443),
            Some(_) => {
                return Err(format!(
                    "{text:?} is not an https address; the API is served only over TLS"
                ));
            }
            None => (text.trim(), 7443),
        };
        let malformed = || format!("{text:?} is not an address such as https://10.0.0.1:7443");
        let authority: http::uri::Authority = address.trim_end_matches('/').parse().map_err(|_| malformed())?;
        let port = match authority
            .as_str()
            .strip_prefix(authority.host())
            .ok_or_else(malformed)?
        {
            "" => default_port,
            _ => authority.port_u16().ok_or_else(malformed)?,
        };
        let host = authority.host().trim_matches(['[', ']']);
        if host.is_empty() {
            Err(malformed())
        } else {
            Ok(Self {
                host: host.into(),
                port,
            })
        }
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(formatter, "https://[{host}]:{port}")
        } else {
            write!(formatter, "https://{host}:{port}")
        }
    }
}

pub(crate) struct Servers {
    configured: Vec<ServerUrl>,
    /// All known servers, the most promising first.
    order: Vec<ServerUrl>,
    /// The list that the cluster last gave.
    learned: String,
    memory_file: Option<PathBuf>,
}

impl Servers {
    const MOST_UNLISTED: usize = 4;

    pub(crate) fn new(configured: Vec<ServerUrl>, memory_file: Option<PathBuf>) -> Self {
        let remembered = memory_file.as_ref().and_then(|file| std::fs::read_to_string(file).ok());
        let mut servers = Self {
            order: configured.clone(),
            configured,
            learned: String::new(),
            memory_file,
        };
        servers.adopt(parse_list(&remembered.unwrap_or_default()).collect());
        servers
    }

    pub(crate) fn in_order(&self) -> &[ServerUrl] {
        &self.order
    }

    pub(crate) fn unlisted(&self) -> impl Iterator<Item = &ServerUrl> {
        self.order
            .iter()
            .filter(|server| parse_list(&self.learned).all(|listed| listed != **server))
    }

    /// Puts a server last.
    pub(crate) fn demote(&mut self, server: &ServerUrl) {
        self.order.sort_by_key(|other| other == server);
    }

    /// Puts a server first.
    pub(crate) fn promote(&mut self, server: &ServerUrl) {
        self.order.retain(|other| other != server);
        self.order.insert(0, server.clone());
    }

    /// Takes the list of servers that `source` sent.
    pub(crate) fn learn(&mut self, list: &str, source: &ServerUrl) {
        if list == self.learned || list.is_empty() {
            return;
        }
        self.learned = list.into();
        // Another host's loopback address means nothing here.
        let usable = parse_list(list).filter(|url| !url.is_loopback() || source.is_loopback());
        if self.adopt(usable.collect())
            && let Some(file) = &self.memory_file
        {
            let known: Vec<_> = self.order.iter().map(ServerUrl::to_string).collect();
            if let Err(error) = orch_files::write_private(file, known.join(",").as_bytes()) {
                tracing::debug!(%error, file = %file.display(), "cannot remember the API servers");
            }
        }
    }

    /// Returns whether the set of servers changed.
    fn adopt(&mut self, mut listed: Vec<ServerUrl>) -> bool {
        // The clients of a dead server spread over the rest.
        fastrand::shuffle(&mut listed);
        let before = self.order.clone();
        // A server that is no longer listed may be the first to return after an outage, so a few are kept.
        let mut spare = 0;
        self.order.retain(|server| {
            let current = self.configured.contains(server) || listed.contains(server);
            spare += usize::from(!current);
            current || spare <= Self::MOST_UNLISTED
        });
        for server in listed {
            if !self.order.contains(&server) {
                self.order.push(server);
            }
        }
        self.order != before
    }
}

fn parse_list(list: &str) -> impl Iterator<Item = ServerUrl> {
    list.split(',').filter_map(|url| url.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> ServerUrl {
        text.parse().unwrap()
    }

    #[test]
    fn addresses_are_read_as_people_write_them() {
        for (written, meant) in [
            ("10.0.0.1", "https://10.0.0.1:7443"),
            ("api.example:1", "https://api.example:1"),
            ("https://api.example/", "https://api.example:443"),
            ("[::1]:7443", "https://[::1]:7443"),
        ] {
            assert_eq!(url(written).to_string(), meant);
        }
        for written in ["", "http://a:1", "a:99999", "a:1/path", "user@a:1", ":1"] {
            assert!(written.parse::<ServerUrl>().is_err(), "{written}");
        }
    }

    #[test]
    fn learned_servers_are_remembered_but_not_another_hosts_loopback() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Servers::new(vec![url("a")], Some(folder.path().join("servers")));
        open().learn("https://b:7443,https://127.0.0.1:7443", &url("a"));
        let mut servers = open();
        assert_eq!(servers.in_order(), [url("a"), url("b")]);
        servers.demote(&url("a"));
        assert_eq!(servers.in_order(), [url("b"), url("a")]);
        servers.promote(&url("a"));
        assert_eq!(servers.in_order(), [url("a"), url("b")]);
    }
}
