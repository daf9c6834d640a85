//! What the proxies of the ingress and an API server say to each other, and what others can learn of that.
//!
//! | Request | Is |
//! |---|---|
//! | `GET clusters/cluster/ingress` | A proxy's stream of [`Message`]s |
//! | `POST clusters/cluster/ingress` | A proxy's [`Reply`] |
//! | `GET clusters/cluster/proxies` | An [`Overview`] with only the proxies |
//! | `POST clusters/cluster/proxies` | Another server's [`Question`], for the proxies of this one |
//! | `GET clusters/cluster/routes`, `GET jobs/NAME/routes` | An [`Overview`] |
//! | `POST allocations/NAME/release` | An agent's wait until no proxy sends to the allocation |

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::ops::AddAssign;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fields::fields;
use crate::{Binary, Cluster, Kind, NodeName, ObjectKey, Route, Time, Uid};

/// The longest that a server takes to answer a `release`.
pub const LONGEST_RELEASE: Duration = Duration::from_secs(25);

/// For the open requests of an instance that is to stop. An exclusive group's successor starts only afterwards, so
/// there waiting lengthens an outage.
pub fn requests_patience(group: &crate::Group) -> Duration {
    Duration::from_secs(if group.is_exclusive() { 1 } else { 20 })
}

/// Of `ingress`, `proxies` or `routes`.
pub fn path_of(subresource: &str) -> String {
    format!("{}/{subresource}", Kind::Cluster.path(&Cluster::key()))
}

