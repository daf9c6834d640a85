//! Who is at the other end of a connection, and for whom a load balancer speaks.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use http::{HeaderMap, HeaderValue};

use crate::downstream::watch::Watch;
use crate::options::Settings;
use crate::proxy::Proxy;

pub(crate) struct Client {
    pub(super) proxy: Arc<Proxy>,
    pub(crate) watch: Arc<Watch>,
    pub(super) peer: Origin,
    is_trusted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Origin {
    pub(super) address: IpAddr,
    pub(super) address_text: HeaderValue,
    pub(super) is_encrypted: bool,
}

impl Client {
    pub(crate) fn new(
        proxy: Arc<Proxy>,
        watch: Arc<Watch>,
        peer: IpAddr,
        is_trusted: bool,
        is_encrypted: bool,
    ) -> Self {
        Self {
            proxy,
            watch,
            peer: Origin::new(peer, is_encrypted),
            is_trusted,
        }
    }

    pub(super) fn origin(&self, headers: &HeaderMap) -> Origin {
        if self.is_trusted {
            self.peer.behind(headers, &self.proxy.settings)
        } else {
            self.peer.clone()
        }
    }
}

impl Origin {
    pub(super) fn new(address: IpAddr, is_encrypted: bool) -> Self {
        Self {
            address,
            address_text: HeaderValue::try_from(address.to_string()).unwrap_or(HeaderValue::from_static("unknown")),
            is_encrypted,
        }
    }

    /// Each hop adds to the end, so all before the last stranger is that stranger's word.
    fn behind(&self, headers: &HeaderMap, settings: &Settings) -> Self {
        let from_the_end = |name| {
            let lines = headers.get_all(name).into_iter().rev();
            lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',').map(<[u8]>::trim_ascii))
        };
        let mut address = self.address;
        for hop in from_the_end("x-forwarded-for").map_while(parse_hop) {
            address = hop;
            if !settings.trusts(hop) {
                break;
            }
        }
        let scheme = from_the_end("x-forwarded-proto").next();
        Self::new(
            address,
            scheme.map_or(self.is_encrypted, |it| it.eq_ignore_ascii_case(b"https")),
        )
    }
}

/// Some load balancers add the port.
fn parse_hop(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?;
    let address = text.parse().or_else(|_| text.parse().map(|it: SocketAddr| it.ip()));
    address.ok().map(|address| address.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_client_is_the_last_hop_that_is_not_trusted() {
        let settings = Settings {
            trusted_proxy: vec!["10.0.0.0/24".parse().unwrap()],
            ..Settings::default()
        };
        for (lines, expected) in [
            (&[][..], "10.0.0.1"),
            (&["192.0.2.66, 192.0.2.7"], "192.0.2.7"),
            (&["192.0.2.66", "192.0.2.7:4711 , 10.0.0.2"], "192.0.2.7"),
            (&["forged, [2001:db8::1]:80"], "2001:db8::1"),
            (&["192.0.2.66, unknown"], "10.0.0.1"),
        ] {
            let mut headers = HeaderMap::new();
            for line in lines {
                headers.append("x-forwarded-for", line.parse().unwrap());
            }
            let origin = Origin::new([10, 0, 0, 1].into(), false).behind(&headers, &settings);
            assert_eq!(origin.address_text, expected, "{lines:?}");
        }
    }
}
