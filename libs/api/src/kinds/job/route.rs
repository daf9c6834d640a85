//! How a service is reached from outside the cluster, through the ingress.

use std::fmt;

use crate::kinds::prelude::*;
use crate::{Certificate, substitute};

fields! {
    /// Requests for a host, or connections to a port, that the ingress passes on to the service.
    #[derive(Eq, PartialOrd, Ord)]
    pub struct Route {
        /// Such as `shop.example`, or `*.shop.example` for every name below that. It may hold `${ORCH_NAMESPACE}`,
        /// `${ORCH_JOB}` and `${ORCH_GROUP}`.
        pub host: String,
        /// It takes this path and those below it, and passes them on unchanged. The longest match wins. Default `/`.
        pub path: String,
        /// `auto` gets a certificate from the CertificateIssuer, and `{secret: NAME}` uses yours. Both redirect plain
        /// HTTP. Default `none`, for plain HTTP.
        pub tls: Tls,
        /// In place of a host: every TCP connection to this port of the proxies.
        pub port: Option<u16>,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Tls {
    /// Plain HTTP.
    #[default]
    None,
    /// A certificate from the CertificateIssuer.
    Auto,
    /// A Secret of the job's namespace, with `tls.crt` and `tls.key`.
    Secret(#[doc = "A Secret of the job's namespace, with `tls.crt` and `tls.key`."] String),
}

impl Route {
    pub const MOST_FOR_A_SERVICE: usize = 64;
    pub const CHAIN_KEY: &str = "tls.crt";
    pub const PRIVATE_KEY: &str = "tls.key";

    /// With its variables replaced, its host in lower case, and a path that has no final `/` but for the root.
    pub fn filled(&self, job: &ObjectKey, group: &str) -> Self {
        let host = substitute(&self.host, |variable| match variable {
            "ORCH_NAMESPACE" => Some(job.namespace.to_string()),
            "ORCH_JOB" => Some(job.name.to_string()),
            "ORCH_GROUP" => Some(group.into()),
            _ => None,
        });
        let path = match self.path.trim_end_matches('/') {
            "" if self.port.is_none() => "/",
            path => path,
        };
        Self {
            host: host.strip_suffix('.').unwrap_or(&host).to_ascii_lowercase(),
            path: path.into(),
            ..self.clone()
        }
    }

    /// The one with its certificate, for a filled route of a job in this namespace.
    pub fn secret(&self, namespace: &str) -> Option<ObjectKey> {
        match &self.tls {
            Tls::None => None,
            Tls::Auto => Some(Certificate::secret_of(&self.host)),
            Tls::Secret(name) => Some(ObjectKey::new(namespace, name)),
        }
    }

    pub fn is_wildcard(&self) -> bool {
        self.host.starts_with("*.")
    }
}

/// As `https://shop.example/v1` or `tcp:5432`.
impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, path, tls, port } = self;
        let scheme = if *tls == Tls::None { "http" } else { "https" };
        match port {
            Some(port) => write!(formatter, "tcp:{port}"),
            None => write!(formatter, "{scheme}://{host}{}", path.trim_end_matches('/')),
        }
    }
}
