//! Everything that can be asked of the server. A new route is a handler, and a line here.

use axum::handler::Handler;
use http::Method;
use orch_api::Kind;
use orch_api::wire::credentials::RENEWAL_PATH;
use orch_api::wire::sign_in::LINKS_PATH;
use orch_api::wire::sign_on::SIGN_ON_PATH;
use orch_api::wire::{BATCH_PATH, FEED_PATH, JWKS_PATH, OPENID_CONFIGURATION_PATH};
use orch_snapshot::{RECONCILE_PATH, SNAPSHOT_PATH};

use crate::handlers::{
    calls, console, controls, credentials, discovery, enrolment, health, ingress, issuer, join_token, network, nodes,
    plan, read, reviews, scale, services, sign_on, snapshot, watch, write,
};
use crate::place::Place::{self, Collection, Console, Documents, Object, Part, Path, Services, StatusPart, Watched};
use crate::service::HttpService;
use crate::wiring::Wiring;

macro_rules! routes {
    ($($route:ident: $method:ident $place:expr => $handler:path,)*) => {
        /// One method at one place.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Route { $($route),* }

        impl Route {
            pub const ALL: &[Route] = &[$(Self::$route),*];

            pub fn method(self) -> Method {
                match self { $(Self::$route => Method::$method),* }
            }

            pub fn place(self) -> Place {
                match self { $(Self::$route => $place),* }
            }

            /// As in metrics and spans.
            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$route => stringify!($route)),* }
            }

            pub(crate) fn handler(self, parts: &Wiring) -> HttpService {
                match self { $(Self::$route => HttpService::new($handler.with_state(parts.clone()))),* }
            }
        }
    };
}

