//! Everything that can be asked of the server. To add a route, give it a line here and an arm in `dispatch`.

use http::{Method, Uri};
use orch_api::wire::sign_in::LINKS_PATH;
use orch_api::wire::{BATCH_PATH, FEED_PATH};
use orch_api::{Kind, Reason, Status};
use orch_snapshot::{RECONCILE_PATH, SNAPSHOT_PATH};

use self::Place::{Collection, Console, Documents, Object, Part, Path, Services, StatusPart, Watched};
use super::query::Query;
use super::target::Target;
use super::{reviews, services};

macro_rules! routes {
    ($($route:ident: $method:ident $place:expr,)*) => {
        /// One method at one place.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Route { $($route),* }

        impl Route {
            /// A request takes the first of these that fits it.
            pub const ALL: &[Route] = &[$(Self::$route),*];

            pub fn method(self) -> Method {
                match self { $(Self::$route => Method::$method),* }
            }

            pub fn place(self) -> Place {
                match self { $(Self::$route => $place),* }
            }
        }
    };
}

routes! {
    Watch: GET Watched,
    List: GET Collection,
    Create: POST Collection,
    Get: GET Object,
    Update: PUT Object,
    Patch: PATCH Object,
    Delete: DELETE Object,
    GetStatus: GET StatusPart,
    UpdateStatus: PUT StatusPart,
    PatchStatus: PATCH StatusPart,
    GetScale: GET Part(Kind::Job, "scale"),
    UpdateScale: PUT Part(Kind::Job, "scale"),
    PatchScale: PATCH Part(Kind::Job, "scale"),
    Plan: POST Part(Kind::Job, "plan"),
    Conflicts: GET Part(Kind::Job, "conflicts"),
    Control: POST Part(Kind::Job, "controls"),
    Evict: POST Part(Kind::Allocation, "evict"),
    Log: GET Part(Kind::Allocation, "log"),
    Exec: GET Part(Kind::Allocation, "exec"),
    ExecOverFrames: POST Part(Kind::Allocation, "exec"),
    Restart: POST Part(Kind::Allocation, "restart"),
    Signal: POST Part(Kind::Allocation, "signal"),
    AllocationUsage: GET Part(Kind::Allocation, "usage"),
    NodeUsage: GET Part(Kind::Node, "usage"),
    Archive: GET Part(Kind::Volume, "archive"),
    Invite: POST Part(Kind::Volume, "archive"),
    Enrol: POST Part(Kind::Node, "enrol"),
    Heartbeat: POST Part(Kind::Node, "heartbeat"),
    ListenForCalls: GET Part(Kind::Node, "calls"),
    AnswerCall: POST Part(Kind::Node, "calls"),
    GetJoinToken: GET Part(Kind::Cluster, "join-token"),
    RotateJoinToken: POST Part(Kind::Cluster, "join-token"),
    ReviewAccess: POST Path(reviews::ACCESS_PATH),
    ReviewRules: POST Path(reviews::RULES_PATH),
    ReviewSelf: POST Path(reviews::SELF_PATH),
    Batch: POST Path(BATCH_PATH),
    Feed: GET Path(FEED_PATH),
    SaveSnapshot: GET Path(SNAPSHOT_PATH),
    RestoreSnapshot: PUT Path(SNAPSHOT_PATH),
    Reconcile: POST Path(RECONCILE_PATH),
    GetServices: GET Services,
    PrometheusTargets: GET Path("/services/prometheus"),
    TraefikConfiguration: GET Path("/services/traefik"),
    SignInLink: POST Path(LINKS_PATH),
    ConsolePage: GET Console,
    ConsoleForm: POST Console,
    Health: GET Path("/healthz"),
    Readiness: GET Path("/readyz"),
    Metrics: GET Path("/metrics"),
    Discovery: GET Documents,
}