/// One line of a proxy's stream. Empty lines keep it alive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Message {
    Update(Update),
    /// It comes after every change that was stored before it was asked.
    Question(Uid, Question),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    Job(ObjectKey),
    Allocation(Uid),
    Node(NodeName),
    Secret(ObjectKey),
    /// By its host.
    Challenge(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Record {
    Job(RoutedJob),
    Instance(Instance),
    Node(Host),
    KeyPair(KeyPair),
    /// The answer to an ACME challenge: its token, a dot, and more.
    Challenge(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Question {
    /// Asks only who it is.
    Presence,
    /// Asks also for the traffic of all routes, or of one job's.
    Traffic(Option<ObjectKey>),
    /// Is answered once no request to the allocation is under way, or that has taken this many milliseconds.
    Release(Uid, u32),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Reply {
    Answer(Uid, Box<Answer>),
    /// The proxy runs on this node, and asks to reach routed services over its service network: as a task of this
    /// namespace, or with None as a process of the node's own.
    Enlist(NodeName, Option<String>),
}

fields! {
    pub struct Update {
        /// These are all the records that there are. So it is in the first update.
        pub reset: bool,
        /// A subject without a record is gone.
        pub changes: Vec<(Subject, Option<Record>)>,
    }

    /// Its routes are all [filled](Route::filled).
    pub struct RoutedJob {
        /// Those of any version that it runs, is moving to or may go back to, unless another namespace owns them. An
        /// instance gets no other.
        pub routes: Vec<Declared>,
        /// Its groups that have canaries.
        pub trials: Vec<Trial>,
    }

    pub struct Declared {
        pub route: Route = Route::default(),
        pub service: String,
        /// It stands even with no instance. Any other route takes effect only with the first that offers it.
        pub is_standing: bool,
    }

    /// The instances of a group at this version and run, or a later one, are canaries.
    #[derive(Eq, PartialOrd, Ord)]
    pub struct Trial {
        pub group: String,
        pub version: u64,
        pub run: u32,
        /// Their percentage of the requests. It is 0 once they have failed.
        pub share: Option<u8>,
    }

    /// An allocation that takes requests.
    pub struct Instance {
        pub name: String,
        pub job: ObjectKey = ObjectKey::default(),
        pub group: String,
        pub version: u64,
        pub run: u32,
        pub node: NodeName,
        pub offers: Vec<Offer>,
    }

    /// One port of an instance, and the routes that lead to it.
    pub struct Offer {
        pub routes: Vec<Route>,
        /// At the allocation's own address.
        pub own: Option<SocketAddrV4>,
        pub published: Option<SocketAddr>,
        /// That is on a `hostNetwork`, to which no tunnel leads.
        pub is_on_host_network: bool,
    }

    /// A node that takes part in the service network.
    pub struct Host {
        pub address: Option<IpAddr>,
        /// Its address on that network, which passes connections on to its own ports.
        pub gateway: Option<Ipv4Addr>,
        /// Those who have [enlisted](Reply::Enlist) there.
        pub proxies: BTreeSet<Option<String>>,
    }

    /// As PEM. Nothing else of its Secret is sent.
    pub struct KeyPair {
        pub chain: Binary,
        pub key: Binary,
    }

    pub struct Answer {
        pub proxy: Proxy = Proxy::default(),
        /// In the last minute, by the job and the route as it is displayed.
        pub traffic: Vec<(ObjectKey, String, Tally)>,
        pub trials: Vec<TrialResult>,
        /// By their Secrets.
        pub certificates: Vec<(ObjectKey, Validity)>,
        /// The routes, as they are displayed, that have instances and none within its reach.
        pub unreachable: BTreeSet<String>,
    }

    pub struct Proxy {
        /// Its allocation's, or else its machine's.
        pub name: String,
        pub version: String,
        pub http: Option<SocketAddr>,
        pub https: Option<SocketAddr>,
        pub tcp: Vec<SocketAddr>,
        /// The node over whose service network it reaches instances.
        pub node: Option<NodeName>,
        /// That of `orch dev`, which serves every route without TLS.
        pub is_local: bool,
    }

    /// An error is an answer of 500 or above, one that is broken off, or none.
    #[derive(Copy)]
    pub struct Tally {
        pub requests: u64,
        pub errors: u64,
    }

    /// The requests to a group since its canaries got their first.
    pub struct TrialResult {
        pub job: ObjectKey = ObjectKey::default(),
        pub group: String,
        pub version: u64,
        pub run: u32,
        pub canaries: Tally,
        pub others: Tally,
        /// All that the group was sent during the trial, also before that, and whether answered or not.
        pub sent: u64,
    }

    /// What a proxy makes of a key pair.
    pub struct Validity {
        pub not_before: Option<Time>,
        pub not_after: Option<Time>,
        /// The hosts that use it, and that it is not for.
        pub uncovered: Vec<String>,
        /// Why it cannot be used. The proxy keeps the last that could.
        pub problem: String,
    }

    /// The answers of the proxies of one server, or of all.
    pub struct Answers {
        pub answers: Vec<Answer>,
        /// A server or a proxy has not answered, or proxies are not being told of changes.
        pub is_partial: bool,
    }

    pub struct Overview {
        /// Each of them has every change that was stored before the request.
        pub proxies: Vec<Proxy>,
        /// There may be other proxies, and those may lack something.
        pub is_partial: bool,
        pub routes: Vec<RouteStatus>,
        /// Added up over the proxies.
        pub trials: Vec<TrialResult>,
    }

    pub struct RouteStatus {
        pub job: ObjectKey = ObjectKey::default(),
        pub service: String,
        pub route: Route = Route::default(),
        pub instances: u32,
        /// In the last minute, over all the proxies.
        pub traffic: Tally,
        /// When its certificate does.
        pub expires_at: Option<Time>,
        /// What keeps it from working, in words. Having no instance is not among them.
        pub problems: Vec<String>,
        /// What will, unless someone acts.
        pub warnings: Vec<String>,
    }
}

impl Trial {
    pub fn has_canary(&self, instance: &Instance) -> bool {
        instance.group == self.group && instance.version >= self.version && instance.run >= self.run
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.requests = self.requests.saturating_add(other.requests);
        self.errors = self.errors.saturating_add(other.errors);
    }
}