routes! {
    Watch: GET Watched => watch::watch,
    List: GET Collection => read::list,
    Create: POST Collection => write::one,
    Get: GET Object => read::get,
    Update: PUT Object => write::one,
    Patch: PATCH Object => write::one,
    Delete: DELETE Object => write::one,
    GetStatus: GET StatusPart => read::get,
    UpdateStatus: PUT StatusPart => write::one,
    PatchStatus: PATCH StatusPart => write::one,
    GetScale: GET Part(Kind::Job, "scale") => scale::get,
    UpdateScale: PUT Part(Kind::Job, "scale") => scale::set,
    PatchScale: PATCH Part(Kind::Job, "scale") => scale::set,
    Plan: POST Part(Kind::Job, "plan") => plan::job,
    Conflicts: GET Part(Kind::Job, "conflicts") => services::conflicts,
    Control: POST Part(Kind::Job, "controls") => controls::set,
    Evict: POST Part(Kind::Allocation, "evict") => controls::evict,
    Log: GET Part(Kind::Allocation, "log") => calls::log,
    Exec: GET Part(Kind::Allocation, "exec") => calls::exec_over_websocket,
    ExecOverFrames: POST Part(Kind::Allocation, "exec") => calls::exec_over_frames,
    PortForward: GET Part(Kind::Allocation, "portforward") => calls::forward_over_websocket,
    PortForwardOverFrames: POST Part(Kind::Allocation, "portforward") => calls::forward_over_frames,
    Restart: POST Part(Kind::Allocation, "restart") => calls::restart,
    Signal: POST Part(Kind::Allocation, "signal") => calls::signal,
    AllocationUsage: GET Part(Kind::Allocation, "usage") => calls::allocation_usage,
    NodeUsage: GET Part(Kind::Node, "usage") => calls::node_usage,
    Tunnels: GET Part(Kind::Node, "tunnels") => calls::tunnels,
    Archive: GET Part(Kind::Volume, "archive") => calls::archive,
    Invite: POST Part(Kind::Volume, "archive") => calls::invite,
    Enrol: POST Part(Kind::Node, "enrol") => enrolment::enrol,
    Heartbeat: POST Part(Kind::Node, "heartbeat") => nodes::heartbeat,
    ListenForCalls: GET Part(Kind::Node, "calls") => nodes::listen,
    AnswerCall: POST Part(Kind::Node, "calls") => nodes::answer,
    FollowNetwork: GET Part(Kind::Node, "network") => network::follow,
    ClaimSubnet: POST Part(Kind::Node, "network") => network::claim,
    FollowRoutes: GET Part(Kind::Cluster, "ingress") => ingress::follow,
    ProxyReply: POST Part(Kind::Cluster, "ingress") => ingress::reply,
    Proxies: GET Part(Kind::Cluster, "proxies") => ingress::proxies,
    AskProxies: POST Part(Kind::Cluster, "proxies") => ingress::ask_proxies,
    Routes: GET Part(Kind::Cluster, "routes") => ingress::routes,
    JobRoutes: GET Part(Kind::Job, "routes") => ingress::routes,
    Release: POST Part(Kind::Allocation, "release") => ingress::release,
    TaskIdentity: POST Part(Kind::Allocation, "identity") => issuer::token,
    ChangeSigningKeys: POST Part(Kind::Keyring, "signing") => issuer::change_keys,
    OpenIdConfiguration: GET Path(OPENID_CONFIGURATION_PATH) => issuer::configuration,
    PublicKeys: GET Path(JWKS_PATH) => issuer::public_keys,
    GetJoinToken: GET Part(Kind::Cluster, "join-token") => join_token::get,
    RotateJoinToken: POST Part(Kind::Cluster, "join-token") => join_token::rotate,
    GetCredentials: GET Part(Kind::Cluster, "credentials") => credentials::report,
    ChangeCredentials: POST Part(Kind::Cluster, "credentials") => credentials::change,
    RenewCredential: GET Path(RENEWAL_PATH) => credentials::renew,
    ReviewAccess: POST Path(reviews::ACCESS_PATH) => reviews::access,
    ReviewRules: POST Path(reviews::RULES_PATH) => reviews::rules,
    ReviewSelf: POST Path(reviews::SELF_PATH) => reviews::who,
    Batch: POST Path(BATCH_PATH) => write::batch,
    Feed: GET Path(FEED_PATH) => watch::feed,
    SaveSnapshot: GET Path(SNAPSHOT_PATH) => snapshot::save,
    RestoreSnapshot: PUT Path(SNAPSHOT_PATH) => snapshot::restore,
    Reconcile: POST Path(RECONCILE_PATH) => snapshot::reconcile,
    GetServices: GET Services => services::read,
    PrometheusTargets: GET Path("/services/prometheus") => services::prometheus,
    TraefikConfiguration: GET Path("/services/traefik") => services::traefik,
    SignInLink: POST Path(LINKS_PATH) => console::link,
    SignOnOffer: GET Path(SIGN_ON_PATH) => sign_on::offer,
    SignOnStep: POST Path(SIGN_ON_PATH) => sign_on::step,
    ConsolePage: GET Console => console::serve,
    ConsoleForm: POST Console => console::serve,
    Health: GET Path("/healthz") => health::live,
    Readiness: GET Path("/readyz") => health::ready,
    Metrics: GET Path("/metrics") => health::metrics,
    Discovery: GET Documents => discovery::document,
}

impl Route {
    /// Whether the request may stay open for as long as its caller likes.
    pub(crate) fn is_stream(self) -> bool {
        use Route::{
            AnswerCall, Archive, Exec, ExecOverFrames, Feed, FollowNetwork, FollowRoutes, ListenForCalls, Log,
            PortForward, PortForwardOverFrames, Release, Watch,
        };
        matches!(
            self,
            Watch
                | Feed
                | FollowNetwork
                | FollowRoutes
                | Release
                | Log
                | Archive
                | Exec
                | ExecOverFrames
                | PortForward
                | PortForwardOverFrames
                | ListenForCalls
                | AnswerCall
        )
    }
}
