//! The names that all namespaces share.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use orch_api::Route;
use regex_lite::Regex;

use crate::traefik::tags::ElementPath;

/// The order matters: those from `Pattern` on are few, and can be in the way of a name other than themselves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    Plugin(String),
    /// One at which the ingress passes TCP on.
    IngressPort(u16),
    /// A router, a service or a middleware. It is never refused: a later namespace gets one of its own.
    Element(ElementPath),
    /// In lower case, and without a final dot.
    Host(String),
    /// A regular expression for hosts.
    Pattern(String),
    /// What the paths start with that a rule takes on any host.
    Path(String),
    /// Every connection to an entry point, whose name is empty for all of them.
    Port(Transport, String),
    /// Plain HTTP on an entry point, which any number of namespaces may have.
    Http(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Transport {
    Tcp,
    Tls,
    Udp,
}

/// Each with the paths that it is used for.
pub(crate) type Names = BTreeMap<Name, BTreeSet<String>>;

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let point = |name: &str| {
            if name.is_empty() {
                "every entry point".into()
            } else {
                format!("the entry point {name}")
            }
        };
        match self {
            Self::Plugin(id) => write!(formatter, "the plugin id {id}"),
            Self::IngressPort(port) => write!(formatter, "the ingress's port {port}"),
            Self::Element(place) => write!(formatter, "traefik.{}", place.join(".")),
            Self::Host(host) => write!(formatter, "the host {host}"),
            Self::Pattern(pattern) => write!(formatter, "the host pattern {pattern}"),
            Self::Path(path) => write!(formatter, "the path {path} of any host"),
            Self::Port(Transport::Tcp, name) => write!(formatter, "all TCP on {}", point(name)),
            Self::Port(Transport::Tls, name) => write!(formatter, "all TLS on {}", point(name)),
            Self::Port(Transport::Udp, name) => write!(formatter, "all UDP on {}", point(name)),
            Self::Http(name) => write!(formatter, "HTTP on {}", point(name)),
        }
    }
}

impl Name {
    /// The same that a rule for Traefik would take. The route must be filled.
    pub(crate) fn of_route(route: &Route) -> Self {
        match (route.port, route.host.strip_prefix('*')) {
            (Some(port), _) => Self::IngressPort(port),
            (None, Some(suffix)) => Self::Pattern(format!("^.+{}$", regex_lite::escape(suffix))),
            (None, None) => Self::Host(route.host.clone()),
        }
    }

    /// Whether this cannot be had while another namespace has `held`.
    pub(crate) fn clashes_with(&self, held: &Self) -> bool {
        match (self, held) {
            (Self::Host(host), Self::Pattern(pattern)) => pattern_matches(pattern, host),
            (Self::Path(path), Self::Path(prefix)) => path.starts_with(prefix),
            (Self::Port(one, point), Self::Port(other, theirs)) => {
                one == other && (point == theirs || point.is_empty() || theirs.is_empty())
            }
            // Traefik tries TCP routers first. Only it knows its entry points, so the usual names stand in for them.
            (Self::Port(Transport::Tcp, tcp), Self::Http(http))
            | (Self::Http(http), Self::Port(Transport::Tcp, tcp)) => {
                tcp == http || tcp.is_empty() || (http.is_empty() && ["web", "http"].contains(&tcp.as_str()))
            }
            (Self::Http(_), _) => false,
            _ => self == held,
        }
    }

    pub(crate) fn is_route(&self) -> bool {
        !matches!(self, Self::Plugin(_) | Self::IngressPort(_) | Self::Element(_))
    }
}

pub(crate) fn merge_names(names: &mut Names, more: Names) {
    for (name, paths) in more {
        names.entry(name).or_default().extend(paths);
    }
}

pub(crate) fn pattern_matches(pattern: &str, host: &str) -> bool {
    Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(host))
}
