//! Builds axum's router from the places of the routes.

use std::collections::BTreeMap;

use axum::Router;
use axum::routing::{MethodFilter, MethodRouter, any_service};
use futures::FutureExt;
use http::Method;
use tower::ServiceExt;

use super::endpoint::Endpoint;
use super::trailing_slash;
use crate::place::{Place, any_subresource};
use crate::routes::Route;
use crate::service::HttpService;

pub(super) type Handlers = BTreeMap<Route, HttpService>;

/// `refuse` gets all that none of these routes takes.
pub(super) fn mount(handlers: &Handlers, refuse: &HttpService) -> HttpService {
    let not_found = Endpoint::NotFound.into_service(refuse);
    let not_allowed = Endpoint::MethodNotAllowed.into_service(refuse);
    let discovery = match handlers.get(&Route::Discovery).cloned() {
        Some(service) => Endpoint::Route {
            service,
            watch: None,
            pattern: None,
        }
        .into_service(refuse),
        None => not_found.clone(),
    };

    let mut paths: BTreeMap<String, MethodRouter> = BTreeMap::new();
    for (&route, service) in handlers.iter().filter(|(route, _)| route.place() != Place::Watched) {
        let Ok(method) = MethodFilter::try_from(route.method()) else {
            continue;
        };
        let watch = if matches!(route, Route::List | Route::Get) {
            handlers.get(&Route::Watch)
        } else {
            None
        };
        for pattern in route.place().patterns() {
            if pattern.is_read_only && route.method() != Method::GET {
                continue;
            }
            let path = pattern.path.clone();
            let methods = paths.remove(&path).unwrap_or_else(|| match route.place() {
                place @ Place::Path(_) if !has_get(place) => otherwise(&not_allowed).get_service(discovery.clone()),
                _ => otherwise(&not_allowed),
            });
            let endpoint = Endpoint::Route {
                service: service.clone(),
                watch: watch.cloned(),
                pattern: Some(pattern),
            };
            paths.insert(path, methods.on_service(method, endpoint.into_service(refuse)));
        }
    }
    paths.extend(any_subresource().map(|path| (path, otherwise(&not_found))));

    let unmatched = otherwise(&not_found).get_service(discovery);
    let mut router = Router::new().fallback_service(unmatched.clone());
    for (path, methods) in paths {
        router = router.route(&path, methods);
    }
    let unmatched = HttpService::new(unmatched);
    HttpService::from_fn(move |mut request| {
        trailing_slash::trim(&mut request);
        // The router would take an empty segment for a name, and an empty namespace means all of them.
        let path = request.uri().path();
        if path.starts_with("/api") && path.contains("//") {
            return unmatched.run(request);
        }
        router.clone().oneshot(request).map(|Ok(response)| response).boxed()
    })
}

/// For every method that is not given a service later. That includes HEAD, which axum would serve as a GET.
fn otherwise(service: &HttpService) -> MethodRouter {
    any_service(service.clone()).head_service(service.clone())
}

fn has_get(place: Place) -> bool {
    Route::ALL
        .iter()
        .any(|route| route.place() == place && route.method() == Method::GET)
}