/// The URLs that a route serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Exactly this path.
    Path(&'static str),
    /// The paths that describe the API, such as `/version`, `/apis` and `/openapi/v3`.
    Documents,
    /// The objects of any kind, in one namespace or all.
    Collection,
    /// A collection or an object, with `?watch=true`.
    Watched,
    /// One object of any kind.
    Object,
    /// The status of an object whose kind has one.
    StatusPart,
    /// A subresource of an object of one kind. Those of allocations are served under `pods` too.
    Part(Kind, &'static str),
    /// One service, or those of one namespace or all. They are a view of Endpoints.
    Services,
    /// `/ui`, and all below it.
    Console,
}

impl Route {
    /// The target is None for a route that is not about objects.
    pub(super) fn parse(method: &Method, uri: &Uri) -> Result<(Self, Option<Target>), Status> {
        let path = uri.path().trim_end_matches('/');
        let target = Target::parse(path);
        let is_watch = method == Method::GET && Query::parse(uri.query().unwrap_or_default()).flag("watch")?;
        let is_here = |route: &Self| match (route.place(), &target) {
            (Path(fixed), _) => fixed == path,
            (Services, _) => services::key_in(path).is_some(),
            (Console, _) => {
                path.strip_prefix(orch_console::ROOT).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            }
            (Documents, None) => method == Method::GET,
            (Documents, Some(_)) | (_, None) => false,
            (place, Some(Target { kind, key, subresource, as_pod })) => match place {
                Part(of, name) => (of, name) == (*kind, subresource),
                _ if *as_pod && route.method() != Method::GET => false,
                StatusPart => subresource == "status" && kind.info().has_status,
                _ if !subresource.is_empty() => false,
                Watched => is_watch,
                _ => (place == Collection) == key.name.is_empty(),
            },
        };
        match Self::ALL.iter().find(|route| route.method() == method && is_here(route)) {
            Some(route) => Ok((*route, target)),
            None if Self::ALL.iter().any(is_here) => {
                Err(Status::new(Reason::MethodNotAllowed, format!("{method} is not supported at {path}")))
            }
            None => Err(no_route(path)),
        }
    }
}

pub(super) fn no_route(path: &str) -> Status {
    Status::new(Reason::NotFound, format!("the server has nothing at {path}"))
}

#[cfg(test)]
mod tests {
    use orch_api::ObjectKey;

    use super::*;

    fn parse(method: Method, url: &str) -> Result<Route, Reason> {
        Route::parse(&method, &url.parse().unwrap()).map(|(route, _)| route).map_err(|status| status.reason)
    }

    #[test]
    fn no_route_hides_another() {
        let path = |kind: Kind, name| kind.path(&ObjectKey::new("team", name));
        for &route in Route::ALL {
            let url = match route.place() {
                Path(path) => path.into(),
                Documents => "/apis".into(),
                Console => "/ui/jobs".into(),
                Services => "/apis/orch.dev/v1/services".into(),
                Collection => path(Kind::Job, ""),
                Watched => path(Kind::Job, "") + "?watch=true",
                Object => path(Kind::Job, "x"),
                StatusPart => path(Kind::Job, "x") + "/status",
                Part(kind, name) => format!("{}/{name}", path(kind, "x")),
            };
            assert_eq!(parse(route.method(), &url), Ok(route));
        }
    }

    #[test]
    fn pods_can_only_be_read() {
        let pod = "/api/v1/namespaces/team/pods/x";
        assert_eq!(parse(Method::GET, pod), Ok(Route::Get));
        assert_eq!(parse(Method::GET, &format!("{pod}/log")), Ok(Route::Log));
        assert_eq!(parse(Method::DELETE, pod), Err(Reason::MethodNotAllowed));
        assert_eq!(parse(Method::GET, &format!("{pod}/status")), Ok(Route::GetStatus));
        assert_eq!(parse(Method::PATCH, &format!("{pod}/status")), Err(Reason::MethodNotAllowed));
    }
}
