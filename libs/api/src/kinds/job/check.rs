//! Health checks.

use std::collections::BTreeMap;

use crate::Scalar;
use crate::kinds::prelude::*;

fields! {
    /// A probe that the agent repeats. It has one of `http`, `tcp` and `command`.
    pub struct Check {
        /// Required, and unique within the group. Up to 63 lower-case letters, digits and `-`.
        pub name: String,
        /// The service that it speaks for. Default: the whole group.
        pub service: String,
        /// The task in which `command` runs, and which `restart` restarts. Default: the main tasks.
        pub task: String,
        /// The name of a TCP port of the group. Required for `http` and `tcp`.
        pub port: String,
        /// Passes on a status of 200 to 399, and follows no redirect.
        pub http: Option<HttpCheck>,
        /// Passes if a connection opens.
        pub tcp: Option<TcpCheck>,
        /// Runs in the task, and passes on exit code 0.
        pub command: Vec<String>,
        /// The time between two tries. Default 5s; at least 100ms.
        pub interval: Span = Span::seconds(5),
        /// How long a try may take. Default 2s; at least 100ms.
        pub timeout: Span = Span::seconds(2),
        /// Restarts the task if the check keeps failing.
        pub restart: Option<CheckRestart>,
    }

    pub struct HttpCheck {
        /// The path to ask for, which starts with `/`. Default `/`.
        pub path: String = "/".into(),
        /// `http` (default) or `https`, whose certificate is not verified.
        pub scheme: Scheme,
        /// The method of the request. Default GET.
        pub method: String = "GET".into(),
        /// The headers of the request.
        pub headers: BTreeMap<String, Scalar>,
    }

    pub struct TcpCheck {}

    pub struct CheckRestart {
        /// Failures in a row that restart the task. Default 3; at least 1.
        pub failures: u32 = 3,
        /// Failures do not count for this long after the task starts. Default 60s.
        pub grace: Span = Span::seconds(60),
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Scheme {
    /// Plain HTTP.
    #[default]
    Http,
    /// HTTP over TLS. The certificate is not verified.
    Https,
}
