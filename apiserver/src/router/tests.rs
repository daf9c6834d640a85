use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use http::{Extensions, Method};
use orch_api::{Kind, ObjectKey};

use super::mount::mount;
use crate::place::Place;
use crate::request::Target;
use crate::response::ApiError;
use crate::routes::Route;
use crate::service::HttpService;

/// Each route answers with itself, and with what the router gave it.
fn router() -> HttpService {
    let echo = |route: Route| {
        HttpService::from_fn(move |request| {
            let mut extensions: Extensions = request.extensions().clone();
            extensions.insert(route);
            extensions.insert(request.uri().clone());
            async { extensions.into_response() }.boxed()
        })
    };
    let refuse = HttpService::from_fn(|request| {
        let why = request.extensions().get::<ApiError>().cloned().unwrap();
        async { why.into_response() }.boxed()
    });
    mount(
        &Route::ALL.iter().map(|route| (*route, echo(*route))).collect(),
        &refuse,
    )
}

fn send(router: &HttpService, method: Method, url: &str) -> Response {
    router
        .run(Request::builder().method(method).uri(url).body(Body::empty()).unwrap())
        .now_or_never()
        .unwrap()
}

fn route_of(router: &HttpService, method: Method, url: &str) -> Result<Route, u16> {
    let response = send(router, method, url);
    response.extensions().get().copied().ok_or(response.status().as_u16())
}

fn target_of(router: &HttpService, url: &str) -> Option<Target> {
    send(router, Method::GET, url).extensions_mut().remove()
}

#[test]
fn no_route_hides_another() {
    let router = router();
    let path = |kind: Kind, name| kind.path(&ObjectKey::new("team", name));
    for &route in Route::ALL {
        let url = match route.place() {
            Place::Path(path) => path.into(),
            Place::Documents => "/apis".into(),
            Place::Console => "/ui/jobs".into(),
            Place::Services => "/apis/orch.dev/v1/services".into(),
            Place::Collection => path(Kind::Job, ""),
            Place::Watched => path(Kind::Job, "") + "?watch=true",
            Place::Object => path(Kind::Job, "x"),
            Place::StatusPart => path(Kind::Job, "x") + "/status",
            Place::Part(kind, name) => format!("{}/{name}", path(kind, "x")),
        };
        assert_eq!(route_of(&router, route.method(), &url), Ok(route));
    }
}

#[test]
fn pods_can_only_be_read() {
    let router = router();
    let pod = "/api/v1/namespaces/team/pods/x";
    assert_eq!(route_of(&router, Method::GET, pod), Ok(Route::Get));
    assert_eq!(route_of(&router, Method::GET, &format!("{pod}/log")), Ok(Route::Log));
    assert_eq!(route_of(&router, Method::DELETE, pod), Err(405));
    assert_eq!(
        route_of(&router, Method::GET, &format!("{pod}/status")),
        Ok(Route::GetStatus)
    );
    assert_eq!(route_of(&router, Method::PATCH, &format!("{pod}/status")), Err(405));
}

#[test]
fn every_path_that_a_client_builds_is_understood() {
    let router = router();
    for &kind in Kind::ALL {
        let namespace = if kind.info().namespaced { "team" } else { "" };
        for key in [
            ObjectKey::default(),
            ObjectKey::new(namespace, ""),
            ObjectKey::new(namespace, "x"),
        ] {
            let path = kind.path(&key);
            assert_eq!(
                target_of(&router, &path),
                Some(Target {
                    kind,
                    key,
                    subresource: "",
                    as_pod: false
                })
            );
        }
        let key = ObjectKey::new(namespace, "x");
        let path = kind.path(&key) + "/status";
        let status = kind.info().has_status.then_some(Target {
            kind,
            key,
            subresource: "status",
            as_pod: false,
        });
        assert_eq!(target_of(&router, &path), status);
    }
    for path in [
        "/api/v1/jobs",
        "/apis/orch.dev/v1/jobs/x",
        "/apis/orch.dev/v1/nodes//status",
        "/apis/orch.dev/v1/nodes/a/b/c",
        "/apis/orch.dev/v1/namespaces//jobs",
    ] {
        assert_eq!(target_of(&router, path), None, "{path}");
    }
}

#[test]
fn odd_requests_are_routed_as_clients_have_come_to_expect() {
    let router = router();
    for (method, url, expected) in [
        (Method::HEAD, "/healthz", Err(405)),
        (Method::HEAD, "/version", Err(404)),
        (Method::GET, "/healthz//", Ok(Route::Health)),
        (Method::GET, "/ui/", Ok(Route::ConsolePage)),
        (Method::GET, "/api/v1/secrets/?watch=1", Ok(Route::Watch)),
        (Method::GET, "/api/v1/secrets?watch=perhaps", Err(400)),
        (Method::GET, "/apis/orch.dev/v1/namespaces/team/nodes", Ok(Route::List)),
        (Method::GET, "/apis/orch.dev/v1/batch", Ok(Route::Discovery)),
        (Method::GET, "/apis/orch.dev/v1/nodes/x/heartbeat", Err(405)),
        (Method::GET, "/apis/orch.dev/v1/nodes/x/other", Err(404)),
        (Method::POST, "/other", Err(404)),
    ] {
        assert_eq!(route_of(&router, method.clone(), url), expected, "{method} {url}");
    }
    assert!(!send(&router, Method::PUT, "/healthz").headers().contains_key("allow"));
    assert_eq!(
        target_of(&router, "/apis/orch.dev/v1/nodes/a%2Fb").unwrap().key.name,
        "a%2Fb"
    );
    assert_eq!(
        *send(&router, Method::GET, "/metrics/?a=b")
            .extensions()
            .get::<http::Uri>()
            .unwrap(),
        "/metrics/?a=b"
    );
}
